package api_test

import (
	"encoding/csv"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/signin/signintest"
)

func TestAJobExchangesItsTokenOnce(t *testing.T) {
	const audience = "https://rackd.example.com"
	github := signintest.NewGitHub(t)
	settings := func(ref string) []string {
		return signintest.Settings(t, "url: "+audience+"\ngithub:\n  issuer: "+github.URL+"\n  rules:\n"+
			"    - {claims: {repository_id: 42, ref: "+ref+"}, role: admin, racks: my-*}\n")
	}
	env, r := withRack(t, racktest.WithSettings(settings("refs/heads/main")...))
	exchange := func(token string) racktest.Response {
		return env.WithToken("").Do(http.MethodPost, "/v1/tokens/exchange", `{"token": "`+token+`"}`)
	}
	for says, token := range map[string]string{
		"expected audience":  github.Token(signintest.Claims{"aud": "sts.amazonaws.com"}),
		"different provider": github.Token(signintest.Claims{"aud": audience, "iss": "https://example.com"}),
		"expired":            github.Token(signintest.Claims{"aud": audience, "exp": time.Now().Unix() - 1}),
		"signature":          signintest.NewGitHub(t).Token(signintest.Claims{"aud": audience, "iss": github.URL}),
		"no jti":             github.Token(signintest.Claims{"aud": audience, "jti": nil}),
		"malformed":          "",
	} {
		refused(t, exchange(token), http.StatusUnauthorized, client.CodeUnauthorized, says)
	}
	// A repository that has taken over the name has another id.
	refused(t, exchange(github.Token(signintest.Claims{"aud": audience, "repository_id": "43"})), http.StatusForbidden, client.CodeForbidden, `repository_id "43"`)
	require.Empty(t, env.Audit("action=session.start"), "strangers cannot fill the log")
	refused(t, exchange(github.Token(signintest.Claims{"aud": audience, "ref": "refs/pull/1/merge"})), http.StatusForbidden, client.CodeForbidden, "matches no rule")
	require.Len(t, env.Audit("action=session.start&outcome=refused"), 1)

	token := github.Token(signintest.Claims{"aud": audience})
	session := racktest.Decode[client.Session](exchange(token), http.StatusCreated)
	require.WithinDuration(t, time.Now().Add(time.Hour), session.ExpiresAt, time.Minute)
	require.Contains(t, env.Audit("action=session.start")[0].Detail, `run_id "7"`)
	refused(t, exchange(token), http.StatusUnauthorized, client.CodeUnauthorized, "used already")

	job := env.WithToken(session.Token)
	r.Via(job).Change(timeout + "=1h")
	row := r.History()[0]
	require.Equal(t, []string{"github:example/infra", "github:42", "releaser"}, []string{row.Actor, *row.ActorID, row.OnBehalfOf})
	refused(t, job.Do(http.MethodPost, "/v1/tokens", `{"name": "lasting", "role": "viewer", "racks": ["my-rack"]}`), http.StatusForbidden, client.CodeForbidden, "expires at")

	r.Update(`{"policy": {"require_approval": true}}`)
	ops, request := env.Person("ops"), client.PlanRequest{Params: racktest.Values(timeout + "=3h")}
	_, err := job.TryApprove(r.Via(ops).Propose(request))
	require.Contains(t, racktest.Refusal(t, err, client.CodeForbidden).Detail, "CI job")
	env.Carried(ops.Approve(r.Via(job).Propose(request)))

	// A session has what the rules of the replica give it, and not what it had at its start.
	stricter := env.Start(settings("refs/heads/release")...)
	refused(t, stricter.WithToken(session.Token).Get("/v1/racks"), http.StatusUnauthorized, client.CodeUnauthorized, "matches no rule")
	require.Equal(t, 1, racktest.Decode[client.EndedSessions](env.Do(http.MethodPost, "/v1/sessions/end", `{"name": "github:42"}`), http.StatusOK).Ended)
	require.Equal(t, http.StatusUnauthorized, job.Get("/v1/racks").Status)
}

func TestRotationAndLastUse(t *testing.T) {
	env, _ := withRack(t, noWorker())
	first := env.Person("ci-bot")
	lastUse := func() *time.Time { return read[client.TokenList](t, env.Session, "/v1/tokens").Items[1].LastUsedAt }
	require.Nil(t, lastUse())
	works := func(s *racktest.Session) bool { return s.Get("/v1/whoami").Status == http.StatusOK }
	require.True(t, works(first))
	require.WithinDuration(t, time.Now(), *lastUse(), time.Minute)

	rotate := func(as *racktest.Session, name, grace string) racktest.Response {
		return as.Do(http.MethodPost, "/v1/tokens/"+name+"/rotate", `{"grace": "`+grace+`"}`)
	}
	rotated := func(grace string) *racktest.Session {
		return env.WithToken(racktest.Decode[client.Token](rotate(env.Session, "ci-bot", grace), http.StatusOK).Token)
	}
	second, third := rotated("1h"), rotated("7d")
	require.True(t, works(first) && works(second) && works(third), "a repeated rotation cuts no grace period short")
	fourth := rotated("1s")
	racktest.Until(t, "the grace period to end", func() bool { return !works(first) && !works(second) && !works(third) })
	refused(t, third.Get("/v1/whoami"), http.StatusUnauthorized, client.CodeUnauthorized, "has been rotated")
	fifth := rotated("")
	require.Equal(t, []bool{false, true}, []bool{works(fourth), works(fifth)})

	refused(t, rotate(env.Session, "ci-bot", "31d"), http.StatusUnprocessableEntity, client.CodeInvalid, "at most 30d")
	refused(t, rotate(env.Session, "bootstrap", ""), http.StatusConflict, client.CodeConflict, "RACKD_BOOTSTRAP_TOKEN")
	expiring := env.NewToken(client.CreateTokenRequest{Name: "temp", Role: client.RoleAdmin, ExpiresAt: "2999-01-01"})
	refused(t, rotate(expiring, "ci-bot", ""), http.StatusForbidden, client.CodeForbidden, "could not have made")
	sixth := rotated("1h")
	env.Do(http.MethodDelete, "/v1/tokens/ci-bot", "")
	require.False(t, works(fifth) || works(sixth))
	refused(t, rotate(env.Session, "ci-bot", ""), http.StatusConflict, client.CodeConflict, "revoked")
}

func TestAnAuditorExportsTheAuditLog(t *testing.T) {
	env, r := withRack(t, noWorker())
	r.Update(`{"labels": {"env": "prod"}, "reason": "=HYPERLINK(\"x\")"}`)
	resp := env.As(client.RoleAuditor).Get("/v1/audit?rack=my-rack", "Accept: text/csv")
	require.Contains(t, resp.Header.Get("Content-Disposition"), "audit.csv")
	rows, err := csv.NewReader(strings.NewReader(resp.Body)).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 3)
	require.Equal(t, []string{"rack.update", "accepted", "", "my-rack", "", "bootstrap", "bootstrap", "", `'=HYPERLINK("x")`, "labels {} to {env=prod}"}, rows[1][1:])
	require.Len(t, read[client.RackList](t, env.Session, "/v1/racks?selector=env%3Dprod").Items, 1)
	require.Empty(t, read[client.RackList](t, env.Session, "/v1/racks?selector=env!%3Dprod").Items)
}
