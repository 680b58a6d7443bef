package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/k8s"
)

func (w *world) addPod(node string, selector ...string) *k8s.Pod {
	w.cluster.Pods = append(w.cluster.Pods, k8s.Pod{
		Namespace: "shop", Name: "web-1", Node: node, Owner: k8s.Owner{Kind: "Deployment", Name: "web"},
		Needs: k8s.Needs{NodeSelector: pairs(selector...)},
	})
	return &w.cluster.Pods[len(w.cluster.Pods)-1]
}

func tolerating(key string) []corev1.Toleration {
	return []corev1.Toleration{{Key: key, Operator: corev1.TolerationOpExists}}
}

func TestAPodMustHaveSomewhereToGo(t *testing.T) {
	t.Parallel()
	const rename = pools + `[{"name":"new","labels":"tier=batch"}]`
	for name, c := range map[string]struct {
		node, selector, change string
		stranded               bool
	}{
		"selects the pool's name":       {"old-0", "convox.io/nodepool=old", rename, true},
		"selects a label that moves":    {"old-0", "tier=batch", rename, false},
		"selects a label that goes":     {"old-0", "tier=batch", pools, true},
		"selects a machine":             {"old-0", "kubernetes.io/arch=amd64", pools, false},
		"selects a label of the group":  {"node-0-0", "team=platform", "node_type=m5.large", false},
		"selects a label of user data":  {"node-0-0", "from=bootstrap", "node_type=m5.large", false},
		"selects the old group by name": {"node-0-0", k8s.LabelNodeGroup + "=prod-us-east-2a-00123456789abcdef", "node_type=m5.large", true},
	} {
		t.Run(name, func(t *testing.T) {
			w := karpenterWorld(t, pools+`[{"name":"old","labels":"tier=batch"}]`)
			w.cluster.Nodes[0].Labels["from"] = "bootstrap"
			w.addPoolNodes("old", 1, "tier=batch", "convox.io/nodepool=old")
			w.addPod(c.node, c.selector).Tolerations = tolerating(systemTaint.Key)

			if blockers := w.set(c.change).Blockers; c.stranded {
				require.Contains(t, message(t, blockers, "pod_pinned"), "shop/web-1")
			} else {
				require.Empty(t, blockers)
			}
		})
	}
}

func TestThePlanReportsWhatWillAffectADrain(t *testing.T) {
	w := classicWorld(t)
	pod := w.addPod("node-1-0")
	pod.IgnoresCordon, pod.Annotations = true, pairs("karpenter.sh/do-not-disrupt=true")
	budget := k8s.DisruptionBudget{Namespace: "shop", Name: "web", Allowed: 1, Selects: func(map[string]string) bool { return true }}
	w.cluster.DisruptionBudgets = []k8s.DisruptionBudget{budget, budget}

	p := w.set("node_disk=30")

	require.Equal(t, []string{"pod_in_two_budgets"}, codes(p.Blockers))
	require.Equal(t, []string{"do_not_disrupt_evicted", "ignores_cordon"}, codes(p.Warnings))
}

func TestAPoolsNodeBelongsToNoGroup(t *testing.T) {
	w := karpenterWorld(t)
	w.addPoolNodes("workload", 2, k8s.LabelNodeGroup+"="+w.cluster.Groups[0].Name)
	require.Equal(t, 1, w.set("node_type=m5.large").Waves)
}
