package plan

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// valueWarnings says where a change does less, or more, than its author may think.
func valueWarnings(r rack.Rack, after rack.Settings, req rack.Request) []rack.Finding {
	before := r.Settings
	var warnings []rack.Finding
	for _, change := range before.Diff(after) {
		if unmet, found := params.UnmetCondition(change.Param, after.Values); found && change.New != nil {
			warnings = append(warnings, rack.Finding{
				Code: unmet.Code, Message: fmt.Sprintf("%s is stored, but has no effect while %s", change.Param, unmet.Unmet),
			})
		}
	}

	if ignored := params.IgnoredTags(after.Values); len(ignored) > 0 && params.Tags.Text(before.Values) != params.Tags.Text(after.Values) {
		warnings = append(warnings, rack.Finding{
			Code: "tags_ignored", Message: "tags is stored whole, but rackd leaves these as the cluster has them: " + wording.Some(ignored),
		})
	}

	groupsBefore, groupsAfter := nodegroup.Render(before), nodegroup.Render(after)
	lowered := slices.ContainsFunc(groupsBefore, func(was nodegroup.Spec) bool {
		is := groupsAfter.Find(was.Key)
		return is.Exists() && is.Sizes.Min < was.Sizes.Min &&
			!nodegroup.Compare(nodegroup.Specs{was}, nodegroup.Specs{is}, nil)[0].Changed.HasLaunchSetting()
	})
	if lowered && !req.Trims() {
		warnings = append(warnings, rack.Finding{
			Code:    "removes_no_node",
			Message: "lowering a minimum removes no node: the nodes that run now keep running, since only a trim lowers a running size",
			Remedy:  "to remove them, add --trim or run " + steps.TrimCommand(r.Name) + " afterwards; a group that an autoscaler manages sheds them by itself",
		})
	}

	if params.KarpenterEnabled.Of(after.Values) && groupsAfter[0].Sizes.Min > nodegroup.OldSystemMax && groupsBefore[0].Sizes.Min <= nodegroup.OldSystemMax {
		warnings = append(warnings, rack.Finding{
			Code: "blocks_downgrade",
			Message: fmt.Sprintf("more than %d nodes in a system group block a downgrade below %s until the count is lowered and the groups are trimmed",
				nodegroup.OldSystemMax, params.PerZoneCountSince),
		})
	}
	return warnings
}
