package service

import (
	"sync"

	"github.com/rackd/rackd/internal/rack"
)

// observations lets overlapping reads of a cluster share their calls. A read joins only an observation
// that has not begun, so it never shows the cluster as it was before the request.
type observations struct {
	mu     sync.Mutex
	latest map[observationKey]*observation
}

type observationKey struct {
	access    rack.Access
	scope     rack.Scope
	preferred bool // so that an operator does not wait in a viewer's place
}

type observation struct {
	begun   bool // under observations.mu
	done    chan struct{}
	cluster rack.Cluster
	err     error
}
