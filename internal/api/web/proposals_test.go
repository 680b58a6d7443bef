package web_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestOnePersonProposesAndAnotherApproves(t *testing.T) {
	env, _, openTab := withProvider(t)
	r := env.AddRack(sandbox.Spec{Name: "production", Karpenter: true})
	require.Empty(t, r.Update(`{"labels": {"env": "prod"}, "policy": {"require_reason": true, "require_approval": true, "max_monthly_increase": 20}}`).Warnings)
	env.Freeze(client.CreateFreezeRequest{Name: "leap-day", Selector: "env=prod", Reason: "Billing runs", Schedule: "0 0 29 2 *", Duration: "1m", TimeZone: "Europe/Berlin"})
	env.Freeze(client.CreateFreezeRequest{Name: "launch", Reason: "The launch is under way", Until: time.Now().Add(time.Hour).Format(time.RFC3339)})

	author := openTab().signInAs("author", "/racks/production/change")
	author.fill(perZoneField, "2")
	author.follow("#review")
	require.Contains(t, author.text("#warnings"), "frozen until")
	author.fill("#reason", "Room for <b>Monday</b>")
	author.press("#confirm", " ")
	author.inspect("plan-to-propose")
	author.follow("#apply")
	require.Equal(t, "Awaits approval", author.text("#status"))
	require.Zero(t, author.count("#approve"))
	require.Contains(t, author.text("#controls"), "a second person has to approve it")

	approver := openTab().signInAs("approver", "/racks/production")
	require.Contains(t, approver.text("#frozen"), "Frozen until")
	require.Contains(t, approver.text("#control"), "Adding over $20 a month needs confirmation")
	require.Contains(t, approver.text("#freezes"), "It recurs at 0 0 29 2 * in Europe/Berlin")
	approver.inspect("rack-guarded")
	approver.open("/proposals")
	approver.inspect("proposals")
	approver.follow("tbody .name")
	require.Equal(t, []string{"Room for <b>Monday</b>", "3"}, []string{approver.text("#why"), approver.text("#nodes-added")})
	require.Contains(t, approver.text("#risks"), "max_monthly_increase is $20")
	approver.inspect("proposal")
	approver.follow("#approve")
	require.Contains(t, approver.text("#outcome"), "It waits while the rack is frozen")

	env.Do(http.MethodDelete, "/v1/freezes/launch?reason=It+went+well", "")
	author.shows("#outcome", "It has started")
	author.follow("#watch")
	author.shows("#status", "Succeeded")

	auditor := openTab().signInAs("auditor", "/history")
	require.Contains(t, auditor.text(".revision"), "Approved by approver@example.com")
	require.Contains(t, auditor.text(".revision"), "It adds about")
	auditor.inspect("history-approved")
	auditor.open("/audit")
	require.Contains(t, auditor.text("#entries"), "Reason: It went well")
	auditor.inspect("audit")
	auditor.open("/login/code")
	auditor.inspect("code")
}

func TestTheFormSchedulesAChangeOrOverridesAFreeze(t *testing.T) {
	env, r := withRack(t)
	admin := signIn(t, env.NewToken(client.CreateTokenRequest{Name: "admin", Role: client.RoleAdmin}))
	env.Freeze(client.CreateFreezeRequest{Name: "launch", Reason: "why", Until: time.Now().Add(time.Hour).Format(time.RFC3339)})
	form := formOf(admin.post(planPath, formOf(admin.get("/racks/my-rack/change"), "p."+timeout+"=1h")), "reason=why")
	requirePage(t, admin.post(applyPath, form), http.StatusConflict, "Nothing was applied", "frozen until", "Override the freeze")

	tokyo, err := time.LoadLocation("Asia/Tokyo")
	require.NoError(t, err)
	start := time.Now().Add(2 * time.Hour).Truncate(time.Minute).In(tokyo)
	page := admin.post(applyPath, edited(form, "not_before="+start.Format("2006-01-02T15:04"), "time_zone=Asia/Tokyo")).Header.Get("Location")
	scheduled := racktest.Decode[client.Proposal](env.Get("/v1"+page), http.StatusOK)
	require.WithinDuration(t, start, *scheduled.NotBefore, 0)
	requirePage(t, signIn(t, env.As(client.RoleViewer)).post(page+"/reject", nil), http.StatusForbidden, "operator role")
	requireRedirect(t, admin.post(page+"/withdraw", nil), page)
	requirePage(t, admin.get(page), http.StatusOK, "It did not start", "Withdrawn by admin")

	page = admin.post(applyPath, edited(form, "override_freeze=on", "key=another")).Header.Get("Location")
	requirePage(t, admin.get(page), http.StatusOK, "overrode freeze launch")
	require.Equal(t, "1h", r.Params()[timeout])
}
