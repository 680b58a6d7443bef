package e2e

import (
	"net/http"
	"slices"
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

const terminateInstance = "TerminateInstanceInAutoScalingGroup"

func (s scene) startTrim() client.Apply {
	s.t.Helper()
	return racktest.Decode[client.Apply](s.env.Do(http.MethodPost, s.Path("/trim"), `{"confirm":true}`), http.StatusAccepted)
}

func (s scene) setAndTrim(params ...string) client.Apply {
	s.t.Helper()
	return s.Submit(client.SetParamsRequest{Params: racktest.Values(params...), Trim: true, Confirm: true})
}

// requireTrimmed requires that so many instances were terminated, each once and with no pod on it.
func (s scene) requireTrimmed(nodes int) {
	s.t.Helper()
	var instances []string
	for _, write := range s.Writes(terminateInstance) {
		if write.Effective {
			require.Empty(s.t, write.Pods, write.Node)
			require.NotContains(s.t, instances, write.Instance)
			instances = append(instances, write.Instance)
		}
	}
	require.Len(s.t, instances, nodes)
	s.requireSound()
}

// pinPods runs a pod that no eviction may take on each node of a group.
func (s scene) pinPods(group string) {
	require.NoError(s.t, s.Kube.PutWorkload(kubesim.Workload{
		Name: "pinned", Replicas: len(s.Nodes(group)), NodeSelector: map[string]string{k8s.LabelNodeGroup: group}, Tolerations: []k8s.Toleration{{Key: "convox.io/system-node", Operator: "Exists"}},
	}))
	require.NoError(s.t, s.Kube.PutBudget(kubesim.Budget{Name: "pinned", MinAvailable: "100%"}))
}

func TestLoweringAndTrimmingInOneApply(t *testing.T) {
	onBothServers(t, sandbox.Spec{Karpenter: true, Workloads: true, Min: 3}, func(t *testing.T, s scene) {
		plan := racktest.Decode[client.Plan](s.env.Do(http.MethodPost, s.Path("/plan"), `{"params":{"`+perZoneParam+`":"2"},"trim":true}`), http.StatusOK)
		require.Equal(t, 3, plan.NodesRemoved)
		require.Negative(t, *plan.Cost.Monthly)
		require.True(t, plan.NeedsConfirmation)

		apply := s.env.Expect(s.setAndTrim(perZone(2)), client.StatusSucceeded)

		require.Equal(t, inEachZone(2, 2, 100), s.Sizes())
		require.Equal(t, 3, strings.Count(s.env.Story(apply), "INFO: terminated node"))
		require.Empty(t, s.Drift().Surplus)
		s.requireTrimmed(3)
		require.Empty(t, s.env.Expect(s.startTrim(), client.StatusSucceeded).Steps)
	})
}

func TestATrimThroughLostReplies(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Workloads: true, Desired: 2})
	s.Inject(sandbox.Fault{Kind: sandbox.LostReply, Op: terminateInstance})

	s.env.Expect(s.startTrim(), client.StatusSucceeded)

	require.Equal(t, inEachZone(1, 1, 100), s.Sizes())
	s.requireTrimmed(3)
}

func TestACancelledTrim(t *testing.T) {
	for name, c := range map[string]struct {
		pinned      int // the group whose drain is held
		value, says string
		sizes       []rack.Sizes
	}{
		"rolls back if no node has gone": {0, "2", "before any node went", inEachZone(2, 2, 100)},
		"keeps the lower value once one has": {1, "1", "after 1 of 3 nodes went",
			[]rack.Sizes{{Min: 1, Desired: 1, Max: 100}, {Min: 1, Desired: 2, Max: 100}, {Min: 1, Desired: 2, Max: 100}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := onSandbox(t, sandbox.Spec{Karpenter: true, Min: 2})
			s.pinPods(s.groupNames()[c.pinned])
			apply := s.setAndTrim(perZone(1), "node_max_unavailable_percentage=50")
			s.awaitEvent(apply, "PodDisruptionBudget default/pinned does not allow it")

			s.env.Cancel(apply)

			s.rolledBack(apply, rack.FailureCancelled)
			require.Contains(t, strings.Join(s.env.Notices(apply), "\n"), c.says)
			require.Equal(t, c.value, s.Params()[perZoneParam])
			require.NotContains(t, s.Params(), "node_max_unavailable_percentage")
			require.Equal(t, c.sizes, s.Sizes())
			s.requireTrimmed(c.pinned)
		})
	}
}

func TestATrimThatMayNotTerminateChangesNothing(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Min: 2})
	s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: terminateInstance})

	require.Contains(t, s.rolledBack(s.setAndTrim(perZone(1)), rack.FailureAccessDenied), terminateInstance)

	require.Equal(t, inEachZone(2, 2, 100), s.Sizes())
	require.Equal(t, "2", s.Params()[perZoneParam])
	s.requireTrimmed(0)
}

func TestATrimRemovesTheLeftoversOfARaise(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true})
	s.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota, Group: s.groupNames()[1]})
	s.rolledBack(s.Set(perZone(2)), rack.FailureQuota)

	apply := s.env.Expect(s.startTrim(), client.StatusSucceeded)

	require.Equal(t, inEachZone(1, 1, 100), s.Sizes())
	require.Contains(t, s.env.Story(apply), "NOTICE: called off the failing launches of node group "+s.groupNames()[1])
	s.requireTrimmed(2)
}

func TestAnAutoscalerShedsItsOwnSurplus(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Capacity: "mixed", Autoscaler: true})
	s.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota})
	left := s.env.Expect(s.Set("min_on_demand_count=3"), client.StatusRolledBack).Leftovers
	require.Len(t, left, 1)
	require.Empty(t, left[0].Command)
	require.Contains(t, left[0].Message, "Cluster Autoscaler manages the group")

	apply := s.env.Expect(s.startTrim(), client.StatusSucceeded)

	require.True(t, slices.ContainsFunc(s.env.Notices(apply), func(notice string) bool { return strings.Contains(notice, "the trim skips") }))
	require.Empty(t, s.Writes(terminateInstance, "SetDesiredCapacity"))
}

func TestTurningKarpenterOnWithATrimAtAnOldVersion(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{KarpenterInstalled: true, AuthMode: true, Autoscaler: true, Workloads: true})
	require.NoError(t, s.Scale(s.groupNames()[1], 11))
	s.env.Expect(s.setVersion("3.25.6"), client.StatusSucceeded)

	s.env.Expect(s.setAndTrim("karpenter_enabled=true", "node_max_unavailable_percentage=100"), client.StatusSucceeded)

	require.Equal(t, inEachZone(1, 1, 10), s.Sizes())
	s.requireTrimmed(10)
}
