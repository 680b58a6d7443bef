package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// planGroups brings each slot that the change affects to its new shape.
func (p *planner) planGroups() {
	live := p.layout()
	var overfull []overfullGroup
	for _, at := range slots(p.After.Values) {
		enforced, is := p.enforced(at), shapeOf(p.After, at)
		group, found := live.inSlot[at]
		switch {
		case enforced == 0:
		case !is.exists() && found:
			p.differ(groupResource(group.Name), "exists", false, true)
			p.retire(group)
			if p.changed(at) == 0 {
				p.riskRemoving(group)
			}
		case !is.exists():
		case !found:
			p.differ(groupResource(at.String()), "exists", true, false)
			if model, ok := p.modelFor(at, live); ok && enforced.has(attrExists) {
				p.createMissing(at, model, is)
			} else {
				p.blockMissing(at, live)
			}
		default:
			if tooMany := p.reshape(at, group, is); tooMany {
				overfull = append(overfull, overfullGroup{group, is.max})
			}
		}
	}
	p.blockOverfull(overfull)
	p.planSpares(live)
	p.checkArchitectures()
	p.checkGroupQuota()
}

// reshape updates or replaces a live group. It reports whether the group runs more nodes than its
// new maximum allows.
func (p *planner) reshape(at slot, group rack.GroupView, is shape) (tooMany bool) {
	enforced := p.enforced(at)
	goal, labels := p.goal(at, is)
	have := machineOf(group.NodeGroup)
	want := have.with(enforced, is.machine)
	resource := groupResource(group.Name)
	p.differ(resource, "instance_type", want.instanceType, have.instanceType)
	p.differ(resource, "disk", want.disk, have.disk)
	p.differ(resource, "capacity_type", want.capacity, have.capacity)

	// A group that an apply gave up on fills its slot when no other can, but EKS will never repair it.
	broken := p.reconciling() && group.Retiring && unusable(group)
	if broken {
		p.differ(resource, "status", rack.GroupActive, group.Status)
	}
	replacing := want != have || broken

	if goal.Min != nil && *goal.Min > group.Sizes.Max {
		goal.Max = &is.max
	}
	whole := goal
	whole.SetLabels = labels
	for _, field := range groupDiff(group.NodeGroup, whole) {
		p.differ(resource, field.Path, cmp.Or(field.New, "absent"), cmp.Or(field.Old, "absent"))
	}
	// Nodes can outnumber a maximum that stays, for a while, as when EKS updates the group.
	tooMany = goal.Max != nil && *goal.Max < min(group.Running(), group.Sizes.Max)

	// The controller may need the label to run, and so even on a group that is about to be replaced.
	if at != buildSlot && (!replacing || is.tainted && !unusable(group)) {
		p.update(stageLabel, group, steps.UpdateGroup{Want: rack.GroupUpdate{SetLabels: labels}})
	}
	if replacing {
		p.replace(at, group, want, whole, is)
		if have.with(p.changed(at), is.machine) == have {
			p.riskReplacing(group)
		}
		return tooMany && !params.KarpenterEnabled.Of(p.After.Values)
	}
	if at == buildSlot {
		goal = whole
	}
	change, when := steps.UpdateGroup{Want: goal}, stageGroups
	if p.reconciling() || is.min > shapeOf(p.Rack.Settings, at).min || is.min > group.Sizes.Min && goal.Min != nil {
		change.Nodes = is.min
	}
	if len(goal.RemoveTaints) > 0 {
		when = stageUntaint
	}
	p.update(when, group, change)
	return tooMany
}

// goal is what to change in place. The label comes apart, since a system group gets it earlier.
func (p *planner) goal(at slot, is shape) (goal rack.GroupUpdate, labels map[string]string) {
	enforced := p.enforced(at)
	if enforced.has(attrMin) {
		goal.Min = &is.min
	}
	if enforced.has(attrMax) {
		goal.Max = &is.max
	}
	if enforced.has(attrPace) {
		goal.Pace = &is.pace
	}
	label, taint := at.marks()
	if enforced.has(attrTaint) {
		if is.tainted {
			goal.SetTaints = []k8s.Taint{taint}
		} else {
			goal.RemoveTaints = []k8s.Taint{taint}
		}
	}
	// Many clusters have the authentication mode for reasons of their own and no label. That is not
	// drift: the label is due when rackd moves the mode or is asked for it, and whenever Karpenter needs it.
	movesMode := p.scope.AuthMode && !p.cluster.AuthMode.AllowsAccessEntries()
	if is.labelled && (len(goal.SetTaints) > 0 || movesMode || enforced.has(attrLabel) && !p.reconciling()) {
		labels = map[string]string{label: "true"}
	}
	return goal, labels
}

// update adds a step, unless the group is already as wanted and has its nodes.
func (p *planner) update(when stage, group rack.GroupView, change steps.UpdateGroup) {
	call := group.Toward(change.Want)
	if call.Empty() && (group.Ready >= change.Nodes || p.reconciling()) {
		return
	}
	p.checkUpdatable(group, change)

	step := rack.Step{Target: group.Name, Diff: groupDiff(group.NodeGroup, change.Want)}
	if when == stageLabel { // it goes with the authentication mode, which cannot be taken back
		step.Reversibility = rack.Sticky
	}
	if call.Desired != nil {
		desired := max(*call.Desired, group.Running())
		added := desired - group.Running()
		p.plan.NodesAdded += added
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

// groupDiff lists where the group differs from the goal.
func groupDiff(group rack.NodeGroup, goal rack.GroupUpdate) []rack.FieldDiff {
	var diff []rack.FieldDiff
	size := func(path string, old int, value *int) {
		if value != nil && *value != old {
			diff = append(diff, rack.FieldDiff{Path: path, Old: fmt.Sprint(old), New: fmt.Sprint(*value)})
		}
	}
	size("min_size", group.Sizes.Min, goal.Min)
	size("max_size", group.Sizes.Max, goal.Max)
	call := group.Toward(goal)
	if call.Pace != nil {
		diff = append(diff, rack.FieldDiff{Path: "max_unavailable", Old: paceText(group.Pace()), New: paceText(*call.Pace)})
	}
	for _, key := range slices.Sorted(maps.Keys(call.SetLabels)) {
		diff = append(diff, rack.FieldDiff{Path: "labels." + key, Old: group.Labels[key], New: call.SetLabels[key]})
	}
	for _, taint := range call.SetTaints {
		diff = append(diff, rack.FieldDiff{Path: "taints", New: taint.String()})
	}
	for _, taint := range call.RemoveTaints {
		diff = append(diff, rack.FieldDiff{Path: "taints", Old: taint.String()})
	}
	return diff
}

func paceText(pace rack.Pace) string {
	if pace.Percent > 0 {
		return fmt.Sprintf("%d%%", pace.Percent)
	}
	return fmt.Sprint(pace.Nodes)
}

// planSpares finishes the removals that an earlier apply left. A reconcile does that, and so does a
// request that there be no build group.
func (p *planner) planSpares(live layout) {
	noBuildGroup := p.enforced(buildSlot).has(attrExists) && !shapeOf(p.After, buildSlot).exists()
	for _, group := range live.spare {
		if p.reconciling() || noBuildGroup && group.Kind == rack.RoleBuild && group.Status != rack.GroupDeleting {
			p.differ(groupResource(group.Name), "exists", false, true)
			p.retire(group)
			p.riskRemoving(group)
			continue
		}
		p.warn(rack.Finding{
			Code: "spare_group", Resource: groupResource(group.Name),
			Message: fmt.Sprintf("node group %s is retiring or doubles another, and this change leaves it alone", group.Name),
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
