package store_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/postgres/pgtest"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

// quick gives a store a fifth of its usual timeouts.
var quick = store.WithTimeoutsDividedBy(5)

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it waits for several timeouts")
	}
}

// background starts work, and returns a function that waits for its result.
func background(t *testing.T, work func() error) (result func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return func() error {
		t.Helper()
		select {
		case err := <-done:
			return err
		case <-time.After(patience):
			require.FailNow(t, "the call never returned")
			return nil
		}
	}
}

func eventually(t *testing.T, work func() error) {
	t.Helper()
	require.Eventually(t, func() bool { return work() == nil }, patience, tick)
}

func lockRack(ctx context.Context, s *store.Store, name string) error {
	return s.WithRack(ctx, name, func(*store.RackTx) error { return nil })
}

// logged is a log that a test may read while it is written.
type logged struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logged) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logged) option() store.Option {
	return store.WithLogger(slog.New(slog.NewTextHandler(l, nil)))
}

func (l *logged) await(t *testing.T, text string) {
	t.Helper()
	require.Eventually(t, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return strings.Contains(l.text.String(), text)
	}, patience, tick, "a line with %q", text)
}

func TestAVanishedReplicaLosesItsLocks(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for name, statement := range map[string]string{"in mid-batch": "INSERT INTO history", "just before COMMIT": "COMMIT"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, ctx := storetest.URL(t), t.Context()
			var log logged
			survivor := storetest.Open(t, url, quick, log.option())
			proxy := pgtest.NewProxy(t, url)
			doomed := storetest.Open(t, proxy.URL, store.WithLogger(slog.New(slog.DiscardHandler)))
			storetest.AddRack(t, doomed, "prod", nil)

			vanished := proxy.VanishAt(statement)
			go func() {
				_, _ = tryStart(ctx, doomed, "prod", rack.Settings{Version: storetest.Version, Values: rack.Values{"a": "1"}})
			}()
			<-vanished

			log.await(t, "ended the database sessions of a replica that fell silent")
			eventually(t, func() error { return lockRack(ctx, survivor, "prod") })
			require.Empty(t, readHistory(t, survivor, rack.HistoryFilter{}), "the change that was cut off left nothing")
		})
	}
}

func TestASlowSessionThatIsNoReplicaIsLeftAlone(t *testing.T) {
	t.Parallel()
	url := storetest.URL(t)
	var log logged
	s := storetest.Open(t, url, quick, log.option())
	// Each has sent a statement and no more. As with pg_restore, Postgres shows it as active and reading.
	stall := func(pool *pgxpool.Pool) (resume func() error) {
		conn, err := pool.Acquire(t.Context())
		require.NoError(t, err)
		t.Cleanup(conn.Release)
		pipeline := conn.Conn().PgConn().StartPipeline(t.Context())
		pipeline.SendQueryParams("SELECT 1", nil, nil, nil, nil)
		require.NoError(t, pipeline.Flush())
		return func() error {
			_ = pipeline.Sync() // Close reports a lost connection too
			return pipeline.Close()
		}
	}
	restore, replica := stall(outsider(t, url)), stall(s.Pool())
	log.await(t, "ended the database sessions")
	require.Error(t, replica())
	require.NoError(t, restore())
}

func TestNoCallWaitsForEverOnASilentConnection(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, storetest.URL(t))
	s, ctx := storetest.Open(t, proxy.URL, quick), t.Context()
	storetest.AddRack(t, s, "prod", nil)
	lease := storetest.Claim(t, s, start(t, s, "prod", nil).ID)

	var results []func() error
	for statement, call := range map[string]func() error{
		"FROM racks WHERE name": func() error { return errorOf(s.Rack(ctx, "prod")) },
		"hold_lease":            func() error { return lease.Renew(ctx) },
		"abandoned":             func() error { return errorOf(s.Sweep(ctx)) },
	} {
		silenced := proxy.SilenceAt(statement)
		results = append(results, background(t, call))
		<-silenced
	}
	for _, result := range results {
		err := result()
		require.Equal(t, rack.CodeUnavailable, rack.CodeOf(err), err)
	}
	eventually(t, func() error { return lease.Renew(ctx) })
}

func TestTheWatcherOutlivesASilentConnection(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, storetest.URL(t))
	var log logged
	s := storetest.Open(t, proxy.URL, quick, log.option())
	storetest.AddRack(t, s, "prod", nil)
	lease := storetest.Claim(t, s, start(t, s, "prod", nil).ID)
	require.NoError(t, lease.Save(t.Context(), store.Progress{Events: info("moved")}))

	proxy.SilenceAt("SELECT id, last_seq")
	moved, stop := s.Watch(lease.Apply.ID, 0)
	defer stop()
	log.await(t, "pass=watch")
	require.NoError(t, background(t, func() error { <-moved; return nil })())
}

func TestOneRacksWaitersTakeOneConnection(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	storetest.AddRack(t, s, "other", nil)
	psql := outsider(t, s.Pool().Config().ConnString())
	holder := begin(t, psql, `SELECT FROM racks WHERE name = 'prod' FOR UPDATE`)
	results := make(chan error, store.MaxWaiters+1)
	for range cap(results) {
		go func() { results <- lockRack(t.Context(), s, "prod") }()
	}

	require.ErrorContains(t, <-results, "too many requests are waiting to change rack prod")
	require.LessOrEqual(t, s.Pool().Stat().AcquiredConns(), int32(1))
	require.NoError(t, lockRack(t.Context(), s, "other"))
	require.NoError(t, lease.Renew(t.Context()))

	require.NoError(t, holder.Commit(t.Context()))
	for range store.MaxWaiters {
		err := <-results
		require.True(t, err == nil || rack.IsBusy(err), err)
	}
	require.NoError(t, lockRack(t.Context(), s, "prod"))
}

func TestALongWaitForALockIsBusy(t *testing.T) {
	t.Parallel()
	url := storetest.URL(t)
	s, ctx := storetest.Open(t, url, quick), t.Context()
	storetest.AddRack(t, s, "prod", nil)
	begin(t, outsider(t, url), `SELECT FROM racks FOR UPDATE; SELECT log_time()`)
	results := []func() error{background(t, func() error { return errorOf(s.HistoryPage(ctx, rack.HistoryFilter{}, nil, store.Position{}, 1)) })}
	for range 5 { // the first ones wait in the database, and the last in memory
		results = append(results, background(t, func() error { return lockRack(ctx, s, "prod") }))
	}
	for _, result := range results {
		err := result()
		require.True(t, rack.IsBusy(err), err)
	}
}

func TestRenewalsSweepsAndReadinessNeedNoneOfTheRequestsConnections(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	for range s.Pool().Config().MaxConns {
		conn, err := s.Pool().Acquire(t.Context())
		require.NoError(t, err)
		defer conn.Release()
	}
	require.NoError(t, lease.Renew(t.Context()))
	require.NoError(t, errorOf(s.Sweep(t.Context())))
	require.NoError(t, s.Ping(t.Context()))
}

func TestAnOlderReplicasReadOfTheLogsHoldsNoWriterUp(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	psql := outsider(t, s.Pool().Config().ConnString())
	writer := begin(t, psql, `SELECT log_time()`)
	reader := background(t, func() error { return errorOf(psql.Exec(t.Context(), `SELECT log_horizon()`)) })
	require.Eventually(t, func() bool {
		return count(t, s, `pg_stat_activity WHERE datname = current_database() AND query = 'SELECT log_horizon()'
			AND state = 'active' AND wait_event IS NOT NULL`) == 1
	}, patience, tick)
	storetest.AddRack(t, s, "prod", nil)
	require.NoError(t, writer.Commit(t.Context()))
	require.NoError(t, reader())
}

func TestAReadOnlyDatabaseIsNotReady(t *testing.T) {
	t.Parallel()
	url := storetest.URL(t)
	s, ctx := storetest.Open(t, url, quick), t.Context()
	storetest.AddRack(t, s, "prod", nil)
	psql, err := outsider(t, url).Acquire(ctx)
	require.NoError(t, err)
	defer psql.Release()
	readOnly := `ALTER DATABASE ` + psql.Conn().Config().Database + ` SET default_transaction_read_only = `

	mustExec(t, psql, readOnly+`on`)
	mustExec(t, psql, `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`)
	for _, call := range []func() error{func() error { return s.Ping(ctx) }, func() error { return lockRack(ctx, s, "prod") }} {
		require.Eventually(t, func() bool { return strings.Contains(fmt.Sprint(call()), "the database is read-only") }, patience, tick)
	}

	mustExec(t, psql, readOnly+`off`) // which the open sessions do not see
	eventually(t, func() error { return s.Ping(ctx) })
	eventually(t, func() error { return lockRack(ctx, s, "prod") })
}

func TestCloseDoesNotWaitForAConnectionInUse(t *testing.T) {
	t.Parallel()
	s, err := store.Open(t.Context(), storetest.URL(t))
	require.NoError(t, err)
	conn, err := s.Pool().Acquire(t.Context())
	require.NoError(t, err)
	defer conn.Release()
	require.NoError(t, background(t, func() error { s.Close(); return nil })())
}

func openAndClose(t *testing.T, url string, options ...store.Option) (result func() error) {
	return background(t, func() error {
		s, err := store.Open(t.Context(), url, options...)
		if err == nil {
			s.Close()
		}
		return err
	})
}

func TestAVanishedReplicaLosesTheMigrationLock(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	url, _ := firstSchema(t)
	proxy := pgtest.NewProxy(t, url)
	// Like a pooler, the proxy keeps the sessions of a replica that is gone.
	vanished := proxy.VanishAt("ADD COLUMN actor_id")
	first := openAndClose(t, proxy.URL, quick)
	<-vanished

	require.NoError(t, openAndClose(t, url, quick)())
	require.ErrorContains(t, first(), "migration lock")
}

func TestAWaitForAnOlderReleasesMigrationLockNamesItsHolder(t *testing.T) {
	t.Parallel()
	url := storetest.URL(t)
	holder := begin(t, outsider(t, url), `SELECT pg_advisory_lock(hashtext('rackd'), 1)`)
	var log logged
	opened := openAndClose(t, url, log.option())
	log.await(t, "waiting for the migration lock")
	log.await(t, fmt.Sprint("pid=", holder.Conn().PgConn().PID()))
	mustExec(t, holder, `SELECT pg_advisory_unlock_all()`)
	require.NoError(t, opened())
}

func TestAMigrationMayBeSlowButNotSilent(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	t.Run("slow", func(t *testing.T) {
		t.Parallel()
		url, psql := firstSchema(t)
		mustExec(t, psql, `CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(3); RETURN NEW; END';
			CREATE TRIGGER slow BEFORE INSERT ON goose_db_version FOR EACH ROW WHEN (NEW.version_id = 3) EXECUTE FUNCTION slow()`)
		require.NoError(t, openAndClose(t, url, quick)())
	})
	t.Run("silent", func(t *testing.T) {
		t.Parallel()
		url, _ := firstSchema(t)
		proxy := pgtest.NewProxy(t, url)
		proxy.SilenceAt("ADD COLUMN actor_id")
		require.ErrorContains(t, openAndClose(t, proxy.URL, quick)(), "has gone silent")
		require.NoError(t, openAndClose(t, url, quick)())
	})
}

func TestAPoolerInTransactionModeIsRefused(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	psql := outsider(t, url)
	// What such a pooler shows: every connection has the same backend.
	mustExec(t, psql, `CREATE FUNCTION pg_backend_pid() RETURNS integer LANGUAGE sql AS 'SELECT 1';
		ALTER DATABASE `+psql.Config().ConnConfig.Database+` SET search_path = public, pg_catalog`)
	require.ErrorContains(t, openAndClose(t, url)(), "use session mode")
}
