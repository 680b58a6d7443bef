package web_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestARolloutIsApprovedFollowedAndUndone(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	racks := env.AddFleet("prod", 6)
	author, approver := env.Person("author"), env.Person("approver")
	racks[5].Update(`{"policy": {"require_approval": true}}`)
	racks[2].Inject(sandbox.Fault{Kind: sandbox.VCPUQuota})
	release := racks[0].HoldJoins()
	r := author.RollOut(client.RolloutRequest{
		Change: client.PlanRequest{Params: racktest.Values("karpenter_system_node_min_count_per_az=2")}, Reason: "Room for <b>Monday</b>",
		Stages: []client.StageRequest{{Count: new(1), Soak: "1s"}}, MaxParallel: 1,
	})

	b := newTab(t, env).signIn(approver.Token, "/rollouts")
	b.inspect("rollouts")
	b.follow("tbody .name")
	require.Equal(t, []string{"Awaits approval", "Room for <b>Monday</b>"}, []string{b.text("#status"), b.text("#why")})
	b.follow("#review")
	require.Equal(t, "6", b.text("#nodes-added"))
	b.inspect("rollout-plan")
	b.follow("#approve")
	b.shows("#tile-prod-1", "Running")
	b.follow("#pause")
	require.Contains(t, b.text("#outcome"), "Paused by approver")
	b.follow("#resume")
	release()
	b.shows("#outcome", "prod-3 failed")
	b.inspect("rollout")

	release = racks[3].HoldJoins()
	b.follow("#skip-prod-3")
	b.shows("#tile-prod-4", "Running")
	b.follow("#cancel")
	release()
	env.Reaches(r, "cancelled: succeeded succeeded skipped succeeded cancelled cancelled")
	b.open("/rollouts/" + r.ID)
	b.follow("#undo")
	b.follow("#trim")
	require.Equal(t, "3", b.text("#nodes-removed"))
	b.press("#confirm", " ")
	b.inspect("rollout-undo")
	b.follow("#undo")
	b.shows("#status", "Succeeded")
	require.NotContains(t, racks[3].Params(), "karpenter_system_node_min_count_per_az")
}
