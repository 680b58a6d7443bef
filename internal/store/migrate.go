package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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

// migrate applies River's migrations and ours, under a lock so that replicas can start together.
func migrate(ctx context.Context, config *pgxpool.Config, leaseTerm time.Duration) error {
	// The lock has a connection of its own, and goes with it.
	lock, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return fmt.Errorf("connect to the database: %w", err)
	}
	defer lock.Close(context.WithoutCancel(ctx))
	if err := config.AfterConnect(ctx, lock); err != nil {
		return fmt.Errorf("connect to the database: %w", err)
	}
	if _, err := lock.Exec(ctx, `SELECT pg_advisory_lock(hashtext('rackd'), 1)`); err != nil {
		return fmt.Errorf("lock the schema: %w", err)
	}

	withLockTimeout := config.Copy()
	withLockTimeout.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, fmt.Sprintf(`SET lock_timeout = %d`, migrationLockTimeout.Milliseconds()))
		return errors.Join(err, config.AfterConnect(ctx, conn))
	}
	pool, err := pgxpool.NewWithConfig(ctx, withLockTimeout)
	if err != nil {
		return fmt.Errorf("connect to the database: %w", err)
	}
	defer pool.Close()

	migrated, err := applyMigrations(ctx, pool)
	for attempt := 1; hasState(err, lockTimeoutState, deadlockState); attempt++ {
		if attempt%60 == 5 {
			slog.WarnContext(ctx, "the migration is waiting for a table that another session holds, such as a backup or an open transaction")
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(migrationRetryPause):
		}
		migrated, err = applyMigrations(ctx, pool)
	}
	if err != nil || !migrated {
		return err
	}
	// No sweeper can run yet: the older ones are refused, and the newer ones wait for the lock.
	handBackTime := handBackTerms * max(leaseTerm, DefaultLeaseTerm) // the older replicas may not have the setting
	_, err = lock.Exec(ctx, `UPDATE applies SET lease_until = lease_until + $1::interval WHERE status IN ('running', 'rolling_back')`, handBackTime)
	return failed(ctx, "extend the leases of older workers", err)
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
