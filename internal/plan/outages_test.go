package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
)

func TestThePlanNamesTheWorkloadsThatKarpenterTakesDown(t *testing.T) {
	w := karpenterWorld(t)
	for _, name := range []string{"one", "two", "three"} {
		w.cluster.Nodes = append(w.cluster.Nodes, k8s.Node{Name: name, Ready: true, Labels: map[string]string{k8s.LabelNodePool: "workload"}})
	}
	w.deploy("single", k8s.Needs{}, "one")
	w.deploy("together", k8s.Needs{}, "one", "one")
	w.deploy("apart", k8s.Needs{}, "one", "two")
	w.deploy("elsewhere", k8s.Needs{}, "node-0-0")
	w.deploy("guarded", k8s.Needs{}, "two", "two")
	w.addBudget("guarded", k8s.DisruptionBudget{MaxUnavailable: "1", ExpectedPods: 2, Allowed: 1})
	w.deploy("undisturbed", k8s.Needs{}, "three")[0].Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}

	_, named, _ := strings.Cut(message(t, w.set("karpenter_node_labels=team=data").Warnings, "workload_down"), ": ")

	require.Equal(t, "Deployment shop/single, Deployment shop/together", named)
	require.NotContains(t, codes(w.set("karpenter_cpu_limit=200").Warnings), "workload_down")
}

func TestThePlanNamesAControllerThatItsRolloutTakesDown(t *testing.T) {
	const queue = "karpenter_interruption_queue_enable=true"
	w := karpenterWorld(t)
	require.NotContains(t, codes(w.set(queue).Warnings), "workload_down")

	w.cluster.Controller.Replicas, w.cluster.Controller.Available, w.cluster.Controller.MinAvailable = 1, 1, 0

	require.Contains(t, message(t, w.set(queue).Warnings, "workload_down"), "Deployment kube-system/karpenter")
}
