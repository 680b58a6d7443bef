package kubesim

import (
	"fmt"
	"maps"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

// The API is tested with the adapter in internal/cloud, against a real server too.

const delay = time.Second

var onPool = map[string]string{k8s.LabelNodePool: karpenter.WorkloadPool}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newRack has three tainted system nodes, the system workloads and Karpenter.
func newRack(t testing.TB) *Cluster {
	c := must(New(Options{Name: "demo", Delay: delay}))
	t.Cleanup(c.Close)
	for i := range 3 {
		taints := []k8s.Taint{{Key: "convox.io/system-node", Value: "true", Effect: "NoSchedule"}}
		require.NoError(t, c.PutNode(k8s.Node{Name: fmt.Sprint("system-", i), Ready: true, Taints: taints}))
	}
	require.NoError(t, c.InstallSystemWorkloads())
	require.NoError(t, c.InstallKarpenter(must(karpenter.Render("demo", rack.Settings{}))))
	return c
}

// inFakeTime gives the test a rack, and a function that lets every reaction run its course.
func inFakeTime(t *testing.T, test func(t *testing.T, c *Cluster, settle func())) {
	synctest.Test(t, func(t *testing.T) {
		c := newRack(t)
		test(t, c, func() { time.Sleep(time.Minute) })
		require.NoError(t, c.Err())
	})
}

func TestPodsStartAfterTheDelayAndThenNothingRuns(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *Cluster, _ func()) {
		notReady := func() (n int) {
			for _, pod := range must(c.Pods()) {
				if !pod.Ready {
					n++
				}
			}
			return n
		}
		require.Zero(t, notReady())
		require.NoError(t, c.PutNode(k8s.Node{Name: "new", Ready: true}))
		time.Sleep(delay - time.Millisecond)
		require.Equal(t, 2, notReady(), "one for each DaemonSet")
		time.Sleep(2 * time.Millisecond)
		require.Zero(t, notReady())
		require.False(t, c.alarm.Stop(), "no alarm is set")
	})
}

func TestACordonKeepsOffOnlyThePodsThatDoNotTolerateIt(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *Cluster, settle func()) {
		here := map[string]string{"place": "closed"}
		require.NoError(t, c.PutNode(k8s.Node{Name: "closed", Labels: here, Ready: true, Cordoned: true}))
		require.NoError(t, c.PutWorkload(Workload{Name: "web", Replicas: 1, NodeSelector: here}))
		require.NoError(t, c.PutWorkload(Workload{Name: "operator", Replicas: 1, NodeSelector: here, Tolerations: []k8s.Toleration{{Operator: "Exists"}}}))
		settle()
		require.False(t, must(c.Deployment("default", "web")).RolledOut)
		require.True(t, must(c.Deployment("default", "operator")).RolledOut)
	})
}

func TestPoolLaunchesWhatPendingPodsNeedUnlessItsLimitIsZero(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *Cluster, settle func()) {
		limit := func(cpu string) {
			require.NoError(t, c.EditObject(rack.KindNodePool, karpenter.WorkloadPool, func(o *rack.Object) { o.Spec["limits"] = map[string]any{"cpu": cpu} }))
		}
		c.SetPodsPerNode(2)
		limit("0")
		require.NoError(t, c.PutWorkload(Workload{Name: "web", Replicas: 5}))
		unfit := maps.Clone(onPool)
		unfit["gpu"] = "true"
		require.NoError(t, c.PutWorkload(Workload{Name: "unfit", Replicas: 1, NodeSelector: unfit}))
		settle()
		require.Len(t, must(c.Nodes()), 3)

		limit("100")
		settle()
		require.Len(t, must(c.Nodes()), 6)
		require.True(t, must(c.Deployment("default", "web")).RolledOut)
		require.False(t, must(c.Deployment("default", "unfit")).RolledOut)
	})
}

func TestStatusNeedsAWorkingController(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *Cluster, settle func()) {
		lagAfterEdit := func(weight int) int64 {
			require.NoError(t, c.EditObject(rack.KindNodePool, karpenter.WorkloadPool, func(o *rack.Object) { o.Spec["weight"] = weight }))
			settle()
			pool := must(c.Object(rack.KindNodePool, karpenter.WorkloadPool))
			return pool.Generation - pool.Conditions[0].Generation
		}
		remove := c.SetVerdict(rack.KindNodePool, karpenter.WorkloadPool, Verdict{Withhold: true})
		require.EqualValues(t, 1, lagAfterEdit(1))
		remove()
		require.Zero(t, lagAfterEdit(2))

		require.NoError(t, c.RemoveControllerToleration())
		require.Zero(t, lagAfterEdit(3), "the old pods stay while the new ones are Pending")
		require.False(t, must(c.Deployment(k8s.SystemNamespace, k8s.ControllerName)).RolledOut)
		require.NoError(t, c.RemoveController())
		require.EqualValues(t, 1, lagAfterEdit(4))
	})
}

func TestRestoredClusterCarriesOn(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *Cluster, settle func()) {
		require.NoError(t, c.PutWorkload(Workload{Name: "web", Replicas: 1, NodeSelector: onPool}))
		require.NoError(t, c.RemoveCRD(rack.KindNodeOverlay))
		saved := must(c.MarshalJSON())
		restored := must(New(Options{Delay: delay}))
		defer restored.Close()
		require.NoError(t, restored.Restore(saved))
		require.Error(t, restored.Restore([]byte(`{"objects":{"pods":[7]}}`)))
		settle()
		require.JSONEq(t, string(saved), string(must(restored.MarshalJSON())))

		require.NoError(t, restored.RemoveObject(rack.KindNodePool, karpenter.WorkloadPool))
		settle()
		require.Len(t, must(restored.Nodes()), 3)
		require.Len(t, restored.PoolDeletions()[0].Pods, 1)
	})
}

func TestBadScenesAreRefused(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *Cluster, settle func()) {
		require.ErrorContains(t, c.PutWorkload(Workload{Kind: "Job", Name: "x"}), `"Job" is not`)
		require.ErrorContains(t, c.RemoveWorkload(Workload{Kind: "Job", Name: "x"}), `"Job" is not`)
		require.ErrorContains(t, c.PutBudget(Budget{Name: "x"}), "MinAvailable")
		require.ErrorContains(t, c.EditObject(rack.KindNodePool, karpenter.WorkloadPool, func(o *rack.Object) { o.Spec["weight"] = 0 }), "spec.weight")
		_, err := c.AddPoolNodes("missing", 1)
		require.ErrorContains(t, err, `"missing" not found`)
		settle()
		c.Close()
		require.ErrorIs(t, c.PutNode(k8s.Node{Name: "late"}), errClosed)
	})
}

func BenchmarkIdleCluster(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	newRack(b) // reads the CRDs, once for the process
	before := heap()
	for b.Loop() {
		newRack(b)
	}
	b.ReportMetric((heap()-before)/float64(b.N)/1024, "KiB/cluster")
}
