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
	// The sweeper takes a job that has claimed nothing for a whole term to be dead, so this one gives up sooner.
	release, ok := r.slots.acquire(ctx, r.Store.LeaseTerm()/2)
	if !ok {
		return river.JobSnooze(0)
	}
	defer release()

	log := r.Logger.With("apply_id", job.Args.ApplyID)
	r.running.Add(1)
	then, err := r.runApply(ctx, job)
	r.running.Add(-1)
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
		return river.JobSnooze(r.backOffSnooze())
	}
	return river.JobSnooze(r.snooze())
}

const (
	// MaxSnooze is the longest that an apply's job sleeps. River wakes a job from a longer snooze only
	// through its leader, which may have just died.
	MaxSnooze = 5 * time.Second
	// longestSnooze is how many polls an apply waits after the cloud has failed, up to MaxSnooze.
	longestSnooze = 4
)

func (r *runner) backOffSnooze() time.Duration { return min(longestSnooze*r.Poll, MaxSnooze) }

// snooze stretches the poll when very many applies wait, so that polling cannot starve new work.
// An apply that is held up in a run does not poll, and does not count.
func (r *runner) snooze() time.Duration {
	const appliesPerPoll = 250
	waiting := r.live.Load() - r.running.Load()
	return min(max(r.Poll, r.Poll*time.Duration(waiting)/appliesPerPoll), r.backOffSnooze())
}

func (r *runner) runApply(ctx context.Context, job *river.Job[store.ApplyArgs]) (next, error) {
	asked := time.Now()
	lease, err := r.Store.Claim(ctx, job.Args.ApplyID, job.ID)
	if err != nil {
		return poll, err
	}
	work := newRun(r, lease)
	account := work.env.AWS
	if work.mustWait(account.Backlog()) {
		r.Metrics.WaitedForAWS(r.snooze())
		return work.awaitCapacity(ctx, account.Saturated())
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	keeper := newLeaseKeeper(asked, r.Store.LeaseTerm(), cancel)
	go keeper.keep(ctx, lease)
	go r.watchBacklog(ctx, account, work.claim, cancel)
	then, err := work.advance(keeper.guard(ctx))
	if err != nil && errors.Is(context.Cause(ctx), errStopWaiting) {
		return proceed, nil
	}
	if err == nil && then != stop && lease.Takeovers > 0 {
		// A run that ends by itself shows that the apply does not kill its workers, even if it only waited.
		err = lease.Save(ctx, store.Progress{})
	}
	return then, err
}
