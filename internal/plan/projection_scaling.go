package plan

import (
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// editScaling changes a group's Auto Scaling group, if that was read.
func (p *projection) editScaling(group string, edit func(*rack.ScalingGroup)) {
	if scaling, read := p.cluster.ScalingGroups[group]; read {
		scaling.Instances = slices.Clone(scaling.Instances)
		edit(&scaling)
		p.cluster.ScalingGroups[group] = scaling
	}
}

// addInstance gives a new node its instance: one that has yet to join, if the group has any.
func (p *projection) addInstance(node *k8s.Node) {
	node.InstanceID = "instance-of-" + node.Name
	p.editScaling(node.Group(), func(scaling *rack.ScalingGroup) {
		members := steps.MembersOf(node.Group(), *scaling, p.cluster.Nodes)
		if i := slices.IndexFunc(members, func(each steps.Member) bool { return each.Node == "" }); i >= 0 {
			node.InstanceID = members[i].Instance
			return
		}
		scaling.Instances = append(scaling.Instances, rack.Instance{ID: node.InstanceID, Zone: node.Zone()})
		scaling.Sizes.Desired = max(scaling.Sizes.Desired, len(members)+1)
	})
}

// trim takes the groups to their targets, from wherever the step has got to.
func (p *projection) trim(step rack.Step, spec steps.TrimGroups) {
	state := steps.StateOf[steps.TrimState](step)
	going := slices.Concat(state.Gone, state.Chosen)
	p.terminate(going)
	if !state.Begun { // the step has yet to come to some groups
		p.terminate(slices.DeleteFunc(spec.Chosen, func(planned steps.SurplusNode) bool {
			return slices.ContainsFunc(going, func(node steps.SurplusNode) bool { return node.Group == planned.Group })
		}))
	}
	for _, trimmed := range spec.Groups {
		if group := p.group(trimmed.Name); group != nil {
			group.Sizes.Desired = min(group.Sizes.Desired, max(trimmed.Target, group.Sizes.Min))
			p.editScaling(group.Name, func(scaling *rack.ScalingGroup) {
				scaling.Sizes.Desired = min(scaling.Sizes.Desired, group.Sizes.Desired)
			})
		}
	}
}

// stopTrim leaves the nodes that have gone gone, and frees the others.
func (p *projection) stopTrim(step rack.Step, spec steps.TrimGroups) {
	state := steps.StateOf[steps.TrimState](step)
	p.terminate(state.Gone)
	p.free(steps.Drain{Nodes: steps.NodeNames(state.Chosen)}.Holds, nil)
	for _, trimmed := range spec.Groups {
		left := trimmed.Target + trimmed.Surplus
		for _, node := range state.Gone {
			if node.Group == trimmed.Name {
				left--
			}
		}
		if group := p.group(trimmed.Name); group != nil { // EKS may not show that yet
			group.Sizes.Desired = min(group.Sizes.Desired, left)
		}
	}
}

func (p *projection) terminate(nodes []steps.SurplusNode) {
	p.removeNodes(steps.Drain{Nodes: steps.NodeNames(nodes)})
	for _, node := range nodes {
		p.editScaling(node.Group, func(scaling *rack.ScalingGroup) {
			scaling.Instances = slices.DeleteFunc(scaling.Instances, func(instance rack.Instance) bool { return instance.ID == node.Instance })
		})
	}
}
