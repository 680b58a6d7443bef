package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

// startAndHold starts a change that needs new nodes, and returns once it waits for them. They do
// not join until release is called.
func (s scene) startAndHold(params ...string) (apply client.Apply, release func()) {
	s.t.Helper()
	release = s.HoldJoins()
	apply = s.SetConfirmed(params...)
	racktest.Until(s.t, "the apply to wait for nodes", func() bool {
		now := s.env.Refresh(apply)
		require.Equal(s.t, client.StatusRunning, now.Status, "%v: %v", params, now.Error)
		return slices.ContainsFunc(now.Steps, func(step client.Step) bool {
			return strings.HasSuffix(step.Kind, "_node_group") && step.Progress != nil && step.Progress.Done < step.Progress.Want && step.Detail != ""
		})
	})
	return apply, release
}

func (s scene) preview(request client.PlanRequest) client.Plan {
	s.t.Helper()
	planned, err := s.env.Client.PlanChangeWithResponse(s.t.Context(), s.Name(), request)
	require.NoError(s.t, err)
	return *planned.JSON200
}

// stepLines is all that a plan says of its steps, but for how many nodes Karpenter will have started by then.
func stepLines(steps []client.Step) []string {
	var lines []string
	for _, step := range steps {
		if step.Kind == "drain_nodes" && strings.Contains(step.Target, "NodePool/") {
			step.Summary = ""
		}
		line := fmt.Sprint(step.Stage, " ", step.Kind, " ", step.Target, ": ", step.Summary)
		for _, field := range step.Diff {
			for _, value := range []*string{field.Old, field.New} {
				if value != nil {
					line += fmt.Sprintf(" %s=%s", field.Path, *value)
				}
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// requireAsPlanned waits for the apply, and requires that it did what its preview said.
func (s scene) requireAsPlanned(preview client.Plan, apply client.Apply) {
	s.t.Helper()
	if len(preview.Blockers) > 0 {
		s.rolledBack(apply, rack.FailureBlocked)
		return
	}
	ended := s.env.Expect(apply, client.StatusSucceeded)
	require.Equal(s.t, stepLines(ended.Steps), stepLines(preview.Steps))
	require.Equal(s.t, ended.Changes, preview.Changes)
	require.Subset(s.t, preview.Risks, ended.Risks)
}

func TestAPlanBehindAReplacementStartsFromItsNewGroups(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Workloads: true})
	replaced := s.Plan("node_disk=40").NodesReplaced
	_, release := s.startAndHold("node_disk=40")

	raise := s.Plan(perZone(2))
	require.Equal(t, []string{"applies_ahead"}, racktest.Codes(raise.Warnings))
	require.Equal(t, 3, raise.NodesAdded)
	require.Empty(t, s.preview(client.PlanRequest{Reconcile: true}).Steps)

	var previews []client.Plan
	var applies []client.Apply
	for _, disk := range []string{"node_disk=50", "node_disk=60"} {
		preview := s.Plan(disk)
		require.Empty(t, preview.Blockers)
		require.NotContains(t, racktest.Codes(preview.Warnings), "spare_group")
		require.Equal(t, replaced, preview.NodesReplaced)
		require.Zero(t, preview.NodesAdded)
		require.Zero(t, *preview.Cost.Hourly)
		previews, applies = append(previews, preview), append(applies, s.Submit(withDigest(preview.RiskDigest, disk)))
	}
	// A reconcile plans before it is accepted, as the Convox routes do.
	reconcile := racktest.Decode[client.Apply](s.env.Do(http.MethodPost, s.Path("/reconcile"), "{}"), http.StatusAccepted)

	release()
	for i, apply := range applies {
		s.requireAsPlanned(previews[i], apply)
	}
	require.Empty(t, s.env.Expect(reconcile, client.StatusSucceeded).Steps)
	s.requireSound()
}

func TestAPlanBehindARaiseCountsOnlyItsOwnNodes(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	three := s.Plan(perZone(2)).Cost
	raiseAndHold(t, s.Rack, 2)
	s.SetConfirmed(perZone(30))

	preview := s.Plan(perZone(31))
	require.Equal(t, 3, preview.NodesAdded)
	require.Equal(t, three, preview.Cost)
	require.Empty(t, preview.Risks)
}

func TestRealDriftShowsBehindAQueue(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	_, release := s.startAndHold(perZone(2), "karpenter_cpu_limit=150")
	require.Empty(t, s.Plan("karpenter_cpu_limit=200").Blockers)

	require.NoError(t, s.Kube.EditObject(rack.KindNodePool, "workload", func(pool *rack.Object) { pool.Spec["weight"] = int64(7) }))
	blockers := s.Plan("karpenter_cpu_limit=200").Blockers
	require.Equal(t, []string{"drift"}, racktest.Codes(blockers))
	require.Contains(t, blockers[0].Message, "spec.weight is 7")

	// The edit also blocks this one, so what is behind it starts from the values before it.
	doomed := s.Set("karpenter_cpu_limit=300", perZone(3))
	preview := s.Plan(perZone(4))
	require.Contains(t, racktest.Codes(preview.Warnings), "apply_ahead_will_fail")
	require.Equal(t, 6, preview.NodesAdded)
	raise := s.Set(perZone(4))

	fix := s.preview(client.PlanRequest{Reconcile: true})
	require.Equal(t, "overwrites_edit", fix.Risks[0].Code)
	reconcile := racktest.Decode[client.Apply](s.env.Do(http.MethodPost, s.Path("/reconcile"), fmt.Sprintf(`{"risk_digest":%q}`, fix.RiskDigest)), http.StatusAccepted)
	require.Empty(t, s.Plan("karpenter_cpu_limit=200").Blockers, "the reconcile ahead overwrites the edit")

	release()
	s.rolledBack(doomed, rack.FailureBlocked)
	s.requireAsPlanned(preview, raise)
	s.requireAsPlanned(fix, reconcile)
}

func TestDrainChecksFollowThePodsThatTheQueueMoves(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Workloads: true})
	require.NoError(t, s.Kube.PutWorkload(kubesim.Workload{Name: "cache", Replicas: 1, EmptyDir: true}))
	alone := racktest.Codes(s.Plan("node_disk=50").Warnings)
	require.Contains(t, alone, "empty_dir")
	s.startAndHold("node_disk=40")

	behind := s.Plan("node_disk=50")
	require.Empty(t, behind.Blockers)
	require.Equal(t, append(alone, "applies_ahead"), racktest.Codes(behind.Warnings))
}

func TestADigestFromBehindAQueueCoversGroupsThatDoNotExistYet(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	s := scene{env.AddRack(sandbox.Spec{InstanceType: "t3.small"}, "node_type=t3.medium"), t, env}
	const restated = "node_type=t3.medium"
	message := s.rolledBack(s.Set(restated), rack.FailureBlocked)
	require.Contains(t, message, "replaces node group")
	require.Contains(t, message, s.Plan(restated).RiskDigest)

	_, release := s.startAndHold("node_disk=40")
	s.Set("node_disk=50")
	preview := s.Plan(restated)
	require.Len(t, preview.Risks, 3)
	apply := s.Submit(withDigest(preview.RiskDigest, restated))

	release()
	s.requireAsPlanned(preview, apply)
	require.Equal(t, preview.Risks, env.Refresh(apply).Risks)
	s.requireSound()
}

func TestAPlanInTheMiddleOfADrainIsTrue(t *testing.T) {
	for name, cancel := range map[string]bool{"going on": false, "cancelled": true} {
		t.Run(name, func(t *testing.T) {
			s := onSandbox(t, sandbox.Spec{Workloads: true, Autoscaler: true, InstanceType: "t3.large"})
			budget := kubesim.Budget{Namespace: "shop", Name: "web", MaxUnavailable: "0"}
			require.NoError(t, s.Kube.PutBudget(budget))
			first := s.Set("node_disk=40")
			s.awaitEvent(first, "PodDisruptionBudget shop/web")
			if cancel {
				s.env.Cancel(first)
			}

			require.Empty(t, s.preview(client.PlanRequest{Reconcile: true}).Steps)
			preview := s.Plan("node_disk=50")
			require.Empty(t, preview.Blockers)
			apply := s.Set("node_disk=50")
			budget.MaxUnavailable = "1"
			require.NoError(t, s.Kube.PutBudget(budget))
			s.requireAsPlanned(preview, apply)
		})
	}
}

func TestPreviewsBehindRandomQueuesAreWhatTheWorkerPlans(t *testing.T) {
	t.Parallel()
	changes := [][]string{
		{perZone(1), perZone(2), perZone(3)},
		{"node_disk=20", "node_disk=30", "node_disk=50"},
		{"node_type=t3.medium", "node_type=m5.large"},
		{"build_node_enabled=true", "build_node_enabled=false"},
		{"build_node_min_count=0", "build_node_min_count=2"},
		{"karpenter_enabled=true", "karpenter_enabled=false"},
		{"node_max_unavailable_percentage=0", "node_max_unavailable_percentage=60"},
		{"karpenter_cpu_limit=150", "karpenter_node_expiry=96h"},
		{poolsParam + `=[{"name":"batch"}]`, poolsParam + "=[]"},
		{overlaysParam + "=" + gpuOverlay, overlaysParam + "=[]"},
		{"karpenter_interruption_queue_enable=true", "karpenter_interruption_queue_enable=false"},
	}
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			on := seed%2 == 0
			s := onSandbox(t, sandbox.Spec{Karpenter: on, KarpenterInstalled: true, AuthMode: true, Autoscaler: !on, Workloads: true, InstanceType: "t3.medium"})
			random := rand.New(rand.NewPCG(seed, 12))
			pick := func(from [][]string) (params []string) {
				for _, i := range random.Perm(len(from))[:3] {
					params = append(params, from[i][random.IntN(len(from[i]))])
				}
				return params
			}
			params := append(pick(changes[2:]), "node_disk=40")
			t.Log("running:", params)
			first, release := s.startAndHold(params...)
			if seed%3 == 2 {
				s.env.Cancel(first)
			}

			var previews []client.Plan
			var applies []client.Apply
			for range 3 {
				params = pick(changes)
				t.Log("queued:", params)
				preview := s.Plan(params...)
				previews, applies = append(previews, preview), append(applies, s.Submit(withDigest(preview.RiskDigest, params...)))
			}
			require.Empty(t, s.preview(client.PlanRequest{Reconcile: true}).Steps, "the queue's own work is no drift")

			release()
			for i, apply := range applies {
				s.requireAsPlanned(previews[i], apply)
			}
			s.requireSound()
		})
	}
}
