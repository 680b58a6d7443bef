package store

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/rackd/rackd/migrations"
)

const (
	// A migration that waits for a table makes the running replicas wait behind it. So it gives up
	// well before a lease could expire or Postgres would check for a deadlock, and tries again.
	migrationLockTimeout = 250 * time.Millisecond
	migrationRetryPause  = 500 * time.Millisecond

	// handBackTerms is how many more lease terms a run that a migration has cut off may take to hand
	// its job back, before the sweeper counts its worker as dead.
	handBackTerms = 3
)

// migrate applies River's migrations and ours. Its statements have no timeout.
func (s *Store) migrate(ctx context.Context, config *pgxpool.Config) error {
	// goose holds one connection while it migrates, and may read the version on another.
	pool, err := pgxpool.NewWithConfig(ctx, derive(config, 2,
		fmt.Sprintf(`%s; SELECT pg_advisory_lock_shared(hashtext('rackd'), %d)`, lockTimeout(migrationLockTimeout), migrationMark)))
	if err != nil {
		return fmt.Errorf("connect to the database: %w", err)
	}
	defer closePools(pool)

	migrated, err := applyMigrations(ctx, pool)
	for attempt := 1; hasState(err, lockTimeoutState, deadlockState); attempt++ {
		if attempt%60 == 5 {
			s.log.Warn("the migration is waiting for a table that another session holds, such as a backup or an open transaction")
		}
		// The holder may be a replica that has vanished, with no other running.
		if err := cmp.Or(s.endStalledSessions(ctx, pool), sleep(ctx, migrationRetryPause)); err != nil {
			return err
		}
		migrated, err = applyMigrations(ctx, pool)
	}
	if hasState(err, deniedState) {
		return fmt.Errorf("this role may not read or change the schema (%w): %w", err, errNotGranted)
	}
	if err == nil {
		s.ownsTables, err = checkGranted(ctx, pool)
	}
	if err != nil || !migrated {
		return err
	}
	// No sweeper can run yet: the older ones are refused, and the newer ones wait for the lock.
	handBackTime := handBackTerms * max(s.leaseTerm, DefaultLeaseTerm) // the older replicas may not have the setting
	var batch pgx.Batch
	batch.Queue(`SELECT set_config('lock_timeout', $1, true)`, strconv.FormatInt(s.timeouts.call.Milliseconds(), 10))
	batch.Queue(`UPDATE applies SET lease_until = lease_until + $1::interval WHERE status IN ('running', 'rolling_back')`, handBackTime)
	return failed(ctx, "extend the leases of older workers", pool.SendBatch(ctx, &batch).Close())
}

// applyMigrations reports whether any of ours was due.
func applyMigrations(ctx context.Context, pool *pgxpool.Pool) (bool, error) {
	db := stdlib.OpenDBFromPool(pool)
	defer db.Close()
	ours, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files)
	if err != nil {
		return false, fmt.Errorf("load migrations: %w", err)
	}
	current, known, err := ours.GetVersions(ctx)
	if err != nil {
		return false, fmt.Errorf("read the schema's version: %w", err)
	}
	if current > known {
		return false, fmt.Errorf("the database's schema is at version %d, newer than the %d that this rackd knows: run the newer rackd", current, known)
	}

	rivers, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return false, fmt.Errorf("load River's migrations: %w", err)
	}
	if _, err := rivers.ExistingVersions(ctx); err != nil {
		return false, fmt.Errorf("read River's schema, which a newer rackd may have written: %w", err)
	}
	if _, err := rivers.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return false, fmt.Errorf("migrate River's schema: %w", err)
	}
	if _, err := ours.Up(ctx); err != nil {
		return false, fmt.Errorf("migrate the schema: %w", err)
	}
	return current < known, nil
}

// Outdated reports whether a newer release has migrated the database, which then refuses this replica's changes.
func (s *Store) Outdated(ctx context.Context) (outdated bool, err error) {
	err = s.pool.QueryRow(ctx, `SELECT replica_is_outdated()`).Scan(&outdated)
	return outdated, failed(ctx, "read the schema's version", err)
}
