package cloud_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
)

func TestAFetchOfInstanceTypesThatAReadBeginsHasFullPriority(t *testing.T) {
	inAccount(t, func(a *pacedAccount) {
		a.poll(eachItsOwn)
		ctx, err := a.Admit(a.Context(), cloud.Reader{ID: "one more", Preferred: true})
		require.NoError(a, err)

		began := time.Now()
		_, err = a.InstanceTypes(ctx)
		require.NoError(a, err)
		require.Zero(a, time.Since(began), "an apply may be waiting for the same fetch")
	})
}
