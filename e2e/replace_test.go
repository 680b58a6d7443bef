package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

// busyRack runs workloads on its system nodes.
var busyRack = sandbox.Spec{Workloads: true}

func TestReplacementCopiesEachGroup(t *testing.T) {
	t.Parallel()
	for name, noTemplates := range map[string]bool{"with templates": false, "without": true} {
		t.Run(name, func(t *testing.T) {
			s := onSandbox(t, sandbox.Spec{Workloads: true, Desired: 2, AuthMode: true, NoTemplates: noTemplates})
			old, templates := s.Groups(), s.Templates()
			plan := s.Plan("node_type=t4g.medium")
			require.Equal(t, []int{6, 6}, []int{plan.NodesReplaced, plan.Waves})
			_ = s.Refused(client.CodeConfirmationRequired, "node_type=t4g.medium")

			s.Change("node_type=t4g.medium")

			require.Len(t, s.Groups(), 3)
			for i, group := range s.Groups() {
				require.Equal(t, plan.Steps[i].Target, group.Name)
				require.Equal(t, []any{"t4g.medium", 20, "AL2023_ARM_64_STANDARD"}, []any{group.InstanceType(), group.DiskSize(), group.AMIType})
				require.Equal(t,
					[]any{old[i].Role, old[i].Subnets, old[i].Labels, old[i].Tags, old[i].Sizes},
					[]any{group.Role, group.Subnets, group.Labels, group.Tags, group.Sizes})
				if !noTemplates {
					want := templates[old[i].Template.Name]
					want["InstanceType"] = "t4g.medium"
					require.Equal(t, want, s.Templates()[group.Name])
				}
			}
			s.requireOrder("CreateNodegroup", "patch nodes", "pods/eviction", "DeleteNodegroup")

			s.Change("node_disk=40")
			require.Equal(t, 40, s.Groups()[0].DiskSize())
			for name := range templates {
				require.Contains(t, s.Templates(), name, "templates that rackd did not make stay")
			}
			s.requireSound()
		})
	}
}

func TestDrainWaitsForABudgetThatBlocksAndThenYields(t *testing.T) {
	onBothServers(t, busyRack, func(t *testing.T, s scene) {
		old := s.groupNames()
		require.NoError(t, s.Kube.PutBudget(kubesim.Budget{Namespace: "shop", Name: "web", MaxUnavailable: "0"}))
		require.NoError(t, s.Kube.AddPod(kubesim.Pod{Name: "static", Node: s.Nodes(old[0])[0], Mirror: true}))
		require.NoError(t, s.Kube.PutWorkload(kubesim.Workload{Name: "cache", Replicas: 1, EmptyDir: true}))
		require.Subset(t, racktest.Codes(s.Plan("node_disk=30").Warnings), []string{"empty_dir", "drain_held"})

		apply := s.Set("node_disk=30")
		s.awaitEvent(apply, "PodDisruptionBudget shop/web does not allow it")
		require.Regexp(t, `WARNING: the drain is stalled: pod shop/web-\S+ cannot be evicted`, s.env.Story(apply))
		require.Empty(t, s.Writes("DeleteNodegroup"))

		require.NoError(t, s.Kube.PutBudget(kubesim.Budget{Namespace: "shop", Name: "web", MaxUnavailable: "1"}))
		s.env.Expect(apply, client.StatusSucceeded)
		for _, write := range s.Writes("create pods/eviction") {
			require.NotRegexp(t, "static|aws-node|kube-proxy", write.Target)
		}
		s.requireSound()
	})
}

func TestAWaveWaitsUntilItsPodsRunAgain(t *testing.T) {
	// Three old nodes hold six pods, and the one new node has room for two.
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Zones: 1, Desired: 3})
	require.NoError(t, s.Kube.RemoveController())
	s.Kube.SetPodsPerNode(2)
	require.NoError(t, s.Kube.PutWorkload(kubesim.Workload{
		Name: "router", Replicas: 6, AvoidPools: true, Tolerations: []k8s.Toleration{{Key: "convox.io/system-node", Operator: "Exists"}},
	}))
	old := s.groupNames()
	require.Contains(t, racktest.Codes(s.Plan("node_type=t3.medium").Warnings), "fewer_nodes")

	apply := s.Set("node_type=t3.medium")
	s.awaitEvent(apply, "of Deployment default/router is Pending: Unschedulable: 0/")
	require.Len(t, s.Writes("create pods/eviction"), 4, "the third wave must not start")

	s.env.Cancel(apply)
	require.Contains(t, s.rolledBack(apply, rack.FailureCancelled), "is Pending")
	require.Equal(t, old, s.groupNames())
	require.NotContains(t, s.Params(), "node_type")
	require.NoError(t, s.Kube.InstallKarpenter(nil))
	s.requireSound()
}

func TestAFailedReplacementLeavesTheOldGroups(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault sandbox.Fault
		code  rack.FailureCode
	}{
		"create fails":    {sandbox.Fault{Kind: sandbox.CreateFails, Zone: "us-east-2b"}, rack.FailureUpdateFailed},
		"vCPU quota":      {sandbox.Fault{Kind: sandbox.VCPUQuota, Zone: "us-east-2c"}, rack.FailureQuota},
		"group quota":     {sandbox.Fault{Kind: sandbox.GroupQuota, Zone: "us-east-2a"}, rack.FailureQuota},
		"create denied":   {sandbox.Fault{Kind: sandbox.AccessDenied, Op: "CreateNodegroup"}, rack.FailureAccessDenied},
		"eviction denied": {sandbox.Fault{Kind: sandbox.AccessDenied, Op: "create pods/eviction", Times: 1}, rack.FailureAccessDenied},
	} {
		t.Run(name, func(t *testing.T) {
			s := onSandbox(t, busyRack)
			old := s.groupNames()
			s.Inject(c.fault)

			s.rolledBack(s.Set("node_disk=30"), c.code)

			require.Equal(t, old, s.groupNames())
			require.Empty(t, s.Params())
			s.requireSound()
		})
	}
}

func TestTheDeadlineEndsAStalledDrain(t *testing.T) {
	s := onSandbox(t, busyRack)
	old := s.groupNames()
	require.NoError(t, s.Kube.PutBudget(kubesim.Budget{Namespace: "shop", Name: "web", MaxUnavailable: "0"}))

	s.rolledBack(s.Set("node_disk=30", "terraform_update_timeout=3s"), rack.FailureDeadline)

	require.Equal(t, old, s.groupNames())
	s.requireSound()
}

func TestReplacementBlockersComeBeforeAnyWrite(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Build: true, BuildType: "c5.large"})
	require.Contains(t, s.blocked("node_type=t3.larg"), "t3.larg does not exist in us-east-2")
	require.Contains(t, s.blocked("node_type=t4g.large"), "c5.large is amd64")

	require.NoError(t, s.Kube.AddPod(kubesim.Pod{Name: "debug"}))
	require.Contains(t, s.blocked("node_disk=30"), "no controller: default/debug")
}

func TestAFailedDeletionNeedsAttentionAndReconcileFinishes(t *testing.T) {
	s := onSandbox(t, busyRack)
	old := s.groupNames()
	reached, proceed := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(reached) })
	s.env.Cloud.AddHook(sandbox.Hook{Before: func(call sandbox.Call) {
		if call.Op == "DeleteNodegroup" {
			arrive()
			<-proceed
		}
	}})
	allow := s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "DeleteNodegroup", Group: old[1]})

	apply, queued := s.Set("node_disk=30"), s.Set("node_max_unavailable_percentage=50")
	<-reached
	refusal := s.env.Do(http.MethodPost, "/v1/applies/"+apply.ID+"/cancel", "")
	close(proceed)
	require.Equal(t, http.StatusConflict, refusal.Status)

	apply = s.env.Expect(apply, client.StatusNeedsAttention)
	require.Regexp(t, "^the new values stand; cause: .*; left unfinished: .*"+old[1], apply.Error.Message)
	require.Contains(t, s.env.Story(apply), "not finished: delete node group "+old[1])
	s.env.Expect(queued, client.StatusRejected)
	require.Equal(t, client.Values{"node_disk": "30"}, s.Params())
	require.Contains(t, s.Info().RetiringGroups, old[1])

	allow()
	s.env.Expect(s.Reconcile(), client.StatusSucceeded)
	require.Len(t, s.Groups(), 3)
	require.Empty(t, s.Info().RetiringGroups)
	require.EqualValues(t, rack.RackRunning, s.Info().Status)
	s.requireSound()
}

func TestAFailedUndoKeepsTheNewNodesUntilReconcile(t *testing.T) {
	s := onSandbox(t, busyRack)
	old := s.groupNames()
	require.NoError(t, s.Kube.PutBudget(kubesim.Budget{Namespace: "shop", Name: "web", MaxUnavailable: "0"}))
	apply := s.Set("node_disk=30")
	s.awaitEvent(apply, "the drain is stalled")
	allow := s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "patch nodes"})

	s.env.Cancel(apply)

	require.EqualValues(t, rack.FailureUndoFailed, s.env.Expect(apply, client.StatusNeedsAttention).Error.Code)
	require.Empty(t, s.Params())
	require.Len(t, s.Groups(), 6)

	allow()
	s.env.Expect(s.Reconcile(), client.StatusSucceeded)
	require.Equal(t, old, s.groupNames())
	s.requireSound()
}

func TestBuildGroupLifecycle(t *testing.T) {
	s := onSandbox(t, busyRack)
	build := func() rack.NodeGroup {
		i := slices.IndexFunc(s.Groups(), func(group rack.NodeGroup) bool { return strings.Contains(group.Name, "-build-") })
		require.GreaterOrEqual(t, i, 0)
		return s.Groups()[i]
	}

	s.Change("build_node_enabled=true")
	require.Equal(t, rack.Sizes{Max: 100}, build().Sizes)
	require.Equal(t, raiseNotices(2, build()), s.env.Notices(s.Change("build_node_min_count=2")))

	system := s.groupNames()[1:]
	s.Change("build_node_type=c5.large")
	require.Equal(t, "c5.large 2", build().InstanceType()+" "+strconv.Itoa(len(s.Nodes(build().Name))))
	require.Equal(t, system, s.groupNames()[1:])

	_ = s.Refused(client.CodeConfirmationRequired, "build_node_enabled=false")
	s.Change("build_node_enabled=false")
	require.Equal(t, system, s.groupNames())
	s.requireSound()
}

func TestAWorkloadThatIgnoresCordonsEndsTheDrain(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Zones: 1})
	old := s.groupNames()
	require.NoError(t, s.Kube.PutWorkload(kubesim.Workload{Name: "agent", Replicas: 4, Tolerations: []k8s.Toleration{{Operator: "Exists"}}}))
	require.Contains(t, racktest.Codes(s.Plan("node_disk=30").Warnings), "ignores_cordon")

	ended := s.env.Wait(s.Set("node_disk=30"))

	require.Contains(t, ended.Error.Message, "pods keep landing on drained nodes, such as default/agent-")
	require.Subset(t, s.groupNames(), old)
	require.NotContains(t, s.Params(), "node_disk")
}
