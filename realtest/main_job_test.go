package realtest

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/realcluster"
)

// Each change is rolled back first, and then made, all on one cluster.
func TestMainJob(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Spec{Karpenter: true, Workloads: true, Values: rack.Values{poolsName: batchPool}})
	router := s.protect(s.deploy("router", 3, onSystemNodes))
	store := s.protect(s.deployStateful("store", 2, onSystemNodes))
	s.awaitReady(realcluster.Workload{Kind: "Deployment", Namespace: "shop", Name: "web"}, 3)
	reports := s.protect(s.deploy("reports", 3, preferring("batch"), requesting(corev1.ResourceCPU, "2")))
	oldGroups, oldNodes, batchNodes := s.groupNames(), s.cluster.Nodes(""), s.poolNodes("batch")
	require.Subset(t, batchNodes, s.readyOn(reports))

	steps := []struct {
		name string
		test func(*testing.T, *scene)
	}{
		{"roll back a replacement of the system groups", func(t *testing.T, s *scene) {
			s.cancelMidDrain(router, newType)
			require.Equal(t, oldGroups, s.groupNames())
			require.Equal(t, "m5.large", s.rack.Params()["node_type"])
			s.awaitReady(router, 3)
			require.Subset(t, oldNodes, s.readyOn(router))
		}},
		{"replace the system groups", func(t *testing.T, s *scene) {
			s.rack.Change(newType)
			require.Len(t, s.cluster.Groups(), 3)
			for _, group := range s.cluster.Groups() {
				require.NotContains(t, oldGroups, group.Name)
				require.Equal(t, "m6i.large", group.InstanceType())
			}
			for workload, replicas := range map[realcluster.Workload]int{router: 3, store: 2, controller: 2} {
				require.Len(t, s.readyOn(workload), replicas, workload.String())
				require.Subset(t, s.cluster.Nodes(""), s.readyOn(workload))
			}
		}},
		{"roll back the removal of a pool", func(t *testing.T, s *scene) {
			s.cancelMidDrain(reports, noPools)
			require.Equal(t, []string{"batch", "workload"}, s.names(rack.KindNodePool))
			require.Subset(t, s.poolNodes("batch"), batchNodes)
			s.awaitReady(reports, 3)
			s.requireLaunches("batch")
		}},
		{"remove a pool", func(t *testing.T, s *scene) {
			s.rack.Change(noPools)
			require.Equal(t, []string{"workload"}, s.names(rack.KindNodePool))
			require.Equal(t, []string{"workload"}, s.names(rack.KindNodeClass))
			require.Empty(t, s.poolNodes("batch"))
			require.Len(t, s.readyOn(reports), 3)
			require.Subset(t, s.poolNodes("workload"), s.readyOn(reports))
			s.until("every instance to be a node of the workload pool", func() bool { return len(s.cluster.Instances()) == len(s.poolNodes("workload")) })
		}},
		{"roll back a raise", func(t *testing.T, s *scene) {
			t.Cleanup(s.cluster.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota, Zone: "us-east-2b"}))
			apply := s.Expect(s.rack.Set(perZone+"=2"), client.StatusRolledBack)
			require.Contains(t, apply.Error.Message, "VcpuLimitExceeded")
			for _, sizes := range s.rack.Sizes() {
				require.Equal(t, 1, sizes.Min)
			}
		}},
		{"raise", func(t *testing.T, s *scene) {
			s.rack.Change(perZone + "=3")
			for _, group := range s.cluster.Groups() {
				require.Equal(t, 3, group.Sizes.Min)
				require.Len(t, s.nodes(k8s.LabelNodeGroup+"="+group.Name), 3)
			}
		}},
	}
	for _, step := range steps {
		passed := s.run(step.name, func(t *testing.T, s *scene) {
			step.test(t, s)
			s.requireDrainedFirst()
			s.requireClean()
		})
		require.True(t, passed, "the later steps build on this one")
	}
	require.Empty(t, s.cluster.Outages())
}
