package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

const maxGroupName = 63

// replace plans a copy of the old group with new launch settings, and the old group's retirement.
func (p *planner) replace(change nodegroup.Change, old rack.GroupView, goal rack.GroupUpdate) {
	group, running := old.Updated(goal), old.Running()
	group.Sizes.Desired = max(group.Sizes.Desired, min(running, group.Sizes.Max))
	limit := "its maximum"
	if params.KarpenterEnabled.Of(p.After.Values) {
		group.Sizes, limit = change.After.Sizes, "the configured count"
	} else if p.trims(old) {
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
	p.create(change.After, change.Enforced, old.Zone, group, old.Name)
	p.retire(old)
}

// create plans a copy of model with a new name and the selected launch settings of the spec.
func (p *planner) create(spec nodegroup.Spec, selected nodegroup.Set, zone string, model rack.NodeGroup, replaces string) {
	group := spec.WithLaunchSettings(model, selected)
	group.AutoScalingGroups = nil // EKS makes new ones
	group.Name, group.Status = nodegroup.NewName(p.Rack.Cluster, spec.Key, zone, model, group, p.nameTaken), ""
	if group.MaxUnavailable > group.Sizes.Max {
		group.MaxUnavailable = group.Sizes.Max
	}
	if model.Template != nil {
		// The group gets a template of its own, since the old group's is deleted with the old group.
		group.Template.ID, group.Template.Name, group.Template.Version = "", group.Name, ""
	}
	if instance, ok := p.checkOffered(group, zone); ok && group.InstanceType() != model.InstanceType() {
		group.AMIType = p.fitAMI(model, instance)
	}
	imageDiff := p.keepImage(model, &group)
	if len(group.Name) > maxGroupName {
		p.block(rack.Finding{
			Code: "name_too_long", Resource: groupResource(group.Name),
			Message: fmt.Sprintf("the new node group's name %s has %d characters, and EKS allows %d", group.Name, len(group.Name), maxGroupName),
			Remedy:  "this group needs a cluster with a shorter name",
		})
	}

	p.started += group.Sizes.Desired
	p.nodeDelta[group.InstanceType()] += group.Sizes.Desired
	step := rack.Step{
		Target: group.Name, UndoRemoves: true, Retires: group.Name,
		Summary: fmt.Sprintf("create node group %s with %s (%s, %d GiB, %s)",
			group.Name, wording.Count(group.Sizes.Desired, "node"), group.InstanceType(), group.DiskSize(), strings.ToLower(string(group.CapacityType))),
		Progress: &rack.Progress{Want: group.Sizes.Desired, Unit: rack.NodesReady},
	}
	if replaces != "" {
		step.Summary += " to replace " + replaces
		step.Diff = nodegroup.LaunchDiff(model, group)
		if group.AMIType != model.AMIType {
			step.Diff = append(step.Diff, rack.FieldDiff{Path: "ami_type", Old: model.AMIType, New: group.AMIType})
		}
	}
	step.Diff = append(step.Diff, imageDiff...)
	p.add(stageGroups, &steps.CreateGroup{
		Group: group, Source: model.Template, Replaces: replaces,
		Drain: p.undoDrainOf([]string{group.Name}, nil), Cap: p.autoscales(p.Rack.Values),
	}, step)
}

func (p *planner) nameTaken(name string) bool {
	return slices.Contains(p.Rack.Retiring, name) || slices.ContainsFunc(p.cluster.Groups, func(group rack.NodeGroup) bool { return group.Name == name })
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
