package convox_test

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const perZone = "karpenter_system_node_min_count_per_az"

// cli sends what the convox CLI sends in its Console mode.
type cli struct {
	t        *testing.T
	session  *racktest.Session
	password string
	rack     string
}

func start(t *testing.T, settings ...string) (*racktest.Env, *racktest.Rack, cli) {
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings(settings...))
	return env, env.AddRack(sandbox.Spec{Karpenter: true}), cli{t, env.WithToken(""), env.Token, "default/my-rack"}
}

func (c cli) as(password string) cli {
	c.password = password
	return c
}

func (c cli) send(method, path, form string) racktest.Response {
	c.t.Helper()
	contentType := "application/octet-stream"
	if form != "" {
		contentType = "application/x-www-form-urlencoded"
	}
	return c.session.Do(method, "/convox"+path+"?", form,
		"Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("convox:"+c.password)),
		"User-Agent: convox.go/dev", "Version: dev", "Accept: */*", "Content-Type: "+contentType,
		"Session:", "Rack: "+c.rack, "X-Convox-Actor: anyone")
}

func (c cli) get(path string) string {
	c.t.Helper()
	return string(racktest.Decode[json.RawMessage](c.send(http.MethodGet, path, ""), http.StatusOK))
}

// set echoes an old version, as the CLI does when an update lands between its read and its write.
func (c cli) set(params map[string]string) racktest.Response {
	c.t.Helper()
	encoded, err := json.Marshal(params)
	require.NoError(c.t, err)
	return c.send(http.MethodPut, "/racks/"+c.rack, url.Values{"params": {string(encoded)}, "version": {"3.24.9"}, "force": {"false"}}.Encode())
}

// failure is the text that the CLI takes for the format of its error.
func failure(resp racktest.Response, status int) string {
	return racktest.Decode[map[string]string](resp, status)["error"]
}

func TestLoginRacksRackAndParams(t *testing.T) {
	_, _, convox := start(t, racktest.APIOnly, "RACKD_CONVOX_ORG=acme")
	require.Contains(t, failure(convox.send(http.MethodGet, "/system", ""), http.StatusNotFound), `"acme"`)
	convox.rack = "acme/my-rack"

	const summary = `"name": "my-rack", "organization": {"name": "acme"}, "provider": "aws", "region": "us-east-2", "status": "running", "version": "3.25.7"`
	const detail = `{` + summary + `, "state": "", "parameters": {"karpenter_auth_mode": "true", "karpenter_enabled": "true"}}`
	require.JSONEq(t, `{"id": "bootstrap"}`, convox.get("/auth"))
	require.JSONEq(t, `[{`+summary+`}]`, convox.get("/racks"))
	require.JSONEq(t, detail, convox.get("/racks/acme/my-rack"))
	require.JSONEq(t, detail, convox.get("/system"))
}

func TestARackWithNothingStoredStillHasParameters(t *testing.T) {
	env, _, convox := start(t, racktest.APIOnly)
	env.AddRack(sandbox.Spec{Name: "plain"})
	require.Contains(t, convox.get("/racks/default/plain"), `"parameters":{}`)
}

func TestParamsSetIsAnOrdinaryChangeThatLeavesTheVersion(t *testing.T) {
	env, r, convox := start(t)
	config := base64.StdEncoding.EncodeToString([]byte(`{"nodePool":{"weight":10}}`))
	apply := racktest.Decode[client.Apply](convox.set(map[string]string{perZone: "2", "karpenter_config": config}), http.StatusAccepted)
	env.Expect(apply, client.StatusSucceeded)
	require.Equal(t, "3.25.7", r.Info().Version)
	require.Subset(t, r.Params(), client.Values{perZone: "2", "karpenter_config": `{"nodePool":{"weight":10}}`})
	row := r.History()[0]
	require.Equal(t, []string{"bootstrap", "", "convox rack params set"}, []string{row.Actor, row.OnBehalfOf, row.Reason})

	// The CLI sends these for an empty value.
	cleared := convox.set(map[string]string{"karpenter_config": "e30=", "additional_karpenter_nodepools_config": "W10=", "karpenter_node_overlays_config": "[]"})
	env.Expect(racktest.Decode[client.Apply](cleared, http.StatusAccepted), client.StatusSucceeded)
	require.Equal(t, client.Values{perZone: "2", "karpenter_auth_mode": "true", "karpenter_enabled": "true"}, r.Params())
}

func TestRefusedSets(t *testing.T) {
	env, r, convox := start(t, racktest.APIOnly)
	invalid := failure(convox.set(map[string]string{perZone: "0", "karpenter_disruption_budget_nodes": "150%"}), http.StatusUnprocessableEntity)
	require.Contains(t, invalid, "\n"+perZone+" must be an integer from 1 to 100")
	require.Contains(t, invalid, "%%")
	require.NotRegexp(t, `[^%]%[^%]`, invalid)

	require.Contains(t, failure(convox.set(map[string]string{"node_type": "t3.colossal"}), http.StatusConflict), "blocked")

	risky := failure(convox.set(map[string]string{perZone: "100", "karpenter_config": `{"nodePool": {"weight": 1}}`}), http.StatusConflict)
	require.Contains(t, risky, "300")
	require.Contains(t, risky, `rackctl params set -r my-rack 'karpenter_config={"nodePool": {"weight": 1}}' `+perZone+"=100 --yes")

	viewer := convox.as(env.As(client.RoleViewer).Token)
	require.Contains(t, failure(viewer.set(map[string]string{perZone: "2"}), http.StatusForbidden), "operator")
	for _, form := range []string{"force=false", "params=%7B", `params={"node_disk":50}`} {
		require.Contains(t, failure(convox.send(http.MethodPut, "/racks/default/my-rack", form), http.StatusBadRequest), "JSON object of strings")
	}
	require.Empty(t, r.Applies())
	require.Len(t, racktest.Decode[client.AuditList](env.Get("/v1/audit?action=params.set"), http.StatusOK).Items, 7)
}

func TestUpdateIsRefusedAndReleasesComeFromHistory(t *testing.T) {
	env, r, convox := start(t)
	refusal := failure(convox.send(http.MethodPut, "/racks/default/my-rack", "force=true&params=null&version=3.25.8"), http.StatusBadRequest)
	require.Contains(t, refusal, "installs no Convox software")
	require.Empty(t, r.Applies())

	env.Expect(racktest.Decode[client.Apply](env.Do(http.MethodPut, r.Path("/version"), `{"version": "3.25.8"}`), http.StatusAccepted), client.StatusSucceeded)
	const created = `"created":"[^"]+Z"`
	require.Regexp(t, `^\[\{"id":"3.25.8",`+created+`\},\{"id":"3.25.7",`+created+`\}\]$`, convox.get("/system/releases"))

	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, r.Path(""), "").Status)
	require.Equal(t, http.StatusCreated, env.Do(http.MethodPost, "/v1/racks", `{"name": "my-rack", "region": "us-east-2", "version": "3.25.9"}`).Status)
	require.Regexp(t, `^\[\{"id":"3.25.9",`+created+`\}\]$`, convox.get("/system/releases"))
}

func TestEveryRouteNeedsATokenInScope(t *testing.T) {
	env, _, convox := start(t, racktest.APIOnly)
	outsider := convox.as(env.As(client.RoleAdmin, "staging-*").Token)
	require.JSONEq(t, "[]", outsider.get("/racks"))
	ofARack := []string{"/racks/default/my-rack", "/system", "/system/releases"}
	for _, path := range ofARack {
		require.Contains(t, failure(outsider.send(http.MethodGet, path, ""), http.StatusNotFound), "no rack")
	}
	require.Contains(t, failure(outsider.set(map[string]string{perZone: "2"}), http.StatusNotFound), "no rack")

	for _, stranger := range []cli{convox.as(""), convox.as("wrong")} {
		for _, path := range append(ofARack, "/auth", "/racks") {
			require.Contains(t, failure(stranger.send(http.MethodGet, path, ""), http.StatusUnauthorized), "token")
		}
		require.Contains(t, failure(stranger.set(map[string]string{perZone: "2"}), http.StatusUnauthorized), "token")
	}

	expiry := time.Now().Add(4 * time.Second).Format(time.RFC3339Nano)
	brief := convox.as(env.NewToken(client.CreateTokenRequest{Name: "brief", Role: client.RoleViewer, ExpiresAt: expiry}).Token)
	racktest.Until(t, "the token to expire", func() bool { return brief.send(http.MethodGet, "/auth", "").Status != http.StatusOK })
	require.Contains(t, failure(brief.send(http.MethodGet, "/auth", ""), http.StatusUnauthorized), "cli token is expired")
}

func TestAChosenTokenArrivesPercentEncoded(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings(racktest.APIOnly, "RACKD_BOOTSTRAP_TOKEN=a/b@c+0123456789="))
	require.JSONEq(t, `{"id": "bootstrap"}`, cli{t: t, session: env.WithToken(""), password: "a%2Fb%40c+0123456789="}.get("/auth"))
}

func TestWhatIsNotServedSaysSoAndNeverRedirects(t *testing.T) {
	_, _, convox := start(t, racktest.APIOnly)
	for _, path := range []string{"/apps", "//system", "/system", "/racks/default/my-rack/"} {
		require.Contains(t, failure(convox.send(http.MethodPut, path, "params=null"), http.StatusNotFound), "node capacity only", path)
	}
	convox.rack = ""
	require.Contains(t, failure(convox.send(http.MethodGet, "/system", ""), http.StatusBadRequest), "CONVOX_HOST")
}
