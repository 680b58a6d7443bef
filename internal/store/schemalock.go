package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	schemaLock = 1
	// migrationMark is to the sessions that migrate what sessionMark is to all.
	migrationMark = 5

	schemaLockPoll     = 100 * time.Millisecond
	schemaLockReminder = 30 * time.Second
)

var errMigrationStalled = errors.New("the migration's connection to the database has gone silent: start rackd again")

// withSchemaLock runs do while no other replica migrates.
//
// The lock belongs to a transaction and not to a session, which a pooler may keep open for ever. Postgres
// ends that transaction unless this process keeps it busy, which it does while do makes progress.
func (s *Store) withSchemaLock(ctx context.Context, config *pgxpool.Config, do func(context.Context) error) error {
	unprepared := config.ConnConfig.Copy()
	unprepared.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
	conn, err := pgx.ConnectConfig(ctx, unprepared)
	if err != nil {
		return fmt.Errorf("connect to the database: %w", err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hangUpTime)
		defer cancel()
		_, _ = conn.Exec(ctx, "ROLLBACK") // if this fails, closing rolls back too
		conn.Close(ctx)
	}()
	if err := s.requireOwnSession(ctx, conn); err != nil {
		return err
	}
	if err := s.takeSchemaLock(ctx, conn); err != nil {
		return fmt.Errorf("take the migration lock: %w", err)
	}

	held, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	done := make(chan error, 1)
	go func() { done <- do(held) }()
	for progressed, heartbeats := time.Now(), time.Tick(s.timeouts.silence/5); ; {
		select {
		case err := <-done:
			return err
		case <-heartbeats:
		}
		working, err := s.migrationIsWorking(ctx, conn)
		if working {
			progressed = time.Now()
		} else if err == nil && time.Since(progressed) > s.timeouts.call {
			err = errMigrationStalled
		}
		if err != nil {
			lose(err)
			<-done
			return fmt.Errorf("keep the migration lock: %w", err)
		}
	}
}

// requireOwnSession refuses a pooler that gives two connections the same session, where rackd's settings and
// prepared statements would reach other clients. It may miss one that is busy.
func (s *Store) requireOwnSession(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeouts.call)
	defer cancel()
	other, err := pgx.ConnectConfig(ctx, conn.Config())
	if err != nil {
		return fmt.Errorf("connect to the database: %w", err)
	}
	defer other.Close(ctx)
	var pids [2]int
	for i, each := range []*pgx.Conn{conn, other} {
		if err := each.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&pids[i]); err != nil {
			return fmt.Errorf("connect to the database: %w", err)
		}
	}
	if pids[0] == pids[1] {
		return errors.New("two connections share one session, as behind a pooler in transaction mode: connect directly, or use session mode")
	}
	return nil
}

// takeSchemaLock leaves conn in a transaction that holds the lock.
func (s *Store) takeSchemaLock(ctx context.Context, conn *pgx.Conn) error {
	// Replicas that start together wait a moment for each other, which is not worth a warning.
	for warnAt := time.Now().Add(time.Second); ; {
		taken, holder, err := s.trySchemaLock(ctx, conn)
		if taken || err != nil {
			return err
		}
		if time.Now().After(warnAt) {
			s.log.Warn("waiting for the migration lock: if no other rackd is migrating, end the session that holds it with pg_terminate_backend", "pid", holder)
			warnAt = time.Now().Add(schemaLockReminder)
		}
		if err := sleep(ctx, schemaLockPoll); err != nil {
			return err
		}
	}
}

func (s *Store) trySchemaLock(ctx context.Context, conn *pgx.Conn) (taken bool, holder int, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeouts.call)
	defer cancel()
	_, err = conn.Exec(ctx, fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = %d`,
		2*s.timeouts.silence.Milliseconds()))
	if err == nil {
		err = conn.QueryRow(ctx, `SELECT pg_try_advisory_xact_lock(hashtext('rackd'), $1::integer), coalesce(min(pid), 0)`+holders(schemaLock), schemaLock).
			Scan(&taken, &holder)
	}
	if err == nil && !taken {
		_, err = conn.Exec(ctx, "ROLLBACK")
	}
	return taken, holder, err
}

// migrationIsWorking reports whether a session that migrates is running a statement, or has just run one.
// So a migration may take any time, but may not wait on a silent connection.
func (s *Store) migrationIsWorking(ctx context.Context, conn *pgx.Conn) (working bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeouts.call)
	defer cancel()
	if _, err := conn.Exec(ctx, `SELECT pg_stat_clear_snapshot()`); err != nil {
		return false, err
	}
	err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE pid IN (SELECT pid`+holders(migrationMark)+`)
		AND (wait_event_type IS DISTINCT FROM 'Client' OR state_change > statement_timestamp() - $1::interval))`, s.timeouts.silence/2).Scan(&working)
	return working, err
}

func sleep(ctx context.Context, period time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(period):
		return nil
	}
}
