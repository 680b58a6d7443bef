package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// readsBeforeWarning reads of the groups take about 90 polls, which is longer than the wait for launches.
const readsBeforeWarning = 9

// reviewGroups reads every group of the trim again, and records whether the trim may go on.
func (tr trimmer) reviewGroups(ctx context.Context) error {
	wasClear := tr.Clear
	tr.Clear = false
	var first string
	for _, group := range tr.spec.Groups {
		waiting, err := tr.reviewGroup(ctx, group)
		if err != nil {
			return err
		}
		first = cmp.Or(first, waiting)
	}
	if first != tr.Step.Detail && first != "" { // it waits for something new
		tr.Reread = rack.Backoff{}
	} else { // marks that someone keeps removing must not cause a busy loop
		tr.Again = false
	}
	if !tr.Again {
		tr.BackOff(&tr.Reread)
	}
	if first != "" && tr.Reread.Count > readsBeforeWarning {
		tr.Emit(first, rack.LevelWarning, "the trim is held up: %s", first)
	}
	tr.Clear, tr.Begun = first == "", tr.Begun || first == ""
	if !wasClear || !tr.Clear { // otherwise the detail is the drain's
		tr.Step.Detail = first
	}
	return nil
}

// readScaling reads the Auto Scaling group last, since its sizes are the ones in force.
func (t *Turn) readScaling(ctx context.Context, trimmed TrimGroup) (group rack.NodeGroup, scaling rack.ScalingGroup, err error) {
	if group, err = t.AWS.Group(ctx, trimmed.Name); err == nil {
		scaling, err = t.AWS.ScalingGroup(ctx, trimmed.ScalingGroup)
	}
	return group, scaling, err
}

func ofGroup(nodes []SurplusNode, group string) []SurplusNode {
	return slices.DeleteFunc(slices.Clone(nodes), func(node SurplusNode) bool { return node.Group != group })
}

// reviewGroup reads a group, and makes the choice of its nodes fit what it is now. Unless it returns
// something to wait for, each node that is then chosen may go.
func (tr trimmer) reviewGroup(ctx context.Context, trimmed TrimGroup) (waiting string, err error) {
	name, gone := trimmed.Name, ofGroup(tr.Gone, trimmed.Name)
	if len(gone) >= trimmed.Surplus {
		return "", nil
	}
	nodes, err := tr.nodes()
	if err != nil {
		return "", err
	}
	group, scaling, err := tr.readScaling(ctx, trimmed)
	if err != nil {
		return "", err
	}
	members, sizes := MembersOf(name, scaling, nodes), scaling.Sizes
	tr.dropMissing(name, members)
	gone = ofGroup(tr.Gone, name)

	floor := max(trimmed.Target, group.Sizes.Min)
	if tr.Begun {
		floor = max(floor, sizes.Min)
	}
	spare := min(trimmed.Surplus-len(gone), sizes.Desired-floor)
	if spare <= 0 || sizes.Desired <= len(members) {
		delete(tr.Short, name)
	}
	switch {
	case spare <= 0:
		return "", tr.release(ctx, func(node SurplusNode) bool { return node.Group == name })
	case group.Status == rack.GroupUpdating || group.Status == rack.GroupCreating: // its size may be a passing surge
		return fmt.Sprintf("node group %s is busy (%s)", name, group.Status), nil
	case group.Status != rack.GroupActive && group.Status != rack.GroupDegraded:
		return "", issueFailure("node group "+name+" is "+string(group.Status), group.Issues)
	case sizes.Min > floor:
		return fmt.Sprintf("waiting for the Auto Scaling group of %s to show minimum %d, and not %d", name, floor, sizes.Min), nil
	case slices.ContainsFunc(gone, members.has) || len(members) > sizes.Desired:
		return fmt.Sprintf("waiting for the Auto Scaling group of %s to shrink to its desired size", name), nil
	case sizes.Desired > len(members):
		return tr.callOffLaunches(ctx, group, scaling, len(members), floor)
	case slices.ContainsFunc(nodes, func(node k8s.Node) bool { return node.Group() == name && node.InstanceID == "" }):
		// Its instance would pass for one that has no node, and so needs no drain.
		return fmt.Sprintf("waiting for every node of group %s to name its instance", name), nil
	}

	marked, err := tr.choose(ctx, name, members, spare)
	if err != nil || marked { // this run's list of nodes does not show the new marks
		tr.Again = true
		return "the chosen nodes are being tainted", err
	}
	if staying := members.Staying(tr.Chosen); staying < trimmed.Target {
		return fmt.Sprintf("node group %s would keep only %d of %s", name, staying, wording.Count(trimmed.Target, "Ready node")), nil
	}
	return "", nil
}

// dropMissing forgets the chosen instances that the group no longer counts. AWS replaces one that went by
// itself, so that one does not count as removed.
func (tr trimmer) dropMissing(group string, members Members) {
	for _, node := range ofGroup(tr.Chosen, group) {
		switch {
		case members.has(node):
		case node.Asked:
			tr.recordGone(node)
		default:
			tr.Chosen = slices.DeleteFunc(tr.Chosen, node.same)
		}
	}
}

// choose settles which of a group's nodes go, taints those, and frees any that are to stay after all.
// It reports whether it changed a node's marks.
func (tr trimmer) choose(ctx context.Context, group string, members Members, count int) (marked bool, err error) {
	before := ofGroup(tr.Chosen, group)
	earlier := slices.Concat(before, tr.spec.Chosen)
	chosen := members.Choose(count, earlier, nil)
	if slices.ContainsFunc(chosen, func(node SurplusNode) bool { return !slices.ContainsFunc(earlier, node.same) }) {
		pods, err := tr.Kube.Pods(ctx, "")
		if err != nil {
			return false, err
		}
		chosen = members.Choose(count, earlier, CountPods(pods))
	}
	stays := func(node SurplusNode) bool { return node.Group == group && !slices.ContainsFunc(chosen, node.same) }
	if err := tr.release(ctx, stays); err != nil {
		return false, err
	}
	tr.Chosen = append(slices.DeleteFunc(tr.Chosen, func(node SurplusNode) bool { return node.Group == group }), chosen...)

	nodes, err := drainer{Turn: tr.Turn, Drain: Drain{Nodes: NodeNames(chosen)}}.ownNodes()
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(before, stays) || slices.ContainsFunc(nodes, untainted), tr.taint(ctx, nodes)
}

// release puts some of the chosen nodes back into service.
func (tr trimmer) release(ctx context.Context, which func(SurplusNode) bool) error {
	for _, node := range slices.Clone(tr.Chosen) {
		if !which(node) {
			continue
		}
		if err := tr.free(ctx, NodeNames([]SurplusNode{node}), nil); err != nil {
			return err
		}
		tr.Chosen = slices.DeleteFunc(tr.Chosen, node.same)
	}
	return nil
}

// How many polls a group may go without a new instance before its launches count as failing.
const (
	launchPolls = 60
	// failedLaunchPolls is for a group on which EKS reports an issue.
	failedLaunchPolls = 5
)

// callOffLaunches lowers the desired size to the instances that the group has just been seen to have,
// once its launches keep failing. That removes no instance.
func (tr trimmer) callOffLaunches(ctx context.Context, group rack.NodeGroup, scaling rack.ScalingGroup, instances, floor int) (waiting string, err error) {
	short, known := tr.Short[group.Name]
	if !known || short.Instances != instances {
		if short = (Shortfall{instances, tr.Now}); tr.Short == nil {
			tr.Short = map[string]Shortfall{}
		}
		tr.Short[group.Name] = short
	}
	patience := launchPolls
	if len(group.Issues) > 0 {
		patience = failedLaunchPolls
	}
	waiting = fmt.Sprintf("node group %s has %d of %s, and the trim waits to see whether the others launch",
		group.Name, instances, wording.Count(scaling.Sizes.Desired, "instance"))
	if tr.Now.Sub(short.Since) < time.Duration(patience)*tr.Poll {
		return waiting, nil
	}
	desired := max(instances, floor)
	if err := tr.callOnce(ctx, func() error { return tr.AWS.SetDesiredCapacity(ctx, scaling.Name, desired) }); err != nil {
		return "", err
	}
	delete(tr.Short, group.Name)
	tr.Emit(fmt.Sprint("called off ", group.Name, " ", desired), rack.LevelNotice,
		"called off the failing launches of node group %s: its desired size went from %d to %d", group.Name, scaling.Sizes.Desired, desired)
	return "the failing launches of node group " + group.Name + " have been called off", nil
}
