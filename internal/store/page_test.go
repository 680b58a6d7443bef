package store_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

// Each row of these lists has this much text, which Postgres stores in a hundredth of the space.
const (
	largeRow    = 100_000
	largeRows   = 25
	rowsPerPage = store.PageBytes/largeRow + 1
)

// requireShortPages pages through a list of largeRows rows, whose numbers count from 1.
func requireShortPages[T any](t *testing.T, number func(T) string, read func(last T, limit int) (store.Page[T], error)) {
	t.Helper()
	for limit, want := range map[int][]int{1000: {rowsPerPage, rowsPerPage, largeRows - 2*rowsPerPage}, 5: {5, 5, 5, 5, 5}} {
		var (
			last    T
			lengths []int
			seen    int
		)
		for more := true; more; {
			page, err := read(last, limit)
			require.NoError(t, err)
			for i, item := range page.Items {
				seen++
				require.Equal(t, fmt.Sprintf("%02d", seen), number(item))
				require.InDelta(t, largeRow, page.Sizes[i], 100)
				last = item
			}
			lengths, more = append(lengths, len(page.Items)), page.More
		}
		require.Equal(t, want, lengths)
	}
}

func TestPagesAreBoundedByBytesAndMissNothing(t *testing.T) {
	t.Parallel()
	s, ctx := storetest.New(t), t.Context()
	rows := fmt.Sprintf(` FROM generate_series(%d, 1, -1) n, to_char(n, 'FM00') number, repeat('x', %d) large`, largeRows, largeRow)
	exec(t, s, `INSERT INTO applies (id, rack_id, rack, request, status, actor, on_behalf_of, reason, created_at)
		SELECT number, 1, 'prod', json_build_object('params', json_build_object('a', large)), CASE n WHEN 1 THEN 'running' ELSE 'succeeded' END,
			'ops', '', '', now()`+rows)
	exec(t, s, `INSERT INTO events SELECT '01', n, now(), 'INFO', large`+rows)
	exec(t, s, `INSERT INTO history (at, rack_id, rack, revision, param, new, kind, apply_id, actor, on_behalf_of, reason)
		SELECT '2020-01-01Z', 1, 'prod', n, number, large, 'set', '', 'ops', '', ''`+rows)
	exec(t, s, `INSERT INTO audit (at, action, outcome, code, rack, target, actor, on_behalf_of, detail)
		SELECT '2020-01-01Z', '', 'refused', '', 'prod', number, 'ops', '', large`+rows)

	requireShortPages(t, func(a rack.Apply) string { return a.ID }, func(last rack.Apply, limit int) (store.Page[rack.Apply], error) {
		return s.ApplyPage(ctx, 1, "", last.ID, limit)
	})
	requireShortPages(t, func(e rack.Event) string { return fmt.Sprintf("%02d", e.Seq) }, func(last rack.Event, limit int) (store.Page[rack.Event], error) {
		return s.EventPage(ctx, "01", last.Seq, limit)
	})
	requireShortPages(t, func(e rack.AuditEntry) string { return e.Target }, func(last rack.AuditEntry, limit int) (store.Page[rack.AuditEntry], error) {
		return s.AuditPage(ctx, rack.AuditFilter{Actor: "ops"}, nil, store.Position{Time: last.Time, ID: last.ID}, limit)
	})
	for _, scope := range []rack.Patterns{nil, {"p*"}} {
		requireShortPages(t, func(h rack.HistoryRow) string { return h.Param }, func(last rack.HistoryRow, limit int) (store.Page[rack.HistoryRow], error) {
			return s.HistoryPage(ctx, rack.HistoryFilter{}, scope, store.Position{Time: last.Time, ID: last.ID}, limit)
		})
	}

	for n := range largeRows {
		storetest.AddRack(t, s, fmt.Sprintf("%02d", n+1), rack.Values{"a": strings.Repeat("x", largeRow)})
	}
	requireShortPages(t, func(r rack.Rack) string { return r.Name }, func(last rack.Rack, limit int) (store.Page[rack.Rack], error) {
		return s.RackPage(ctx, nil, "", last.Name, limit)
	})
}

func TestARowLargerThanAPageHasOneToItself(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	large := strings.Repeat("x", 2*store.PageBytes)
	require.NoError(t, lease.Save(t.Context(), store.Progress{Events: append(info(large), info("small")...)}))
	page, err := s.EventPage(t.Context(), lease.Apply.ID, 0, 100)
	require.NoError(t, err)
	require.Equal(t, []int{len(large)}, page.Sizes)
	require.True(t, page.More)
}
