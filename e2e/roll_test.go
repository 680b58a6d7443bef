package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

const (
	rollOp        = "UpdateNodegroupVersion"
	olderRelease  = "1.34.1-20251002"
	newestRelease = "1.34.2-20251120"
)

// unpatched is a rack whose three groups are a release behind, and run a workload. EKS soon gives up on an eviction.
func unpatched(t *testing.T) scene {
	t.Parallel()
	env := racktest.New(t, racktest.WithSandbox(sandbox.Options{Timing: sandbox.Timing{DrainTimeout: 500 * time.Millisecond}}))
	s := scene{env.AddRack(sandbox.Spec{OlderRelease: 3}), t, env}
	s.run(kubesim.Workload{Namespace: "shop", Name: "web", Replicas: 3})
	return s
}

func (s scene) requestRoll(request client.RollRequest) (client.Apply, error) {
	response, err := s.env.Client.RollRackWithResponse(s.t.Context(), s.Name(), nil, request)
	if err != nil {
		return client.Apply{}, err
	}
	return *response.JSON202, nil
}

func (s scene) startRoll(request client.RollRequest) client.Apply {
	s.t.Helper()
	request.Confirm = true
	apply, err := s.requestRoll(request)
	require.NoError(s.t, err)
	return apply
}

func (s scene) releases() (all []string) {
	for _, group := range s.Groups() {
		all = append(all, group.ReleaseVersion)
	}
	return all
}

func (s scene) leftoverKinds(apply client.Apply) (kinds []string) {
	for _, left := range s.env.Refresh(apply).Leftovers {
		kinds = append(kinds, left.Kind)
	}
	return kinds
}

// pinUnderTightBudget adds a pod that only the zone can run, and that cannot be evicted.
func (s scene) pinUnderTightBudget(zone string) {
	assert.NoError(s.t, s.Kube.PutWorkload(kubesim.Workload{
		Namespace: "shop", Name: "db", Replicas: 1, NodeSelector: map[string]string{"topology.kubernetes.io/zone": zone},
	}))
	assert.NoError(s.t, s.Kube.PutBudget(kubesim.Budget{Namespace: "shop", Name: "db", MinAvailable: "1"}))
}

// beforeRollOf acts when rackd has made its checks of a group, and EKS is about to get the call.
func (s scene) beforeRollOf(group string, act func()) (remove func()) {
	return s.env.Cloud.AddHook(sandbox.Hook{Before: func(call sandbox.Call) {
		if call.Op == rollOp && call.Target == group {
			act()
		}
	}})
}

func TestARollPatchesOneGroupAtATime(t *testing.T) {
	onBothServers(t, sandbox.Spec{Desired: 2, OlderRelease: 2}, func(t *testing.T, s scene) {
		s.run(kubesim.Workload{Namespace: "shop", Name: "web", Replicas: 6})
		require.NoError(t, s.Kube.PutBudget(kubesim.Budget{Namespace: "shop", Name: "web", MaxUnavailable: "1"}))
		racktest.Until(t, "the budget to allow an eviction", func() bool { return len(s.preview(client.PlanRequest{Roll: &client.Roll{}}).Blockers) == 0 })
		names, before := s.groupNames(), s.Nodes("")
		s.afterEach(rollOp, func(call sandbox.Call) {
			for _, group := range s.Groups() {
				assert.True(t, group.Name == call.Target || group.Status == rack.GroupActive, group.Name)
			}
		})
		planned := s.preview(client.PlanRequest{Roll: &client.Roll{}})
		require.Equal(t, []int{4, 8}, []int{planned.NodesReplaced, planned.NodesPeak})
		_, err := s.requestRoll(client.RollRequest{})
		require.NotEmpty(t, racktest.Refusal(t, err, client.CodeConfirmationRequired).Risks)

		apply := s.env.Expect(s.startRoll(client.RollRequest{}), client.StatusSucceeded)

		require.Equal(t, []string{newestRelease, newestRelease}, s.releases()[:2])
		require.Equal(t, names, s.groupNames())
		require.Len(t, s.Writes(), 2)
		require.Empty(t, apply.Leftovers)
		require.Len(t, slices.DeleteFunc(s.Nodes(""), func(node string) bool { return slices.Contains(before, node) }), 4)
		s.requireSound()

		again, err := s.requestRoll(client.RollRequest{})
		require.NoError(t, err, "with nothing to do there is nothing to confirm")
		require.Empty(t, s.env.Expect(again, client.StatusSucceeded).Steps)
	})
}

func TestARollUpgradesAGroupOnlyWhenAsked(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Zones: 1})
	_, err := s.Lag(s.groupNames()[0], "1.32")
	require.NoError(t, err)
	s.env.Expect(s.startRoll(client.RollRequest{}), client.StatusSucceeded)
	require.Equal(t, []string{"1.32.2-20251120"}, s.releases())

	s.env.Expect(s.startRoll(client.RollRequest{KubernetesVersion: "v1.34"}), client.StatusSucceeded)
	require.Equal(t, []string{newestRelease}, s.releases())
	require.Equal(t, "1.34", s.Groups()[0].KubernetesVersion)
}

func TestAFailedRollNamesTheBudgetAndStops(t *testing.T) {
	s := unpatched(t)
	names := s.groupNames()
	node := s.Nodes(names[1])[0]
	remove := s.beforeRollOf(names[1], func() { s.pinUnderTightBudget("us-east-2b") })
	apply := s.startRoll(client.RollRequest{})

	message := s.rolledBack(apply, rack.FailureUpdateFailed)

	for _, text := range []string{"PodEvictionFailure", node, "shop/db (pod shop/db-", "groups that moved: " + names[0], "not begun: " + names[2]} {
		require.Contains(t, message, text)
	}
	require.Equal(t, []string{"rolled", "partly_rolled", "not_rolled"}, s.leftoverKinds(apply))
	require.Equal(t, []string{newestRelease, olderRelease, olderRelease}, s.releases())
	require.NotContains(t, s.env.Story(apply), "undone")

	remove()
	_, err := s.requestRoll(client.RollRequest{Confirm: true})
	require.ErrorContains(t, err, "shop/db")
	require.Len(t, s.env.Expect(s.startRoll(client.RollRequest{Force: true}), client.StatusSucceeded).Steps, 2)
	require.Equal(t, []string{newestRelease, newestRelease, newestRelease}, s.releases())
}

func TestAGroupWhoseChecksNoLongerHoldIsNotStarted(t *testing.T) {
	s := unpatched(t)
	names := s.groupNames()
	s.beforeRollOf(names[0], func() { s.pinUnderTightBudget("us-east-2b") })
	apply := s.startRoll(client.RollRequest{})

	require.Contains(t, s.rolledBack(apply, rack.FailureBlocked), "shop/db")
	require.Len(t, s.Writes(), 1)
	require.Equal(t, []string{"rolled", "not_rolled", "not_rolled"}, s.leftoverKinds(apply))
}

func TestAStoppedRollLetsItsGroupEndAndStartsNoOther(t *testing.T) {
	t.Parallel()
	for _, cause := range []rack.FailureCode{rack.FailureCancelled, rack.FailureDeadline} {
		t.Run(string(cause), func(t *testing.T) {
			s := unpatched(t)
			release := s.HoldJoins()
			apply := s.startRoll(client.RollRequest{})
			racktest.Until(t, "the first group to roll", func() bool { return len(s.Writes(rollOp)) == 1 })
			if cause == rack.FailureCancelled {
				s.env.Cancel(apply)
			} else {
				execSQL(t, s.env, "UPDATE applies SET deadline = now() - interval '1 second' WHERE finished_at IS NULL")
			}
			s.awaitEvent(apply, "EKS cannot cancel a roll")
			require.Nil(t, s.env.Refresh(apply).FinishedAt)
			release()

			s.rolledBack(apply, cause)

			require.Equal(t, []string{newestRelease, olderRelease, olderRelease}, s.releases())
			require.Equal(t, []string{"rolled", "not_rolled", "not_rolled"}, s.leftoverKinds(apply))
			require.Len(t, s.Writes(), 1)
		})
	}
}

func TestARollWithoutSSMTakesANamedRelease(t *testing.T) {
	s := unpatched(t)
	s.env.Cloud.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Service: "ssm"})
	_, err := s.requestRoll(client.RollRequest{Confirm: true})
	require.ErrorContains(t, err, "ssm:GetParameter")

	s.env.Expect(s.startRoll(client.RollRequest{Release: newestRelease, Groups: s.groupNames()[2:]}), client.StatusSucceeded)
	require.Equal(t, []string{olderRelease, olderRelease, newestRelease}, s.releases())
}

func TestARollThatMayNotCallEKSChangesNothing(t *testing.T) {
	s := unpatched(t)
	s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: rollOp})
	message := s.rolledBack(s.startRoll(client.RollRequest{}), rack.FailureAccessDenied)
	require.Contains(t, message, rollOp)
	require.Contains(t, message, "no group has moved")
}
