package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
)

func TestTheFormStartsFromQueuedValues(t *testing.T) {
	env, r := withRack(t)
	release := r.HoldJoins()
	r.Set(perZone + "=2")
	r.Set(perZone + "=3")
	b := newTab(t, env).signIn(env.Token, "/racks/my-rack/change")
	require.Equal(t, []any{"3", 1, "No edits"}, []any{b.value(perZoneField), b.count(".tag.queued"), b.text("#edit-count")})
	b.inspect("change-queued")

	b.fill(perZoneField, "2")
	b.follow("#review")
	require.Equal(t, []string{"3", "2"}, []string{b.text("#changes .old"), b.text("#changes .new")})
	b.follow("#apply")
	b.press("#cancel", "\r")
	require.Contains(t, b.text("#controls"), "only leaves the queue")
	release()
	env.Expect(r.Applies()[0], client.StatusSucceeded)
	require.Equal(t, "2", r.Params()[perZone])
}

func TestGoingBackKeepsTheEdits(t *testing.T) {
	env, r := withRack(t)
	b := newTab(t, env).signIn(env.Token, "/racks/my-rack/change")
	// A page with this listener is loaded afresh, as any is after a few minutes.
	forget := func() { eval[bool](b, `!addEventListener("unload", () => {})`) }
	back := func() {
		b.leave(func() { eval[bool](b, "!history.back()") })
	}
	b.fill(perZoneField, "many")
	b.follow("#review") // so the form answers a POST
	b.fill(perZoneField, "3")
	b.fill("#p-"+timeout, "45m")
	b.press("#trim", " ")
	forget()
	b.follow("#review")
	require.Equal(t, 2, b.count("#changes tbody tr"))
	r.Change(labels + "=team=web")

	back()
	require.Equal(t, []string{"3", "45m", "team=web", "2 edits"},
		[]string{b.value(perZoneField), b.value("#p-" + timeout), b.value("#p-" + labels), b.text("#edit-count")})
	require.Equal(t, 1, b.count("#trim:checked"))

	b.open("/racks/my-rack")
	b.follow("#change")
	require.Equal(t, "No edits", b.text("#edit-count"))
}

func TestAFixKeepsTheReasonAndShowsItsField(t *testing.T) {
	env, _ := withRack(t)
	b := newTab(t, env).signIn(env.Token, "/racks/my-rack/change")
	b.fill("#p-karpenter_node_expiry", "10m")
	b.follow("#review")
	b.fill("#reason", "short lives")
	b.follow(".fix")
	require.NotEqual(t, "10m", b.value("#p-karpenter_node_expiry"))
	b.until(`(box => box.top > 0 && box.bottom < innerHeight)(document.querySelector(location.hash).getBoundingClientRect())`)
	b.fill("#p-"+timeout, "45m")
	b.follow("#review")
	require.Equal(t, "short lives", b.value("#reason"))
}

func TestABlockerGivesItsRemedyOnce(t *testing.T) {
	env, _ := withRack(t)
	v := signIn(t, env.Session)
	for edit, remedy := range map[string]string{
		"p.node_type=t3.huge":                  "choose one that",
		"p.karpenter_instance_families=nosuch": "What to do",
	} {
		page := v.post(planPath, formOf(v.get(changePath), edit))
		requirePage(t, page, http.StatusOK, "This cannot be applied yet", remedy)
		_, shown, _ := strings.Cut(page.Body, "<b>What to do:</b> ")
		shown, _, _ = strings.Cut(shown, "</p>")
		require.Equal(t, 1, strings.Count(page.Body, shown), shown)
	}
}
