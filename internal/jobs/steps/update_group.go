package steps

import (
	"context"
	"fmt"
	"reflect"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// UpdateGroup changes a node group in place, and waits for the nodes that its minimum asks for.
type UpdateGroup struct {
	// Want is the goal. It has no desired size: that is derived from a fresh read, and only rises.
	Want rack.GroupUpdate `json:"want"`
	// Nodes is how many usable nodes to wait for.
	Nodes int `json:"nodes,omitempty"`
	// Autoscaled means that an autoscaler will shed the nodes that a rollback leaves.
	Autoscaled bool `json:"autoscaled,omitempty"`
	// ScalingTags take the place of OldScalingTags on the Auto Scaling group. Cluster Autoscaler reads
	// the labels of a group that has no nodes from such tags.
	ScalingTags    map[string]string `json:"scaling_tags,omitempty"`
	OldScalingTags map[string]string `json:"old_scaling_tags,omitempty"`
}

// UpdateState is what an update of a node group remembers.
type UpdateState struct {
	Before  *rack.Sizes       `json:"before,omitempty"` // as read before the first write
	Stale   []rack.Issue      `json:"stale,omitempty"`  // the group's issues at that time
	Issues  []rack.Issue      `json:"issues,omitempty"` // those at the last read
	Restore rack.GroupUpdate  `json:"restore,omitzero"` // the goal of the undo
	Call    *rack.GroupUpdate `json:"call,omitempty"`   // the body that belongs to the journal's token
	Raised  bool              `json:"raised,omitempty"` // a desired size went out
}

func init() { Register[UpdateGroup, UpdateState]() }

// Kind names the step.
func (UpdateGroup) Kind() rack.StepKind { return "update_node_group" }

func (UpdateGroup) countsNodes() {}

func (u UpdateGroup) Do(ctx context.Context, t *Turn, state *UpdateState) (bool, error) {
	group, ok, err := u.read(ctx, t)
	if !ok {
		return false, err
	}
	if err := u.update(ctx, t, state, group); err != nil {
		return true, err
	}
	return true, t.retag(ctx, group, u.ScalingTags, u.OldScalingTags)
}

// update sends the call that takes the group, as it was just read, to the goal.
func (u UpdateGroup) update(ctx context.Context, t *Turn, state *UpdateState, group rack.NodeGroup) error {
	call, running, err := t.callToward(group, u.Want)
	if err != nil {
		return err
	}
	if limit := u.Want.Max; limit != nil && *limit < running {
		return fail(rack.FailureRefused, "node group %s has grown: desired capacity %d can't be greater than max size %d, and only a trim lowers a running size",
			group.Name, running, *limit)
	}
	if !t.journal().Intended {
		state.Before, state.Stale, state.Restore = &group.Sizes, group.Issues, group.Inverse(u.Want)
	}
	if call.Max != nil && state.Restore.Max == nil {
		state.Restore.Max = &group.Sizes.Max
	}
	if call.Desired != nil {
		state.Raised = true
		t.Emit("raise", rack.LevelNotice, "raising node group %s desired size to %d before apply", group.Name, *call.Desired)
	}
	return u.send(ctx, t, state, call)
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
func (UpdateGroup) read(ctx context.Context, t *Turn) (group rack.NodeGroup, ok bool, err error) {
	if !t.Due(t.journal().EKSPoll) {
		return group, false, nil
	}
	if group, err = t.AWS.Group(ctx, t.Step.Target); err != nil {
		return group, false, err
	}
	switch group.Status {
	case rack.GroupActive, rack.GroupDegraded:
		return group, true, nil
	case rack.GroupUpdating, rack.GroupCreating:
		t.BackOff(&t.journal().EKSPoll)
		ok, err = t.wait("node group %s is busy (%s)", group.Name, group.Status)
		return group, ok, err
	default:
		return group, false, issueFailure("node group "+group.Name+" is "+string(group.Status), group.Issues)
	}
}

// send makes the call, if it would change anything. A token belongs to one body.
func (UpdateGroup) send(ctx context.Context, t *Turn, state *UpdateState, call rack.GroupUpdate) error {
	if state.Call == nil || !reflect.DeepEqual(*state.Call, call) {
		t.journal().Token, state.Call = "", &call
	}
	if call.Empty() {
		return nil
	}
	return t.writeOnce(ctx, func(token string) (rack.Update, error) {
		return t.AWS.UpdateGroup(ctx, t.Step.Target, call, token)
	})
}

func (u UpdateGroup) Check(ctx context.Context, t *Turn, state *UpdateState) (bool, error) {
	name := t.Step.Target
	ready := 0
	if u.Nodes > 0 {
		var err error
		if _, ready, err = t.countNodes(name); err != nil {
			return false, err
		}
	}
	enough := ready >= u.Nodes
	if !t.eksPollDueAfter(ready, u.Nodes) {
		return t.awaitNodes(name, ready, u.Nodes, state.Issues)
	}

	settled, failure, err := t.checkUpdate(ctx, name)
	switch {
	case failure != nil:
		return false, failure
	case err != nil || enough && settled:
		t.journal().Kept = err == nil && t.Step.Reversibility == rack.Sticky
		return err == nil, err
	case enough:
		return t.awaitNodes(name, ready, u.Nodes, nil)
	}
	group, err := t.AWS.Group(ctx, name)
	if err != nil {
		return false, err
	}
	state.Issues = group.Issues
	if err := t.checkHealth(group, state.Stale); err != nil {
		return false, err
	}
	if settled && group.Status != rack.GroupUpdating && !group.Toward(u.Want).Empty() {
		t.journal().Sent = false // something has put the sizes back
	}
	return t.awaitNodes(name, ready, u.Nodes, group.Issues)
}

func (u UpdateGroup) Undo(ctx context.Context, t *Turn, state *UpdateState) (bool, error) {
	journal := t.journal()
	if !t.Due(journal.EKSPoll) {
		return false, nil
	}
	settled, failure, err := t.checkUpdate(ctx, t.Step.Target)
	switch {
	case err != nil:
		return false, err
	case !settled:
		t.BackOff(&journal.EKSPoll)
		return t.wait("waiting for EKS to finish with node group %s", t.Step.Target)
	case failure != nil && journal.Sent: // the undo's own update, not the one that it undoes
		return false, failure
	}
	group, ok, err := u.read(ctx, t)
	if !ok {
		return false, err
	}
	if t.Step.Reversibility == rack.Sticky {
		journal.Kept = group.Toward(u.Want).Empty()
		return true, nil
	}
	call, _, err := t.callToward(group, state.Restore)
	if err != nil {
		return false, err
	}
	if call.Max != nil && *call.Max == group.Sizes.Max {
		call.Max = nil
	}
	if !call.Empty() {
		err := u.send(ctx, t, state, call)
		journal.Sent = err == nil
		return false, err
	}
	t.Step.Leftovers = u.leftovers(t, state, group)
	return true, t.retag(ctx, group, u.OldScalingTags, u.ScalingTags)
}

// leftovers are the nodes that the step asked for, and that stay because only a trim lowers a running size.
func (u UpdateGroup) leftovers(t *Turn, state *UpdateState, group rack.NodeGroup) []rack.Leftover {
	desired := group.Sizes.Desired
	joined, _, unknown := t.countNodes(group.Name)
	pending, before := max(0, desired-joined), desired
	if state.Raised {
		before = min(desired, state.Before.Desired)
	}
	if before == desired && (u.Nodes == 0 || pending == 0 || unknown != nil) {
		return nil
	}

	left := rack.Leftover{Kind: "nodes", Resource: "nodegroup/" + group.Name}
	left.Message = fmt.Sprintf("node group %s keeps desired size %d, since a rollback never lowers a running size", group.Name, desired)
	if unknown == nil {
		left.Nodes, left.Pending = max(0, min(joined, desired)-before), pending
		left.Message += fmt.Sprintf(": %s running, and %d pending (launches that AWS is still attempting, or nodes that have not joined)",
			wording.Count(left.Nodes, "extra node"), pending)
	}
	if u.Autoscaled {
		left.Message += "; Cluster Autoscaler manages the group, and will shed the nodes that it does not need"
	} else {
		left.Command = TrimCommand(t.Rack)
	}
	return []rack.Leftover{left}
}
