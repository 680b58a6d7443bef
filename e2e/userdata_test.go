package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd"
	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/api/convox"
	"github.com/rackd/rackd/internal/api/web"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

// readRoutes lists the patterns of every GET route: the API's, the console's and Convox's.
func readRoutes(t *testing.T) (patterns []string) {
	spec, err := openapi3.NewLoader().LoadFromData(rackd.OpenAPI)
	require.NoError(t, err)
	for path, item := range spec.Paths.Map() {
		if item.Get != nil {
			patterns = append(patterns, path)
		}
	}
	for prefix, handler := range map[string]http.Handler{"": web.New(web.Config{Logger: slog.Default()}), "/convox": convox.New(nil, "")} {
		require.NoError(t, chi.Walk(handler.(chi.Routes), func(method, route string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
			if method == http.MethodGet && route != "/login/provider" && route != "/login/callback" { // they need an identity provider
				patterns = append(patterns, prefix+route)
			}
			return nil
		}))
	}
	return patterns
}

// askAnyFrontEnd presents the session's token in the way that the path's front end takes it.
func askAnyFrontEnd(s *racktest.Session, r *racktest.Rack, method, path, body string, headers ...string) racktest.Response {
	headers = append(headers, "Rack: default/"+r.Name(), "Cookie: rackd_session="+base64.RawURLEncoding.EncodeToString([]byte(s.Token)))
	if strings.HasPrefix(path, "/convox") {
		headers = append(headers, "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("convox:"+s.Token)))
	}
	return s.Do(method, path, body, headers...)
}

// addressesOf fills in a route's pattern in every way that the rack's applies and documents allow.
func addressesOf(route string, r *racktest.Rack, applies []client.Apply, proposal client.Proposal, rollout client.Rollout) (paths []string) {
	for _, a := range applies {
		for _, param := range []string{"karpenter_config", poolsParam} {
			paths = append(paths, strings.NewReplacer(
				"{rack}", r.Name(), "proposals/{id}", "proposals/"+proposal.ID, "rollouts/{id}", "rollouts/"+rollout.ID, "{id}", a.ID,
				"{param}", param, "{org}", "default", "{name}", "hook",
			).Replace(route))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// askings are the further ways to ask a route, each a query or a header.
var askings = map[string][]string{
	"/v1/racks/{rack}/params":    {"?view=effective", "?revision=1", "?revision=2", "?at=2999-01-01"},
	"/v1/racks/{rack}/diff":      {"?from=1"},
	"/v1/racks/{rack}/manifests": {"Accept: application/yaml"},
	"/v1/racks/{rack}/export":    {"?format=convox"},
	"/v1/history":                {"Accept: text/csv", "Accept: application/jsonl"},
	"/v1/applies/{id}":           {"?wait=1s"},
	"/v1/applies/{id}/events":    {"Accept: text/event-stream"},
	"/racks/{rack}/revert":       {"?revision=1"},
}

func TestAViewerSeesUserDataAtNoAddress(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	script := func(name string) string {
		return fmt.Sprintf("#!/bin/sh\necho '%s' \"%s\", {%[1]s}\n%s\n", secret, name, strings.Repeat("# "+secret+"\n", 30))
	}
	config := func(name string) string { return "karpenter_config=" + configWithUserData(script(name)) }
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true, Convox: racktest.Version})

	// Each of these leaves user data in other places: values, steps, Convox's command, a rollback's events, a failure, drift.
	pools := fmt.Sprintf(`[{"name":"batch","ec2NodeClass":{"userData":%q}}]`, script("pool"))
	r.Change(config("set"), poolsParam+"="+base64.StdEncoding.EncodeToString([]byte(pools)))
	accept := r.Kube.AddJudge(func(o rack.Object) kubesim.Verdict {
		if o.Spec["userData"] == script("refused") {
			return kubesim.Verdict{Condition: "ValidationSucceeded", Reason: "Invalid", Message: fmt.Sprintf("userData %q is invalid", script("refused"))}
		}
		return kubesim.Verdict{}
	})
	env.Expect(r.SetConfirmed(config("refused")), client.StatusRolledBack)
	accept()
	rollout := env.Reaches(env.RollOut(client.RolloutRequest{Change: client.PlanRequest{Params: racktest.Values(config("rolled out"))}, Confirm: true}), "succeeded: succeeded")
	newReceiver(t, env, client.CreateWebhookRequest{Name: "hook"})
	proposal := r.Via(env.Person("author")).Propose(client.PlanRequest{Params: racktest.Values(config("proposed")), NotBefore: after(time.Hour), Confirm: true})
	require.NoError(t, r.Kube.EditObject(rack.KindNodeClass, "workload", func(class *rack.Object) { class.Spec["userData"] = script("by hand") }))
	require.NotEqual(t, client.StatusSucceeded, env.Wait(r.SetConfirmed(config("blocked"))).Status)

	routes, applies := readRoutes(t), r.Applies()
	// leaks lists the addresses whose answers hold the secret.
	leaks := func(s *racktest.Session, only ...string) (found []string) {
		ask := func(name, method, path, body string, headers ...string) {
			if only != nil && !slices.Contains(only, name) {
				return
			}
			resp := askAnyFrontEnd(s, r, method, path, body, headers...)
			assert.NotContains(t, []int{http.StatusNotFound, http.StatusUnauthorized, http.StatusInternalServerError}, resp.Status, name)
			if strings.Contains(resp.Body, secret) {
				found = append(found, name)
			}
		}
		for _, route := range routes {
			for _, path := range addressesOf(route, r, applies, proposal, rollout) {
				ask(route, http.MethodGet, path, "")
				for _, asking := range askings[route] {
					if strings.HasPrefix(asking, "?") {
						ask(route+asking, http.MethodGet, path+asking, "")
					} else {
						ask(route+" "+asking, http.MethodGet, path, "", asking)
					}
				}
			}
		}
		for _, body := range []string{`{"params":{"karpenter_config":""}}`, `{"revision":1}`, `{"reconcile":true}`, `{"import":true}`, `{"version":"3.20.0"}`} {
			ask("plan "+body, http.MethodPost, r.Path("/plan"), body)
		}
		return found
	}

	viewer := env.As(client.RoleViewer)
	require.Empty(t, leaks(viewer))
	require.NotContains(t, env.Get("/v1/events").Body, secret, "events leave rackd, so they hold it for nobody")
	require.Len(t, r.Via(viewer).Drift().Differences, len(r.Drift().Differences), "the mask is no drift")

	// The same walk finds it with a token that may see it, so these addresses do hold it.
	holding := []string{
		"/v1/racks/{rack}/params?revision=2", "/v1/params/{param}/racks", "/v1/racks/{rack}/diff?from=1", "/v1/history Accept: text/csv",
		"/v1/racks/{rack}/applies", "/v1/applies/{id}/events", "/v1/racks/{rack}/manifests", "/v1/racks/{rack}/drift", "/v1/racks/{rack}/advice",
		`plan {"reconcile":true}`, "/convox/system", "/racks/{rack}", "/applies/{id}", "/history",
		"/v1/proposals", "/v1/proposals/{id}", "/proposals/{id}", "/v1/applies", "/v1/rollouts/{id}/plan", "/rollouts/{id}/plan",
	}
	require.Subset(t, leaks(env.As(client.RoleOperator), holding...), holding)

	sentBack, err := json.Marshal(map[string]client.Values{"params": {poolsParam: r.Via(viewer).Params()[poolsParam]}})
	require.NoError(t, err)
	require.Contains(t, racktest.Decode[client.Problem](env.Do(http.MethodPatch, r.Path("/params"), string(sentBack)), 422).Detail, "operator's token")
}
