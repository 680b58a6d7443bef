package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/wording"
)

// errAlreadySo ends a control that finds the rollout as it would leave it. That is no error to its caller.
var errAlreadySo = errors.New("the rollout is so already")

// control lets an operator of all the rollout's racks change it. The change returns the detail of its audit entry.
func (s *Service) control(ctx context.Context, c Caller, write Write, change func(*rack.Rollout) (string, error)) (r rack.Rollout, err error) {
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if _, err = s.Rollout(ctx, c, write.Target); err != nil {
		return r, err
	}
	if err := cmp.Or(c.Require(rack.Operator), checkReason(write.Reason)); err != nil {
		return r, err
	}
	return s.store.WithRollout(ctx, write.Target, func(tx *store.RolloutTx) error {
		tx.Rollout.Settle(tx.Now)
		detail, err := change(tx.Rollout)
		if err == nil {
			tx.Rollout.Settle(tx.Now)
			tx.Audit(write.accepted(c, detail))
			tx.Wake()
		} else if !errors.Is(err, errAlreadySo) {
			return err
		}
		return nil
	})
}

// once is control for a change that, if it were repeated after a lost answer, could pass a later failure.
func (s *Service) once(ctx context.Context, c Caller, write Write, idempotencyKey string, change func(*rack.Rollout) (string, error)) (rack.Rollout, error) {
	key := store.Key{PrincipalID: c.ID, Key: strings.TrimSpace(idempotencyKey), Fingerprint: []byte(write.Action)}.Sum()
	return s.control(ctx, c, write, func(r *rack.Rollout) (string, error) {
		if key != nil && bytes.Equal(key, r.LastKey) {
			return "", errAlreadySo
		}
		detail, err := change(r)
		if err == nil {
			r.LastKey = key
		}
		return detail, err
	})
}

func cannot(verb string, r *rack.Rollout) error {
	return rack.Errorf(rack.CodeConflict, "rollout %s is %s, so it cannot be %s", r.ID, r.Status, verb)
}

// signed is text such as "paused by NAME: REASON".
func signed(verb string, c Caller, reason string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s by %s: %s", verb, c.signer(), strings.TrimSpace(reason)), ": ")
}

// ApproveRollout lets a pending rollout start. A paused one may be approved too, for a rack that has come to need that.
func (s *Service) ApproveRollout(ctx context.Context, c Caller, id, digest, reason string) (rack.Rollout, error) {
	return s.control(ctx, c, Write{Action: rack.ActionRolloutApprove, Target: id, Reason: reason}, func(r *rack.Rollout) (string, error) {
		switch err := cmp.Or(c.MayApprove(r.Author), checkDigest("rollout", r.Digest, digest)); {
		case err != nil:
			return "", err
		case r.Approver.ID == c.ID:
			return "", errAlreadySo
		case !r.Approver.IsZero():
			return "", rack.Errorf(rack.CodeConflict, "rollout %s needs no further approval", r.ID)
		case r.Author.Person == "":
			return "", rack.Errorf(rack.CodeConflict, "%s stands for no person, so its rollout cannot be approved: create it again as yourself", r.Author.Name)
		case r.Status == rack.RolloutPending:
			r.Resume()
		case r.Status != rack.RolloutPaused:
			return "", cannot("approved", r)
		}
		r.Approver = c.signer()
		return fmt.Sprintf("digest %s, by %s", r.Digest, r.Author), nil
	})
}

// PauseRollout keeps anything new from starting. Live applies go on.
func (s *Service) PauseRollout(ctx context.Context, c Caller, id, reason string) (rack.Rollout, error) {
	return s.control(ctx, c, Write{Action: rack.ActionRolloutPause, Target: id, Reason: reason}, func(r *rack.Rollout) (string, error) {
		switch {
		case r.Status == rack.RolloutRunning:
			r.Status, r.Detail = rack.RolloutPaused, signed("paused", c, reason)
		case r.Status != rack.RolloutPaused:
			return "", cannot("paused", r)
		case r.Held:
			return "", errAlreadySo
		}
		r.Held = true
		return fmt.Sprint("in stage ", r.Stage), nil
	})
}

// ResumeRollout goes on with a paused rollout, and tries its failed racks again.
func (s *Service) ResumeRollout(ctx context.Context, c Caller, id, reason, idempotencyKey string) (rack.Rollout, error) {
	return s.once(ctx, c, Write{Action: rack.ActionRolloutResume, Target: id, Reason: reason}, idempotencyKey, func(r *rack.Rollout) (string, error) {
		switch r.Status {
		case rack.RolloutRunning, rack.RolloutSucceeded:
			return "", errAlreadySo
		case rack.RolloutPaused:
			detail := "it had stopped: " + r.Detail
			r.Resume()
			return detail, nil
		default:
			return "", cannot("resumed", r)
		}
	})
}

// SkipRack leaves a rack out: the named one, or else each that has failed or is unhealthy. A rollout
// that only those had paused goes on.
func (s *Service) SkipRack(ctx context.Context, c Caller, id, name, reason, idempotencyKey string) (rack.Rollout, error) {
	return s.once(ctx, c, Write{Action: rack.ActionRolloutSkip, Target: id, Reason: reason}, idempotencyKey, func(r *rack.Rollout) (string, error) {
		names, err := skippable(r, name)
		if err != nil {
			return "", err
		}
		for _, name := range names {
			m := r.Member(name)
			m.Status, m.Detail = rack.MemberSkipped, signed("skipped", c, reason)
		}
		if !r.Held { // it pauses again at once if another rack has failed
			r.Status, r.Detail = rack.RolloutRunning, ""
		}
		return wording.Some(names), nil
	})
}

func skippable(r *rack.Rollout, typed string) (names []string, err error) {
	var wrong problems
	switch m := r.Member(fold(typed)); {
	case m != nil && m.Status == rack.MemberSkipped:
		return nil, errAlreadySo
	case r.Status != rack.RolloutRunning && r.Status != rack.RolloutPaused:
		return nil, cannot("changed", r)
	case fold(typed) == "":
		for _, troubled := range r.Those(rack.MemberStatus.Troubled) {
			names = append(names, troubled.Rack)
		}
		if names == nil {
			wrong.add("rack", "is required, since no rack has failed")
		}
	case m == nil:
		wrong.add("rack", "must be one of the rollout's, not %.70q%s", typed, wording.DidYouMean(fold(typed), r.RackNames()))
	case m.Status != rack.MemberWaiting && !m.Status.Troubled():
		return nil, rack.Errorf(rack.CodeConflict, "only a rack that waits, has failed or is unhealthy can be skipped, and %s has the status %s", m.Rack, m.Status)
	default:
		names = []string{m.Rack}
	}
	return names, wrong.err()
}

// CancelRollout ends a rollout. Its live applies go on, and what it has changed stays.
func (s *Service) CancelRollout(ctx context.Context, c Caller, id, reason string) (rack.Rollout, error) {
	return s.control(ctx, c, Write{Action: rack.ActionRolloutCancel, Target: id, Reason: reason}, func(r *rack.Rollout) (string, error) {
		switch r.Status {
		case rack.RolloutCancelled:
			return "", errAlreadySo
		case rack.RolloutSucceeded:
			return "", cannot("cancelled", r)
		default:
			detail := fmt.Sprintf("it was %s, in stage %d", r.Status, r.Stage)
			r.Cancel(signed("cancelled", c, reason))
			return detail, nil
		}
	})
}
