package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func prodFleet(t *testing.T, racks int, options ...racktest.Option) (*racktest.Env, []*racktest.Rack) {
	t.Parallel()
	env := racktest.New(t, options...)
	return env, env.AddFleet("prod", racks)
}

func raiseProd(to int, stages ...client.StageRequest) client.RolloutRequest {
	return client.RolloutRequest{Change: client.PlanRequest{Params: racktest.Values(perZone(to))}, Selector: "env=prod", Stages: stages, Reason: "launch"}
}

func controlled(resp racktest.Response) client.Rollout {
	return racktest.Decode[client.Rollout](resp, http.StatusOK)
}

func refusedAs(resp racktest.Response, status int) string {
	return racktest.Decode[client.Problem](resp, status).Detail
}

func TestARolloutKeepsItsStagesAndItsPace(t *testing.T) {
	env, racks := prodFleet(t, 5)
	bystander := env.AddFleet("staging", 1)[0]
	racks[0].Change(perZone(2))
	request := raiseProd(2, client.StageRequest{Count: new(1), Soak: "1s"})
	request.MaxParallel = 2
	planned, err := env.Client.PlanRolloutWithResponse(t.Context(), nil, request)
	require.NoError(t, err)
	plan := planned.JSON200
	require.Equal(t, []any{4, "prod-2", true, 2}, []any{plan.NodesAdded, plan.Racks[0].Rack, plan.Racks[1].Unchanged, len(plan.Stages)})
	require.InDelta(t, 4**plan.Racks[0].Plan.Cost.Monthly, *plan.Cost.Monthly, 0.01)

	var release []func()
	for _, r := range racks {
		release = append(release, r.HoldJoins())
	}
	create := func() client.Rollout {
		created, err := env.Client.CreateRolloutWithResponse(t.Context(), &client.CreateRolloutParams{IdempotencyKey: new("once")}, request)
		require.NoError(t, err)
		return *created.JSON201
	}
	r := create()
	bystander.Update(`{"labels": {"env": "prod"}}`)
	env.Reaches(r, "running: running unchanged waiting waiting waiting")
	require.Equal(t, r.ID, create().ID)
	release[1]()
	env.Reaches(r, "running: succeeded unchanged running running waiting")
	require.GreaterOrEqual(t, racks[2].Applies()[0].StartedAt.Sub(*racks[1].Applies()[0].FinishedAt), time.Second, "the soak")

	require.Equal(t, client.RolloutStatusPaused, controlled(env.Control(r, "pause", "")).Status)
	release[2]()
	env.Reaches(r, "paused: succeeded unchanged succeeded running waiting")
	controlled(env.Control(r, "resume", ""))
	release[3]()
	release[4]()
	env.Reaches(r, "succeeded: succeeded unchanged succeeded succeeded succeeded")
	require.Empty(t, bystander.Applies())
	row := racks[4].History()[0]
	require.Equal(t, []string{r.ID, "launch", "bootstrap"}, []string{row.RolloutID, row.Reason, row.Actor})

	listed := func(query string) int {
		return len(racktest.Decode[client.ApplyList](env.Get("/v1/applies"+query), http.StatusOK).Items)
	}
	require.Equal(t, []int{5, 2, 5, 0, 0, 0}, []int{
		listed(""), listed("?limit=2"), listed("?selector=env%3Dprod&status=succeeded&actor=bootstrap"), listed("?selector=env%3Dqa"), listed("?actor=ops"), listed("?status=running"),
	})
	require.Empty(t, racktest.Decode[client.RackList](env.Get("/v1/racks?status=updating"), http.StatusOK).Items)
}

func TestAFailurePausesARolloutWhichCanBeResumedSkippedAndUndone(t *testing.T) {
	env, racks := prodFleet(t, 4)
	racks[1].Change(perZone(2))
	for _, r := range racks[1:3] {
		r.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota})
	}
	request := raiseProd(3)
	request.MaxParallel = 1
	r := env.Reaches(env.RollOut(request), "paused: succeeded failed waiting waiting")
	require.Regexp(t, "^prod-2 failed: .*VcpuLimitExceeded", r.Detail)
	require.Empty(t, racks[2].Applies())

	env.Cloud.ClearFaults()
	racks[2].Inject(sandbox.Fault{Kind: sandbox.VCPUQuota})
	resume := func() client.Rollout {
		return controlled(env.Do(http.MethodPost, "/v1/rollouts/"+r.ID+"/resume", "", "Idempotency-Key: once"))
	}
	resume()
	env.Reaches(r, "paused: succeeded succeeded failed waiting")
	require.Equal(t, client.RolloutStatusPaused, resume().Status, "a repeat does not pass the later failure")
	require.Contains(t, refusedAs(env.Control(r, "skip", `{"rack": "prod-1"}`), http.StatusConflict), "succeeded")
	controlled(env.Control(r, "skip", `{"rack": "prod-3", "reason": "it has no quota"}`))
	env.Reaches(r, "succeeded: succeeded succeeded skipped succeeded")
	require.Contains(t, refusedAs(env.Control(r, "cancel", ""), http.StatusConflict), "succeeded")

	env.Cloud.ClearFaults()
	racks[2].Change(perZone(3)) // by hand, so it is not the rollout's to undo
	racks[3].Change(perZone(4))
	refusal := racktest.Decode[client.Problem](env.Control(r, "undo", ""), http.StatusConflict)
	require.Contains(t, refusal.Detail, "overwrites a later change of karpenter_system_node_min_count_per_az, on prod-4")
	undo := racktest.Decode[client.Rollout](env.Control(r, "undo", `{"risk_digest": "`+refusal.RiskDigest+`"}`), http.StatusCreated)
	require.Equal(t, r.ID, *env.Reaches(undo, "succeeded: succeeded succeeded succeeded").Undoes)
	for i, want := range []string{"", "2", "3", ""} {
		require.Equal(t, want, racks[i].Params()["karpenter_system_node_min_count_per_az"], racks[i].Name())
	}
}

func TestAStageWhoseRackIsUnhealthyAfterItsSoakPauses(t *testing.T) {
	env, racks := prodFleet(t, 2)
	r := env.RollOut(raiseProd(2, client.StageRequest{Racks: []string{"prod-1"}, Soak: "3s"}))
	env.Reaches(r, "running: succeeded waiting")
	nodes, err := racks[0].Kube.Nodes()
	require.NoError(t, err)
	nodes[0].Ready = false
	require.NoError(t, racks[0].Kube.PutNode(nodes[0]))
	require.Contains(t, env.Reaches(r, "paused: unhealthy waiting").Detail, "has 1 of its minimum of 2 nodes Ready")

	undo := racktest.Decode[client.Rollout](env.Control(r, "undo", ""), http.StatusCreated)
	env.Reaches(r, "cancelled: unhealthy cancelled")
	env.Reaches(undo, "succeeded: succeeded")
	require.Empty(t, racks[1].Applies())
}

func TestAFrozenOrBusyRackTakesNoSlot(t *testing.T) {
	env, racks := prodFleet(t, 3)
	racks[0].Update(`{"labels": {"env": "prod", "tier": "edge"}}`)
	env.Freeze(client.CreateFreezeRequest{Name: "edge", Selector: "tier=edge", Reason: "audit", Until: after(time.Hour)})
	release := racks[1].HoldJoins()
	racks[1].Set(perZone(2))
	r := env.RollOut(client.RolloutRequest{Change: client.PlanRequest{Params: racktest.Values("karpenter_cpu_limit=50")}, MaxParallel: 1})
	r = env.Reaches(r, "running: waiting waiting succeeded")
	require.Contains(t, r.Racks[0].Detail, "frozen until")
	require.Contains(t, r.Racks[1].Detail, "it waits for apply")
	release()
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, "/v1/freezes/edge?reason=over", "").Status)
	env.Reaches(r, "succeeded: succeeded succeeded succeeded")
}

func TestARolloutIsApprovedOnceAndPausesAtARackThatHasMoved(t *testing.T) {
	env, racks := prodFleet(t, 3)
	author, approver := env.Person("author"), env.Person("approver")
	racks[0].Update(`{"policy": {"require_approval": true, "require_reason": true}, "max_node_increase": 0}`)
	request := raiseProd(3)
	request.MaxParallel = 1
	_, err := env.Client.CreateRolloutWithResponse(t.Context(), nil, request)
	_ = racktest.Refusal(t, err, client.CodeForbidden)
	r := author.RollOut(request)
	require.Equal(t, client.RolloutStatusPending, r.Status)
	require.Equal(t, "node_increase", racktest.Decode[client.RolloutPlan](approver.Get("/v1/rollouts/"+r.ID+"/plan"), http.StatusOK).Risks[0].Code)

	approval := `{"digest": "` + r.Digest + `"}`
	require.Contains(t, refusedAs(author.Control(r, "approve", approval), http.StatusForbidden), "second person")
	require.Contains(t, refusedAs(author.Control(r, "resume", ""), http.StatusConflict), "pending")
	require.Contains(t, refusedAs(author.Control(r, "pause", ""), http.StatusConflict), "pending")
	require.Contains(t, refusedAs(approver.Control(r, "approve", `{"digest": "other"}`), http.StatusConflict), "digest")
	refusedAs(env.As(client.RoleAdmin, "prod-1").Control(r, "approve", approval), http.StatusNotFound)

	racks[1].Change(perZone(3))
	racks[2].Change(perZone(2))
	controlled(approver.Control(r, "approve", approval))
	require.Contains(t, env.Reaches(r, "paused: succeeded unchanged failed").Detail, "karpenter_system_node_min_count_per_az changed after")
	require.Equal(t, "approver", racks[0].History()[0].Approver)

	undo := racktest.Decode[client.Rollout](author.Control(r, "undo", `{"reason": "not now"}`), http.StatusCreated)
	require.Equal(t, client.RolloutStatusPending, undo.Status)
	revoked := racktest.Decode[client.Revocation](env.Do(http.MethodPost, "/v1/tokens/author/revoke", `{"cancel": true}`), http.StatusOK)
	require.Equal(t, undo.ID, revoked.Unfinished[0].RolloutID)
	env.Reaches(undo, "cancelled: cancelled")
}

func TestAPolicyThatComesLaterStopsARollout(t *testing.T) {
	env, racks := prodFleet(t, 2)
	author, approver := env.Person("author"), env.Person("approver")
	release := racks[0].HoldJoins()
	r := env.Reaches(author.RollOut(raiseProd(2, client.StageRequest{Count: new(1)})), "running: running waiting")
	racks[1].Update(`{"policy": {"require_approval": true}}`)
	release()
	require.Contains(t, env.Reaches(r, "paused: succeeded failed").Detail, "second person")
	controlled(approver.Control(r, "approve", `{"digest": "`+r.Digest+`"}`))
	controlled(author.Control(r, "resume", ""))
	env.Reaches(r, "succeeded: succeeded succeeded")
}

func TestAScopedTokenNeitherSeesNorMovesOtherRacks(t *testing.T) {
	env, racks := prodFleet(t, 2)
	scoped := env.As(client.RoleAdmin, "prod-1")
	env.Reaches(scoped.RollOut(raiseProd(2)), "succeeded: succeeded")
	require.Empty(t, racks[1].Applies())
	wide := env.Reaches(env.RollOut(raiseProd(3)), "succeeded: succeeded succeeded")
	refusedAs(scoped.Control(wide, "undo", ""), http.StatusNotFound)
	for _, path := range []string{"/v1/rollouts", "/v1/rollouts/" + wide.ID, "/v1/rollouts/" + wide.ID + "/plan", "/v1/applies", "/v1/events", "/v1/audit"} {
		require.NotContains(t, scoped.Get(path).Body, "prod-2", path)
	}
	require.Len(t, racktest.Decode[client.RolloutList](scoped.Get("/v1/rollouts"), http.StatusOK).Items, 1)
	named := func(name string) string {
		detail := refusedAs(scoped.Do(http.MethodPost, "/v1/rollouts", `{"change": {"trim": true}, "stages": [{"racks": ["`+name+`"]}]}`), http.StatusUnprocessableEntity)
		return strings.ReplaceAll(detail, name, "NAME")
	}
	require.Equal(t, named("prod-9"), named("prod-2"))
}

func TestABadRolloutChangesNothing(t *testing.T) {
	env, racks := prodFleet(t, 2)
	const raise = `"change": {"params": {"karpenter_system_node_min_count_per_az": 2}}`
	for body, says := range map[string]string{
		`"change": {"params": {"node_disc": 50}}`:                            "node_disk",
		`"change": {"revision": 1}`:                                          "is for one rack",
		`"change": {"trim": true, "override_freeze": true, "reason": "no"}`:  "cannot override a freeze",
		`"change": {"trim": true, "not_before": "2999-01-01"}`:               "cannot be scheduled",
		raise + `, "selector": "env=qa"`:                                     "matches no rack",
		raise + `, "selector": "env=="` + `, "max_parallel": -1`:             "max_parallel",
		raise + `, "exclude": ["prod-3"]`:                                    "not one of the selected racks",
		raise + `, "stages": [{"selector": "tier=canary"}]`:                  "matches none",
		raise + `, "stages": [{"racks": []}]`:                                "empty list",
		raise + `, "stages": [{"count": 0}]`:                                 "1 or more",
		raise + `, "stages": [{"count": 1, "racks": ["prod-1"]}]`:            "only one of",
		raise + `, "stages": [{"racks": ["prod-1"]}, {"racks": ["PROD-1"]}]`: "named before",
		raise + `, "stages": [{"soak": "10"}]`:                               "duration such as 10m",
		raise + `, "stages": [{}` + strings.Repeat(",{}", 20) + `]`:          "at most 20",
	} {
		require.Contains(t, refusedAs(env.Do(http.MethodPost, "/v1/rollouts", "{"+body+"}"), http.StatusUnprocessableEntity), says, body)
	}
	send := func(change, more string) client.Problem {
		return racktest.Decode[client.Problem](env.Do(http.MethodPost, "/v1/rollouts", fmt.Sprintf(`{"change": {"params": {%s}}%s}`, change, more)), http.StatusConflict)
	}
	racks[1].SetGroupQuota(1)
	blockers := send(`"node_disk": 50`, "").Blockers // the racks share their account's quota
	require.Equal(t, []string{"prod-1", "prod-2"}, []string{blockers[0].Resource, blockers[1].Resource})
	risky := send(`"karpenter_system_node_min_count_per_az": 60`, "")
	require.Len(t, risky.Risks, 2)
	require.Equal(t, client.CodeConfirmationRequired, send(`"karpenter_system_node_min_count_per_az": 61`, `, "risk_digest": "`+risky.RiskDigest+`"`).Code)
	require.Empty(t, racktest.Decode[client.RolloutList](env.Get("/v1/rollouts"), http.StatusOK).Items)
}

func TestARackWhoseValueMayYetBeRolledBackIsNotTakenAsDone(t *testing.T) {
	env, racks := prodFleet(t, 1)
	racks[0].HoldJoins()
	ahead := racks[0].Set(perZone(2))
	r := env.Reaches(env.RollOut(raiseProd(2)), "running: waiting")
	env.Cancel(ahead)
	env.Reaches(r, "paused: failed")
}

func TestAnUndoCanLeaveOutARackThatBlocksIt(t *testing.T) {
	env, racks := prodFleet(t, 3)
	r := env.Reaches(env.RollOut(raiseProd(2)), "succeeded: succeeded succeeded succeeded")
	racks[0].Inject(sandbox.Fault{Kind: sandbox.AccessDenied})
	require.Contains(t, refusedAs(env.Control(r, "undo", ""), http.StatusConflict), "prod-1: cannot read")
	env.Reaches(racktest.Decode[client.Rollout](env.Control(r, "undo", `{"exclude": ["prod-1"]}`), http.StatusCreated), "succeeded: succeeded succeeded")
}

func TestSkippingOneOfTwoFailedRacksNamesTheOther(t *testing.T) {
	env, racks := prodFleet(t, 2)
	var release []func()
	for _, r := range racks {
		release = append(release, r.HoldJoins())
	}
	r := env.Reaches(env.RollOut(raiseProd(2)), "running: running running")
	for i, m := range r.Racks {
		env.Cancel(client.Apply{ID: *m.ApplyID})
		defer release[i]()
	}
	env.Reaches(r, "paused: failed failed")
	r = controlled(env.Control(r, "skip", `{"rack": "prod-1"}`))
	require.Regexp(t, "^paused prod-2 failed", fmt.Sprint(r.Status, " ", r.Detail))
}

func TestARollIsRolledOutAndARemovedRackIsSkipped(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	first := env.AddRack(sandbox.Spec{Name: "a", Karpenter: true, Zones: 1, OlderRelease: 1})
	env.AddRack(sandbox.Spec{Name: "b", Karpenter: true, Zones: 1, OlderRelease: 1})
	env.AddRack(sandbox.Spec{Name: "c", Karpenter: true, Zones: 1})
	release := first.HoldJoins()
	r := env.RollOut(client.RolloutRequest{Change: client.PlanRequest{Roll: &client.Roll{}}, MaxParallel: 1, Confirm: true})
	env.Reaches(r, "running: running waiting unchanged")
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, "/v1/racks/b", "").Status)
	release()
	require.Contains(t, env.Reaches(r, "paused: succeeded failed unchanged").Detail, "removed")
	controlled(env.Control(r, "skip", ""))
	env.Reaches(r, "succeeded: succeeded skipped unchanged")
	require.Equal(t, first.NodeGroups()[0].LatestRelease, first.Groups()[0].ReleaseVersion)
	require.Contains(t, refusedAs(env.Control(r, "undo", ""), http.StatusConflict), "changes no value")
}
