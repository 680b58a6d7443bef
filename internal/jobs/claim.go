package jobs

import (
	"context"
	"time"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/plan/liveplan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store"
)

// lease is how a run writes to its apply. Each method fails once the run has lost the right to.
type lease interface {
	Renew(ctx context.Context) error
	Save(ctx context.Context, progress store.Progress) error
	GoForwardOnly(ctx context.Context, deadline time.Time) (ok bool, err error)
	RollBack(ctx context.Context, rollback store.Rollback) error
	Finish(ctx context.Context, outcome store.Outcome) error
}

// claim is all that a run starts from.
type claim struct {
	lease lease
	apply rack.Apply
	rack  rack.Rack
	// now is the run's only clock, and does not move while the run lasts.
	now       time.Time
	takeovers int // runs in a row that died
	// planner plans a change against the cluster as it is now.
	planner func(context.Context, plan.Input) (plan.Plan, error)
}

// storedLease is a lease in the database, whose end also moves the rack's queue on.
type storedLease struct {
	*store.Lease
	service *service.Service
}

func (l storedLease) Finish(ctx context.Context, outcome store.Outcome) error {
	return l.service.Finish(ctx, l.Lease, outcome)
}

func newRun(r *runner, held *store.Lease) *run {
	conn := r.Cloud.Connect(held.Rack.Access)
	c := claim{
		lease: storedLease{held, r.Service}, apply: held.Apply, rack: held.Rack, now: held.Now, takeovers: held.Takeovers,
		planner: func(ctx context.Context, in plan.Input) (plan.Plan, error) { return liveplan.Plan(ctx, conn, in) },
	}
	return c.run(steps.Env{Conn: conn, Poll: r.Poll, Waits: r.Waits}, r.Logger)
}
