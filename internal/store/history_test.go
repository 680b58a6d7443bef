package store_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestTheLogsAreAppendOnly(t *testing.T) {
	t.Parallel()
	s, _ := leased(t)
	for _, table := range []string{"history", "audit"} {
		for _, rewrite := range []string{
			`UPDATE %s SET actor = 'auditor'`, `DELETE FROM %s`, `TRUNCATE %s`,
		} {
			_, err := s.Pool().Exec(t.Context(), fmt.Sprintf(rewrite, table))
			require.ErrorContains(t, err, table+" is append-only")
		}
		require.Equal(t, 1, count(t, s, table+" WHERE actor = 'ops'"))
	}
}

func TestHistoryOutlivesItsRackAndIsNotInherited(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	require.NoError(t, lease.Save(t.Context(), store.Progress{Events: info("done")}))
	require.NoError(t, finish(t.Context(), lease, rack.StatusSucceeded))
	require.NoError(t, s.WithRack(t.Context(), "prod", func(tx *store.RackTx) error {
		tx.Delete()
		return nil
	}))
	heir := storetest.AddRack(t, s, "prod", nil)

	rows := readHistory(t, s, rack.HistoryFilter{Rack: "prod"})
	require.Len(t, rows, 1)
	require.Equal(t, lease.Rack.ID, rows[0].RackID)
	require.Equal(t, rack.StatusSucceeded, readApply(t, s, lease.Apply.ID).Status)
	require.Equal(t, 1, count(t, s, "events"))

	revision, err := s.RevisionAt(t.Context(), heir, time.Now().Add(time.Hour))
	require.NoError(t, err)
	require.EqualValues(t, rack.FirstRevision, revision)
	past, err := s.SettingsAt(t.Context(), heir.ID, revision)
	require.NoError(t, err)
	require.Equal(t, rack.Settings{Version: storetest.Version, Values: rack.Values{}}, past)
	applies, err := itemsOf(s.ApplyPage(t.Context(), heir.ID, "", "", 10))
	require.NoError(t, err)
	require.Empty(t, applies)
}

func TestHistoryFilters(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	exec(t, s, `INSERT INTO history (at, rack_id, rack, revision, param, kind, apply_id, actor, on_behalf_of, reason) VALUES
		('2020-01-01Z', 1, 'prod',      1, 'a', 'import',   '', 'ops',     '',    ''),
		('2020-01-02Z', 2, 'staging-1', 2, 'a', 'set',      '', 'console', 'ops', ''),
		('2020-01-03Z', 1, 'prod',      3, 'b', 'set',      '', 'ops',     'ops', ''),
		('2020-01-04Z', 1, 'prod',      4, 'b', 'rollback', '', 'ci-bot',  '',    '')`)
	day := func(n int) time.Time { return time.Date(2020, 1, n, 0, 0, 0, 0, time.UTC) }
	for name, c := range map[string]struct {
		filter rack.HistoryFilter
		scope  rack.Patterns
		want   []int64
	}{
		"none":           {want: []int64{4, 3, 2, 1}},
		"rack and param": {filter: rack.HistoryFilter{Rack: "prod", Param: "a"}, want: []int64{1}},
		"kind":           {filter: rack.HistoryFilter{Kind: rack.HistorySet}, want: []int64{3, 2}},
		"either name":    {filter: rack.HistoryFilter{Actor: "ops"}, want: []int64{3, 2, 1}},
		"both ends":      {filter: rack.HistoryFilter{Since: day(2), Until: day(3)}, want: []int64{3, 2}},
		"just short":     {filter: rack.HistoryFilter{Until: day(2).Add(-time.Nanosecond)}, want: []int64{1}},
		"scope":          {scope: rack.Patterns{"staging-*", "pro"}, want: []int64{2}},
		"merged racks":   {scope: rack.Patterns{"prod", "*-1", "p*"}, want: []int64{4, 3, 2, 1}},
		"scope and time": {filter: rack.HistoryFilter{Since: day(2), Until: day(3)}, scope: rack.Patterns{"*o*"}, want: []int64{3}},
		"scope and kind": {filter: rack.HistoryFilter{Kind: rack.HistorySet}, scope: rack.Patterns{"prod"}, want: []int64{3}},
		"empty scope":    {scope: rack.Patterns{"qa-*"}},
		"wildcards":      {filter: rack.HistoryFilter{Rack: "%"}},
	} {
		var got []int64
		for before := (store.Position{}); ; {
			page, err := itemsOf(s.HistoryPage(t.Context(), c.filter, c.scope, before, 1))
			require.NoError(t, err, name)
			if len(page) == 0 {
				break
			}
			got, before = append(got, page[0].Revision), store.Position{Time: page[0].Time, ID: page[0].ID}
		}
		require.Equal(t, c.want, got, name)
	}
}

func TestAScopeOfAnySizeGetsItsNewestRows(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	exec(t, s, `INSERT INTO history (at, rack_id, rack, revision, param, kind, apply_id, actor, on_behalf_of, reason)
		SELECT '2020-01-01Z'::timestamptz + n / 3 * interval '1 second', n % 300, 'rack-' || n % 300, n, 'a', 'set', '', 'ops', '', ''
		FROM generate_series(1, 900) n`)
	all, err := itemsOf(s.HistoryPage(t.Context(), rack.HistoryFilter{}, nil, store.Position{}, 1000))
	require.NoError(t, err)
	for _, scope := range []rack.Patterns{{"rack-7"}, {"rack-29*", "*7"}, {"rack-1*"}, {"rack-*"}} {
		want := slices.DeleteFunc(slices.Clone(all), func(row rack.HistoryRow) bool { return !scope.Match(row.Rack) })
		got, err := itemsOf(s.HistoryPage(t.Context(), rack.HistoryFilter{}, scope, store.Position{}, 50))
		require.NoError(t, err)
		require.Equal(t, want[:min(len(want), 50)], got, scope)
	}
}

func TestAPageWaitsForAnEarlierRowThatCommitsLater(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	slow, err := s.Pool().Begin(t.Context())
	require.NoError(t, err)
	defer slow.Rollback(t.Context()) //nolint:errcheck // it has committed, unless the test failed
	_, err = slow.Exec(t.Context(), `SET LOCAL idle_in_transaction_session_timeout = 0;
		INSERT INTO history (at, rack_id, rack, revision, param, kind, apply_id, actor, on_behalf_of, reason)
		VALUES (log_time(), 0, 'slow', 1, 'a', 'import', '', 'ops', '', '')`)
	require.NoError(t, err)
	storetest.AddRack(t, s, "quick", rack.Values{"a": "1"}) // writers do not wait for each other

	var (
		reader errgroup.Group
		rows   []rack.HistoryRow
	)
	reader.Go(func() (err error) {
		rows, err = itemsOf(s.HistoryPage(t.Context(), rack.HistoryFilter{}, nil, store.Position{}, 10))
		return err
	})
	require.Eventually(t, func() bool {
		return count(t, s, `pg_stat_activity WHERE datname = current_database() AND query LIKE 'SELECT ARRAY(SELECT log_writers()%'`) > 0
	}, patience, tick)
	storetest.AddRack(t, s, "later", rack.Values{"a": "1"}) // nor for a reader
	require.NoError(t, slow.Commit(t.Context()))
	require.NoError(t, reader.Wait())
	require.Len(t, rows, 2)
	require.Equal(t, []string{"quick", "slow"}, []string{rows[0].Rack, rows[1].Rack})
}

func TestPagingSkipsAndRepeatsNothingWhileWritesGoOn(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	var writers errgroup.Group
	for i := range 6 {
		name := storetest.AddRack(t, s, fmt.Sprint("rack-", i), nil).Name
		lease := storetest.Claim(t, s, start(t, s, name, nil).ID)
		writers.Go(func() error {
			for n := range 15 {
				var next rack.Apply
				err := lease.Finish(t.Context(), store.Outcome{Status: rack.StatusSucceeded}, func(tx *store.RackTx) error {
					to := rack.Settings{Version: storetest.Version, Values: rack.Values{"a": fmt.Sprint(n), "b": fmt.Sprint(n)}}
					next = tx.Start(tx.Enqueue(rack.Apply{ID: fmt.Sprint(name, "/", n), Request: rack.Request{Kind: rack.KindSet}, Changes: tx.Rack.Diff(to)}))
					return nil
				})
				if err != nil {
					return err
				}
				lease = storetest.Claim(t, s, next.ID)
			}
			return nil
		})
	}
	written := make(chan error, 1)
	go func() { written <- writers.Wait() }()

	// Each pass reads back only as far as the newest row of the pass before, as a collector would.
	var collected []int64
	for last := false; !last; {
		last = len(written) > 0
		var fresh []int64
	pass:
		for before := (store.Position{}); ; {
			page, err := itemsOf(s.HistoryPage(t.Context(), rack.HistoryFilter{}, nil, before, 3))
			require.NoError(t, err)
			for _, row := range page {
				if len(collected) > 0 && row.ID == collected[0] {
					break pass
				}
				fresh, before = append(fresh, row.ID), store.Position{Time: row.Time, ID: row.ID}
			}
			if len(page) == 0 {
				break
			}
		}
		collected = slices.Concat(fresh, collected)
	}
	require.NoError(t, <-written)

	var all []int64
	for _, row := range readHistory(t, s, rack.HistoryFilter{}) {
		all = append(all, row.ID)
	}
	require.Len(t, all, 6*15*2)
	require.Equal(t, all, collected)
}

func TestThePastAtEachRevisionAndTime(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	states := []rack.Values{{"a": "1"}, {"a": "2", "b": "1"}, {"b": "1"}, {"a": "3", "c": "1"}}
	r := storetest.AddRack(t, s, "prod", states[0])
	storetest.AddRack(t, s, "other", rack.Values{"z": "1"})
	for _, values := range states[1:] {
		succeed(t, s, "prod", values)
	}
	for _, row := range readHistory(t, s, rack.HistoryFilter{Rack: "prod"}) {
		past, err := s.SettingsAt(t.Context(), r.ID, row.Revision)
		require.NoError(t, err)
		require.Equal(t, rack.Settings{Version: storetest.Version, Values: states[row.Revision-1]}, past)

		for moment, want := range map[time.Time]int64{row.Time: row.Revision, row.Time.Add(-time.Microsecond): max(row.Revision-1, 1)} {
			revision, err := s.RevisionAt(t.Context(), r, moment)
			require.NoError(t, err)
			require.Equal(t, want, revision)
		}
	}
}
