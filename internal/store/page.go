package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// PageBytes ends a page early: the row that brings the page's text to this size is its last.
const PageBytes = 1 << 20

// Page is part of a list. A page that has fewer items than were asked for need not be the last.
type Page[T any] struct {
	Items []T
	Sizes []int // of each item's text, in bytes
	More  bool  // rows follow the last item; never set on an empty page
}

// pageLimit reads one row more than the page holds, to learn whether any follow.
const pageLimit = " LIMIT $1::bigint + 1"

// pageQuery is how a list is read.
type pageQuery struct {
	rows    string   // a SELECT of whole rows, in order, that ends in pageLimit
	args    []any    // of rows, from $2
	order   string   // that of rows
	columns string   // to return; the rows are named page
	large   []string // the columns whose length has no small bound; in an expression, the rows are named listed
	replan  bool     // the best index depends on the values at hand
}

// readPage returns at most limit rows. The database works out where PageBytes is reached, and sends
// nothing beyond that. It evaluates "sized" only as far as it is read, so it unpacks no later row either.
func readPage[T any](ctx context.Context, db querier, q pageQuery, limit int, scan func(pgx.Row) (T, error)) (Page[T], error) {
	lengths := make([]string, len(q.large))
	for i, column := range q.large {
		lengths[i] = "coalesce(octet_length(" + column + "::text), 0)"
	}
	args := append([]any{limit}, q.args...)
	if q.replan {
		args = append([]any{pgx.QueryExecModeCacheDescribe}, args...)
	}
	rows, err := db.Query(ctx, fmt.Sprintf(`WITH sized AS MATERIALIZED (
			SELECT *, row_number() OVER so_far AS place, sum(%[1]s) OVER so_far AS total, lead(true, 1, false) OVER so_far AS more
			FROM (%[2]s) listed WINDOW so_far AS (ORDER BY %[3]s ROWS UNBOUNDED PRECEDING))
		SELECT %[4]s, total, more FROM (
			SELECT * FROM sized LIMIT (SELECT place FROM sized WHERE total >= %[5]d OR place = $1 LIMIT 1)
		) page ORDER BY place`, strings.Join(lengths, " + "), q.rows, q.order, q.columns, PageBytes), args...)
	if err != nil {
		return Page[T]{}, err
	}
	var (
		page  Page[T]
		total int
	)
	page.Items, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (T, error) {
		before := total
		item, err := scan(widerRow{row, []any{&total, &page.More}})
		page.Sizes = append(page.Sizes, total-before)
		return item, err
	})
	return page, err
}

// widerRow is a row that has further columns behind those that its reader knows.
type widerRow struct {
	pgx.Row
	further []any
}

func (r widerRow) Scan(known ...any) error { return r.Row.Scan(append(known, r.further...)...) }
