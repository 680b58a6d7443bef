package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestRaiseInThreeZones(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	require.Equal(t, 3, readyNodes(r))
	require.NotContains(t, r.Params(), perZoneParam)
	require.Equal(t, 3, r.Plan(perZone(2)).NodesAdded)
	requireUntouched(t, r)

	// As curl -d sends it.
	apply := racktest.Decode[client.Apply](env.Do(http.MethodPatch, "/v1/racks/my-rack/params",
		`{"params":{"karpenter_system_node_min_count_per_az":"2"}}`, "Content-Type: application/x-www-form-urlencoded"), http.StatusAccepted)
	require.Equal(t, []client.Change{{Param: perZoneParam, New: new("2")}}, apply.Changes)

	var streamed []client.Event
	ended, err := env.Client.Follow(t.Context(), apply.ID, client.FollowOptions{OnEvent: func(e client.Event) { streamed = append(streamed, e) }})
	require.NoError(t, err)
	require.Equal(t, client.StatusSucceeded, ended.Status)
	require.Equal(t, 6, readyNodes(r))
	require.Equal(t, env.Events(apply), streamed)
	require.ElementsMatch(t, raiseNotices(2, r.Groups()...), env.Notices(apply))
	require.Contains(t, env.Notices(apply), "raising node group my-rack-us-east-2a-0a1b2c3d4e5f60718 desired size to 2 before apply")
	require.Equal(t, inEachZone(2, 2, 100), r.Sizes())
	require.Len(t, r.Writes(), 3, "one call for each group, and nothing else")
	require.Equal(t, "2", r.Params()[perZoneParam])
	require.Empty(t, r.Drift().Differences)
}

func TestRaiseInOneZone(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true, Zones: 1})
	require.Equal(t, 1, readyNodes(r))

	apply := r.Change(perZone(2))
	require.Equal(t, 2, readyNodes(r))
	require.Equal(t, raiseNotices(2, r.Groups()...), env.Notices(apply))
}

func TestRaiseMovesGroupsSideBySideAndWaitsForNodes(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	apply, release := raiseAndHold(t, r, 2)

	const listNodes = sandbox.Kubernetes + ":list nodes"
	lists := env.Cloud.Calls()[listNodes]
	racktest.Until(t, "rackd to list the nodes a few times", func() bool { return env.Cloud.Calls()[listNodes] >= lists+9 })
	require.Equal(t, client.StatusRunning, env.Refresh(apply).Status)
	require.Equal(t, client.RackStatusUpdating, r.Info().Status)

	release()
	env.Expect(apply, client.StatusSucceeded)
	require.Equal(t, client.RackStatusRunning, r.Info().Status)
}

func TestRaiseAboveTheLiveMaximumWidensIt(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true, OldLimits: true})
	require.Equal(t, inEachZone(1, 1, 10), r.Sizes())

	apply := r.Change(perZone(11))
	require.ElementsMatch(t, raiseNotices(11, r.Groups()...), env.Notices(apply))
	require.Equal(t, 33, readyNodes(r))
	for _, sizes := range r.Sizes() {
		require.GreaterOrEqual(t, sizes.Max, 11)
	}
	require.Len(t, r.Writes(), 3, "a group's three sizes go in one call")
}

func TestGroupThatRunsEnoughNodesKeepsItsSize(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	groups := r.Groups()
	require.NoError(t, r.Scale(groups[0].Name, 5))
	require.NoError(t, r.Scale(groups[1].Name, 2))

	apply := r.Change(perZone(2))
	require.Equal(t, raiseNotices(2, groups[2]), env.Notices(apply))
	require.Equal(t, []rack.Sizes{{Min: 2, Desired: 5, Max: 100}, {Min: 2, Desired: 2, Max: 100}, {Min: 2, Desired: 2, Max: 100}}, r.Sizes())
	for _, write := range r.Writes(updateGroup) {
		require.Equal(t, write.Target == groups[2].Name, write.Update.Desired != nil, write.Body)
	}
}

func TestLoweringChangesOnlyTheMinimums(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true, Min: 3})
	require.Equal(t, "3", r.Params()[perZoneParam])

	plan := r.Plan(perZone(1))
	require.Zero(t, plan.NodesAdded)
	require.Zero(t, plan.NodesReplaced)
	require.Len(t, plan.Warnings, 1)
	require.Contains(t, plan.Warnings[0].Message, "removes no node")

	apply := r.Change(perZone(1))
	require.Empty(t, env.Notices(apply))
	require.Equal(t, inEachZone(1, 3, 100), r.Sizes())
	require.Equal(t, 9, readyNodes(r))
	require.Len(t, r.Writes(), 3)
	for _, write := range r.Writes() {
		require.Equal(t, &rack.GroupUpdate{Min: new(1)}, write.Update)
	}
	require.Equal(t, "1", r.Params()[perZoneParam], "a value that was set stays listed, even the default")
}

func TestWithKarpenterOffTheValueIsOnlyStored(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{})
	plan := r.Plan(perZone(4))
	require.Empty(t, plan.Steps)
	require.Len(t, plan.Warnings, 1)
	require.Contains(t, plan.Warnings[0].Message, "no effect")

	apply := env.Expect(r.Set(perZone(4)), client.StatusSucceeded)
	require.Equal(t, plan.Warnings, apply.Warnings)
	require.Equal(t, "4", r.Params()[perZoneParam])
	require.Empty(t, r.Writes())
}
