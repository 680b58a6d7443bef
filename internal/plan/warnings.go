package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// valueWarnings says where a change does less, or more, than its author may think.
func valueWarnings(before, after rack.Settings) []rack.Finding {
	var warnings []rack.Finding
	for _, change := range before.Diff(after) {
		if code, while := dormant(change.Param, after.Values); code != "" && change.New != nil {
			warnings = append(warnings, rack.Finding{
				Code: code, Message: fmt.Sprintf("%s is stored, but has no effect while %s", change.Param, while),
			})
		}
	}

	lowered := slices.ContainsFunc(slots(after.Values), func(at slot) bool {
		was, is := shapeOf(before, at), shapeOf(after, at)
		return is.min < was.min && is.machine == was.machine
	})
	if lowered {
		warnings = append(warnings, rack.Finding{
			Code:    "removes_no_node",
			Message: "lowering a minimum removes no node: the nodes that run now keep running, since rackd never lowers a running size",
			Remedy: fmt.Sprintf("to shed them under Karpenter, replace the groups by changing %s or %s; or drain them and lower each "+
				"desired size with aws eks update-nodegroup-config", params.NodeDisk.Name, params.NodeType.Name),
		})
	}

	first := slot{rack.RoleSystem, 0}
	if was, is := shapeOf(before, first), shapeOf(after, first); is.tainted && is.min > oldSystemMax && was.min <= oldSystemMax {
		warnings = append(warnings, rack.Finding{
			Code: "blocks_downgrade",
			Message: fmt.Sprintf("more than %d nodes in a system group block a downgrade below %s until the groups are replaced",
				oldSystemMax, params.PerZoneCountSince),
		})
	}
	return warnings
}

// dormant says why a parameter has no effect under these values. The code is empty if it has one.
func dormant(name string, values rack.Values) (code, while string) {
	on, building := params.KarpenterEnabled.Of(values), params.BuildEnabled.Of(values)
	onDemandCount := name == params.MinOnDemand.Name || name == params.MaxOnDemand.Name
	switch {
	case name == params.KarpenterEnabled.Name || name == params.AuthMode.Name || name == params.BuildEnabled.Name:
	case !on && strings.Contains(name, "karpenter_"):
		return "karpenter_off", "Karpenter is off (" + params.KarpenterEnabled.Name + " is false)"
	case !building && strings.Contains(name, "build_"):
		return "build_node_off", params.BuildEnabled.Name + " is false"
	case on && (onDemandCount || name == params.BuildMinCount.Name):
		return "karpenter_on", "Karpenter is on"
	case onDemandCount && params.NodeCapacityType.Of(values) != params.CapacityMixed:
		return "not_mixed", params.NodeCapacityType.Name + " is not mixed"
	}
	return "", ""
}
