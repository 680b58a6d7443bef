package service_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
	"github.com/rackd/rackd/internal/userdata"
)

const karpenterConfig = "karpenter_config"

func withUserData(text string) string { return fmt.Sprintf(`{"ec2NodeClass":{"userData":%q}}`, text) }

func annotated(text string) string {
	return fmt.Sprintf(`{"nodePool":{"template":{"metadata":{"annotations":{"note":%q}}}}}`, text)
}

func TestASlowValidationHoldsNoLockAndIsRepeatedIfTheRackMoves(t *testing.T) {
	f := newFixture(t)
	validations := 0
	f.BeforeValidatingQueued(func(rack.Request) {
		if validations++; validations == 1 {
			f.set(pace, "10") // under the rack's lock, this would be refused as busy
		}
	})
	a := f.set(karpenterConfig, withUserData("a"))
	require.Equal(t, 2, validations)
	require.Equal(t, rack.StatusQueued, a.Status)
}

func TestAnOrdinaryChangeTakesOneTransactionUnlessTheQueueIsHeavy(t *testing.T) {
	f := newFixture(t)
	connections := func(change func()) int64 {
		before := f.store.Pool().Stat().AcquireCount()
		change()
		return f.store.Pool().Stat().AcquireCount() - before
	}
	for _, count := range []string{"2", "3"} { // on an idle rack, and then behind that apply
		require.EqualValues(t, 1, connections(func() { f.set(perZone, count) }))
	}
	for _, letter := range []string{"a", "b"} {
		f.set(karpenterConfig, annotated(strings.Repeat(letter, 60_000)))
	}
	unlocked := false
	f.BeforeValidatingQueued(func(rack.Request) { unlocked = true })
	f.set(perZone, "4")
	require.True(t, unlocked)
}

func TestARetryOfASlowChangeIsReplayedBeforeItIsRefused(t *testing.T) {
	f := newFixture(t)
	ch := setting(karpenterConfig, withUserData("a"))
	ch.IdempotencyKey, ch.IfMatch = "once", f.params().ETag
	require.Equal(t, f.change(ch).ID, f.change(ch).ID)
}

func TestEveryRefusalOfAFloodIsAudited(t *testing.T) {
	f := newFixture(t)
	const clients = 100
	ch := setting(karpenterConfig, annotated(strings.Repeat("a", 20_000)))
	ch.Params[perZone] = "90"
	var (
		flood   sync.WaitGroup
		refused atomic.Int64
	)
	for range clients {
		flood.Go(func() {
			if _, err := f.try(ch); !rack.IsBusy(err) && assert.Equal(t, rack.CodeConfirmationRequired, rack.CodeOf(err), err) {
				refused.Add(1)
			}
		})
	}
	flood.Wait()
	require.Positive(t, refused.Load())
	require.Len(t, f.audit(rack.AuditFilter{Outcome: rack.AuditRefused}), int(refused.Load()))
}

func TestOneTokenLeavesTurnsForOtherTokensAndForWorkers(t *testing.T) {
	f := newFixture(t)
	first, next := f.set(perZone, "2"), f.set(pace, "10")
	greedy := f.caller(service.TokenSpec{Name: "greedy", Role: rack.Viewer})
	ctx, stop := context.WithCancel(t.Context())
	var (
		flood   sync.WaitGroup
		working atomic.Int64
	)
	defer flood.Wait()
	defer stop()
	f.BeforeValidatingQueued(func(req rack.Request) {
		if req.Params["stuck"] != "" {
			working.Add(1)
			<-ctx.Done()
		}
	})
	for range 20 {
		flood.Go(func() { assert.Error(t, errOf(f.Plan(ctx, greedy, "prod", setting("stuck", "yes")))) })
	}
	require.Eventually(t, func() bool { return working.Load() >= 2 }, patience, time.Millisecond)

	f.set(karpenterConfig, withUserData("a"))
	f.end(first.ID, rack.StatusSucceeded)
	require.Equal(t, rack.StatusRunning, f.apply(next.ID).Status)
	require.EqualValues(t, 2, working.Load())
}

func TestAFilteredPageEndsAtItsBytes(t *testing.T) {
	f := newFixture(t)
	const racks, size = 40, 60_000
	for i := range racks {
		storetest.AddRack(t, f.store, fmt.Sprint("large-", i), rack.Values{karpenterConfig: withUserData(strings.Repeat("a", size))})
	}
	for _, filter := range []service.RackFilter{{Search: "large"}, {Search: "large", Param: pace, Default: true}} {
		listed := 0
		for paging := (service.Paging{Limit: service.MaxPageSize}); listed == 0 || paging.Cursor != ""; {
			page, err := f.Racks(t.Context(), f.admin, filter, paging)
			require.NoError(t, err)
			require.LessOrEqual(t, len(page.Items), store.PageBytes/size+1)
			listed, paging.Cursor = listed+len(page.Items), page.NextCursor
		}
		require.Equal(t, racks, listed)
	}
}

func TestOpenExportsAreLimitedByToken(t *testing.T) {
	f := newFixture(t)
	greedy := f.caller(service.TokenSpec{Name: "greedy", Role: rack.Viewer})
	open := func(ctx context.Context, c service.Caller) error {
		return errOf(f.ExportHistory(ctx, c, rack.HistoryFilter{}))
	}
	request, end := context.WithCancel(t.Context())
	for range 8 {
		require.NoError(t, open(request, greedy))
	}
	require.True(t, rack.IsBusy(open(t.Context(), greedy)))
	require.NoError(t, open(t.Context(), f.admin))
	end()
	require.Eventually(t, func() bool { return open(t.Context(), greedy) == nil }, patience, time.Millisecond)
}

func TestAnExportEndsAtTheRowAfterARevocation(t *testing.T) {
	f := newFixture(t)
	rows, err := f.ExportHistory(t.Context(), f.caller(service.TokenSpec{Name: "auditor", Role: rack.Viewer}), rack.HistoryFilter{})
	require.NoError(t, err)
	var outcomes []error
	for _, err := range rows {
		outcomes = append(outcomes, err)
		require.NoError(t, errOf(f.RevokeToken(t.Context(), f.admin, "auditor")))
	}
	require.Len(t, outcomes, 2)
	require.NoError(t, outcomes[0])
	requireRefusal(t, rack.CodeUnauthorized, outcomes[1])
}

func TestAnExpiringAdminMakesNoTokenThatOutlivesIt(t *testing.T) {
	f := newFixture(t)
	expiry := time.Now().Add(time.Hour).Truncate(time.Second)
	contractor := f.caller(service.TokenSpec{Name: "contractor", Role: rack.Admin, ExpiresAt: expiry})
	create := func(expires time.Time) error {
		_, _, err := f.CreateToken(t.Context(), contractor, service.TokenSpec{Name: "heir", Role: rack.Viewer, Delegate: true, ExpiresAt: expires})
		return err
	}
	requireRefusal(t, rack.CodeForbidden, create(time.Time{}))
	requireRefusal(t, rack.CodeForbidden, create(expiry.Add(time.Second)))
	require.NoError(t, create(expiry))
}

func TestAScopedAdminReusesOnlyNamesWithinItsReach(t *testing.T) {
	f := newFixture(t)
	staging := []string{"staging-*"}
	scoped := f.caller(service.TokenSpec{Name: "staging-admin", Role: rack.Admin, Racks: staging})
	reuse := func(name string, racks []string) error {
		f.secret(service.TokenSpec{Name: name, Role: rack.Admin, Racks: racks})
		require.NoError(t, errOf(f.RevokeToken(t.Context(), f.admin, name)))
		_, _, err := f.CreateToken(t.Context(), scoped, service.TokenSpec{Name: name, Role: rack.Viewer, Racks: staging})
		return err
	}
	requireRefusal(t, rack.CodeConflict, reuse("alice", nil))
	requireRefusal(t, rack.CodeConflict, reuse("bob", []string{"prod"}))
	require.NoError(t, reuse("carol", []string{"staging-eu"}))
}

func TestAMaskedValueIsRefusedAndMatchesNoGuess(t *testing.T) {
	f := newFixture(t)
	viewer := f.caller(service.TokenSpec{Name: "viewer", Role: rack.Viewer})
	f.set(karpenterConfig, withUserData("hunter2"))
	seen, err := f.Params(t.Context(), viewer, "prod", service.ParamsQuery{})
	require.NoError(t, err)
	masked := seen.Values[karpenterConfig]
	require.Equal(t, withUserData(userdata.Mask), masked)

	for _, typed := range []string{masked, base64.StdEncoding.EncodeToString([]byte(masked)), withUserData(userdata.Mask + "\nreboot")} {
		refusal := requireRefusal(t, rack.CodeInvalid, errOf(f.try(setting(karpenterConfig, typed))))
		require.Contains(t, refusal.Detail, "operator's token")
	}
	matches := func(c service.Caller) int {
		page, err := f.Racks(t.Context(), c, service.RackFilter{Param: karpenterConfig, Value: new(withUserData("hunter2"))}, service.Paging{})
		require.NoError(t, err)
		return len(page.Items)
	}
	require.Equal(t, 1, matches(f.admin))
	require.Zero(t, matches(viewer))
}

func TestAViewersDiffShowsThatUserDataDiffers(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"blue", "green"} {
		storetest.AddRack(t, f.store, name, rack.Values{karpenterConfig: withUserData(name)})
	}
	diff, err := f.Diff(t.Context(), f.caller(service.TokenSpec{Name: "viewer", Role: rack.Viewer}), service.Side{Rack: "blue"}, service.Side{Rack: "green"})
	require.NoError(t, err)
	masked := withUserData(userdata.Mask)
	require.Equal(t, []rack.Change{{Param: karpenterConfig, Old: &masked, New: &masked}}, diff.Changes)
	require.Equal(t, masked, diff.From.Values[karpenterConfig])
	require.Equal(t, masked, diff.To.Values[karpenterConfig])
}
