package rack_test

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

func TestAnUpdateAndItsInverseNeverLowerTheDesiredSize(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	taint := k8s.Taint{Key: "dedicated", Value: "new", Effect: "NoSchedule"}
	for range 2000 {
		least := random.IntN(5)
		desired := least + random.IntN(5)
		group := rack.NodeGroup{
			Sizes:  rack.Sizes{Min: least, Desired: desired, Max: desired + random.IntN(5)},
			Labels: []map[string]string{{}, {"team": "old"}, {"tier": "web"}}[random.IntN(3)],
			Taints: [][]k8s.Taint{nil, {taint}, {{Key: "dedicated", Value: "old", Effect: "NoSchedule"}}}[random.IntN(3)],
		}
		goal := rack.GroupUpdate{
			Min: new(random.IntN(15)), Max: new(1 + random.IntN(15)), Pace: &rack.Pace{Percent: 25},
			SetLabels: map[string]string{"team": "new"}, RemoveLabels: []string{"tier"}, SetTaints: []k8s.Taint{taint},
		}

		updated := group.Updated(goal)
		require.Equal(t, max(desired, *goal.Min), updated.Sizes.Desired)
		require.GreaterOrEqual(t, updated.Sizes.Max, updated.Sizes.Desired)
		require.True(t, updated.Toward(goal).Empty())

		undone := updated.Updated(group.Inverse(goal))
		require.Equal(t, rack.Sizes{Min: least, Desired: updated.Sizes.Desired, Max: max(group.Sizes.Max, updated.Sizes.Desired)}, undone.Sizes)
		require.True(t, maps.Equal(group.Labels, undone.Labels))
		require.ElementsMatch(t, group.Taints, undone.Taints)
		require.Equal(t, group.Pace(), undone.Pace())
	}
}
