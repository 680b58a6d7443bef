package service_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestCancel(t *testing.T) {
	f := newFixture(t)
	cancel := func(a rack.Apply) (rack.Apply, error) { return f.Cancel(t.Context(), f.admin, a.ID) }
	running, queued, last := f.set(perZone, "2"), f.set(pace, "10"), f.set(timeout, "1h")

	cancelled, err := cancel(queued)
	require.NoError(t, err)
	require.Equal(t, rack.StatusCancelled, cancelled.Status)
	require.Equal(t, cancelled, f.apply(queued.ID))
	requireRefusal(t, rack.CodeConflict, errOf(cancel(queued)))

	for range 2 {
		require.NoError(t, errOf(cancel(running)))
	}
	require.True(t, f.apply(running.ID).CancelRequested)
	events, err := f.Events(t.Context(), f.admin, running.ID, 0, service.Paging{})
	require.NoError(t, err)
	require.Len(t, events.Items, 1)
	f.end(running.ID, rack.StatusRolledBack)
	require.NotContains(t, f.params().Values, pace)

	ok, err := storetest.Claim(t, f.store, last.ID).GoForwardOnly(t.Context(), time.Now().Add(time.Hour))
	require.NoError(t, err)
	require.True(t, ok)
	require.Contains(t, requireRefusal(t, rack.CodeConflict, errOf(cancel(last))).Detail, "only goes forward")

	require.Len(t, f.audit(rack.AuditFilter{Action: rack.ActionApplyCancel, Outcome: rack.AuditAccepted}), 3)
	require.Len(t, f.audit(rack.AuditFilter{Action: rack.ActionApplyCancel, Outcome: rack.AuditRefused, Rack: "prod"}), 2)
}

func TestWaitReturnsAtTheEndOrWhenTimeIsUp(t *testing.T) {
	f := newFixture(t)
	a := f.set(perZone, "2")
	requireRefusal(t, rack.CodeBadRequest, errOf(f.Wait(t.Context(), f.admin, a.ID, 61*time.Second)))
	still, err := f.Wait(t.Context(), f.admin, a.ID, time.Millisecond)
	require.NoError(t, err)
	require.Equal(t, rack.StatusRunning, still.Status)

	var (
		waiter errgroup.Group
		ended  rack.Apply
	)
	waiter.Go(func() (err error) {
		ended, err = f.Wait(t.Context(), f.admin, a.ID, service.MaxWait)
		return err
	})
	f.end(a.ID, rack.StatusSucceeded)
	require.NoError(t, waiter.Wait())
	require.Equal(t, rack.StatusSucceeded, ended.Status)
}

func TestMoreFollowersThanConnectionsEachGetEveryEventOnce(t *testing.T) {
	f := newFixture(t)
	a, replica := f.set(perZone, "2"), f.replica()
	lease := storetest.Claim(t, f.store, a.ID)
	const followers, events = 100, 10
	var (
		group errgroup.Group
		open  sync.WaitGroup
	)
	open.Add(followers)
	for i := range followers {
		group.Go(func() error {
			opened, seen := sync.OnceFunc(open.Done), int64(i%3)
			defer opened()
			_, err := replica.Follow(t.Context(), f.admin, a.ID, seen, func(batch []rack.Event) error {
				opened()
				for _, event := range batch {
					if seen++; event.Seq != seen {
						return fmt.Errorf("got event %d in place of %d", event.Seq, seen)
					}
				}
				return nil
			})
			if err == nil && seen != events {
				return fmt.Errorf("the stream ended after event %d", seen)
			}
			return err
		})
	}
	open.Wait()
	one := []rack.Event{{Level: rack.LevelInfo, Message: "a node is Ready"}}
	for range events - 1 {
		require.NoError(t, lease.Save(t.Context(), store.Progress{Events: one}))
	}
	require.NoError(t, f.Finish(t.Context(), lease, store.Outcome{Status: rack.StatusSucceeded, Events: one}))
	require.NoError(t, group.Wait())

	require.Len(t, allPages(t, func(p service.Paging) (service.Page[rack.Event], error) {
		return f.Events(t.Context(), f.admin, a.ID, 3, p)
	}), events-3)
}
