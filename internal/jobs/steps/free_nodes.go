package steps

import (
	"context"

	"github.com/rackd/rackd/internal/rack"
)

// FreeNodes takes off the marks that an earlier apply put on nodes and could not take off.
type FreeNodes struct {
	noWait
	Marked []string `json:"marked,omitempty"`
	// Cordoned names nodes that the first release cordoned, which put no mark on them.
	Cordoned []string `json:"cordoned,omitempty"`
}

func init() { Register[FreeNodes, NoState]() }

// Kind names the step.
func (FreeNodes) Kind() rack.StepKind { return "uncordon_nodes" }

func (f FreeNodes) Do(ctx context.Context, t *Turn, _ *NoState) (bool, error) {
	return true, t.free(ctx, f.Marked, f.Cordoned)
}

// Undo keeps the nodes usable: nothing is gained by cordoning them again.
func (FreeNodes) Undo(_ context.Context, t *Turn, _ *NoState) (bool, error) {
	t.journal().Kept = true
	return true, nil
}
