package web_test

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

var screenshots = flag.String("screenshots", "", "a directory in which to save a picture of every page")

func raiseMinimumByHand(t *testing.T, r *racktest.Rack) {
	require.NoError(t, r.Edit(r.Groups()[0].Name, rack.GroupUpdate{Min: new(2), Desired: new(2)}))
}

// inspect checks the open page in light, in dark and at the widths of a phone and a tablet.
func (b *tab) inspect(name string) {
	b.t.Helper()
	require.Equal(b.t, 1, b.count("h1"), name)
	require.Empty(b.t, eval[[]string](b, `[...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
		.filter(control => control.labels.length === 0).map(control => control.outerHTML)`), "%s has controls without a label", name)

	require.False(b.t, eval[bool](b, `[...document.querySelectorAll("[hidden]")].some(e => e.checkVisibility())`), "%s shows what should be hidden", name)

	backgrounds := map[string]string{}
	for _, screen := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 360}, {"tablet", "light", 768}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		b.do(chromedp.EmulateViewport(screen.width, 800), chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
			_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}},
			})
			return err
		}))
		if *screenshots != "" {
			picture, err := run(b, chromedp.FullScreenshot(100))
			require.NoError(b.t, err)
			require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+screen.name+".png"), picture, 0o644))
		}
		require.LessOrEqual(b.t, eval[int64](b, "document.documentElement.scrollWidth"), screen.width, "%s scrolls sideways (%s)", name, screen.name)
		backgrounds[screen.name] = eval[string](b, "getComputedStyle(document.body).backgroundColor")
	}
	require.NotEqual(b.t, backgrounds["light"], backgrounds["dark"], name)
}

func TestEveryPageFitsAndIsLabelled(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	ops := env.NewToken(client.CreateTokenRequest{Name: "ops", Role: client.RoleOperator})
	b := newTab(t, env)
	visit := func(name, path string) {
		b.open(path)
		b.inspect(name)
	}
	visit("login", "/login")
	b.signIn(ops.Token, "/").inspect("fleet-empty")

	r := env.AddRack(sandbox.Spec{Name: "production", Karpenter: true, Workloads: true, Build: true}).Via(ops)
	_, err := r.Kube.AddPoolNodes("workload", 8)
	require.NoError(t, err)
	env.Wait(r.Submit(client.SetParamsRequest{Params: racktest.Values(nightsOnly, labels+"=team=web"), Reason: "Keep office hours quiet"}))

	staging := env.AddRack(sandbox.Spec{Name: "staging", Karpenter: true})
	fix := staging.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota, Group: staging.Groups()[1].Name})
	visit("apply-rolled-back", "/applies/"+env.Expect(staging.Set(perZone+"=3"), client.StatusRolledBack).ID)
	fix()
	raiseMinimumByHand(t, env.AddRack(sandbox.Spec{Name: "classic"}))
	visit("rack-drifted", "/racks/classic")
	visit("reconcile", "/racks/classic/reconcile")
	visit("import", "/racks/classic/import")
	visit("disruption-off", "/racks/classic/disruption")
	env.AddRack(sandbox.Spec{Name: "far-away"}).Inject(sandbox.Fault{Kind: sandbox.AccessDenied})
	visit("rack-unreachable", "/racks/far-away")
	visit("rack", "/racks/production")
	visit("disruption", "/racks/production/disruption")
	visit("revert", "/racks/production/revert?revision=1")
	visit("error", "/racks/nowhere")

	b.open("/racks/production/change")
	b.fill(perZoneField, "500")
	b.follow("#review")
	b.inspect("change-refused")
	b.fill(perZoneField, "20")
	r.Change(timeout + "=1h")
	b.follow("#review")
	b.inspect("change-stale")
	b.follow("#review")
	b.inspect("plan-risky")
	b.follow("#back")
	b.fill(perZoneField, "3")
	b.follow("#review")
	b.fill("#reason", "Room for the launch on Monday")
	b.inspect("plan")
	r.HoldJoins()
	b.follow("#apply")
	b.shows(".steps > li:last-child", "1 of 3 nodes")
	b.inspect("apply")

	visit("fleet", "/")
	visit("applies", "/racks/production/applies")
	visit("history", "/history")
}
