package store_test

import (
	"context"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

const (
	patience = time.Minute
	tick     = 10 * time.Millisecond
)

// tryStart starts an apply that takes a rack to the given settings.
func tryStart(ctx context.Context, s *store.Store, name string, to rack.Settings) (a rack.Apply, err error) {
	err = s.WithRack(ctx, name, func(tx *store.RackTx) error {
		a = tx.Start(tx.Enqueue(rack.Apply{
			ID: uuid.NewString(), Request: rack.Request{Kind: rack.KindSet}, Changes: tx.Rack.Diff(to),
			Deadline: tx.Now.Add(time.Hour), Actor: "ops", Reason: "more room",
		}))
		return nil
	})
	return a, err
}

func start(t testing.TB, s *store.Store, name string, to rack.Values) rack.Apply {
	t.Helper()
	a, err := tryStart(t.Context(), s, name, rack.Settings{Version: storetest.Version, Values: to})
	require.NoError(t, err)
	return a
}

// leased gives a store with rack "prod", and the lease on an apply that sets a=1 on it.
func leased(t *testing.T) (*store.Store, *store.Lease) {
	t.Helper()
	s := storetest.New(t)
	storetest.AddRack(t, s, "prod", nil)
	return s, storetest.Claim(t, s, start(t, s, "prod", rack.Values{"a": "1"}).ID)
}

func finish(ctx context.Context, lease *store.Lease, status rack.Status) error {
	return lease.Finish(ctx, store.Outcome{Status: status}, func(*store.RackTx) error { return nil })
}

func succeed(t testing.TB, s *store.Store, name string, to rack.Values) {
	t.Helper()
	require.NoError(t, finish(t.Context(), storetest.Claim(t, s, start(t, s, name, to).ID), rack.StatusSucceeded))
}

func readProd(t testing.TB, s *store.Store) rack.Rack {
	t.Helper()
	r, err := s.Rack(t.Context(), "prod")
	require.NoError(t, err)
	return r
}

func readApply(t testing.TB, s *store.Store, id string) rack.Apply {
	t.Helper()
	a, err := s.Apply(t.Context(), id)
	require.NoError(t, err)
	return a
}

func itemsOf[T any](page store.Page[T], err error) ([]T, error) { return page.Items, err }

func readHistory(t testing.TB, s *store.Store, f rack.HistoryFilter) []rack.HistoryRow {
	t.Helper()
	rows, err := itemsOf(s.HistoryPage(t.Context(), f, nil, store.Position{}, 100_000))
	require.NoError(t, err)
	return rows
}

func exec(t testing.TB, s *store.Store, sql string) {
	t.Helper()
	_, err := s.Pool().Exec(t.Context(), sql)
	require.NoError(t, err)
}

func count(t testing.TB, s *store.Store, from string) (n int) {
	t.Helper()
	require.NoError(t, s.Pool().QueryRow(t.Context(), `SELECT count(*) FROM `+from).Scan(&n))
	return n
}

func info(message string) []rack.Event {
	return []rack.Event{{Level: rack.LevelInfo, Message: message}}
}
