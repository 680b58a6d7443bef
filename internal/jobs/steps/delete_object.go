package steps

import (
	"context"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// deleteObject deletes a Karpenter object, and waits until it and its nodes have gone.
type deleteObject struct{}

func (deleteObject) do(ctx context.Context, t *Turn) (bool, error) {
	live, err := t.liveObject(ctx)
	if err != nil || live == nil || live.Deleting {
		return true, err
	}
	if live.Kind == rack.KindNodePool {
		open := t.Step.Object.Previous // as it was before it was closed
		if t.undoing() {
			open = &t.Step.Object.Object
		}
		if empty, err := t.drainToDelete(ctx, func() error { return t.putObject(ctx, *open) }); !empty {
			return false, err
		}
	}
	return true, t.write(ctx, func() error { return t.Kube.DeleteObject(ctx, live.Kind, live.Name) })
}

func (deleteObject) check(ctx context.Context, t *Turn) (bool, error) {
	object := t.Step.Object.Object
	live, err := t.liveObject(ctx)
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

// undo is reached only for an overlay: pools and classes go once an apply can no longer roll back.
func (deleteObject) undo(ctx context.Context, t *Turn) (bool, error) {
	live, err := t.liveObject(ctx)
	switch {
	case err != nil:
		return false, err
	case live == nil:
		return true, t.putObject(ctx, *t.Step.Object.Previous)
	case live.Deleting:
		return t.wait("waiting for %s to go, to create it again", live.ID())
	}
	return true, nil
}
