package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// codeTrimSkips is the finding that an apply logs as a NOTICE, since nothing is wrong.
const codeTrimSkips = "autoscaler_manages"

// LevelOf is the level at which an apply logs one of its plan's warnings.
func LevelOf(warning rack.Finding) rack.Level {
	if warning.Code == codeTrimSkips {
		return rack.LevelNotice
	}
	return rack.LevelWarning
}

// trims reports whether the request takes the group down to its minimum.
func (p *planner) trims(group rack.GroupView) bool { return p.Request.Trims() && !p.autoscaled(group) }

// planTrim takes each group that stays, and that no autoscaler manages, down to its minimum.
func (p *planner) planTrim() {
	var skipped []string
	for _, group := range p.groupsToTrim() {
		switch {
		case p.autoscaled(group):
			skipped = append(skipped, group.Name)
		case slices.Contains(p.drained, group.Name):
		case p.cluster.ScalingGroupsDenied:
			p.block(rack.Finding{
				Code: "permission_missing", Message: "rackd may not read the node groups' Auto Scaling groups, which a trim needs",
				Remedy: "allow it autoscaling:DescribeAutoScalingGroups, autoscaling:TerminateInstanceInAutoScalingGroup and autoscaling:SetDesiredCapacity",
			})
		default:
			p.trimGroup(group)
		}
	}
	if len(skipped) > 0 {
		p.warn(rack.Finding{
			Code:    codeTrimSkips,
			Message: "the trim skips the node groups that Cluster Autoscaler manages, which sheds the nodes that it does not need: " + wording.Some(skipped),
		})
	}
	if p.trimmedFrom > p.trimmedTo {
		p.plan.Risks = append(p.plan.Risks, rack.Risk{
			Code: "removes_nodes", From: p.trimmedFrom, To: p.trimmedTo,
			Message: fmt.Sprintf("removes %s, taking the trimmed node groups from %d to %d", wording.Count(p.trimmedFrom-p.trimmedTo, "node"), p.trimmedFrom, p.trimmedTo),
		})
	}
	if len(p.trim.Groups) > 0 {
		p.addTrim()
	}
}

// groupsToTrim are the groups that the request names, or else the rack's own.
func (p *planner) groupsToTrim() []rack.GroupView {
	if len(p.Request.Groups) > 0 {
		return p.namedGroups()
	}
	return groupsInUse(p.takingOver(), p.cluster)
}

// trimGroup chooses the nodes by which a group is above the larger of its stored and live minimums.
func (p *planner) trimGroup(group rack.GroupView) {
	after := group.NodeGroup
	for step, update := range ofKind[steps.UpdateGroup](p.steps) {
		if step.Target == group.Name {
			after = after.Updated(update.Want)
		}
	}
	target := max(after.Sizes.Min, nodegroup.Render(p.After).Find(nodegroup.KeyOf(group)).Sizes.Min)
	scaling, found := p.cluster.ScalingGroups[group.Name]
	if found && scaling.Sizes.Desired <= target || !found && group.Running() <= target {
		return
	}
	if !found || unusable(group) || group.Status == rack.GroupDeleting {
		finding := rack.Finding{Code: "group_unusable", Resource: groupResource(group.Name), Remedy: "fix that first, or trim the other groups by name"}
		if finding.Message = fmt.Sprintf("node group %s is %s", group.Name, group.Status); !found {
			finding.Message = "node group " + group.Name + " has no Auto Scaling group"
		}
		p.block(finding)
		return
	}

	members := steps.MembersOf(group.Name, scaling, p.cluster.Nodes)
	chosen := members.Choose(min(len(members), scaling.Sizes.Desired)-target, nil, steps.CountPods(p.cluster.Pods))
	if staying := members.Staying(chosen); len(chosen) > 0 && staying < target {
		p.block(rack.Finding{
			Code: "successor_not_ready", Resource: groupResource(group.Name), Remedy: "uncordon or repair its nodes first, or wait for those that are starting",
			Message: fmt.Sprintf("node group %s would keep only %d of %s", group.Name, staying, wording.Count(target, "Ready, schedulable node")),
		})
	}
	p.trim.Chosen = append(p.trim.Chosen, chosen...)
	p.trim.Groups = append(p.trim.Groups, steps.TrimGroup{
		Name: group.Name, ScalingGroup: scaling.Name, Target: target, Surplus: scaling.Sizes.Desired - target,
	})
	p.trimmedFrom, p.trimmedTo = p.trimmedFrom+scaling.Sizes.Desired, p.trimmedTo+target
	p.plan.NodesRemoved += len(chosen)
	p.nodeDelta[group.InstanceType()] -= len(chosen)
}

func (p *planner) addTrim() {
	p.trim.Drain = p.drainOf(nil, nil)
	p.trim.Drain.AlreadyPending = p.alreadyPending()
	waves := len(p.trim.Waves(p.cluster.Nodes))
	p.plan.Waves += waves

	step := rack.Step{Reversibility: rack.Sticky, KeepsParams: p.keepLowered()}
	var names, sizes, work []string
	launches := -len(p.trim.Chosen)
	for _, group := range p.trim.Groups {
		names, launches = append(names, group.Name), launches+group.Surplus
		sizes = append(sizes, fmt.Sprintf("%s %d -> %d", group.Name, group.Target+group.Surplus, group.Target))
	}
	if nodes := len(p.trim.Chosen); nodes > 0 {
		step.Progress = &rack.Progress{Want: nodes, Unit: rack.NodesRemoved}
		work = append(work, fmt.Sprintf("drain and terminate %s in %s", wording.Count(nodes, "node"), wording.Count(max(1, waves), "wave")))
	}
	if launches > 0 {
		work = append(work, "call off the launch of "+wording.Count(launches, "node"))
	}
	step.Target, step.Summary = strings.Join(names, ","), strings.Join(work, ", and ")+": "+strings.Join(sizes, ", ")
	p.add(stageTrim, &p.trim, step)
}

// trimmed finds a group among those that the plan trims.
func (p *planner) trimmed(name string) (steps.TrimGroup, bool) {
	if i := slices.IndexFunc(p.trim.Groups, func(group steps.TrimGroup) bool { return group.Name == name }); i >= 0 {
		return p.trim.Groups[i], true
	}
	return steps.TrimGroup{}, false
}

// keepLowered lists the changed parameters that lower a trimmed group's minimum. Once a node has gone they
// stand through a rollback, and so does each lower minimum that they call for: the old one would start the nodes again.
func (p *planner) keepLowered() (kept []string) {
	var lowering []string
	for _, change := range p.groups {
		if _, trimmed := p.trimmed(p.layout().byKey[change.Key].Name); trimmed && change.After.Sizes.Min < change.Before.Sizes.Min {
			lowering = append(lowering, change.After.DecidedBy(nodegroup.MinSize)...)
		}
	}
	rolledBack := p.After
	for _, change := range p.Rack.Diff(p.After) {
		if slices.Contains(lowering, change.Param) {
			kept = append(kept, change.Param)
		} else {
			rolledBack = rolledBack.Without(change)
		}
	}
	specs := nodegroup.Render(rolledBack)
	for i, step := range p.steps {
		if update, ok := step.spec.(*steps.UpdateGroup); ok && step.Stage == int(stageLowerMinimums) {
			p.steps[i].KeptWithNext = specs.Find(nodegroup.KeyOf(p.group(step.Target))).Sizes.Min <= *update.Want.Min
		}
	}
	return kept
}

// sizeAroundTrim moves the lower limits of a group that is trimmed into steps of their own, and returns the
// rest of the goal. The minimum goes right before the trim, and a maximum that the group exceeds right after it.
func (p *planner) sizeAroundTrim(group rack.GroupView, goal rack.GroupUpdate, tooMany bool) (rest rack.GroupUpdate, stillTooMany bool) {
	trimmed := group
	if goal.Min != nil && *goal.Min < group.Sizes.Min {
		p.update(stageLowerMinimums, group, steps.UpdateGroup{Want: rack.GroupUpdate{Min: goal.Min}})
		trimmed.Sizes.Min, goal.Min = *goal.Min, nil
	}
	if !tooMany || *goal.Max < trimmed.Sizes.Min {
		return goal, tooMany
	}
	trimmed.Sizes.Desired, trimmed.Nodes = trimmed.Sizes.Min, trimmed.Sizes.Min
	p.update(stageLowerMaximums, trimmed, steps.UpdateGroup{Want: rack.GroupUpdate{Max: goal.Max}})
	goal.Max = nil
	return goal, false
}

// trimSuccessors are the nodes that stay in each group that loses some, and whatever else takes ordinary pods.
func (p *planner) trimSuccessors(rest []rack.Successor) (successors []rack.Successor) {
	for _, group := range p.trim.Groups {
		if slices.ContainsFunc(p.trim.Chosen, func(node steps.SurplusNode) bool { return node.Group == group.Name }) {
			successors = append(successors, rack.Successor{Group: group.Name, Nodes: group.Target})
		}
	}
	for _, other := range rest {
		if !slices.ContainsFunc(successors, func(known rack.Successor) bool { return known.Group != "" && known.Group == other.Group }) {
			successors = append(successors, other)
		}
	}
	return successors
}
