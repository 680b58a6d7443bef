package steps

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// drainer runs a drain during one turn.
type drainer struct {
	*Turn
	Drain
	*DrainState
}

// successorsStand reports whether the step may go on to take the nodes away. Where there are none,
// it is enough that the successors exist.
func (d drainer) successorsStand(ctx context.Context, nodes []k8s.Node) (bool, error) {
	if !d.Due(d.Held) {
		return false, nil
	}
	unready, err := d.unreadySuccessor(ctx, true)
	if err != nil || unready == "" || len(nodes) == 0 {
		return err == nil, err
	}
	return d.waitFor([]hold{successorHold(unready)})
}

// closeNodes taints the nodes that are not tainted yet. A wave that is under way checks the successors itself.
func (d drainer) closeNodes(ctx context.Context, nodes []k8s.Node) (bool, error) {
	if len(d.Wave) == 0 && slices.ContainsFunc(nodes, untainted) {
		if ok, err := d.successorsStand(ctx, nodes); !ok {
			return false, err
		}
	}
	err := d.taint(ctx, nodes)
	return err == nil, err
}

// maxReturns ends a drain that would otherwise evict the same workload until the deadline.
const maxReturns = 3

// advance takes the drain as far as it can go now. It reports true only when it has just seen
// every node without a pod to move, and the successors standing.
func (d drainer) advance(ctx context.Context) (bool, error) {
	nodes, err := d.ownNodes()
	if err != nil {
		return false, err
	}
	if closed, err := d.closeNodes(ctx, nodes); !closed {
		return false, err
	}
	if ok, err := d.awaitOtherUndos(ctx, nodes); !ok {
		return false, err
	}
	named := func(names []string) []k8s.Node {
		return slices.DeleteFunc(slices.Clone(nodes), func(node k8s.Node) bool { return !slices.Contains(names, node.Name) })
	}
	for {
		d.Step.Progress = &rack.Progress{Done: len(named(d.Emptied)), Want: len(nodes), Unit: rack.NodesDrained}
		if len(d.Wave) == 0 {
			if ok, err := d.successorsStand(ctx, nodes); !ok {
				return false, err
			}
			waves := d.wavesAfter(nodes, d.Emptied)
			if len(waves) == 0 {
				break
			}
			d.Wave = namesOf(waves[0])
			d.madeProgress()
		}
		if over, err := d.runWave(ctx, named(d.Wave)); !over {
			return false, err
		}
		d.Emptied, d.Wave, d.Moving = append(d.Emptied, d.Wave...), nil, nil
		d.madeProgress()
	}

	// The last check: a pod that tolerates the cordon may have landed on an emptied node.
	late, err := d.podsToMove(ctx, nodes)
	for _, pod := range late {
		d.Emptied = slices.DeleteFunc(d.Emptied, func(node string) bool { return node == pod.Node })
	}
	if d.Drained = err == nil && len(late) == 0; len(late) == 0 {
		return err == nil, err
	}
	if d.Returns++; d.Returns > maxReturns {
		return false, keepsReturning(late[0])
	}
	return false, nil
}

// awaitOtherUndos makes the undos of one stage move their pods one after the other, as the waves of
// a single drain would. One that has no pod to move need not wait.
func (d drainer) awaitOtherUndos(ctx context.Context, nodes []k8s.Node) (bool, error) {
	if !d.undoing() || d.Drained || len(d.Wave) > 0 {
		return true, nil
	}
	for _, other := range d.otherUndos() {
		if state := StateOf[Draining](other).Drain; other.Journal.Sent || state.Drained || other.Target > d.Step.Target && len(state.Wave) == 0 {
			continue
		}
		if !d.Due(d.Held) {
			return false, nil
		}
		if pods, err := d.podsToMove(ctx, nodes); err != nil || len(pods) == 0 {
			return err == nil, err
		}
		d.BackOff(&d.Held)
		return d.wait("waiting for %s to be drained first", other.Target)
	}
	return true, nil
}

// otherUndos are the other steps that are being undone by draining something.
func (d drainer) otherUndos() []rack.Step {
	return slices.DeleteFunc(slices.Clone(d.plan), func(other rack.Step) bool {
		return other.Status != rack.StepUndoing || other.Target == d.Step.Target || DrainOf(SpecOf(other)) == nil
	})
}

// drainToDelete is the drain that comes right before a deletion, with the wait for load balancers.
// If it fails, nothing will delete the nodes, so they go back into service: keep does what else that takes.
func (d drainer) drainToDelete(ctx context.Context, keep func() error) (bool, error) {
	nodes, err := d.ownNodes()
	if err != nil {
		return false, err
	}
	var lastWave time.Time
	for _, node := range nodes {
		if node.WaveStarted.IsZero() {
			lastWave = d.Now // at the earliest
		} else if node.WaveStarted.After(lastWave) {
			lastWave = node.WaveStarted
		}
	}
	receiving := d.LoadBalancers && d.Now.Before(lastWave.Add(d.Waits.LoadBalancers))

	if !receiving || !d.Drained || slices.ContainsFunc(nodes, outsideWave) {
		empty, err := d.advance(ctx)
		if _, failed := errors.AsType[*rack.Failure](err); failed {
			if undone := errors.Join(keep(), d.freeOwnNodes(ctx)); undone != nil {
				return false, undone
			}
		}
		if !empty || !receiving {
			return empty, err
		}
	}
	return d.wait("waiting for load balancers to stop sending traffic to the nodes of %s", d.Step.Target)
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
			if hasToMove(pod, node) {
				pods = append(pods, pod)
			}
		}
	}
	return pods, nil
}

// hasToMove reports whether a drain waits for the pod. A dead node never confirms that an evicted pod has stopped.
func hasToMove(pod k8s.Pod, on k8s.Node) bool { return pod.Evictable() && (on.Ready || !pod.Deleting) }
