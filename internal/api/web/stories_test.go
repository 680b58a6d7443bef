package web_test

import (
	"context"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const (
	perZone      = "karpenter_system_node_min_count_per_az"
	perZoneField = "#p-" + perZone
	timeout      = "terraform_update_timeout"
	labels       = "karpenter_node_labels"

	// nightsOnly lets half of the pool go, except from 09:00 to 17:00 UTC.
	nightsOnly = `karpenter_config={"nodePool":{"disruption":{"budgets":[{"nodes":"50%"},{"nodes":"0","schedule":"0 9 * * *","duration":"8h"}]}}}`
)

func withRack(t *testing.T) (*racktest.Env, *racktest.Rack) {
	t.Parallel()
	env := racktest.New(t)
	return env, env.AddRack(sandbox.Spec{Karpenter: true})
}

// raise takes a tab from the change form to the page of the apply.
func (b *tab) raise(to string) {
	b.t.Helper()
	b.fill(perZoneField, to)
	b.follow("#review")
	b.follow("#apply")
}

func TestChangePlanApplyAndWatch(t *testing.T) {
	env, r := withRack(t)
	b := newTab(t, env).signIn(env.As(client.RoleOperator).Token, "/")
	b.follow("#rack-my-rack")
	require.Contains(t, b.text("#param-"+perZone+" dd"), "1 default")
	b.follow("#change")

	b.fill(perZoneField, "many")
	b.fill("#p-"+timeout, "45m")
	require.Equal(t, "2 edits", b.text("#edit-count"))
	b.follow("#review")
	require.Contains(t, b.text("#notes-"+perZone+" .problem"), perZone)
	require.Equal(t, []string{"many", "45m"}, []string{b.value(perZoneField), b.value("#p-" + timeout)})

	b.fill(perZoneField, "3")
	b.follow("#review")
	require.Equal(t, 2, b.count("#changes tbody tr"))
	require.Equal(t, "6", b.text("#nodes-added"))
	require.Regexp(t, `^\+\$\d+\.\d\d a month`, b.text("#cost"))
	require.Empty(t, r.Applies())

	release := r.HoldJoins()
	b.fill("#reason", "room for the launch")
	b.follow("#apply")
	eval[bool](b, "window.watching = true")
	b.shows("#steps", "1 of 3 nodes")
	release()
	b.shows("#status", "Succeeded")
	require.Contains(t, b.text("#steps"), "3 of 3 done")
	require.Contains(t, b.text("#events"), "desired size to 3 before apply")
	require.True(t, eval[bool](b, "window.watching && !document.body.dataset.poll"), "the page followed without reloading, and has stopped")

	require.Equal(t, "room for the launch", r.Applies()[0].Reason)
	b.open("/racks/my-rack")
	require.Contains(t, b.text("#param-"+perZone+" dd"), "3 stored")
	require.Equal(t, 3, strings.Count(b.text(".groups"), "3 of 3"))
}

func TestARollbackShowsItsCause(t *testing.T) {
	env, r := withRack(t)
	r.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota, Group: r.Groups()[1].Name})
	b := newTab(t, env).signIn(env.Token, "/racks/my-rack/change")
	b.raise("3")
	b.shows("#status", "Rolled back")
	require.Contains(t, b.text("#cause"), "VcpuLimitExceeded")
	require.Contains(t, b.text("#leftovers"), "rackctl nodes trim -r my-rack")
	require.NotContains(t, r.Params(), perZone)

	b.open("/history")
	require.Contains(t, b.text(".revision"), "VcpuLimitExceeded")
	require.Zero(t, b.count(".revert"), "a revert of the rollback would make the failed change again")
}

func TestRevert(t *testing.T) {
	env, r := withRack(t)
	before := r.Params()
	r.Change(perZone+"=2", timeout+"=45m")
	b := newTab(t, env).signIn(env.Token, "/racks/my-rack/history")
	require.Equal(t, 1, b.count(".revert"))
	b.follow(".revert")
	require.Equal(t, "Revert to revision 1", b.text("h1"))
	require.Contains(t, b.text("#changes .new"), "unset")
	b.follow("#apply")
	b.shows("#status", "Succeeded")
	require.Equal(t, before, r.Params())
	require.EqualValues(t, "revert", r.History()[0].Kind)
}

func TestAViewerSeesNoWriteControls(t *testing.T) {
	env, r := withRack(t)
	r.Change(timeout + "=45m")
	r.HoldJoins()
	apply := r.Set(perZone + "=2")
	drifted := env.AddRack(sandbox.Spec{Name: "drifted", Karpenter: true})
	raiseMinimumByHand(t, drifted)

	const controls = `main form[method=post], a[href*="/change"], a[href*="/revert"], a[href*="/reconcile"]`
	viewer := newTab(t, env).signIn(env.As(client.RoleViewer).Token, "/")
	operator := newTab(t, env).signIn(env.As(client.RoleOperator).Token, "/")
	for _, path := range []string{"/racks/my-rack", "/racks/drifted", "/racks/my-rack/disruption", "/history", "/applies/" + apply.ID} {
		operator.open(path)
		require.NotZero(t, operator.count(controls), path)
		viewer.open(path)
		require.Equal(t, operator.text("h1"), viewer.text("h1"))
		require.Zero(t, viewer.count(controls), path)
	}
	viewer.open("/racks/my-rack/change")
	require.Contains(t, viewer.text("main"), "needs the operator role")

	viewer.follow("#sign-out")
	viewer.open("/")
	require.Equal(t, "Sign in", viewer.text("h1"))
}

func TestMarkupInAReasonStaysText(t *testing.T) {
	const reason = `</textarea><img src=x onerror="document.title='x'"><b>bold</b> & {{.}}`
	env, r := withRack(t)
	b := newTab(t, env).signIn(env.Token, "/racks/my-rack/change")
	b.fill(perZoneField, "2")
	b.follow("#review")
	b.fill("#reason", reason)
	b.follow("#back")
	b.follow("#review")
	require.Equal(t, reason, b.value("#reason"))
	b.follow("#apply")
	b.shows("#status", "Succeeded")
	require.Equal(t, reason, r.Applies()[0].Reason)

	for _, path := range []string{eval[string](b, "location.pathname"), "/history", "/racks/my-rack/applies"} {
		b.open(path)
		require.Contains(t, b.text("main"), reason, path)
		require.Zero(t, b.count("main img, main bdi *"), path)
	}
}

func TestWatchingOutlastsARestartAndCancels(t *testing.T) {
	env, r := withRack(t)
	r.HoldJoins()
	b := newTab(t, env).signIn(env.Token, "/applies/"+r.Set(perZone+"=2").ID)
	b.shows("#steps", "1 of 2 nodes")

	first := env.Servers()[0]
	first.Stop()
	b.shows("#connection", "not answering")
	env.Start("RACKD_LISTEN=" + strings.TrimPrefix(first.URL, "http://"))
	b.until(`document.getElementById("connection").innerText === ""`)

	b.press("#cancel", "\r")
	b.follow("#confirm-cancel")
	b.shows("#status", "Rolled back")
	require.Contains(t, b.text("#events"), "cancel requested by bootstrap")
	require.Zero(t, b.count("#cancel"))
}

func TestTheWeekIsInTheBrowsersZone(t *testing.T) {
	env, r := withRack(t)
	r.Change(nightsOnly)
	b := newTab(t, env).signIn(env.Token, "/")
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Dubai"})
		return err
	}))
	b.leave(func() { eval[string](b, `location.href = "/racks/my-rack/disruption?nodes=10"`) })
	b.shows("#zone", "Asia/Dubai")
	b.until(`document.readyState === "complete"`)
	require.Equal(t, 3*7, b.count(`.heat.none[title="13:00 to 21:00: 0 nodes"]`))
	require.Equal(t, 3*7, b.count(`.heat.many[title="00:00 to 13:00: 5 nodes"]`))
}
