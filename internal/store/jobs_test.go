package store_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

const (
	expireLeases = `UPDATE applies SET lease_until = now() - interval '1 second' WHERE finished_at IS NULL`
	extendLeases = `UPDATE applies SET lease_until = now() + interval '1 hour' WHERE finished_at IS NULL`
)

func sweep(t *testing.T, s *store.Store) int {
	t.Helper()
	n, err := s.Sweep(t.Context())
	require.NoError(t, err)
	return n
}

func TestSweepTakesOverOnlyAbandonedApplies(t *testing.T) {
	t.Parallel()
	const stuck = `UPDATE river_job SET state = 'running', attempted_at = now() - interval '1 minute'`
	s := storetest.New(t)
	for _, c := range []struct {
		name, lease, job string
		want             int
	}{
		{"job missing", expireLeases, `DELETE FROM river_job`, 1},
		{"job discarded", expireLeases, `UPDATE river_job SET state = 'discarded', finalized_at = now()`, 1},
		{"job stuck running", expireLeases, stuck, 1},
		{"long step that renews", extendLeases, stuck, 0},
		{"job just fetched", expireLeases, `UPDATE river_job SET state = 'running', attempted_at = now() + interval '1 hour'`, 0},
		{"backlog", expireLeases, `UPDATE river_job SET scheduled_at = now() - interval '1 hour'`, 0},
		{"snoozing", expireLeases, `UPDATE river_job SET state = 'scheduled', attempted_at = now() - interval '1 minute'`, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			storetest.AddRack(t, s, c.name, nil)
			a := start(t, s, c.name, rack.Values{"a": "1"})
			job := storetest.JobID(t, s, a.ID)
			exec(t, s, c.lease+";"+c.job)

			require.Equal(t, c.want, sweep(t, s))
			require.Equal(t, c.want == 1, storetest.JobID(t, s, a.ID) != job)
			lease := storetest.Claim(t, s, a.ID)
			require.Equal(t, c.want, lease.Takeovers)
			require.NoError(t, lease.Save(t.Context(), store.Progress{}))
			lease = storetest.Claim(t, s, a.ID)
			require.Zero(t, lease.Takeovers, "progress resets the count")

			require.NoError(t, finish(t.Context(), lease, rack.StatusSucceeded))
			exec(t, s, expireLeases+`; DELETE FROM river_job`)
			require.Zero(t, sweep(t, s), "an apply that has ended needs no job")
		})
	}
}

func TestSweepersTakeEachApplyOverOnce(t *testing.T) {
	t.Parallel()
	const racks = 20
	s := storetest.New(t)
	for i := range racks {
		start(t, s, storetest.AddRack(t, s, fmt.Sprint("rack-", i), nil).Name, nil)
	}
	exec(t, s, expireLeases+`; DELETE FROM river_job`)

	var (
		sweepers errgroup.Group
		total    atomic.Int64
	)
	for range 8 {
		sweepers.Go(func() error {
			n, err := s.Sweep(t.Context())
			total.Add(int64(n))
			return err
		})
	}
	require.NoError(t, sweepers.Wait())
	require.EqualValues(t, racks, total.Load())
	require.Equal(t, racks, count(t, s, "river_job"))
	live, _, err := s.LiveApplies(t.Context())
	require.NoError(t, err)
	require.Equal(t, racks, live)
}

func TestRiverIsWokenForOurJobs(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	storetest.AddRack(t, s, "first", nil)
	storetest.AddRack(t, s, "second", nil)
	claimed := make(chan string)
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[store.ApplyArgs]) error {
		lease, err := s.Claim(ctx, job.Args.ApplyID, job.ID)
		if err == nil && job.MaxAttempts == job.Args.InsertOpts().MaxAttempts {
			claimed <- lease.Apply.ID
		}
		return err
	}))
	client, err := river.NewClient(riverpgxv5.New(s.Pool()), &river.Config{
		Queues: map[string]river.QueueConfig{store.QueueApplies: {MaxWorkers: 5}}, Workers: workers,
		FetchPollInterval: time.Hour, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	require.NoError(t, client.Start(t.Context()))
	t.Cleanup(func() { <-client.Stopped() })

	// The client's opening fetch may find the first job; only a notification can find the second.
	for _, name := range []string{"first", "second"} {
		time.Sleep(100 * time.Millisecond) // notifications are spaced out by time
		a := start(t, s, name, nil)
		select {
		case id := <-claimed:
			require.Equal(t, a.ID, id)
		case <-time.After(patience):
			t.Fatalf("River did not run the %s job", name)
		}
	}
}

func TestDriftChecksAreSpreadAndNeverDoubled(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	const longAgo = `UPDATE racks SET check_enqueued_at = now() - interval '1 day'`
	exec(t, s, `INSERT INTO racks (name, cluster_arn, region, cluster, role_arn, external_id, first_version, version, params, revision, max_node_increase)
		SELECT n, n, '', '', '', '', '3.25.7', '3.25.7', '{}', 1, 50 FROM generate_series(1, 1000) n;`+longAgo)

	// All are overdue, yet only those that became due in the last of the ten minutes go now.
	require.NoError(t, s.ScheduleDriftChecks(t.Context(), 10*time.Minute, 1e6))
	require.InDelta(t, 100, count(t, s, "river_job"), 5)

	exec(t, s, `UPDATE river_job SET state = 'completed', finalized_at = now()`)
	require.NoError(t, s.ScheduleDriftChecks(t.Context(), 10*time.Minute, 1e6))
	require.Equal(t, count(t, s, "river_job"), count(t, s, "(SELECT DISTINCT args FROM river_job) racks"), "one check an interval")

	for range 2 { // a rack whose check still waits gets no other
		exec(t, s, longAgo)
		require.NoError(t, s.ScheduleDriftChecks(t.Context(), 1500*time.Millisecond, 1e6))
		require.Equal(t, 1000, count(t, s, "river_job WHERE state = 'available' AND queue = 'checks'"))
	}
}
