package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// withSurplus is a rack whose three groups each run two nodes, with a minimum of one.
func withSurplus(t *testing.T) (*racktest.Env, *racktest.Rack) {
	env, r := withRack(t)
	r.Change(perZone + "=2")
	r.Change(perZone + "=1")
	return env, r
}

func planOf(env *racktest.Env, r *racktest.Rack, body string) client.Plan {
	return racktest.Decode[client.Plan](env.Do(http.MethodPost, r.Path("/plan"), body), http.StatusOK)
}

func desiredSizes(r *racktest.Rack) (desired []int) {
	for _, group := range r.NodeGroups() {
		desired = append(desired, group.Desired)
	}
	return desired
}

func TestATrimTakesEveryGuardAndLeavesTheViewsCurrent(t *testing.T) {
	env, r := withSurplus(t)
	drift := r.Drift()
	require.True(t, drift.Surplus[0].Trimmable)
	require.Equal(t, 3, planOf(env, r, `{"trim": true}`).NodesRemoved)
	groups := fmt.Sprintf(`"groups": [" %s ", %[1]q]`, r.Groups()[0].Name)
	plan := planOf(env, r, `{"trim": true, `+groups+`}`)
	require.Equal(t, 1, plan.NodesRemoved)

	body := fmt.Sprintf(`{%s, "reason": "the sale is over", "risk_digest": %q}`, groups, plan.RiskDigest)
	refused(t, env.Do(http.MethodPost, r.Path("/trim"), body, `If-Match: "1.1.0"`), http.StatusPreconditionFailed, client.CodePreconditionFailed, "read them again")
	send := func(body string) racktest.Response {
		return env.Do(http.MethodPost, r.Path("/trim"), body, "Idempotency-Key: once")
	}
	apply := env.Expect(racktest.Decode[client.Apply](send(body), http.StatusAccepted), client.StatusSucceeded)
	require.Equal(t, client.ApplyKindTrim, apply.Kind)
	require.Equal(t, apply.ID, racktest.Decode[client.Apply](send(body), http.StatusAccepted).ID)
	refused(t, send(`{}`), http.StatusUnprocessableEntity, client.CodeIdempotencyKeyReused, "")

	require.Equal(t, []int{1, 2, 2}, desiredSizes(r))
	racktest.Until(t, "the rack's node count to fall", func() bool { return r.Info().LastCheck.Nodes == drift.Nodes-1 })
	entries := read[client.AuditList](t, env.Session, "/v1/audit?action=rack.trim&outcome=accepted").Items
	require.Len(t, entries, 1)
	require.Equal(t, []string{apply.ID, "the sale is over"}, []string{entries[0].Target, entries[0].Detail})
}

func TestEveryChangeThatLowersCanTrim(t *testing.T) {
	env, r := withRack(t)
	for _, change := range []struct{ method, route, body string }{
		{http.MethodPatch, "/params", `{"params": {"` + perZone + `": 1}, "trim": true, "confirm": true}`},
		{http.MethodPatch, "/params", `{"unset": ["` + perZone + `"], "trim": true, "confirm": true}`},
		{http.MethodPost, "/revert", `{"revision": 1, "trim": true, "confirm": true}`},
	} {
		r.Change(perZone + "=2")
		require.Equal(t, 3, planOf(env, r, change.body).NodesRemoved, change.body)
		apply := racktest.Decode[client.Apply](env.Do(change.method, r.Path(change.route), change.body), http.StatusAccepted)
		env.Expect(apply, client.StatusSucceeded)
		require.Equal(t, []int{1, 1, 1}, desiredSizes(r), change.body)
		require.Equal(t, apply.ID, read[client.AuditList](t, env.Session, "/v1/audit?action=rack.trim").Items[0].Target)
	}
}

func TestAPlanIsOfOneChange(t *testing.T) {
	env, r := withRack(t, noWorker())
	for body, text := range map[string]string{
		`{"trim": false}`:                                "exactly one of",
		`{"trim": true, "roll": {}}`:                     "exactly one of",
		`{"trim": true, "reconcile": true}`:              "exactly one of",
		`{"trim": true, "version": "3.25.8"}`:            "exactly one of",
		`{"unset": ["node_disk"], "revision": 1}`:        "exactly one of",
		`{"trim": true, "revision": 1, "groups": ["a"]}`: "groups goes only with",
		`{"roll": {}, "groups": ["a"]}`:                  "go inside roll",
		`{"trim": true, "groups": [""]}`:                 "groups has an empty name",
		`{"trim": true, "params": {}}`:                   "must name at least one parameter",
	} {
		refused(t, env.Do(http.MethodPost, r.Path("/plan"), body), http.StatusUnprocessableEntity, client.CodeInvalid, text)
	}
}

func TestEveryPlanHasEveryCount(t *testing.T) {
	env, r := withRack(t, noWorker())
	plan := racktest.Decode[map[string]json.RawMessage](env.Do(http.MethodPost, r.Path("/plan"), setBody(perZone, "2")), http.StatusOK)
	for field, want := range map[string]string{"nodes_added": "3", "nodes_replaced": "0", "nodes_removed": "0", "nodes_peak": "6", "pods_moved": "[]"} {
		require.JSONEq(t, want, string(plan[field]), field)
	}
}

func TestARollNeedsConfirmationAndClearsTheAdvice(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{OlderRelease: 1})
	behind := r.NodeGroups()[0]
	require.NotEmpty(t, behind.KubernetesVersion)
	require.Less(t, behind.ReleaseVersion, behind.LatestRelease)
	advice := func() []client.Finding { return read[client.FindingList](t, env.Session, r.Path("/advice")).Items }
	require.Len(t, advice(), 1, "Karpenter is off, and one group is behind")
	require.Contains(t, advice()[0].Message, behind.LatestRelease)

	roll := func(body string) racktest.Response { return env.Do(http.MethodPost, r.Path("/roll"), body) }
	plan := planOf(env, r, `{"roll": {}}`)
	require.Equal(t, 1, plan.NodesReplaced)
	require.Equal(t, plan.RiskDigest, refused(t, roll(""), http.StatusConflict, client.CodeConfirmationRequired, "cannot cancel").RiskDigest)
	refused(t, roll(fmt.Sprintf(`{"force": true, "risk_digest": %q}`, plan.RiskDigest)), http.StatusConflict, client.CodeConfirmationRequired, "does not cover")
	refused(t, roll(`{"kubernetes_version": "1.99", "confirm": true}`), http.StatusConflict, client.CodeBlocked, "control plane")

	body := fmt.Sprintf(`{"groups": [%q], "release": " %s ", "risk_digest": %q}`, behind.Name, behind.LatestRelease, plan.RiskDigest)
	apply := env.Expect(racktest.Decode[client.Apply](roll(body), http.StatusAccepted), client.StatusSucceeded)
	require.Equal(t, client.ApplyKindRoll, apply.Kind)
	require.Equal(t, behind.LatestRelease, r.NodeGroups()[0].ReleaseVersion)
	require.Empty(t, advice())
	outcomes := names(read[client.AuditList](t, env.Session, "/v1/audit?action=rack.roll").Items, func(e client.AuditEntry) string { return e.Outcome })
	require.Equal(t, []string{"accepted", "refused", "refused", "refused"}, outcomes)

	r.Inject(sandbox.Fault{Kind: sandbox.AccessDenied})
	require.Equal(t, "cluster_unreadable", advice()[0].Code)
}

func TestPoolsShowUseAndReplacement(t *testing.T) {
	env, r := withRack(t)
	r.Change("karpenter_cpu_limit=200")
	nodes, err := r.Kube.AddPoolNodes("workload", 3)
	require.NoError(t, err)
	require.NoError(t, r.Kube.DriftNode(nodes[0]))

	pools := read[client.PoolList](t, env.Session, r.Path("/pools")).Items
	require.Len(t, pools, 1)
	pool := pools[0]
	require.Equal(t, client.Pool{Name: "workload", Ready: true, Nodes: 3, ReadyNodes: 3, NodesToReplace: new(1), Limits: pool.Limits}, pool)
	require.Equal(t, []string{"cpu", "200"}, []string{pool.Limits[0].Resource, pool.Limits[0].Limit})
	require.Positive(t, pool.Limits[0].Percent)

	classic := env.AddRack(sandbox.Spec{Name: "classic"})
	require.JSONEq(t, `{"items": [], "next_cursor": ""}`, env.Get(classic.Path("/pools")).Body)
}
