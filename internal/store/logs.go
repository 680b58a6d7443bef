package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

// Position is a row's place in the history or the audit log. The zero Position is beyond the newest.
type Position struct {
	Time time.Time
	ID   int64
}

// logQuery is a page of the history or the audit log, newest first.
type logQuery struct {
	table, columns string
	large          []string
	equal          []match
	actor          string
	since, until   time.Time
	scope          rack.Patterns
	before         Position
	limit          int

	racks []string // if not nil, every name in the log that is within scope
}

// fewRacks is the most racks whose rows a page merges from the index by rack, which reads up to a
// page of each. Beyond that, walking the log by time and skipping other racks' rows is usually cheaper.
const fewRacks = 100

func (q logQuery) filtered() bool {
	return q.actor != "" || slices.ContainsFunc(q.equal, func(m match) bool { return m.value != "" })
}

// match asks for a column's value, unless that is empty.
type match struct{ column, value string }

func readLog[T any](ctx context.Context, s *Store, q logQuery, scan func(pgx.Row) (T, error)) (Page[T], error) {
	if q.before.Time.IsZero() {
		horizon, err := s.logHorizon(ctx)
		if err != nil {
			return Page[T]{}, err
		}
		q.before.Time = horizon
	}
	// One upper bound, so that the index scan starts at the page whichever is the tighter.
	if end := q.until.Truncate(time.Microsecond).Add(time.Microsecond); !q.until.IsZero() && !end.After(q.before.Time) {
		q.before = Position{Time: end}
	}
	if !q.scope.All() && !q.filtered() {
		racks, err := s.racksInLog(ctx, q.table, q.scope, fewRacks+1)
		if err != nil || len(racks) == 0 {
			return Page[T]{}, err
		}
		if len(racks) <= fewRacks {
			q.racks = racks
		}
	}
	return readPage(ctx, s.pool, q.build(), q.limit, scan)
}

// logHorizon returns a time before which every row of the logs is visible, and no more will come. It waits
// for the writers that had taken their time by then, and holds neither a lock nor a connection meanwhile.
func (s *Store) logHorizon(ctx context.Context) (horizon time.Time, err error) {
	var writers []string
	err = s.pool.QueryRow(ctx, `SELECT statement_timestamp(), ARRAY(SELECT log_writers())`).Scan(&horizon, &writers)
	giveUp := time.Now().Add(s.timeouts.call)
	for pause := 250 * time.Microsecond; err == nil && len(writers) > 0; pause = min(2*pause, 250*time.Millisecond) {
		if time.Now().After(giveUp) {
			return horizon, rack.Busy("a write that began before this read has not ended yet: try again shortly")
		}
		if err = sleep(ctx, pause); err == nil {
			err = s.pool.QueryRow(ctx, `SELECT ARRAY(SELECT log_writers() INTERSECT SELECT unnest($1::text[]))`, writers).Scan(&writers)
		}
	}
	return horizon, err
}

// racksInLog finds the names within scope that a log holds, those of deleted racks included. It
// probes the index once for each name that starts as a pattern does.
func (s *Store) racksInLog(ctx context.Context, table string, scope rack.Patterns, limit int) ([]string, error) {
	prefixes := make([]string, len(scope))
	for i, pattern := range scope {
		prefixes[i], _, _ = strings.Cut(pattern, "*")
	}
	slices.Sort(prefixes)
	return collect(ctx, s.pool, func(row pgx.Row) (name string, err error) {
		err = row.Scan(&name)
		return name, err
	}, `WITH RECURSIVE names (prefix, name) AS (
			SELECT prefix, (SELECT rack FROM `+table+` WHERE rack >= prefix ORDER BY rack LIMIT 1) FROM unnest($1::text[]) prefix
			UNION ALL
			SELECT prefix, (SELECT rack FROM `+table+` WHERE rack > name ORDER BY rack LIMIT 1) FROM names WHERE starts_with(name, prefix))
		SELECT DISTINCT name FROM names WHERE name LIKE ANY ($2) LIMIT $3`, slices.Compact(prefixes), likePatterns(scope), limit)
}

func (q logQuery) build() pageQuery {
	var args []any
	bind := func(value any) string {
		args = append(args, value)
		return fmt.Sprintf("$%d", len(args)+1)
	}
	var conditions []string
	for _, m := range q.equal {
		if m.value != "" {
			conditions = append(conditions, m.column+" = "+bind(m.value))
		}
	}
	if !q.filtered() && q.racks == nil {
		conditions = append(conditions, "id > 0") // lets Postgres use the index by time
	}
	conditions = append(conditions, "(at, id) < ("+bind(q.before.Time)+", "+bind(q.before.ID)+")")
	if !q.since.IsZero() {
		conditions = append(conditions, "at >= "+bind(q.since))
	}
	if q.racks != nil {
		conditions = append(conditions, "rack = names.name")
	} else if !q.scope.All() {
		conditions = append(conditions, "rack LIKE ANY ("+bind(likePatterns(q.scope))+")")
	}

	rows := "SELECT * FROM " + q.table + " WHERE " + strings.Join(conditions, " AND ")
	const order = "at DESC, id DESC"
	const newest = " ORDER BY " + order + pageLimit
	page := rows + newest
	if q.racks != nil {
		page = "SELECT own.* FROM unnest(" + bind(q.racks) + "::text[]) names (name), LATERAL (" + page + ") own" + newest
	}
	if q.actor != "" {
		// An OR could follow neither index in order.
		actor := "lower(" + bind(q.actor) + ")"
		page = "(" + rows + " AND lower(actor) = " + actor + newest + ") UNION ALL (" +
			rows + " AND on_behalf_of <> '' AND lower(on_behalf_of) = " + actor + " AND lower(actor) <> " + actor + newest + ")" + newest
	}
	return pageQuery{rows: page, args: args, order: order, columns: q.columns, large: q.large, replan: true}
}
