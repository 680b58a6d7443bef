package e2e

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

const (
	overlaysParam = "karpenter_node_overlays_config"
	gpuOverlay    = `[{"name":"gpu","weight":100,"requirements":[{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["g6f"]}],"capacity":{"nvidia.com/gpu":"1"}}]`
)

func TestOverlaysSwitchTheirGate(t *testing.T) {
	onBothServers(t, karpenterRack, func(t *testing.T, s scene) {
		gates := s.controllerEnv(k8s.EnvFeatureGates)
		require.Contains(t, racktest.Codes(s.Plan(overlaysParam+"="+gpuOverlay).Warnings), "controller_restart")

		s.Change(overlaysParam + "=" + base64.StdEncoding.EncodeToString([]byte(gpuOverlay)))

		require.JSONEq(t, gpuOverlay, s.Params()[overlaysParam])
		require.Equal(t, strings.Replace(gates, "NodeOverlay=false", "NodeOverlay=true", 1), s.controllerEnv(k8s.EnvFeatureGates))
		require.True(t, s.object(rack.KindNodeOverlay, "gpu").Ours())

		s.Change(overlaysParam + "=")

		require.Equal(t, gates, s.controllerEnv(k8s.EnvFeatureGates))
		require.Empty(t, s.objectNames(rack.KindNodeOverlay))
		s.requireOrder("patch deployments", "patch nodeoverlays", "delete nodeoverlays", "patch deployments")
		s.requireSound()
	})
}

func TestAConflictRollsTheOverlayAndTheGateBack(t *testing.T) {
	onBothServers(t, karpenterRack, func(t *testing.T, s scene) {
		gates := s.controllerEnv(k8s.EnvFeatureGates)
		s.Kube.SetVerdict(rack.KindNodeOverlay, "gpu", kubesim.Conflict)

		require.Contains(t, s.rolledBack(s.Set(overlaysParam+"="+gpuOverlay), rack.FailureNotReady), "NodeOverlay/gpu: ")

		require.Empty(t, s.objectNames(rack.KindNodeOverlay))
		require.Equal(t, gates, s.controllerEnv(k8s.EnvFeatureGates))
		require.NotContains(t, s.Params(), overlaysParam)
	})
}

func TestTheControllerDoesNotRestartWhileAClassHasNoSubnets(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	s.Kube.SetVerdict(rack.KindNodeClass, "workload", kubesim.NoSubnets)
	racktest.Until(t, "the class to fail", func() bool { return !s.object(rack.KindNodeClass, "workload").Ready() })

	require.Contains(t, s.blocked(overlaysParam+"="+gpuOverlay), "EC2NodeClass/workload of NodePool/workload is not ready")
}

func TestAnOverlayGivesAGPUPodAPlace(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Values: rack.Values{"karpenter_instance_families": "g6f"}})
	body, err := json.Marshal(map[string]string{
		"document": "spec:\n  template:\n    spec:\n      containers:\n      - resources:\n          limits:\n            nvidia.com/gpu: \"1\"\n",
	})
	require.NoError(t, err)
	place := func() client.PoolPlacement {
		return racktest.Decode[client.Placement](s.env.Do(http.MethodPost, s.Path("/placement"), string(body)), http.StatusOK).Pools[0]
	}

	require.Empty(t, place().InstanceTypes)
	require.Contains(t, place().RuledOutBy.Message, "nvidia.com/gpu")

	s.Change(overlaysParam + "=" + gpuOverlay)
	require.Equal(t, "g6f.large", place().InstanceTypes[0].Name)
}
