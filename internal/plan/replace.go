package plan

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// replace plans a copy of the old group with new launch settings, and the old group's retirement.
func (p *planner) replace(change nodegroup.Change, old rack.GroupView, goal rack.GroupUpdate) {
	group, running := old.Updated(goal), old.Running()
	group.Sizes.Desired = max(group.Sizes.Desired, min(running, group.Sizes.Max))
	limit := "its maximum"
	switch {
	case p.startsAtConfiguredCount(change.Key):
		group.Sizes, limit = change.After.Sizes, "the configured count"
	case group.Sizes.Max == 0:
		group.Sizes = p.sizesWhileAsleep(old, change.After)
	case p.trims(old):
		group.Sizes.Desired, limit = max(group.Sizes.Min, change.After.Sizes.Min), "its minimum"
		group.Sizes.Max = max(group.Sizes.Desired, ptr.Deref(goal.Max, group.Sizes.Max))
	}
	if p.trims(old) && group.Sizes.Desired < running {
		p.trimmedFrom, p.trimmedTo = p.trimmedFrom+running, p.trimmedTo+group.Sizes.Desired
	}
	if group.Sizes.Desired < running {
		p.warn(rack.Finding{
			Code: "fewer_nodes", Resource: groupResource(old.Name),
			Message: fmt.Sprintf("node group %s runs %s, and its replacement starts with fewer: %d, %s",
				old.Name, wording.Count(running, "node"), group.Sizes.Desired, limit),
		})
	}
	p.plan.NodesReplaced += running
	p.plan.NodesAdded += max(0, group.Sizes.Desired-running)
	p.create(change.After, change.Enforced, model{NodeGroup: group, zone: old.Zone, source: old.Template}, old.Name)
	p.retire(old)
}

// startsAtConfiguredCount reports whether a replacement ignores the running size. Under Karpenter nothing scales
// the system and build groups, so that size says nothing about their load.
func (p *planner) startsAtConfiguredCount(key nodegroup.Key) bool {
	return params.KarpenterEnabled.Of(p.After.Values) && !key.Additional()
}

// retire plans a group's deletion. planDrain empties it first.
func (p *planner) retire(group rack.GroupView) {
	p.drained = append(p.drained, group.Name)
	p.nodeDelta[group.InstanceType()] -= group.Running()
	removed := group.Running()
	if made := p.replacementOf(group.Name); made != nil {
		removed = max(0, removed-made.Group.Sizes.Desired)
	}
	p.plan.NodesRemoved += removed
	template := ""
	if group.Template != nil {
		template = group.Name
	}
	p.deleteGroup(group.Name, template, "delete node group "+group.Name)
}

// deleteGroup also deletes the launch template of that name, if rackd made it.
func (p *planner) deleteGroup(name, template, summary string) {
	p.add(stageDeleteGroups, &steps.DeleteGroup{Template: template, Drain: p.drainOf([]string{name}, nil)},
		rack.Step{Target: name, Summary: summary, Retires: name})
}
