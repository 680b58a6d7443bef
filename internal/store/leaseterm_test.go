package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/postgres/pgtest"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestClaimsRenewalsAndTakeoversLastOneLeaseTerm(t *testing.T) {
	t.Parallel()
	s := storetest.Open(t, pgtest.URL(t), store.WithLeaseTerm(time.Hour))
	storetest.AddRack(t, s, "prod", nil)
	const heldForAnHour = `applies WHERE lease_until - now() BETWEEN '50 minutes' AND '1 hour'`

	lease := storetest.Claim(t, s, start(t, s, "prod", nil).ID)
	require.Equal(t, 1, count(t, s, heldForAnHour), "claim")

	exec(t, s, expireLeases)
	require.NoError(t, lease.Renew(t.Context()))
	require.Equal(t, 1, count(t, s, heldForAnHour), "renewal")

	exec(t, s, expireLeases+`; UPDATE river_job SET state = 'running', attempted_at = now() - interval '1 minute'`)
	require.Zero(t, sweep(t, s), "a job that was just fetched has one term in which to claim")
	exec(t, s, `DELETE FROM river_job`)
	require.Equal(t, 1, sweep(t, s))
	require.Equal(t, 1, count(t, s, heldForAnHour), "takeover")
}
