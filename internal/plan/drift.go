package plan

import (
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// DriftScope says what Drift has to see.
func DriftScope(r rack.Rack) rack.Scope {
	return rack.Scope{Groups: true, Templates: true, Schedules: true, Karpenter: true, AuthMode: params.AuthMode.Of(r.Values), Queue: wantsQueue(r.Values)}
}

// Drift compares the stored values with the cluster. It is what a reconcile would fix, from the
// same code.
func Drift(r rack.Rack, cluster rack.Cluster) rack.Drift {
	p := run(Input{Rack: r, After: r.Settings, Request: rack.Request{Kind: rack.KindReconcile}}, cluster, DriftScope(r))
	drift := rack.Drift{Differences: p.differences, Nodes: len(cluster.Nodes), Problems: Ailments(r, cluster)}
	for _, node := range cluster.Nodes {
		if node.Ready {
			drift.Ready++
		}
	}
	live := layoutOf(r, cluster)
	for _, spec := range nodegroup.Render(r.Settings) {
		if group, found := live.byKey[spec.Key]; found && group.Sizes.Desired > spec.Sizes.Min {
			drift.Surplus = append(drift.Surplus, rack.Surplus{
				Group: group.Name, Minimum: spec.Sizes.Min, Desired: group.Sizes.Desired, Running: group.Nodes,
				Trimmable: group.Sizes.Desired > group.Sizes.Min && !p.autoscaled(group),
			})
		}
	}
	return drift
}
