package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// transaction takes two round trips: BEGIN goes with the first reads, and COMMIT with all writes.
type transaction struct {
	conn   *pgxpool.Conn
	writes pgx.Batch
	// logs are sent last, so that the log lock is never held while waiting for a row or for us.
	logs pgx.Batch
}

// transact sends the reads, lets decide queue its writes, and commits them unless it fails.
func (s *Store) transact(ctx context.Context, reads func(*pgx.Batch), decide func(*transaction) error) error {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer release(ctx, conn)

	var opening pgx.Batch
	opening.Queue("BEGIN")
	reads(&opening)
	if err := conn.SendBatch(ctx, &opening).Close(); err != nil {
		return err
	}
	tx := transaction{conn: conn}
	if err := decide(&tx); err != nil {
		return err
	}
	tx.writes.QueuedQueries = append(tx.writes.QueuedQueries, tx.logs.QueuedQueries...)
	tx.writes.Queue("COMMIT")
	return conn.SendBatch(ctx, &tx.writes).Close()
}

func release(ctx context.Context, conn *pgxpool.Conn) {
	const idle = 'I'
	if conn.Conn().PgConn().TxStatus() != idle {
		// If this fails the pool discards the connection, which rolls back too.
		_, _ = conn.Exec(ctx, "ROLLBACK")
	}
	conn.Release()
}

// send runs a batch as one transaction in one round trip.
func (s *Store) send(ctx context.Context, batch *pgx.Batch) error {
	return s.pool.SendBatch(ctx, batch).Close()
}

// querier is the pool, or a connection inside a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// collect runs a query and scans every row.
func collect[T any](ctx context.Context, db querier, scan func(pgx.Row) (T, error), sql string, args ...any) ([]T, error) {
	rows, err := db.Query(ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (T, error) { return scan(row) })
}

// nullTime writes the zero time as NULL.
func nullTime(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
