package steps

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

func TestAWaveThatBudgetsHoldMakesFewCalls(t *testing.T) {
	const nodes, services, polls = 90, 30, 60
	r := newRig(t, sandbox.Options{}, sandbox.Spec{Desired: nodes})
	group, kube := r.cluster.Groups()[0].Name, r.cluster.Kube
	namespaceOf := func(service int) string { return fmt.Sprint("app-", service%3) }
	for i := range services {
		name := fmt.Sprint("web-", i)
		require.NoError(t, kube.PutWorkload(kubesim.Workload{Namespace: namespaceOf(i), Name: name, Replicas: nodes / services}))
		require.NoError(t, kube.PutBudget(kubesim.Budget{Namespace: namespaceOf(i), Name: name, MaxUnavailable: "0"}))
	}
	require.NoError(t, kube.PutNode(k8s.Node{Name: "spare", Ready: true}))
	r.start(group, DrainNodes{Drain: Drain{Groups: []string{group}, Percent: 100}})
	for r.step.Detail == "" {
		_, err := r.turn(Advance)
		require.NoError(t, err)
	}
	require.Contains(t, r.step.Detail, "PodDisruptionBudget app-")

	r.box.ResetLog()
	for range polls {
		over, err := r.turn(Advance)
		require.NoError(t, err)
		require.False(t, over)
	}

	calls := 0
	for _, n := range r.box.Calls() {
		calls += n
	}
	require.LessOrEqual(t, calls, 2*polls, "%v", r.box.Calls())
}

func TestAWaveFindsPodsThatLandInOtherNamespaces(t *testing.T) {
	r := newRig(t, sandbox.Options{}, sandbox.Spec{})
	group, kube := r.cluster.Groups()[0].Name, r.cluster.Kube
	node := r.cluster.Nodes(group)[0]
	require.NoError(t, kube.PutWorkload(kubesim.Workload{Name: "web", Replicas: 1}))
	require.NoError(t, kube.PutBudget(kubesim.Budget{Name: "web", MaxUnavailable: "0"}))
	r.start(group, DrainNodes{Drain: Drain{Groups: []string{group}, Percent: 100}})
	turnUntil := func(detail string) {
		for range 10_000 {
			over, err := r.turn(Advance)
			require.NoError(t, err)
			require.False(t, over)
			if r.step.Detail == detail {
				return
			}
		}
		t.Fatalf("the drain says: %s", r.step.Detail)
	}
	turnUntil("pod " + kube.EvictablePods(node)[0] + " cannot be evicted from node " + node + ": PodDisruptionBudget default/web does not allow it")

	require.NoError(t, kube.AddPod(kubesim.Pod{Namespace: "other", Name: "late", Node: node}))
	require.NoError(t, kube.RemoveWorkload(kubesim.Workload{Name: "web"}))

	turnUntil("pod other/late on node " + node + " has no controller, so rackd waits for it to finish or be deleted")
}
