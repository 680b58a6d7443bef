package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// RollGroup has EKS replace a group's nodes with those of another AMI release or Kubernetes version.
// EKS can neither cancel nor undo that, so the undo only waits for its end and reports the result.
type RollGroup struct {
	From rack.GroupVersion `json:"from"`
	To   rack.GroupVersion `json:"to"`
	// MovedByConvox names the budgets that allow no eviction, and whose pods Convox moves when their node is cordoned.
	MovedByConvox []string `json:"moved_by_convox,omitempty"`
}

// RollState is what a roll remembers.
type RollState struct {
	Old      []string `json:"old,omitempty"` // the instances that the group ran before the call
	Replaced int      `json:"replaced,omitempty"`
	// Called means that EKS has taken the call, or may have.
	Called bool `json:"called,omitempty"`
	Moved  bool `json:"moved,omitempty"`
}

const (
	// settlingPolls is how long a group waits, at its turn, for pods that keep a budget from allowing evictions.
	// Those that the group before it moved may still be starting.
	settlingPolls = 600
	// stalledPolls is how long EKS may go without replacing a node before the pods are read for a cause.
	stalledPolls = 300
)

func init() { Register[RollGroup, RollState]() }

// Kind names the step.
func (RollGroup) Kind() rack.StepKind { return "roll_node_group" }

func (RollGroup) countsNodes() {}

func runs(group rack.NodeGroup, version rack.GroupVersion) bool {
	return group.KubernetesVersion == version.Kubernetes && group.ReleaseVersion == version.Release
}

func instanceOf(node k8s.Node) string { return cmp.Or(node.InstanceID, node.Name) }

func (r RollGroup) Do(ctx context.Context, t *Turn, state *RollState) (bool, error) {
	sent, err := r.start(ctx, t, state)
	return sent, t.withOtherGroups(err)
}

func (r RollGroup) start(ctx context.Context, t *Turn, state *RollState) (bool, error) {
	// A call with no answer is repeated whatever the group shows, since only its update reports a failure.
	if t.journal().Token != "" {
		return true, r.send(ctx, t, state)
	}
	group, ok, err := UpdateGroup{}.read(ctx, t)
	switch {
	case !ok:
		return false, err
	case runs(group, r.To):
		return true, nil
	case !runs(group, r.From):
		return false, fail(rack.FailureBlocked, "node group %s was not rolled, since it has moved to release %s of Kubernetes %s after this roll was planned",
			group.Name, group.ReleaseVersion, group.KubernetesVersion)
	}
	nodes, err := t.nodesOf(t.Step.Target)
	if err != nil {
		return false, err
	}
	if free, err := r.checkObstacles(ctx, t, nodes); !free {
		return false, err
	}
	state.Old = nil
	for _, node := range nodes {
		state.Old = append(state.Old, instanceOf(node))
	}
	return true, r.send(ctx, t, state)
}

// checkObstacles repeats the plan's checks of the pods, which may be hours old by a group's turn.
func (r RollGroup) checkObstacles(ctx context.Context, t *Turn, nodes []k8s.Node) (bool, error) {
	obstacles, err := r.readObstacles(ctx, t, nodes)
	obstacles = slices.DeleteFunc(obstacles, func(o Obstacle) bool { return r.To.Force && o.Forcible() })
	if err != nil || len(obstacles) == 0 {
		return err == nil, err
	}
	if !slices.ContainsFunc(obstacles, func(o Obstacle) bool { return o.Effect == FailsRollForNow }) {
		t.resetClock()
	}
	for _, o := range obstacles {
		if passes := o.Effect == EndsPodsEarly || o.Effect == FailsRollForNow && !t.lasted(settlingPolls); !passes {
			return false, fail(rack.FailureBlocked, "node group %s was not rolled, since %s; %s", t.Step.Target, o.Message, o.Remedy)
		}
	}
	t.BackOff(&t.journal().EKSPoll)
	t.Emit(obstacles[0].Code, rack.LevelInfo, "node group %s waits, since %s", t.Step.Target, obstacles[0].Message)
	return t.wait("node group %s waits, since %s", t.Step.Target, obstacles[0].Message)
}

func (r RollGroup) send(ctx context.Context, t *Turn, state *RollState) error {
	calledBefore := state.Called
	state.Called = true
	err := t.writeOnce(ctx, func(token string) (rack.Update, error) { return t.AWS.RollGroup(ctx, t.Step.Target, r.To, token) })
	if _, answered := errors.AsType[*cloud.Error](err); answered && !cloud.Is(err, cloud.Transient) {
		state.Called = calledBefore
		t.journal().Token = "" // so that a busy group is read and checked again
	}
	return err
}

func (r RollGroup) Check(ctx context.Context, t *Turn, state *RollState) (bool, error) {
	if state.Moved {
		return r.awaitSurgeGone(ctx, t)
	}
	settled, failure, err := r.follow(ctx, t, state)
	switch {
	case err != nil:
		return false, t.withOtherGroups(err)
	case failure != nil:
		// Kept leaves the step failed. A rollback would call it undone, which it is not.
		t.journal().Kept, t.Step.Leftovers = true, r.leftovers(t, state)
		return false, t.withOtherGroups(failure)
	case !settled:
		return false, nil
	}
	state.Moved, state.Replaced = true, len(state.Old)
	t.showReplaced(state)
	t.journal().EKSPoll = rack.Backoff{}
	t.resetClock()
	return r.awaitSurgeGone(ctx, t)
}

// awaitSurgeGone waits for the nodes that EKS has terminated to leave Kubernetes. Until then a later
// apply would count them in the group's running size, and might send that to EKS.
func (RollGroup) awaitSurgeGone(ctx context.Context, t *Turn) (bool, error) {
	name := t.Step.Target
	if !t.eksPollDue() {
		return false, nil
	}
	var running int
	group, err := t.AWS.Group(ctx, name)
	if err == nil {
		running, _, err = t.countNodes(name)
	}
	switch {
	case cloud.Is(err, cloud.Denied), cloud.Is(err, cloud.NotFound): // the group has moved all the same
		return true, nil
	case err != nil:
		return false, err
	case running <= group.Sizes.Desired:
		return true, nil
	case t.lasted(hookPolls):
		t.Emit("lingering", rack.LevelWarning, "node group %s still has more nodes than its desired size", name)
		return true, nil
	}
	return t.wait("waiting for AWS to finish terminating the extra nodes of node group %s", name)
}

// follow reports the progress of the journal's update, and then its end, as checkUpdate does.
func (r RollGroup) follow(ctx context.Context, t *Turn, state *RollState) (settled bool, failure, err error) {
	old := t.countReplaced(state)
	if !t.eksPollDue() {
		return false, nil, nil
	}
	settled, failure, err = t.checkUpdate(ctx, t.Step.Target)
	if failed, ok := errors.AsType[*rack.Failure](failure); ok {
		failed.Message += r.explain(ctx, t, old, failed.Message)
	}
	if !settled && err == nil && t.lasted(stalledPolls) {
		t.resetClock()
		// There may be time to remove an obstacle before EKS gives up. This is only a hint, so a failed read is ignored.
		obstacles, _ := r.readObstacles(ctx, t, old)
		for _, o := range obstacles {
			if o.Forcible() {
				t.Emit("held "+o.Code, rack.LevelWarning, "the roll of node group %s may be stalled: %s; %s", t.Step.Target, o.Message, o.Remedy)
			}
		}
	}
	return settled, failure, err
}

// countReplaced records how far the nodes show EKS to have come, and returns the old ones that remain.
// EKS goes on whether or not rackd can list them, so a failure to do that only leaves the count as it was.
func (t *Turn) countReplaced(state *RollState) (old []k8s.Node) {
	name := t.Step.Target
	defer t.showReplaced(state)
	t.Step.Detail = "waiting for EKS to finish with node group " + name
	nodes, err := t.nodesOf(t.Step.Target)
	if err != nil {
		return nil
	}
	ready := 0
	for _, node := range nodes {
		if slices.Contains(state.Old, instanceOf(node)) {
			old = append(old, node)
		} else if node.Ready {
			ready++
		}
	}
	if replaced := len(state.Old) - len(old); replaced > state.Replaced {
		state.Replaced = replaced
		t.resetClock()
		if len(old) == 0 { // the end is near, and worth a read at once
			t.journal().EKSPoll = rack.Backoff{}
		}
	}
	if len(old) > 0 {
		t.Step.Detail = fmt.Sprintf("EKS is rolling node group %s: %s Ready, %s left", name, wording.Count(ready, "new node"), wording.Count(len(old), "old node"))
	}
	return old
}

func (t *Turn) showReplaced(state *RollState) {
	if len(state.Old) > 0 {
		t.Step.Progress = &rack.Progress{Done: state.Replaced, Want: len(state.Old), Unit: rack.NodesReplaced}
	}
}

// Undo lets the update end, and finds out what became of the group.
func (r RollGroup) Undo(ctx context.Context, t *Turn, state *RollState) (bool, error) {
	name := t.Step.Target
	if state.Called && !state.Moved {
		t.Emit("cannot stop", rack.LevelNotice, "EKS cannot cancel a roll, so the apply waits for that of node group %s to end, and starts no other", name)
		if over, err := r.awaitEnd(ctx, t, state); !over {
			return false, err
		}
	}
	if t.journal().Kept = state.Moved; state.Moved {
		state.Replaced = len(state.Old)
	} else {
		// This takes the place of the engine's event, which would say that the roll was undone.
		t.Emit(string(rack.StepUndone), rack.LevelInfo, "not finished: %s", t.Step.Summary)
	}
	t.showReplaced(state)
	t.Step.Leftovers = r.leftovers(t, state)
	return true, nil
}

func (r RollGroup) awaitEnd(ctx context.Context, t *Turn, state *RollState) (bool, error) {
	if t.journal().UpdateID != "" {
		settled, failure, err := r.follow(ctx, t, state)
		if failure != nil {
			t.Emit("failed", rack.LevelError, "%v", failure)
		}
		state.Moved = settled && failure == nil
		return settled, err
	}
	// The call had no answer, and to repeat it might start the roll. So the group's own state decides.
	if t.countReplaced(state); !t.eksPollDue() {
		return false, nil
	}
	group, err := t.AWS.Group(ctx, t.Step.Target)
	if err = cloud.IgnoreMissing(err); err != nil || group.Status == rack.GroupUpdating {
		return false, err
	}
	state.Moved = runs(group, r.To)
	return true, nil
}
