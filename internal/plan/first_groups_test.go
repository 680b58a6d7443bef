package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// subnetsIn makes one subnet for each zone, named after its position.
func subnetsIn(zones ...string) (subnets []rack.Subnet) {
	for i, zone := range zones {
		subnets = append(subnets, rack.Subnet{ID: "subnet-" + string(rune('0'+i)), Zone: "us-east-2" + zone, VPC: "vpc-1"})
	}
	return subnets
}

func TestFirstZones(t *testing.T) {
	t.Parallel()
	zones, err := plan.FirstZones(subnetsIn("c", "a", "d", "b", "a"), true)
	require.NoError(t, err)
	require.Equal(t, []rack.SystemZone{
		{Index: 0, Zone: "us-east-2a", Subnets: []string{"subnet-1", "subnet-4"}},
		{Index: 1, Zone: "us-east-2b", Subnets: []string{"subnet-3"}},
		{Index: 2, Zone: "us-east-2c", Subnets: []string{"subnet-0"}},
	}, zones)

	for want, subnets := range map[string][]rack.Subnet{
		"they are in 2 zones":  subnetsIn("a", "b", "b"),
		"at least one":         nil,
		"no managed node":      subnetsIn("a", "b", "-chi-1a"),
		"in the cluster's VPC": append(subnetsIn("a", "b"), rack.Subnet{ID: "x", Zone: "us-east-2c", VPC: "vpc-2"}),
	} {
		_, err := plan.FirstZones(subnets, true)
		require.ErrorContains(t, err, want)
	}
}

// bareWorld has one group, which is not the rack's.
func bareWorld(t *testing.T, highAvailability bool) *world {
	w := classicWorld(t)
	w.cluster.Groups, w.cluster.Nodes = nil, nil
	w.add(w.newGroup("theirs", "m5.large", 2))
	zones, err := plan.FirstZones(subnetsIn("a", "b", "c"), highAvailability)
	require.NoError(t, err)
	w.rack.NodeRoleARN, w.rack.SystemZones = "arn:aws:iam::123456789012:role/nodes", zones
	return w
}

func TestTheFirstReconcileCreatesEveryGroupFromNothing(t *testing.T) {
	w := bareWorld(t, true)
	require.Empty(t, w.adopt("node_type=m6g.large", "node_capacity_type=mixed", "min_on_demand_count=2", "tags=team=a", "build_node_enabled=true", batchWith()))
	require.Equal(t, []string{"exists"}, w.drifted())

	p := w.reconcile()
	require.Equal(t, []string{"create_node_group"}, outline(p))
	require.Empty(t, p.Risks)
	require.NotContains(t, codes(p.Warnings), "upgrades_nodes")
	made := creations(t, p)
	require.Len(t, made, 5)
	for i, each := range made[:3] {
		group := each.Group
		require.Nil(t, each.Source)
		require.Equal(t, []any{w.rack.SystemZones[i].Subnets, w.rack.NodeRoleARN, "AL2023_ARM_64_STANDARD", "1.34", []int{2, 1, 1}[i]},
			[]any{group.Subnets, group.Role, group.AMIType, group.KubernetesVersion, group.Sizes.Desired})
		require.Equal(t, &rack.Template{
			Name: group.Name, InstanceType: "m6g.large", Disk: 20, VolumeType: "gp3", IMDSTokens: "optional", IMDSHopLimit: 3,
			Tags: pairs("Name=prod", "Rack=prod", "team=a"),
		}, group.Template)
	}
	require.Len(t, made[4].Group.Subnets, 3)

	reconcile := rack.Request{Kind: rack.KindReconcile}
	require.Empty(t, w.behind(w.queued(reconcile), reconcile).Steps)
}

func TestAValueCanBeCorrectedBeforeTheFirstReconcile(t *testing.T) {
	w := bareWorld(t, true)
	w.adopt("node_type=m5.lage")
	require.Equal(t, []string{"unknown_instance_type"}, codes(w.reconcile().Blockers))

	p := w.set("node_type=m5.large", "build_node_enabled=true")
	require.Empty(t, p.Blockers)
	require.Empty(t, p.Steps)
	require.Equal(t, []string{"no_system_groups"}, codes(p.Warnings))
}

func TestTheFirstReconcileCreatesOneGroupWithoutHighAvailability(t *testing.T) {
	w := bareWorld(t, false)
	w.adopt("high_availability=false")
	require.Len(t, creations(t, w.reconcile()), 1)
}

func TestAClusterWhoseFirstGroupsCannotBeCreatedIsRefused(t *testing.T) {
	w := bareWorld(t, true)
	long := w.rack
	long.Cluster = strings.Repeat("c", 35)
	_, _, err := plan.AdoptSettings(long, nil, w.cluster)
	require.ErrorContains(t, err, "at most 34")

	w.rack.NodeRoleARN = ""
	_, _, err = plan.AdoptSettings(w.rack, nil, w.cluster)
	require.ErrorContains(t, err, "subnets and node_role_arn")
}
