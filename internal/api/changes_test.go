package api_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
)

func TestAChangeIsAcceptedAndFollowedByItsLocation(t *testing.T) {
	env, r := withRack(t)
	resp := env.Do(http.MethodPatch, r.Path("/params"), setBody(perZone, "2"))
	accepted := racktest.Decode[client.Apply](resp, http.StatusAccepted)
	require.Equal(t, []client.Change{{Param: perZone, New: new("2")}}, accepted.Changes)
	require.Contains(t, resp.Body, `"old":null`)
	require.Nil(t, accepted.FinishedAt)

	ended := read[client.Apply](t, env.Session, resp.Header.Get("Location")+"?wait=60")
	require.Equal(t, client.StatusSucceeded, ended.Status)
	require.NotNil(t, ended.FinishedAt)
	require.Nil(t, ended.Error)
	require.NotEmpty(t, ended.Steps)
	for _, step := range ended.Steps {
		require.Equal(t, client.StepStatusDone, step.Status)
	}
	refused(t, env.Do(http.MethodPost, resp.Header.Get("Location")+"/cancel", ""), http.StatusConflict, client.CodeConflict, "already ended")
}

func TestViewsOfTheValues(t *testing.T) {
	env, r := withRack(t, noWorker())
	require.NotContains(t, r.Params(), perZone)
	scaling := read[client.RackParams](t, env.Session, r.Path("/params?view=Effective&group=scaling")).Params
	require.Equal(t, "1", scaling[perZone])
	require.NotContains(t, scaling, "karpenter_node_labels")
}

func TestIfMatchCoversTheValuesAndTheQueue(t *testing.T) {
	env, r := withRack(t, noWorker())
	tag := func() string { return env.Get(r.Path("/params")).Header.Get("ETag") }
	set := func(value, tag string) racktest.Response {
		return env.Do(http.MethodPatch, r.Path("/params"), setBody(timeout, value), "If-Match: "+tag)
	}
	idle := tag()
	require.Regexp(t, `^"[^"]+"$`, idle)
	require.Equal(t, http.StatusAccepted, set("1h", idle).Status)
	refused(t, set("3h", idle), http.StatusPreconditionFailed, client.CodePreconditionFailed, "read them again")

	running := tag()
	require.Equal(t, client.StatusQueued, racktest.Decode[client.Apply](set("3h", running), http.StatusAccepted).Status)
	require.Equal(t, http.StatusPreconditionFailed, set("4h", running).Status)
	for _, other := range [][3]string{
		{http.MethodPut, "/version", `{"version": "3.25.8"}`}, {http.MethodPost, "/revert", `{"revision": 1}`}, {http.MethodPost, "/reconcile", ""},
	} {
		require.Equal(t, http.StatusPreconditionFailed, env.Do(other[0], r.Path(other[1]), other[2], "If-Match: "+running).Status, other)
		first := racktest.Decode[client.Apply](env.Do(other[0], r.Path(other[1]), other[2], "If-Match: "+tag(), "Idempotency-Key: "+other[1]), http.StatusAccepted)
		again := racktest.Decode[client.Apply](env.Do(other[0], r.Path(other[1]), other[2], "Idempotency-Key: "+other[1]), http.StatusAccepted)
		require.Equal(t, first.ID, again.ID)
		require.Equal(t, other[1], "/"+string(first.Kind))
	}
	require.NotContains(t, env.Get(r.Path("/params?revision=1")).Header, "Etag")
}

func TestIdempotencyKeysReplayAndBelongToTheirToken(t *testing.T) {
	env, r := withRack(t, noWorker())
	set := func(s *racktest.Session, value string) racktest.Response {
		return s.Do(http.MethodPatch, r.Path("/params"), setBody(timeout, value), "Idempotency-Key: deploy-7")
	}
	id := func(resp racktest.Response) string {
		return racktest.Decode[client.Apply](resp, http.StatusAccepted).ID
	}
	first := id(set(env.Session, "1h"))
	require.Equal(t, first, id(set(env.Session, "1h")))
	refused(t, set(env.Session, "3h"), http.StatusUnprocessableEntity, client.CodeIdempotencyKeyReused, "new key")
	require.NotEqual(t, first, id(set(env.As(client.RoleOperator), "3h")))
	require.Len(t, r.Applies(), 2)
}

func TestAFullQueueSaysWhenToRetry(t *testing.T) {
	env, r := withRack(t, noWorker())
	for i := range 21 {
		r.Set(fmt.Sprintf("%s=%dh", timeout, 3+i))
	}
	require.Positive(t, r.Refused(client.CodeQueueFull, timeout+"=1h").RetryAfter)
	require.Equal(t, 20, r.Info().Queued)

	applies := r.Applies()
	require.Equal(t, applies, pages[client.Apply](t, env.Session, r.Path("/applies?limit=4"), func() {}))
	require.Equal(t, applies[20:], read[client.ApplyList](t, env.Session, r.Path("/applies?status=running")).Items)
	require.Equal(t, &applies[20].ID, r.Info().LiveApply)
}

func TestConfirmationNamesTheRisk(t *testing.T) {
	_, r := withRack(t, noWorker())
	risks := r.Refused(client.CodeConfirmationRequired, perZone+"=100").Risks
	require.Len(t, risks, 1)
	require.Equal(t, []int{3, 300}, []int{risks[0].From, risks[0].To})

	plan := r.Plan(perZone + "=100")
	require.True(t, plan.NeedsConfirmation)
	require.Equal(t, risks, plan.Risks)
	require.Equal(t, 297, plan.NodesAdded)
	require.Positive(t, *plan.Cost.Monthly)
	require.Empty(t, r.Applies())
	require.Equal(t, client.StatusRunning, r.SetConfirmed(perZone+"=100").Status)
}

func TestEveryKindOfChangeHasAPlan(t *testing.T) {
	env, r := withRack(t)
	r.Change(timeout + "=1h")
	plan := func(body string) racktest.Response { return env.Do(http.MethodPost, r.Path("/plan"), body) }
	changes := func(body string) []client.Change {
		return racktest.Decode[client.Plan](plan(body), http.StatusOK).Changes
	}

	require.Equal(t, []client.Change{{Param: "version", Old: new("3.25.7"), New: new("3.25.8")}}, changes(`{"version": "v3.25.8"}`))
	require.Equal(t, []client.Change{{Param: timeout, Old: new("1h")}}, changes(`{"revision": 1}`))
	require.Empty(t, changes(`{"reconcile": true}`))

	budget := r.Plan("karpenter_disruption_budget_nodes=2")
	require.NotEmpty(t, budget.Disruption.Pools)
	require.NotEmpty(t, budget.Steps[0].Diff)

	for body, text := range map[string]string{
		`{}`: "exactly one of", `{"version": "3.25.8", "reconcile": true}`: "exactly one of",
		`{"version": "banana"}`: "such as 3.25.7", setBody(perZone, "abc"): "must be an integer from 1 to 100",
	} {
		refused(t, plan(body), http.StatusUnprocessableEntity, client.CodeInvalid, text)
	}
	require.Len(t, r.Applies(), 1)
}
