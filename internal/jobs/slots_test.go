package jobs

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestARunHoldsItsSlotUntilItEndsOrBecomesSlow(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		one, began := make(slots, 1), time.Now()
		releaseSlow, ok := one.acquire(t.Context(), time.Hour)
		require.True(t, ok)
		_, ok = one.acquire(t.Context(), slowAfter/2)
		require.False(t, ok)

		release, ok := one.acquire(t.Context(), time.Hour)
		require.True(t, ok)
		require.Equal(t, slowAfter, time.Since(began))

		releaseSlow()
		require.Len(t, one, 1, "a slow run that ends does not free another run's slot")
		release()
		require.Empty(t, one)
	})
}
