package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/rack"
)

func TestAnUnsetBringsTheDefaultIntoForce(t *testing.T) {
	for name, stored := range map[string][]string{"of a stored value": {perZone + "=3"}, "of one that is not stored": nil} {
		t.Run(name, func(t *testing.T) {
			w := karpenterWorld(t, stored...)
			w.cluster.Groups[0].Sizes = rack.Sizes{Min: 3, Desired: 3, Max: 100}

			p := w.plan(rack.Request{Kind: rack.KindSet, Unset: []string{perZone}})

			require.Len(t, p.Changes, len(stored))
			require.Equal(t, rack.GroupUpdate{Min: new(1)}, specOf[steps.UpdateGroup](t, p.Steps[0]).Want)
		})
	}
}
