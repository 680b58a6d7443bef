package steps

import (
	"context"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// DeleteObject deletes a Karpenter object, and waits until it and its nodes have gone.
type DeleteObject struct {
	// Object is what an undo creates again. For a pool, it is as it was before it was closed.
	Object rack.Object `json:"previous"`
	// Drain is a pool's last check for pods.
	Drain *Drain `json:"drain,omitempty"`
}

func init() { Register[DeleteObject, Draining]() }

// Kind names the step.
func (DeleteObject) Kind() rack.StepKind { return "delete_object" }

func (o DeleteObject) drain() *Drain { return o.Drain }

func (o DeleteObject) Do(ctx context.Context, t *Turn, state *Draining) (bool, error) {
	return o.delete(ctx, t, &state.Drain)
}

func (o DeleteObject) delete(ctx context.Context, t *Turn, state *DrainState) (bool, error) {
	live, err := t.liveObject(ctx, o.Object)
	if err != nil || live == nil || live.Deleting {
		return true, err
	}
	if o.Drain != nil {
		reopen := func() error { return t.putObject(ctx, o.Object) }
		if empty, err := (drainer{t, *o.Drain, state}).drainToDelete(ctx, reopen); !empty {
			return false, err
		}
	}
	return true, t.write(ctx, func() error { return t.Kube.DeleteObject(ctx, live.Kind, live.Name) })
}

func (o DeleteObject) Check(ctx context.Context, t *Turn, _ *Draining) (bool, error) {
	return o.awaitGone(ctx, t)
}

func (o DeleteObject) awaitGone(ctx context.Context, t *Turn) (bool, error) {
	object := o.Object
	live, err := t.liveObject(ctx, o.Object)
	switch {
	case err != nil:
		return false, err
	case live != nil:
		return t.wait("waiting for %s to go", object.ID())
	case object.Kind != rack.KindNodePool:
		return true, nil
	}
	claims, err := t.Kube.NodeClaims(ctx, object.Name)
	if len(claims) > 0 {
		return t.wait("waiting for Karpenter to terminate %s of pool %s", wording.Count(len(claims), "node"), object.Name)
	}
	return true, cloud.IgnoreMissing(err)
}

// Undo is reached only for an overlay: pools and classes go once an apply can no longer roll back.
func (o DeleteObject) Undo(ctx context.Context, t *Turn, _ *Draining) (bool, error) {
	live, err := t.liveObject(ctx, o.Object)
	switch {
	case err != nil:
		return false, err
	case live == nil:
		return true, t.putObject(ctx, o.Object)
	case live.Deleting:
		return t.wait("waiting for %s to go, to create it again", live.ID())
	}
	return true, nil
}
