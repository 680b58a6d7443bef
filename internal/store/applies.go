package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rackd/rackd/internal/rack"
)

const applyColumns = `id, rack_id, rack, request, status, changes, risks, steps, warnings, leftovers, failure,
	cancel_requested, forward_only, deadline, coalesce(actor_id, ''), actor, on_behalf_of, reason, created_at, started_at, finished_at,
	clearance, canceller`

var largeApplyColumns = []string{"request", "changes", "risks", "steps", "warnings", "leftovers", "failure", "reason"}

// scanApply reads applyColumns, and then any further columns into more.
func scanApply(row pgx.Row, more ...any) (rack.Apply, error) {
	var (
		a                           rack.Apply
		deadline, started, finished pgtype.Timestamptz
	)
	err := row.Scan(append([]any{
		&a.ID, &a.RackID, &a.Rack, &a.Request, &a.Status, &a.Changes, &a.Risks, (*storedSteps)(&a.Steps), &a.Warnings, &a.Leftovers, &a.Failure,
		&a.CancelRequested, &a.ForwardOnly, &deadline, &a.ActorID, &a.Actor, &a.OnBehalfOf, &a.Reason, &a.CreatedAt, &started, &finished,
		orZero(&a.Clearance), orZero(&a.Canceller),
	}, more...)...)
	a.Deadline, a.StartedAt, a.FinishedAt = deadline.Time, started.Time, finished.Time
	return a, err
}

func scanApplyOr(missing error, row pgx.Row, more ...any) (rack.Apply, error) {
	a, err := scanApply(row, more...)
	if errors.Is(err, pgx.ErrNoRows) {
		return a, missing
	}
	return a, err
}

// Apply reads an apply, even one whose rack is gone.
func (s *Store) Apply(ctx context.Context, id string) (rack.Apply, error) {
	a, err := scanApplyOr(NoApply(id), s.pool.QueryRow(ctx, `SELECT `+applyColumns+` FROM applies WHERE id = $1`, id))
	return a, failed(ctx, "read an apply", err)
}

// ApplyPage lists a rack's applies, newest first. If they are given, it lists only those that have
// the status and are older than the apply with the id before.
func (s *Store) ApplyPage(ctx context.Context, rackID int64, status rack.Status, before string, limit int) (Page[rack.Apply], error) {
	page, err := readPage(ctx, s.pool, pageQuery{
		rows: `SELECT * FROM applies WHERE rack_id = $2 AND $3 IN ('', status)
			AND position < CASE $4 WHEN '' THEN 9223372036854775807 ELSE (SELECT position FROM applies WHERE id = $4) END
			ORDER BY position DESC` + pageLimit,
		args: []any{rackID, status, before}, order: "position DESC", columns: applyColumns, large: largeApplyColumns,
	}, limit, func(row pgx.Row) (rack.Apply, error) { return scanApply(row) })
	return page, failed(ctx, "list applies", err)
}

// ApplyFilter selects applies across the fleet. A zero field selects all.
type ApplyFilter struct {
	RackIDs []int64
	Status  rack.Status
	Actor   string
}

// FleetApplyPage lists the applies within scope, newest first, since ids begin with their time. If before is
// given, it lists those older than the one with that id.
func (s *Store) FleetApplyPage(ctx context.Context, f ApplyFilter, scope rack.Patterns, before string, limit int) (Page[rack.Apply], error) {
	page, err := readPage(ctx, s.pool, pageQuery{
		rows: `SELECT * FROM applies WHERE ($2::bigint[] IS NULL OR rack_id = ANY ($2)) AND $3 IN ('', status) AND lower($4) IN ('', lower(actor), lower(on_behalf_of))
			AND rack LIKE ANY ($5) AND id < coalesce(nullif($6, ''), 'z') ORDER BY id DESC` + pageLimit,
		args: []any{f.RackIDs, f.Status, f.Actor, likePatterns(scope), before}, order: "id DESC", columns: applyColumns, large: largeApplyColumns, replan: true,
	}, limit, func(row pgx.Row) (rack.Apply, error) { return scanApply(row) })
	return page, failed(ctx, "list applies", err)
}

// UnfinishedApplies lists a principal's live and queued applies, oldest first, up to a limit. They
// come without their requests, changes and steps, which can be large.
func (s *Store) UnfinishedApplies(ctx context.Context, actorID, actor string, limit int) ([]rack.Apply, error) {
	// The first release recorded only the name.
	applies, err := collect(ctx, s.pool, func(row pgx.Row) (a rack.Apply, err error) {
		err = row.Scan(&a.ID, &a.Rack, &a.Request.Kind, &a.Status, &a.CancelRequested, &a.ForwardOnly)
		return a, err
	}, `SELECT id, rack, request->>'kind', status, cancel_requested, forward_only FROM applies
		WHERE (status = 'queued' OR status IN ('running', 'rolling_back')) AND coalesce(actor_id = $1, actor = $2)
		ORDER BY position LIMIT $3`, actorID, actor, limit)
	return applies, failed(ctx, "list unfinished applies", err)
}

// Queue reads the applies that wait on a rack, first to last.
func (s *Store) Queue(ctx context.Context, r rack.Rack) ([]rack.Apply, error) {
	queue, err := queuedApplies(ctx, s.pool, r)
	return queue, failed(ctx, "read a rack's queue", err)
}

// QueuePage is Queue, bounded by bytes. If it has More, the queue is too large to work through under the lock.
func (tx *RackTx) QueuePage(ctx context.Context) (Page[rack.Apply], error) {
	if tx.Rack.Queued == 0 {
		return Page[rack.Apply]{}, nil
	}
	return readPage(ctx, tx.db, pageQuery{
		rows: `SELECT * FROM applies WHERE rack_id = $2 AND status = 'queued' ORDER BY position` + pageLimit,
		args: []any{tx.Rack.ID}, order: "position", columns: applyColumns, large: largeApplyColumns,
	}, tx.Rack.Queued, func(row pgx.Row) (rack.Apply, error) { return scanApply(row) })
}

func queuedApplies(ctx context.Context, db querier, r rack.Rack) ([]rack.Apply, error) {
	if r.Queued == 0 {
		return nil, nil
	}
	return collect(ctx, db, func(row pgx.Row) (rack.Apply, error) { return scanApply(row) },
		`SELECT `+applyColumns+` FROM applies WHERE rack_id = $1 AND status = 'queued' ORDER BY position`, r.ID)
}

// LiveApplies counts the applies that are running or rolling back, and returns how long the oldest
// queued one has waited.
func (s *Store) LiveApplies(ctx context.Context) (n int, oldestQueued time.Duration, err error) {
	err = s.background.QueryRow(ctx, `SELECT (SELECT count(*) FROM applies WHERE status IN ('running', 'rolling_back')),
		(SELECT greatest(now() - min(created_at), '0') FROM applies WHERE status = 'queued')`).Scan(&n, &oldestQueued)
	return n, oldestQueued, failed(ctx, "count live applies", err)
}

func queueNewApply(batch *pgx.Batch, a rack.Apply) {
	batch.Queue(`INSERT INTO applies (id, rack_id, rack, request, status, changes, risks, warnings,
			actor_id, actor, on_behalf_of, reason, created_at, clearance)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, nullif($9, ''), $10, $11, $12, $13, $14)`,
		a.ID, a.RackID, a.Rack, a.Request, a.Status, a.Changes, a.Risks, a.Warnings, a.ActorID, a.Actor, a.OnBehalfOf, a.Reason, a.CreatedAt,
		orNull(a.Clearance))
}

// queueEvents numbers events from the apply's own counter, whose row lock leaves no gap and makes
// them commit in order. They must go ahead of the write that ends the apply, after which it takes none.
func queueEvents(batch *pgx.Batch, applyID string, events []rack.Event) {
	if len(events) == 0 {
		return
	}
	levels, messages := make([]string, len(events)), make([]string, len(events))
	for i, event := range events {
		levels[i], messages[i] = string(event.Level), storable(event.Message)
	}
	batch.Queue(`WITH counter AS (
			UPDATE applies SET last_seq = last_seq + $2 WHERE id = $1 RETURNING last_seq - $2 AS base, clock_timestamp() AS at)
		INSERT INTO events (apply_id, seq, at, level, message)
		SELECT $1, base + n, at, level, message FROM counter, unnest($3::text[], $4::text[]) WITH ORDINALITY AS e (level, message, n)`,
		applyID, len(events), levels, messages)
}

// EventPage lists an apply's events that follow the one numbered after.
func (s *Store) EventPage(ctx context.Context, applyID string, after int64, limit int) (Page[rack.Event], error) {
	page, err := readPage(ctx, s.pool, pageQuery{
		rows: `SELECT * FROM events WHERE apply_id = $2 AND seq > $3 ORDER BY seq` + pageLimit,
		args: []any{applyID, after}, order: "seq", columns: "seq, at, level, message", large: []string{"message"},
	}, limit, func(row pgx.Row) (e rack.Event, err error) {
		err = row.Scan(&e.Seq, &e.Time, &e.Level, &e.Message)
		return e, err
	})
	return page, failed(ctx, "list events", err)
}
