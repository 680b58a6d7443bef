package service

import (
	"context"
	"math"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

// SmallSize is how many bytes a body, a reply or a rack's values may have without counting against any
// limit. The limit on connections bounds those, so ordinary requests never wait behind large ones.
const SmallSize = 16 << 10

// maxQueueing is how long a request waits for its share of something that others give back soon.
const maxQueueing = 10 * time.Second

// capacity bounds the memory that one replica spends on requests. docs/limits.md states each figure.
// Of these, a request that waits for a cluster holds only bodies and loaded.
type capacity struct {
	turns      semaphore // at parsing, validating and planning
	background semaphore // the workers' turns, by rack, which no request can take
	changes    semaphore // those that are slow to validate, by principal and rack
	pages      semaphore // being read from the database
	queues     semaphore // likewise; changes need them, so they never wait behind pages
	exports    semaphore
	watchers   semaphore
	bodies     semaphore // bytes
	loaded     semaphore // bytes of stored values that requests hold
	replies    semaphore // bytes
}

func newCapacity() *capacity {
	return &capacity{
		turns:      semaphore{size: 4, patience: maxQueueing, what: "plans, validations and documents to work on"},
		background: semaphore{size: 4, patience: time.Minute, what: "queued applies to validate"},
		changes:    semaphore{size: math.MaxInt, serial: true, patience: maxQueueing, what: "changes of this rack to validate for this token"},
		pages:      semaphore{size: 16, patience: maxQueueing, what: "lists to read"},
		queues:     semaphore{size: 4, patience: maxQueueing, what: "queues of applies to read"},
		exports:    semaphore{size: 16, what: "exports open"},
		watchers:   semaphore{size: 3200, what: "event streams and waits open"},
		bodies:     semaphore{size: 16 << 20, patience: maxQueueing, what: "large request bodies in progress"},
		loaded:     semaphore{size: 64 << 20, what: "requests for racks with large values in progress"},
		replies:    semaphore{size: 32 << 20, what: "large answers that clients have yet to read"},
	}
}

// run holds one unit of the semaphore while it does the work.
func (s *semaphore) run(ctx context.Context, owner string, work func() error) error {
	release, err := s.acquire(ctx, owner, 1)
	if err != nil {
		return err
	}
	defer release()
	return work()
}

// holdBytes is acquire for bytes, of which a small number is free.
func (s *semaphore) holdBytes(ctx context.Context, owner string, bytes int) (release func(), err error) {
	if bytes <= SmallSize {
		return func() {}, nil
	}
	return s.acquire(ctx, owner, bytes)
}

// holdForRequest is holdBytes until ctx ends.
func (s *semaphore) holdForRequest(ctx context.Context, c Caller, bytes int) error {
	if bytes <= SmallSize || c.Kind == rack.PrincipalLocal { // a command's context outlasts its calls
		return nil
	}
	release, err := s.acquire(ctx, c.ID, bytes)
	if err == nil {
		context.AfterFunc(ctx, release)
	}
	return err
}

// costly does work that takes much time or memory, in the caller's turn. The work must wait for nothing.
func (s *Service) costly(ctx context.Context, c Caller, work func() error) error {
	return s.capacity.turns.run(ctx, c.ID, work)
}

// inTurn is costly for work that has a result.
func inTurn[T any](ctx context.Context, s *Service, c Caller, work func() (T, error)) (result T, err error) {
	err = s.costly(ctx, c, func() (err error) {
		result, err = work()
		return err
	})
	return result, err
}

// HoldBody waits for room for a request's body, and keeps it until the request's context ends.
func (s *Service) HoldBody(ctx context.Context, c Caller, bytes int) error {
	return s.capacity.bodies.holdForRequest(ctx, c, bytes)
}

// HoldReply takes room for bytes that are about to be sent. It does not wait, since they are already in memory.
func (s *Service) HoldReply(ctx context.Context, c Caller, bytes int) (release func(), err error) {
	return s.capacity.replies.holdBytes(ctx, c.ID, bytes)
}

// storedRack reads a rack with its user data, whatever the caller's role. Whatever is made from it must be
// masked before it is returned. The request may go on to wait for a cluster, so large values count against it.
func (s *Service) storedRack(ctx context.Context, c Caller, name string) (rack.Rack, error) {
	if err := c.requireOnRack(name, rack.Viewer); err != nil {
		return rack.Rack{}, err
	}
	r, err := s.store.Rack(ctx, name)
	if err == nil {
		err = s.capacity.loaded.holdForRequest(ctx, c, textSize(r.Values))
	}
	if err != nil {
		return rack.Rack{}, err
	}
	return r, nil
}

func textSize(values map[string]string) (bytes int) {
	for name, value := range values {
		bytes += len(name) + len(value)
	}
	return bytes
}

// appliesSize is roughly the memory that applies take. Their documents are all that can be large.
func appliesSize(applies ...rack.Apply) (bytes int) {
	for _, a := range applies {
		bytes += textSize(a.Request.Params) + textSize(a.Request.Target.Values)
		for _, change := range a.Changes {
			for _, value := range []*string{change.Old, change.New} {
				if value != nil {
					bytes += len(*value)
				}
			}
		}
		for _, step := range a.Steps {
			bytes += len(step.Spec) + len(step.State)
		}
	}
	return bytes
}
