package service

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// Finish ends a worker's apply and advances the rack's queue in one transaction, so no crash can leave
// a rack with a queue and no live apply.
//
// That transaction blocks the lease's renewals, and validation can be slow, so none is done inside it.
// When it reaches a queued apply that has not been validated, it is rolled back, the apply is validated
// with no lock held, and the transaction starts again.
func (s *Service) Finish(ctx context.Context, lease *store.Lease, outcome store.Outcome) error {
	ended := lease.Apply
	ended.Status = outcome.Status
	validated := validations{}
	for {
		err := lease.Finish(ctx, outcome, func(tx *store.RackTx) error { return s.advanceQueue(ctx, tx, ended, validated) })
		missing, ok := errors.AsType[*notValidatedError](err)
		if !ok {
			return err
		}
		result := validation{on: missing.on}
		if err := s.capacity.background.run(ctx, ended.Rack, func() error {
			result.err = s.failOnPanic(missing.apply, func() (err error) {
				result.resolved, err = s.resolve(missing.on, missing.apply.Request)
				return err
			})
			return nil
		}); err != nil {
			return err
		}
		validated[missing.apply.ID] = result
	}
}

// advanceQueue starts the first queued apply that passes the gates, and rejects those before it.
func (s *Service) advanceQueue(ctx context.Context, tx *store.RackTx, ended rack.Apply, validated validations) error {
	if ended.Status == rack.StatusNeedsAttention { // as attentionGate does for the queue
		if err := tx.CloseProposals(ctx, rack.ProposalStale, fmt.Sprintf("apply %s left the rack needing attention", ended.ID), rack.ProposalApproved); err != nil {
			return err
		}
	}
	queue, err := tx.Queue(ctx)
	if err != nil {
		return err
	}
	for _, a := range queue {
		next := candidate{tx: tx, apply: a, previous: ended, resolve: func() (plan.Resolution, error) { return validated.lookUp(tx.Rack, a) }}
		err := s.failOnPanic(a, func() error { return next.passGates(ctx) })
		if err == nil {
			next.start()
			return nil
		}
		cause := rejectionIn(err)
		if cause == nil {
			return err
		}
		tx.Drop(a, rack.StatusRejected, *cause)
	}
	return nil
}

// rejectionIn returns why a gate rejected a queued apply, or nil if err means that it could not decide.
func rejectionIn(err error) *rack.Failure {
	if failure, ok := errors.AsType[*rack.Failure](err); ok {
		return failure
	}
	if refusal := refusalIn(err); refusal != nil && refusal.Code != rack.CodeUnavailable {
		return &rack.Failure{Code: rack.FailureCode(refusal.Code), Message: refusal.Detail}
	}
	return nil
}

// failOnPanic turns a panic while checking a queued apply into that apply's failure. Otherwise the apply
// ahead of it could never end.
func (s *Service) failOnPanic(a rack.Apply, check func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("checking a queued apply panicked", "apply_id", a.ID, "panic", cause, "stack", string(debug.Stack()))
			err = &rack.Failure{
				Code:    rack.FailureInternal,
				Message: "rackd failed while checking this change, and made no part of it: the server's log has the cause, under this apply's id",
			}
		}
	}()
	return check()
}

// start makes a stored apply that has passed the gates the live one.
func (c *candidate) start() rack.Apply {
	tx, a := c.tx, c.apply
	a.Changes, a.Warnings, a.Clearance.Overrode = c.resolved.Changes, c.resolved.Warnings, c.overrides
	a.Deadline = tx.Now.Add(params.UpdateTimeout.Of(c.resolved.After.Values))
	var events []rack.Event
	source := "proposal " + a.Clearance.ProposalID
	if id := a.Clearance.RolloutID; id != "" {
		source = "part of rollout " + id
	}
	if approver := a.Clearance.Approver; !approver.IsZero() {
		events = append(events, rack.Event{Level: rack.LevelInfo, Message: fmt.Sprintf("approved by %s, as %s", approver, source)})
	}
	if len(c.overrides) > 0 {
		detail := "overriding freeze " + strings.Join(c.overrides, ", ")
		author := Caller{Principal: rack.Principal{ID: a.ActorID, Name: a.Actor}, OnBehalfOf: a.OnBehalfOf}
		tx.Audit(Write{Action: rack.ActionFreezeOverride, Rack: a.Rack, Target: a.ID, Reason: a.Reason}.accepted(author, detail))
		events = append(events, rack.Event{Level: rack.LevelWarning, Message: detail})
	}
	for _, notice := range c.resolved.Notices {
		events = append(events, rack.Event{Level: rack.LevelNotice, Message: notice})
	}
	tx.Emit(a.ID, events...)
	return tx.Start(a)
}

// validations holds the results of validating queued applies, by their ids.
type validations map[string]validation

// lookUp returns the result of validating the apply against r, or a *notValidatedError.
func (v validations) lookUp(r rack.Rack, a rack.Apply) (plan.Resolution, error) {
	// This apply is first in the queue, so those that join or leave it do not make validation start again.
	r.Queued, r.QueueEdits = 0, 0
	if result, ok := v[a.ID]; ok && result.holdsFor(r) {
		return result.resolved, result.err
	}
	return plan.Resolution{}, &notValidatedError{on: r, apply: a}
}

type notValidatedError struct {
	on    rack.Rack
	apply rack.Apply
}

func (e *notValidatedError) Error() string {
	return fmt.Sprintf("queued apply %s has not been validated", e.apply.ID)
}
