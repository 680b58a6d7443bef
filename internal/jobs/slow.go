package jobs

import (
	"context"
	"time"

	"github.com/riverqueue/river"

	"github.com/rackd/rackd/internal/store"
)

const (
	// slowAfter is how long a run counts against the workers. Past it the run goes on and a new
	// worker takes its place, so that clusters which hang cannot use the workers up.
	slowAfter = time.Second
	// maxSlowRuns bounds the sockets and the memory that slow runs hold.
	maxSlowRuns = 2000
	// maxBacklog is the wait for a turn at AWS beyond which an account's applies sit a run out. It
	// keeps a fleet-wide change from filling memory with waiting runs, and keeps a write close to
	// the read that it rests on.
	maxBacklog = 2 * time.Second
)

// applyWorker gets slow runs replaced. River replaces only a worker that outlasts its timeout and
// then JobStuckThreshold, so the timeout is short and the run does not heed it.
type applyWorker struct {
	river.WorkerDefaults[store.ApplyArgs]
	runner  *runner
	working context.Context // ends when a shutdown interrupts the runs
}

func (*applyWorker) Timeout(*river.Job[store.ApplyArgs]) time.Duration { return slowAfter / 2 }

func (w *applyWorker) Work(_ context.Context, job *river.Job[store.ApplyArgs]) error {
	ctx, cancel := context.WithTimeout(w.working, jobTimeout)
	defer cancel()
	return w.runner.workApply(ctx, job)
}

func replaceSlowWorker(_ context.Context, slow river.JobStuckHandlerParams) river.JobStuckHandlerResult {
	return river.JobStuckHandlerResult{AddWorkerSlot: slow.TotalStuckJobs <= maxSlowRuns}
}
