package service

import (
	"context"
	"fmt"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// Finish ends a worker's apply and, in the same transaction, starts the first queued apply that
// still holds, rejecting those before it. So a rack never has a queue and no live apply.
func (s *Service) Finish(ctx context.Context, lease *store.Lease, outcome store.Outcome) error {
	var rejected []rack.Apply
	err := lease.Finish(ctx, outcome, func(tx *store.RackTx) error {
		queue, err := tx.Queue(ctx)
		if err != nil {
			return err
		}
		for i, next := range queue {
			if outcome.Status == rack.StatusNeedsAttention {
				reject(tx, next, rack.FailureNeedsAttention,
					fmt.Sprintf("apply %s left the rack needing attention: look at it, reconcile, and send this change again", lease.Apply.ID))
			} else if startQueued(tx, next) {
				break
			}
			rejected = queue[:i+1]
			if err := tx.KeepAlive(ctx); err != nil { // a whole queue of large values may be rejected
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, a := range rejected {
		s.onDrop(a.Request.Kind, rack.StatusRejected)
	}
	return nil
}

// startQueued resolves an apply again, since those ahead of it may have been rolled back or cancelled.
func startQueued(tx *store.RackTx, a rack.Apply) (started bool) {
	resolved, err := plan.Resolve(tx.Rack, a.Request)
	if err != nil {
		reject(tx, a, rack.FailureInvalid, "the change no longer holds: "+err.Error())
		return false
	}
	if risks := plan.UnconfirmedAtStart(a, resolved.Risks); len(risks) > 0 {
		reject(tx, a, rack.FailureUnconfirmed, "the change has become riskier since it was accepted: "+describeRisks(risks)+". Send it again to confirm that")
		return false
	}
	start(tx, a, resolved)
	return true
}

func reject(tx *store.RackTx, a rack.Apply, code rack.FailureCode, message string) {
	tx.Drop(a, rack.StatusRejected, rack.Failure{Code: code, Message: message})
	tx.Tell(a.ID, rack.Event{Level: rack.LevelError, Message: message})
}
