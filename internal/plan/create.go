package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

const maxGroupName = 63

// model is a new group as it is before it gets its name and its launch settings.
type model struct {
	rack.NodeGroup // it has the name of the live group that it copies, if any
	zone           string
	source         *rack.Template // the launch template to copy, if any
	schedulesOf    string         // the group whose scheduled actions it gets, if it replaces none
}

// create plans a copy of the model with a new name and the selected launch settings of the spec.
func (p *planner) create(spec nodegroup.Spec, selected nodegroup.Set, from model, replaces string) {
	group := spec.WithLaunchSettings(from.NodeGroup, selected)
	group.AutoScalingGroups, group.Status, group.Issues = nil, "", nil // EKS gives it its own
	group.Name = nodegroup.NewName(p.Rack.Cluster, spec.Key, from.zone, from.NodeGroup, group, p.nameTaken)
	if group.MaxUnavailable > group.Sizes.Max {
		group.MaxUnavailable = group.Sizes.Max
	}
	if group.Template != nil {
		// The group gets a template of its own, since the old group's is deleted with the old group.
		group.Template.ID, group.Template.Name, group.Template.Version = "", group.Name, ""
	}
	p.fitInstanceType(spec.Key, from, &group)
	imageDiff := p.keepImage(from.NodeGroup, &group)
	if len(group.Name) > maxGroupName {
		p.block(rack.Finding{
			Code: "name_too_long", Resource: groupResource(group.Name),
			Message: fmt.Sprintf("the new node group's name %s has %d characters, and EKS allows %d", group.Name, len(group.Name), maxGroupName),
			Remedy:  "this group needs a cluster with a shorter name",
		})
	}

	if template := group.Template; template != nil && template.HasUserData && template.HidesGroupName {
		p.block(rack.Finding{
			Code: "user_data_encoded", Resource: groupResource(from.Name),
			Message: "the user data of node group " + from.Name + " has the group's name inside encoded text that rackd cannot rewrite, " +
				"so the nodes of a copy would join under that name",
			Remedy: "move the group to a version of its launch template that sets the label " + k8s.LabelNodeGroup + " in plain text",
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
	made := &steps.CreateGroup{
		Group: group, Source: from.source, Replaces: replaces, SchedulesOf: from.schedulesOf,
		Drain: p.undoDrainOf([]string{group.Name}, nil), Cap: p.autoscales(p.Rack.Values),
	}
	old := p.group(replaces).NodeGroup
	made.ScalingTags, made.DropScalingTags = scalingTags(spec, old, group)
	if replaces != "" {
		step.Summary += " to replace " + replaces
		step.Diff = replacementDiff(old, group)
		p.warnOfLosses(old, group)
	}
	if from.schedulesOf != "" {
		step.Summary += " and the scheduled actions of " + from.schedulesOf
	}
	step.Diff = append(step.Diff, imageDiff...)
	p.add(stageGroups, made, step)
}

// fitInstanceType checks that EC2 sells the group's instance type, and gives the group an image that suits it.
func (p *planner) fitInstanceType(key nodegroup.Key, from model, group *rack.NodeGroup) {
	newType := group.InstanceType() != from.InstanceType() || from.Name == ""
	zones := []string{from.zone}
	if key.Additional() {
		zones = nil
		for _, zone := range SystemZones(p.Rack, p.cluster) {
			if newType && slices.ContainsFunc(zone.Subnets, func(subnet string) bool { return slices.Contains(group.Subnets, subnet) }) {
				zones = append(zones, zone.Zone)
			}
		}
	}
	instance, known := p.checkOffered(*group, zones...)
	switch newImage := imageOf(*group) != imageOf(from.NodeGroup); {
	case !known, newImage && group.CustomImage():
	case newImage:
		group.AMIType = p.fitAMI(*group, instance)
	case newType:
		group.AMIType = p.fitAMI(from.NodeGroup, instance)
	}
}

func imageOf(group rack.NodeGroup) string {
	if group.Template == nil {
		return ""
	}
	return group.Template.ImageID
}

// replacementDiff lists the launch settings that change, and what changes to suit them.
func replacementDiff(old, group rack.NodeGroup) []rack.FieldDiff {
	diff := nodegroup.LaunchDiff(old, group)
	if old.Template != nil && old.Template.VolumeType != group.Template.VolumeType {
		diff = append(diff, rack.FieldDiff{Path: "volume_type", Old: old.Template.VolumeType, New: group.Template.VolumeType})
	}
	if group.AMIType != old.AMIType {
		diff = append(diff, rack.FieldDiff{Path: "ami_type", Old: old.AMIType, New: group.AMIType})
	}
	return diff
}

// warnOfLosses names what rackd does not manage and the replacement cannot keep.
func (p *planner) warnOfLosses(old, group rack.NodeGroup) {
	if old.RemoteAccess != nil && group.RemoteAccess == nil {
		p.warn(rack.Finding{
			Code: "remote_access_lost", Resource: groupResource(old.Name), Remedy: "open port 22 in the cluster's security group, if SSH is needed",
			Message: "the replacement of node group " + old.Name + " needs a launch template, beside which EKS makes no security group for SSH",
		})
	}
	if old.Template != nil && old.Template.HasUserData && !group.Template.HasUserData {
		p.warn(rack.Finding{
			Code: "user_data_lost", Resource: groupResource(old.Name),
			Message: "the replacement of node group " + old.Name + " does not keep its user data, which was written for its custom image",
		})
	}
}

func (p *planner) nameTaken(name string) bool {
	return slices.Contains(p.Rack.Retiring, name) || slices.ContainsFunc(p.cluster.Groups, func(group rack.NodeGroup) bool { return group.Name == name })
}
