package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

const evictPod = "create pods/eviction"

// withSettings is onSandbox for a server with other settings.
func withSettings(t *testing.T, spec sandbox.Spec, settings ...string) scene {
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings(settings...))
	return scene{env.AddRack(spec), t, env}
}

func (s scene) nodes(keep func(k8s.Node) bool) []k8s.Node {
	nodes, err := s.Kube.Nodes()
	assert.NoError(s.t, err)
	return slices.DeleteFunc(nodes, func(node k8s.Node) bool { return !keep(node) })
}

// podsOf lists the pods of a workload that are not on their way out.
func (s scene) podsOf(name string) []k8s.Pod {
	pods, err := s.Kube.Pods()
	assert.NoError(s.t, err)
	return slices.DeleteFunc(pods, func(pod k8s.Pod) bool { return pod.Owner.Name != name || pod.Deleting })
}

func (s scene) readyPods(name string) int {
	return len(slices.DeleteFunc(s.podsOf(name), func(pod k8s.Pod) bool { return !pod.Ready }))
}

// run starts a Deployment and waits for its pods.
func (s scene) run(workload kubesim.Workload) {
	require.NoError(s.t, s.Kube.PutWorkload(workload))
	racktest.Until(s.t, workload.Name+" to run", func() bool { return s.readyPods(workload.Name) == workload.Replicas })
}

// afterEach calls check after each such call of rackd's, one at a time.
func (s scene) afterEach(op string, check func(sandbox.Call)) {
	var mu sync.Mutex
	s.t.Cleanup(s.env.Cloud.AddHook(sandbox.Hook{After: func(call sandbox.Call) {
		if call.Op == op {
			mu.Lock()
			defer mu.Unlock()
			check(call)
		}
	}}))
}

// holdDrain starts a replacement, and returns once a budget holds its first wave.
func (s scene) holdDrain() client.Apply {
	require.NoError(s.t, s.Kube.PutBudget(kubesim.Budget{Namespace: "shop", Name: "web", MaxUnavailable: "0"}))
	apply := s.Set("node_disk=30")
	s.awaitEvent(apply, "PodDisruptionBudget shop/web does not allow it")
	return apply
}

func (s scene) releaseDrain() {
	require.NoError(s.t, s.Kube.PutBudget(kubesim.Budget{Namespace: "shop", Name: "web", MaxUnavailable: "1"}))
}

func TestADrainTaintsEveryNodeAndCordonsOneZone(t *testing.T) {
	onBothServers(t, sandbox.Spec{Desired: 2}, func(t *testing.T, s scene) {
		old := s.groupNames()
		s.Change("node_max_unavailable_percentage=100")
		s.run(kubesim.Workload{Namespace: "shop", Name: "web", Replicas: 6})
		apply := s.holdDrain()

		for _, node := range s.nodes(func(node k8s.Node) bool { return slices.Contains(old, node.Group()) }) {
			inWave := node.Zone() == "us-east-2a"
			_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
			require.Contains(t, node.Taints, k8s.DrainTaint)
			require.Equal(t, []bool{inWave, inWave, inWave}, []bool{node.Cordoned, node.CordonedByUs, excluded}, node.Name)
		}
		s.releaseDrain()
		s.env.Expect(apply, client.StatusSucceeded)
		s.requireSound()
	})
}

func TestAWorkloadKeepsAReadyPodThroughADrainAndItsUndo(t *testing.T) {
	t.Parallel()
	for name, zones := range map[string]int{"a replica in each zone": 3, "every replica on one node": 1} {
		t.Run(name, func(t *testing.T) {
			s := onSandbox(t, sandbox.Spec{Zones: zones})
			s.run(kubesim.Workload{Name: "api", Replicas: 3})
			// The last wave waits for this pod, so that there is something to undo.
			last := s.Nodes(s.groupNames()[zones-1])[0]
			s.Kube.SetDelay(100 * time.Millisecond)
			s.afterEach(evictPod, func(call sandbox.Call) { assert.Positive(t, s.readyPods("api"), "after evicting %s", call.Target) })
			release := s.HoldJoins()
			apply := s.Set("node_disk=30")
			s.awaitEvent(apply, "create node group")
			require.NoError(t, s.Kube.AddPod(kubesim.Pod{Name: "build", Node: last}))
			release()
			racktest.Until(t, "every replica to move", func() bool { return len(s.Writes(evictPod)) == 3 && s.readyPods("api") == 3 })
			s.awaitEvent(apply, "pod default/build on node "+last+" has no controller")

			s.env.Cancel(apply)

			s.rolledBack(apply, rack.FailureCancelled)
			require.Len(t, s.Writes(evictPod), 6)
			require.NotContains(t, s.env.Story(apply), "stalled")
			s.requireSound()
		})
	}
}

func TestAReconcileFreesExactlyTheNodesThatRackdMarked(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	s.Change(poolsParam + `=[{"name":"old","labels":"tier=batch"}]`)
	s.runBatchPods()
	require.NoError(t, s.Kube.PutBudget(kubesim.Budget{Name: "jobs", MaxUnavailable: "0"}))
	theirs := s.nodes(func(node k8s.Node) bool { return node.Group() != "" })[0]
	theirs.Cordoned = true
	require.NoError(t, s.Kube.PutNode(theirs))
	apply := s.SetConfirmed(poolsParam + `=[{"name":"new","labels":"tier=batch"}]`)
	s.awaitEvent(apply, "the drain is stalled")
	allow := s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "patch nodes"})
	s.env.Cancel(apply)
	s.env.Expect(apply, client.StatusNeedsAttention)
	require.True(t, slices.ContainsFunc(s.Drift().Differences, func(d client.Difference) bool { return d.Field == "draining" }))

	allow()
	s.env.Expect(s.Reconcile(), client.StatusSucceeded)

	closed := s.nodes(k8s.Node.Closed)
	require.Len(t, closed, 1)
	require.Equal(t, theirs.Name, closed[0].Name)
	require.Empty(t, s.Drift().Differences)
}

func TestARollbackKeepsSomeoneElsesCordon(t *testing.T) {
	s := onSandbox(t, busyRack)
	theirs := s.nodes(func(node k8s.Node) bool { return node.Zone() == "us-east-2a" })[0]
	require.NoError(t, s.Kube.PutNode(k8s.Node{Name: theirs.Name, Labels: theirs.Labels, Ready: true, Cordoned: true}))
	apply := s.holdDrain()

	s.env.Cancel(apply)
	s.releaseDrain()

	s.rolledBack(apply, rack.FailureCancelled)
	closed := s.nodes(k8s.Node.Closed)
	require.Len(t, closed, 1)
	require.Equal(t, []any{theirs.Name, false}, []any{closed[0].Name, closed[0].Marked()})
}

func TestDeletionWaitsOnceForLoadBalancers(t *testing.T) {
	const wait = 5 * time.Second
	s := withSettings(t, busyRack, racktest.LoadBalancerWait+"="+wait.String())
	require.NoError(t, s.Kube.AddLoadBalancer("router"))
	groupOf := map[string]string{}
	for _, node := range s.nodes(func(k8s.Node) bool { return true }) {
		groupOf[node.Name] = node.Group()
	}
	s.Change("node_disk=30")

	var lastWave time.Time
	lastWaveOf := map[string]time.Time{}
	for _, mark := range s.Writes("patch nodes") {
		var patch struct{ Metadata metav1.ObjectMeta }
		require.NoError(t, json.Unmarshal([]byte(mark.Body), &patch))
		if began, err := time.Parse(time.RFC3339, patch.Metadata.Annotations[k8s.AnnotationWaveStarted]); err == nil {
			require.Contains(t, patch.Metadata.Labels, corev1.LabelNodeExcludeBalancers)
			require.WithinDuration(t, mark.Time, began, wait)
			lastWave, lastWaveOf[groupOf[mark.Target]] = began, began
		}
	}
	deletions := s.Writes("DeleteNodegroup")
	require.Len(t, deletions, 3)
	for _, deletion := range deletions {
		require.Contains(t, lastWaveOf, deletion.Target)
		require.GreaterOrEqual(t, deletion.Time.Sub(lastWaveOf[deletion.Target]), wait)
		require.Less(t, deletion.Time.Sub(lastWave), 2*wait, "the groups' waits do not add up")
	}
	s.requireSound()
}

func TestWithoutTheRightToListServicesADrainWarnsAndWaits(t *testing.T) {
	s := withSettings(t, busyRack, racktest.LoadBalancerWait+"=1h")
	s.Change("node_disk=30") // it has no load balancer, and so does not wait

	s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "list services"})
	require.Contains(t, racktest.Codes(s.Plan("node_disk=40").Warnings), "load_balancers_unknown")
	apply := s.Set("node_disk=40")
	racktest.Until(t, "the wait for load balancers", func() bool {
		return slices.ContainsFunc(s.env.Refresh(apply).Steps, func(step client.Step) bool { return strings.Contains(step.Detail, "load balancers") })
	})
}

func TestARetiringGroupIsCappedAgainstTheAutoscaler(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Workloads: true, Autoscaler: true, Desired: 2})
	old := s.groupNames()
	// EKS's desired size lags behind the nodes of the first group.
	require.NoError(t, s.Kube.PutNode(k8s.Node{Name: "third", Ready: true, Labels: s.nodes(func(node k8s.Node) bool { return node.Group() == old[0] })[0].Labels}))
	apply := s.holdDrain()

	var limits []int
	for _, name := range old {
		group, _ := s.Group(name)
		limits = append(limits, group.Sizes.Max)
	}
	require.Equal(t, []int{3, 2, 2}, limits)
	require.Error(t, s.Scale(old[1], 3))
	s.requireOrder(updateGroup+" "+old[0], "patch nodes")

	s.env.Cancel(apply)
	s.releaseDrain()
	s.rolledBack(apply, rack.FailureCancelled)
	require.Equal(t, inEachZone(1, 2, 100), s.Sizes())
	s.requireSound()
}

func TestAGroupThatCannotBeCappedIsReplacedAllTheSame(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Workloads: true, Autoscaler: true})
	s.Inject(sandbox.Fault{Kind: sandbox.UpdateFails})
	require.Contains(t, s.env.Story(s.Change("node_disk=30")), "WARNING: an autoscaler may grow node group")
	s.requireSound()
}

func TestARaiseSendsNoDesiredSizeBelowTheNodesThatRun(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Zones: 1})
	labels := s.nodes(func(node k8s.Node) bool { return node.Group() != "" })[0].Labels
	for _, name := range []string{"second", "third", "fourth"} {
		require.NoError(t, s.Kube.PutNode(k8s.Node{Name: name, Ready: true, Labels: labels}))
	}
	s.Change(perZone(2))
	require.Equal(t, []rack.Sizes{{Min: 2, Desired: 4, Max: 100}}, s.Sizes())
}

func TestAReplacementPodWithNoNodeRollsTheApplyBack(t *testing.T) {
	s := withSettings(t, sandbox.Spec{Zones: 1}, racktest.UnschedulableWait+"=2s")
	old := s.groupNames()
	s.run(kubesim.Workload{Name: "web", Replicas: 4})
	// The new node turns out to have room for two.
	s.afterEach("CreateNodegroup", func(sandbox.Call) { s.Kube.SetPodsPerNode(2) })
	apply := s.Set("node_disk=30")
	s.awaitEvent(apply, "rolled back: node_disk")
	s.Kube.SetPodsPerNode(10)

	require.Regexp(t, `found no node in .*: pod default/web-\S+ of Deployment default/web is Pending: .*Too many pods`, s.rolledBack(apply, rack.FailureUnschedulable))
	require.Equal(t, old, s.groupNames())
	require.Equal(t, 4, s.readyPods("web"))
	s.requireSound()
}

func TestANodeOnItsWayIsNoStall(t *testing.T) {
	s := withSettings(t, sandbox.Spec{Zones: 1}, racktest.UnschedulableWait+"=6s")
	s.run(kubesim.Workload{Name: "web", Replicas: 4})
	var release func()
	var grown time.Time
	// As the first pod is evicted, an autoscaler asks for a second new node, which is slow to boot.
	s.afterEach(evictPod, func(sandbox.Call) {
		if release == nil {
			s.Kube.SetPodsPerNode(2)
			release = s.HoldJoins()
			assert.NoError(t, s.Scale(s.Writes("CreateNodegroup")[0].Target, 2))
			grown = time.Now()
			time.AfterFunc(7*time.Second, release)
		}
	})

	apply := s.Change("node_disk=30")

	require.Greater(t, apply.FinishedAt.Sub(grown), 7*time.Second)
	require.NotContains(t, s.env.Story(apply), "stalled")
}

func TestAnUndoWhosePodsHaveNowhereToGoGivesTheNodesBack(t *testing.T) {
	s := withSettings(t, karpenterRack, racktest.UnschedulableWait+"=1s")
	s.HoldJoins()
	apply := s.Set(poolsParam+`=[{"name":"batch","labels":"tier=batch"}]`, perZone(2))
	s.awaitEvent(apply, "raising node group")
	s.runBatchPods()
	s.afterEach(evictPod, func(sandbox.Call) { assert.Positive(t, s.readyPods("jobs")) })

	s.env.Cancel(apply)

	require.Contains(t, s.env.Expect(apply, client.StatusNeedsAttention).Error.Message, "an evicted pod has found no node")
	racktest.Until(t, "the pods to run again", func() bool { return s.readyPods("jobs") == 2 })
	require.Empty(t, s.nodes(k8s.Node.Closed))
}

func TestAHeldEvictionBacksOff(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Zones: 1})
	s.run(kubesim.Workload{Namespace: "shop", Name: "web", Replicas: 8})
	apply := s.holdDrain()
	racktest.Until(t, "seven attempts", func() bool { return len(s.Writes(evictPod)) >= 7 })

	// One pod is tried at each turn, and by now those are 15 polls apart.
	attempts := s.Writes(evictPod)
	require.Greater(t, attempts[6].Time.Sub(attempts[5].Time), 10*50*time.Millisecond)
	s.releaseDrain()
	s.env.Expect(apply, client.StatusSucceeded)
}
