package bench

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/jobs"
	"github.com/rackd/rackd/internal/sandbox"
)

// timeFleet raises the racks at once, and returns how long it took from the first request to the last apply's end.
func (r *replica) timeFleet(clusters []*sandbox.Cluster) time.Duration {
	began := time.Now()
	applies := r.raiseAll(clusters)
	each(r.b, len(applies), connections, func(ctx context.Context, i int) error {
		err := r.succeeded(ctx, applies[i])
		return err
	})
	return time.Since(began)
}

// BenchmarkFleet raises one rack alone, and then a fleet, on one replica that starts with no
// credentials or connections for any of them.
func BenchmarkFleet(b *testing.B) {
	s := newSite(b)
	racks, join := size(1000, 100), size(60*time.Second, 10*time.Second)
	registrar := s.serve("api")
	fleet := s.addRacks(registrar, "rack", racks, inAccounts(0, racks/10))
	single := s.addRacks(registrar, "alone", 1, inAccounts(racks, 1))
	registrar.kill()

	r := s.serve("all")
	s.cloud.SetTiming(sandbox.Timing{Update: updateTime, Join: join})
	alone := r.timeFleet(single)
	together := r.timeFleet(fleet)
	peak := r.peakMegabytes()
	b.Logf("the replica used %s of CPU", seconds(r.cmd.ProcessState.UserTime()+r.cmd.ProcessState.SystemTime()))

	ratio := together.Seconds() / alone.Seconds()
	name := fmt.Sprintf("%d racks in %d accounts, joining after %.0f s", racks, racks/10, join.Seconds())
	report(figure{name, fmt.Sprintf("%s, %.2f x", seconds(together), ratio), "one rack: " + seconds(alone), "at most 1.15 x", ratio <= 1.15})
	report(figure{"  peak resident memory", fmt.Sprintf("%.0f MB", peak), "", "under 400 MB", peak < 400})
}

// BenchmarkPacing raises many racks of one account at once. Every apply must succeed.
func BenchmarkPacing(b *testing.B) {
	s := newSite(b)
	registrar := s.serve("api", "RACKD_AWS_CALLS_PER_SECOND=1000")
	crowd := s.addRacks(registrar, "rack", size(50, 8), nil)
	registrar.kill()
	r := s.serve("all")
	s.cloud.SetTiming(sandbox.Timing{Update: updateTime, Join: 10 * time.Second})

	var mu sync.Mutex
	var calls []time.Time
	s.cloud.AddHook(sandbox.Hook{Before: func(call sandbox.Call) {
		mu.Lock()
		defer mu.Unlock()
		if call.Service != sandbox.Kubernetes {
			calls = append(calls, time.Now())
		}
	}})
	took := r.timeFleet(crowd)
	r.kill()

	mu.Lock()
	defer mu.Unlock()
	// The pace allows a burst of one second's calls on top.
	const window = 10 * time.Second
	most, allowed := 0, cloud.DefaultCallsPerSecond*int((window+time.Second).Seconds())
	for i, first := range calls {
		n, _ := slices.BinarySearchFunc(calls[i:], first.Add(window), time.Time.Compare)
		most = max(most, n)
	}
	report(figure{fmt.Sprintf("%d racks in one account: most AWS calls in 10 s", len(crowd)),
		fmt.Sprintf("%d; all succeeded in %s", most, seconds(took)), "", fmt.Sprint("at most ", allowed), most <= allowed})
}

// BenchmarkUnreachable times raises before, while and after more clusters hang than there are
// workers. The healthy racks share their accounts with hanging ones.
func BenchmarkUnreachable(b *testing.B) {
	s := newSite(b)
	r := s.serve("all")
	const accounts = 30
	hanging := s.addRacks(r, "hanging", size(jobs.DefaultWorkers*3/2, 10), inAccounts(0, accounts))
	healthy := s.addRacks(r, "healthy", size(15, 3), inAccounts(0, accounts))
	s.cloud.SetTiming(sandbox.Timing{Update: updateTime, Join: 10 * time.Second})
	const gap = 330 * time.Millisecond
	baseline := r.timeRaises(healthy, 2, gap)

	for _, cluster := range hanging {
		cluster.Inject(sandbox.Fault{Kind: sandbox.Hang, Service: sandbox.Kubernetes})
	}
	stuck := r.raiseAll(hanging)
	// Long enough for the hanging calls to time out and be made again.
	measured := r.timeRaises(healthy, 3, size(2*time.Second, gap))

	s.cloud.ClearFaults()
	for _, id := range stuck {
		err := r.succeeded(b.Context(), id)
		require.NoError(b, err)
	}
	baseline = append(baseline, r.timeRaises(healthy, 4, gap)...)
	noLonger(fmt.Sprintf("A raise while %d clusters hang, against none", len(hanging)), measured, baseline)
}
