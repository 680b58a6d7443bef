package foresight

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestPlacementReadsTheLivePools(t *testing.T) {
	t.Parallel()
	const pod = "nodeSelector: {team: data}"
	in := given(t)
	in.Scope = PlacementScope
	require.Contains(t, find(t, place(t, in, pod).Warnings, "pool_not_ready").Message, "workload launches no node now, since it is not in the cluster")

	in.Cluster.Objects = given(t, pools(`{"name":"theirs","labels":"team=data"}`)).Objects
	setReady := func(name, status string) {
		i := slices.IndexFunc(in.Cluster.Objects, func(o rack.Object) bool { return o.ID() == "NodePool/"+name })
		in.Cluster.Objects[i].Conditions = []rack.Condition{{Type: "Ready", Status: status, Message: "no subnets"}}
	}
	setReady("workload", "False")
	setReady("theirs", "False")
	warnings := place(t, in, pod).Warnings
	require.Equal(t, []string{"pool_not_ready"}, codes(warnings))
	require.Contains(t, warnings[0].Message, "is not Ready (no subnets)")

	setReady("workload", "True")
	setReady("theirs", "True")
	placement := place(t, in, pod)
	require.Equal(t, "requirement_not_met", placement.Pools[0].RuledOutBy.Code)
	require.Equal(t, []string{"other_pool"}, codes(placement.Warnings))
	require.Contains(t, placement.Warnings[0].Message, "pool theirs")
	require.Empty(t, place(t, in, "nodeSelector: {team: web}").Warnings)
}
