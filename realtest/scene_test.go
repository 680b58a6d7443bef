// Package realtest runs rackd against Kubernetes' own controllers and Karpenter's. Plain `go test`
// runs the main job, and -full runs every scenario.
package realtest

import (
	"cmp"
	"context"
	"flag"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/realcluster"
)

var full = flag.Bool("full", false, "run every scenario, not only the main job")

const (
	perZone      = "karpenter_system_node_min_count_per_az"
	poolsName    = "additional_karpenter_nodepools_config"
	overlaysName = "karpenter_node_overlays_config"
	batchPool    = `[{"name":"batch","dedicated":true,"consolidate_after":"Never"}]`
	noPools      = poolsName + "=[]"
	// newType replaces the system groups, and no node of Karpenter's.
	newType = "node_type=m6i.large"
	evict   = "create pods/eviction"
)

var timing = sandbox.Timing{Update: 200 * time.Millisecond, Join: time.Second}

// scene is rackd with one rack, whose cluster has real controllers.
type scene struct {
	*racktest.Session
	t       *testing.T
	env     *racktest.Env
	rack    *racktest.Rack
	cluster *realcluster.Cluster
}

// scenario is newScene, for a test that only -full runs.
func scenario(t *testing.T, spec sandbox.Spec, options ...racktest.Option) *scene {
	t.Helper()
	if !*full {
		t.Skip("make test-real runs this")
	}
	t.Parallel()
	return newScene(t, spec, options...)
}

// newScene returns once Karpenter has judged the rack's pools. When the test ends, it fails if a
// workload lost its last Ready pod without an apply having said so.
func newScene(t *testing.T, spec sandbox.Spec, options ...racktest.Option) *scene {
	t.Helper()
	values := rack.Values{"karpenter_consolidate_after": "Never"}
	maps.Copy(values, spec.Values)
	spec.Name, spec.Values, spec.InstanceType = "my-rack", values, cmp.Or(spec.InstanceType, "m5.large")
	env := racktest.New(t, append([]racktest.Option{
		racktest.WithSandbox(sandbox.Options{Timing: timing}), racktest.WithSettings("RACKD_POLL_INTERVAL=250ms"),
	}, options...)...)
	s := &scene{Session: env.Session, t: t, env: env, cluster: realcluster.Start(t, env.Cloud, spec)}
	if spec.Karpenter || spec.KarpenterInstalled {
		s.awaitReady(controller, min(2, len(s.cluster.Nodes(""))))
	}
	s.until("Karpenter to report every pool Ready", func() bool {
		return !slices.ContainsFunc(s.objects(rack.KindNodePool), func(pool rack.Object) bool { return !pool.Ready() })
	})
	s.rack = env.Register(racktest.Version, s.cluster.Cluster)
	t.Cleanup(s.checkOutages)
	return s
}

// run is a subtest on the same cluster.
func (s *scene) run(name string, test func(*testing.T, *scene)) bool {
	return s.t.Run(name, func(t *testing.T) {
		session := racktest.NewSession(t, s.env.URL, racktest.AdminToken)
		test(t, &scene{Session: session, t: t, env: s.env, rack: s.rack.Via(session), cluster: s.cluster})
	})
}

func (s *scene) checkOutages() {
	if len(s.cluster.Outages()) == 0 {
		return
	}
	// The test's context has ended by now.
	listed, err := s.Client.ListAppliesWithResponse(context.Background(), s.rack.Name(), nil)
	require.NoError(s.t, err)
	applies := listed.JSON200.Items
	for _, outage := range s.cluster.Outages() {
		// The newest that had started: Karpenter goes on replacing nodes after an apply has ended.
		at := slices.IndexFunc(applies, func(apply client.Apply) bool { return apply.StartedAt != nil && apply.StartedAt.Before(outage.At) })
		assert.True(s.t, at >= 0 && namesDown(applies[at].Warnings, outage.Workload),
			"%s lost its last Ready pod at %s, and the plan did not name it", outage.Workload, outage.At.Format(time.StampMilli))
	}
}

// namesDown reports whether the warnings say that the workload will lose all its Ready pods.
func namesDown(warnings []client.Finding, workload realcluster.Workload) bool {
	named := regexp.MustCompile(regexp.QuoteMeta(workload.String()) + `($|[^\w-])`)
	return slices.ContainsFunc(warnings, func(w client.Finding) bool { return w.Code == "workload_down" && named.MatchString(w.Message) })
}

// finding is the first of that code, which must be there.
func (s *scene) finding(findings []client.Finding, code string) client.Finding {
	s.t.Helper()
	at := slices.Index(racktest.Codes(findings), code)
	require.GreaterOrEqual(s.t, at, 0, "no %s among %+v", code, findings)
	return findings[at]
}

// blocked requires that the plan has that blocker, and that an apply meets it too, before any write.
func (s *scene) blocked(code string, params ...string) client.Finding {
	s.t.Helper()
	blocker := s.finding(s.rack.Plan(params...).Blockers, code)
	require.NotEmpty(s.t, blocker.Remedy)
	writes, values := s.rack.Writes(), s.rack.Params()
	failure := s.Expect(s.rack.SetConfirmed(params...), client.StatusRolledBack).Error
	require.EqualValues(s.t, rack.FailureBlocked, failure.Code, failure.Message)
	require.Contains(s.t, failure.Message, blocker.Message)
	require.Equal(s.t, writes, s.rack.Writes())
	require.Equal(s.t, values, s.rack.Params())
	return blocker
}

// slowBoots makes the instances launched from now on take that long to become nodes.
func (s *scene) slowBoots(join time.Duration) {
	s.env.Cloud.SetTiming(sandbox.Timing{Update: timing.Update, Join: join})
}

func (s *scene) until(what string, condition func() bool) {
	s.t.Helper()
	racktest.Until(s.t, what, condition)
}

// pauseAt holds back rackd's calls of that operation, from the first one that finds the condition
// true. wait returns once one is held.
func (s *scene) pauseAt(op string, condition func() bool) (wait, resume func()) {
	var held atomic.Bool
	resumed := make(chan struct{})
	remove := s.env.Cloud.AddHook(sandbox.Hook{Before: func(call sandbox.Call) {
		if call.Op == op && condition() {
			held.Store(true)
			<-resumed
		}
	}})
	resume = sync.OnceFunc(func() {
		remove()
		close(resumed)
	})
	s.t.Cleanup(resume)
	return func() { s.until("rackd to call "+op, held.Load) }, resume
}

// cancelMidDrain makes a change, and cancels it once a pod of the workload is Ready on another node.
func (s *scene) cancelMidDrain(workload realcluster.Workload, params ...string) {
	s.t.Helper()
	before := s.cluster.ReadyOn(workload)
	wait, resume := s.pauseAt(evict, func() bool {
		return slices.ContainsFunc(s.cluster.ReadyOn(workload), func(node string) bool { return !slices.Contains(before, node) })
	})
	apply := s.rack.SetConfirmed(params...)
	wait()
	s.Cancel(apply)
	resume()
	s.Expect(apply, client.StatusRolledBack)
}

func (s *scene) objects(kind rack.Kind) []rack.Object {
	s.t.Helper()
	objects, err := s.cluster.Kube.Objects(kind)
	require.NoError(s.t, err)
	return objects
}

func (s *scene) names(kind rack.Kind) (names []string) {
	s.t.Helper()
	for _, object := range s.objects(kind) {
		names = append(names, object.Name)
	}
	return names
}

func (s *scene) groupNames() (names []string) {
	for _, group := range s.cluster.Groups() {
		names = append(names, group.Name)
	}
	return names
}

// requireClean fails if a node is left closed to pods or to load balancers, or the rack has drifted.
func (s *scene) requireClean() {
	s.t.Helper()
	for _, node := range s.nodes("") {
		require.False(s.t, node.Spec.Unschedulable, "%s is cordoned", node.Name)
		require.NotContains(s.t, node.Labels, corev1.LabelNodeExcludeBalancers, node.Name)
		for _, taint := range node.Spec.Taints {
			require.False(s.t, strings.HasPrefix(taint.Key, "rackd/"), "%s has taint %s", node.Name, taint.Key)
		}
	}
	require.Empty(s.t, s.rack.Drift().Differences)
}

// requireDrainedFirst fails if a group was deleted with pods on it, or a running size was lowered.
func (s *scene) requireDrainedFirst() {
	s.t.Helper()
	for _, write := range s.rack.Writes("DeleteNodegroup") {
		require.Empty(s.t, write.Pods, "%s was deleted undrained", write.Target)
	}
	s.rack.RequireNeverLowered()
}
