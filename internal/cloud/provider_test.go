package cloud_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

// BenchmarkFleetMemory reports the heap that each of 1,000 racks in 100 accounts takes: in the
// sandbox, and in a provider that has just observed it, with both ends of its sockets.
func BenchmarkFleetMemory(b *testing.B) {
	const racks = 1000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / 1024 / racks
	}
	empty := heap()
	s := sandboxtest.Start(b, sandbox.Options{})
	for i := range racks {
		sandboxtest.Cluster(b, s, sandbox.Spec{Name: fmt.Sprint("rack-", i), Account: fmt.Sprintf("%012d", i%100), Karpenter: true})
	}
	built := heap()
	provider := cloud.NewProvider(s.AWSConfig(), cloud.Options{CallsPerSecond: 1e6})
	for b.Loop() {
		for _, cluster := range s.Clusters() {
			_, err := cloud.Observe(b.Context(), provider.Connect(cluster.Access()), rack.Scope{Groups: true, Templates: true})
			require.NoError(b, err)
		}
	}
	b.ReportMetric(built-empty, "sandbox-KiB/rack")
	b.ReportMetric(heap()-built, "provider-KiB/rack")
	runtime.KeepAlive(provider)
}
