package store_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/postgres/pgtest"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
	"github.com/rackd/rackd/migrations"
)

// laterMigration is all that an empty migration of a later release does.
const laterMigration = `INSERT INTO goose_db_version (version_id, is_applied) SELECT max(version_id) + 1, true FROM goose_db_version`

// outsider connects as psql would.
func outsider(t *testing.T, url string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

type execer interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
}

func mustExec(t *testing.T, db execer, sql string) {
	t.Helper()
	_, err := db.Exec(t.Context(), sql)
	require.NoError(t, err)
}

func begin(t *testing.T, pool *pgxpool.Pool, sql string) pgx.Tx {
	t.Helper()
	tx, err := pool.Begin(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	mustExec(t, tx, sql)
	return tx
}

func awaitLockWait(t *testing.T, pool *pgxpool.Pool) {
	t.Helper()
	require.Eventually(t, func() (waits bool) {
		err := pool.QueryRow(t.Context(), `SELECT count(*) > 0 FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event_type = 'Lock'`).Scan(&waits)
		return err == nil && waits
	}, patience, tick)
}

func requireOutdated(t *testing.T, err error, doing string) {
	t.Helper()
	require.Equal(t, rack.CodeUnavailable, rack.CodeOf(err), "%s: %v", doing, err)
	require.ErrorContains(t, err, "a newer rackd has upgraded the database", doing)
}

func errorOf[T any](_ T, err error) error { return err }

func TestALaterSchemaRefusesEveryChange(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s, lease := leased(t)
	idle := storetest.AddRack(t, s, "idle", nil)
	entry := rack.AuditEntry{Outcome: rack.AuditAccepted}
	token, err := s.PutToken(ctx, rack.Token{ID: "ci", Name: "ci", Role: rack.Viewer}, []byte{1}, entry)
	require.NoError(t, err)
	exec(t, s, expireLeases+`; UPDATE river_job SET state = 'discarded', finalized_at = now();
		UPDATE racks SET check_enqueued_at = now() - interval '1 day';
		INSERT INTO idempotency_keys VALUES ('ci', 'old', '', '', now() - interval '2 days')`)
	outdated, err := s.Outdated(ctx)
	require.NoError(t, err)
	require.False(t, outdated)
	prod, apply := readProd(t, s), readApply(t, s, lease.Apply.ID)

	exec(t, s, laterMigration)

	change := func(name string, decide func(*store.RackTx)) error {
		return s.WithRack(ctx, name, func(tx *store.RackTx) error { decide(tx); return nil })
	}
	another := idle
	another.Name, another.ClusterARN = "another", "arn:another"
	for doing, err := range map[string]error{
		"claim":          errorOf(s.Claim(ctx, apply.ID, storetest.JobID(t, s, apply.ID))),
		"renew":          lease.Renew(ctx),
		"save":           lease.Save(ctx, store.Progress{Events: info("lost")}),
		"go forward":     errorOf(lease.GoForwardOnly(ctx, time.Now())),
		"roll back":      lease.RollBack(ctx, store.Rollback{}),
		"finish":         finish(ctx, lease, rack.StatusSucceeded),
		"sweep":          errorOf(s.Sweep(ctx)),
		"start":          errorOf(tryStart(ctx, s, "idle", idle.Settings)),
		"enqueue":        change("prod", func(tx *store.RackTx) { tx.Enqueue(rack.Apply{ID: "late"}) }),
		"cancel":         change("prod", func(tx *store.RackTx) { tx.RequestCancel(apply, rack.Signer{}) }),
		"configure":      change("idle", func(tx *store.RackTx) { tx.Configure(idle) }),
		"delete":         change("idle", (*store.RackTx).Delete),
		"register":       errorOf(s.CreateRack(ctx, another, entry)),
		"create a token": errorOf(s.PutToken(ctx, rack.Token{ID: "new", Name: "new", Role: rack.Admin}, []byte{2}, entry)),
		"revoke a token": errorOf(s.RevokeToken(ctx, token, entry)),
		"enqueue checks": s.ScheduleDriftChecks(ctx, time.Second, 1e6),
		"prune":          s.Prune(ctx),
	} {
		requireOutdated(t, err, doing)
	}

	require.Equal(t, prod, readProd(t, s))
	require.Equal(t, apply, readApply(t, s, apply.ID))
	require.Equal(t, 1, count(t, s, "river_job"))
	require.NoError(t, s.Ping(ctx))
	require.NoError(t, s.Audit(ctx, rack.AuditEntry{Outcome: rack.AuditRefused}))
	require.NoError(t, s.RecordCheck(ctx, idle, rack.DriftCheck{Differences: 1}, []rack.SystemZone{{}}), "a request for drift is still answered")
	require.Zero(t, count(t, s, "racks WHERE last_check IS NOT NULL OR system_zones IS NOT NULL"))
	outdated, err = s.Outdated(ctx)
	require.NoError(t, err)
	require.True(t, outdated)
}

func TestALaterSchemaLeavesJobsAndLeadershipToNewerWorkers(t *testing.T) {
	t.Parallel()
	s, _ := leased(t)
	river := riverpgxv5.New(s.Pool()).GetExecutor()
	fetch := func() []*rivertype.JobRow {
		fetched, err := river.JobGetAvailable(t.Context(), &riverdriver.JobGetAvailableParams{
			ClientID: "older", Queue: store.QueueApplies, MaxToLock: 10, MaxAttemptedBy: 10,
		})
		require.NoError(t, err)
		return fetched.Jobs
	}
	require.Len(t, fetch(), 1)

	exec(t, s, laterMigration)

	exec(t, s, `UPDATE river_job SET state = 'available', attempt = 0`) // it hands the job back
	require.Empty(t, fetch())
	require.Equal(t, 1, count(t, s, "river_job WHERE state = 'available' AND attempt = 0"))
	_, err := river.LeaderAttemptElect(t.Context(), &riverdriver.LeaderElectParams{LeaderID: "older", TTL: time.Hour})
	require.ErrorIs(t, err, rivertype.ErrNotFound)
}

func TestAWriteThatWaitedThroughAMigrationIsRefused(t *testing.T) {
	t.Parallel()
	s, lease := leased(t)
	psql := outsider(t, s.Pool().Config().ConnString())
	holder := begin(t, psql, `SELECT FROM applies FOR UPDATE`)
	var worker errgroup.Group
	worker.Go(func() error { return lease.Renew(t.Context()) })
	awaitLockWait(t, psql)

	mustExec(t, psql, laterMigration)
	require.NoError(t, holder.Commit(t.Context()))

	requireOutdated(t, worker.Wait(), "renew")
}

func TestSessionsThatAreNoReplicaMayWrite(t *testing.T) {
	t.Parallel()
	s, _ := leased(t)
	exec(t, s, laterMigration)
	// pg_restore empties the search path.
	mustExec(t, outsider(t, s.Pool().Config().ConnString()), `SET search_path = ''; UPDATE public.racks SET max_node_increase = 7, last_check = '{}'`)
	require.Equal(t, 7, readProd(t, s).MaxNodeIncrease)
}

func TestEveryTableIsGuarded(t *testing.T) {
	t.Parallel()
	var open []string
	require.NoError(t, storetest.New(t).Pool().QueryRow(t.Context(), `SELECT array_agg(tablename::text) FROM pg_tables
		WHERE schemaname = current_schema() AND tablename !~ '^(river|goose)_'
			AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid::regclass::text = tablename AND tgname = 'refuse_outdated_replica')`).Scan(&open))
	require.ElementsMatch(t, []string{"audit", "events", "history"}, open, "a new table needs CALL guard_table('NAME') in its migration")
}

// firstSchema makes a database as the first release left it.
func firstSchema(t *testing.T) (url string, psql *pgxpool.Pool) {
	t.Helper()
	url = pgtest.URL(t)
	psql = outsider(t, url)
	rivers, err := rivermigrate.New(riverpgxv5.New(psql), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	require.NoError(t, errorOf(rivers.Migrate(t.Context(), rivermigrate.DirectionUp, nil)))
	db := stdlib.OpenDBFromPool(psql)
	defer db.Close()
	ours, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files)
	require.NoError(t, err)
	require.NoError(t, errorOf(ours.UpTo(t.Context(), 2)))
	return url, psql
}

func TestAMigrationGivesWayToOtherSessions(t *testing.T) {
	t.Parallel()
	for name, held := range map[string]string{
		"a backup":                   `LOCK TABLE racks IN ACCESS SHARE MODE`,
		"locks in the reverse order": `LOCK TABLE applies IN ROW EXCLUSIVE MODE`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, psql := firstSchema(t)
			holder := begin(t, psql, held)
			var upgrade errgroup.Group
			upgrade.Go(func() error {
				s, err := store.Open(t.Context(), url)
				if err == nil {
					s.Close()
				}
				return err
			})
			awaitLockWait(t, psql)

			const write = `SET LOCAL statement_timeout = '30s'; UPDATE racks SET queued = 0`
			require.NoError(t, begin(t, psql, write).Commit(t.Context()), "a running replica gets past the waiting migration")
			mustExec(t, holder, write)
			require.NoError(t, holder.Commit(t.Context()))
			require.NoError(t, upgrade.Wait())
		})
	}
}

func TestAMigrationGivesRunsTimeToHandTheirJobsBack(t *testing.T) {
	t.Parallel()
	url, psql := firstSchema(t)
	mustExec(t, psql, `INSERT INTO applies (id, rack_id, rack, request, status, actor, on_behalf_of, reason, created_at, lease_until)
		VALUES ('cut-off', 1, 'prod', '{}', 'running', '', '', '', now(), now())`)
	const extended = `applies WHERE lease_until = created_at + interval '15 seconds'`
	require.Equal(t, 1, count(t, storetest.Open(t, url), extended))
	require.Equal(t, 1, count(t, storetest.Open(t, url), extended), "a start without a migration extends nothing")
}

func TestTheFirstReleaseIsKnownByItsSessionSettings(t *testing.T) {
	t.Parallel()
	s, _ := leased(t)
	_, err := outsider(t, s.Pool().Config().ConnString()).Exec(t.Context(),
		`SET idle_in_transaction_session_timeout = '5s'; SET jit = off; UPDATE racks SET max_node_increase = 7`)
	require.ErrorContains(t, err, "this replica is older than the schema")
}

func TestEarlierTokensCountAsWhoeverMadeThem(t *testing.T) {
	t.Parallel()
	url, psql := firstSchema(t)
	// The first "ops" was revoked, and its name given to another person.
	mustExec(t, psql, `INSERT INTO tokens (id, name, created_by, revoked_at, hash, role, delegate) SELECT *, id::bytea, 'admin', false FROM (VALUES
		('bootstrap', 'bootstrap', 'local', NULL), ('1', 'ops', 'bootstrap', now()), ('2', 'ci', 'ops', NULL), ('3', 'ops', 'local', NULL),
		('4', 'bot', 'ci', NULL), ('5', 'helper', 'ops', NULL)) AS earlier (id, name, created_by, revoked_at)`)
	tokens, err := storetest.Open(t, url).Tokens(t.Context(), "", 10)
	require.NoError(t, err)
	var people []rack.Person
	for _, token := range tokens {
		people = append(people, token.Person)
	}
	require.Equal(t, []rack.Person{"", "1", "1", "3", "1", "3"}, people)
}
