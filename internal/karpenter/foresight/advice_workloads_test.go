package foresight

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
)

func live(t *testing.T, changes ...change) Input {
	t.Helper()
	in := given(t, changes...)
	in.Scope = Scope
	in.Cluster.Nodes = []k8s.Node{{Name: "pooled", Labels: map[string]string{k8s.LabelNodePool: "workload"}}, {Name: "system"}}
	return in
}

func selecting(app string) func(map[string]string) bool {
	return func(labels map[string]string) bool { return labels["app"] == app }
}

func TestBudgetsThatNeverAllowAnEviction(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		min, max string
		pods     int
		stuck    bool
	}{
		{"100%", "", 2, true}, {"2", "", 2, true}, {"3", "", 2, true}, {"80%", "", 3, true}, {"", "0", 5, true}, {"", "0%", 5, true},
		{"1", "", 2, false}, {"50%", "", 3, false}, {"", "1", 1, false}, {"", "1%", 2, false}, {"100%", "", 0, false},
	} {
		in := live(t)
		in.Cluster.DisruptionBudgets = []k8s.DisruptionBudget{{Namespace: "shop", Name: "web", MinAvailable: c.min, MaxUnavailable: c.max, ExpectedPods: c.pods}}
		if c.stuck {
			require.Equal(t, "PodDisruptionBudget/shop/web", find(t, Advise(in), "pdb_never_allows_eviction").Resource)
		} else {
			require.NotContains(t, codes(Advise(in)), "pdb_never_allows_eviction", c)
		}
	}
}

func TestDeploymentsExposedToConsolidation(t *testing.T) {
	t.Parallel()
	calm := live(t, change{"karpenter_consolidation_enabled": "false"})
	deployment := func(namespace, name string, replicas int, spread bool) k8s.Workload {
		return k8s.Workload{Kind: "Deployment", Namespace: namespace, Name: name, Replicas: replicas, ZoneSpread: spread, PodLabels: map[string]string{"app": name}}
	}
	calm.Cluster.Workloads = []k8s.Workload{
		deployment("shop", "bare", 3, false), deployment("shop", "sound", 3, true), deployment("other", "sound", 1, false),
		deployment("shop", "stopped", 0, false), deployment("kube-system", "coredns", 2, false),
	}
	calm.Cluster.DisruptionBudgets = []k8s.DisruptionBudget{{Namespace: "shop", Name: "sound", Selects: selecting("sound"), MaxUnavailable: "1", ExpectedPods: 3}}
	require.NotContains(t, codes(Advise(calm)), "deployment_no_pdb")

	warnings, _ := Review(calm, with(t, calm, change{"karpenter_consolidation_enabled": "true"}))
	require.Contains(t, find(t, warnings, "deployment_no_pdb").Message, ": other/sound and shop/bare.")
	require.Contains(t, find(t, warnings, "deployment_no_zone_spread").Message, ": shop/bare.")
}

func TestPodsOnKarpentersNodes(t *testing.T) {
	t.Parallel()
	in := live(t)
	add := func(namespace, kind, owner, node string, annotations map[string]string) {
		in.Cluster.Pods = append(in.Cluster.Pods, k8s.Pod{
			Namespace: namespace, Name: fmt.Sprint(owner, "-", len(in.Cluster.Pods)), Node: node,
			Owner: k8s.Owner{Kind: kind, Name: owner}, Annotations: annotations,
		})
	}
	pinned := map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	quiet := codes(Advise(in))
	add("kube-system", "Deployment", "karpenter", "system", pinned)
	add("kube-system", "DaemonSet", "aws-node", "pooled", nil)
	add("shop", "Deployment", "web", "pooled", nil)
	add("shop", "", "debug", "pooled", pinned)
	require.Equal(t, quiet, codes(Advise(in)))

	add("shop", "Deployment", "api", "pooled", pinned)
	add("kube-system", "Deployment", "coredns", "pooled", nil)
	add("kube-system", "Deployment", "karpenter", "pooled", nil)
	advice := Advise(in)
	require.Contains(t, find(t, advice, "do_not_disrupt_widespread").Message, "2 of the 5 pods")
	require.Contains(t, find(t, advice, "system_pods_on_karpenter_nodes").Message, ": kube-system/coredns-5.")
	require.Contains(t, find(t, advice, "controller_on_karpenter_node").Message, "pool workload")
}

func TestSpotNeedsAnInterruptionQueue(t *testing.T) {
	t.Parallel()
	const code = "spot_no_interruption_queue"
	require.NotContains(t, codes(Advise(live(t))), code)

	spot := live(t, change{"karpenter_capacity_types": "spot"})
	queued := with(t, spot, find(t, Advise(spot), code).Params)
	require.NotContains(t, codes(Advise(queued)), code)

	spot.Cluster.Controller = &k8s.Workload{Containers: []k8s.Container{{Env: map[string]string{"INTERRUPTION_QUEUE": "my-rack"}}}}
	require.NotContains(t, codes(Advise(spot)), code, "the controller has a queue of its own")

	queued.Cluster = spot.Cluster
	warnings, _ := Review(queued, spot)
	require.Equal(t, []string{code}, codes(warnings), "the queue goes with the parameter")
}

func TestGPUOverlayNeedsTheDevicePlugin(t *testing.T) {
	t.Parallel()
	in := live(t, overlays(overlayOn("a", "g6f", `"capacity":{"nvidia.com/gpu":"1"}`)))
	find(t, Advise(in), "overlay_no_device_plugin")
	in.Cluster.Workloads = []k8s.Workload{{Kind: "DaemonSet", Name: "gpus", Containers: []k8s.Container{{Image: "example.com/nvidia/k8s-device-plugin:v1"}}}}
	require.NotContains(t, codes(Advise(in)), "overlay_no_device_plugin")
}
