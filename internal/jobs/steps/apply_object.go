package steps

import (
	"context"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

// applyObject writes a Karpenter object, and waits for the controller to accept it.
type applyObject struct{}

func (applyObject) do(ctx context.Context, t *Turn) (bool, error) {
	change := t.Step.Object
	live, err := t.liveObject(ctx)
	switch {
	case err != nil:
		return false, err
	case live != nil && sameSpec(*live, change.Object):
		return true, nil
	case live == nil && change.NoWait: // the pool has gone, and this write is not worth bringing it back
		return true, nil
	case live != nil && (change.Previous == nil || !sameSpec(*live, *change.Previous)):
		if !t.OverwriteDrift {
			return false, fail(rack.FailureBlocked, "%s was edited by someone else since the plan was made", live.ID())
		}
		change.Previous = live.Restorable()
	}
	return true, t.putObject(ctx, change.Object)
}

func (applyObject) undo(ctx context.Context, t *Turn) (bool, error) {
	change := t.Step.Object
	if t.journal().Sent {
		return deleteObject{}.check(ctx, t)
	}
	live, err := t.liveObject(ctx)
	if err != nil {
		return false, err
	}
	if change.Previous != nil {
		if live == nil && change.Object.Kind == rack.KindNodePool && change.NoWait {
			return false, fail(rack.FailureUndoFailed, "%s has been deleted in the meantime", change.Object.ID())
		}
		if change.Rolls != "" {
			t.Step.Leftovers = []rack.Leftover{{
				Kind: "replaced_nodes", Resource: change.Object.ID(),
				Message: "Karpenter may have replaced nodes of pool " + change.Rolls + " for the change to " + change.Object.ID() + ", and will replace those again",
			}}
		}
		if live != nil && sameSpec(*live, *change.Previous) {
			return true, nil
		}
		return true, t.putObject(ctx, *change.Previous)
	}

	if live != nil && !live.Ours() {
		return true, nil
	}
	if live != nil && live.Kind == rack.KindNodePool && !live.Deleting && !sameSpec(*live, live.Closed()) {
		if _, err := t.unreadySuccessor(ctx, true); err != nil {
			return false, err
		}
		return false, t.putObject(ctx, live.Closed())
	}
	sent, err := deleteObject{}.do(ctx, t)
	t.journal().Sent = sent && err == nil
	return false, err
}

// liveObject reads the step's object, which is nil if it does not exist.
func (t *Turn) liveObject(ctx context.Context) (*rack.Object, error) {
	object := t.Step.Object.Object
	live, err := t.Kube.Object(ctx, object.Kind, object.Name)
	if cloud.Is(err, cloud.NotFound) {
		return nil, nil
	}
	return &live, err
}

func (t *Turn) putObject(ctx context.Context, object rack.Object) error {
	t.journal().Intended = true // this may be several calls, so even a refusal may leave something
	return t.write(ctx, func() error {
		_, err := t.Kube.ApplyObject(ctx, object)
		return err
	})
}

func sameSpec(a, b rack.Object) bool { return len(karpenter.Diff(a, b)) == 0 }
