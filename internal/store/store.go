// Package store keeps rackd's state in Postgres, and is the only place with SQL.
//
// Locks are taken in one order: a rack's row, then its applies' rows, then the log lock that
// history and audit rows need (see log_time in the migrations). Whatever changes a rack's values
// or its queue holds the rack's row. Whatever a worker writes is fenced by its Lease.
// Every change of an apply's status goes through RackTx.transition.
//
// Each session declares the schema version that this binary knows. Once a newer release has migrated,
// the database refuses its changes (see replica_is_outdated in the migrations).
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"

	"github.com/rackd/rackd/migrations"
)

const (
	defaultConnections = 20
	connectTimeout     = 5 * time.Second
)

// Store is a handle on the database, safe for concurrent use.
type Store struct {
	pool    *pgxpool.Pool
	watcher *watcher
	jobs    *river.Client[pgx.Tx]

	leaseTerm    time.Duration
	onTransition func(Transition)
}

// Option changes how a Store works.
type Option func(*Store)

// WithLeaseTerm sets how long a claim or a renewal keeps the sweeper away.
func WithLeaseTerm(term time.Duration) Option { return func(s *Store) { s.leaseTerm = term } }

// LeaseTerm is how long this store's claims and renewals keep the sweeper away.
func (s *Store) LeaseTerm() time.Duration { return s.leaseTerm }

// Open connects to the database at url and brings its schema up to date. It refuses a schema
// that a newer release has written.
func Open(ctx context.Context, url string, options ...Option) (*Store, error) {
	s := &Store{leaseTerm: DefaultLeaseTerm, onTransition: func(Transition) {}}
	for _, option := range options {
		option(s)
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx's error quotes the URL, and cannot always hide the password in a malformed one.
		return nil, errors.New("the database URL is not valid: it should look like postgres://USER:PASSWORD@HOST:5432/DATABASE")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	schema, err := migrations.Latest()
	if err != nil {
		return nil, err
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error { return prepareSession(ctx, conn, schema) }
	if err := migrate(ctx, config, s.leaseTerm); err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("connect to the database: %w", err)
	}
	if s.jobs, err = newJobClient(pool); err != nil {
		pool.Close()
		return nil, fmt.Errorf("set up the job queue: %w", err)
	}
	s.pool, s.watcher = pool, newWatcher(pool)
	return s, nil
}

func prepareSession(ctx context.Context, conn *pgx.Conn, schema int64) error {
	conn.TypeMap().RegisterType(&pgtype.Type{
		Name: "timestamptz", OID: pgtype.TimestamptzOID, Codec: &pgtype.TimestamptzCodec{ScanLocation: time.UTC},
	})
	// A process that is paused inside a transaction must not keep its locks from the replica that
	// takes over. Reads that follow a lock rely on seeing what its last holder committed.
	_, err := conn.Exec(ctx, fmt.Sprintf(`SET idle_in_transaction_session_timeout = '5s';
		SET default_transaction_isolation = 'read committed'; SET jit = off; SET rackd.schema_version = %d`, schema))
	return err
}

// Close ends the store's background work and closes its connections.
func (s *Store) Close() {
	s.watcher.close()
	s.pool.Close()
}

// Pool is the connection pool, for River.
func (s *Store) Pool() *pgxpool.Pool { return s.pool }

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error {
	return failed(ctx, "reach the database", s.pool.Ping(ctx))
}

// Prune deletes the idempotency keys that have expired.
func (s *Store) Prune(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, `DELETE FROM idempotency_keys WHERE created_at < now() - $1::interval`, keyLifetime)
	return failed(ctx, "prune idempotency keys", err)
}
