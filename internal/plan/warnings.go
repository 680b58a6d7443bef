package plan

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// valueWarnings says where a change does less, or more, than its author may think.
func valueWarnings(before, after rack.Settings) []rack.Finding {
	var warnings []rack.Finding
	for _, change := range before.Diff(after) {
		if unmet, found := params.UnmetCondition(change.Param, after.Values); found && change.New != nil {
			warnings = append(warnings, rack.Finding{
				Code: unmet.Code, Message: fmt.Sprintf("%s is stored, but has no effect while %s", change.Param, unmet.Unmet),
			})
		}
	}

	groups := nodegroup.Compare(nodegroup.Render(before), nodegroup.Render(after), nil)
	lowered := slices.ContainsFunc(groups, func(group nodegroup.Change) bool {
		return group.After.Sizes.Min < group.Before.Sizes.Min && !group.Changed.HasLaunchSetting()
	})
	if lowered {
		warnings = append(warnings, rack.Finding{
			Code:    "removes_no_node",
			Message: "lowering a minimum removes no node: the nodes that run now keep running, since rackd never lowers a running size",
			Remedy: fmt.Sprintf("to shed them under Karpenter, replace the groups by changing %s or %s; or drain them and lower each "+
				"desired size with aws eks update-nodegroup-config", params.NodeDisk.Name, params.NodeType.Name),
		})
	}

	system := groups[0]
	if params.KarpenterEnabled.Of(after.Values) && system.After.Sizes.Min > nodegroup.OldSystemMax && system.Before.Sizes.Min <= nodegroup.OldSystemMax {
		warnings = append(warnings, rack.Finding{
			Code: "blocks_downgrade",
			Message: fmt.Sprintf("more than %d nodes in a system group block a downgrade below %s until the groups are replaced",
				nodegroup.OldSystemMax, params.PerZoneCountSince),
		})
	}
	return warnings
}
