package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/riverqueue/river"

	"github.com/rackd/rackd/internal/rack"
)

const deliveryColumns = `id, event, status, attempts, response, error, created_at, attempted_at, next_at`

func scanDelivery(row pgx.Row) (d rack.Delivery, err error) {
	var attempted, next pgtype.Timestamptz
	err = row.Scan(&d.ID, &d.Event, &d.Status, &d.Attempts, &d.Response, &d.Error, &d.CreatedAt, &attempted, &next)
	d.AttemptedAt, d.NextAt = attempted.Time, next.Time
	return d, err
}

// DeliveryPage lists a webhook's deliveries, newest first: those with an id below before, unless that is 0.
func (s *Store) DeliveryPage(ctx context.Context, webhookID, before int64, limit int) (Page[rack.Delivery], error) {
	page, err := readPage(ctx, s.pool, pageQuery{
		rows: `SELECT * FROM deliveries WHERE webhook_id = $2 AND id < coalesce(nullif($3::bigint, 0), 9223372036854775807) ORDER BY id DESC` + pageLimit,
		args: []any{webhookID, before}, order: "id DESC", columns: deliveryColumns, large: []string{"event"},
	}, limit, scanDelivery)
	return page, failed(ctx, "list deliveries", err)
}

// AddDelivery has one more event sent to a webhook, with its audit entry.
func (s *Store) AddDelivery(ctx context.Context, w rack.Webhook, e rack.FleetEvent, entry rack.AuditEntry) (d rack.Delivery, err error) {
	err = s.transact(ctx, func(reads *pgx.Batch) {
		reads.Queue(`INSERT INTO deliveries (webhook_id, event, test) SELECT id, $2, $3 FROM webhooks WHERE id = $1 FOR KEY SHARE RETURNING `+deliveryColumns,
			w.ID, e, e.Type == rack.EventTest).QueryRow(func(row pgx.Row) (err error) {
			if d, err = scanDelivery(row); errors.Is(err, pgx.ErrNoRows) {
				return NoWebhook()
			}
			return err
		})
	}, func(tx *transaction) error {
		queueAudit(&tx.logs, entry)
		return nil
	})
	return d, failed(ctx, "add a delivery", err)
}

// DispatchEvents makes a delivery of each new event for each webhook that wants it. Any number of replicas may call it.
func (s *Store) DispatchEvents(ctx context.Context, wants func(rack.Webhook) func(rack.FleetEvent) bool) error {
	var more bool
	err := s.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM webhooks WHERE after_seq < (SELECT max(seq) FROM feed))`).Scan(&more)
	for err == nil && more {
		more, err = s.dispatchSome(ctx, wants)
	}
	return failed(ctx, "dispatch events", err)
}

func (s *Store) dispatchSome(ctx context.Context, wants func(rack.Webhook) func(rack.FleetEvent) bool) (more bool, err error) {
	const batch = 100
	type follower struct {
		rack.Webhook
		after int64
	}
	last, err := s.feedHorizon(ctx)
	if err != nil {
		return false, err
	}
	err = s.transact(ctx, func(*pgx.Batch) {}, func(tx *transaction) error {
		behind, err := collect(ctx, tx.db, func(row pgx.Row) (f follower, err error) {
			f.Webhook, err = scanWebhook(row, &f.after)
			return f, err
		}, `SELECT `+webhookColumns+`, after_seq FROM webhooks WHERE after_seq < $1 ORDER BY after_seq FOR NO KEY UPDATE SKIP LOCKED`, last)
		if err != nil || len(behind) == 0 {
			return err
		}
		events, err := collect(ctx, tx.db, scanFleetEvent, `SELECT `+feedColumns+` FROM feed WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT $3`, behind[0].after, last, batch)
		if more = len(events) == batch; more {
			last = events[batch-1].Seq
		}
		for _, f := range behind {
			wanted := wants(f.Webhook)
			for _, e := range events {
				if e.Seq > f.after && wanted(e) {
					tx.writes.Queue(`INSERT INTO deliveries (webhook_id, event) VALUES ($1, $2)`, f.ID, e)
				}
			}
			tx.writes.Queue(`UPDATE webhooks SET after_seq = greatest(after_seq, $2) WHERE id = $1`, f.ID, last)
		}
		return err
	})
	return more, err
}

// dueDeliveries finds those of the webhook in the outer query. A disabled one gets only tests.
const dueDeliveries = ` FROM deliveries WHERE webhook_id = webhooks.id AND next_at <= now() AND (test OR NOT disabled)`

// ScheduleDeliveries enqueues a job for each webhook that has deliveries due and is not busy. It then counts as busy
// for term, which is how long a job that is lost delays it. Any number of replicas may call it.
func (s *Store) ScheduleDeliveries(ctx context.Context, term time.Duration) error {
	_, err := addJobsFor(ctx, s, func(id int64) river.JobArgs { return WebhookArgs{WebhookID: id} }, `WITH due AS (
			SELECT id FROM webhooks WHERE busy_until <= now() AND EXISTS (SELECT`+dueDeliveries+`) AND id NOT IN (
				SELECT (args->>'webhook_id')::bigint FROM river_job WHERE state = 'available' AND queue = '`+QueueWebhooks+`')
			FOR NO KEY UPDATE SKIP LOCKED
		)
		UPDATE webhooks SET busy_until = now() + $1::interval WHERE id IN (SELECT id FROM due) RETURNING id`, term)
	return failed(ctx, "enqueue deliveries", err)
}

// NextDelivery finds the webhook's delivery that is due first, tests before all, and keeps the webhook busy for term.
func (s *Store) NextDelivery(ctx context.Context, webhookID int64, term time.Duration) (w rack.Webhook, d rack.Delivery, found bool, err error) {
	var next *int64
	w, err = scanWebhook(s.pool.QueryRow(ctx, `UPDATE webhooks SET busy_until = now() + $2::interval WHERE id = $1
		RETURNING `+webhookColumns+`, (SELECT id`+dueDeliveries+` ORDER BY test DESC, next_at, id LIMIT 1)`, webhookID, term), &next)
	if err == nil && next != nil {
		d, err = scanDelivery(s.pool.QueryRow(ctx, `SELECT `+deliveryColumns+` FROM deliveries WHERE id = $1`, *next))
	}
	if errors.Is(err, pgx.ErrNoRows) { // the webhook has been deleted
		return w, d, false, nil
	}
	return w, d, err == nil && next != nil, failed(ctx, "read a delivery", err)
}

// RecordAttempt stores how an attempt went. One that succeeds enables its webhook again.
func (s *Store) RecordAttempt(ctx context.Context, webhookID, deliveryID int64, a rack.Attempt) error {
	status := rack.DeliveryPending
	if a.Error == "" {
		status = rack.DeliveryDelivered
	} else if a.RetryIn == 0 {
		status = rack.DeliveryFailed
	}
	var batch pgx.Batch
	if a.Gone || a.Error == "" {
		batch.Queue(`UPDATE webhooks SET disabled = $2 WHERE id = $1 AND disabled <> $2`, webhookID, a.Gone)
	}
	batch.Queue(`UPDATE deliveries SET status = $2, attempts = attempts + 1, response = $3, error = $4, attempted_at = now(),
		next_at = CASE $2 WHEN 'pending' THEN now() + $5::interval END WHERE id = $1 AND status = 'pending'`, deliveryID, status, a.Response, a.Error, a.RetryIn)
	return failed(ctx, "record a delivery", s.send(ctx, &batch))
}

// ReleaseWebhook lets the webhook have another job once the pause is over.
func (s *Store) ReleaseWebhook(ctx context.Context, webhookID int64, pause time.Duration) error {
	_, err := s.pool.Exec(ctx, `UPDATE webhooks SET busy_until = now() + $2::interval WHERE id = $1`, webhookID, pause)
	return failed(ctx, "release a webhook", err)
}
