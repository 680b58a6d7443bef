package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestHangingClustersDoNotUseUpTheWorkers(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings("RACKD_WORKERS=1"))
	healthy := env.AddRack(karpenterRack)
	var hanging []client.Apply
	for i := range 2 {
		r := env.AddRack(sandbox.Spec{Name: fmt.Sprint("hanging-", i), Karpenter: true})
		r.Inject(sandbox.Fault{Kind: sandbox.Hang, Service: sandbox.Kubernetes})
		hanging = append(hanging, r.Set(perZone(2)))
	}

	healthy.Change(perZone(2))

	// A run whose call has timed out leaves a warning, so these two are still in their first.
	for _, apply := range hanging {
		require.Empty(t, env.Story(apply))
	}
	env.Cloud.ClearFaults()
	for _, apply := range hanging {
		env.Expect(apply, client.StatusSucceeded)
	}
}
