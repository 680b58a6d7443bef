package plan_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// queued accepts confirmed changes, of which the first has started and has no steps yet.
func (w *world) queued(first rack.Request, waiting ...rack.Request) plan.Queue {
	first.Confirm = true
	in := w.input(first)
	queue := plan.Queue{Rack: w.rack, Live: &rack.Apply{ID: "live", Request: first, Status: rack.StatusRunning, Changes: w.rack.Diff(in.After)}}
	if first.Trim { // it is planned before it is accepted
		queue.Live.Risks = w.plan(first).Risks
	}
	queue.Rack.Settings = in.After
	for _, request := range waiting {
		request.Confirm = true
		resolved, err := plan.Resolve(plan.AfterQueue(queue.Rack, queue.Waiting), request)
		require.NoError(w.t, err)
		queue.Waiting = append(queue.Waiting, rack.Apply{ID: "waiting", Request: request, Changes: resolved.Changes, Risks: resolved.Risks})
	}
	return queue
}

func (w *world) inputBehind(queue plan.Queue, request rack.Request) plan.Input {
	return (&world{t: w.t, rack: plan.AfterQueue(queue.Rack, queue.Waiting)}).input(request)
}

// behind also requires that planning leaves its input as it was.
func (w *world) behind(queue plan.Queue, request rack.Request) plan.Plan {
	w.t.Helper()
	state := func() string {
		c := w.cluster
		text, err := json.Marshal([]any{queue, c.Groups, c.Nodes, c.Pods, c.Objects, c.Controller, c.Autoscaler})
		require.NoError(w.t, err)
		return string(text)
	}
	before := state()
	planned, _ := queue.Build(w.inputBehind(queue, request), w.cluster)
	require.JSONEq(w.t, before, state())
	return planned
}

func (w *world) runWorker(node, cpu string) {
	w.cluster.Pods = append(w.cluster.Pods, k8s.Pod{
		Namespace: "shop", Name: "worker-1", Node: node, Ready: true, EmptyDir: true, Owner: k8s.Owner{Kind: "Deployment", Name: "worker"},
		Needs: k8s.Needs{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
	})
}

func TestALiveApplyWithoutStepsIsPlannedFirst(t *testing.T) {
	w := karpenterWorld(t)
	queue := w.queued(setting("node_disk=40", perZone+"=2", `karpenter_node_overlays_config=[{"name":"cheap","priceAdjustment":"-10%","requirements":[{"key":"kubernetes.io/arch","operator":"In","values":["amd64"]}]}]`))
	require.Empty(t, w.behind(queue, rack.Request{Kind: rack.KindReconcile}).Steps)

	p := w.behind(queue, setting("node_disk=50"))
	require.Empty(t, p.Blockers)
	require.Equal(t, 6, p.NodesReplaced)
	require.Zero(t, p.NodesAdded)
}

func TestPodsAreJudgedWhereTheQueueWillPutThem(t *testing.T) {
	w := classicWorld(t, "node_type=m5.2xlarge")
	w.runWorker("node-0-0", "6")
	queue := w.queued(setting("node_disk=40"), setting("node_disk=50"))
	require.Empty(t, w.behind(queue, setting("node_disk=60")).Blockers)
	require.Contains(t, message(t, w.behind(queue, setting("node_type=m5.large")).Blockers, "pod_no_room"), "shop/worker-1")
}

func TestPodsFollowTheQueueFromPoolsToGroups(t *testing.T) {
	w := karpenterWorld(t, "node_type=m5.large")
	w.addPoolNodes("workload", 1)
	w.runWorker("workload-0", "1")
	require.NotContains(t, codes(w.set("node_type=m5.xlarge").Warnings), "empty_dir")
	require.Contains(t, codes(w.behind(w.queued(setting("karpenter_enabled=false")), setting("node_type=m5.xlarge")).Warnings), "empty_dir")
}

func TestPodsFollowTheQueueFromGroupsToPools(t *testing.T) {
	w := karpenterWorld(t, "node_type=m5.large")
	w.runWorker("node-0-0", "6")
	queue := w.queued(setting("node_disk=40"))
	require.NotContains(t, codes(w.behind(queue, setting("node_disk=50")).Warnings), "empty_dir", "it does not tolerate the new system nodes")
	require.Contains(t, codes(w.behind(queue, setting("karpenter_enabled=false")).Blockers), "pod_no_room")
}

func TestARollbackAheadLeavesTheOldValuesAndTheRaisedSize(t *testing.T) {
	w := karpenterWorld(t)
	raise := setting(perZone + "=4")
	queue := w.queued(raise)
	queue.Live.Steps, queue.Live.CancelRequested = w.plan(raise).Steps, true
	for i, step := range queue.Live.Steps {
		want := specOf[steps.UpdateGroup](t, step).Want
		state, err := json.Marshal(steps.UpdateState{Restore: w.cluster.Groups[i].Inverse(want), Raised: true})
		require.NoError(t, err)
		queue.Live.Steps[i].State = state
		queue.Live.Steps[i].Status, queue.Live.Steps[i].Journal = rack.StepRunning, rack.Journal{Intended: true, Sent: true}
		w.cluster.Groups[i] = w.cluster.Groups[i].Updated(want)
	}
	require.Empty(t, w.behind(queue, rack.Request{Kind: rack.KindReconcile}).Steps)

	p := w.behind(queue, setting(perZone+"=5"))
	require.Equal(t, []rack.Change{{Param: perZone, New: new("5")}}, p.Changes)
	require.Equal(t, 3, p.NodesAdded)
	require.Contains(t, p.Steps[0].Diff, rack.FieldDiff{Path: "min_size", Old: "1", New: "5"})
}

func TestAPlanHasTheRisksThatAcceptanceWillAskFor(t *testing.T) {
	w := classicWorld(t)
	queue := w.queued(setting("node_type=t4g.nonesuch"))
	p := w.behind(queue, setting("node_type=m5.large"))
	require.Contains(t, message(t, p.Warnings, "apply_ahead_will_fail"), "t4g.nonesuch")
	require.Nil(t, p.Changes[0].Old)
	require.Equal(t, []string{"architecture_change"}, riskCodes(p.Risks))
}

func TestTheScopeBehindAQueueCoversEveryPlan(t *testing.T) {
	w := karpenterWorld(t)
	queue := w.queued(setting("node_type=m5.large"), setting("karpenter_interruption_queue_enable=true"))
	in := w.inputBehind(queue, setting(perZone+"=2"))
	scope := queue.Scope(in)
	require.True(t, scope.Workloads && scope.GroupQuota && scope.Queue, "%+v", scope)
	_, needed := queue.Build(in, w.cluster)
	require.Equal(t, scope, needed)

	require.Zero(t, queue.Scope(w.inputBehind(queue, setting("terraform_update_timeout=1h"))), "that has no effect on the cluster")
}
