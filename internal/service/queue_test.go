package service_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestEveryChangeOfStatusIsReportedOnceItCommits(t *testing.T) {
	f := newFixture(t)
	var seen []string
	f.store = storetest.Open(t, f.url, store.OnTransition(func(change store.Transition) {
		require.True(t, change.From == "" || f.apply(change.Apply.ID).Status == change.Apply.Status, "it has committed")
		seen = append(seen, fmt.Sprintf("%s: %s>%s", change.Apply.Reason, change.From, change.Apply.Status))
	}))
	f.Service = service.New(service.Config{Store: f.store})
	send := func(name string) rack.Apply {
		ch := setting(perZone, "2")
		ch.Reason = name
		return f.change(ch)
	}
	a, b, c := send("a"), send("b"), send("c")
	send("d")
	require.NoError(t, errOf(f.Cancel(t.Context(), f.admin, b.ID)))
	requireRefusal(t, rack.CodeConflict, errOf(f.Cancel(t.Context(), f.admin, b.ID)))
	lease := storetest.Claim(t, f.store, a.ID)
	for range 2 {
		require.NoError(t, lease.RollBack(t.Context(), store.Rollback{}))
	}
	require.NoError(t, f.Finish(t.Context(), lease, store.Outcome{Status: rack.StatusRolledBack}))
	f.end(c.ID, rack.StatusNeedsAttention)

	require.Equal(t, []string{
		"a: >queued", "a: queued>running", "b: >queued", "c: >queued", "d: >queued", "b: queued>cancelled",
		"a: running>rolling_back", "a: rolling_back>rolled_back", "c: queued>running",
		"c: running>needs_attention", "d: queued>rejected",
	}, seen)
}

func TestValidatingTheQueueBlocksNeitherRenewalsNorRequests(t *testing.T) {
	f := newFixture(t)
	first, unwanted, next := f.set(perZone, "2"), f.set(pace, "10"), f.set(timeout, "1h")
	lease := storetest.Claim(t, f.store, first.ID)
	var late []rack.Apply
	f.BeforeValidatingQueued(func(req rack.Request) {
		require.NoError(t, lease.Renew(t.Context()))
		requireRefusal(t, rack.CodeConflict, f.DeleteRack(t.Context(), f.admin, "prod", ""))
		late = append(late, f.set(perZone, "3"))
		if req.Params[pace] != "" {
			require.NoError(t, errOf(f.Cancel(t.Context(), f.admin, unwanted.ID)))
		}
	})

	require.NoError(t, f.Finish(t.Context(), lease, store.Outcome{Status: rack.StatusSucceeded}))

	require.Equal(t, rack.StatusCancelled, f.apply(unwanted.ID).Status)
	require.Equal(t, rack.StatusRunning, f.apply(next.ID).Status)
	require.Len(t, late, 2, "each queued apply is validated once")
	for _, a := range late {
		require.Equal(t, rack.StatusQueued, f.apply(a.ID).Status)
	}
}

func TestAQueuedApplyIsValidatedAgainIfTheRackChangesMeanwhile(t *testing.T) {
	f := newFixture(t)
	first, next := f.set(pace, "10"), f.set(perZone, "5")
	f.BeforeValidatingQueued(func(rack.Request) {
		require.NoError(t, errOf(f.UpdateRack(t.Context(), f.admin, "prod", service.RackUpdate{MaxNodeIncrease: new(1)})))
	})
	f.end(first.ID, rack.StatusSucceeded)
	require.Equal(t, rack.StatusRejected, f.apply(next.ID).Status)
	require.Equal(t, rack.FailureUnconfirmed, f.apply(next.ID).Failure.Code)
}

func TestAPanicInValidationRejectsOnlyThatApply(t *testing.T) {
	f := newFixture(t)
	first, broken, next := f.set(perZone, "2"), f.set(pace, "10"), f.set(timeout, "1h")
	f.BeforeValidatingQueued(func(req rack.Request) {
		if req.Params[pace] != "" {
			panic("a bug in a validator")
		}
	})
	f.end(first.ID, rack.StatusSucceeded)
	require.Equal(t, rack.StatusSucceeded, f.apply(first.ID).Status)
	require.Equal(t, rack.FailureInternal, f.apply(broken.ID).Failure.Code)
	require.Equal(t, rack.StatusRunning, f.apply(next.ID).Status)
}

func TestAWorkerThatStopsDuringValidationStrandsNoQueue(t *testing.T) {
	f := newFixture(t)
	first, next := f.set(perZone, "2"), f.set(pace, "10")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	f.BeforeValidatingQueued(func(rack.Request) { stop() })
	err := f.Finish(ctx, storetest.Claim(t, f.store, first.ID), store.Outcome{Status: rack.StatusSucceeded})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, rack.StatusRunning, f.apply(first.ID).Status, "it is still live, so another worker will finish it")

	f.end(first.ID, rack.StatusSucceeded)
	require.Equal(t, rack.StatusRunning, f.apply(next.ID).Status)
}
