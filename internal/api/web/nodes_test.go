package web_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func desiredSizes(r *racktest.Rack) (desired []int) {
	for _, group := range r.NodeGroups() {
		desired = append(desired, group.Desired)
	}
	return desired
}

// apply confirms the open plan if it has risks, and waits for its apply to succeed.
func (b *tab) apply() {
	b.t.Helper()
	if b.count("#confirm") > 0 {
		b.press("#confirm", " ")
	}
	b.follow("#apply")
	b.shows("#status", "Succeeded")
}

func TestTrimAndRollFromTheRacksPage(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true, Workloads: true, OlderRelease: 1})
	r.Change(perZone + "=2")
	r.Change(perZone + "=1")
	nodes, err := r.Kube.AddPoolNodes("workload", 3) // the workloads run on one more
	require.NoError(t, err)
	require.NoError(t, r.Kube.DriftNode(nodes[0]))
	require.NoError(t, r.Kube.PutNode(k8s.Node{Name: "on-premises", Ready: true}))
	first := r.NodeGroups()[0]
	box := `[name="g.` + first.Name + `"]`

	b := newTab(t, env).signIn(env.As(client.RoleOperator).Token, "/racks/my-rack")
	require.Contains(t, b.text("#node-total"), "11 nodes in the cluster: 6 in node groups, 4 in Karpenter pools, 1 elsewhere")
	require.Contains(t, b.text("#groups header"), "1 behind")
	require.Contains(t, b.text("#groups header"), "3 above minimum")
	require.Contains(t, b.text("#groups tbody"), "Newest "+first.LatestRelease)
	require.Contains(t, b.text("#pools"), "1 node to go")
	b.inspect("rack-nodes")

	b.follow("#trim")
	b.press(box, " ")
	b.inspect("trim-form")
	b.follow("#review")
	b.follow("#back")
	require.Equal(t, 1, b.count(box+":checked"))
	b.follow("#review")
	require.Regexp(t, `^1\b`, b.text("#nodes-removed"))
	b.inspect("trim-plan")
	b.apply()
	require.Equal(t, []int{1, 2, 2}, desiredSizes(r))

	b.open("/racks/my-rack")
	b.follow("#roll")
	b.fill("#kubernetes-version", "1.99")
	b.press("#force", " ")
	b.inspect("roll-form")
	b.follow("#review")
	require.Contains(t, b.text("#blockers"), "control plane")
	b.follow("#back")
	require.Equal(t, "1.99", b.value("#kubernetes-version"))
	b.fill("#kubernetes-version", first.KubernetesVersion)
	b.follow("#review")
	require.Equal(t, 2, b.count("#risks li"), "the roll, and its force")
	b.inspect("roll-plan")
	b.apply()
	b.inspect("roll-done")
	require.Equal(t, first.LatestRelease, r.NodeGroups()[0].ReleaseVersion)
	b.open("/racks/my-rack")
	require.NotContains(t, b.text("#groups"), "behind")
}

func TestTheChangeAndRevertFormsCanTrim(t *testing.T) {
	env, r := withRack(t)
	r.Change(perZone + "=2")
	b := newTab(t, env).signIn(env.Token, changePath)
	b.fill(perZoneField, " ")
	b.press("#trim", " ")
	b.follow("#review")
	b.follow("#back")
	require.Equal(t, 1, b.count("#trim:checked"))
	b.follow("#review")
	b.apply()
	require.NotContains(t, r.Params(), perZone)
	require.Equal(t, []int{1, 1, 1}, desiredSizes(r))

	r.Change(perZone + "=2")
	b.open("/racks/my-rack/revert?revision=1")
	require.Equal(t, "0", b.text("#nodes-removed"))
	b.follow("#trim")
	require.Regexp(t, `^3\b`, b.text("#nodes-removed"))
	b.apply()
	require.Contains(t, b.text("#facts"), "Revert to revision 1, and trim")
	require.Equal(t, []int{1, 1, 1}, desiredSizes(r))
}

func TestAViewerCannotTrimOrRoll(t *testing.T) {
	env, r := withRack(t)
	v := signIn(t, env.As(client.RoleViewer))
	page := v.get("/racks/my-rack")
	requirePage(t, page, http.StatusOK, "Karpenter pools", r.NodeGroups()[0].ReleaseVersion)
	for _, kind := range []string{"trim", "roll"} {
		require.NotContains(t, page.Body, "/racks/my-rack/"+kind)
		requirePage(t, v.get("/racks/my-rack/"+kind), http.StatusForbidden)
		requirePage(t, v.post(applyPath+"?kind="+kind, url.Values{"confirm": {"on"}}), http.StatusForbidden)
		require.Len(t, racktest.Decode[client.AuditList](env.Get("/v1/audit?outcome=refused&action=rack."+kind), http.StatusOK).Items, 1)
	}
}

func TestARollFormKeepsItsInputWhileTheClusterIsUnreachable(t *testing.T) {
	env, r := withRack(t)
	r.Inject(sandbox.Fault{Kind: sandbox.AccessDenied})
	resp := signIn(t, env.Session).post("/racks/my-rack/roll/plan", url.Values{"g.chosen": {"on"}, "release": {"1.32.9-20250920"}})
	requirePage(t, resp, http.StatusBadGateway, "There is no plan")
	require.Equal(t, []string{"on", "1.32.9-20250920"}, []string{formOf(resp).Get("g.chosen"), formOf(resp).Get("release")})
}

func TestACostSaysWhatItLeavesOut(t *testing.T) {
	env, _ := withRack(t)
	requirePage(t, signIn(t, env.Session).plan("node_disk=5000"), http.StatusOK, "Cost Not estimated Leaves out disks")
}
