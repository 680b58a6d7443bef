package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// planGroups creates, updates, replaces or removes each group that the change affects.
func (p *planner) planGroups() {
	live := p.layout()
	p.addUnlisted(live)
	var overfull []overfullGroup
	var deferred bool
	for _, change := range p.groups {
		group, found := live.byKey[change.Key]
		switch {
		case len(change.Enforced) == 0:
		case change.Removes() && found:
			p.differ(groupResource(group.Name), "exists", false, true)
			p.retire(group)
			if !change.Before.Exists() {
				p.riskRemoving(group)
			}
		case change.Removes():
		case !found && p.awaitsFirstGroups(live):
			deferred = true
		case !found:
			p.differ(groupResource(change.Key.String()), "exists", true, false)
			if model, ok := p.modelFor(change.After, live); ok && change.Enforced[nodegroup.Exists] {
				p.createMissing(change.After, model)
			} else {
				p.blockMissing(change.After, live)
			}
		default:
			if tooMany := p.updateOrReplace(change, group); tooMany {
				overfull = append(overfull, overfullGroup{group, change.After.Sizes.Max})
			}
		}
	}
	if deferred {
		p.warn(rack.Finding{
			Code: "no_system_groups", Remedy: "reconcile the rack to create its node groups with these values",
			Message: "the cluster has no system node groups yet, so this change stores its values and creates no group",
		})
	}
	p.blockOverfull(overfull)
	p.planSpares(live)
	p.checkArchitectures()
	p.checkGroupQuota()
	p.warnOfUnreadSchedules(live)
	p.warnOfSchedulesUnderKarpenter()
}

// finishGroups plans what depends on both the groups' steps and Karpenter's.
func (p *planner) finishGroups() {
	p.planAutoscalerFlags()
	p.riskRelabelling()
}

// addUnlisted adds a change for each live additional group that has no entry. A reconcile removes those, and so
// does a request that names their list.
func (p *planner) addUnlisted(live layout) {
	for _, group := range p.liveGroups() {
		key := nodegroup.KeyOf(group)
		if _, inUse := live.byKey[key]; inUse && key.Additional() && p.changeOf(key).Key != key {
			change := nodegroup.Unlisted(key, p.named())
			if p.reconciling() {
				change.Enforced = nodegroup.All()
			}
			p.groups = append(p.groups, change)
		}
	}
}

// changeOf is the zero Change for a group that the settings do not know.
func (p *planner) changeOf(key nodegroup.Key) nodegroup.Change {
	if i := slices.IndexFunc(p.groups, func(change nodegroup.Change) bool { return change.Key == key }); i >= 0 {
		return p.groups[i]
	}
	return nodegroup.Change{}
}

// updateOrReplace gives a live group the enforced attributes. It reports whether the group runs more
// nodes than its new maximum allows.
func (p *planner) updateOrReplace(change nodegroup.Change, group rack.GroupView) (tooMany bool) {
	change.Enforced = p.withoutScheduledSizes(change.Enforced, group)
	spec, resource := change.After, groupResource(group.Name)
	launchDiff := nodegroup.LaunchDiff(group.NodeGroup, spec.WithLaunchSettings(group.NodeGroup, change.Enforced))
	for _, field := range launchDiff {
		p.differ(resource, field.Path, cmp.Or(field.New, "absent"), cmp.Or(field.Old, "absent"))
	}
	// A group that an apply gave up on stays in use when there is no other, but EKS will never repair it.
	broken := p.reconciling() && group.Retiring && unusable(group)
	if broken {
		p.differ(resource, "status", rack.GroupActive, group.Status)
	}
	replacing := len(launchDiff) > 0 || broken

	goal := p.goal(change, group)
	for _, field := range nodegroup.UpdateDiff(group.NodeGroup, goal) {
		p.differ(resource, field.Path, cmp.Or(field.New, "absent"), cmp.Or(field.Old, "absent"))
	}
	p.warnOfWaking(group, goal)
	// Nodes can outnumber an unchanged maximum for a while, as when EKS updates the group.
	tooMany = goal.Max != nil && *goal.Max < min(group.Running(), group.Sizes.Max)

	// The controller may need the system label to run, so that goes first, even on a group that is about to be replaced.
	karpenterOn := params.KarpenterEnabled.Of(p.After.Values)
	labelsFirst := change.Key.System() && (!replacing || karpenterOn && !unusable(group))
	if labelsFirst {
		p.update(stageLabel, group, steps.UpdateGroup{Want: rack.GroupUpdate{SetLabels: goal.SetLabels}})
	}
	if replacing {
		p.replace(change, group, goal)
		if spec.Matches(group.NodeGroup, change.Changed) || change.Key.Additional() && !change.Before.Exists() {
			p.riskReplacing(group)
		}
		return tooMany && !p.startsAtConfiguredCount(change.Key) && !p.trims(group)
	}
	if labelsFirst {
		goal.SetLabels = nil
	}
	if p.trims(group) {
		goal, tooMany = p.sizeAroundTrim(group, goal, tooMany)
	}
	update, when := steps.UpdateGroup{Want: goal}, stageGroups
	if change.Key.Additional() {
		update.OldScalingTags, update.ScalingTags = relabelTags(group.Labels, group.Toward(goal).SetLabels)
	}
	if least := spec.Sizes.Min; change.Enforced[nodegroup.MinSize] && (p.reconciling() || least > min(change.Before.Sizes.Min, group.Sizes.Min)) {
		update.Nodes = least
		update.Autoscaled = autoscaledNow(p.cluster, group.NodeGroup)
	}
	if change.Key.System() && len(goal.RemoveTaints) > 0 {
		when = stageUntaint
	}
	p.update(when, group, update)
	return tooMany
}

// goal is what to change in place.
func (p *planner) goal(change nodegroup.Change, group rack.GroupView) rack.GroupUpdate {
	goal := change.After.Goal(change.Enforced)
	if goal.Min != nil && *goal.Min > group.Sizes.Max {
		goal.Max = new(change.After.Sizes.Max)
	}
	if change.Key.Additional() {
		return goal
	}
	// Many clusters have the authentication mode for reasons of their own and no label. That is not drift:
	// rackd sets the labels when it changes the mode or is asked for them, and whenever it sets a taint.
	changesMode := p.scope.AuthMode && !p.cluster.AuthMode.AllowsAccessEntries()
	switch {
	case len(goal.SetTaints) > 0 || changesMode:
		goal.SetLabels = change.After.Labels
	case p.reconciling():
		goal.SetLabels = nil
	}
	return goal
}

// update adds a step, unless the group is already as wanted and has its nodes.
func (p *planner) update(when stage, group rack.GroupView, change steps.UpdateGroup) {
	call := group.Toward(change.Want)
	if call.Empty() && (group.Ready >= change.Nodes || p.reconciling()) {
		return
	}
	p.checkUpdatable(group, change)

	step := rack.Step{Target: group.Name, Diff: nodegroup.UpdateDiff(group.NodeGroup, change.Want)}
	if when == stageLabel { // it goes with the authentication mode, which cannot be taken back
		step.Reversibility = rack.Sticky
	}
	if call.Desired != nil {
		desired := max(*call.Desired, group.Running())
		added := desired - group.Running()
		p.plan.NodesAdded += added
		p.started += added
		p.nodeDelta[group.InstanceType()] += added
		step.Diff = append(step.Diff, rack.FieldDiff{Path: "desired_size", Old: fmt.Sprint(group.Sizes.Desired), New: fmt.Sprint(desired)})
	}
	var parts []string
	for _, field := range step.Diff {
		parts = append(parts, describe(field))
	}
	if change.Nodes > 0 {
		step.Progress = &rack.Progress{Done: min(group.Ready, change.Nodes), Want: change.Nodes, Unit: rack.NodesReady}
		parts = append(parts, "wait for "+wording.Count(change.Nodes, "Ready node"))
	}
	step.Title, step.Particulars = "update node group "+group.Name, strings.Join(parts, ", ")
	step.Summary = step.Title + ": " + step.Particulars
	p.add(when, &change, step)
}

// planSpares finishes the removals that an earlier apply left. A reconcile does that, and so does a
// request that removes the group.
func (p *planner) planSpares(live layout) {
	for _, group := range live.spare {
		if p.reconciling() || p.removes(nodegroup.KeyOf(group)) && group.Status != rack.GroupDeleting {
			p.differ(groupResource(group.Name), "exists", false, true)
			p.retire(group)
			p.riskRemoving(group)
			continue
		}
		p.warn(rack.Finding{
			Code: "spare_group", Resource: groupResource(group.Name),
			Message: fmt.Sprintf("node group %s is retiring or duplicates another, and this change leaves it alone", group.Name),
			Remedy:  "reconcile the rack to drain and delete it",
		})
	}
	if !p.reconciling() {
		return
	}
	for _, name := range p.Rack.Retiring {
		if !slices.ContainsFunc(p.cluster.Groups, func(group rack.NodeGroup) bool { return group.Name == name }) {
			p.deleteGroup(name, name, "finish deleting node group "+name)
		}
	}
}

// removes reports whether the request removes the group with that key, or every group of its role.
func (p *planner) removes(key nodegroup.Key) bool {
	if key.Additional() {
		return p.changeOf(key).Removes()
	}
	roleRemains := slices.ContainsFunc(p.groups, func(change nodegroup.Change) bool { return change.Key.Role == key.Role && change.After.Exists() })
	return slices.ContainsFunc(p.groups, func(change nodegroup.Change) bool {
		return change.Removes() && (change.Key == key || change.Key.Role == key.Role && !roleRemains)
	})
}

// describe puts one changed field in words.
func describe(field rack.FieldDiff) string {
	switch {
	case field.Old == "":
		return fmt.Sprintf("add %s %.120s", field.Path, field.New)
	case field.New == "":
		return fmt.Sprintf("remove %s %.120s", field.Path, field.Old)
	}
	return fmt.Sprintf("%s %.120s -> %.120s", field.Path, field.Old, field.New)
}
