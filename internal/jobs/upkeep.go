package jobs

import (
	"context"
	"sync"
	"time"

	"github.com/rackd/rackd/internal/periodic"
)

// startUpkeep runs the periodic passes on every replica, so that none waits for River to elect a leader.
func (r *runner) startUpkeep(ctx context.Context, running *sync.WaitGroup) {
	every := func(period time.Duration, name string, pass func(context.Context) error) {
		repeated := periodic.Pass{Name: name, Period: period, Timeout: max(period, r.Store.SweepTimeout()), Do: pass}
		running.Go(func() { repeated.Run(ctx, r.Logger) })
	}
	every(r.Store.LeaseTerm()/checksPerTerm, "sweep", r.sweep)
	warnOutdated := sync.OnceFunc(func() {
		r.Logger.Warn("a newer rackd has upgraded the database, so this replica takes no more jobs: replace it")
	})
	every(r.Store.LeaseTerm(), "schema", func(ctx context.Context) error {
		outdated, err := r.Store.Outdated(ctx)
		if outdated {
			warnOutdated()
		}
		return err
	})
	every(time.Second, "proposals", func(ctx context.Context) error { return r.Store.ScheduleProposals(ctx, proposalRetry) })
	const brisk = 500 * time.Millisecond
	every(brisk, "rollouts", func(ctx context.Context) error { return r.Store.ScheduleRollouts(ctx, rolloutPeriod) })
	every(brisk, "deliveries", r.enqueueDeliveries)
	every(r.Store.LeaseTerm(), "troubles", func(ctx context.Context) error {
		troubles, err := r.Store.Troubles(ctx)
		r.Metrics.Troubles(troubles, err == nil)
		return err
	})
	every(time.Hour, "prune", r.Store.Prune)
	if r.DriftInterval > 0 {
		every(min(r.DriftInterval, 10*time.Second), "drift checks", r.enqueueDriftChecks)
	}
}

// sweep takes over the applies of dead workers, and measures the backlog. A failure withdraws the
// last measure, whose absence is what operators alert on.
func (r *runner) sweep(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			r.Metrics.BacklogUnknown()
		}
	}()
	taken, err := r.Store.Sweep(ctx)
	if err != nil {
		return err
	}
	if taken > 0 {
		r.Logger.Warn("took over applies whose workers had stopped", "applies", taken)
		r.Metrics.TookOver(taken)
	}
	live, oldest, err := r.Store.LiveApplies(ctx)
	if err == nil {
		r.live.Store(int64(live))
		r.Metrics.Backlog(live, oldest)
	}
	return err
}
