package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

func targets(p plan.Plan, kind rack.StepKind) []string {
	var names []string
	for _, step := range p.Steps {
		if step.Kind == kind {
			names = append(names, step.Target)
		}
	}
	return names
}

func TestTheOnlyGroupOfAZoneStaysThoughItIsRetiring(t *testing.T) {
	w := karpenterWorld(t, "build_node_enabled=true")
	w.rack.Retiring = []string{w.cluster.Groups[0].Name, w.cluster.Groups[3].Name}

	require.Empty(t, plan.Drift(w.rack, w.cluster).Differences)
	require.Empty(t, w.reconcile().Steps)
	raise := w.set(perZone + "=2")
	require.Len(t, raise.Steps, 3)
	require.Empty(t, raise.Blockers)
	require.Empty(t, raise.Warnings)
}

func TestARetiringBuildGroupGoesOnceTheRackWantsNone(t *testing.T) {
	w := classicWorld(t, "build_node_enabled=true")
	w.rack.Values, w.rack.Retiring = rack.Values{}, []string{w.cluster.Groups[3].Name}

	require.Equal(t, w.rack.Retiring, targets(w.reconcile(), steps.DeleteGroup{}.Kind()))
}

func TestABrokenSurvivorIsReplaced(t *testing.T) {
	w := classicWorld(t)
	w.cluster.Groups[1].Status, w.rack.Retiring = rack.GroupCreateFailed, []string{w.cluster.Groups[1].Name}

	p := w.reconcile()

	require.Empty(t, p.Blockers)
	require.Equal(t, w.rack.Retiring[0], specOf[steps.CreateGroup](t, p.Steps[0]).Replaces)
	require.Equal(t, []string{"replaces_nodes"}, riskCodes(p.Risks))
	require.Equal(t, "status", plan.Drift(w.rack, w.cluster).Differences[0].Field)
}

func TestOfTwoGroupsInAZoneTheOneThatWorksStays(t *testing.T) {
	const retiring = "prod-us-east-2a-0ffffffffffffffff"
	for name, c := range map[string]struct {
		harm     func(*world) // the successor, which has the first two nodes
		survives bool
	}{
		"the successor works":      {func(*world) {}, false},
		"it is tainted by a drain": {func(w *world) { w.cluster.Nodes[0].Taints = []k8s.Taint{k8s.DrainTaint} }, false},
		"it failed to create":      {func(w *world) { w.cluster.Groups[0].Status = rack.GroupCreateFailed }, true},
		"it is being deleted":      {func(w *world) { w.cluster.Groups[0].Status = rack.GroupDeleting }, true},
		"it lacks a Ready node":    {func(w *world) { w.cluster.Nodes[0].Ready = false }, true},
		"it was scaled to zero":    {func(w *world) { w.run(0, 0) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := karpenterWorld(t, perZone+"=2")
			survivor := w.newGroup(retiring, "t3.small", 2)
			survivor.Labels, survivor.Taints = w.cluster.Groups[0].Labels, w.cluster.Groups[0].Taints
			w.add(survivor)
			w.rack.Retiring = []string{retiring}
			c.harm(w)

			goes := retiring
			if c.survives {
				goes = w.cluster.Groups[0].Name
			}
			require.Equal(t, []string{goes}, targets(w.reconcile(), steps.DeleteGroup{}.Kind()))
			require.Contains(t, message(t, w.set(perZone+"=3").Warnings, "spare_group"), goes)
		})
	}
}

func TestNodesThatADrainMarkedBlockARaiseButNoReconcile(t *testing.T) {
	w := karpenterWorld(t, perZone+"=2")
	w.cluster.Nodes[0].Taints = []k8s.Taint{k8s.DrainTaint}
	w.cluster.Nodes[1].Cordoned, w.cluster.Nodes[1].CordonedByUs = true, true
	w.cluster.Groups[0].Sizes.Min = 1

	require.Contains(t, message(t, w.set(perZone+"=3").Blockers, "nodes_cordoned"), "node-0-0, node-0-1; reconcile the rack to free them")
	require.Empty(t, w.reconcile().Blockers)

	w.cluster.Nodes[1].CordonedByUs = false
	require.Contains(t, message(t, w.set(perZone+"=3").Blockers, "nodes_cordoned"), "and uncordon or terminate the others")
	require.Contains(t, message(t, w.reconcile().Blockers, "nodes_cordoned"), "cordoned: node-0-1; uncordon")
}

func TestAPlanThatCanDrainReadsWhatTheDrainIsJudgedBy(t *testing.T) {
	w := karpenterWorld(t, "build_node_enabled=true")
	for _, word := range []string{"karpenter_enabled=false", "build_node_enabled=false", "node_disk=30"} {
		in := w.input(setting(word))
		in.Preview = false
		scope := plan.Scope(in)
		require.True(t, scope.Workloads && scope.InstanceTypes && scope.Templates && scope.Karpenter, word)
	}
}
