package cloud

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

func TestKubeNodes(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		c := k8s.Node{Name: "c", Labels: map[string]string{k8s.LabelNodeGroup: "group-c"}, Taints: []k8s.Taint{{Key: "dedicated", Value: "build", Effect: "NoSchedule"}}}
		r.ok(r.sim.PutNode(c))
		requireNodes := func(selector string, want ...k8s.Node) {
			r.Helper()
			nodes, err := r.kube.Nodes(r.ctx, selector)
			r.ok(err)
			require.Equal(r, want, nodes)
		}
		a := k8s.Node{Name: "a", Ready: true, Labels: map[string]string{k8s.LabelNodeGroup: "group-a"}}
		b := k8s.Node{Name: "b", Ready: true, Labels: map[string]string{k8s.LabelNodeGroup: "group-b"}}
		requireNodes("", a, b, c)
		requireNodes(k8s.LabelNodeGroup+" in (group-a,group-c)", a, c)
		requireNodes(k8s.LabelNodePool)

		r.ok(r.kube.Cordon(r.ctx, "c", true))
		c.Ready, c.Taints = true, nil
		r.ok(r.sim.PutNode(c))
		c.Cordoned = true
		requireNodes("", a, b, c)
		r.ok(r.kube.Cordon(r.ctx, "c", false))
		c.Cordoned = false
		r.ok(r.sim.RemoveNode("a"))
		requireNodes("", b, c)

		r.fails(r.kube.Cordon(r.ctx, "a", true), NotFound, `nodes "a" not found`)
		r.fails(r.kube.Cordon(r.ctx, "", true), Refused, "name may not be empty")
		_, err := r.kube.Nodes(r.ctx, "a in b")
		r.fails(err, Refused, "unable to parse")
	})
}

func TestKubePods(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		onA := map[string]string{k8s.LabelNodeGroup: "group-a"}
		r.ok(r.sim.PutWorkload(kubesim.Workload{Kind: "DaemonSet", Name: "agent", NodeSelector: onA}))
		r.ok(r.sim.AddPod(kubesim.Pod{Name: "bare", Node: "b", EmptyDir: true}))
		r.ok(r.sim.PutWorkload(kubesim.Workload{Name: "crash", Replicas: 1, NodeSelector: onA, Container: k8s.Container{Image: kubesim.CrashingImage}}))
		r.ok(r.sim.PutWorkload(kubesim.Workload{Kind: "StatefulSet", Name: "db", Replicas: 1, NodeSelector: onA}))
		r.ok(r.sim.AddPod(kubesim.Pod{Name: "done", Node: "b", Job: "migrate", Finished: true}))
		r.ok(r.sim.AddPod(kubesim.Pod{Name: "mirror", Node: "b", Mirror: true}))
		r.ok(r.sim.PutWorkload(kubesim.Workload{Name: "picky-web", Replicas: 1, NodeSelector: map[string]string{"gpu": "true"}}))
		r.ok(r.sim.AddPod(kubesim.Pod{Namespace: "other", Name: "elsewhere", Node: "b"}))

		pods := r.pods()
		for i := range pods {
			require.NotEmpty(r, pods[i].UID)
			pods[i].Name = pods[i].Labels["app"]
			pods[i].Namespace, pods[i].UID, pods[i].Labels, pods[i].Annotations = "", "", nil, nil
			pods[i].Tolerations = nil // a real server adds some
		}
		require.Equal(r, []k8s.Pod{
			{Name: "agent", Node: "a", Ready: true, Needs: k8s.Needs{NodeSelector: onA}, Owner: k8s.Owner{Kind: "DaemonSet", Name: "agent"}},
			{Name: "bare", Node: "b", Ready: true, EmptyDir: true},
			{
				Name: "crash", Node: "a", Needs: k8s.Needs{NodeSelector: onA}, Owner: k8s.Owner{Kind: "Deployment", Name: "crash"},
				Waiting: "CrashLoopBackOff: back-off restarting failed container",
			},
			{Name: "db", Node: "a", Ready: true, Needs: k8s.Needs{NodeSelector: onA}, Owner: k8s.Owner{Kind: "StatefulSet", Name: "db"}},
			{Name: "done", Node: "b", Finished: true, Ends: true, Owner: k8s.Owner{Kind: "Job", Name: "migrate"}},
			{Name: "mirror", Node: "b", Ready: true, Mirror: true},
			{
				Name: "picky-web", Needs: k8s.Needs{NodeSelector: map[string]string{"gpu": "true"}}, Owner: k8s.Owner{Kind: "Deployment", Name: "picky-web"},
				Waiting: "Unschedulable: 0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector.",
			},
		}, pods)

		onB, err := r.kube.PodsOn(r.ctx, "b")
		r.ok(err)
		var ids []string
		for _, pod := range onB {
			ids = append(ids, pod.ID())
		}
		require.Equal(r, []string{"default/bare", "default/done", "default/mirror", "other/elsewhere"}, ids)
		require.Equal(r, []string{"default/bare", "other/elsewhere"}, r.sim.EvictablePods("b"))

		r.ok(r.sim.RemoveNode("b"))
		r.await("the removed node's pods are gone", func() bool { return len(r.pods()) == 4 })
	})
}

func TestKubeEvictionHonoursBudgets(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		r.ok(r.sim.PutWorkload(kubesim.Workload{Name: "web", Replicas: 2}))
		r.ok(r.sim.PutBudget(kubesim.Budget{Name: "web", MinAvailable: "100%"}))
		budgets, err := r.kube.DisruptionBudgets(r.ctx, "")
		r.ok(err)
		require.Len(r, budgets, 1)
		pods := r.pods()
		require.True(r, budgets[0].Covers("default", pods[0].Labels))
		require.False(r, budgets[0].Covers("default", map[string]string{"app": "db"}))
		budgets[0].Selects = nil
		require.Equal(r, k8s.DisruptionBudget{Namespace: "default", Name: "web", MinAvailable: "100%", ExpectedPods: 2}, budgets[0])
		r.fails(r.kube.Evict(r.ctx, pods[0]), Busy, "The disruption budget web needs 2 healthy pods and has 2 currently")

		r.ok(r.sim.PutBudget(kubesim.Budget{Name: "web", MaxUnavailable: "1"}))
		r.ok(r.sim.PutBudget(kubesim.Budget{Name: "second", Selector: map[string]string{"app": "web"}, MaxUnavailable: "1"}))
		r.fails(r.kube.Evict(r.ctx, pods[0]), Busy, "more than one PodDisruptionBudget")
		r.ok(r.sim.RemoveBudget("", "second"))

		r.sim.SetDelay(time.Hour)
		r.ok(r.kube.Evict(r.ctx, pods[0]))
		r.ok(r.kube.Evict(r.ctx, pods[0]))
		r.fails(r.kube.Evict(r.ctx, pods[1]), Busy, "disruption budget")
		require.True(r, slices.ContainsFunc(r.pods(), func(p k8s.Pod) bool { return p.UID == pods[0].UID && p.Deleting }))

		r.sim.SetDelay(0)
		r.await("the budget yields", func() bool { return r.kube.Evict(r.ctx, pods[1]) == nil })
		r.await("both pods are replaced", func() bool {
			now := r.pods()
			return len(now) == 2 && !slices.ContainsFunc(now, func(p k8s.Pod) bool { return !p.Ready || p.UID == pods[0].UID || p.UID == pods[1].UID })
		})
		r.ok(r.kube.Evict(r.ctx, pods[0]))
	})
}

func TestKubeEvictionSparesASuccessorOfTheSameName(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		r.ok(r.sim.PutWorkload(kubesim.Workload{Kind: "StatefulSet", Name: "db", Replicas: 1}))
		first := r.pods()[0]
		r.ok(r.sim.RemovePod("", first.Name))
		second := r.pods()[0]
		require.Equal(r, first.Name, second.Name)
		require.NotEqual(r, first.UID, second.UID)

		r.ok(r.kube.Evict(r.ctx, first))
		r.ok(r.sim.PutBudget(kubesim.Budget{Name: "db", MinAvailable: "1"}))
		r.ok(r.kube.Evict(r.ctx, first))
		require.Equal(r, []k8s.Pod{second}, r.pods())
	})
}

func TestKubeEvictedPodSaysWhyItHasNoNode(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		r.sim.SetPodsPerNode(1)
		r.ok(r.sim.PutNode(k8s.Node{Name: "c", Ready: true, Taints: []k8s.Taint{{Key: "dedicated", Value: "build", Effect: "NoSchedule"}}}))
		r.ok(r.sim.PutWorkload(kubesim.Workload{Name: "web", Replicas: 2}))
		pod := r.pods()[0]
		r.ok(r.kube.Cordon(r.ctx, pod.Node, true))
		r.ok(r.kube.Evict(r.ctx, pod))
		const why = "Unschedulable: 0/3 nodes are available: 1 Too many pods, 1 node(s) had untolerated taint {dedicated: build}, 1 node(s) were unschedulable."
		r.await("the replacement is Pending", func() bool { return slices.ContainsFunc(r.pods(), func(p k8s.Pod) bool { return p.Waiting == why }) })

		r.ok(r.kube.Cordon(r.ctx, pod.Node, false))
		r.await("it runs", func() bool {
			return !slices.ContainsFunc(r.pods(), func(p k8s.Pod) bool { return !p.Ready || p.Deleting })
		})
	})
}
