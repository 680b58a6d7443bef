package steps

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// drainNodes moves the pods off nodes, a wave at a time.
type drainNodes struct{}

func (drainNodes) do(ctx context.Context, t *Turn) (bool, error) {
	nodes, err := t.drainedNodes()
	if err != nil {
		return false, err
	}
	return t.closeNodes(ctx, nodes)
}

func (drainNodes) check(ctx context.Context, t *Turn) (bool, error) { return t.drain(ctx) }

func (drainNodes) undo(ctx context.Context, t *Turn) (bool, error) { return true, t.freeDrained(ctx) }

// successorsStand reports whether the step may go on to take the nodes away. Where there are none,
// it is enough that the successors exist.
func (t *Turn) successorsStand(ctx context.Context, nodes []k8s.Node) (bool, error) {
	drain := t.Step.Drain
	if !t.Due(drain.Held) {
		return false, nil
	}
	unready, err := t.unreadySuccessor(ctx, true)
	if err != nil || unready == "" || len(nodes) == 0 {
		return err == nil, err
	}
	return t.waitFor([]hold{successorHold(unready)})
}

// closeNodes taints the nodes that are not tainted yet. A wave that is under way checks the successors itself.
func (t *Turn) closeNodes(ctx context.Context, nodes []k8s.Node) (bool, error) {
	if len(t.Step.Drain.Wave) == 0 && slices.ContainsFunc(nodes, untainted) {
		if ok, err := t.successorsStand(ctx, nodes); !ok {
			return false, err
		}
	}
	err := t.taint(ctx, nodes)
	return err == nil, err
}

// maxReturns ends a drain that would otherwise evict the same workload until the deadline.
const maxReturns = 3

// drain takes the step's drain as far as it can go now. It reports true only when it has just seen
// every node without a pod to move, and the successors standing.
func (t *Turn) drain(ctx context.Context) (bool, error) {
	drain := t.Step.Drain
	nodes, err := t.drainedNodes()
	if err != nil {
		return false, err
	}
	if closed, err := t.closeNodes(ctx, nodes); !closed {
		return false, err
	}
	if ok, err := t.awaitOtherUndos(ctx, nodes); !ok {
		return false, err
	}
	named := func(names []string) []k8s.Node {
		return slices.DeleteFunc(slices.Clone(nodes), func(node k8s.Node) bool { return !slices.Contains(names, node.Name) })
	}
	for {
		t.Step.Progress = &rack.Progress{Done: len(named(drain.Emptied)), Want: len(nodes)}
		if len(drain.Wave) == 0 {
			if ok, err := t.successorsStand(ctx, nodes); !ok {
				return false, err
			}
			waves := drain.Waves(nodes)
			if len(waves) == 0 {
				break
			}
			drain.Wave = namesOf(waves[0])
			t.madeProgress()
		}
		if over, err := t.runWave(ctx, named(drain.Wave)); !over {
			return false, err
		}
		drain.Emptied, drain.Wave, drain.Moving = append(drain.Emptied, drain.Wave...), nil, nil
		t.madeProgress()
	}

	// The last check: a pod that tolerates the cordon may have landed on an emptied node.
	late, err := t.podsToMove(ctx, nodes)
	for _, pod := range late {
		drain.Emptied = slices.DeleteFunc(drain.Emptied, func(node string) bool { return node == pod.Node })
	}
	if drain.Drained = err == nil && len(late) == 0; len(late) == 0 {
		return err == nil, err
	}
	if drain.Returns++; drain.Returns > maxReturns {
		return false, keepsReturning(late[0])
	}
	return false, nil
}

// awaitOtherUndos makes the undos of one stage move their pods one after the other, as the waves of
// a single drain would. One that has no pod to move need not wait.
func (t *Turn) awaitOtherUndos(ctx context.Context, nodes []k8s.Node) (bool, error) {
	drain := t.Step.Drain
	if !t.undoing() || drain.Drained || len(drain.Wave) > 0 {
		return true, nil
	}
	for _, other := range t.otherUndos() {
		if other.Journal.Sent || other.Drain.Drained || other.Target > t.Step.Target && len(other.Drain.Wave) == 0 {
			continue
		}
		if !t.Due(drain.Held) {
			return false, nil
		}
		if pods, err := t.podsToMove(ctx, nodes); err != nil || len(pods) == 0 {
			return err == nil, err
		}
		t.Defer(&drain.Held)
		return t.wait("waiting for %s to be drained first", other.Target)
	}
	return true, nil
}

// otherUndos are the other steps that are being undone by draining something.
func (t *Turn) otherUndos() []rack.Step {
	return slices.DeleteFunc(slices.Clone(t.plan), func(other rack.Step) bool {
		return other.Status != rack.StepUndoing || other.Drain == nil || other.Target == t.Step.Target
	})
}

// drainToDelete is the drain that comes right before a deletion, with the wait for load balancers.
// If it fails, nothing will delete the nodes, so they go back into service: keep does what else that takes.
func (t *Turn) drainToDelete(ctx context.Context, keep func() error) (bool, error) {
	drain := t.Step.Drain
	nodes, err := t.drainedNodes()
	if err != nil {
		return false, err
	}
	var lastWave time.Time
	for _, node := range nodes {
		if node.WaveStarted.IsZero() {
			lastWave = t.Now // at the earliest
		} else if node.WaveStarted.After(lastWave) {
			lastWave = node.WaveStarted
		}
	}
	receiving := drain.LoadBalancers && t.Now.Before(lastWave.Add(t.Waits.LoadBalancers))

	if !receiving || !drain.Drained || slices.ContainsFunc(nodes, outsideWave) {
		empty, err := t.drain(ctx)
		if _, failed := errors.AsType[*rack.Failure](err); failed {
			if undone := errors.Join(keep(), t.freeDrained(ctx)); undone != nil {
				return false, undone
			}
		}
		if !empty || !receiving {
			return empty, err
		}
	}
	return t.wait("waiting for load balancers to stop sending traffic to the nodes of %s", t.Step.Target)
}

func keepsReturning(pod k8s.Pod) error {
	return fail(rack.FailureRefused, "pods keep landing on drained nodes, such as %s on %s: take away their toleration of node.kubernetes.io/unschedulable",
		pod.ID(), pod.Node)
}

func (t *Turn) podsToMove(ctx context.Context, nodes []k8s.Node) ([]k8s.Pod, error) {
	var pods []k8s.Pod
	for _, node := range nodes {
		found, err := t.Kube.PodsOn(ctx, node.Name)
		if err != nil {
			return nil, err
		}
		for _, pod := range found {
			// A dead node never confirms that an evicted pod has stopped.
			if pod.Evictable() && (node.Ready || !pod.Deleting) {
				pods = append(pods, pod)
			}
		}
	}
	return pods, nil
}
