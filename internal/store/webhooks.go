package store

import (
	"bytes"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

// MaxWebhooks is how many webhooks there may be.
const MaxWebhooks = 100

const webhookColumns = `id, name, url, secret, format, types, selector, console_url, disabled, created_by, created_at`

func scanWebhook(row pgx.Row, more ...any) (w rack.Webhook, err error) {
	err = row.Scan(append([]any{
		&w.ID, &w.Name, &w.URL, &w.Secret, &w.Format, &w.Types, &w.Selector, &w.ConsoleURL, &w.Disabled, &w.CreatedBy, &w.CreatedAt,
	}, more...)...)
	return w, err
}

// Webhooks lists them all, by name.
func (s *Store) Webhooks(ctx context.Context) ([]rack.Webhook, error) {
	all, err := collect(ctx, s.pool, func(row pgx.Row) (rack.Webhook, error) { return scanWebhook(row) }, `SELECT `+webhookColumns+` FROM webhooks ORDER BY name`)
	return all, failed(ctx, "list webhooks", err)
}

// Webhook reads one.
func (s *Store) Webhook(ctx context.Context, name string) (rack.Webhook, error) {
	w, err := scanWebhook(s.pool.QueryRow(ctx, `SELECT `+webhookColumns+` FROM webhooks WHERE name = $1`, name))
	if errors.Is(err, pgx.ErrNoRows) {
		return w, NoWebhook()
	}
	return w, failed(ctx, "read a webhook", err)
}

// CreateWebhook stores a webhook for the events from now on, with its audit entry. If it was created with the
// same key before, it returns that one and records nothing.
func (s *Store) CreateWebhook(ctx context.Context, w rack.Webhook, key Key, entry rack.AuditEntry) (rack.Webhook, error) {
	var count int
	reads := func(first *pgx.Batch) {
		first.Queue(`SELECT pg_advisory_xact_lock(hashtext('rackd'), 8)`)
		first.Queue(`SELECT count(*), now() FROM webhooks`).QueryRow(func(row pgx.Row) error { return row.Scan(&count, &w.CreatedAt) })
	}
	err := s.transact(ctx, reads, func(tx *transaction) error {
		var firstKey []byte
		first, err := scanWebhook(tx.db.QueryRow(ctx, `SELECT `+webhookColumns+`, request_key FROM webhooks WHERE name = $1`, w.Name), &firstKey)
		switch {
		case firstKey != nil && bytes.Equal(firstKey, key.Sum()):
			w = first
			return nil
		case err == nil:
			return rack.Errorf(rack.CodeConflict, "a webhook named %q exists: delete it first, or choose another name", w.Name)
		case !errors.Is(err, pgx.ErrNoRows):
			return err
		case count >= MaxWebhooks:
			return rack.Errorf(rack.CodeConflict, "there are %d webhooks, which is the limit: delete one first", count)
		}
		tx.writes.Queue(`INSERT INTO webhooks (name, url, secret, format, types, selector, console_url, created_by, request_key, after_seq)
			SELECT $1, $2, $3, $4, coalesce($5::text[], '{}'), $6, $7, $8, $9, coalesce(max(seq), 0) FROM feed`,
			w.Name, w.URL, w.Secret, w.Format, w.Types, w.Selector, w.ConsoleURL, w.CreatedBy, key.Sum())
		queueAudit(&tx.logs, entry)
		return nil
	})
	return w, failed(ctx, "create a webhook", err)
}

// DeleteWebhook deletes a webhook and its deliveries, with its audit entry.
func (s *Store) DeleteWebhook(ctx context.Context, id int64, entry rack.AuditEntry) error {
	var batch pgx.Batch
	batch.Queue(`DELETE FROM webhooks WHERE id = $1`, id)
	queueAudit(&batch, entry)
	return failed(ctx, "delete a webhook", s.send(ctx, &batch))
}
