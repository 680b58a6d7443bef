package web_test

import (
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const (
	changePath = "/racks/my-rack/change"
	planPath   = "/racks/my-rack/plan"
	applyPath  = "/racks/my-rack/applies"
)

// plan opens the form, makes "name=value" edits of parameters, and asks for the plan.
func (v visitor) plan(edits ...string) racktest.Response {
	form := formOf(v.get(changePath))
	for _, edit := range edits {
		form = edited(form, "p."+edit)
	}
	return v.post(planPath, form)
}

// requireApplied requires that the response leads to the rack's newest apply, and that it succeeds.
func requireApplied(t *testing.T, env *racktest.Env, r *racktest.Rack, resp racktest.Response) client.Apply {
	t.Helper()
	requirePage(t, resp, http.StatusSeeOther)
	apply := r.Applies()[0]
	requireRedirect(t, resp, "/applies/"+apply.ID)
	return env.Expect(apply, client.StatusSucceeded)
}

func TestOnlyEditsAreSentAndAnEmptyFieldClears(t *testing.T) {
	env, r := withRack(t)
	r.Change(nightsOnly, labels+"=team=web", timeout+"=1h")
	v := signIn(t, env.Session)
	requirePage(t, v.plan(timeout+"= 1h "), http.StatusUnprocessableEntity, "Nothing is edited yet")
	requirePage(t, v.get(changePath), http.StatusOK, "Empty it to return to the default, 2h")

	form := formOf(v.plan(labels+"=", timeout+"="))
	for name := range form {
		require.Contains(t, []string{"base", "etag", "key", "reason", "p." + labels, "p." + timeout}, name)
	}
	requireApplied(t, env, r, v.post(applyPath, form))
	require.NotContains(t, r.Params(), labels)
	require.NotContains(t, r.Params(), timeout)
}

func TestEveryProblemIsBesideItsFieldAndNoInputIsLost(t *testing.T) {
	env, _ := withRack(t)
	typed := map[string]string{perZone: "0", "node_disk": "<big>", "karpenter_config": "{\r\n  \"nodePool\": 1,"}
	edits := []string{timeout + "=1h"}
	for name, text := range typed {
		edits = append(edits, name+"="+text)
	}
	resp := signIn(t, env.Session).plan(edits...)
	requirePage(t, resp, http.StatusUnprocessableEntity, "Fix 3 problems")
	for name, text := range typed {
		require.Regexp(t, `id="notes-`+name+`">\s*<p class="problem">`, resp.Body)
		require.Equal(t, text, formOf(resp).Get("p."+name))
	}
	require.Equal(t, "1h", formOf(resp).Get("p."+timeout))
}

func TestAStaleEditIsNoticedAndKept(t *testing.T) {
	env, r := withRack(t)
	v, other := signIn(t, env.Session), r.Via(env.NewToken(client.CreateTokenRequest{Name: "ci-bot", Role: client.RoleOperator}))
	r.Change(labels + "=team=web")

	form := formOf(v.get(changePath), "p."+timeout+"=45m")
	other.Change(timeout+"=3h", labels+"=team=data")
	stale := v.post(planPath, form)
	requirePage(t, stale, http.StatusPreconditionFailed, "Changed by ci-bot", timeout+" unset (default 2h) 3h")
	require.Equal(t, 1, strings.Count(stale.Body, "Someone else changed this too"))
	require.Equal(t, "45m", formOf(stale).Get("p."+timeout))
	require.Equal(t, "team=data", formOf(stale).Get("p."+labels), "a field that was not edited takes the new value")

	// And again, between the plan and the apply.
	form = formOf(v.post(planPath, formOf(stale)), "reason=shorter")
	other.Change(timeout + "=4h")
	stale = v.post(applyPath, form)
	requirePage(t, stale, http.StatusPreconditionFailed, timeout+" 3h 4h")
	require.Equal(t, "4h", r.Params()[timeout])

	apply := requireApplied(t, env, r, v.post(applyPath, formOf(v.post(planPath, formOf(stale)))))
	require.Equal(t, "shorter", apply.Reason)
	require.Equal(t, []string{"45m", "team=data"}, []string{r.Params()[timeout], r.Params()[labels]})
}

func TestAChangeQueuedMeanwhileIsNoticed(t *testing.T) {
	env, r := withRack(t)
	r.HoldJoins()
	r.Set(perZone + "=2")
	v := signIn(t, env.Session)
	form := formOf(v.get(changePath), "p."+timeout+"=45m")
	r.Set(timeout + "=3h")
	requirePage(t, v.post(planPath, form), http.StatusPreconditionFailed, "an apply queued", "Someone else changed this too")
}

func TestADoubleSubmitMakesOneApply(t *testing.T) {
	env, r := withRack(t)
	v := signIn(t, env.Session)
	form := formOf(v.plan(perZone + "=2"))
	requireApplied(t, env, r, v.post(applyPath, form))
	requireApplied(t, env, r, v.post(applyPath, form))
	require.Len(t, r.Applies(), 1)
}

func TestARiskNeedsTheBoxTickedAndARefusalKeepsTheReason(t *testing.T) {
	env, r := withRack(t)
	v := signIn(t, env.Session)
	plan := v.plan(perZone + "=20")
	requirePage(t, plan, http.StatusOK, "This needs confirmation")

	unticked := v.post(applyPath, formOf(plan, "reason=a launch"))
	requirePage(t, unticked, http.StatusConflict, "tick the box")
	require.Equal(t, "a launch", formOf(unticked).Get("reason"))

	long := strings.Repeat("x", 1001)
	wordy := v.post(applyPath, formOf(unticked, "confirm=on", "reason="+long))
	requirePage(t, wordy, http.StatusUnprocessableEntity, "at most 1000 characters")
	require.Equal(t, long, formOf(wordy).Get("reason"))
	require.Empty(t, r.Applies())

	requireApplied(t, env, r, v.post(applyPath, formOf(unticked, "confirm=on")))
}

func TestReconcileGoesThroughThePlan(t *testing.T) {
	env, r := withRack(t)
	v := signIn(t, env.Session)
	idle := v.get("/racks/my-rack/reconcile")
	requirePage(t, idle, http.StatusOK, "Nothing to do")
	require.NotContains(t, idle.Body, `id="apply"`)

	raiseMinimumByHand(t, r)
	requirePage(t, v.get("/racks/my-rack"), http.StatusOK, "1 difference", "Plan a reconcile")
	requirePage(t, v.get("/"), http.StatusOK, "1 difference")
	form := formOf(v.get("/racks/my-rack/reconcile"))
	r.Change(timeout + "=1h")
	stale := v.post(applyPath+"?kind=reconcile", form)
	requirePage(t, stale, http.StatusPreconditionFailed, "This plan is a new one")
	requireApplied(t, env, r, v.post(applyPath+"?kind=reconcile", formOf(stale)))
	require.Empty(t, r.Drift().Differences)
}

func TestAHandEditBlocksUntilItIsOverwritten(t *testing.T) {
	env, r := withRack(t)
	require.NoError(t, r.Kube.EditObject(rack.KindNodePool, "workload", func(pool *rack.Object) { pool.Spec["weight"] = int64(7) }))

	v := signIn(t, env.Session)
	blocked := v.plan("karpenter_cpu_limit=200")
	requirePage(t, blocked, http.StatusOK, "This cannot be applied yet", "overwriting the drift")
	require.NotContains(t, blocked.Body, `id="apply"`)
	requireApplied(t, env, r, v.post(applyPath, formOf(v.post(planPath, formOf(blocked, "overwrite_drift=on")))))
}

func TestAdviceOpensItsFixInTheForm(t *testing.T) {
	env, r := withRack(t)
	v := signIn(t, env.Session)
	advice := v.get("/racks/my-rack/disruption")
	fix := regexp.MustCompile(`name="fix" value="([^"]+)"`).FindStringSubmatch(advice.Body)[1]
	form := v.post(changePath, formOf(advice, "fix="+html.UnescapeString(fix)))
	requirePage(t, form, http.StatusOK, "Change parameters")
	require.Contains(t, form.Body, `class="param edited"`)
	requirePage(t, v.post(planPath, formOf(form)), http.StatusOK,
		"Apply to my-rack", "disruption budgets after this change", "Empty now, so drawn as if it had 100 nodes")
	require.Empty(t, r.Applies())
}

func TestARevertSaysWhatItLeaves(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	env.AddRack(sandbox.Spec{}).Change("karpenter_auth_mode=true", timeout+"=1h")
	v := signIn(t, env.Session)
	requirePage(t, v.get("/racks/my-rack/revert?revision=1"), http.StatusOK, "Not reverted: karpenter_auth_mode", timeout+" 1h unset")
	requirePage(t, v.get("/racks/my-rack/revert?revision=9"), http.StatusUnprocessableEntity, "has revisions 1 to 2")
}

func TestAnUnreachableClusterLosesNothing(t *testing.T) {
	env, r := withRack(t)
	r.Change(timeout + "=45m")
	r.Inject(sandbox.Fault{Kind: sandbox.AccessDenied})
	v := signIn(t, env.Session)
	requirePage(t, v.get("/racks/my-rack"), http.StatusOK, "Only the stored values", "45m stored")
	requirePage(t, v.get("/"), http.StatusOK, "Unreachable")
	requirePage(t, v.get("/racks/my-rack/disruption?nodes=10"), http.StatusOK, "00:00 to 24:00: 1 node", "Advice needs the cluster")

	resp := v.plan(perZone + "=2")
	requirePage(t, resp, http.StatusBadGateway, "There is no plan")
	require.Equal(t, "2", formOf(resp).Get("p."+perZone))
}
