package web_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/api/web"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestTheCookie(t *testing.T) {
	env, _ := withRack(t)
	form := url.Values{"token": {"  Bearer " + env.Token + "\n"}}
	cookie := cookieOf(t, stranger(env.Session).post("/login", form))
	require.True(t, cookie.HttpOnly)
	require.Equal(t, http.SameSiteLaxMode, cookie.SameSite)
	require.False(t, cookie.Secure)

	proxied := cookieOf(t, stranger(env.Session).post("/login", form, "X-Forwarded-Proto: https"))
	require.True(t, proxied.Secure)
	require.Equal(t, "__Host-"+cookie.Name, proxied.Name)

	v := signIn(t, env.Session)
	require.Equal(t, http.StatusUnauthorized, v.get("/v1/racks").Status, "the API takes no cookie")
	require.Negative(t, cookieOf(t, v.post("/logout", nil)).MaxAge)

	wrong := stranger(env.Session).post("/login", url.Values{"token": {"rackd_mistyped"}})
	requirePage(t, wrong, http.StatusUnauthorized, "The token is not known")
	require.Empty(t, wrong.Header.Get("Set-Cookie"))
	require.NotContains(t, wrong.Body, "rackd_mistyped")
}

func TestARevokedTokenIsSignedOutAndTold(t *testing.T) {
	env, _ := withRack(t)
	v := signIn(t, env.NewToken(client.CreateTokenRequest{Name: "auditor", Role: client.RoleViewer}))
	env.Do(http.MethodDelete, "/v1/tokens/auditor", "")
	requireRedirect(t, v.get("/history?kind=set"), "/login?next=%2Fhistory%3Fkind%3Dset")
	requirePage(t, v.get("/login"), http.StatusOK, `Token "auditor" has been revoked`)
}

func TestSignInLeadsOnlyToThisServer(t *testing.T) {
	env, _ := withRack(t)
	after := func(next string) racktest.Response {
		return stranger(env.Session).post("/login", url.Values{"token": {env.Token}, "next": {next}})
	}
	for _, next := range []string{"/racks/my-rack", "/history.csv?rack=my-rack", "/?q=my"} {
		requireRedirect(t, after(next), next)
	}
	for _, next := range []string{"", "https://example.com/", "//example.com", `/\example.com`, "/\t/example.com", `/./\example.com`, "?q=a"} {
		requireRedirect(t, after(next), "/")
	}
}

func TestOnlyDevModeSignsInByLink(t *testing.T) {
	env, _ := withRack(t)
	link := "/login?token=" + env.Token
	refused := stranger(env.Session).get(link)
	requireRedirect(t, refused, "/login?link=refused")
	require.Empty(t, refused.Header.Get("Set-Cookie"))
	requirePage(t, stranger(env.Session).get("/login?link=refused"), http.StatusOK, "That link did not sign you in")
	require.NotContains(t, env.Servers()[0].Log.String(), env.Token)

	var log strings.Builder
	svc := service.New(service.Config{Store: storetest.Open(t, env.DatabaseURL)})
	dev := web.New(web.Config{Service: svc, Logger: slog.New(slog.NewTextHandler(&log, nil)), SignInLinks: true})
	resp := httptest.NewRecorder()
	dev.ServeHTTP(resp, httptest.NewRequest(http.MethodGet, "https://127.0.0.1"+link, nil))
	require.Equal(t, "/", resp.Header().Get("Location"))
	require.Equal(t, "no-referrer", resp.Header().Get("Referrer-Policy"))
	require.Contains(t, resp.Header().Get("Set-Cookie"), "; Secure")
	require.Contains(t, log.String(), "route=/login")
	require.NotContains(t, log.String(), env.Token)
}

func TestEveryResponseHasTheStrictPolicy(t *testing.T) {
	env, _ := withRack(t)
	v := signIn(t, env.Session)
	for _, path := range []string{"/", "/login", "/racks/my-rack/change", "/nowhere", "/assets/console.js", "/history.csv"} {
		policy := v.get(path).Header.Get("Content-Security-Policy")
		for _, directive := range []string{"default-src 'none'", "script-src 'self';", "style-src 'self';", "form-action 'self'", "frame-ancestors 'none'"} {
			require.Contains(t, policy, directive, path)
		}
	}
	require.Equal(t, "no-store", v.get("/").Header.Get("Cache-Control"))
}

func TestUnknownPathsKeepTheirOwnErrors(t *testing.T) {
	env, _ := withRack(t)
	for path, contentType := range map[string]string{
		"/v1": "application/problem+json", "/v1/nowhere": "application/problem+json",
		"/convox/nowhere": "application/json", "/nowhere": "text/html; charset=utf-8",
	} {
		resp := stranger(env.Session).send(http.MethodHead, path, "")
		require.Equal(t, http.StatusNotFound, resp.Status, path)
		require.Equal(t, contentType, resp.Header.Get("Content-Type"), path)
	}
}

func TestCrossOriginWritesAreRefused(t *testing.T) {
	env, r := withRack(t)
	r.HoldJoins()
	running := r.Set(perZone + "=2")
	v := signIn(t, env.Session)
	form := url.Values{"p." + timeout: {"1h"}, "token": {env.Token}}
	for _, path := range []string{applyPath, "/applies/" + running.ID + "/cancel", "/login", "/logout"} {
		for _, header := range []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: https://example.com"} {
			resp := v.post(path, form, header)
			requirePage(t, resp, http.StatusForbidden, "came from another site")
			require.Empty(t, resp.Header.Get("Set-Cookie"))
		}
	}
	require.Len(t, r.Applies(), 1)
	require.NotContains(t, env.Story(running), "cancel")
	requirePage(t, v.post(applyPath, form, "Origin: "+env.URL()), http.StatusSeeOther)
}

func TestATokenSeesOnlyItsRacks(t *testing.T) {
	env, r := withRack(t)
	apply := r.Change(timeout + "=1h")
	env.AddRack(sandbox.Spec{Name: "staging-1", Karpenter: true})
	v := signIn(t, env.As(client.RoleAdmin, "staging-*"))

	for _, path := range []string{"/", "/history", "/history.csv", "/history.jsonl"} {
		resp := v.get(path)
		require.Contains(t, resp.Body, "staging-1", path)
		require.NotContains(t, resp.Body, "my-rack", path)
	}
	for _, page := range []string{"", "/applies", "/history", "/disruption", "/change", "/reconcile", "/import", "/revert?revision=1"} {
		requirePage(t, v.get("/racks/my-rack"+page), http.StatusNotFound)
	}
	requirePage(t, v.get("/applies/"+apply.ID), http.StatusNotFound)
	for _, path := range []string{planPath, applyPath, "/applies/" + apply.ID + "/cancel"} {
		requirePage(t, v.post(path, url.Values{"p." + timeout: {"3h"}}), http.StatusNotFound)
	}
	require.Len(t, r.Applies(), 1)
}

func TestRefusedWritesAreAuditedOnce(t *testing.T) {
	env, r := withRack(t)
	apply := r.Change(timeout + "=1h")
	viewer, admin := signIn(t, env.As(client.RoleViewer)), signIn(t, env.Session)
	requirePage(t, viewer.post(applyPath, url.Values{"p." + timeout: {"3h"}}), http.StatusForbidden, "operator role")
	requirePage(t, viewer.post("/applies/"+apply.ID+"/cancel", nil), http.StatusForbidden)
	requirePage(t, admin.send(http.MethodPost, "/racks/my-rack/applies?kind=revert", "reason=%zz"), http.StatusBadRequest, "malformed")
	requirePage(t, admin.post("/applies/"+apply.ID+"/cancel", nil), http.StatusConflict, "It was not cancelled", "already ended")
	requirePage(t, admin.post(planPath, url.Values{"p." + timeout: {"soon"}}), http.StatusUnprocessableEntity) // a plan is no write

	var logged []string
	for _, entry := range racktest.Decode[client.AuditList](env.Get("/v1/audit?outcome=refused"), http.StatusOK).Items {
		logged = append(logged, entry.Action)
	}
	require.Equal(t, []string{"apply.cancel", "rack.revert", "apply.cancel", "params.set"}, logged)
}

func TestTheRateLimitHolds(t *testing.T) {
	t.Parallel()
	v := signIn(t, racktest.New(t, racktest.WithSettings("RACKD_RATE_LIMIT=0.001")).Session)
	resp := v.get("/")
	requirePage(t, resp, http.StatusTooManyRequests, "over its limit")
	require.NotEmpty(t, resp.Header.Get("Retry-After"))
}
