package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

// BenchmarkTrim times trims from the request until the client knows, and takes off what the cluster and AWS need.
func BenchmarkTrim(b *testing.B) {
	timing := sandbox.Timing{Controllers: 2300 * time.Millisecond, Lag: 1200 * time.Millisecond, Hook: 2600 * time.Millisecond}
	shapes := []struct {
		name           string
		zones, desired int
		balanced       bool
	}{
		{"one node", 1, 2, false},
		{"six nodes in three zones", 3, 3, false},
		{"one node behind a load balancer", 1, 2, true},
	}
	shapes = shapes[:size(3, 2)]
	s := newSite(b)
	r := s.serve("all")
	s.cloud.SetTiming(timing)
	clusters := s.addRacks(r, "rack", len(shapes)*size(5, 1), func(i int, spec *sandbox.Spec) {
		shape := shapes[i%len(shapes)]
		spec.Account, spec.Karpenter, spec.Zones, spec.Desired = account(i), false, shape.zones, shape.desired
	})
	for i, cluster := range clusters {
		for n := range 3 { // a pod of each on every node, so that no eviction waits for another
			require.NoError(b, cluster.Kube.PutWorkload(kubesim.Workload{Name: fmt.Sprint("app-", n), Replicas: len(cluster.Nodes(""))}))
		}
		if shapes[i%len(shapes)].balanced {
			require.NoError(b, cluster.Kube.AddLoadBalancer("router"))
		}
	}

	added := make([]time.Duration, len(clusters))
	each(b, len(clusters), len(clusters), func(ctx context.Context, i int) error {
		time.Sleep(time.Duration(i) * 330 * time.Millisecond)
		planned, err := r.PlanChangeWithResponse(ctx, clusters[i].Name(), client.PlanRequest{Trim: true})
		if err != nil {
			return err
		}
		began := time.Now()
		accepted, err := r.TrimRackWithResponse(ctx, clusters[i].Name(), nil, client.TrimRequest{Confirm: true})
		if err != nil {
			return err
		}
		err = r.succeeded(ctx, accepted.JSON202.ID)
		// Load balancers let go while the pods move, and each hook but the last runs during the next wave.
		waves, wave := planned.JSON200.Waves, timing.Controllers
		if shapes[i%len(shapes)].balanced {
			wave = steps.DefaultWaits.LoadBalancers
		}
		added[i] = (time.Since(began) - time.Duration(waves)*wave - max(timing.Hook, timing.Lag)) / time.Duration(waves)
		return err
	})
	for n, shape := range shapes {
		var samples []time.Duration
		for i := n; i < len(added); i += len(shapes) {
			samples = append(samples, added[i])
		}
		// Less than nothing would mean that the baseline is wrong.
		holds := slices.Max(samples) <= 3*time.Second && slices.Min(samples) >= 0
		report(figure{"What a trim of " + shape.name + " adds to each wave", spread(samples), "", "at most 3 s", holds})
	}
}
