package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// rollScope is what planRoll has to see. A named release needs no answer from SSM.
func rollScope(in Input) rack.Scope {
	return rack.Scope{
		Groups: true, Templates: true, Version: true, Workloads: true, Karpenter: true, InstanceTypes: true,
		Releases: true, ReleasesRequired: releaseNamed(in.Request.Roll) == "",
	}
}

// planRoll has EKS move the groups to another release or Kubernetes version, one group at a time.
func (p *planner) planRoll() {
	groups := p.groupsToRoll()
	roll, ok := p.readRoll()
	if !ok {
		return
	}
	var rolled []rack.GroupView
	for _, group := range groups {
		if to, moves := p.rollTarget(group, roll); moves {
			p.addRoll(stageRollGroups+stage(len(rolled)), group, to)
			rolled = append(rolled, group)
		}
	}
	if len(rolled) == 0 {
		return
	}
	p.warn(rack.Finding{
		Code: "roll_one_way",
		Message: "EKS cannot cancel or undo a roll: a cancel or a failure lets the group in hand end and starts no other, " +
			"and the groups that have moved stay on their new release",
	})
	if roll.Force {
		p.plan.Risks = append(p.plan.Risks, rack.Risk{
			Code: "forces_roll", Message: "has EKS remove the pods that it cannot evict within 15 minutes, whatever their PodDisruptionBudgets say",
		})
	}
	p.checkRoll(rolled, roll.Force)
}

// groupsToRoll are the groups that the request names, or else the rack's own, in the order of their turns.
func (p *planner) groupsToRoll() []rack.GroupView {
	named := len(p.Request.Groups) > 0
	groups := groupsInUse(p.takingOver(), p.cluster)
	if named {
		groups = p.namedGroups()
	}
	others := slices.DeleteFunc(slices.Clone(groups), rack.GroupView.CustomImage)
	for _, group := range groups {
		if !group.CustomImage() {
			continue
		}
		finding := rack.Finding{
			Code: "custom_ami", Resource: groupResource(group.Name),
			Message: "node group " + group.Name + " runs a custom image, which has no EKS releases to roll to",
			Remedy:  "put the new image in a new version of its launch template, and update the group to that version in EKS",
		}
		if named || len(others) == 0 {
			p.block(finding)
		} else {
			finding.Message += ", so the roll skips it"
			p.warn(finding)
		}
	}
	return others
}

// namedGroups are the groups that the request names, each once.
func (p *planner) namedGroups() (groups []rack.GroupView) {
	all := p.liveGroups()
	names := make([]string, len(all))
	for i, group := range all {
		names[i] = group.Name
	}
	for _, typed := range p.Request.Groups {
		name := strings.TrimSpace(typed)
		switch i := slices.Index(names, name); {
		case i < 0:
			p.block(rack.Finding{
				Code: "unknown_group", Message: "the cluster has no node group " + wording.Quote(name), Remedy: "it has these: " + strings.Join(names, ", "),
			})
		case !slices.ContainsFunc(groups, func(group rack.GroupView) bool { return group.Name == name }):
			groups = append(groups, all[i])
		}
	}
	return groups
}

func (p *planner) addRoll(at stage, group rack.GroupView, to rack.GroupVersion) {
	p.checkRollable(group)
	from, nodes := rack.GroupVersion{Kubernetes: group.KubernetesVersion, Release: group.ReleaseVersion}, group.Running()
	goal, diff := "release "+to.Release, []rack.FieldDiff{{Path: "release_version", Old: from.Release, New: to.Release}}
	if to.Kubernetes != from.Kubernetes {
		goal = "Kubernetes " + to.Kubernetes + " and " + goal
		diff = slices.Insert(diff, 0, rack.FieldDiff{Path: "kubernetes_version", Old: from.Kubernetes, New: to.Kubernetes})
	}
	step := rack.Step{
		Target: group.Name, Reversibility: rack.Sticky, Diff: diff,
		Summary: fmt.Sprintf("roll node group %s (%s) to %s", group.Name, wording.Count(nodes, "node"), goal),
	}
	if nodes > 0 {
		step.Progress = &rack.Progress{Want: nodes, Unit: rack.NodesReplaced}
	}
	p.add(at, &steps.RollGroup{From: from, To: to, MovedByConvox: p.budgetsMovedByConvox()}, step)
	p.plan.NodesReplaced += nodes
	p.started = max(p.started, surgeOf(group)) // EKS removes one group's extra nodes before the next begins
	p.plan.Risks = append(p.plan.Risks, rack.Risk{
		Code: "rolls_group", Resource: groupResource(group.Name),
		Message: fmt.Sprintf("rolls node group %s (%s) to %s, which EKS cannot cancel or undo", group.Name, wording.Count(nodes, "node"), goal),
	})
}

// checkRollable blocks the roll of a group that EKS would not update, or that could start no new node.
func (p *planner) checkRollable(group rack.GroupView) {
	finding := rack.Finding{Code: "group_unusable", Resource: groupResource(group.Name), Remedy: "fix that first, or roll the other groups by name"}
	if unusable(group) || group.Status == rack.GroupDeleting {
		finding.Message = fmt.Sprintf("node group %s is %s, and EKS takes no update of it", group.Name, group.Status)
		p.block(finding)
	} else if i := slices.IndexFunc(group.Issues, stopsLaunches); i >= 0 {
		finding.Message = fmt.Sprintf("node group %s cannot launch nodes: %s: %s", group.Name, group.Issues[i].Code, group.Issues[i].Message)
		p.block(finding)
	}
}

// terminatesFirst reports whether EKS removes the group's old nodes before it starts new ones.
func terminatesFirst(group rack.GroupView) bool { return group.UpdateStrategy == "MINIMAL" }

// rollPace is how many of the group's nodes EKS drains at once.
func rollPace(group rack.GroupView) int {
	const most = 100
	return min(most, max(1, group.MaxUnavailable, (group.Running()*group.MaxUnavailablePercent+99)/100))
}

// surgeOf is the most nodes that EKS adds to the group while it rolls it. Each subnet counts as a zone.
func surgeOf(group rack.GroupView) int {
	if terminatesFirst(group) || group.Running() == 0 {
		return 0
	}
	return max(rollPace(group), 2*max(1, len(group.Subnets)))
}
