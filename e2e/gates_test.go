package e2e

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// A way in sends a change with no confirmation, and returns the answer. It gives the reason unless that is empty.
type wayIn struct {
	send func(s scene, reason string) racktest.Response
	// replaces says whether the change replaces nodes and adds to the cost.
	replaces bool
}

func viaAPI(method, path string, body map[string]any) func(scene, string) racktest.Response {
	return func(s scene, reason string) racktest.Response {
		sent := map[string]any{"reason": reason}
		maps.Copy(sent, body)
		text, err := json.Marshal(sent)
		require.NoError(s.t, err)
		return s.env.Do(method, s.Path(path), string(text))
	}
}

func viaConsole(kind string, form url.Values) func(scene, string) racktest.Response {
	return func(s scene, reason string) racktest.Response {
		return askAnyFrontEnd(s.env.Session, s.Rack, http.MethodPost, "/racks/"+s.Name()+"/applies?kind="+kind, form.Encode()+"&reason="+url.QueryEscape(reason))
	}
}

// waysIn are for a rack whose nodes were larger at revision 1 and which has one to trim.
var waysIn = map[string]wayIn{
	"set":       {viaAPI(http.MethodPatch, "/params", map[string]any{"params": racktest.Values("node_type=m5.4xlarge")}), true},
	"no change": {viaAPI(http.MethodPatch, "/params", map[string]any{"params": racktest.Values("node_type=t3.medium")}), false},
	"version":   {viaAPI(http.MethodPut, "/version", map[string]any{"version": "3.25.8"}), false},
	"revert":    {viaAPI(http.MethodPost, "/revert", map[string]any{"revision": 1}), true},
	"reconcile": {viaAPI(http.MethodPost, "/reconcile", nil), false},
	"import":    {viaAPI(http.MethodPost, "/import", nil), false},
	"trim":      {viaAPI(http.MethodPost, "/trim", nil), false},
	"roll":      {viaAPI(http.MethodPost, "/roll", nil), false},

	"console set":       {viaConsole("set", url.Values{"p.node_type": {"m5.4xlarge"}}), true},
	"console revert":    {viaConsole("revert", url.Values{"revision": {"1"}}), true},
	"console reconcile": {viaConsole("reconcile", nil), false},
	"console import":    {viaConsole("import", nil), false},
	"console trim":      {viaConsole("trim", nil), false},
	"console roll":      {viaConsole("roll", nil), false},

	"convox": {func(s scene, _ string) racktest.Response {
		return s.env.Do(http.MethodPut, "/convox/racks/default/"+s.Name(), url.Values{"params": {`{"node_type":"m5.4xlarge"}`}}.Encode(),
			"Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("convox:"+s.env.Token)))
	}, true},
}

func TestEveryGateHoldsForEveryWayIn(t *testing.T) {
	t.Parallel()
	until := time.Now().Add(time.Hour).UTC().Truncate(time.Minute)
	policy := func(rules string) func(scene) { return func(s scene) { s.Update(`{"policy": {` + rules + `}}`) } }
	for name, gate := range map[string]struct {
		raise      func(scene)
		reason     string
		status     int
		code       client.Code
		says       string
		whenQueued string // how a queued apply ends
	}{
		"reason":   {policy(`"require_reason": true`), " \u200b ", 422, client.CodeInvalid, "reason is required", "rejected invalid"},
		"approval": {policy(`"require_approval": true`), "why", 409, client.CodeApprovalRequired, "second person", "rejected approval_required"},
		"freeze": {func(s scene) {
			s.env.Freeze(client.CreateFreezeRequest{Name: "launch", Reason: "launch day", Until: until.Format(time.RFC3339)})
		}, "why", 409, client.CodeFrozen, "frozen until " + until.Format("Mon 2006-01-02 15:04 MST"), "rejected frozen"},
		"replacement": {policy(`"confirm_replacement": true`), "why", 409, client.CodeConfirmationRequired, "replaces node group", "rolled_back blocked"},
		"cost":        {policy(`"max_monthly_increase": 100`), "why", 409, client.CodeConfirmationRequired, "max_monthly_increase is $100", "rolled_back blocked"},
	} {
		t.Run(name, func(t *testing.T) {
			s := onSandbox(t, sandbox.Spec{Karpenter: true, Zones: 1, InstanceType: "m5.4xlarge", OlderRelease: 1})
			s.Change("node_type=t3.medium")

			// The apply that has started finishes, and the one behind it meets the gate.
			release := s.HoldJoins()
			started, queued := s.Set(perZone(2)), s.Set("node_type=m5.4xlarge")
			gate.raise(s)
			release()
			s.env.Expect(started, client.StatusSucceeded)
			queued = s.env.Wait(queued)
			require.Equal(t, gate.whenQueued, string(queued.Status)+" "+queued.Error.Code, queued.Error.Message)
			require.Contains(t, queued.Error.Message, gate.says)

			applies, writes := len(s.Applies()), len(s.Writes())
			for way, in := range waysIn {
				if gate.code == client.CodeConfirmationRequired && !in.replaces {
					continue
				}
				resp := in.send(s, gate.reason)
				require.Equal(t, gate.status, resp.Status, "%s: %s", way, resp.Body)
				require.Contains(t, strings.ToLower(resp.Body), strings.ToLower(gate.says), way)
				require.Equal(t, string(gate.code), s.env.Audit("outcome=refused")[0].Code, way)
			}
			require.Len(t, s.Applies(), applies)
			require.Len(t, s.Writes(), writes)
		})
	}
}

func TestAFreezeSelectsByLabelsAndOnlyAnAdminOverridesIt(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	env, staging, ops := s.env, s.env.AddRack(sandbox.Spec{Name: "staging", Karpenter: true}), s.env.Person("ops")
	s.Update(`{"labels": {"env": "prod"}}`)
	apply, release := raiseAndHold(t, s.Rack, 2)
	defer release()
	request := client.CreateFreezeRequest{Name: "always", Selector: "env in (prod)", Reason: "audit", Schedule: "* * * * *", Duration: "1h", TimeZone: "asia/tokyo"}
	created := env.Freeze(request)
	require.Equal(t, []any{true, "Asia/Tokyo"}, []any{created.InForce, created.TimeZone})

	env.Cancel(apply)
	env.Expect(apply, client.StatusRolledBack)
	release()
	staging.Change(perZone(2))
	require.True(t, s.Plan(perZone(3)).Frozen)
	listed := func(as *racktest.Session, query string) int {
		return len(racktest.Decode[client.FreezeList](as.Get("/v1/freezes"+query), http.StatusOK).Items)
	}
	require.Equal(t, []int{1, 1, 0, 0}, []int{listed(ops, ""), listed(ops, "?rack=my-rack"), listed(ops, "?rack=staging"), listed(env.As(client.RoleAdmin, "staging"), "")})
	_, err := env.As(client.RoleAdmin, "staging").Client.CreateFreezeWithResponse(t.Context(), nil, request)
	_ = racktest.Refusal(t, err, client.CodeForbidden)

	override := client.SetParamsRequest{Params: racktest.Values(perZone(3)), OverrideFreeze: true}
	_, err = env.Client.SetParamsWithResponse(t.Context(), s.Name(), nil, override)
	require.Equal(t, "reason is required to override a freeze", racktest.Refusal(t, err, client.CodeInvalid).Detail)
	override.Reason = "the site is down"
	_, err = ops.Client.SetParamsWithResponse(t.Context(), s.Name(), nil, override)
	_ = racktest.Refusal(t, err, client.CodeForbidden)
	apply = env.Expect(s.Submit(override), client.StatusSucceeded)
	require.Equal(t, []string{"always", "always"}, []string{apply.Overrode, s.History()[0].Overrode})
	entry := env.Audit("action=freeze.override")[0]
	require.Equal(t, []string{apply.ID, "the site is down"}, []string{entry.Target, entry.Reason})
}

func TestLooseningAGuardNeedsAReasonAndIsAudited(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	const guarded = `"labels": {"env": "prod"}, "max_node_increase": 5,
		"policy": {"require_reason": true, "require_approval": true, "confirm_replacement": true, "max_monthly_increase": 100}`
	require.Equal(t, []string{"nobody_can_approve"}, racktest.Codes(s.Update("{"+guarded+"}").Warnings))
	s.env.Freeze(client.CreateFreezeRequest{Name: "now", Reason: "why", Until: "2999-01-01"})
	s.env.Freeze(client.CreateFreezeRequest{Name: "later", Selector: "env=prod", Reason: "why", From: "2998-01-01", Until: "2999-01-01"})

	for i, test := range []struct{ method, path, body, says string }{
		{http.MethodPatch, s.Path(""), `"max_node_increase": 6`, "raise max_node_increase from 5 to 6"},
		{http.MethodPatch, s.Path(""), `"policy": {"require_reason": true, "require_approval": true, "confirm_replacement": true, "max_monthly_increase": 101}`, "loosen the policy"},
		{http.MethodPatch, s.Path(""), `"policy": {"require_reason": true}`, "loosen the policy"},
		{http.MethodPatch, s.Path(""), `"labels": {"env": "prod", "team": "web"}`, "relabel the rack during freeze now"},
		{http.MethodDelete, "/v1/freezes/now", "", "freeze"},
		{http.MethodPatch, s.Path(""), `"labels": {}`, "take the rack out of freeze later"},
		{http.MethodDelete, s.Path(""), "", "remove a rack that is under the policy {require_reason}"},
	} {
		send := func(reason string) racktest.Response {
			if test.method == http.MethodDelete {
				return s.env.Do(test.method, test.path+"?reason="+reason, "")
			}
			return s.env.Do(test.method, test.path, `{"reason": "`+reason+`", `+test.body+`}`)
		}
		require.Contains(t, racktest.Decode[client.Problem](send(""), http.StatusUnprocessableEntity).Detail, test.says)
		require.Less(t, send("because").Status, http.StatusMultipleChoices)
		entries := s.env.Audit("action=guard.loosen")
		require.Len(t, entries, i+1)
		require.Equal(t, "because", entries[0].Reason)
		require.Contains(t, entries[0].Detail, test.says)
	}
}
