package service

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// validation is the result of validating a request with no lock held.
type validation struct {
	on       rack.Rack // what the request was validated against
	resolved plan.Resolution
	err      error
}

// holdsFor reports whether r is still the rack that the request was validated against.
func (v validation) holdsFor(r rack.Rack) bool {
	r.LastCheck, r.CheckOutdated = v.on.LastCheck, v.on.CheckOutdated // validation does not read them
	return reflect.DeepEqual(v.on, r)
}

// errNotValidated ends a transaction that would have had to do a slow validation.
var errNotValidated = errors.New("the change has not been validated against the rack as it is now")

// validatesQuickly reports whether the request is small and leaves the Karpenter objects as they are.
func validatesQuickly(req rack.Request) bool {
	if req.Kind != rack.KindSet {
		return !req.Kind.Traits().ChangesValues()
	}
	return textSize(req.Params) <= SmallSize && !slices.ContainsFunc(params.Named(req.Params, req.Unset...), karpenter.Reads)
}

// commitValidated validates a change with no lock held, and commits it if the rack has not moved meanwhile.
// One caller's changes of one rack go one by one, since each would make the others start again.
func (s *Service) commitValidated(ctx context.Context, c Caller, name string, ready prepared, commit func(prepared) error) error {
	return s.capacity.changes.run(ctx, name+" "+c.ID, func() (err error) {
		for giveUp := time.Now().Add(maxQueueing); ; {
			if ready.validated, err = s.validate(ctx, c, name, ready.Change); err != nil {
				return err
			}
			if err = commit(ready); !errors.Is(err, errNotValidated) {
				return err
			}
			if time.Now().After(giveUp) {
				return rack.Busy("rack %q kept changing while this change was validated: try again shortly", name)
			}
		}
	})
}

// validate checks a change on top of the rack and its queue, in the caller's turn.
func (s *Service) validate(ctx context.Context, c Caller, name string, ch Change) (*validation, error) {
	r, err := s.store.Rack(ctx, name)
	if err == nil {
		err = checkPreconditions(r, ch) // a gate checks again; this avoids validating a change that it would refuse
	}
	if err != nil {
		return nil, err
	}
	waiting, err := s.readWaiting(ctx, c, r)
	if err != nil {
		return nil, err
	}
	release, err := s.capacity.loaded.holdBytes(ctx, c.ID, textSize(r.Values)+appliesSize(waiting...))
	if err != nil {
		return nil, err
	}
	defer release()
	v := &validation{on: r}
	return v, s.costly(ctx, c, func() error {
		v.resolved, v.err = s.resolve(plan.AfterQueue(r, waiting), ch.Request)
		return nil
	})
}

// readWaiting reads the rack's queued applies, which can be larger than any page.
func (s *Service) readWaiting(ctx context.Context, c Caller, r rack.Rack) (waiting []rack.Apply, err error) {
	if r.Queued == 0 {
		return nil, nil
	}
	err = s.capacity.queues.run(ctx, c.ID, func() (err error) {
		waiting, err = s.store.Queue(ctx, r)
		return err
	})
	return waiting, err
}

// resolveLocked gives the change's resolution under the rack's lock, or errNotValidated. A quick
// validation is done here, which saves an ordinary change a round trip to the database.
func (ready prepared) resolveLocked(ctx context.Context, tx *store.RackTx) (plan.Resolution, error) {
	const lightQueue = 128 << 10
	if v := ready.validated; v != nil && v.holdsFor(tx.Rack) {
		return v.resolved, v.err
	}
	if !validatesQuickly(ready.Request) {
		return plan.Resolution{}, errNotValidated
	}
	queue, err := tx.QueuePage(ctx)
	if err != nil {
		return plan.Resolution{}, err
	}
	if queue.More || appliesSize(queue.Items...) > lightQueue {
		return plan.Resolution{}, errNotValidated
	}
	return plan.Resolve(plan.AfterQueue(tx.Rack, queue.Items), ready.Request)
}
