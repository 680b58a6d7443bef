package steps

import (
	"context"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// DeleteGroup deletes a node group that has no pods left to move, and then the template that
// rackd made for it.
type DeleteGroup struct {
	Template string `json:"template,omitempty"`
	// Drain is the last check for pods.
	Drain Drain `json:"drain"`
}

func init() { Register[DeleteGroup, Draining]() }

// Kind names the step.
func (DeleteGroup) Kind() rack.StepKind { return "delete_node_group" }

func (g DeleteGroup) drain() *Drain { return &g.Drain }

func (g DeleteGroup) Do(ctx context.Context, t *Turn, state *Draining) (bool, error) {
	return g.delete(ctx, t, &state.Drain)
}

func (g DeleteGroup) Check(ctx context.Context, t *Turn, _ *Draining) (bool, error) {
	return g.awaitGone(ctx, t)
}

// Undo is never reached: the step begins only once an apply can no longer roll back.
func (DeleteGroup) Undo(_ context.Context, t *Turn, _ *Draining) (bool, error) {
	return false, fail(rack.FailureUndoFailed, "%s cannot be undone", t.Step.Summary)
}

func (g DeleteGroup) delete(ctx context.Context, t *Turn, state *DrainState) (bool, error) {
	name, d := t.Step.Target, drainer{t, g.Drain, state}
	nodes, err := d.ownNodes()
	if err != nil {
		return false, err
	}
	// EKS is read before the drain and after it, and not at each of its turns.
	if len(nodes) == 0 || len(state.Wave)+len(state.Emptied) == 0 && t.Due(state.Held) {
		if gone, err := t.groupGone(ctx, name); gone || err != nil {
			return gone, err
		}
	}
	// EKS would take all the nodes at once, whatever PodDisruptionBudgets say.
	if empty, err := d.drainToDelete(ctx, func() error { return nil }); !empty {
		return false, err
	}
	t.journal().EKSPoll = rack.Backoff{}
	err = t.write(ctx, func() error { return cloud.IgnoreMissing(t.AWS.DeleteGroup(ctx, name)) })
	if cloud.Is(err, cloud.Busy) { // perhaps with a deletion that an earlier turn began
		if gone, _ := t.groupGone(ctx, name); gone {
			return true, nil
		}
	}
	return true, err
}

func (g DeleteGroup) awaitGone(ctx context.Context, t *Turn) (bool, error) {
	name := t.Step.Target
	t.Step.Detail = "waiting for EKS to delete node group " + name
	if !t.eksPollDue() {
		return false, nil
	}
	group, err := t.AWS.Group(ctx, name)
	switch {
	case err == nil && group.Status == rack.GroupDeleteFailed:
		return false, issueFailure("node group "+name+" is "+string(group.Status), group.Issues)
	case !cloud.Is(err, cloud.NotFound):
		return false, err
	case g.Template == "":
		return true, nil
	}
	return true, t.write(ctx, func() error { return t.AWS.DeleteTemplate(ctx, g.Template) })
}
