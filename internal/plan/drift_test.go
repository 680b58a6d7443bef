package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

func TestAdoptingFindsTheValuesAndLeavesNothingToReconcile(t *testing.T) {
	for name, values := range map[string]rack.Values{
		"defaults":  {},
		"one zone":  pairs("high_availability=false", "node_capacity_type=spot", "node_type=m5.large", "node_disk=80"),
		"mixed":     pairs("node_capacity_type=mixed", "min_on_demand_count=120", "max_on_demand_count=200"),
		"build":     pairs("build_node_enabled=true", "build_node_type=c5.large", "build_node_min_count=2"),
		"karpenter": pairs("karpenter_enabled=true", "karpenter_auth_mode=true", perZone+"=3", "build_node_enabled=true", "karpenter_cpu_limit=64"),
	} {
		t.Run(name, func(t *testing.T) {
			w := worldOf(t, values)
			found, findings, err := plan.AdoptSettings(w.rack, nil, w.cluster)
			require.NoError(t, err)
			require.Empty(t, findings)
			require.Equal(t, values, found.Values)
			require.Empty(t, plan.Drift(w.rack, w.cluster).Differences)
			require.Empty(t, w.reconcile().Steps)
		})
	}
}

func TestAdoptingRefusesWhatItCannotRead(t *testing.T) {
	w := classicWorld(t)
	_, _, err := plan.AdoptSettings(w.rack, pairs("high_availability=false"), w.cluster)
	require.ErrorContains(t, err, "high_availability must be true")

	w.cluster.Groups[1].Template.Disk = 90
	_, _, err = plan.AdoptSettings(w.rack, nil, w.cluster)
	require.ErrorContains(t, err, "disagree on node_disk")
	found, _, err := plan.AdoptSettings(w.rack, pairs("node_disk=90"), w.cluster)
	require.NoError(t, err)
	require.Equal(t, rack.Values{"node_disk": "90"}, found.Values)

	w.cluster.Groups = w.cluster.Groups[:2]
	_, _, err = plan.AdoptSettings(w.rack, nil, w.cluster)
	require.Equal(t, rack.CodeInvalid, rack.CodeOf(err))
}

func TestExtraNodesAreSurplusAndNotDrift(t *testing.T) {
	w := karpenterWorld(t, perZone+"=2")
	w.run(0, 5)
	w.cluster.Groups[1].Sizes.Min = 1

	drift := plan.Drift(w.rack, w.cluster)

	require.Equal(t, []rack.Surplus{{Group: w.cluster.Groups[0].Name, Minimum: 2, Desired: 5, Running: 5, Trimmable: true}}, drift.Surplus)
	require.Equal(t, []rack.Difference{{Resource: "nodegroup/" + w.cluster.Groups[1].Name, Field: "min_size", Want: "2", Live: "1"}}, drift.Differences)
	require.Len(t, w.reconcile().Steps, 1)
	require.Empty(t, w.reconcile().Risks)

	w.cluster.Groups[2].Template.InstanceType = "m5.large"
	require.Equal(t, []string{"replaces_nodes"}, riskCodes(w.reconcile().Risks))
}

func TestReconcileFinishesARemoval(t *testing.T) {
	w := karpenterWorld(t)
	const left, gone = "prod-us-east-2a-0ffffffffffffffff", "prod-us-east-2b-1ffffffffffffffff"
	w.add(w.newGroup(left, "t3.small", 3))
	w.rack.Retiring = []string{left, gone}
	w.cluster.Nodes[0].Cordoned, w.cluster.Nodes[0].CordonedByUs = true, true

	require.Len(t, w.set(perZone+"=2").Steps, 3, "an ordinary change leaves the retiring group alone")
	p := w.reconcile()
	require.Equal(t, []string{"uncordon_nodes", "drain_nodes", "delete_node_group"}, outline(p))
	require.Equal(t, []string{left, gone}, []string{p.Steps[2].Target, p.Steps[3].Target})
	require.Empty(t, p.Risks)
}
