package main

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func connect(t *testing.T, databaseURL string) *pgx.Conn {
	conn, err := pgx.Connect(t.Context(), databaseURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func execute(t *testing.T, conn *pgx.Conn, sql string) {
	t.Helper()
	_, err := conn.Exec(context.Background(), sql)
	require.NoError(t, err)
}

// addRole makes a role that can only log in, and returns its name and its URL for the same database.
func addRole(t *testing.T, admin *pgx.Conn, databaseURL string) (name, itsURL string) {
	name, password := "rackd_test_"+strings.ToLower(rand.Text()), rand.Text()
	execute(t, admin, "CREATE ROLE "+name+" LOGIN PASSWORD '"+password+"'")
	t.Cleanup(func() { execute(t, admin, "DROP OWNED BY "+name+" CASCADE; DROP ROLE "+name) })
	u, err := url.Parse(databaseURL)
	require.NoError(t, err)
	u.User = url.UserPassword(name, password)
	return name, u.String()
}

func TestServingAsARoleThatCannotRewriteTheRecord(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithEmptyDatabase(), racktest.WithoutServer())
	admin := connect(t, env.DatabaseURL)
	owner, ownerURL := addRole(t, admin, env.DatabaseURL)
	role, roleURL := addRole(t, admin, env.DatabaseURL)
	execute(t, admin, "REVOKE CREATE ON SCHEMA public FROM PUBLIC; GRANT CREATE ON SCHEMA public TO "+owner)
	asOwner, asRole := []string{"DATABASE_URL=" + ownerURL}, []string{"DATABASE_URL=" + roleURL, "RACKD_LISTEN=127.0.0.1:0"}

	require.Contains(t, fails(t, asRole, "serve"), "rackd migrate --grant")
	succeeds(t, asOwner, "migrate")
	require.Contains(t, fails(t, asRole, "serve"), "rackd migrate --grant")
	require.Contains(t, fails(t, asOwner, "migrate", "--grant", owner), "use a role that owns nothing")
	require.Contains(t, fails(t, asOwner, "migrate", "--grant", admin.Config().User), "superuser")
	require.Contains(t, fails(t, asOwner, "migrate", "--grant", `x"; DROP TABLE history; --`), "there is no role")
	execute(t, admin, "GRANT UPDATE (reason) ON history TO PUBLIC")
	require.Contains(t, fails(t, asOwner, "migrate", "--grant", role), "may still change [history]")
	execute(t, admin, "REVOKE ALL ON history FROM PUBLIC; GRANT ALL ON history TO "+role)
	succeeds(t, asOwner, "migrate", "--grant", role)
	var ungranted []string
	require.NoError(t, admin.QueryRow(t.Context(), `SELECT ARRAY(SELECT tablename::text FROM pg_tables
		WHERE schemaname = 'public' AND NOT has_table_privilege($1, format('%I.%I', schemaname, tablename), 'SELECT'))`, role).Scan(&ungranted))
	require.Empty(t, ungranted, "every table needs a line in the store's privileges")

	// Each kind of write works under that role.
	server := env.Start("DATABASE_URL="+roleURL, "RACKD_DRIFT_INTERVAL=1s")
	r, author, approver := env.AddRack(sandbox.Spec{Karpenter: true}), env.Person("author"), env.Person("approver")
	r.HoldJoins()
	running, queued := r.Set("karpenter_system_node_min_count_per_az=2"), r.Set("karpenter_cpu_limit=40")
	env.Cancel(queued)
	env.Cancel(running)
	env.Expect(running, client.StatusRolledBack)
	racktest.Decode[client.Webhook](env.Do(http.MethodPost, "/v1/webhooks", `{"name": "hook", "url": "http://127.0.0.1:1"}`), http.StatusCreated)
	env.Reaches(env.RollOut(client.RolloutRequest{Change: client.PlanRequest{Params: racktest.Values("karpenter_cpu_limit=30")}}), "succeeded: succeeded")
	racktest.Until(t, "an attempt at a delivery", func() bool { return strings.Contains(env.Get("/v1/webhooks/hook/deliveries").Body, "private") })
	r.Update(`{"policy": {"require_approval": true}}`)
	env.Freeze(client.CreateFreezeRequest{Name: "now", Reason: "why", Until: "2999-01-01"})
	p := approver.Approve(r.Via(author).Propose(client.PlanRequest{Params: racktest.Values("karpenter_cpu_limit=50")}))
	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, "/v1/freezes/now?reason=over", "").Status)
	env.Carried(p)
	for _, request := range []string{"POST /v1/tokens/author/rotate", "DELETE /v1/tokens/author", "POST /v1/logins", "POST /login", "DELETE " + r.Path("?reason=why")} {
		method, path, _ := strings.Cut(request, " ")
		require.Less(t, env.Do(method, path, map[string]string{"/login": "token=" + env.Token}[path]).Status, http.StatusBadRequest, request)
	}
	succeeds(t, asRole, "token", "create", "rescue", "--role", "admin")
	server.Stop()
	require.NotContains(t, server.Log.String(), "permission denied")

	conn := connect(t, roleURL)
	for _, sql := range []string{
		"UPDATE history SET actor = 'nobody'", "DELETE FROM history", "TRUNCATE history", "DROP TABLE history",
		"UPDATE audit SET actor = 'nobody'", "DELETE FROM audit", "ALTER TABLE audit DISABLE TRIGGER ALL", "DROP TRIGGER append_only ON audit",
		"SET session_replication_role = replica", "DROP FUNCTION refuse_late_change CASCADE", "DELETE FROM goose_db_version",
		"UPDATE applies SET reason = 'another'", "UPDATE applies SET status = 'running', finished_at = NULL", "DELETE FROM applies",
		"UPDATE proposals SET approver = NULL", "DELETE FROM proposals", "UPDATE events SET message = ''", "DELETE FROM events",
		"CREATE TEMP TABLE applies (id text, status text); INSERT INTO events VALUES ('" + running.ID + "', 999, now(), 'INFO', 'late')",
	} {
		_, err := conn.Exec(t.Context(), sql)
		require.ErrorContains(t, err, "SQLSTATE 42501", sql)
	}
}
