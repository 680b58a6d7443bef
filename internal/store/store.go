// Package store keeps rackd's state in Postgres, and is the only place with SQL.
//
// Locks are taken in one order: a rack's row, then the rows of its applies and proposals, then a rollout's, then the log lock
// that history, audit and feed rows need (see log_time in the migrations). Whatever changes a rack's values
// or its queue holds the rack's row. Whatever a worker writes is fenced by its Lease.
// Every change of an apply's status goes through RackTx.transition.
//
// No wait is endless: see timeouts for the limits, deadlines for how every call gets one, and
// endStalledSessions for how a vanished replica loses its locks.
//
// Each session declares the schema version that this binary knows. Once a newer release has migrated,
// the database refuses its changes (see replica_is_outdated in the migrations).
package store

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"golang.org/x/sync/singleflight"

	"github.com/rackd/rackd/internal/periodic"
	"github.com/rackd/rackd/migrations"
)

// Store is a handle on the database, safe for concurrent use.
type Store struct {
	pools
	watcher watcher
	locks   lockQueues
	jobs    *river.Client[pgx.Tx]
	pings   singleflight.Group
	swept   atomic.Pointer[time.Time] // when the last sweep completed, or else the first began

	stopPasses context.CancelFunc
	passes     sync.WaitGroup

	ownsTables        bool
	checkAfterApplies bool
	leaseTerm         time.Duration
	timeouts          timeouts
	log               *slog.Logger
	onTransition      func(Transition)
}

// Option changes how a Store works.
type Option func(*Store)

// WithLeaseTerm sets how long a claim or a renewal keeps the sweeper away.
func WithLeaseTerm(term time.Duration) Option { return func(s *Store) { s.leaseTerm = term } }

// LeaseTerm is how long this store's claims and renewals keep the sweeper away.
func (s *Store) LeaseTerm() time.Duration { return s.leaseTerm }

// CheckAfterApplies sets whether a rack is checked for drift whenever the last apply in its queue ends.
func CheckAfterApplies(on bool) Option { return func(s *Store) { s.checkAfterApplies = on } }

// WithLogger sets where the store reports its waits and the failures of its background work.
func WithLogger(log *slog.Logger) Option { return func(s *Store) { s.log = log } }

// Open connects to the database at url and brings its schema up to date. It refuses a schema
// that a newer release has written.
func Open(ctx context.Context, url string, options ...Option) (*Store, error) {
	s := &Store{
		watcher:   watcher{waiting: map[string]map[chan struct{}]int64{}},
		locks:     lockQueues{queues: map[string]*lockQueue{}},
		leaseTerm: DefaultLeaseTerm, timeouts: defaultTimeouts, log: slog.Default(), onTransition: func(Transition) {},
	}
	for _, option := range options {
		option(s)
	}
	schema, err := migrations.Latest()
	if err != nil {
		return nil, err
	}
	config, err := poolConfig(url, schema, s.timeouts)
	if err != nil {
		return nil, err
	}
	if err := s.withSchemaLock(ctx, config, func(ctx context.Context) error { return s.migrate(ctx, config) }); err != nil {
		return nil, err
	}
	if err := s.open(ctx, config, s.timeouts); err != nil {
		return nil, err
	}
	if s.jobs, err = newJobClient(s.pool); err != nil {
		closePools(s.all()...)
		return nil, fmt.Errorf("set up the job queue: %w", err)
	}

	ctx, s.stopPasses = context.WithCancel(context.WithoutCancel(ctx))
	for _, pass := range []periodic.Pass{
		{Name: "watch", Period: watchPeriod, Timeout: watchTimeout, Do: s.wakeWatchers},
		{Name: "monitor", Period: monitorPeriod, Timeout: probeTimeout, Do: s.monitor},
	} {
		s.passes.Go(func() { pass.Run(ctx, s.log) })
	}
	return s, nil
}

// Close ends the store's background work and closes its connections, within a few seconds.
func (s *Store) Close() {
	s.stopPasses()
	s.passes.Wait()
	closePools(s.all()...)
}

// Pool is the pool that requests use.
func (s *Store) Pool() *pgxpool.Pool { return s.pool }

// JobPool is the pool for River, which requests cannot use up.
func (s *Store) JobPool() *pgxpool.Pool { return s.background }
