package service_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestAChangeOnAnIdleRackStartsAtOnce(t *testing.T) {
	f := newFixture(t)
	a := f.set(timeout, "10m")

	require.Equal(t, rack.StatusRunning, a.Status)
	require.Equal(t, 10*time.Minute, a.Deadline.Sub(a.StartedAt), "the timeout holds for the apply that sets it")
	require.Equal(t, a, f.apply(a.ID), "the reply is what was stored")
	require.EqualValues(t, 2, f.params().Revision)
	require.Contains(t, f.params().Values, timeout)
}

func TestARefusedChangeLeavesOnlyAnAuditEntry(t *testing.T) {
	f := newFixture(t)
	before := f.params()
	with := func(edit func(*service.Change)) service.Change {
		ch := setting(perZone, "2")
		edit(&ch)
		return ch
	}
	for _, c := range []struct {
		change service.Change
		code   rack.Code
		says   string
	}{
		{setting(perZone, "0"), rack.CodeInvalid, perZone},
		{setting(perZone, "100"), rack.CodeConfirmationRequired, "300"},
		{setting(perZone, "2\x00"), rack.CodeInvalid, "NUL"},
		{setting("\xff", "2"), rack.CodeInvalid, "UTF-8"},
		{with(func(ch *service.Change) { ch.Params = nil }), rack.CodeInvalid, "at least one"},
		{with(func(ch *service.Change) { ch.Reason = strings.Repeat("é", 1001) }), rack.CodeInvalid, "at most 1000"},
		{with(func(ch *service.Change) { ch.Reason = "\x00" }), rack.CodeInvalid, "NUL"},
		{with(func(ch *service.Change) { ch.IdempotencyKey = "\xff" }), rack.CodeBadRequest, "Idempotency-Key"},
		{with(func(ch *service.Change) { ch.IfMatch = `"stale"` }), rack.CodePreconditionFailed, "read them again"},
		{with(func(ch *service.Change) { ch.IfMatch = `"1"` }), rack.CodePreconditionFailed, "not a revision"},
		{with(func(ch *service.Change) { ch.IfMatch = `"1.9.0"` }), rack.CodePreconditionFailed, "have changed"},
		{service.Change{Request: rack.Request{Kind: rack.KindRevert}}, rack.CodeInvalid, "revision is required"},
		{service.Change{Request: rack.Request{Kind: rack.KindRevert, Revision: 2}}, rack.CodeInvalid, "revisions 1 to 1"},
	} {
		refusal := requireRefusal(t, c.code, errOf(f.try(c.change)))
		require.Contains(t, refusal.Detail, c.says)
		entry := f.audit(rack.AuditFilter{})[0]
		require.Equal(t, []string{"refused", string(c.code), "prod", refusal.Detail}, []string{string(entry.Outcome), string(entry.Code), entry.Rack, entry.Detail})
	}
	require.Equal(t, before, f.params())
	applies, err := f.Applies(t.Context(), f.admin, "prod", "", service.Paging{})
	require.NoError(t, err)
	require.Empty(t, applies.Items)

	f.change(with(func(ch *service.Change) { ch.Reason = strings.Repeat("é", 1000) }))
}

func TestConcurrentChangesRunInTheOrderAccepted(t *testing.T) {
	f := newFixture(t)
	var clients errgroup.Group
	for i := range service.MaxQueued + 1 {
		clients.Go(func() error { return errOf(f.try(setting(pace, fmt.Sprint(i+1)))) })
	}
	require.NoError(t, clients.Wait())
	require.Positive(t, requireRefusal(t, rack.CodeQueueFull, errOf(f.try(setting(pace, "99")))).RetryAfter)

	applies := allPages(t, func(p service.Paging) (service.Page[rack.Apply], error) {
		return f.Applies(t.Context(), f.admin, "prod", "", p)
	})
	require.Len(t, applies, service.MaxQueued+1)
	var previous *string
	for i := len(applies) - 1; i >= 0; i-- {
		value := applies[i].Request.Params[pace]
		require.Equal(t, []rack.Change{{Param: pace, Old: previous, New: &value}}, applies[i].Changes, "validated on top of those ahead")
		require.Equal(t, value, f.params().Values[pace], "stored when it starts, and no sooner")
		f.end(applies[i].ID, rack.StatusSucceeded)
		previous = &value
	}
	r, err := f.Rack(t.Context(), f.admin, "prod")
	require.NoError(t, err)
	require.Equal(t, rack.RackRunning, r.Status)
	require.Zero(t, r.Queued)
}

func TestAQueuedChangeSurvivesTheRollbackBeforeIt(t *testing.T) {
	f := newFixture(t)
	first := f.change(service.Change{Request: rack.Request{Kind: rack.KindSet, Params: map[string]string{perZone: "2", pace: "10"}}})
	second := f.set(perZone, "2")
	require.Empty(t, second.Changes)

	f.end(first.ID, rack.StatusRolledBack)
	second = f.apply(second.ID)
	require.Equal(t, rack.StatusRunning, second.Status)
	require.Equal(t, []rack.Change{{Param: perZone, New: new("2")}}, second.Changes)
	require.NotContains(t, f.params().Values, pace)

	f.end(second.ID, rack.StatusRolledBack)
	require.Equal(t, karpenterOn, f.params().Values)
}

func TestAQueuedChangeThatNoLongerHoldsIsRejected(t *testing.T) {
	f := newFixture(t)
	storetest.AddRack(t, f.store, "mixed", rack.Values{"node_capacity_type": "mixed", "max_on_demand_count": "5"})
	change := func(name, value string) rack.Apply {
		a, err := f.Change(t.Context(), f.admin, "mixed", setting(name, value))
		require.NoError(t, err)
		return a
	}
	widen, raise, last := change("max_on_demand_count", "20"), change("min_on_demand_count", "10"), change(pace, "10")

	f.end(widen.ID, rack.StatusRolledBack)
	raise = f.apply(raise.ID)
	require.Equal(t, rack.StatusRejected, raise.Status)
	require.Equal(t, rack.FailureInvalid, raise.Failure.Code)
	require.Contains(t, raise.Failure.Message, "min_on_demand_count")
	require.Equal(t, rack.StatusRunning, f.apply(last.ID).Status)
}

func TestAQueuedChangeThatHasBecomeRiskierIsRejected(t *testing.T) {
	for name, c := range map[string]struct {
		value   string
		confirm bool
		ahead   rack.Status
		want    rack.Status
	}{
		"now needs confirmation":  {"30", false, rack.StatusRolledBack, rack.StatusRejected},
		"more than was confirmed": {"40", true, rack.StatusRolledBack, rack.StatusRejected},
		"as it was confirmed":     {"40", true, rack.StatusSucceeded, rack.StatusRunning},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			first := f.set(perZone, "15")
			ch := setting(perZone, c.value)
			ch.Confirm = c.confirm
			second := f.change(ch)

			f.end(first.ID, c.ahead)
			second = f.apply(second.ID)
			require.Equal(t, c.want, second.Status)
			if c.want == rack.StatusRejected {
				require.Equal(t, rack.FailureUnconfirmed, second.Failure.Code)
				require.Equal(t, karpenterOn, f.params().Values)
			}
		})
	}
}

func TestNeedingAttentionRejectsTheQueueButNotNewChanges(t *testing.T) {
	f := newFixture(t)
	first, queued := f.set(perZone, "2"), []rack.Apply{f.set(pace, "10"), f.set(pace, "20")}
	f.end(first.ID, rack.StatusNeedsAttention)
	for _, a := range queued {
		require.Equal(t, rack.FailureNeedsAttention, f.apply(a.ID).Failure.Code)
	}

	f.end(f.set(pace, "30").ID, rack.StatusSucceeded)
	r, err := f.Rack(t.Context(), f.admin, "prod")
	require.NoError(t, err)
	require.Equal(t, rack.RackNeedsAttention, r.Status, "only a reconcile clears it")
}

func TestTheETagCoversValuesAndQueue(t *testing.T) {
	f := newFixture(t)
	guarded := func(tag, value string) (rack.Apply, error) {
		ch := setting(pace, value)
		ch.IfMatch = tag
		return f.try(ch)
	}
	idle := f.params().ETag
	require.NoError(t, errOf(guarded(idle, "10")))
	requireRefusal(t, rack.CodePreconditionFailed, errOf(guarded(idle, "20")))

	running := f.params()
	queued, err := guarded(`"other", W/`+running.ETag, "20")
	require.NoError(t, err)
	require.Equal(t, running.Revision, f.params().Revision)
	requireRefusal(t, rack.CodePreconditionFailed, errOf(guarded(running.ETag, "30")))

	withQueue := f.params().ETag
	require.NoError(t, errOf(f.Cancel(t.Context(), f.admin, queued.ID)))
	requireRefusal(t, rack.CodePreconditionFailed, errOf(guarded(withQueue, "30")))
	require.NoError(t, errOf(guarded(strings.Trim(f.params().ETag, `"`), "30")))
	require.NoError(t, errOf(guarded("*", "40")))
}

func TestRetriesWithOneKeyMakeOneApply(t *testing.T) {
	f := newFixture(t)
	ch := setting(perZone, "2")
	ch.IdempotencyKey, ch.IfMatch = "deploy-7", f.params().ETag
	replicas := []*service.Service{f.Service, f.replica()}
	ids := make([]string, 12)
	var retries errgroup.Group
	for i := range ids {
		retries.Go(func() error {
			a, err := replicas[i%2].Change(t.Context(), f.admin, "prod", ch)
			ids[i] = a.ID
			return err
		})
	}
	require.NoError(t, retries.Wait())
	for _, id := range ids {
		require.Equal(t, ids[0], id)
	}
	f.end(ids[0], rack.StatusSucceeded)
	require.Equal(t, rack.StatusSucceeded, f.change(ch).Status)

	ch.IfMatch = ""
	theirs, err := f.Change(t.Context(), f.caller(service.TokenSpec{Name: "ci-bot", Role: rack.Operator}), "prod", ch)
	require.NoError(t, err)
	require.NotEqual(t, ids[0], theirs.ID, "keys belong to their token")

	ch.Params = map[string]string{perZone: "3"}
	requireRefusal(t, rack.CodeIdempotencyMismatch, errOf(f.try(ch)))
}

func TestOneKeySentToManyRacksAtOnceChangesOne(t *testing.T) {
	f := newFixture(t)
	ch := setting(pace, "10")
	ch.IdempotencyKey = "shared"
	const racks = 8
	for i := range racks {
		storetest.AddRack(t, f.store, fmt.Sprint("rack-", i), nil)
	}
	results := make(chan error)
	for i := range racks {
		go func() { results <- errOf(f.Change(t.Context(), f.admin, fmt.Sprint("rack-", i), ch)) }()
	}
	for range racks {
		if err := <-results; err != nil {
			requireRefusal(t, rack.CodeIdempotencyMismatch, err)
		}
	}
	live, _, err := f.store.LiveApplies(t.Context())
	require.NoError(t, err)
	require.Equal(t, 1, live)
}
