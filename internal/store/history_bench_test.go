package store_test

import (
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

var historyStart = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// longHistory is a history of one row a second on 20 racks, so that each rack's own grows with it.
type longHistory struct {
	*store.Store
	rows int
	rack rack.Rack
}

func newLongHistory(b *testing.B, rows int) longHistory {
	h := longHistory{Store: storetest.New(b), rows: rows}
	h.rack = storetest.AddRack(b, h.Store, "rack-1", nil)
	// The store's own connections would time out.
	conn, err := pgx.Connect(b.Context(), h.Pool().Config().ConnString())
	require.NoError(b, err)
	defer conn.Close(b.Context())
	fill := func(sql string, args ...any) {
		_, err := conn.Exec(b.Context(), sql, args...)
		require.NoError(b, err)
	}
	// Imports and the actor "former" are common, but only at the start: the case that misleads a planner.
	fill(`INSERT INTO history (at, rack_id, rack, revision, param, old, new, kind, apply_id, actor, on_behalf_of, reason)
		SELECT $2::timestamptz + n * interval '1 second', n % 20, 'rack-' || n % 20, n / 20 + 1, 'param_' || n / 20 % 13, n - 1, n,
			CASE WHEN n < $1 / 5 THEN 'import' WHEN n % 53 = 0 THEN 'rollback' ELSE 'set' END, 'apply-' || n,
			CASE WHEN n < $1 / 5 THEN 'former' ELSE 'token-' || n % 7 END,
			CASE WHEN n % 3 = 0 THEN 'user-' || n % 11 ELSE '' END, 'routine capacity change'
		FROM generate_series(1, $1::integer) n`, rows, historyStart)
	// Two quiet racks have a few rows, all at the start: the worst case for a token that sees only them.
	fill(`INSERT INTO history (at, rack_id, rack, revision, param, kind, apply_id, actor, on_behalf_of, reason)
		SELECT $1::timestamptz + n * interval '1 second', 100 + n % 2, 'quiet-' || n % 2, n, 'param_0', 'set', 'quiet-' || n, 'ops', '', ''
		FROM generate_series(1, 300) n`, historyStart)
	fill(`INSERT INTO applies (id, rack_id, rack, request, status, actor, on_behalf_of, reason, created_at, finished_at)
		SELECT apply_id, rack_id, rack, '{}', 'succeeded', actor, on_behalf_of, reason, at, at FROM history`)
	fill(`VACUUM ANALYZE`)
	return h
}

// at is the moment that lies the given share of the way back through the history.
func (h longHistory) at(depth float64) time.Time {
	return historyStart.Add(time.Duration((1-depth)*float64(h.rows)) * time.Second)
}

// BenchmarkHistory reads from histories of 100,000 and 1,000,000 rows in turn, and reports the
// median cost of each and their ratio.
func BenchmarkHistory(b *testing.B) {
	const pageSize = 100
	small, large := newLongHistory(b, 100_000), newLongHistory(b, 1_000_000)
	compare := func(name string, read func(*testing.B, longHistory)) {
		b.Run(name, func(b *testing.B) {
			var took [2][]time.Duration
			for b.Loop() {
				for i, h := range []longHistory{small, large} {
					began := time.Now()
					read(b, h)
					took[i] = append(took[i], time.Since(began))
				}
			}
			median := func(d []time.Duration) float64 { slices.Sort(d); return d[len(d)/2].Seconds() * 1000 }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(took[0]), "ms/100k")
			b.ReportMetric(median(took[1]), "ms/1M")
			b.ReportMetric(median(took[1])/median(took[0]), "ratio")
		})
	}

	for _, c := range []struct {
		name   string
		filter rack.HistoryFilter
		scope  rack.Patterns
	}{
		{"all", rack.HistoryFilter{}, nil},
		{"rack", rack.HistoryFilter{Rack: "rack-1"}, nil},
		{"param", rack.HistoryFilter{Param: "param_3"}, nil},
		{"rack+param", rack.HistoryFilter{Rack: "rack-1", Param: "param_3"}, nil},
		{"actor", rack.HistoryFilter{Actor: "token-3"}, nil},
		{"user", rack.HistoryFilter{Actor: "user-3"}, nil},
		{"former-actor", rack.HistoryFilter{Actor: "former"}, nil},
		{"kind", rack.HistoryFilter{Kind: rack.HistoryRollback}, nil},
		{"early-kind", rack.HistoryFilter{Kind: rack.HistoryImport}, nil},
		{"since", rack.HistoryFilter{Since: historyStart.Add(time.Hour)}, nil},
		{"until", rack.HistoryFilter{Until: historyStart.Add(10 * time.Hour)}, nil},
		{"quiet-scope", rack.HistoryFilter{}, rack.Patterns{"quiet-*"}},
		{"busy-scope", rack.HistoryFilter{}, rack.Patterns{"rack-*"}},
	} {
		for _, page := range []string{"first", "deep"} {
			compare(c.name+"/"+page, func(b *testing.B, h longHistory) {
				var before store.Position
				if page == "deep" {
					before.Time = h.at(0.7)
				}
				rows, err := itemsOf(h.HistoryPage(b.Context(), c.filter, c.scope, before, pageSize))
				require.NoError(b, err)
				require.Len(b, rows, pageSize)
			})
		}
	}
	for name, depth := range map[string]float64{"recent": 0.01, "early": 0.99} {
		compare("point-in-time/"+name, func(b *testing.B, h longHistory) {
			revision, err := h.RevisionAt(b.Context(), h.rack, h.at(depth))
			require.NoError(b, err)
			past, err := h.SettingsAt(b.Context(), h.rack.ID, revision)
			require.NoError(b, err)
			require.Len(b, past.Values, 13)
		})
	}
}
