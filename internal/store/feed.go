package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

// feedLifetime is how long events and deliveries are kept.
const feedLifetime = 30 * 24 * time.Hour

const feedColumns = `id::text, seq, type, at, rack, data, labels`

func scanFleetEvent(row pgx.Row) (e rack.FleetEvent, err error) {
	err = row.Scan(&e.ID, &e.Seq, &e.Type, &e.Time, &e.Rack, &e.Data, &e.LabelSets)
	e.Time = e.Time.UTC()
	return e, err
}

// feedHorizon returns a number up to which every event is visible, and no more will come.
func (s *Store) feedHorizon(ctx context.Context) (seq int64, err error) {
	// Whoever drew a lower number held the log lock before this one was committed.
	if err = s.pool.QueryRow(ctx, `SELECT coalesce(max(seq), 0) FROM feed`).Scan(&seq); err == nil {
		_, err = s.logHorizon(ctx)
	}
	return seq, err
}

// FeedPage lists the events within scope that follow the one numbered after, oldest first, and returns
// the number to read on from. It refuses a number beyond which events have been pruned, unless that is 0.
func (s *Store) FeedPage(ctx context.Context, scope rack.Patterns, after int64, limit int) (page Page[rack.FleetEvent], last int64, err error) {
	defer func() { err = failed(ctx, "read the events", err) }()
	if last, err = s.feedHorizon(ctx); err != nil {
		return page, 0, err
	}
	page, err = readPage(ctx, s.pool, pageQuery{
		rows: `SELECT * FROM feed WHERE seq > $2 AND seq <= $3 AND ($4 OR racks <> '{}' AND ` + withinScope("$5") + `) ORDER BY seq` + pageLimit,
		args: []any{after, last, scope.All(), likePatterns(scope)}, order: "seq", columns: feedColumns, large: []string{"data", "labels"},
	}, limit, scanFleetEvent)
	var pruned int64
	if err == nil {
		err = s.pool.QueryRow(ctx, `SELECT seq FROM feed_pruned`).Scan(&pruned)
	}
	switch {
	case err == nil && after > 0 && after < pruned:
		err = rack.Errorf(rack.CodeGone, "events are kept for 30 days, and some after %d are gone: read the present state, and start again without after", after)
	case page.More:
		last = page.Items[len(page.Items)-1].Seq
	default:
		last = max(last, after, pruned)
	}
	return page, last, err
}

// pruneFeed deletes the oldest events while they have expired.
func (s *Store) pruneFeed(ctx context.Context, batch int) error {
	for gone := batch; gone == batch; {
		err := s.pool.QueryRow(ctx, `WITH gone AS (
				DELETE FROM feed WHERE seq IN (SELECT seq FROM feed ORDER BY seq LIMIT $2) AND at < now() - $1::interval RETURNING seq
			), noted AS (UPDATE feed_pruned SET seq = greatest(seq, (SELECT max(seq) FROM gone)))
			SELECT count(*) FROM gone`, feedLifetime, batch).Scan(&gone)
		if err != nil {
			return failed(ctx, "prune the events", err)
		}
	}
	return nil
}
