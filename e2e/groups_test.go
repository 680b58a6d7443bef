package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestRestatingTheCountRaisesGroupsThatWereResetByHand(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Min: 4})
	require.Empty(t, s.Plan(perZone(4)).Steps)
	for _, name := range s.groupNames() {
		require.NoError(t, s.Edit(name, rack.GroupUpdate{Min: new(2), Desired: new(2), Max: new(50)}))
	}
	racktest.Until(t, "the nodes to go", func() bool { return readyNodes(s.Rack) == 6 })
	require.Equal(t, 6, s.Plan(perZone(4)).NodesAdded)

	s.env.Expect(s.Set(perZone(4)), client.StatusSucceeded)

	require.Equal(t, 12, readyNodes(s.Rack))
	require.Equal(t, inEachZone(4, 4, 50), s.Sizes(), "the maximum was not named")
}

func TestARestatedValueReplacesNodesOnlyWhenConfirmed(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	s := scene{env.AddRack(sandbox.Spec{Zones: 1}, "node_disk=40"), t, env}

	require.Contains(t, s.rolledBack(s.Set("node_disk=40"), rack.FailureBlocked), "replaces node group")
	require.Empty(t, s.Writes())

	env.Expect(s.SetConfirmed("node_disk=40"), client.StatusSucceeded)
	require.Equal(t, 40, s.Groups()[0].DiskSize())
	s.requireSound()
}

func TestAReplacementKeepsTheAMIReleaseUnlessTheGroupLagsTheControlPlane(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{})
	release, err := s.Lag(s.groupNames()[0], "")
	require.NoError(t, err)
	_, err = s.Lag(s.groupNames()[1], "1.33")
	require.NoError(t, err)

	apply := s.Change("node_disk=30")

	require.Equal(t, []string{"upgrades_nodes"}, racktest.Codes(apply.Warnings))
	require.Contains(t, apply.Warnings[0].Message, "runs Kubernetes 1.33")
	groups := s.Groups()
	require.Equal(t, 30, groups[0].DiskSize())
	require.Equal(t, release, groups[0].ReleaseVersion)
	require.Equal(t, "1.34", groups[1].KubernetesVersion)
}

func TestAReconcileCreatesASystemGroupThatWasDeleted(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Min: 2})
	lost := s.Groups()[0]
	conn := cloud.NewProvider(s.env.Cloud.AWSConfig(), cloud.Options{}).Connect(s.Access())
	require.NoError(t, conn.AWS.DeleteGroup(t.Context(), lost.Name))
	racktest.Until(t, "the group to go", func() bool { return len(s.Groups()) == 2 })
	require.Contains(t, s.rolledBack(s.Set(perZone(2)), rack.FailureBlocked), "reconcile the rack to create it")

	s.env.Expect(s.Reconcile(), client.StatusSucceeded)

	require.Equal(t, lost.Subnets, s.Groups()[0].Subnets)
	require.Equal(t, 6, readyNodes(s.Rack))
	require.Empty(t, s.Drift().Differences)
}
