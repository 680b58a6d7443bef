package jobs

import (
	"context"
	"errors"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

const (
	// maxBacklog is the wait at an AWS account's rate limiter beyond which its applies skip a run. It
	// keeps a fleet-wide change from filling memory with waiting runs, and keeps a write close to
	// the read that it is based on.
	maxBacklog = 2 * time.Second
	// maxRollbackBacklog is the same for rollbacks, which so go ahead of the account's other applies.
	maxRollbackBacklog = 10 * time.Second
	// longWaitPolls is how long an account is saturated before the applies that wait for it say so.
	longWaitPolls = 10
)

var errStopWaiting = errors.New("the apply was cancelled or reached its deadline while it waited for AWS")

// stoppable reports whether a cancel or the deadline would start a rollback.
func stoppable(a rack.Apply) bool { return a.Status == rack.StatusRunning && !a.ForwardOnly }

// mustWait reports whether the run has to be skipped, since its account has that backlog.
func (r *run) mustWait(backlog time.Duration) bool {
	switch {
	case stoppable(r.apply):
		return backlog > maxBacklog && !r.apply.CancelRequested
	case r.overdue():
		return false
	case r.apply.Status == rack.StatusRollingBack:
		return backlog > maxRollbackBacklog && r.lastToUndo() >= 0
	}
	return backlog > maxBacklog
}

// awaitCapacity takes the place of a run that has to wait. It calls nothing in the cloud.
func (r *run) awaitCapacity(ctx context.Context, saturated time.Duration) (next, error) {
	if r.overdue() {
		return r.fail(ctx, r.deadlineFailure(" while it waited for its turn at AWS"))
	}
	if saturated < longWaitPolls*r.env.Poll {
		return poll, nil
	}
	return poll, r.warnOnce(ctx, "aws_capacity", "waiting for its turn: other applies are using all the calls that rackd may make to this "+
		"AWS account and region (RACKD_AWS_CALLS_PER_SECOND)")
}

// watchBacklog counts the time that a run spends behind a backlog, and interrupts it there for a
// cancel or the deadline. The next run acts on those.
func (r *runner) watchBacklog(ctx context.Context, account cloud.Pacing, held claim, interrupt context.CancelCauseFunc) {
	began := time.Now()
	ticker := time.NewTicker(r.Poll)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if account.Backlog() <= maxBacklog {
			continue
		}
		r.Metrics.WaitedForAWS(r.Poll)
		// A run that began with the cancel is acting on it, and would never get to the end if it were interrupted.
		if !stoppable(held.apply) || held.apply.CancelRequested {
			continue
		}
		// If this read fails, the next tick repeats it.
		latest, _ := r.Store.Apply(ctx, held.apply.ID)
		if latest.CancelRequested || held.now.Add(time.Since(began)).After(held.apply.Deadline) {
			interrupt(errStopWaiting)
		}
	}
}
