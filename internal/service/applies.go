package service

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

const (
	// MaxWait is the longest that Wait waits.
	MaxWait = time.Minute
	// heartbeat is how often Follow calls back while nothing happens.
	heartbeat = 15 * time.Second
)

var statuses = []rack.Status{
	rack.StatusQueued, rack.StatusRunning, rack.StatusRollingBack, rack.StatusSucceeded,
	rack.StatusRolledBack, rack.StatusNeedsAttention, rack.StatusCancelled, rack.StatusRejected,
}

// Applies lists a rack's applies, newest first: those with the status, or all if it is empty.
func (s *Service) Applies(ctx context.Context, c Caller, name string, status rack.Status, paging Paging) (Page[rack.Apply], error) {
	r, err := s.storedRack(ctx, c, name)
	if err = cmp.Or(err, cleanChoice("status", &status, statuses)); err != nil {
		return Page[rack.Apply]{}, err
	}
	return listing[rack.Apply]{
		name: fmt.Sprint("applies ", r.ID),
		read: func(after cursor, limit int) (store.Page[rack.Apply], error) {
			return s.store.ApplyPage(ctx, r.ID, status, after.Key, limit)
		},
		mark: func(a rack.Apply) cursor { return cursor{Key: a.ID} },
		mask: maskApply,
	}.page(ctx, s, c, paging)
}

// FleetApplies lists applies of every rack within the caller's scope, newest first. A selector goes by the racks' present labels.
func (s *Service) FleetApplies(ctx context.Context, c Caller, typedSelector string, status rack.Status, actor string, paging Paging) (Page[rack.Apply], error) {
	f := store.ApplyFilter{Status: status, Actor: actor}
	if err := cmp.Or(c.Require(rack.Viewer), cleanChoice("status", &f.Status, statuses), cleanFilter("actor", &f.Actor)); err != nil {
		return Page[rack.Apply]{}, err
	}
	selector, err := parseSelector(typedSelector)
	if err != nil {
		return Page[rack.Apply]{}, rack.Errorf(rack.CodeBadRequest, "selector %v", err)
	}
	if !selector.Empty() {
		racks, err := s.selectRacks(ctx, c, selector)
		if err != nil {
			return Page[rack.Apply]{}, err
		}
		f.RackIDs = make([]int64, len(racks))
		for i, r := range racks {
			f.RackIDs[i] = r.ID
		}
	}
	return listing[rack.Apply]{
		name: "applies",
		read: func(after cursor, limit int) (store.Page[rack.Apply], error) {
			return s.store.FleetApplyPage(ctx, f, c.Racks, after.Key, limit)
		},
		mark: func(a rack.Apply) cursor { return cursor{Key: a.ID} },
		mask: maskApply,
	}.page(ctx, s, c, paging)
}

// Apply reads an apply, even one whose rack has been deleted.
func (s *Service) Apply(ctx context.Context, c Caller, id string) (rack.Apply, error) {
	if err := c.Require(rack.Viewer); err != nil {
		return rack.Apply{}, err
	}
	if !formats.IsText(id) {
		return rack.Apply{}, store.NoApply(id)
	}
	a, err := s.store.Apply(ctx, id)
	if err == nil && !c.Racks.Match(a.Rack) {
		return rack.Apply{}, store.NoApply(id)
	}
	return masked(c, a, maskApply), err
}

// Wait is Apply, once the apply has ended or the time is up.
func (s *Service) Wait(ctx context.Context, c Caller, id string, wait time.Duration) (rack.Apply, error) {
	a, err := s.Apply(ctx, c, id)
	if err == nil && (wait < 0 || wait > MaxWait) {
		err = rack.Errorf(rack.CodeBadRequest, "wait must be from 0s to %.0fs, not %s", MaxWait.Seconds(), wait)
	}
	if err != nil || wait == 0 || a.Status.Ended() {
		return a, err
	}
	release, err := s.capacity.watchers.acquire(ctx, c.ID, 1)
	if err != nil {
		return rack.Apply{}, err
	}
	defer release()
	if err := s.await(ctx, c, id, math.MaxInt64, wait); err != nil {
		return rack.Apply{}, err
	}
	return s.Apply(ctx, c, id)
}

// await returns when the apply has ended or has an event beyond after, or when the time is up.
// It fails once the caller's token is no longer valid.
func (s *Service) await(ctx context.Context, c Caller, id string, after int64, limit time.Duration) error {
	moved, stop := s.store.Watch(id, after)
	defer stop()
	for timeUp, rechecks := time.After(limit), time.Tick(recheckPeriod); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-moved:
			return s.Recheck(ctx, c)
		case <-timeUp:
			return s.Recheck(ctx, c)
		case <-rechecks:
			if err := s.Recheck(ctx, c); err != nil {
				return err
			}
		}
	}
}

// Events lists an apply's events in order, from the one that follows the one numbered after.
func (s *Service) Events(ctx context.Context, c Caller, id string, after int64, paging Paging) (Page[rack.Event], error) {
	if _, err := s.Apply(ctx, c, id); err != nil {
		return Page[rack.Event]{}, err
	}
	return listing[rack.Event]{
		name: "events " + id,
		read: func(last cursor, limit int) (store.Page[rack.Event], error) {
			return s.store.EventPage(ctx, id, max(after, last.Number), limit)
		},
		mark: func(e rack.Event) cursor { return cursor{Number: e.Seq} },
		mask: maskEvent,
	}.page(ctx, s, c, paging)
}

// Follow passes emit every event beyond the one numbered after, once each and in order, and
// returns the apply when it has ended. It holds no connection while it waits.
//
// Nothing is emitted before a refusal. Otherwise emit is called at once and then at least every
// 15 seconds, with no events if need be, so that a stream can be opened and kept alive.
func (s *Service) Follow(ctx context.Context, c Caller, id string, after int64, emit func([]rack.Event) error) (rack.Apply, error) {
	release, err := s.capacity.watchers.acquire(ctx, c.ID, 1)
	if err != nil {
		return rack.Apply{}, err
	}
	defer release()
	for {
		// The status is read first: an apply that had ended by then has no events still to come.
		a, err := s.Apply(ctx, c, id)
		if err != nil {
			return rack.Apply{}, err
		}
		ended := a.Status.Ended() // the rest can be large, and is not kept while a slow reader takes the events
		events, err := s.store.EventPage(ctx, id, after, MaxPageSize)
		if err != nil {
			return rack.Apply{}, err
		}
		if len(events.Items) > 0 {
			after = events.Items[len(events.Items)-1].Seq
		}
		more := events.More
		if err := s.emitEvents(ctx, c, events, emit); err != nil {
			return rack.Apply{}, err
		}
		if ended && !more {
			return s.Apply(ctx, c, id)
		}
		if err := s.await(ctx, c, id, after, heartbeat); err != nil {
			return rack.Apply{}, err
		}
	}
}

// emitEvents counts the events as a reply until the reader has taken them.
func (s *Service) emitEvents(ctx context.Context, c Caller, events store.Page[rack.Event], emit func([]rack.Event) error) error {
	size := 0
	for i, event := range events.Items {
		events.Items[i], size = masked(c, event, maskEvent), size+events.Sizes[i]
	}
	release, err := s.HoldReply(ctx, c, size)
	if err != nil {
		return err
	}
	defer release()
	return emit(events.Items)
}

// Cancel ends a queued apply at once, and asks a running one to roll back. For one that is
// already rolling back it changes nothing.
func (s *Service) Cancel(ctx context.Context, c Caller, id string) (a rack.Apply, err error) {
	write := Write{Action: rack.ActionApplyCancel, Target: id}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if a, err = s.Apply(ctx, c, id); err != nil {
		return rack.Apply{}, err
	}
	write.Rack = a.Rack
	// An apply that has ended may have no rack left to lock.
	if err := cmp.Or(c.Require(rack.Operator), checkCancellable(a)); err != nil {
		return rack.Apply{}, err
	}
	err = s.store.WithRack(ctx, a.Rack, func(tx *store.RackTx) error {
		if a, err = tx.Apply(ctx, id); err != nil {
			return err
		}
		if err := checkCancellable(a); err != nil {
			return err
		}
		tx.Audit(write.accepted(c, "the apply was "+string(a.Status)))
		switch {
		case a.Status == rack.StatusQueued:
			cause := rack.Failure{Code: rack.FailureCancelled, Message: fmt.Sprintf("cancelled by %s before it started", c.signer())}
			a = tx.Drop(tx.RequestCancel(a, c.signer()), rack.StatusCancelled, cause)
		case a.Status == rack.StatusRunning && !a.CancelRequested:
			a = tx.RequestCancel(a, c.signer())
			tx.Emit(id, rack.Event{Level: rack.LevelInfo, Message: fmt.Sprint("cancel requested by ", c.signer())})
		}
		return nil
	})
	return a, err
}

func checkCancellable(a rack.Apply) error {
	switch {
	case a.Status.Ended():
		return rack.Errorf(rack.CodeConflict, "apply %s has already ended as %s", a.ID, a.Status)
	case a.ForwardOnly:
		return rack.Errorf(rack.CodeConflict,
			"apply %s has begun a step that cannot be undone, so it only goes forward: let it end, then change the values back", a.ID)
	}
	return nil
}
