package plan

import (
	"slices"

	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// widenForGroups adds to the scope what planGroups and finishGroups have to see for an ordinary change.
func widenForGroups(in Input, scope *rack.Scope) {
	named := in.named()
	if slices.ContainsFunc(nodegroup.Lists, func(list nodegroup.List) bool { return slices.Contains(named, list.Name) }) {
		scope.Groups, scope.Workloads = true, true // a live group that has no entry is drained
	}
	scope.Schedules = scope.Schedules || in.turnsKarpenterOn()
	for _, change := range in.groupChanges() {
		if len(change.Enforced) == 0 {
			continue
		}
		scope.Groups = true
		scope.Templates = scope.Templates || in.Preview || in.Rack.Policy.MaxMonthlyIncrease != nil // the cost needs the instance type
		if (change.Enforced[nodegroup.MinSize] || change.Enforced[nodegroup.MaxSize]) && !params.KarpenterEnabled.Of(in.After.Values) {
			scope.Karpenter = true // whether the autoscaler runs decides what becomes of surplus nodes
		}
		if change.Enforced[nodegroup.Exists] || change.Enforced.HasLaunchSetting() {
			scope.Workloads = true
			if change.After.Exists() { // so a group may be created
				scope.GroupQuota, scope.Version, scope.Schedules = true, true, true
			}
		}
	}
}
