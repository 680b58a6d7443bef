package e2e

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
)

func TestAReplicaWithTwoConnectionsWorksThroughAQueue(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithoutServer())
	database, err := url.Parse(env.DatabaseURL)
	require.NoError(t, err)
	query := database.Query()
	query.Set("pool_max_conns", "2")
	database.RawQuery = query.Encode()
	env.Start("DATABASE_URL=" + database.String())
	r := env.AddRack(smallRack)

	for _, apply := range []client.Apply{r.Set(perZone(2)), r.Set(perZone(3))} {
		env.Expect(apply, client.StatusSucceeded)
	}
	require.Empty(t, r.Drift().Differences)
}
