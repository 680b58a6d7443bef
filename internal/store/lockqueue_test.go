package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/store/storetest"
)

func TestTheDriftChecksOfViewersDoNotCrowdOutAChange(t *testing.T) {
	t.Parallel()
	url := storetest.URL(t)
	s, ctx := storetest.Open(t, url), t.Context()
	r := storetest.AddRack(t, s, "prod", nil)
	holder := begin(t, outsider(t, url), `SELECT FROM racks FOR UPDATE`)
	checks := make(chan error, store.MaxWaiters+1)
	for range cap(checks) {
		go func() { checks <- s.RecordCheck(ctx, r, rack.DriftCheck{}, nil) }()
	}
	require.ErrorContains(t, <-checks, "too many requests are waiting")

	change := background(t, func() error { return lockRack(ctx, s, "prod") })
	require.Eventually(t, func() bool { return s.Pool().Stat().AcquiredConns() == 2 }, patience, tick, "the change waits beside the checks")
	require.NoError(t, holder.Commit(ctx))
	require.NoError(t, change())
}
