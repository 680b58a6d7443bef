package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	defaultConnections = 20
	connectTimeout     = 5 * time.Second
	// pingTimeout is for the check of a connection that has been idle, before it is used.
	pingTimeout = time.Second
	// Postgres ends a session that is idle for twice this long, which can only be that of a replica that is gone.
	maxIdleTime = 5 * time.Minute
	// hangUpTime is how long a connection that is being closed may take to say goodbye.
	hangUpTime = time.Second
	// closeTimeout is how long Close waits for connections that are still in use.
	closeTimeout = 3 * time.Second
)

// timeouts bound the waits on the database. A vanished replica's sessions may wait for a lock, get it and then
// fall silent, so its locks last at most lock + silence + monitorPeriod.
type timeouts struct {
	call    time.Duration // for a connection from a pool, and for the answer to one statement or batch
	lock    time.Duration // for a lock in the database
	queue   time.Duration // behind this replica's other requests for one lock
	silence time.Duration // of a replica inside a transaction, before its session is ended
}

var defaultTimeouts = timeouts{call: 10 * time.Second, lock: 3 * time.Second, queue: 5 * time.Second, silence: 5 * time.Second}

// sessionMark is a shared advisory lock that every session of a replica holds. It tells them from other
// sessions of the same user, such as a backup's.
const sessionMark = 4

// holders is the FROM clause of the sessions that hold one of rackd's advisory locks in this database.
func holders(lock int) string {
	return fmt.Sprintf(` FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = hashtext('rackd')::oid AND objid = %d
		AND objsubid = 2 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, lock)
}

// poolConfig is what all pools have in common.
func poolConfig(url string, schema int64, limits timeouts) (*pgxpool.Config, error) {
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
	config.PingTimeout, config.MaxConnIdleTime = pingTimeout, min(config.MaxConnIdleTime, maxIdleTime)
	// A process that is paused inside a transaction must not keep its locks from the replica that
	// takes over. Reads that follow a lock rely on seeing what its last holder committed.
	settings := fmt.Sprintf(`SET rackd.schema_version = %d; SET idle_in_transaction_session_timeout = %d; SET idle_session_timeout = %d;
		SET default_transaction_isolation = 'read committed'; SET jit = off; SELECT pg_advisory_lock_shared(hashtext('rackd'), %d)`,
		schema, limits.silence.Milliseconds(), 2*maxIdleTime.Milliseconds(), sessionMark)
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		conn.TypeMap().RegisterType(&pgtype.Type{
			Name: "timestamptz", OID: pgtype.TimestamptzOID, Codec: &pgtype.TimestamptzCodec{ScanLocation: time.UTC},
		})
		return setUp(ctx, conn, settings)
	}
	// pgx waits 15 seconds for a silent server to hang up, and meanwhile the connection keeps its place in the pool.
	config.BeforeClose = func(conn *pgx.Conn) {
		socket := conn.PgConn().Conn()
		time.AfterFunc(hangUpTime, func() { socket.Close() })
	}
	return config, nil
}

func setUp(ctx context.Context, conn *pgx.Conn, settings string) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	_, err := conn.Exec(ctx, settings)
	return err
}

// derive copies a configuration for a pool of that size, whose sessions also run the given settings.
func derive(base *pgxpool.Config, size int32, settings string) *pgxpool.Config {
	config := base.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = size, min(base.MinConns, size), min(base.MinIdleConns, size)
	if settings != "" {
		config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			if err := base.AfterConnect(ctx, conn); err != nil {
				return err
			}
			return setUp(ctx, conn, settings)
		}
	}
	return config
}

func lockTimeout(limit time.Duration) string {
	return fmt.Sprintf(`SET lock_timeout = %d`, limit.Milliseconds())
}

// pools divide the connections, so that no load of requests can keep a worker from its lease.
type pools struct {
	pool       *pgxpool.Pool // for all that the others are not for
	background *pgxpool.Pool // for lease renewals, the sweeper and River
	probe      *pgxpool.Pool // one connection, for the monitor and Ping

	// suspect is set when one connection turns out silent or read-only, as the others then probably are.
	suspect  atomic.Bool
	replaced time.Time // when the monitor last replaced them all, which it must not do all through an outage
}

func (p *pools) open(ctx context.Context, base *pgxpool.Config, limits timeouts) (err error) {
	base = base.Copy()
	base.ConnConfig.Tracer = deadlines{limit: limits.call, suspect: &p.suspect}
	reserved := max(base.MaxConns/4, min(base.MaxConns/2, 3), 1)
	probe := derive(base, 1, "")
	probe.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false } // the monitor has to see a failure
	for pool, config := range map[**pgxpool.Pool]*pgxpool.Config{
		&p.pool: derive(base, max(base.MaxConns-reserved, 1), lockTimeout(limits.lock)),
		// It has no lock_timeout, which would cut River's reindexing short.
		&p.background: derive(base, reserved, ""),
		&p.probe:      probe,
	} {
		if *pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
			closePools(p.all()...)
			return fmt.Errorf("connect to the database: %w", err)
		}
	}
	return nil
}

func (p *pools) all() []*pgxpool.Pool { return []*pgxpool.Pool{p.pool, p.background, p.probe} }

// closePools does not wait long for connections that are in use or silent. Their own deadlines end them.
func closePools(pools ...*pgxpool.Pool) {
	var closing sync.WaitGroup
	for _, pool := range pools {
		if pool != nil {
			closing.Go(pool.Close)
		}
	}
	closed := make(chan struct{})
	go func() {
		closing.Wait()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
}
