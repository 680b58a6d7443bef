package store

import (
	"bytes"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rackd/rackd/internal/rack"
)

// MaxFreezes is how many freezes there may be that are not over. Every change reads them all.
const MaxFreezes = 100

const (
	freezeColumns = `name, selector, reason, starts_at, ends_at, schedule, duration, time_zone, created_by, created_at`
	notOver       = `(ends_at IS NULL OR ends_at > now())`
	freezeLock    = `SELECT pg_advisory_xact_lock(hashtext('rackd'), 6)`
)

func scanFreeze(row pgx.Row) (f rack.Freeze, err error) {
	var from, until pgtype.Timestamptz
	err = row.Scan(&f.Name, &f.Selector, &f.Reason, &from, &until, &f.Schedule, &f.Duration, &f.TimeZone, &f.CreatedBy, &f.CreatedAt)
	f.From, f.Until = from.Time, until.Time
	return f, err
}

func queueFreezes(reads *pgx.Batch, into *[]rack.Freeze) {
	reads.Queue(`SELECT ` + freezeColumns + ` FROM freezes WHERE ` + notOver + ` ORDER BY name`).Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (rack.Freeze, error) { return scanFreeze(row) })
		return err
	})
}

// Freezes lists the freezes that are not over, by name.
func (s *Store) Freezes(ctx context.Context) (freezes []rack.Freeze, err error) {
	var reads pgx.Batch
	queueFreezes(&reads, &freezes)
	err = s.send(ctx, &reads)
	return freezes, failed(ctx, "list freezes", err)
}

// CreateFreeze stores a freeze with its audit entry, and forgets those that are over. If the freeze was
// created with the same key before, it returns that one and records nothing.
func (s *Store) CreateFreeze(ctx context.Context, f rack.Freeze, key Key, entry rack.AuditEntry) (created rack.Freeze, err error) {
	var (
		count    int
		firstKey []byte
	)
	reads := func(first *pgx.Batch) {
		first.Queue(freezeLock)
		first.Queue(`DELETE FROM freezes WHERE NOT ` + notOver)
		first.Queue(`SELECT count(*), now() FROM freezes`).QueryRow(func(row pgx.Row) error { return row.Scan(&count, &f.CreatedAt) })
		first.Queue(`SELECT `+freezeColumns+`, request_key FROM freezes WHERE name = $1`, f.Name).QueryRow(func(row pgx.Row) (err error) {
			if created, err = scanFreeze(widerRow{row, []any{&firstKey}}); errors.Is(err, pgx.ErrNoRows) {
				return nil
			}
			return err
		})
	}
	err = s.inTurn(ctx, "freezes", func() error {
		return s.transact(ctx, reads, func(tx *transaction) error {
			switch {
			case firstKey != nil && bytes.Equal(firstKey, key.Sum()):
				return nil
			case created.Name != "":
				return rack.Errorf(rack.CodeConflict, "a freeze named %q exists: delete it first, or choose another name", f.Name)
			case count >= MaxFreezes:
				return rack.Errorf(rack.CodeConflict, "there are %d freezes, which is the limit: delete one first", count)
			}
			created = f
			tx.writes.Queue(`INSERT INTO freezes (`+freezeColumns+`, request_key) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
				f.Name, f.Selector, f.Reason, orNull(f.From), orNull(f.Until), f.Schedule, f.Duration, f.TimeZone, f.CreatedBy, f.CreatedAt, key.Sum())
			queueAudit(&tx.logs, entry)
			return nil
		})
	})
	return created, failed(ctx, "create a freeze", err)
}

// DeleteFreeze deletes a freeze with the audit entries that record makes of it, and wakes the proposals that wait.
func (s *Store) DeleteFreeze(ctx context.Context, name string, record func(rack.Freeze) []rack.AuditEntry) error {
	var deleted rack.Freeze
	reads := func(first *pgx.Batch) {
		first.Queue(freezeLock)
		first.Queue(`DELETE FROM freezes WHERE name = $1 AND `+notOver+` RETURNING `+freezeColumns, name).QueryRow(func(row pgx.Row) (err error) {
			if deleted, err = scanFreeze(row); errors.Is(err, pgx.ErrNoRows) {
				return NoFreeze(name)
			}
			return err
		})
	}
	err := s.inTurn(ctx, "freezes", func() error {
		return s.transact(ctx, reads, func(tx *transaction) error {
			tx.writes.Queue(`UPDATE proposals SET check_at = now() WHERE id IN (SELECT id FROM proposals
				WHERE check_at > now() AND status = 'approved' AND coalesce(not_before <= now(), true) FOR NO KEY UPDATE SKIP LOCKED)`)
			for _, entry := range record(deleted) {
				if queueAudit(&tx.logs, entry); entry.Action == rack.ActionGuardLoosen {
					tx.announce(rack.FleetEvent{Type: rack.EventGuardLoosened, Data: loosened(entry)})
				}
			}
			return nil
		})
	})
	return failed(ctx, "delete a freeze", err)
}
