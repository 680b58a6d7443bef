package steps

import (
	"context"
	"slices"

	"github.com/rackd/rackd/internal/rack"
)

// drainNodes cordons nodes and moves their pods away, a wave at a time.
type drainNodes struct{}

func (drainNodes) do(ctx context.Context, t *Turn) (bool, error) {
	_, err := t.cordon(ctx)
	return true, err
}

func (drainNodes) check(ctx context.Context, t *Turn) (bool, error) { return t.drain(ctx) }

func (drainNodes) undo(ctx context.Context, t *Turn) (bool, error) { return true, t.uncordon(ctx) }

// uncordonNodes frees the nodes that an earlier apply cordoned and could not free.
type uncordonNodes struct{}

func (uncordonNodes) do(ctx context.Context, t *Turn) (bool, error) { return true, t.uncordon(ctx) }

func (uncordonNodes) check(context.Context, *Turn) (bool, error) { return true, nil }

// undo keeps the nodes usable: nothing is gained by cordoning them again.
func (uncordonNodes) undo(_ context.Context, t *Turn) (bool, error) {
	t.journal().Kept = true
	return true, nil
}

// cordon closes the drain's nodes to new pods, those that joined since the last turn included, and
// returns them.
func (t *Turn) cordon(ctx context.Context) ([]rack.Node, error) {
	drain := t.Step.Drain
	all, err := t.nodes()
	if err != nil {
		return nil, err
	}
	var nodes []rack.Node
	var open []string
	for _, node := range all {
		if !drain.Holds(node) {
			continue
		}
		nodes = append(nodes, node)
		if !node.Cordoned {
			open = append(open, node.Name)
			if !slices.Contains(drain.Cordoned, node.Name) {
				drain.Cordoned = append(drain.Cordoned, node.Name)
			}
		}
	}
	return nodes, t.setCordons(ctx, open, true)
}

func (t *Turn) uncordon(ctx context.Context) error {
	return t.setCordons(ctx, t.Step.Drain.Cordoned, false)
}

func (t *Turn) setCordons(ctx context.Context, nodes []string, cordoned bool) error {
	for _, node := range nodes {
		if err := t.write(ctx, func() error { return unlessMissing(t.Kube.Cordon(ctx, node, cordoned)) }); err != nil {
			return err
		}
	}
	return nil
}

// maxReturns ends a drain that would otherwise evict the same workload until the deadline.
const maxReturns = 3

// drain takes the step's drain as far as it can go now. It reports true only when it has just seen
// every node without a pod to move.
func (t *Turn) drain(ctx context.Context) (bool, error) {
	drain := t.Step.Drain
	nodes, err := t.cordon(ctx)
	if err != nil {
		return false, err
	}
	named := func(names []string) []rack.Node {
		return slices.DeleteFunc(slices.Clone(nodes), func(node rack.Node) bool { return !slices.Contains(names, node.Name) })
	}
	for {
		t.Step.Progress = &rack.Progress{Done: len(named(drain.Emptied)), Want: len(nodes)}
		if len(drain.Wave) == 0 {
			drain.Wave = nextWave(*drain, nodes)
		}
		if len(drain.Wave) == 0 {
			break
		}
		if over, err := t.runWave(ctx, named(drain.Wave)); !over {
			return false, err
		}
		drain.Emptied, drain.Wave, drain.Moving = append(drain.Emptied, drain.Wave...), nil, nil
		t.resetClock()
	}

	// The last look: a pod that tolerates the cordon may have landed on an emptied node.
	late, err := t.podsToMove(ctx, nodes)
	for _, pod := range late {
		drain.Emptied = slices.DeleteFunc(drain.Emptied, func(node string) bool { return node == pod.Node })
	}
	if len(late) == 0 {
		return err == nil, err
	}
	if drain.Returns++; drain.Returns > maxReturns {
		return false, keepsReturning(late[0])
	}
	return false, nil
}

func keepsReturning(pod rack.Pod) error {
	return fail(rack.FailureRefused, "pods keep landing on drained nodes, such as %s on %s: take away their toleration of node.kubernetes.io/unschedulable",
		pod.ID(), pod.Node)
}

func nextWave(drain rack.Drain, nodes []rack.Node) (names []string) {
	if waves := drain.Waves(nodes); len(waves) > 0 {
		for _, node := range waves[0] {
			names = append(names, node.Name)
		}
	}
	return names
}

func (t *Turn) podsToMove(ctx context.Context, nodes []rack.Node) ([]rack.Pod, error) {
	var pods []rack.Pod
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
