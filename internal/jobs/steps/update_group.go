package steps

import (
	"context"
	"fmt"
	"reflect"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// updateGroup changes a node group in place, and waits for the nodes that its minimum asks for.
type updateGroup struct{}

func (u updateGroup) do(ctx context.Context, t *Turn) (bool, error) {
	group, ok, err := u.read(ctx, t)
	if !ok {
		return false, err
	}
	return true, u.update(ctx, t, group)
}

// update sends the call that takes the group, as it was just read, to the goal.
func (u updateGroup) update(ctx context.Context, t *Turn, group rack.NodeGroup) error {
	change := t.Step.Group
	call, running, err := t.callToward(group, change.Want)
	if err != nil {
		return err
	}
	if limit := change.Want.Max; limit != nil && *limit < running {
		return fail(rack.FailureRefused, "node group %s has grown: desired capacity %d can't be greater than max size %d, and rackd lowers no running size",
			group.Name, running, *limit)
	}
	if !t.journal().Intended {
		change.Before, change.Stale, change.Restore = &group.Sizes, group.Issues, group.Inverse(change.Want)
	}
	if call.Max != nil && change.Restore.Max == nil {
		change.Restore.Max = &group.Sizes.Max
	}
	if call.Desired != nil {
		change.Raised = true
		t.Tell("raise", rack.LevelNotice, "raising node group %s desired size to %d before apply", group.Name, *call.Desired)
	}
	return u.send(ctx, t, call)
}

// callToward is the call that takes the group to the goal, and the size at which the group runs.
// EKS's desired size can lag behind an autoscaler's, so no size goes out below the number of nodes.
func (t *Turn) callToward(group rack.NodeGroup, goal rack.GroupUpdate) (call rack.GroupUpdate, running int, err error) {
	call, running = group.Toward(goal), group.Sizes.Desired
	if call.Desired == nil && (call.Max == nil || *call.Max > group.Sizes.Max) {
		return call, running, nil
	}
	nodes, _, err := t.countNodes(group.Name)
	running = max(running, min(nodes, group.Sizes.Max))
	for _, size := range []*int{call.Desired, call.Max} {
		if size != nil {
			*size = max(*size, running)
		}
	}
	return call, running, err
}

// read describes the group, unless it is between two states: sizes read then may be a passing surge.
func (updateGroup) read(ctx context.Context, t *Turn) (group rack.NodeGroup, ok bool, err error) {
	if !t.Due(t.journal().Look) {
		return group, false, nil
	}
	if group, err = t.AWS.Group(ctx, t.Step.Target); err != nil {
		return group, false, err
	}
	switch group.Status {
	case rack.GroupActive, rack.GroupDegraded:
		return group, true, nil
	case rack.GroupUpdating, rack.GroupCreating:
		t.Defer(&t.journal().Look)
		ok, err = t.wait("node group %s is busy (%s)", group.Name, group.Status)
		return group, ok, err
	default:
		return group, false, issueFailure("node group "+group.Name+" is "+string(group.Status), group.Issues)
	}
}

// send makes the call, if it would change anything. A token belongs to one body.
func (updateGroup) send(ctx context.Context, t *Turn, call rack.GroupUpdate) error {
	change := t.Step.Group
	if change.Call == nil || !reflect.DeepEqual(*change.Call, call) {
		t.journal().Token, change.Call = "", &call
	}
	if call.Empty() {
		return nil
	}
	return t.writeOnce(ctx, func(token string) (rack.Update, error) {
		return t.AWS.UpdateGroup(ctx, t.Step.Target, call, token)
	})
}

func (updateGroup) check(ctx context.Context, t *Turn) (bool, error) {
	name, change := t.Step.Target, t.Step.Group
	ready := 0
	if change.Nodes > 0 {
		var err error
		if _, ready, err = t.countNodes(name); err != nil {
			return false, err
		}
	}
	enough := ready >= change.Nodes
	if !t.mayLookAfter(ready, change.Nodes) {
		return t.awaitNodes(name, ready, change.Nodes, t.journal().Issues)
	}

	settled, failure, err := t.settle(ctx, name)
	switch {
	case failure != nil:
		return false, failure
	case err != nil || enough && settled:
		t.journal().Kept = err == nil && change.OneWay
		return err == nil, err
	case enough:
		return t.awaitNodes(name, ready, change.Nodes, nil)
	}
	group, err := t.AWS.Group(ctx, name)
	if err != nil {
		return false, err
	}
	t.journal().Issues = group.Issues
	if err := t.judgeHealth(group, change.Stale); err != nil {
		return false, err
	}
	if settled && group.Status != rack.GroupUpdating && !group.Toward(change.Want).Empty() {
		t.journal().Sent = false // something has put the sizes back
	}
	return t.awaitNodes(name, ready, change.Nodes, group.Issues)
}

func (u updateGroup) undo(ctx context.Context, t *Turn) (bool, error) {
	change, journal := t.Step.Group, t.journal()
	if !t.Due(journal.Look) {
		return false, nil
	}
	settled, failure, err := t.settle(ctx, t.Step.Target)
	switch {
	case err != nil:
		return false, err
	case !settled:
		t.Defer(&journal.Look)
		return t.wait("waiting for EKS to finish with node group %s", t.Step.Target)
	case failure != nil && journal.Sent: // the undo's own update, not the one that it undoes
		return false, failure
	}
	group, ok, err := u.read(ctx, t)
	if !ok {
		return false, err
	}
	if change.OneWay {
		journal.Kept = group.Toward(change.Want).Empty()
		return true, nil
	}
	call, _, err := t.callToward(group, change.Restore)
	if err != nil {
		return false, err
	}
	if call.Max != nil && *call.Max == group.Sizes.Max {
		call.Max = nil
	}
	if !call.Empty() {
		err := u.send(ctx, t, call)
		journal.Sent = err == nil
		return false, err
	}
	t.Step.Leftovers = u.leftovers(t, group)
	return true, nil
}

// leftovers are the nodes that the step asked for, and that stay because rackd lowers no running size.
func (updateGroup) leftovers(t *Turn, group rack.NodeGroup) []rack.Leftover {
	change, desired := t.Step.Group, group.Sizes.Desired
	joined, _, unknown := t.countNodes(group.Name)
	pending, before := max(0, desired-joined), desired
	if change.Raised {
		before = min(desired, change.Before.Desired)
	}
	if before == desired && (change.Nodes == 0 || pending == 0 || unknown != nil) {
		return nil
	}

	left := rack.Leftover{Kind: "nodes", Resource: "nodegroup/" + group.Name}
	left.Message = fmt.Sprintf("node group %s keeps desired size %d, since rackd never lowers a running size", group.Name, desired)
	if unknown == nil {
		left.Nodes, left.Pending = max(0, min(joined, desired)-before), pending
		left.Message += fmt.Sprintf(": %s running, and %d pending (launches that AWS is still attempting, or nodes that have not joined)",
			wording.Count(left.Nodes, "extra node"), pending)
		before = min(before, joined)
	}
	left.Message += "; EKS ignores PodDisruptionBudgets when it shrinks a group, so drain first"
	left.Command = fmt.Sprintf("aws eks update-nodegroup-config --region %s --cluster-name %s --nodegroup-name %s --scaling-config desiredSize=%d",
		t.Access.Region, t.Access.Cluster, group.Name, max(before, group.Sizes.Min))
	return []rack.Leftover{left}
}
