package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestALostLeaseWritesNothing(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *store.Store, *store.Lease){
		"claimed again": func(t *testing.T, s *store.Store, l *store.Lease) { storetest.Claim(t, s, l.Apply.ID) },
		"ended": func(t *testing.T, _ *store.Store, l *store.Lease) {
			require.NoError(t, finish(t.Context(), l, rack.StatusSucceeded))
		},
		"taken over": func(t *testing.T, s *store.Store, _ *store.Lease) {
			exec(t, s, expireLeases+`; DELETE FROM river_job`)
			require.Equal(t, 1, sweep(t, s))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			s, stale := leased(t)
			lose(t, s, stale)
			apply, r := readApply(t, s, stale.Apply.ID), readProd(t, s)

			require.ErrorIs(t, stale.Renew(ctx), store.ErrLeaseLost)
			require.ErrorIs(t, stale.Save(ctx, store.Progress{Steps: []rack.Step{{}}, Events: info("late"), Retire: []string{"g"}}), store.ErrLeaseLost)
			ok, err := stale.GoForwardOnly(ctx, time.Now())
			require.ErrorIs(t, err, store.ErrLeaseLost)
			require.False(t, ok)
			require.ErrorIs(t, stale.RollBack(ctx, store.Rollback{Events: info("late")}), store.ErrLeaseLost)
			require.ErrorIs(t, finish(ctx, stale, rack.StatusNeedsAttention), store.ErrLeaseLost)

			require.Equal(t, apply, readApply(t, s, stale.Apply.ID))
			require.Equal(t, r, readProd(t, s))
			require.Zero(t, count(t, s, "events"))
		})
	}
}

func TestOnlyTheCurrentJobOfALiveApplyCanClaim(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	id, job := lease.Apply.ID, storetest.JobID(t, s, lease.Apply.ID)
	require.Equal(t, rack.Values{"a": "1"}, lease.Rack.Values)

	_, err := s.Claim(t.Context(), id, job+1)
	require.ErrorIs(t, err, store.ErrLeaseLost)
	require.NoError(t, finish(t.Context(), lease, rack.StatusSucceeded), "a refused claim leaves the holder alone")
	_, err = s.Claim(t.Context(), id, job)
	require.ErrorIs(t, err, store.ErrLeaseLost)
}

func TestSaveChangesOnlyWhatItIsGiven(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	steps := []rack.Step{{Target: "g", Spec: []byte(`{}`), Detail: "the cloud said \x00"}}
	warnings := []rack.Finding{{Code: "w"}}
	require.NoError(t, lease.Save(t.Context(), store.Progress{
		Steps: steps, Warnings: warnings, Events: info("odd \x00\xff"), Retire: []string{"b", "a", "c"},
	}))
	require.NoError(t, lease.Save(t.Context(), store.Progress{Retire: []string{"a"}, Retired: []string{"b"}}))

	next := storetest.Claim(t, s, lease.Apply.ID)
	require.Equal(t, 1, count(t, s, "applies WHERE planned"), "older replicas read this column")
	require.Equal(t, steps, next.Apply.Steps)
	require.Equal(t, warnings, next.Apply.Warnings)
	require.Equal(t, []string{"a", "c"}, next.Rack.Retiring)

	require.NoError(t, next.Save(t.Context(), store.Progress{Warnings: []rack.Finding{}}))
	require.Empty(t, readApply(t, s, lease.Apply.ID).Warnings)
}

func TestConcurrentEventsHaveNoGaps(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	const writers = 20
	var group errgroup.Group
	for i := range writers {
		group.Go(func() error {
			events := append(info(fmt.Sprint(i)), info(fmt.Sprint(i))...)
			if i%2 == 0 {
				return lease.Save(t.Context(), store.Progress{Events: events, Retire: []string{"g"}})
			}
			return s.WithRack(t.Context(), "prod", func(tx *store.RackTx) error {
				tx.Emit(lease.Apply.ID, events...)
				return nil
			})
		})
	}
	require.NoError(t, group.Wait())

	events, err := itemsOf(s.EventPage(t.Context(), lease.Apply.ID, 0, 100))
	require.NoError(t, err)
	require.Len(t, events, 2*writers)
	for i, event := range events {
		require.EqualValues(t, i+1, event.Seq)
		require.Equal(t, events[i-i%2].Message, event.Message, "the events of one write stay together")
	}
}

func TestACancelAndGoingForwardExcludeEachOther(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	require.NoError(t, s.WithRack(t.Context(), "prod", func(tx *store.RackTx) error {
		tx.RequestCancel(lease.Apply, rack.Signer{})
		return nil
	}))
	ok, err := lease.GoForwardOnly(t.Context(), time.Now())
	require.NoError(t, err)
	require.False(t, ok)
	a := readApply(t, s, lease.Apply.ID)
	require.False(t, a.ForwardOnly)
	require.Equal(t, lease.Apply.Deadline, a.Deadline)
}

func TestRollBackRestoresValuesAbsenceAndVersion(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	before := storetest.AddRack(t, s, "prod", rack.Values{"changed": "1", "removed": "1", "untouched": "1"})
	a, err := tryStart(t.Context(), s, "prod", rack.Settings{
		Version: rack.Version{Major: 3, Minor: 24},
		Values:  rack.Values{"changed": "2", "added": "2", "kept": "2", "untouched": "1"},
	})
	require.NoError(t, err)
	lease := storetest.Claim(t, s, a.ID)
	cause := rack.Failure{Code: rack.FailureQuota, Message: "out of vCPUs"}

	require.NoError(t, lease.RollBack(t.Context(), store.Rollback{Cause: cause, Keep: []string{"kept"}}))
	require.Equal(t, before.With(rack.Change{Param: "kept", New: new("2")}), readProd(t, s).Settings)
	for range 2 { // the second time has nothing left to restore
		require.NoError(t, lease.RollBack(t.Context(), store.Rollback{Cause: cause}))
	}
	after := readProd(t, s)
	require.Equal(t, before.Settings, after.Settings)
	require.EqualValues(t, 4, after.Revision)

	require.NoError(t, finish(t.Context(), lease, rack.StatusRolledBack))
	require.Equal(t, &cause, readApply(t, s, a.ID).Failure)
	var undone []rack.Change
	for _, row := range readHistory(t, s, rack.HistoryFilter{Kind: rack.HistoryRollback}) {
		require.Equal(t, []string{a.ID, "rolled_back", "out of vCPUs"}, []string{row.ApplyID, string(row.ApplyStatus), row.Reason})
		undone = append(undone, row.Reversed())
	}
	require.ElementsMatch(t, a.Changes, undone)
}

func TestAPausedTransactionLosesItsLocks(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	err := s.WithRack(t.Context(), "prod", func(tx *store.RackTx) error {
		tx.Delete()
		// This needs the lock that we hold, so it succeeds only once Postgres has ended us.
		eventually(t, func() error { return finish(t.Context(), lease, rack.StatusSucceeded) })
		return nil
	})
	require.Equal(t, rack.CodeUnavailable, rack.CodeOf(err), err)
	require.Equal(t, rack.RackRunning, readProd(t, s).Status)
}

func TestWatchWakesOnEventsAndOnTheEnd(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	first, stopFirst := s.Watch(lease.Apply.ID, 0)
	defer stopFirst()
	second, stopSecond := s.Watch(lease.Apply.ID, 1)
	defer stopSecond()

	require.NoError(t, lease.Save(t.Context(), store.Progress{Events: info("one")}))
	<-first
	select {
	case <-second:
		t.Fatal("woken by an event that it had seen")
	default:
	}
	require.NoError(t, finish(t.Context(), lease, rack.StatusSucceeded))
	<-second
}
