package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

const maxGroupName = 63

// replace plans a copy of the old group on another machine, and the old group's retirement.
func (p *planner) replace(at slot, old rack.GroupView, want machine, goal rack.GroupUpdate, is shape) {
	group, running := old.Updated(goal), old.Running()
	group.Sizes.Desired = max(group.Sizes.Desired, min(running, group.Sizes.Max))
	limit := "its maximum"
	if params.KarpenterEnabled.Of(p.After.Values) {
		group.Sizes, limit = is.startingSizes(), "the configured count"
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
	p.create(at, old.Zone, group, want, old.Name)
	p.retire(old)
}

// create plans a group that is model in all but its name and machine.
func (p *planner) create(at slot, zone string, model rack.NodeGroup, want machine, replaces string) {
	have := machineOf(model)
	group := model
	group.AutoScalingGroups = nil // EKS makes new ones
	group.Name, group.Status, group.CapacityType = p.newGroupName(at, zone, model, want), "", want.capacity
	if group.MaxUnavailable > group.Sizes.Max {
		group.MaxUnavailable = group.Sizes.Max
	}
	if model.Template != nil {
		// Always a template of its own, since the old group's goes with the old group.
		group.Template = new(*model.Template)
		group.Template.ID, group.Template.Name, group.Template.Version = "", group.Name, ""
	}
	if want.disk != have.disk {
		if group.Template != nil {
			group.Template.Disk = want.disk
		} else {
			group.Disk = want.disk
		}
	}
	if want.instanceType != have.instanceType {
		if group.Template != nil && group.Template.InstanceType != "" {
			group.Template.InstanceType, group.InstanceTypes = want.instanceType, nil
		} else {
			group.InstanceTypes = []string{want.instanceType}
		}
	}
	if instance, ok := p.checkOffered(want, zone); ok && want.instanceType != have.instanceType {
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

	p.nodeDelta[want.instanceType] += group.Sizes.Desired
	step := rack.Step{
		Target: group.Name, UndoRemoves: true, Retires: group.Name,
		Summary: fmt.Sprintf("create node group %s with %s (%s, %d GiB, %s)",
			group.Name, wording.Count(group.Sizes.Desired, "node"), want.instanceType, want.disk, strings.ToLower(string(want.capacity))),
		Progress: &rack.Progress{Want: group.Sizes.Desired, Unit: rack.NodesReady},
	}
	if replaces != "" {
		step.Summary += " to replace " + replaces
		step.Diff = slices.DeleteFunc([]rack.FieldDiff{
			{Path: "instance_type", Old: have.instanceType, New: want.instanceType},
			{Path: "disk", Old: fmt.Sprint(have.disk), New: fmt.Sprint(want.disk)},
			{Path: "capacity_type", Old: string(have.capacity), New: string(want.capacity)},
			{Path: "ami_type", Old: model.AMIType, New: group.AMIType},
		}, func(field rack.FieldDiff) bool { return field.Old == field.New })
	}
	step.Diff = append(step.Diff, imageDiff...)
	p.add(stageGroups, &steps.CreateGroup{
		Group: group, Source: model.Template, Replaces: replaces,
		Drain: p.undoDrainOf([]string{group.Name}, nil), Cap: p.autoscales(p.Rack.Values),
	}, step)
}

// newGroupName derives the name from what the group is made of, so that a preview shows the name
// that the apply will use.
func (p *planner) newGroupName(at slot, zone string, model rack.NodeGroup, want machine) string {
	prefix := p.Rack.Cluster + "-"
	if at == buildSlot {
		prefix += "build-"
	}
	var template rack.Template
	if model.Template != nil {
		template = *model.Template
		template.ID = "" // a plan behind a queue cannot know one that AWS has yet to choose
	}
	for salt := 0; ; salt++ {
		sum := sha256.Sum256(fmt.Append(nil, at, model.Name, template, want, salt))
		name := fmt.Sprintf("%s%s-%d%x", prefix, zone, at.index, sum[:8])
		taken := slices.ContainsFunc(p.cluster.Groups, func(group rack.NodeGroup) bool { return group.Name == name })
		if !taken && !slices.Contains(p.Rack.Retiring, name) {
			return name
		}
	}
}

// retire plans a group's deletion. planDrain empties it first.
func (p *planner) retire(group rack.GroupView) {
	p.drained = append(p.drained, group.Name)
	p.nodeDelta[group.InstanceType()] -= group.Running()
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
