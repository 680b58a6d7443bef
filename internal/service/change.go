package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// Change accepts a change of any kind. When it returns, the apply is durable: running with its
// values written if the rack was idle, or else queued. A replay returns the first apply as it is now.
func (s *Service) Change(ctx context.Context, c Caller, name string, ch Change) (a rack.Apply, err error) {
	c.changing = true
	traits := ch.Kind.Traits()
	defer func() { s.RecordRefusal(ctx, c, Write{Action: traits.Action, Rack: name, Reason: ch.Reason}, err) }()
	if err := cmp.Or(ch.permitted(c, name), ch.validate()); err != nil {
		return rack.Apply{}, err
	}
	ch = ch.normalized()
	key, err := ch.key(c, name)
	if err != nil {
		return rack.Apply{}, err
	}
	ch.PlanFirst = ch.PlanFirst || traits.PlansFirst || ch.Trim
	if a, err = s.submit(ctx, c, name, ch, key); errors.Is(err, errNotPlanned) {
		ch.PlanFirst = true
		a, err = s.submit(ctx, c, name, ch, key)
	}
	if refusalIn(err) != nil {
		// A replay comes before any refusal, which the first request's own apply may have caused.
		if first, replayed, failed := s.store.Replay(ctx, key); replayed || failed != nil {
			return first, failed
		}
	}
	if err != nil {
		return rack.Apply{}, err
	}
	return a, nil
}

// submit reads what has to be known before the rack is locked, and then accepts the change.
func (s *Service) submit(ctx context.Context, c Caller, name string, ch Change, key store.Key) (a rack.Apply, err error) {
	if ch.PlanFirst {
		// A retry must not depend on the cloud.
		if first, replayed, err := s.store.Replay(ctx, key); replayed || err != nil {
			return first, err
		}
	}
	commit := func(ready prepared) error {
		return s.store.WithRack(ctx, name, func(tx *store.RackTx) error {
			first, replayed, err := tx.Replay(ctx, key)
			if a = first; replayed || err != nil {
				return err
			}
			if a, err = accept(ctx, tx, c, ready); err == nil {
				tx.Remember(key, a.ID)
			}
			return err
		})
	}
	ready, err := s.prepare(ctx, c, name, ch)
	if err == nil {
		err = errNotValidated
		if validatesQuickly(ready.Request) {
			err = commit(ready)
		}
	}
	if errors.Is(err, errNotValidated) {
		err = s.commitValidated(ctx, c, name, ready, commit)
	}
	return a, err
}

// prepared is a change with what had to be read before its rack was locked.
type prepared struct {
	Change
	rackID    int64          // the rack that was read, if any
	risks     []rack.Risk    // of the live plan
	clearance rack.Clearance // of a proposal or a rollout
	// validated is nil unless the change was too slow to validate under the lock.
	validated *validation
}

func (s *Service) prepare(ctx context.Context, c Caller, name string, ch Change) (ready prepared, err error) {
	ready.Change = ch
	if !ch.PlanFirst && !ch.Kind.Traits().RestoresRevision {
		return ready, nil
	}
	r, err := s.storedRack(ctx, c, name)
	if err == nil {
		err = checkPreconditions(r, ch) // a gate checks again; this avoids planning a change that it would refuse
	}
	if err != nil {
		return ready, err
	}
	ready.rackID = r.ID
	if ready.Request, err = s.withTarget(ctx, c, r, ch.Request); err != nil || !ch.PlanFirst {
		return ready, err
	}
	live, r, err := s.planLive(ctx, c, r, plan.Input{Request: ready.Request})
	if err == nil && len(live.Blockers) > 0 {
		err = blocked(r, live.Blockers)
	}
	ready.risks = live.Risks
	return ready, err
}

// accept stores a change that passes the gates, and starts it if the rack is idle. It writes nothing if it fails.
func accept(ctx context.Context, tx *store.RackTx, c Caller, ready prepared) (rack.Apply, error) {
	if ready.rackID != 0 && ready.rackID != tx.Rack.ID {
		return rack.Apply{}, changedMeanwhile(tx.Rack.Name)
	}
	next := candidate{
		tx: tx, change: &ready.Change,
		apply: rack.Apply{
			ID: uuid.Must(uuid.NewV7()).String(), Request: ready.Request, Risks: ready.risks, Clearance: ready.clearance,
			ActorID: c.ID, Actor: c.Name, OnBehalfOf: c.OnBehalfOf, Reason: strings.TrimSpace(ready.Reason),
		},
		resolve: func() (plan.Resolution, error) { return ready.resolveLocked(ctx, tx) },
	}
	if err := next.passGates(ctx); err != nil {
		return rack.Apply{}, err
	}

	next.apply.Changes, next.apply.Warnings = next.resolved.Changes, next.resolved.Warnings
	a := tx.Enqueue(next.apply)
	switch write := (Write{Action: a.Request.Kind.Traits().Action, Rack: a.Rack, Target: a.ID, Reason: a.Reason}); {
	case a.Request.Trim: // history has the values, if any change, but not that nodes were to go
		write.Action = rack.ActionTrim
		tx.Audit(write.accepted(c, a.Reason))
	case a.Request.Kind.Traits().Audited():
		tx.Audit(write.accepted(c, a.Reason))
	}
	if next.apply = a; tx.Rack.LiveApply == "" {
		return next.start(), nil
	}
	tx.Emit(a.ID, rack.Event{
		Level:   rack.LevelInfo,
		Message: fmt.Sprintf("queued at position %d, while apply %s runs", tx.Rack.Queued, tx.Rack.LiveApply),
	})
	return a, nil
}

func blocked(r rack.Rack, blockers []rack.Finding) error {
	var messages []string
	for _, blocker := range blockers {
		messages = append(messages, blocker.Message)
	}
	if r.LiveApply != "" {
		messages = append(messages, appliesAhead(r).Message)
	}
	return &rack.Error{Code: rack.CodeBlocked, Detail: "this change is blocked: " + strings.Join(messages, "; "), Blockers: blockers}
}
