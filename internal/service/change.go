package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

const queueFullRetry = 10 * time.Second

// Change accepts a change of any kind. When it returns, the apply is durable: running with its
// values written if the rack was idle, or else queued. A replay returns the first apply as it is now.
func (s *Service) Change(ctx context.Context, c Caller, name string, ch Change) (a rack.Apply, err error) {
	traits := ch.Kind.Traits()
	write := Write{Action: traits.Action, Rack: name}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := cmp.Or(c.reach(name, rack.Operator), ch.check()); err != nil {
		return rack.Apply{}, err
	}
	key, err := ch.key(c, name)
	if err != nil {
		return rack.Apply{}, err
	}
	if ch.PlanFirst = ch.PlanFirst || traits.PlansFirst; ch.PlanFirst {
		// A retry must not depend on the cloud.
		if first, replayed, err := s.store.Replay(ctx, key); replayed || err != nil {
			return first, err
		}
	}
	ready, refusal := s.prepare(ctx, name, ch)

	err = s.store.WithRack(ctx, name, func(tx *store.RackTx) error {
		// The replay comes before any refusal, which the first request's own apply may have caused.
		first, replayed, err := tx.Replay(ctx, key)
		if a = first; replayed || err != nil {
			return err
		}
		if refusal != nil {
			return refusal
		}
		if a, err = accept(ctx, tx, c, ready); err != nil {
			return err
		}
		tx.Remember(key, a.ID)
		if !traits.ChangesValues() {
			write.Target = a.ID
			tx.Audit(write.accepted(c, a.Reason))
		}
		return nil
	})
	if err != nil {
		return rack.Apply{}, err
	}
	return a, nil
}

// prepared is a change with what had to be read before its rack was locked.
type prepared struct {
	Change
	rackID int64       // the rack that was read, if any
	risks  []rack.Risk // of the live plan
}

func (s *Service) prepare(ctx context.Context, name string, ch Change) (ready prepared, err error) {
	ready.Change = ch
	if !ch.PlanFirst && !ch.Kind.Traits().RestoresRevision {
		return ready, nil
	}
	r, err := s.store.Rack(ctx, name)
	if err == nil {
		err = admit(r, ch)
	}
	if err != nil {
		return ready, err
	}
	ready.rackID = r.ID
	if ready.Request, err = s.withTarget(ctx, r, ch.Request); err != nil || !ch.PlanFirst {
		return ready, err
	}
	live, r, err := s.planLive(ctx, r, ready.Request, false)
	if err == nil && len(live.Blockers) > 0 {
		err = blocked(r, live.Blockers)
	}
	ready.risks = live.Risks
	return ready, err
}

// admit refuses a change that is stale or has no room, before any work goes into it.
func admit(r rack.Rack, ch Change) error {
	if err := checkMatch(ch.IfMatch, r); err != nil || r.Queued < MaxQueued {
		return err
	}
	full := rack.Errorf(rack.CodeQueueFull, "rack %q already has %d applies queued: wait for one to start, or cancel one", r.Name, r.Queued)
	full.RetryAfter = queueFullRetry
	return full
}

func accept(ctx context.Context, tx *store.RackTx, c Caller, ready prepared) (rack.Apply, error) {
	if ready.rackID != 0 && ready.rackID != tx.Rack.ID {
		return rack.Apply{}, changedMeanwhile(tx.Rack.Name)
	}
	if err := admit(tx.Rack, ready.Change); err != nil {
		return rack.Apply{}, err
	}
	queue, err := tx.Queue(ctx)
	if err != nil {
		return rack.Apply{}, err
	}
	resolved, err := plan.Resolve(plan.AfterQueue(tx.Rack, queue), ready.Request)
	if err != nil {
		return rack.Apply{}, err
	}
	risks := slices.Concat(ready.risks, plan.Unconfirmed(ready.risks, resolved.Risks))
	if err := checkConfirmed(ready.Request, risks); err != nil {
		return rack.Apply{}, err
	}

	a := tx.Enqueue(rack.Apply{
		ID: uuid.Must(uuid.NewV7()).String(), Request: ready.Request,
		Changes: resolved.Changes, Warnings: resolved.Warnings, Risks: risks,
		Actor: c.Name, OnBehalfOf: c.OnBehalfOf, Reason: strings.TrimSpace(ready.Reason),
	})
	if tx.Rack.LiveApply == "" {
		return start(tx, a, resolved), nil
	}
	tx.Tell(a.ID, rack.Event{
		Level:   rack.LevelInfo,
		Message: fmt.Sprintf("queued at position %d, while apply %s runs", tx.Rack.Queued, tx.Rack.LiveApply),
	})
	return a, nil
}

// checkConfirmed refuses a request that does not confirm all its risks. The refusal lists them all,
// so that its digest is enough for the next attempt.
func checkConfirmed(req rack.Request, risks []rack.Risk) error {
	uncovered := req.RiskDigest.Uncovered(risks)
	if len(uncovered) == 0 || req.Confirm && req.RiskDigest == "" {
		return nil
	}
	format := `this change needs confirmation: %s. Send it again with "confirm": true, and with this answer's risk_digest to confirm no more than that`
	if req.RiskDigest != "" {
		format = "this change has risks that its risk_digest does not cover: %s. Send it again with this answer's risk_digest, or with that of a new plan"
	}
	refusal := rack.Errorf(rack.CodeConfirmationRequired, format, describeRisks(uncovered))
	refusal.Risks = risks
	return refusal
}

func start(tx *store.RackTx, a rack.Apply, resolved plan.Resolution) rack.Apply {
	a.Changes, a.Warnings = resolved.Changes, resolved.Warnings
	a.Deadline = tx.Now.Add(params.UpdateTimeout.Of(resolved.After.Values))
	notices := make([]rack.Event, len(resolved.Notices))
	for i, notice := range resolved.Notices {
		notices[i] = rack.Event{Level: rack.LevelNotice, Message: notice}
	}
	tx.Tell(a.ID, notices...)
	return tx.Start(a)
}

func describeRisks(risks []rack.Risk) string {
	messages := make([]string, len(risks))
	for i, risk := range risks {
		messages[i] = risk.Message
	}
	return strings.Join(messages, "; ")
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
