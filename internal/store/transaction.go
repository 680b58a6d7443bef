package store

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
)

// transaction is a pgx.Tx whose writes are collected, and sent together when it commits.
type transaction struct {
	db     pgx.Tx
	jobs   []river.InsertManyParams
	writes pgx.Batch
	// logs are sent last, so that the log lock is never held while waiting for a row or for this process.
	logs pgx.Batch
}

// transact sends the reads, lets decide queue its jobs and writes, and commits them unless it fails.
func (s *Store) transact(ctx context.Context, reads func(*pgx.Batch), decide func(*transaction) error) error {
	return s.transactOn(ctx, s.pool, reads, decide)
}

func (s *Store) transactOn(ctx context.Context, pool *pgxpool.Pool, reads func(*pgx.Batch), decide func(*transaction) error) error {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer release(ctx, conn)

	var tx transaction
	if tx.db, err = conn.Begin(ctx); err != nil {
		return err
	}
	var opening pgx.Batch
	reads(&opening)
	if err := tx.db.SendBatch(ctx, &opening).Close(); err != nil {
		return err
	}
	if err := decide(&tx); err != nil {
		return err
	}
	if err := s.insertJobs(ctx, &tx); err != nil {
		return err
	}
	tx.writes.QueuedQueries = append(tx.writes.QueuedQueries, tx.logs.QueuedQueries...)
	// COMMIT goes in the batch. With tx.db.Commit, a process that paused between the two calls would hold
	// the log lock, and every reader of the logs would wait for it.
	tx.writes.Queue("COMMIT")
	return tx.db.SendBatch(ctx, &tx.writes).Close()
}

// release rolls back a transaction that has not committed, and returns its connection to the pool.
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

// querier is the pool or a transaction.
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
