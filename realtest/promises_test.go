package realtest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestSucceededMeansThatTheClusterHoldsTheValues(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true, Min: 2})
	s.run("a restated count comes into force", func(t *testing.T, s *scene) {
		s.rack.Change(perZone + "=3")
		for _, group := range s.groupNames() {
			require.NoError(t, s.cluster.Edit(group, rack.GroupUpdate{Min: new(2), Desired: new(2)}))
		}
		require.Equal(t, 3, s.rack.Plan(perZone+"=3").NodesAdded)
		s.rack.Change(perZone + "=3")
		require.Len(t, s.nodes(systemNode), 9)
		s.requireClean()
	})
	s.run("a limit is one that Karpenter keeps to", func(t *testing.T, s *scene) {
		s.rack.Change("karpenter_cpu_limit=2", "karpenter_instance_families=c6i")
		web := s.submit("web", 2, requesting(corev1.ResourceCPU, "1500m"))
		s.awaitReady(web, 1)
		require.Len(t, s.cluster.Instances(), 1)
		require.Equal(t, "c6i.large", s.cluster.Instances()[0].Type)
		s.rack.Change("karpenter_cpu_limit=4")
		s.awaitReady(web, 2)
	})
}

func TestNoNodeGoesUndrained(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true, Min: 2})
	router := s.protect(s.deploy("router", 6, onSystemNodes))
	nodes := s.cluster.Nodes("")
	s.run("a lower minimum removes none", func(t *testing.T, s *scene) {
		s.rack.Change(perZone + "=1")
		require.Equal(t, nodes, s.cluster.Nodes(""))
	})
	s.run("a replacement by fewer nodes drains all", func(t *testing.T, s *scene) {
		s.rack.Change(perZone+"=1", newType)
		require.Len(t, s.nodes(systemNode), 3)
		require.Len(t, s.readyOn(router), 6)
		require.Len(t, s.rack.Writes("DeleteNodegroup"), 3)
	})
	s.requireDrainedFirst()
}

func TestAnApplyTouchesOnlyWhatItsPlanShows(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true, ExtraGroups: []string{"theirs"}, Values: rack.Values{poolsName: batchPool}})
	web := s.deploy("web", 1, selecting(k8s.LabelNodePool, "workload"))
	require.NoError(t, s.cluster.Kube.EditObject(rack.KindNodePool, "batch", func(pool *rack.Object) { pool.Spec["weight"] = 7 }))
	require.NoError(t, s.cluster.Edit(s.groupNames()[0], rack.GroupUpdate{Max: new(50)}))
	drift, groups, home := s.rack.Drift().Differences, s.cluster.Groups(), s.cluster.ReadyOn(web)
	require.Len(t, drift, 2)

	plan := s.rack.Plan("karpenter_cpu_limit=64")
	apply := s.rack.Change("karpenter_cpu_limit=64")

	require.Len(t, plan.Steps, 1)
	require.Len(t, apply.Steps, 1)
	require.Equal(t, plan.Steps[0].Diff, apply.Steps[0].Diff)
	require.NotEmpty(t, s.rack.Writes())
	require.False(t, slices.ContainsFunc(s.rack.Writes(), func(write sandbox.Write) bool {
		return write.Op != "patch nodepools" || write.Target != "workload"
	}), "%+v", s.rack.Writes())
	require.Equal(t, drift, s.rack.Drift().Differences)
	require.Equal(t, groups, s.cluster.Groups())
	require.Equal(t, home, s.readyOn(web))
}

func TestWhatCanBeKnownIsRefusedBeforehand(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true})
	s.run("a pool that matches no instance type", func(_ *testing.T, s *scene) {
		s.blocked("pool_matches_nothing", "karpenter_instance_families=m6g")
	})
	s.run("a type too small for a pod", func(t *testing.T, s *scene) {
		defer s.remove(s.deploy("hungry", 1, onSystemNodes, requesting(corev1.ResourceMemory, "5Gi")))
		require.Contains(t, s.blocked("pod_no_room", "node_type=t3.medium").Message, "default/hungry")
	})
	s.run("a pod that selects the old type", func(t *testing.T, s *scene) {
		defer s.remove(s.deploy("picky", 1, onSystemNodes, selecting(corev1.LabelInstanceTypeStable, "m5.large")))
		require.Contains(t, s.blocked("pod_pinned", newType).Message, "default/picky")
	})
	s.run("a pod that nothing would start again", func(t *testing.T, s *scene) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "bare", Labels: map[string]string{"app": "bare"}}, Spec: podsOf("bare", onSystemNodes).Spec}
		_, err := s.cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{})
		require.NoError(t, err)
		s.until("the pod to run", func() bool { return s.pods("bare")[0].Status.Phase == corev1.PodRunning })
		require.Contains(t, s.blocked("unmanaged_pod", newType).Message, "default/bare")
	})
	require.Equal(t, client.RackStatusRunning, s.rack.Info().Status)
}
