package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
)

func TestEveryReadWorksOnAReadOnlyDatabase(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(karpenterRack)
	applies := []client.Apply{r.Change(perZone(2))}
	rollout := env.Reaches(env.RollOut(client.RolloutRequest{Change: client.PlanRequest{Params: racktest.Values(perZone(2))}}), "succeeded: unchanged")
	proposal := r.Via(env.Person("author")).Propose(client.PlanRequest{Params: racktest.Values(perZone(4)), NotBefore: after(time.Hour)})

	db, err := pgx.Connect(t.Context(), env.DatabaseURL)
	require.NoError(t, err)
	defer db.Close(t.Context())
	_, err = db.Exec(t.Context(), "ALTER DATABASE "+pgx.Identifier{db.Config().Database}.Sanitize()+" SET default_transaction_read_only = on")
	require.NoError(t, err)
	// Only new sessions take the setting.
	_, err = db.Exec(t.Context(), `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`)
	require.NoError(t, err)
	inARow := 0
	racktest.Until(t, "the server to replace its connections", func() bool {
		if inARow++; env.Get(r.Path("")).Status != http.StatusOK {
			inARow = 0
		}
		return inARow > 50 // by now the pool checks each idle one before it is used
	})
	require.Equal(t, http.StatusServiceUnavailable, env.Do(http.MethodPatch, r.Path("/params"), `{"params":{"node_disk":"50"}}`).Status)

	for _, route := range readRoutes(t) {
		for _, path := range addressesOf(route, r, applies, proposal, rollout) {
			if resp := askAnyFrontEnd(env.Session, r, http.MethodGet, path, ""); path != "/readyz" {
				assert.Less(t, resp.Status, http.StatusInternalServerError, "%s: %.300s", path, resp.Body)
			}
		}
	}
	require.NotEmpty(t, r.Plan(perZone(3)).Steps)
}
