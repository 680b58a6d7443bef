package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestEveryPlanCountsItsNodes(t *testing.T) {
	for name, c := range map[string]struct {
		set  string
		want []int // added, replaced, removed, peak
	}{
		"a raise":                {perZone + "=4", []int{6, 0, 0, 17}},
		"a replacement":          {"node_type=t3.medium", []int{0, 7, 1, 17}},
		"the build group goes":   {"build_node_enabled=false", []int{0, 0, 1, 11}},
		"a pool goes":            {pools, []int{0, 0, 4, 11}},
		"a lower minimum":        {perZone + "=1", []int{0, 0, 0, 11}},
		"no effect on the nodes": {"terraform_update_timeout=1h", []int{0, 0, 0, 11}},
	} {
		t.Run(name, func(t *testing.T) {
			w := karpenterWorld(t, perZone+"=2", "build_node_enabled=true", oldPool)
			w.run(3, 1)
			w.addPoolNodes("old", 4)
			w.rack.LastCheck = &rack.DriftCheck{Nodes: 11}
			p := w.set(c.set)
			require.Equal(t, c.want, []int{p.NodesAdded, p.NodesReplaced, p.NodesRemoved, p.NodesPeak})
		})
	}
}

func TestACostSaysWhatItLeavesOut(t *testing.T) {
	for name, c := range map[string]struct {
		stored    []string
		set, says string
	}{
		"disks":      {nil, "node_disk=5000", "disks (+14940 GiB"},
		"Spot":       {nil, "node_capacity_type=spot", "Spot"},
		"autoscaler": {[]string{"node_capacity_type=mixed"}, "max_on_demand_count=50", "Cluster Autoscaler"},
		"a new pool": {[]string{"karpenter_enabled=true", "karpenter_auth_mode=true"}, pools + `[{"name":"gpu"}]`, "pool gpu"},
	} {
		t.Run(name, func(t *testing.T) {
			w := classicWorld(t, c.stored...)
			w.runAutoscaler(1, discovering)
			cost := w.set(c.set).Cost
			require.Zero(t, *cost.Monthly)
			require.Contains(t, strings.Join(cost.LeftOut, "; "), c.says)
		})
	}
	t.Run("nothing", func(t *testing.T) {
		require.Empty(t, classicWorld(t).set("node_max_unavailable_percentage=50").Cost.LeftOut)
	})
}
