package service

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestOnlyIdleRateBucketsAreEvicted(t *testing.T) {
	t.Parallel()
	limits, now := newRateLimits(1), time.Now()
	idle, busy := rack.Principal{ID: "1", Name: "ci"}, rack.Principal{ID: "2", Name: "ci"}
	require.NoError(t, limits.take(idle, now))
	now = now.Add(evictionPeriod)
	require.NoError(t, limits.take(busy, now))
	require.NoError(t, limits.take(busy, now))
	require.Len(t, limits.buckets, 2, "buckets go by id, not by name")

	require.Equal(t, rack.CodeRateLimited, rack.CodeOf(limits.take(busy, now.Add(time.Millisecond))))
	require.Equal(t, []string{busy.ID}, slices.Collect(maps.Keys(limits.buckets)))
}
