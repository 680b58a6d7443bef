package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/store/storetest"
)

func TestTheChecksOfACrowdedAccountAreSpacedOut(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	exec(t, s, `INSERT INTO racks (name, cluster_arn, region, cluster, role_arn, external_id, first_version, version, params, revision, max_node_increase, check_enqueued_at)
		SELECT n, n, 'us-east-2', '', 'arn:aws:iam::' || (n > 4000) || ':role/rackd', '', '3.25.7', '3.25.7', '{}', 1, 50, now() - interval '1 day'
		FROM generate_series(1, 4500) n`)

	require.NoError(t, s.ScheduleDriftChecks(t.Context(), 10*time.Minute, 1))

	// These are the checks of one minute.
	require.InDelta(t, 4000/80, count(t, s, "river_job WHERE (args->>'rack_id')::int <= 4000"), 3, "every 80 minutes, which is under one a second")
	require.InDelta(t, 500/10, count(t, s, "river_job WHERE (args->>'rack_id')::int > 4000"), 3, "the other account keeps the interval")
}
