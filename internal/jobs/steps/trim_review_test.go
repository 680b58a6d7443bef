package steps

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
)

func TestATrimGoesOnAtOnceAfterTaintingButOnlyOnce(t *testing.T) {
	r := newTrimRig(t, 3)
	r.trimTo(1, Drain{})
	var again []bool
	for range 2 {
		_, err := r.turn(func(ctx context.Context, turn *Turn) (bool, error) {
			over, err := Advance(ctx, turn)
			again = append(again, turn.Again)
			return over, err
		})
		require.NoError(t, err)
		require.Equal(t, "the chosen nodes are being tainted", r.step.Detail)
		for _, node := range NodeNames(r.state().Chosen) { // someone takes the taints off
			require.NoError(t, r.env.Kube.MarkNode(t.Context(), node, k8s.NodeMarks{}))
		}
	}
	require.Equal(t, []bool{true, false}, again)
}
