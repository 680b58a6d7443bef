package e2e

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// team is a rack that needs approval, and two people.
type team struct {
	scene
	author, approver *racktest.Session
}

func newTeam(t *testing.T) team {
	s := onSandbox(t, karpenterRack)
	m := team{s, s.env.Person("author"), s.env.Person("approver")}
	require.Empty(t, s.Update(`{"policy": {"require_approval": true}}`).Warnings)
	return m
}

func (m team) propose(params ...string) client.Proposal {
	m.t.Helper()
	return m.Via(m.author).Propose(client.PlanRequest{Params: racktest.Values(params...), Reason: "launch"})
}

func after(wait time.Duration) string { return time.Now().Add(wait).Format(time.RFC3339Nano) }

func TestAnInterruptedAuthorKnowsWhetherAProposalWasFiled(t *testing.T) {
	m := newTeam(t)
	change := client.Submission{Rack: m.Name(), Request: client.PlanRequest{Params: racktest.Values(perZone(2))}}
	ctx, interrupt := context.WithCancel(t.Context())
	api, err := client.New(m.env.URL(), m.author.Token, client.WithRequestEditorFn(func(_ context.Context, r *http.Request) error {
		if strings.HasSuffix(r.URL.Path, "/proposals") {
			interrupt()
		}
		return nil
	}))
	require.NoError(t, err)
	whileFiling, err := api.Submit(ctx, change)
	require.NoError(t, err)

	ctx, interrupt = context.WithCancel(t.Context())
	change.Review = func(client.Plan) (bool, error) {
		interrupt()
		return true, nil
	}
	beforeFiling, err := api.Submit(ctx, change)
	require.ErrorIs(t, err, context.Canceled)
	require.False(t, beforeFiling.InDoubt)

	filed := racktest.Decode[client.ProposalList](m.env.Get("/v1/proposals"), http.StatusOK).Items
	require.Len(t, filed, 1)
	require.Equal(t, filed[0].ID, whileFiling.Proposal.ID)
}

func TestASecondPersonApprovesByTheDigest(t *testing.T) {
	m := newTeam(t)
	env := m.env
	m.Update(`{"max_node_increase": 1}`)
	p := m.propose(perZone(2))
	require.Equal(t, []any{client.ProposalStatusPending, "author", 3, true}, []any{p.Status, p.Author, p.Plan.NodesAdded, p.Plan.NeedsConfirmation})
	require.Zero(t, m.Info().Queued)
	require.Empty(t, m.Applies())

	_, err := m.approver.TryApprove(client.Proposal{ID: p.ID, Digest: m.propose(perZone(20)).Digest})
	require.Contains(t, racktest.Refusal(t, err, client.CodeConflict).Detail, "digest")
	for _, as := range []*racktest.Session{m.author, env.Session, env.As(client.RoleAuditor)} {
		_, err = as.TryApprove(p)
		_ = racktest.Refusal(t, err, client.CodeForbidden)
	}
	_, err = env.As(client.RoleAdmin, "staging-*").TryApprove(p)
	_ = racktest.Refusal(t, err, client.CodeNotFound)

	// Several approvals at once, on two replicas, start it once.
	env.Start()
	var approvals sync.WaitGroup
	for i := range 4 {
		as := env.Servers()[i%2].WithToken(m.approver.Token)
		approvals.Go(func() {
			_, err := as.TryApprove(p)
			assert.NoError(t, err)
		})
	}
	approvals.Wait()
	apply := env.Carried(p)
	require.Len(t, m.Applies(), 1)
	require.Len(t, env.Audit("action=proposal.approve&outcome=accepted"), 1)
	row := m.History()[0]
	require.Equal(t, []string{"author", "approver", "approver", p.ID, "launch"}, []string{row.Actor, row.Approver, apply.Approver, row.ProposalID, row.Reason})
	require.Equal(t, "node_increase", (*row.Confirmed)[0].Code)
	require.Contains(t, env.Get("/v1/history", "Accept: text/csv").Body, p.ID+",approver,"+row.ApproverID+`,"raises the rack's minimum from 3 to 6`)

	env.Carried(m.approver.Approve(m.Via(m.author).Propose(client.PlanRequest{Revision: 1})))
	require.EqualValues(t, 1, m.History()[0].RestoredRevision)
}

func TestWhoCountsAsASecondPerson(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	env := s.env
	s.Update(`{"policy": {"require_approval": true}}`)
	admin := func(by *racktest.Session, name string) *racktest.Session {
		return by.NewToken(client.CreateTokenRequest{Name: name, Role: client.RoleAdmin, Delegate: true})
	}
	first := admin(env.Session, "first")
	child := admin(first, "child")
	grandchild := admin(child, "grandchild")
	request := client.PlanRequest{Params: racktest.Values(perZone(2))}
	_, err := env.Client.CreateProposalWithResponse(t.Context(), s.Name(), nil, request)
	require.Contains(t, racktest.Refusal(t, err, client.CodeForbidden).Detail, "stands for no person")
	p := s.Via(child).Propose(request)
	require.Contains(t, racktest.Codes(p.Plan.Warnings), "nobody_can_approve")

	for _, same := range []*racktest.Session{first, child, grandchild} {
		resp := same.Do(http.MethodPost, "/v1/proposals/"+p.ID+"/approve", `{"digest": "`+p.Digest+`"}`, "X-Rackd-Actor: someone-else")
		require.Contains(t, racktest.Decode[client.Problem](resp, http.StatusForbidden).Detail, "a second person has to approve it")
	}

	// Whoever rotates a token sees its new secret. The old one stays with the person who had it.
	rotate := func(by *racktest.Session, name string) *racktest.Session {
		return by.WithToken(racktest.Decode[client.Token](by.Do(http.MethodPost, "/v1/tokens/"+name+"/rotate", `{"grace": "1h"}`), http.StatusOK).Token)
	}
	second := admin(env.Session, "second")
	taken := rotate(first, "second")
	handedOver := rotate(second, "grandchild")
	for _, same := range []*racktest.Session{taken, grandchild} {
		_, err := same.TryApprove(p)
		require.Contains(t, racktest.Refusal(t, err, client.CodeForbidden).Detail, "same person")
	}
	env.Carried(handedOver.Approve(p))
}

func TestAProposalGoesStaleOnlyForItsOwnValuesOrRisks(t *testing.T) {
	m := newTeam(t)
	env := m.env
	overtaken, unrelated, riskier := m.propose(perZone(3)), m.propose("karpenter_cpu_limit=50"), m.propose("node_disk=50")

	// A change that does not hold leaves them alone.
	release := m.HoldJoins()
	cancelled := client.Apply{ID: *m.approver.Approve(m.propose(perZone(2))).ApplyID}
	m.approver.Cancel(cancelled)
	require.Equal(t, "approver", env.Expect(cancelled, client.StatusRolledBack).CancelledBy)
	release()
	require.Equal(t, []string{"approver", "author"}, []string{m.History()[0].Actor, m.History()[1].Actor}, "the rollback names who cancelled")
	require.NoError(t, m.Scale(m.Groups()[0].Name, 4))
	env.Carried(m.approver.Approve(unrelated))
	require.Equal(t, client.ProposalStatusPending, env.Proposal(overtaken).Status)

	env.Carried(m.approver.Approve(m.propose(perZone(2))))
	require.Equal(t, perZoneParam+" changed after it was proposed", env.Closes(overtaken, client.ProposalStatusStale).Detail)

	m.Update(`{"policy": {"require_approval": true, "confirm_replacement": true}}`)
	_, err := m.approver.TryApprove(riskier)
	require.Contains(t, racktest.Refusal(t, err, client.CodeConflict).Detail, "is stale: its risks have grown: it now replaces node group")
	require.Equal(t, client.ProposalStatusStale, env.Proposal(riskier).Status)
}

func TestEveryKindOfChangeCanBeProposed(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Zones: 1, Desired: 2, OlderRelease: 1})
	author, approver := s.env.Person("author"), s.env.Person("approver")
	s.Update(`{"policy": {"require_approval": true}}`)
	for kind, request := range map[client.ApplyKind]client.PlanRequest{
		client.ApplyKindSet: {Unset: []string{"node_disk"}}, client.ApplyKindVersion: {Version: "3.25.8"}, client.ApplyKindRevert: {Revision: 1},
		client.ApplyKindReconcile: {Reconcile: true}, client.ApplyKindImport: {Import: true}, client.ApplyKindTrim: {Trim: true}, client.ApplyKindRoll: {Roll: &client.Roll{}},
	} {
		require.Equal(t, kind, s.env.Carried(approver.Approve(s.Via(author).Propose(request))).Kind)
	}
	require.Equal(t, 1, s.Sizes()[0].Desired)
	s.requireSound()
}

func TestAProposalWaitsForABusyRackAndCanBeClosed(t *testing.T) {
	m := newTeam(t)
	env := m.env
	release := m.HoldJoins()
	m.approver.Approve(m.propose(perZone(2)))
	waiting, rejected := m.approver.Approve(m.propose("karpenter_cpu_limit=50")), m.approver.Approve(m.propose("karpenter_cpu_limit=60"))
	require.Contains(t, waiting.Detail, "it waits for apply")
	require.Zero(t, m.Info().Queued)

	decide := func(as *racktest.Session, p client.Proposal, verb string) racktest.Response {
		return as.Do(http.MethodPost, "/v1/proposals/"+p.ID+"/"+verb, `{"reason": "too many"}`)
	}
	require.Equal(t, http.StatusForbidden, decide(m.approver, rejected, "withdraw").Status)
	require.Equal(t, "rejected by approver: too many", racktest.Decode[client.Proposal](decide(m.approver, rejected, "reject"), http.StatusOK).Detail)
	require.Equal(t, http.StatusConflict, decide(m.author, rejected, "withdraw").Status)
	release()
	env.Carried(waiting)
	require.Equal(t, "50", m.Params()["karpenter_cpu_limit"])
	require.Equal(t, http.StatusConflict, decide(m.author, waiting, "withdraw").Status)

	file := func(body string) racktest.Response {
		return m.author.Do(http.MethodPost, m.Path("/proposals"), body, "Idempotency-Key: once")
	}
	orphan := racktest.Decode[client.Proposal](file(`{"reconcile": true}`), http.StatusCreated)
	require.Equal(t, orphan.ID, racktest.Decode[client.Proposal](file(`{"reconcile": true}`), http.StatusCreated).ID)
	require.Equal(t, http.StatusUnprocessableEntity, file(`{"trim": true}`).Status)
	require.Len(t, racktest.Decode[client.ProposalList](env.Get("/v1/proposals?status=open"), http.StatusOK).Items, 1)
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, m.Path("?reason=gone"), "").Status)
	env.Closes(orphan, client.ProposalStatusWithdrawn)
}

func TestAScheduledChangeSurvivesACrashAndStartsOnce(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithoutServer())
	first := env.Spawn()
	r := env.AddRack(karpenterRack)
	start := time.Now().Add(4 * time.Second).Truncate(time.Second)
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	require.NoError(t, err)
	p := r.Via(env.Person("ops")).Propose(client.PlanRequest{
		Params: racktest.Values(perZone(2)), NotBefore: start.In(tokyo).Format(time.DateTime), TimeZone: "Asia/Tokyo",
	})
	require.WithinDuration(t, start, *p.NotBefore, 0)
	require.Nil(t, p.Approver)
	first.Kill()
	env.Start()
	env.Start()
	require.False(t, env.Carried(p).CreatedAt.Before(start))
	require.Len(t, r.Applies(), 1)
}

func TestAScheduledChangeWaitsForAFreezeUpToItsLatestStart(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	env, ops := s.env, s.Via(s.env.Person("ops"))
	schedule := func(param string, within time.Duration) client.Proposal {
		return ops.Propose(client.PlanRequest{Params: racktest.Values(param), NotAfter: after(within)})
	}
	env.Freeze(client.CreateFreezeRequest{Name: "long", Reason: "audit", Until: after(time.Hour)})
	patient, hurried := schedule(perZone(2), time.Hour), schedule("karpenter_cpu_limit=50", 4*time.Second)
	require.Contains(t, patient.Detail, "it waits while the rack is frozen until")
	require.Contains(t, env.Closes(hurried, client.ProposalStatusExpired).Detail, "frozen")

	short := env.Freeze(client.CreateFreezeRequest{Name: "short", Reason: "audit", Until: after(3 * time.Second)})
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, "/v1/freezes/long?reason=over", "").Status)
	require.False(t, env.Carried(patient).CreatedAt.Before(*short.Until))

	// Nobody else will read its risks, and a policy that comes later still holds.
	risky := client.PlanRequest{Params: racktest.Values(perZone(30)), NotBefore: after(time.Hour)}
	resp, err := env.Person("other").Client.CreateProposalWithResponse(t.Context(), s.Name(), nil, risky)
	require.Nil(t, resp)
	risky.RiskDigest = racktest.Refusal(t, err, client.CodeConfirmationRequired).RiskDigest
	later := ops.Propose(risky)
	s.Update(`{"policy": {"require_approval": true}}`)
	racktest.Until(t, "the change to need approval", func() bool { return env.Proposal(later).Status == client.ProposalStatusPending })
}

func TestTimesThatCannotBeMeantAreRefused(t *testing.T) {
	m := newTeam(t)
	for body, says := range map[string]string{
		`"not_before": "2020-01-01T00:00:00Z"`:                                                "which has passed",
		`"not_before": "2999-01-01"`:                                                          "within 30 days",
		`"not_before": "2999-01-01 02:00"`:                                                    "has no time zone",
		`"not_before": "2999-01-01 02:00", "time_zone": "Berlin"`:                             "time_zone must be an IANA time zone",
		`"not_after": "0001-01-01T00:00:00Z"`:                                                 "too long ago",
		`"not_before": "` + after(2*time.Hour) + `", "not_after": "` + after(time.Hour) + `"`: "later than not_before",
	} {
		resp := m.author.Do(http.MethodPost, m.Path("/proposals"), `{"reconcile": true, `+body+`}`)
		require.Contains(t, racktest.Decode[client.Problem](resp, http.StatusUnprocessableEntity).Detail, says)
	}
	for body, says := range map[string]string{
		`"until": "2020-01-01"`:                                               "must be in the future",
		`"from": "2999-01-01"`:                                                "until is required",
		`"schedule": "0 17 * * fri", "duration": "63h"`:                       "time_zone is required",
		`"schedule": "0 17 * * fri", "duration": "63", "time_zone": "UTC"`:    "duration must be",
		`"schedule": "0 0 31 2 *", "duration": "1h", "time_zone": "UTC"`:      "no such day",
		`"schedule": "0 17 * * fri", "duration": "1h", "until": "2999-01-01"`: "do not go with from and until",
		`"until": "2999-01-01", "selector": "env=prod tier=web"`:              "selector must be",
	} {
		resp := m.env.Do(http.MethodPost, "/v1/freezes", `{"name": "a", "reason": "why", `+body+`}`)
		require.Contains(t, racktest.Decode[client.Problem](resp, http.StatusUnprocessableEntity).Detail, says)
	}
	require.Contains(t, m.env.Do(http.MethodPatch, m.Path(""), `{"labels": {"a b": "c", "d": "`+strings.Repeat("e", 64)+`"}}`).Body, "a key is up to 63")
}

func TestRevokingATokenListsItsWorkAndCanStopIt(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	env, leaked := s.env, s.Via(s.env.Person("leaked"))
	running, release := raiseAndHold(t, leaked, 2)
	defer release()
	queued, others := leaked.Set(perZone(3)), s.Set("karpenter_cpu_limit=50")
	scheduled := leaked.Propose(client.PlanRequest{Params: racktest.Values("karpenter_memory_limit_gb=50"), NotBefore: after(time.Hour)})

	revoke := func(body string) (found []string) {
		for _, work := range racktest.Decode[client.Revocation](env.Do(http.MethodPost, "/v1/tokens/leaked/revoke", body), http.StatusOK).Unfinished {
			found = append(found, work.ApplyID+work.ProposalID+" "+work.Status)
			require.Equal(t, body != "", work.Cancelled)
		}
		return found
	}
	require.Equal(t, []string{scheduled.ID + " approved", queued.ID + " queued", running.ID + " running"}, revoke(""))
	require.Equal(t, []string{scheduled.ID + " withdrawn", queued.ID + " cancelled", running.ID + " running"}, revoke(`{"cancel": true}`))
	require.Equal(t, "bootstrap", env.Expect(running, client.StatusRolledBack).CancelledBy)
	env.Expect(others, client.StatusSucceeded)
	require.Empty(t, revoke(""))
}

func TestWhoeverADelegateProposedForCannotApprove(t *testing.T) {
	m := newTeam(t)
	backend := m.env.NewToken(client.CreateTokenRequest{Name: "backend", Role: client.RoleOperator, Delegate: true})
	p := racktest.Decode[client.Proposal](backend.Do(http.MethodPost, m.Path("/proposals"), `{"params": {"karpenter_cpu_limit": 50}}`, "X-Rackd-Actor: Approver"), http.StatusCreated)
	_, err := m.approver.TryApprove(p)
	require.Contains(t, racktest.Refusal(t, err, client.CodeForbidden).Detail, "same name")
	m.env.Carried(m.author.Approve(p))
}

func TestRevokingAnApproverListsWhatItApproved(t *testing.T) {
	m := newTeam(t)
	p := m.approver.Approve(m.Via(m.author).Propose(client.PlanRequest{Params: racktest.Values(perZone(2)), NotBefore: after(time.Hour)}))
	revoked := racktest.Decode[client.Revocation](m.env.Do(http.MethodPost, "/v1/tokens/approver/revoke", `{"cancel": true}`), http.StatusOK)
	require.Len(t, revoked.Unfinished, 1)
	m.env.Closes(p, client.ProposalStatusWithdrawn)
}

func TestAnApplyThatIsRolledBackMakesNoProposalStale(t *testing.T) {
	m := newTeam(t)
	p := m.propose(perZone(3))
	release := m.HoldJoins()
	ahead := client.Apply{ID: *m.approver.Approve(m.propose(perZone(2))).ApplyID}
	_, err := m.approver.TryApprove(p)
	require.Contains(t, racktest.Refusal(t, err, client.CodeConflict).Detail, "applies in progress")
	m.env.Cancel(ahead)
	m.env.Expect(ahead, client.StatusRolledBack)
	release()
	m.env.Carried(m.approver.Approve(p))
}

func TestAScheduledOverrideWaitsForALaterFreeze(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	env := s.env
	env.Freeze(client.CreateFreezeRequest{Name: "known", Reason: "audit", Until: after(time.Hour)})
	p := s.Via(env.As(client.RoleAdmin)).Propose(client.PlanRequest{
		Params: racktest.Values(perZone(2)), NotBefore: after(3 * time.Second), OverrideFreeze: true, Reason: "planned",
	})
	env.Freeze(client.CreateFreezeRequest{Name: "incident", Reason: "outage", Until: after(time.Hour)})
	racktest.Until(t, "the change to meet the freeze", func() bool { return strings.Contains(env.Proposal(p).Detail, "incident") })
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, "/v1/freezes/incident?reason=over", "").Status)
	require.Equal(t, "known", env.Carried(p).Overrode)
}
