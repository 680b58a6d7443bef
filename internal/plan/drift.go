package plan

import (
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// DriftScope says what Drift has to see.
func DriftScope(r rack.Rack) rack.Scope {
	return rack.Scope{Groups: true, Templates: true, Karpenter: true, AuthMode: params.AuthMode.Of(r.Values), Queue: wantsQueue(r.Values)}
}

// Drift compares the stored values with the cluster. It is what a reconcile would fix, from the
// same code.
func Drift(r rack.Rack, cluster rack.Cluster) rack.Drift {
	p := run(Input{Rack: r, After: r.Settings, Request: rack.Request{Kind: rack.KindReconcile}}, cluster, DriftScope(r))
	drift := rack.Drift{Differences: p.differences, Nodes: len(cluster.Nodes)}
	live := layoutOf(r, cluster)
	for _, at := range slots(r.Values) {
		want := shapeOf(r.Settings, at)
		if group, found := live.inSlot[at]; found && want.exists() && group.Sizes.Desired > want.min {
			drift.Surplus = append(drift.Surplus, rack.Surplus{Group: group.Name, Minimum: want.min, Desired: group.Sizes.Desired})
		}
	}
	return drift
}
