package steps

import (
	"context"
	"slices"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
)

// uncordonNodes frees the nodes that an earlier apply marked and could not free.
type uncordonNodes struct{}

func (uncordonNodes) do(ctx context.Context, t *Turn) (bool, error) {
	return true, t.free(ctx, t.Step.Drain.Marked)
}

func (uncordonNodes) check(context.Context, *Turn) (bool, error) { return true, nil }

// undo keeps the nodes usable: nothing is gained by cordoning them again.
func (uncordonNodes) undo(_ context.Context, t *Turn) (bool, error) {
	t.journal().Kept = true
	return true, nil
}

// drainedNodes are the nodes of the step's drain, those that joined since the last turn included.
// The slice is the caller's own.
func (t *Turn) drainedNodes() ([]k8s.Node, error) {
	all, err := t.nodes()
	return slices.DeleteFunc(slices.Clone(all), func(node k8s.Node) bool { return !t.Step.Drain.Holds(node) }), err
}

func untainted(node k8s.Node) bool { return !node.Marks().Tainted }

// taint keeps new pods off the nodes. A cordon would too, but Convox restarts every one-replica
// service on a node as soon as that is cordoned.
func (t *Turn) taint(ctx context.Context, nodes []k8s.Node) error {
	for _, node := range nodes {
		if untainted(node) {
			if err := t.mark(ctx, node.Name, k8s.NodeMarks{Tainted: true, WaveStarted: node.WaveStarted}); err != nil {
				return err
			}
		}
	}
	return nil
}

func outsideWave(node k8s.Node) bool { return node.WaveStarted.IsZero() || !node.Cordoned }

// cordon closes the nodes of a wave, and takes them out of load balancers.
func (t *Turn) cordon(ctx context.Context, wave []k8s.Node) error {
	for _, node := range wave {
		if outsideWave(node) {
			if err := t.mark(ctx, node.Name, k8s.NodeMarks{Tainted: true, WaveStarted: t.Now}); err != nil {
				return err
			}
		}
	}
	return nil
}

// freeDrained takes the marks off the nodes of the step's drain.
func (t *Turn) freeDrained(ctx context.Context) error {
	nodes, err := t.drainedNodes()
	if err != nil {
		return err
	}
	return t.free(ctx, namesOf(nodes))
}

func (t *Turn) free(ctx context.Context, nodes []string) error {
	for _, node := range nodes {
		if err := t.mark(ctx, node, k8s.NodeMarks{}); err != nil {
			return err
		}
	}
	for _, node := range t.Step.Drain.Cordoned {
		if err := t.write(ctx, func() error { return cloud.IgnoreMissing(t.Kube.Cordon(ctx, node, false)) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *Turn) mark(ctx context.Context, node string, marks k8s.NodeMarks) error {
	return t.write(ctx, func() error { return cloud.IgnoreMissing(t.Kube.MarkNode(ctx, node, marks)) })
}

func namesOf(nodes []k8s.Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}
