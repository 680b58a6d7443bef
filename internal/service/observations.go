package service

import (
	"context"
	"sync"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// observations lets overlapping reads of a cluster share their calls. A read joins only an observation
// that has not begun, so it never shows the cluster as it was before the request.
type observations struct {
	mu     sync.Mutex
	latest map[observationKey]*observation
}

type observationKey struct {
	access rack.Access
	scope  rack.Scope
	rank   cloud.Reader // with no ID; so that an operator does not wait in a viewer's place
}

type observation struct {
	begun   bool // under observations.mu
	done    chan struct{}
	cluster rack.Cluster
	err     error
}

// gatherLimit is the longest that an observation waits for the one before it, while reads join it.
const gatherLimit = time.Second

// observe reads a cluster. Other requests may get the same slices and maps, so they are read only.
func (s *Service) observe(ctx context.Context, c Caller, access rack.Access, scope rack.Scope) (rack.Cluster, error) {
	all, key := &s.observations, observationKey{access, scope, readerOf(c)}
	key.rank.ID = ""
	all.mu.Lock()
	joined := all.latest[key]
	if before := joined; before == nil || before.begun {
		joined = &observation{done: make(chan struct{})}
		if all.latest == nil {
			all.latest = map[observationKey]*observation{}
		}
		all.latest[key] = joined
		// Others may be waiting for it, so it outlasts the request that started it.
		go s.runObservation(context.WithoutCancel(ctx), c, key, joined, before)
	}
	all.mu.Unlock()
	select {
	case <-joined.done:
		return joined.cluster, joined.err
	case <-ctx.Done():
		return rack.Cluster{}, ctx.Err()
	}
}

func (s *Service) runObservation(ctx context.Context, c Caller, key observationKey, o, before *observation) {
	if before != nil {
		select {
		case <-before.done:
		case <-time.After(gatherLimit):
		}
	}
	all := &s.observations
	o.cluster, o.err = readCloud(ctx, s, c, key.access, func(ctx context.Context, conn cloud.Conn) (rack.Cluster, error) {
		all.mu.Lock()
		o.begun = true
		all.mu.Unlock()
		return cloud.Observe(ctx, conn, key.scope)
	})
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.latest[key] == o {
		delete(all.latest, key)
	}
	close(o.done)
}
