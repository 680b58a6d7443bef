package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

var (
	readyForKarpenter = sandbox.Spec{KarpenterInstalled: true, Autoscaler: true, Workloads: true}
	turnOn            = []string{"karpenter_auth_mode=true", "karpenter_enabled=true"}
)

func TestTurningKarpenterOnAndOff(t *testing.T) {
	onBothServers(t, readyForKarpenter, func(t *testing.T, s scene) {
		autoscaler := s.deployment(k8s.AutoscalerName)
		s.Change(perZone(2), overlaysParam+"="+gpuOverlay)
		require.Empty(t, s.Writes())

		s.Change(turnOn...)

		s.requireOrder("UpdateClusterConfig", updateGroup, "patch ec2nodeclasses", "patch nodepools", "patch nodeoverlays", "cluster-autoscaler", updateGroup)
		require.Equal(t, rack.AuthAPIAndConfigMap, s.AuthMode())
		require.Equal(t, inEachZone(2, 2, 100), s.Sizes())
		for _, group := range s.NodeGroups() {
			require.Equal(t, []string{"convox.io/system-node=true:NoSchedule"}, group.Taints)
			require.Equal(t, "true", group.Labels["convox.io/system-node"])
		}
		require.Zero(t, s.deployment(k8s.AutoscalerName).Replicas)
		require.NoError(t, s.Kube.PutWorkload(kubesim.Workload{Name: "later", Replicas: 2}))
		s.requireSound()

		s.env.Cloud.ResetLog()
		_ = s.Refused(client.CodeConfirmationRequired, "karpenter_enabled=false")
		s.Change("karpenter_enabled=false")

		s.requireOrder(updateGroup, "delete nodeoverlays", "cluster-autoscaler", "pods/eviction", "delete nodepools", "delete ec2nodeclasses")
		require.Equal(t, inEachZone(1, 2, 100), s.Sizes())
		require.Empty(t, s.Groups()[0].Taints)
		require.Empty(t, s.objectNames(rack.KindNodePool))
		require.Equal(t, autoscaler, s.deployment(k8s.AutoscalerName))
		s.requireSound()
	})
}

func TestTheAutoscalerKeepsOtherGroupsUnderKarpenter(t *testing.T) {
	spec := readyForKarpenter
	spec.ExtraGroups = []string{"gpu-nodes"}
	s := onSandbox(t, spec)
	autoscaler := s.deployment(k8s.AutoscalerName)

	s.Change(turnOn...)
	confined := s.deployment(k8s.AutoscalerName)
	require.Equal(t, autoscaler.Replicas, confined.Replicas)
	require.Len(t, confined.Containers[0].Args, 1)
	require.Regexp(t, `^--nodes=\d+:\d+:.*gpu-nodes`, confined.Containers[0].Args[0])
	require.NotRegexp(t, "auto-discovery", confined.Containers[0].Command)
	s.requireSound()

	s.Change("karpenter_enabled=false")
	require.Equal(t, autoscaler, s.deployment(k8s.AutoscalerName))
}

func TestTheAuthenticationModeOutlivesARollbackOnlyIfTheClusterTookIt(t *testing.T) {
	s := onSandbox(t, readyForKarpenter)
	for _, fault := range []sandbox.Fault{{Kind: sandbox.AccessDenied, Op: "UpdateClusterConfig"}, {Kind: sandbox.UpdateFails}} {
		stop := s.Inject(fault)
		s.env.Expect(s.Set(turnOn...), client.StatusRolledBack)
		stop()
		require.Empty(t, s.Params(), fault.Kind)
		require.Equal(t, rack.AuthConfigMap, s.AuthMode())
	}

	s.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota, Zone: "us-east-2a"})
	apply := s.Set(append(turnOn, perZone(2))...)
	s.rolledBack(apply, rack.FailureQuota)

	require.Equal(t, client.Values{"karpenter_auth_mode": "true"}, s.Params())
	require.Contains(t, s.env.Story(apply), "karpenter_auth_mode stays true")
	require.Empty(t, s.Groups()[1].Taints)
	require.Empty(t, s.objectNames(rack.KindNodePool))
	require.Equal(t, 1, s.deployment(k8s.AutoscalerName).Replicas)
	s.requireSound()
}

func TestKarpenterMustBeInstalledAndTolerant(t *testing.T) {
	onBothServers(t, sandbox.Spec{}, func(t *testing.T, s scene) {
		require.Regexp(t, "lacks Karpenter's CRDs.*no Karpenter controller.*helm upgrade --install karpenter", s.blocked(turnOn...))

		require.NoError(t, s.Kube.InstallKarpenter(nil))
		require.NoError(t, s.Kube.RemoveControllerToleration())
		require.Contains(t, s.blocked(turnOn...), "does not tolerate convox.io/system-node=true:NoSchedule")
	})
}

func TestInterruptionQueueIsCreatedUndoneAndRemoved(t *testing.T) {
	const enable = "karpenter_interruption_queue_enable=true"
	s := onSandbox(t, karpenterRack)
	requireNone := func() {
		t.Helper()
		require.Empty(t, s.Queues())
		require.Empty(t, s.Rules())
		require.Empty(t, s.controllerEnv(k8s.EnvInterruptionQueue))
	}

	for _, op := range []string{"PutTargets", updateGroup} {
		stop := s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: op})
		s.rolledBack(s.Set(enable, perZone(2)), rack.FailureAccessDenied)
		stop()
		requireNone()
	}

	s.Change(enable)
	require.Equal(t, []string{"my-rack"}, s.Queues())
	require.Len(t, s.Rules(), 5)
	require.Equal(t, "my-rack", s.controllerEnv(k8s.EnvInterruptionQueue))
	s.requireSound()

	s.Change("karpenter_interruption_queue_enable=false")
	requireNone()
}

func TestTurningKarpenterOffOnARackThatConvoxSwitched(t *testing.T) {
	t.Parallel()
	for name, extra := range map[string][]string{"stopped": nil, "confined": {"gpu-nodes"}} {
		t.Run(name, func(t *testing.T) {
			s := onSandbox(t, sandbox.Spec{Karpenter: true, ExtraGroups: extra})
			additional := slices.DeleteFunc(s.Groups(), func(group rack.NodeGroup) bool { return !slices.Contains(extra, group.Name) })
			require.NoError(t, s.Kube.InstallAutoscaler(additional...))
			convox := s.deployment(k8s.AutoscalerName)
			require.Equal(t, len(extra), convox.Replicas)
			require.NotRegexp(t, "auto-discovery", convox.Containers[0].Command)
			require.Empty(t, s.Plan("karpenter_enabled=true").Steps)

			s.Change("karpenter_enabled=false")

			autoscaler := s.deployment(k8s.AutoscalerName)
			require.Equal(t, 1, autoscaler.Available)
			require.Contains(t, autoscaler.Containers[0].Command,
				"--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/"+s.Name())
			require.NotRegexp(t, "--nodes=", autoscaler.Containers[0].Command)
			require.Empty(t, s.Plan("karpenter_enabled=false").Steps)
			s.requireSound()
		})
	}
}
