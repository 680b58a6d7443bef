package steps

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

// ApplyObject writes a Karpenter object, and waits for the controller to accept it.
type ApplyObject struct {
	Object   rack.Object  `json:"object"`
	Previous *rack.Object `json:"previous,omitempty"` // nil: it did not exist
	// NoWait skips the wait for Ready, for a pool that is on its way out or whose class comes next.
	NoWait bool `json:"no_wait,omitempty"`
	// Rolls names the pool whose nodes Karpenter replaces because of this write.
	Rolls string `json:"rolls,omitempty"`
	// Conflicted names the overlays that were in conflict before the apply.
	Conflicted []string `json:"conflicted,omitempty"`
	// Launching names the pools that must be able to launch a node once Karpenter has accepted the object.
	Launching []string `json:"launching,omitempty"`
	// Drain is for the undo of a new pool.
	Drain *Drain `json:"drain,omitempty"`
}

// ApplyState is what the write of an object remembers.
type ApplyState struct {
	// Overwritten is a hand edit, made since the plan, that the write replaced. The undo restores it.
	Overwritten *rack.Object `json:"overwritten,omitempty"`
	// AwaitedSince is when the wait for Karpenter's verdict began.
	AwaitedSince time.Time  `json:"awaited_since,omitzero"`
	Drain        DrainState `json:"drain,omitzero"`
}

func init() { Register[ApplyObject, ApplyState]() }

// Kind names the step.
func (ApplyObject) Kind() rack.StepKind { return "apply_object" }

func (a ApplyObject) drain() *Drain { return a.Drain }

// Restored is what an undo writes back. It is nil if the undo deletes the object.
func (a ApplyObject) Restored(state ApplyState) *rack.Object {
	return cmp.Or(state.Overwritten, a.Previous)
}

func (a ApplyObject) Do(ctx context.Context, t *Turn, state *ApplyState) (bool, error) {
	previous := a.Restored(*state)
	live, err := t.liveObject(ctx, a.Object)
	switch {
	case err != nil:
		return false, err
	case live != nil && sameSpec(*live, a.Object):
		return true, nil
	case live == nil && a.NoWait: // the pool has gone, and this write is not worth bringing it back
		return true, nil
	case live != nil && (previous == nil || !sameSpec(*live, *previous)):
		if !t.OverwriteDrift {
			return false, fail(rack.FailureBlocked, "%s was edited by someone else since the plan was made", live.ID())
		}
		state.Overwritten = live.Restorable()
	}
	return true, t.putObject(ctx, a.Object)
}

// verdictPolls is how long a failed condition must last. The controller may have judged an object
// between the writes of two that belong together.
const verdictPolls = 5

func (a ApplyObject) Check(ctx context.Context, t *Turn, state *ApplyState) (bool, error) {
	if a.NoWait {
		return true, nil
	}
	id := a.Object.ID()
	peers, err := t.objects[a.Object.Kind]()
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(peers, func(peer rack.Object) bool { return peer.Name == a.Object.Name })
	if i < 0 {
		return false, fail(rack.FailureNotReady, "%s was deleted by someone else while rackd waited for it", id)
	}

	rejection := rejectionOf(peers[i])
	for _, peer := range peers {
		// Of two overlays in conflict, the one that loses need not be the one that changed.
		if rejection == "" && peer.InConflict() && !slices.Contains(a.Conflicted, peer.Name) {
			rejection = rejectionOf(peer)
		}
	}
	if rejection == "" && peers[i].Ready() {
		if rejection, err = t.launchProblem(ctx, a.Launching); err != nil || rejection == "" {
			return err == nil, err
		}
	}
	if state.AwaitedSince.IsZero() {
		state.AwaitedSince = t.Now
	}
	switch {
	case rejection != "" && t.lasted(verdictPolls):
		return false, fail(rack.FailureNotReady, "%s", rejection)
	case rejection != "":
		return t.wait("%s", rejection)
	case t.Now.Sub(state.AwaitedSince) >= t.Waits.Verdict:
		return false, fail(rack.FailureNotReady, "Karpenter has not reported %s Ready after %s: %s. %s. "+
			"The controller's log has the cause: kubectl logs --namespace %s --selector app.kubernetes.io/name=%s --tail 100",
			id, t.Waits.Verdict, undecided(peers[i]), usualCauses[a.Object.Kind], k8s.SystemNamespace, k8s.ControllerName)
	}
	t.resetClock()
	return t.wait("waiting for Karpenter to report %s Ready", id)
}

func (a ApplyObject) Undo(ctx context.Context, t *Turn, state *ApplyState) (bool, error) {
	previous, deletion := a.Restored(*state), DeleteObject{Object: a.Object, Drain: a.Drain}
	if t.journal().Sent {
		return deletion.awaitGone(ctx, t)
	}
	live, err := t.liveObject(ctx, a.Object)
	if err != nil {
		return false, err
	}
	if previous != nil {
		if live == nil && a.Object.Kind == rack.KindNodePool && a.NoWait {
			return false, fail(rack.FailureUndoFailed, "%s has been deleted in the meantime", a.Object.ID())
		}
		if a.Rolls != "" {
			t.Step.Leftovers = []rack.Leftover{{
				Kind: "replaced_nodes", Resource: a.Object.ID(),
				Message: "Karpenter may have replaced nodes of pool " + a.Rolls + " for the change to " + a.Object.ID() + ", and will replace those again",
			}}
		}
		if live != nil && sameSpec(*live, *previous) {
			return true, nil
		}
		return true, t.putObject(ctx, *previous)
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
	sent, err := deletion.delete(ctx, t, &state.Drain)
	t.journal().Sent = sent && err == nil
	return false, err
}

// liveObject reads the object of that kind and name, which is nil if it does not exist.
func (t *Turn) liveObject(ctx context.Context, object rack.Object) (*rack.Object, error) {
	live, err := t.Kube.Object(ctx, object.Kind, object.Name)
	if cloud.Is(err, cloud.NotFound) {
		return nil, nil
	}
	return &live, err
}

func (t *Turn) putObject(ctx context.Context, object rack.Object) error {
	return t.writeSeveral(ctx, func(ctx context.Context) error {
		_, err := t.Kube.ApplyObject(ctx, object)
		return err
	})
}

func sameSpec(a, b rack.Object) bool { return len(karpenter.Diff(a, b)) == 0 }
