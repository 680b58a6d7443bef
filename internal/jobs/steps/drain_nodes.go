package steps

import (
	"context"

	"github.com/rackd/rackd/internal/rack"
)

// DrainNodes moves the pods off the nodes of some groups and pools.
type DrainNodes struct {
	Drain Drain `json:"drain"`
}

func init() { Register[DrainNodes, Draining]() }

// Kind names the step.
func (DrainNodes) Kind() rack.StepKind { return "drain_nodes" }

func (n DrainNodes) drain() *Drain { return &n.Drain }

func (n DrainNodes) Do(ctx context.Context, t *Turn, state *Draining) (bool, error) {
	d := drainer{t, n.Drain, &state.Drain}
	nodes, err := d.ownNodes()
	if err != nil {
		return false, err
	}
	return d.closeNodes(ctx, nodes)
}

func (n DrainNodes) Check(ctx context.Context, t *Turn, state *Draining) (bool, error) {
	return drainer{t, n.Drain, &state.Drain}.advance(ctx)
}

func (n DrainNodes) Undo(ctx context.Context, t *Turn, state *Draining) (bool, error) {
	return true, drainer{t, n.Drain, &state.Drain}.freeOwnNodes(ctx)
}
