package store

import (
	"context"
	"fmt"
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
	equal          []match
	actor          string
	since, until   time.Time
	scope          rack.Patterns
	before         Position
	limit          int
}

// match asks for a column's value, unless that is empty.
type match struct{ column, value string }

func readLog[T any](ctx context.Context, s *Store, q logQuery, scan func(pgx.Row) (T, error)) ([]T, error) {
	if q.before.Time.IsZero() {
		if err := s.pool.QueryRow(ctx, `SELECT log_horizon()`).Scan(&q.before.Time); err != nil {
			return nil, err
		}
	}
	// One upper bound, so that the index scan starts at the page whichever is the tighter.
	if end := q.until.Truncate(time.Microsecond).Add(time.Microsecond); !q.until.IsZero() && !end.After(q.before.Time) {
		q.before = Position{Time: end}
	}
	sql, args := q.build()
	// This mode plans for the values at hand; which index is best depends on them.
	return collect(ctx, s.pool, scan, sql, append([]any{pgx.QueryExecModeCacheDescribe}, args...)...)
}

func (q logQuery) build() (sql string, args []any) {
	bind := func(value any) string {
		args = append(args, value)
		return fmt.Sprintf("$%d", len(args))
	}
	var conditions []string
	for _, m := range q.equal {
		if m.value != "" {
			conditions = append(conditions, m.column+" = "+bind(m.value))
		}
	}
	if len(conditions) == 0 && q.actor == "" {
		conditions = append(conditions, "id > 0") // admits the index by time
	}
	conditions = append(conditions, "(at, id) < ("+bind(q.before.Time)+", "+bind(q.before.ID)+")")
	if !q.since.IsZero() {
		conditions = append(conditions, "at >= "+bind(q.since))
	}
	if !q.scope.All() {
		conditions = append(conditions, "rack LIKE ANY ("+bind(likePatterns(q.scope))+")")
	}

	rows := "SELECT * FROM " + q.table + " WHERE " + strings.Join(conditions, " AND ")
	newest := " ORDER BY at DESC, id DESC LIMIT " + bind(q.limit)
	page := rows + newest
	if q.actor != "" {
		// An OR could follow neither index in order.
		actor := bind(q.actor)
		page = "(" + rows + " AND actor = " + actor + newest + ") UNION ALL (" +
			rows + " AND on_behalf_of <> '' AND on_behalf_of = " + actor + " AND actor <> " + actor + newest + ")"
	}
	return "SELECT " + q.columns + " FROM (" + page + ") page" + newest, args
}
