package web_test

import (
	"fmt"
	"html"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
)

func TestTheActorFilterIgnoresLetterCase(t *testing.T) {
	env, r := withRack(t)
	alice := env.NewToken(client.CreateTokenRequest{Name: "alice", Role: client.RoleOperator})
	r.Via(alice).Change(timeout + "=45m")
	alice.Do(http.MethodDelete, r.Path(""), "")
	requirePage(t, signIn(t, env.Session).get("/history?actor=Alice"), http.StatusOK, "By alice", "45m")
	for _, list := range []string{"history", "audit", "applies"} {
		require.Contains(t, env.Get("/v1/"+list+"?actor=ALICE").Body, `"actor":"alice"`, list)
	}
}

func TestARevisionThatCrossesAPageIsMarked(t *testing.T) {
	env, r := withRack(t)
	for i := range 17 {
		r.Change(fmt.Sprint(timeout, "=", 30+i, "m"), fmt.Sprint("node_max_unavailable_percentage=", 10+i), fmt.Sprint("karpenter_cpu_limit=", 200+i))
	}
	v := signIn(t, env.Session)
	first := v.get("/history")
	requirePage(t, first, http.StatusOK, "More of this revision is on the next page")
	require.NotContains(t, first.Body, "the page before")
	second := v.get(html.UnescapeString(nextLink.FindStringSubmatch(first.Body)[1]))
	requirePage(t, second, http.StatusOK, "More of this revision is on the page before")
	require.NotContains(t, second.Body, "the next page")
}

func TestHistoryMarksAnEarlierRackAndShowsPaths(t *testing.T) {
	env, r := withRack(t)
	r.Change(`karpenter_config={"nodePool":{"weight":5,"limits":{"cpu":"100","memory":"400Gi"}}}`)
	r.Change(`karpenter_config={"nodePool":{"limits":{"memory":"400Gi","cpu":"200"},"weight":5}}`)
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, r.Path(""), "").Status)
	env.Register(racktest.Version, r.Cluster)

	b := newTab(t, env).signIn(env.Token, "/racks/my-rack/history")
	require.Equal(t, b.count(".revision")-1, b.count(".removed"))
	require.Zero(t, b.count(".revision:first-of-type .removed"))
	require.Equal(t, []any{1, "nodePool.limits.cpu"}, []any{b.count(".path"), b.text(".path")})
	b.inspect("history-paths")
}

func TestSigningInForAnExportOpensItsPage(t *testing.T) {
	env, _ := withRack(t)
	for export, page := range map[string]string{
		"/history.csv?kind=set": "%2Fhistory%3Fkind%3Dset", "/history.jsonl": "%2Fhistory", "/audit.csv": "%2Faudit",
	} {
		requireRedirect(t, stranger(env.Session).get(export), "/login?next="+page)
	}
}
