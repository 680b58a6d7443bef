package steps

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// ownNodes are the nodes of the step's drain, those that joined since the last turn included.
// The slice is the caller's own.
func (d drainer) ownNodes() ([]k8s.Node, error) {
	all, err := d.nodes()
	return slices.DeleteFunc(slices.Clone(all), func(node k8s.Node) bool { return !d.Holds(node) }), err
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
			// One turn can pass many waves, and the wait for load balancers counts from this time.
			now := t.Now.Add(time.Since(t.began))
			if err := t.mark(ctx, node.Name, k8s.NodeMarks{Tainted: true, WaveStarted: now}); err != nil {
				return err
			}
		}
	}
	return nil
}

// freeOwnNodes takes the marks off the nodes of the step's drain.
func (d drainer) freeOwnNodes(ctx context.Context) error {
	nodes, err := d.ownNodes()
	if err != nil {
		return err
	}
	return d.free(ctx, namesOf(nodes), d.Cordoned)
}

// free takes the marks off some nodes, and the cordon off those that the first release cordoned.
func (t *Turn) free(ctx context.Context, marked, cordoned []string) error {
	if len(cordoned) > 0 { // a reconcile cannot tell those cordons from an operator's
		t.Step.Leftovers = []rack.Leftover{{Command: "kubectl uncordon " + strings.Join(cordoned, " ")}}
	}
	for _, node := range marked {
		if err := t.mark(ctx, node, k8s.NodeMarks{}); err != nil {
			return err
		}
	}
	for _, node := range cordoned {
		if err := t.write(ctx, func() error { return cloud.IgnoreMissing(t.Kube.Cordon(ctx, node, false)) }); err != nil {
			return err
		}
	}
	t.Step.Leftovers = nil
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
