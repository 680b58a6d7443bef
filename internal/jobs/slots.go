package jobs

import (
	"context"
	"sync"
	"time"

	"github.com/riverqueue/river"
)

const (
	// slowAfter is how long a run may hold a slot. After that it goes on without one, so that clusters
	// which hang cannot use the workers up.
	slowAfter = time.Second
	// maxSlowRuns bounds the sockets and the memory that runs without a slot hold.
	maxSlowRuns = 2000
)

// slots limits how many runs are at work at once, not counting slow ones. There is one slot for each
// worker that the operator has asked for.
type slots chan struct{}

// maxJobs is how many jobs River may hand over at once: one for each slot, and the slow runs.
func (s slots) maxJobs() int { return min(cap(s)+maxSlowRuns, river.QueueNumWorkersMax) }

// acquire waits up to limit for a slot. The slot is freed by release, or after slowAfter if that is sooner.
func (s slots) acquire(ctx context.Context, limit time.Duration) (release func(), ok bool) {
	select {
	case s <- struct{}{}:
	case <-time.After(limit):
		return nil, false
	case <-ctx.Done():
		return nil, false
	}
	free := sync.OnceFunc(func() { <-s })
	slow := time.AfterFunc(slowAfter, free)
	return func() {
		slow.Stop()
		free()
	}, true
}
