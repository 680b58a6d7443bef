package web_test

import (
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/signin"
	"github.com/rackd/rackd/internal/signin/signintest"
)

// withProvider is an installation whose provider knows two operators, an auditor and a guest.
func withProvider(t *testing.T) (_ *racktest.Env, _ *signintest.Provider, openTab func() *tab) {
	t.Parallel()
	// The provider has to know rackd's address beforehand, so a listener of the test's own passes requests on.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	front := "http://" + listener.Addr().String()
	provider := signintest.NewProvider(t, front+signin.CallbackPath, map[string][]string{
		"author": {"staff", "platform"}, "approver": {"platform"}, "auditor": {"compliance"}, "guest": {"staff"},
	})
	provider.SetDown(true) // and rackd starts all the same
	env := racktest.New(t, racktest.WithSettings(signintest.Settings(t, "url: "+front+`
oidc:
  issuer: `+provider.URL+`
  client_id: `+signintest.ClientID+`
  rules:
    - {claims: {groups: platform}, role: operator, racks: [my-*, production]}
    - {claims: {groups: compliance}, role: auditor}
`)...))
	provider.SetDown(false)
	server, err := url.Parse(env.URL())
	require.NoError(t, err)
	proxy := &http.Server{Handler: httputil.NewSingleHostReverseProxy(server)}
	go func() { _ = proxy.Serve(listener) }() // it ends with Close
	t.Cleanup(func() { proxy.Close() })
	return env, provider, func() *tab {
		b := newTab(t, env)
		b.base = front
		return b
	}
}

// signInAs opens a page, is sent to the provider's own form, and comes back.
func (b *tab) signInAs(user, path string) *tab {
	b.t.Helper()
	b.open(path)
	b.follow("#provider")
	return b.logInAtProvider(user)
}

func (b *tab) logInAtProvider(user string) *tab {
	b.t.Helper()
	b.fill("#username", user)
	b.fill("#password", signintest.Password)
	b.follow("button[type=submit]")
	return b
}

func TestPeopleSignInWithTheProvider(t *testing.T) {
	env, provider, openTab := withProvider(t)
	env.AddRack(sandbox.Spec{})
	env.AddRack(sandbox.Spec{Name: "other"})
	b := openTab().signInAs("author", "/racks/my-rack/history?kind=set")
	require.Equal(t, "/racks/my-rack/history?kind=set", eval[string](b, "location.pathname + location.search"))
	require.Contains(t, b.text(".who"), "author@example.com operator")
	b.open("/")
	require.Equal(t, 1, b.count("tbody tr"), "the rule gives only some racks")
	require.Equal(t, "user:"+provider.URL+"#author", *env.Audit("action=session.start")[0].ActorID)

	guest := openTab().signInAs("guest", "/")
	require.Contains(t, guest.text("#notice"), "guest@example.com matches no rule")
	guest.inspect("login-refused")
	require.Equal(t, "guest@example.com", env.Audit("action=session.start&outcome=refused")[0].Actor)

	provider.SetDown(true)
	b.open("/racks/my-rack")
	require.Equal(t, "my-rack", b.text("h1"), "a session needs no provider")
	guest.signIn(env.Token, "/history")
	require.Equal(t, http.StatusOK, env.Get("/readyz").Status)
}

func TestASignInWithAnyFlawIsRefused(t *testing.T) {
	env, provider, openTab := withProvider(t)
	b := openTab()
	requireRefused := func(says string) {
		t.Helper()
		require.Contains(t, b.text("#notice"), says)
		b.open("/")
		require.Equal(t, "Sign in", b.text("h1"))
	}
	provider.SetDown(true)
	b.open("/login")
	b.follow("#provider")
	requireRefused("does not answer: try again shortly, or use a token")
	provider.SetDown(false)

	for says, claims := range map[string]signintest.Claims{
		"different provider": {"iss": provider.URL + "/"},
		"expected audience":  {"aud": "another-client"},
		"another client":     {"aud": []string{signintest.ClientID, "another-client"}, "azp": "another-client"},
		"nonce":              {"nonce": "another"},
		"expired":            {"exp": time.Now().Unix() - 1},
		"another person":     {"sub": "approver"},
	} {
		provider.Forge(claims)
		b.signInAs("author", "/")
		requireRefused(says)
	}
	provider.Forge(nil)

	// The first tab's state is no longer the browser's once a second sign-in has begun.
	b.follow("#provider")
	first := eval[string](b, "location.href")
	b.open("/login/provider")
	b.do(chromedp.Navigate(first))
	b.logInAtProvider("author")
	requireRefused("did not begin in this browser")
	require.Empty(t, env.Audit("action=session.start&outcome=accepted"))

	// Someone who has copied both the browser's cookie and the address with the code gains nothing.
	begun := stranger(env.Session).get("/login/provider")
	attempt := cookieOf(t, begun)
	b.do(chromedp.Navigate(begun.Header.Get("Location")))
	callback := eval[string](b.logInAtProvider("author"), "location.pathname + location.search")
	requireRefused("did not begin in this browser")
	replay := func() racktest.Response {
		return stranger(env.Session).get(callback, "Cookie: "+attempt.Name+"="+attempt.Value)
	}
	requireRedirect(t, replay(), "/")
	requirePage(t, replay(), http.StatusUnauthorized, "did not accept the sign-in's code")
	provider.AcceptReplays()
	requirePage(t, replay(), http.StatusUnauthorized, "used already")
	require.Len(t, env.Audit("action=session.start&outcome=accepted"), 1)
}

func TestSigningOutEndsTheSessionOnEveryReplica(t *testing.T) {
	env, _ := withRack(t)
	v, other := signIn(t, env.Session), signIn(t, env.Session)
	require.NotContains(t, v.cookie, base64.RawURLEncoding.EncodeToString([]byte(env.Token)))
	elsewhere := visitor{env.Start().WithToken(""), v.cookie}
	requirePage(t, elsewhere.get("/"), http.StatusOK)

	v.post("/logout", nil)
	requireRedirect(t, v.get("/"), "/login")
	requirePage(t, v.get("/login"), http.StatusOK, "The session has ended")
	racktest.Until(t, "the other replica to refuse it", func() bool { return elsewhere.get("/").Status == http.StatusSeeOther })
	requirePage(t, other.get("/"), http.StatusOK)

	rotated := signIn(t, env.Person("ops"))
	env.Do(http.MethodPost, "/v1/tokens/ops/rotate", "")
	requireRedirect(t, rotated.get("/"), "/login")
}

func TestACodeLogsAProgramInAsWhoeverConfirmsIt(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings(signintest.Settings(t, "url: https://rackd.example.com\nsession_lifetime: 8s")...))
	login := racktest.Decode[client.Login](env.WithToken("").Do(http.MethodPost, "/v1/logins", ""), http.StatusCreated)
	program := env.WithToken(login.Token)
	require.Equal(t, http.StatusUnauthorized, program.Get("/v1/whoami").Status)
	code := url.Values{"code": {" " + strings.ToLower(strings.Replace(login.Code, "-", " – ", 1))}}
	requireRedirect(t, stranger(env.Session).post("/login/code", code), "/login?next=%2Flogin%2Fcode")

	ops := env.Person("ops")
	v := signIn(t, ops)
	require.NotContains(t, v.get("/login/code?"+code.Encode()).Body, strings.ToLower(login.Code[:4]))
	requirePage(t, v.post("/login/code", url.Values{"code": {"BBBB-BBBB"}}), http.StatusNotFound, "No login waits under this code")
	requirePage(t, v.post("/login/code", code), http.StatusOK, "rackctl is logged in")
	require.Equal(t, "ops", racktest.Decode[client.Identity](program.Get("/v1/whoami"), http.StatusOK).Name)
	requirePage(t, v.post("/login/code", code), http.StatusNotFound)

	racktest.Until(t, "the session to end", func() bool { return v.get("/").Status == http.StatusSeeOther })
	require.Equal(t, http.StatusUnauthorized, program.Get("/v1/whoami").Status, "it ends with the session that confirmed it")
	require.Equal(t, http.StatusOK, ops.Get("/v1/whoami").Status)
}
