package web_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestTheFleetIsCurrentOnceAnApplyEnds(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings("RACKD_DRIFT_INTERVAL=1000h"))
	r := env.AddRack(sandbox.Spec{Karpenter: true})
	release := r.HoldJoins()
	r.Set(perZone + "=2")
	b := newTab(t, env).signIn(env.Token, "/")
	release()
	b.shows("#racks", "6\u00a0Ready")
	require.Contains(t, b.text("#racks"), "Succeeded")
	b.until("!document.body.dataset.poll")
}

func TestAClusterThatHangsIsUnreachable(t *testing.T) {
	env, r := withRack(t)
	v := signIn(t, env.Session)
	wake := r.Inject(sandbox.Fault{Kind: sandbox.Hang})
	requirePage(t, v.get("/racks/my-rack"), http.StatusOK, "my-rack Unreachable", "did not answer within 10s")
	requirePage(t, v.get("/"), http.StatusOK, "us-east-2 Unreachable")

	wake()
	requirePage(t, v.get("/racks/my-rack"), http.StatusOK, "my-rack Running")
	requirePage(t, v.get("/"), http.StatusOK, "us-east-2 Running")
}

func TestARollbackSaysWhichValuesStayed(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{})
	r.Inject(sandbox.Fault{Kind: sandbox.UpdateFails, Group: r.Groups()[1].Name})
	apply := env.Expect(r.Set("karpenter_auth_mode=true", timeout+"=1h"), client.StatusRolledBack)
	requirePage(t, signIn(t, env.Session).get("/applies/"+apply.ID), http.StatusOK, "The old values stand except for karpenter_auth_mode.")
}

func TestARackThatNeedsAttention(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{})
	allow := r.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "DeleteNodegroup"})
	apply := env.Expect(r.SetConfirmed("node_disk=30"), client.StatusNeedsAttention)

	b := newTab(t, env).signIn(env.Token, "/racks/my-rack/change")
	b.fill("#p-"+timeout, "45m")
	require.Equal(t, 1, b.count("#attention"))
	b.follow("#review")
	require.Equal(t, 1, b.count("#attention"))
	b.open("/racks/my-rack")
	b.inspect("rack-needs-attention")
	b.follow("#attention a")
	require.Equal(t, "/applies/"+apply.ID, eval[string](b, "location.pathname"))
	require.Regexp(t, `(?s)The new values stand.*the same for.*Left behind.*What to do`, b.text("#outcome"))
	b.inspect("apply-needs-attention")

	allow()
	env.Expect(r.Reconcile(), client.StatusSucceeded)
	b.open("/applies/" + apply.ID)
	require.Contains(t, b.text("#status"), "Resolved")
	require.Zero(t, b.count(`a[href$="/reconcile"]`))
	b.open("/racks/my-rack/applies")
	require.Contains(t, b.text("#applies"), "Resolved")
	require.Zero(t, b.count("#attention"))
}

func TestTheHeatMapKeepsItsZoneAndShowsNoPartOfANumber(t *testing.T) {
	env, r := withRack(t)
	r.Change(`karpenter_config={"nodePool":{"disruption":{"budgets":[{"nodes":"120","schedule":"0 9 * * *","duration":"1h"}]}}}`)
	b := newTab(t, env).signIn(env.Token, "/racks/my-rack/disruption?tz=Asia/Tokyo")
	b.fill("#nodes", "500")
	b.follow("#show")
	require.Equal(t, "Asia/Tokyo", b.text("#zone"))
	require.Contains(t, b.text(".legend"), "∞")

	const shapes = `[...new Set([...document.querySelectorAll(".mark > span")].filter(mark => mark.textContent === "120").map(mark => {
		const [own, cell] = [mark, mark.parentNode].map(e => e.getBoundingClientRect())
		return own.top >= cell.bottom - 0.5 ? "hidden" : own.left >= cell.left && own.right <= cell.right ? "whole" : "cut"
	}))]`
	b.do(chromedp.EmulateViewport(950, 800))
	require.Equal(t, []string{"whole"}, eval[[]string](b, shapes))
	b.do(chromedp.EmulateViewport(360, 800))
	require.Equal(t, []string{"hidden"}, eval[[]string](b, shapes))
	b.inspect("disruption-one-hour")
}
