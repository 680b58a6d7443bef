package realtest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestATrimOfALoadedRack(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true, Min: 3})
	s.env.Cloud.SetTiming(sandbox.Timing{Update: timing.Update, Join: timing.Join, Lag: time.Second, Hook: time.Second})
	router := s.protect(s.deploy("router", 9, onSystemNodes, spreadByHost(corev1.NodeInclusionPolicyHonor), requesting(corev1.ResourceCPU, "200m")))
	store := s.protect(s.deployStateful("store", 3, onSystemNodes))
	requireServing := func(t *testing.T, s *scene, nodes int) {
		s.until("the terminated nodes to go", func() bool { return len(s.nodes("")) == nodes })
		s.awaitReady(router, 9)
		s.awaitReady(store, 3)
		require.Len(t, s.rack.Writes(racktest.Terminate), 9-nodes)
		require.Empty(t, s.cluster.Outages())
		s.requireDrainedFirst()
		s.requireClean()
	}

	s.run("is blocked if the pods would not fit", func(t *testing.T, s *scene) {
		defer s.remove(s.deploy("large", 6, onSystemNodes, requesting(corev1.ResourceCPU, "1")))
		_, err := s.Client.SetParamsWithResponse(t.Context(), s.rack.Name(), nil,
			client.SetParamsRequest{Params: racktest.Values(perZone + "=1"), Trim: true, Confirm: true})
		require.ErrorContains(t, racktest.Refusal(t, err, client.CodeBlocked), "at most 3 of the 6 nodes can go")
		require.Empty(t, s.rack.Writes())
	})
	s.run("stops after the node in hand when it is cancelled", func(t *testing.T, s *scene) {
		wait, resume := s.pauseAt(racktest.Terminate, func() bool { return true })
		apply := s.rack.SetAndTrim(perZone + "=1")
		wait()
		s.Cancel(apply)
		resume()
		apply = s.Expect(apply, client.StatusRolledBack)
		require.Contains(t, apply.Leftovers[0].Message, "1 of 6 nodes")
		require.Equal(t, "1", s.rack.Params()[perZone])
		requireServing(t, s, 8)
	})
	s.run("takes every group to its minimum", func(t *testing.T, s *scene) {
		s.Expect(s.rack.Trim(), client.StatusSucceeded)
		requireServing(t, s, 3)
	})
}

func TestARollOfALoadedRack(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true, OlderRelease: 2})
	router := s.protect(s.deploy("router", 6, onSystemNodes))
	before := s.cluster.Nodes("")

	s.Expect(s.rack.Roll(), client.StatusSucceeded)

	require.Len(t, s.nodes(""), 3)
	for _, node := range s.nodes("") {
		require.NotContains(t, before[:2], node.Name)
		require.Equal(t, "v1.34.2-eks-113cf36", node.Status.NodeInfo.KubeletVersion)
	}
	s.awaitReady(router, 6)
	require.Empty(t, s.cluster.Outages())
	s.requireClean()
}
