// Package liveplan plans against a live cluster, for previews and workers alike.
package liveplan

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// Plan observes the cluster, plans the change, and has the API server try every object that the
// plan would write. It writes nothing.
func Plan(ctx context.Context, conn cloud.Conn, in plan.Input) (plan.Plan, error) {
	return AfterQueue(ctx, conn, plan.Queue{}, in, func(work func()) error {
		work()
		return nil
	})
}

// AfterQueue is Plan against the cluster as the queue will leave it. The costly parts run through compute,
// which may make them wait or refuse them. No call to the cluster does.
func AfterQueue(ctx context.Context, conn cloud.Conn, queue plan.Queue, in plan.Input, compute func(work func()) error) (plan.Plan, error) {
	var scope rack.Scope
	if err := compute(func() { scope = queue.Scope(in) }); err != nil {
		return plan.Plan{}, err
	}
	// The scope only widens, so this ends.
	for {
		cluster, err := cloud.Observe(ctx, conn, scope)
		if err != nil {
			return plan.Plan{}, err
		}
		var planned plan.Plan
		var needed rack.Scope
		if err := compute(func() { planned, needed = queue.Build(in, cluster) }); err != nil {
			return plan.Plan{}, err
		}
		if wider := scope.Union(needed); wider != scope {
			scope = wider
			continue
		}
		if scope.Groups {
			planned.SystemZones = plan.SystemZones(in.Rack, cluster)
		}
		if len(planned.Blockers) == 0 {
			planned.Blockers, err = dryRun(ctx, conn.Kube, planned.Steps, cluster.Objects)
		}
		return planned, err
	}
}

// dryRun lists the steps' writes that the API server would refuse.
func dryRun(ctx context.Context, kube cloud.Kube, planned []rack.Step, live []rack.Object) ([]rack.Finding, error) {
	const sideBySide = 8
	refusals := make([]rack.Finding, len(planned))
	trials, ctx := errgroup.WithContext(ctx)
	trials.SetLimit(sideBySide)
	for i, step := range planned {
		write, writes := steps.SpecOf(step).(*steps.ApplyObject)
		if !writes {
			continue
		}
		// The queue will delete this object first. Tried now, its creation would be judged as an update.
		if write.Previous == nil && slices.ContainsFunc(live, func(object rack.Object) bool { return object.ID() == step.Target }) {
			continue
		}
		trials.Go(func() error {
			err := kube.DryRunObject(ctx, write.Object)
			if !cloud.Is(err, cloud.Refused) {
				return err
			}
			refusals[i] = rack.Finding{Code: "dry_run_refused", Resource: step.Target, Message: "the cluster would refuse " + step.Target + ": " + err.Error()}
			return nil
		})
	}
	if err := trials.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(refusals, func(refusal rack.Finding) bool { return refusal.Code == "" }), nil
}
