package cloud

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// Plan observes the cluster, plans the change, and has the API server try every object that the
// plan would write. It writes nothing, and serves previews and workers alike.
func Plan(ctx context.Context, conn Conn, in plan.Input) (rack.Plan, error) {
	scope := plan.Scope(in)
	cluster, err := Observe(ctx, conn, scope)
	if err != nil {
		return rack.Plan{}, err
	}
	planned := plan.Build(in, cluster)
	if scope.Groups {
		planned.SystemZones = plan.SystemZones(in.Rack, cluster)
	}
	if len(planned.Blockers) > 0 {
		return planned, nil
	}

	const sideBySide = 8
	refusals := make([]rack.Finding, len(planned.Steps))
	trials, ctx := errgroup.WithContext(ctx)
	trials.SetLimit(sideBySide)
	for i, step := range planned.Steps {
		if step.Kind != rack.StepApplyObject {
			continue
		}
		trials.Go(func() error {
			err := conn.Kube.DryRunObject(ctx, step.Object.Object)
			if !Is(err, Refused) {
				return err
			}
			refusals[i] = rack.Finding{Code: "dry_run_refused", Resource: step.Target, Message: "the cluster would refuse " + step.Target + ": " + err.Error()}
			return nil
		})
	}
	if err := trials.Wait(); err != nil {
		return rack.Plan{}, err
	}
	planned.Blockers = slices.DeleteFunc(refusals, func(refusal rack.Finding) bool { return refusal.Code == "" })
	return planned, nil
}
