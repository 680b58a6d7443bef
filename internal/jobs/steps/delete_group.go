package steps

import (
	"context"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// deleteGroup deletes a node group that has no pods left to move, and then the template that
// rackd made for it.
type deleteGroup struct{ noUndo }

func (deleteGroup) do(ctx context.Context, t *Turn) (bool, error) {
	name := t.Step.Target
	nodes, err := t.drainedNodes()
	if err != nil {
		return false, err
	}
	// EKS is asked before the drain and after it, and not at each of its turns.
	if drain := t.Step.Drain; len(nodes) == 0 || len(drain.Wave)+len(drain.Emptied) == 0 && t.Due(drain.Held) {
		if gone, err := t.groupGone(ctx, name); gone || err != nil {
			return gone, err
		}
	}
	// EKS would take all the nodes at once, whatever PodDisruptionBudgets say.
	if empty, err := t.drainToDelete(ctx, func() error { return nil }); !empty {
		return false, err
	}
	t.journal().Look = rack.Backoff{}
	err = t.write(ctx, func() error { return cloud.IgnoreMissing(t.AWS.DeleteGroup(ctx, name)) })
	if cloud.Is(err, cloud.Busy) { // perhaps with a deletion that an earlier turn began
		if gone, _ := t.groupGone(ctx, name); gone {
			return true, nil
		}
	}
	return true, err
}

func (deleteGroup) check(ctx context.Context, t *Turn) (bool, error) {
	name := t.Step.Target
	t.Step.Detail = "waiting for EKS to delete node group " + name
	if !t.mayLook() {
		return false, nil
	}
	group, err := t.AWS.Group(ctx, name)
	switch {
	case err == nil && group.Status == rack.GroupDeleteFailed:
		return false, issueFailure("node group "+name+" is "+string(group.Status), group.Issues)
	case !cloud.Is(err, cloud.NotFound):
		return false, err
	case t.Step.Template == "":
		return true, nil
	}
	return true, t.write(ctx, func() error { return t.AWS.DeleteTemplate(ctx, t.Step.Template) })
}

// noUndo is for the steps that begin only once an apply can no longer roll back.
type noUndo struct{}

func (noUndo) undo(_ context.Context, t *Turn) (bool, error) {
	return false, fail(rack.FailureUndoFailed, "%s cannot be undone", t.Step.Summary)
}
