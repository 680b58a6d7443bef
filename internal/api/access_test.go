package api_test

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestATokensSecretIsShownOnce(t *testing.T) {
	env, _ := withRack(t, noWorker())
	body := `{"name": "ci-bot", "role": "operator", "racks": ["staging-*"], "expires_at": "2999-06-30"}`
	created := racktest.Decode[client.Token](env.Do(http.MethodPost, "/v1/tokens", body), http.StatusCreated)
	require.Equal(t, "2999-06-30T23:59:59Z", created.ExpiresAt.Format(time.RFC3339))
	require.Equal(t, client.Identity{Name: "ci-bot", Kind: "token", Person: created.ID, Role: client.RoleOperator, Racks: []string{"staging-*"}},
		read[client.Identity](t, env.WithToken(created.Token), "/v1/whoami"))

	listed := pages[client.Token](t, env.Session, "/v1/tokens?limit=1", func() {})
	require.ElementsMatch(t, []string{"bootstrap", "ci-bot"}, names(listed, func(t client.Token) string { return t.Name + t.Token }))

	refused(t, env.Do(http.MethodPost, "/v1/tokens", body), http.StatusConflict, client.CodeConflict, "ci-bot")
	for body, text := range map[string]string{
		`{"name": "a", "role": "root"}`:                            "viewer, auditor, operator or admin",
		`{"name": "a", "role": "viewer", "expires_at": "someday"}`: "expires_at must be a date",
	} {
		refused(t, env.Do(http.MethodPost, "/v1/tokens", body), http.StatusUnprocessableEntity, client.CodeInvalid, text)
	}
}

func TestATokenExpires(t *testing.T) {
	env, _ := withRack(t, noWorker())
	brief := env.NewToken(client.CreateTokenRequest{Name: "brief", Role: client.RoleViewer, ExpiresAt: time.Now().Add(4 * time.Second).Format(time.RFC3339Nano)})
	racktest.Until(t, "the token to expire", func() bool { return brief.Get("/v1/whoami").Status != http.StatusOK })
	refused(t, brief.Get("/v1/whoami"), http.StatusUnauthorized, client.CodeUnauthorized, "expired")
}

func TestRevocationReachesEveryReplicaAndEndsStreams(t *testing.T) {
	env, r := withRack(t, noWorker())
	apply := r.Set(timeout + "=1h")
	elsewhere := env.Start().WithToken(env.NewToken(client.CreateTokenRequest{Name: "auditor", Role: client.RoleViewer}).Token)
	rest := openStream(t, elsewhere, apply)

	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, "/v1/tokens/auditor", "").Status)
	require.NotContains(t, rest(), "event: end")
	refused(t, elsewhere.Get("/v1/racks"), http.StatusUnauthorized, client.CodeUnauthorized, "revoked")
	require.True(t, slices.ContainsFunc(read[client.TokenList](t, env.Session, "/v1/tokens").Items, func(t client.Token) bool {
		return t.Name == "auditor" && t.RevokedAt != nil
	}))
}

func TestAScopedTokenSeesOnlyItsRacks(t *testing.T) {
	env, hidden := withRack(t, noWorker())
	hidden.Set(timeout + "=1h")
	own := env.AddRack(sandbox.Spec{Name: "staging-1"})
	scoped := env.As(client.RoleOperator, "staging-*")
	own.Via(scoped).Set(timeout + "=1h")

	for _, accept := range []string{"application/json", "text/csv", "application/jsonl"} {
		for _, path := range []string{"/v1/racks", "/v1/history", "/v1/params/" + timeout + "/racks?value=1h"} {
			body := scoped.Get(path, "Accept: "+accept).Body
			require.Contains(t, body, own.Name(), path)
			require.NotContains(t, body, hidden.Name(), path)
		}
	}
	require.Empty(t, hidden.Via(scoped).History())
	refused(t, scoped.Get(own.Path("/diff?other=my-rack")), http.StatusNotFound, client.CodeNotFound, `no rack is named "my-rack"`)
}

func TestADelegateActsForItsUsers(t *testing.T) {
	env, r := withRack(t, noWorker())
	console := env.NewToken(client.CreateTokenRequest{Name: "console", Role: client.RoleOperator, Delegate: true})
	resp := console.Do(http.MethodPatch, r.Path("/params"), setBody(timeout, "1h"), "X-Rackd-Actor: ops@example.com")
	require.Equal(t, "ops@example.com", racktest.Decode[client.Apply](resp, http.StatusAccepted).OnBehalfOf)

	for _, actor := range []string{"console", "ops@example.com"} {
		rows := read[client.HistoryList](t, env.Session, "/v1/history?actor="+actor).Items
		require.Equal(t, []string{"console for ops@example.com"}, names(rows, func(row client.HistoryRow) string { return row.Actor + " for " + row.OnBehalfOf }))
	}
}

func TestTheAuditLog(t *testing.T) {
	env, r := withRack(t, noWorker())
	ops := env.NewToken(client.CreateTokenRequest{Name: "ops", Role: client.RoleOperator})
	require.Equal(t, http.StatusForbidden, ops.Do(http.MethodPatch, r.Path(""), `{"max_node_increase": 500}`).Status)
	require.Equal(t, http.StatusOK, env.Do(http.MethodPatch, r.Path(""), `{"max_node_increase": 0}`).Status)
	require.Zero(t, r.Info().MaxNodeIncrease)
	r.Via(ops).Set(timeout + "=1h")
	ops.Cancel(r.Set(timeout + "=3h"))
	require.Equal(t, http.StatusUnprocessableEntity, ops.Do(http.MethodPut, r.Path("/version"), `{"version": "banana"}`).Status)
	spare := env.AddRack(sandbox.Spec{Name: "spare"})
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, spare.Path(""), "").Status)
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, "/v1/tokens/ops", "").Status)

	entries := func(query string) []string {
		return names(pages[client.AuditEntry](t, env.Session, "/v1/audit?limit=3"+query, func() {}), func(e client.AuditEntry) string {
			return fmt.Sprintf("%s %s(%s) %s", e.Actor, e.Action, e.Rack, cmp.Or(e.Code, e.Outcome))
		})
	}
	require.Equal(t, []string{
		"bootstrap token.revoke() accepted",
		"bootstrap rack.delete(spare) accepted",
		"bootstrap rack.register(spare) accepted",
		"ops version.set(my-rack) invalid",
		"ops apply.cancel(my-rack) accepted",
		"bootstrap rack.update(my-rack) accepted",
		"ops rack.update(my-rack) forbidden",
		"bootstrap token.create() accepted",
		"bootstrap rack.register(my-rack) accepted",
		"local token.create() accepted",
	}, entries(""))
	require.Len(t, entries("&rack=spare"), 2)
	require.Len(t, entries("&actor=ops&action=rack.update"), 1)
	require.Empty(t, entries("&until=2020-01-01"))
}

func TestTheRateLimitIsPerToken(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, noWorker(), racktest.WithSettings("RACKD_RATE_LIMIT=1"))
	busy := env.As(client.RoleViewer)
	var resp racktest.Response
	racktest.Until(t, "the limit", func() bool {
		resp = busy.Get("/v1/racks")
		return resp.Status != http.StatusOK
	})
	refused(t, resp, http.StatusTooManyRequests, client.CodeRateLimited, "limit")
	require.Equal(t, "1", resp.Header.Get("Retry-After"))
	require.Equal(t, http.StatusOK, env.Get("/v1/racks").Status)
}

func TestSecretsStayOutOfAnswersAndLogs(t *testing.T) {
	t.Parallel()
	const externalID, wrongID, stranger = "external-secret-1", "external-secret-2", "rackd_stranger_secret"
	env := racktest.New(t, noWorker(), racktest.WithSettings("RACKD_LOG_LEVEL=debug"))
	r := env.AddRack(sandbox.Spec{ExternalID: externalID})
	require.True(t, r.Registered.HasExternalID)
	ops := env.As(client.RoleOperator)

	denied := env.Do(http.MethodPatch, r.Path(""), `{"external_id": "`+wrongID+`"}`)
	require.Equal(t, http.StatusUnprocessableEntity, denied.Status)
	seen := fmt.Sprint(r.Registered, denied.Body,
		env.Do(http.MethodPatch, r.Path(""), `{"max_node_increase": "`+wrongID+`"}`).Body,
		env.Do(http.MethodPatch, r.Path(""), `{"external_id": "`+wrongID+`",}`).Body,
		env.Do(http.MethodDelete, "/v1/tokens/"+ops.Token, "").Body,
		env.WithToken(stranger).Get("/v1/racks?token="+stranger).Body,
		ops.Get(r.Path("")).Body, ops.Get("/v1/racks").Body, ops.Get("/v1/history").Body,
		env.Get("/v1/tokens").Body, env.Get("/v1/audit").Body)
	server := env.Servers()[0]
	server.Stop()
	require.Contains(t, server.Log.String(), denied.Header.Get("X-Request-Id"))
	for _, secret := range []string{externalID, wrongID, stranger, ops.Token, env.Token} {
		require.NotContains(t, seen+server.Log.String(), secret)
	}
}
