package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/postgres/pgtest"
	"github.com/rackd/rackd/internal/racktest"
)

func TestAReplicaWhoseConnectionsWentSilentStillTakesOverAndStops(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for the database's timeouts")
	}
	t.Parallel()
	env := racktest.New(t, racktest.WithoutServer(), shortLease)
	doomed := env.Spawn()
	r := env.AddRack(karpenterRack)
	await, release := stallWrites(t, env, true)
	apply := r.Set(perZone(2))
	await()
	database := pgtest.NewProxy(t, env.DatabaseURL)
	survivor := env.Spawn("DATABASE_URL=" + database.URL)

	<-database.SilenceAt("WITH abandoned") // the sweeper's, by which time the workers have started
	database.Silence()
	doomed.Kill()
	release()

	racktest.Until(t, "the takeover", func() bool { return strings.Contains(survivor.Log.String(), "took over applies") })
	require.Contains(t, survivor.Log.String(), `"pass":"sweep"`)
	racktest.Until(t, "the apply to end", func() bool {
		got, err := env.Client.GetApplyWithResponse(t.Context(), apply.ID, nil)
		return err == nil && got.JSON200.Status.Ended()
	})
	requireRaisedOnce(t, env, r, apply)

	database.Vanish()
	require.Equal(t, http.StatusServiceUnavailable, survivor.Get("/readyz").Status)
	signalled := time.Now()
	survivor.Stop()
	require.Less(t, time.Since(signalled), 30*time.Second)
}

func TestReadinessFollowsTheSweeper(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for several sweeps to time out")
	}
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings("RACKD_LEASE_TERM=1s"))
	psql, err := pgx.Connect(t.Context(), env.DatabaseURL)
	require.NoError(t, err)
	defer psql.Close(t.Context())
	_, err = psql.Exec(t.Context(), `BEGIN; LOCK TABLE applies IN EXCLUSIVE MODE`)
	require.NoError(t, err)

	racktest.Until(t, "readiness to fail", func() bool { return strings.Contains(env.Get("/readyz").Body, "abandoned applies") })
	require.NotContains(t, env.Get("/metrics").Body, "rackd_applies_live", "the alert on its absence fires")

	_, err = psql.Exec(t.Context(), `COMMIT`)
	require.NoError(t, err)
	racktest.Until(t, "readiness to return", func() bool { return env.Get("/readyz").Status == http.StatusOK })
}
