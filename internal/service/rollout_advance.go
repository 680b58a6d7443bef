package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/freeze"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// AdvanceRollout is a worker's look at a rollout. It starts the racks whose turn has come, and ends the stages that are over.
//
// Each decision is made again under the rollout's lock, and a rack is marked in the transaction that accepts
// its apply. So any number of workers may look at once, and one that dies loses nothing.
func (s *Service) AdvanceRollout(ctx context.Context, id string) error {
	for {
		var now time.Time
		r, err := s.store.WithRollout(ctx, id, func(tx *store.RolloutTx) error {
			now = tx.Now
			tx.Rollout.Settle(now)
			return nil
		})
		var moved bool
		switch {
		case err != nil || r.Status != rack.RolloutRunning:
		case r.SoakUntil.IsZero():
			moved, err = s.startRacks(ctx, r)
		case !now.Before(r.SoakUntil):
			moved, err = s.endStage(ctx, r)
		}
		if !moved {
			return err
		}
	}
}

// eachMember works on racks side by side. One that fails stops no other, and one that finds rackd busy waits for the next look.
func eachMember(ctx context.Context, members []rack.Member, work func(context.Context, int) error) error {
	var group errgroup.Group
	group.SetLimit(racksAtOnce)
	for i := range members {
		group.Go(func() error {
			ctx, done := context.WithCancel(ctx)
			defer done()
			if err := work(ctx, i); !rack.IsBusy(err) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

// holdUp says what a rack has to wait for, or is empty. An apply of a rollout never queues, since it could then start from other values.
func holdUp(r rack.Rack, freezes []rack.Freeze, now time.Time) string {
	if hold := freeze.On(freezes, r.Labels, now); hold.Frozen() {
		return fmt.Sprint("it waits while the rack is ", hold)
	}
	if r.LiveApply != "" {
		return "it waits for apply " + r.LiveApply + " to end"
	}
	return ""
}

const rackRemoved = "the rack has been removed"

// startRacks fills the free slots with racks that have nothing to wait for, and reports whether any rack's status has changed.
func (s *Service) startRacks(ctx context.Context, r rack.Rollout) (moved bool, err error) {
	freezes, err := s.store.Freezes(ctx)
	if err != nil {
		return false, err
	}
	var next, noted []rack.Member
	for _, m := range r.InStage(rack.MemberWaiting) {
		if len(next) >= r.FreeSlots() {
			break
		}
		stored, found, err := s.store.RackByID(ctx, m.RackID)
		if err != nil {
			return false, err
		}
		was := m.Detail
		if m.Detail = holdUp(stored, freezes, time.Now()); !found {
			m.Status, m.Detail, moved = rack.MemberFailed, rackRemoved, true
		}
		if m.Detail == "" {
			next = append(next, m)
		} else if m.Detail != was {
			noted = append(noted, m)
		}
	}
	if err := s.noteWaiting(ctx, r.ID, noted); err != nil {
		return false, err
	}
	var changed atomic.Bool
	err = eachMember(ctx, next, func(ctx context.Context, i int) error { return s.startRack(ctx, r, next[i], &changed) })
	return moved || changed.Load(), err
}

// noteWaiting stores what has been learned about racks that still wait.
func (s *Service) noteWaiting(ctx context.Context, id string, noted []rack.Member) error {
	if len(noted) == 0 {
		return nil
	}
	_, err := s.store.WithRollout(ctx, id, func(tx *store.RolloutTx) error {
		for _, note := range noted {
			if m := tx.Rollout.Member(note.Rack); m.Status == rack.MemberWaiting {
				m.Status, m.Detail = note.Status, note.Detail
			}
		}
		return nil
	})
	return err
}

// startRack plans a rack again and, if what was agreed still holds, takes its change through the gates.
func (s *Service) startRack(ctx context.Context, r rack.Rollout, m rack.Member, changed *atomic.Bool) error {
	stored, found, err := s.store.RackByID(ctx, m.RackID)
	if !found {
		return err
	}
	plans, err := s.store.RackPlans(ctx, r.ID, m.Rack)
	if err != nil {
		return err
	}
	author, agreed := actingAs(r.Author), plans[0]
	// A value that the rack has by now, as after a rollback that kept it, is no reason to stop.
	agreed.Effects.Changes = slices.DeleteFunc(agreed.Effects.Changes, func(change rack.Change) bool {
		return stands(change, stored) && stored.Manages(change.Param)
	})
	var seen look
	seen.failure = persistently(ctx, func() error {
		seen = s.lookLive(ctx, author, agreed.Request, agreed.Effects, stored)
		return seen.failure
	})
	ready := s.ready(ctx, author, &seen, r.Reason)
	if seen.failure != nil && rejectionIn(seen.failure) == nil {
		return seen.failure
	}
	var decided bool
	err = s.store.WithRack(ctx, m.Rack, func(tx *store.RackTx) error {
		return tx.WithRollout(ctx, r.ID, func(locked *store.RolloutTx) (err error) {
			m := locked.Rollout.Member(m.Rack)
			if !locked.Rollout.MayStart(m) || !seen.holdsFor(tx.Rack) || holdUp(tx.Rack, tx.Freezes, tx.Now) != "" {
				return nil
			}
			ready.clearance = rack.Clearance{RolloutID: r.ID, Approver: locked.Rollout.Approver}
			decided, err = startMember(ctx, tx, m, author, seen, ready)
			return err
		})
	})
	if err == nil && decided {
		changed.Store(true)
	}
	return err
}

// stands reports whether the rack has the value that the change sets.
func stands(change rack.Change, r rack.Rack) bool {
	return r.Values[change.Param] == ptr.Deref(change.New, "")
}

// startMember reports whether it has given the rack a new status.
func startMember(ctx context.Context, tx *store.RackTx, m *rack.Member, author Caller, seen look, ready prepared) (bool, error) {
	var why string
	switch {
	case seen.failure != nil:
		why = rejectionIn(seen.failure).Message
	case seen.stale != "":
		why = seen.stale
	case tx.Rack.Status == rack.RackNeedsAttention:
		why = needsAttention
	case len(seen.effects.Blockers) > 0:
		why = blocked(tx.Rack, seen.effects.Blockers).Error()
	case seen.effects.Idle():
		m.Status, m.Detail = rack.MemberUnchanged, ""
		return true, nil
	default:
		a, err := accept(ctx, tx, author, ready)
		if err == nil {
			m.Status, m.Detail, m.ApplyID = rack.MemberRunning, "", a.ID
			return true, nil
		}
		if errors.Is(err, errNotValidated) {
			return false, nil
		}
		if rejectionIn(err) == nil {
			return false, err
		}
		why = rejectionIn(err).Message
	}
	m.Status, m.Detail = rack.MemberFailed, fmt.Sprintf("it did not start: %.1000s", why)
	return true, nil
}
