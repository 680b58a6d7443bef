package jobs

import (
	"context"
	"errors"
	"time"

	"github.com/riverqueue/river"

	"github.com/rackd/rackd/internal/store"
)

// next is what a run asks for when it ends.
type next int

const (
	poll    next = iota // something is being waited for
	proceed             // there is more to do at once
	backOff             // the cloud is failing
	stop                // the apply has ended
)

// workApply is one run of an apply. Whatever goes wrong with the run itself, the job snoozes and
// the apply resumes from what was recorded.
func (r *runner) workApply(ctx context.Context, job *river.Job[store.ApplyArgs]) error {
	log := r.Logger.With("apply_id", job.Args.ApplyID)
	then, err := r.runApply(ctx, job)
	switch {
	case errors.Is(err, store.ErrLeaseLost):
		log.Info("the apply has ended or passed to another worker")
		return nil
	case err != nil:
		if ctx.Err() == nil {
			log.Warn("a run of the apply was cut short, and will be repeated", "error", err)
		}
	case then == stop:
		return nil
	case then == proceed:
		return river.JobSnooze(0)
	case then == backOff:
		return river.JobSnooze(longestSnooze * r.Poll)
	}
	return river.JobSnooze(r.snooze())
}

// longestSnooze, in polls, stays under five seconds: River wakes longer snoozes only through its leader.
const longestSnooze = 4

// snooze stretches the poll when very many applies wait, so that polling cannot starve new work.
func (r *runner) snooze() time.Duration {
	const appliesPerPoll = 250
	return min(max(r.Poll, r.Poll*time.Duration(r.live.Load())/appliesPerPoll), longestSnooze*r.Poll)
}

func (r *runner) runApply(ctx context.Context, job *river.Job[store.ApplyArgs]) (next, error) {
	lease, err := r.Store.Claim(ctx, job.Args.ApplyID, job.ID)
	if err != nil {
		return poll, err
	}
	if r.Cloud.Connect(lease.Rack.Access).AWS.Backlog() > maxBacklog {
		return poll, nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go keepLease(ctx, lease, cancel)
	return newRun(r, lease).advance(ctx)
}

// keepLease renews the lease while the run lasts, and ends the run before the lease can run out,
// so that it makes no call that a successor might be undoing.
func keepLease(ctx context.Context, lease *store.Lease, lose context.CancelCauseFunc) {
	const period = time.Second
	expiry := time.AfterFunc(store.LeaseTerm, func() { lose(errors.New("the lease could not be renewed")) })
	defer expiry.Stop()
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Not under ctx: cancelling a query in flight costs its connection.
		renewing, done := context.WithTimeout(context.WithoutCancel(ctx), store.LeaseTerm)
		asked := time.Now()
		err := lease.Renew(renewing)
		done()
		if err == nil {
			expiry.Reset(store.LeaseTerm - time.Since(asked))
		} else if errors.Is(err, store.ErrLeaseLost) {
			lose(err)
		}
	}
}
