package realtest

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/realcluster"
)

var withBatchPool = sandbox.Spec{Karpenter: true, Values: rack.Values{poolsName: batchPool}}

func TestPodsWithNowhereToGoBlockTheDrain(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true, Autoscaler: true, Values: rack.Values{
		"karpenter_instance_families": "m5", "karpenter_capacity_types": "on-demand,spot", "karpenter_cpu_limit": "2",
		poolsName: `[{"name":"gpu","dedicated":true,"instance_families":"g5","consolidate_after":"Never"}]`,
	}})
	s.run("the only GPU pool goes", func(t *testing.T, s *scene) {
		trainer := s.deploy("trainer", 1, tolerating("dedicated-node"), requesting("nvidia.com/gpu", "1"))
		defer s.remove(trainer)
		blocker := s.blocked("pod_no_room", noPools)
		require.Contains(t, blocker.Message, "default/trainer")
		require.Contains(t, blocker.Message, "nvidia.com/gpu")
	})
	s.run("the pool that remains is at its limit", func(t *testing.T, s *scene) {
		defer s.remove(s.deploy("web", 1, selecting(k8s.LabelNodePool, "workload"), requesting(corev1.ResourceCPU, "1500m")))
		defer s.remove(s.deploy("reports", 1, preferring("gpu"), requesting(corev1.ResourceCPU, "1500m")))
		blocker := s.blocked("pod_no_room", noPools)
		require.Contains(t, blocker.Message, "default/reports")
		require.Contains(t, blocker.Message, "limit")
	})
	s.run("a pod selects a label that only Karpenter sets", func(t *testing.T, s *scene) {
		defer s.remove(s.deploy("cheap", 1, selecting("karpenter.sh/capacity-type", "spot")))
		require.Contains(t, s.blocked("pod_pinned", "karpenter_enabled=false").Message, "default/cheap")
	})
	s.run("a pod that is Pending already blocks nothing", func(t *testing.T, s *scene) {
		s.submit("stuck", 1, selecting("example.com/absent", "true"))
		s.until("the Pending pod", func() bool { return len(s.pods("stuck")) == 1 })
		s.rack.Change(noPools)
		require.Empty(t, s.poolNodes("gpu"))
	})
}

func TestAReplacementThatStaysUnschedulableRollsBack(t *testing.T) {
	s := scenario(t, withBatchPool, racktest.WithSettings(racktest.UnschedulableWait+"=5s"))
	reports := s.protect(s.deploy("reports", 2, preferring("batch")))
	wait, resume := s.pauseAt(evict, func() bool { return true })
	apply := s.rack.SetConfirmed(noPools)
	wait()
	require.NoError(t, s.cluster.Kube.EditObject(rack.KindNodePool, "workload", func(pool *rack.Object) {
		pool.Spec["limits"] = map[string]any{"cpu": "0"}
	}))
	resume()

	failure := s.Expect(apply, client.StatusRolledBack).Error
	require.Contains(t, failure.Message, "default/reports")
	s.awaitReady(reports, 2)
	require.Subset(t, s.poolNodes("batch"), s.readyOn(reports))
}

func TestAHardSpreadByHost(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true})
	s.run("blocks where emptied nodes leave no room", func(t *testing.T, s *scene) {
		defer s.remove(s.protect(s.deploy("six", 6, onSystemNodes, spreadByHost(corev1.NodeInclusionPolicyIgnore))))
		blocker := s.blocked("pod_spread", newType)
		require.Contains(t, blocker.Message+blocker.Remedy, "nodeTaintsPolicy: Honor")
	})
	honoring := s.protect(s.deploy("honoring", 6, onSystemNodes, spreadByHost(corev1.NodeInclusionPolicyHonor)))
	three := s.protect(s.deploy("three", 3, onSystemNodes, spreadByHost(corev1.NodeInclusionPolicyIgnore)))
	s.run("rolls back with the remedy, or with few replicas", func(_ *testing.T, s *scene) {
		s.cancelMidDrain(honoring, newType)
		s.requireClean()
	})
	s.run("finishes with the remedy, or with few replicas", func(t *testing.T, s *scene) {
		s.awaitReady(honoring, 6)
		s.awaitReady(three, 3)
		s.rack.Change(newType)
		require.Len(t, s.readyOn(honoring), 6)
		require.Len(t, s.readyOn(three), 3)
		s.requireDrainedFirst()
	})
}

func TestASpreadThatAppearsAfterThePlanDeadlocksNoRollback(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true}, racktest.WithSettings(racktest.UnschedulableWait+"=15s"))
	old := s.groupNames()
	wait, resume := s.pauseAt("CreateNodegroup", func() bool { return true })
	apply := s.rack.Set(newType)
	wait()
	six := s.protect(s.deploy("six", 6, onSystemNodes, spreadByHost(corev1.NodeInclusionPolicyIgnore)))
	resume()

	require.Contains(t, s.Expect(apply, client.StatusRolledBack).Error.Message, "topology spread")
	require.Equal(t, old, s.groupNames())
	s.awaitReady(six, 6)
	s.requireDrainedFirst()
	s.requireClean()
}

func TestAOneNodeRackWithTwoControllerReplicas(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true, Zones: 1})
	for name, change := range map[string]string{"the first overlay": overlaysName + "=" + gpuOverlay, "a replacement": newType} {
		s.run(name+" finishes or is blocked beforehand", func(t *testing.T, s *scene) {
			if blockers := s.rack.Plan(change).Blockers; len(blockers) > 0 {
				require.Contains(t, s.blocked(blockers[0].Code, change).Message, "Karpenter controller")
			} else {
				s.rack.Change(change)
			}
			s.requireClean()
			s.requireLaunches("workload")
		})
	}
}

func TestAOneNodeRackWithOneControllerReplica(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true, Zones: 1})
	_, err := s.cluster.Client.AppsV1().Deployments(controller.Namespace).Patch(t.Context(), controller.Name,
		types.MergePatchType, []byte(`{"spec":{"replicas":1}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	for _, change := range []string{overlaysName + "=" + gpuOverlay, newType} {
		s.until("the controller to have one pod", func() bool {
			deployment, err := s.cluster.Client.AppsV1().Deployments(controller.Namespace).Get(t.Context(), controller.Name, metav1.GetOptions{})
			require.NoError(t, err)
			return deployment.Status.Replicas == 1 && deployment.Status.AvailableReplicas == 1
		})
		s.rack.Change(change)
	}
	s.requireClean()
	s.requireLaunches("workload")
}

func TestRemovingAPoolWhileNodesBootSlowly(t *testing.T) {
	s := scenario(t, withBatchPool, racktest.WithSettings(racktest.UnschedulableWait+"=10s"))
	single := s.deploy("single", 1, preferring("batch"))
	unguarded := s.deploy("unguarded", 3, preferring("batch"))
	guarded := s.protect(s.deploy("guarded", 2, preferring("batch")))
	require.Len(t, s.poolNodes("batch"), 1)
	s.slowBoots(20 * time.Second)

	warnings := s.rack.Plan(noPools).Warnings
	require.True(t, namesDown(warnings, single), "%+v", warnings)
	require.False(t, namesDown(warnings, guarded), "%+v", warnings)
	apply := s.rack.Change(noPools)

	require.NotContains(t, s.Story(apply), "stalled")
	require.Len(t, s.cluster.Outages(), 1)
	require.Equal(t, single, s.cluster.Outages()[0].Workload)
	require.Len(t, s.readyOn(unguarded), 3)
}

func TestAReplacementTakesOneZoneAtATime(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true}, racktest.WithSettings(racktest.LoadBalancerWait+"=1s"))
	router := s.deploy("router", 3, onSystemNodes, onePerNode)
	_, err := s.cluster.Client.CoreV1().Services(namespace).Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "router"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 443}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	old := s.cluster.Nodes("")
	require.False(t, namesDown(s.rack.Plan(newType).Warnings, router))

	waitForEviction, evictNow := s.pauseAt(evict, func() bool { return true })
	waitForDeletion, deleteNow := s.pauseAt("DeleteNodegroup", func() bool { return true })
	apply := s.rack.Set(newType)
	waitForEviction()
	var cordoned int
	for _, node := range s.nodes("") {
		tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "rackd/draining" })
		require.Equal(t, slices.Contains(old, node.Name), tainted, node.Name)
		if node.Spec.Unschedulable {
			cordoned++
		}
	}
	require.Equal(t, 1, cordoned)
	require.Len(t, s.nodes(corev1.LabelNodeExcludeBalancers), 1)
	evictNow()
	waitForDeletion()
	require.Len(t, s.nodes(corev1.LabelNodeExcludeBalancers), 3)
	deleteNow()

	s.Expect(apply, client.StatusSucceeded)
	require.Empty(t, s.cluster.Outages())
	s.requireDrainedFirst()
	s.requireClean()
}

func TestThePlanNamesTheJobThatAnEvictionFails(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true})
	s.runJob("migrate", 0, onSystemNodes)
	s.runJob("patient", 6, onSystemNodes)

	apply := s.rack.Change(newType)

	require.Contains(t, s.finding(apply.Warnings, "job_fails").Message, "default/migrate")
	s.until("the Job without retries to fail", func() bool {
		job, err := s.cluster.Client.BatchV1().Jobs(namespace).Get(t.Context(), "migrate", metav1.GetOptions{})
		require.NoError(t, err)
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobFailed })
	})
	s.awaitReady(realcluster.Workload{Kind: "Job", Namespace: namespace, Name: "patient"}, 1)
}
