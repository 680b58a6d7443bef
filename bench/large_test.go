package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

// kubeCalls is how many calls the clusters' Kubernetes APIs have had.
func (s *site) kubeCalls() (total int) {
	for call, n := range s.cloud.Calls() {
		if strings.HasPrefix(call, sandbox.Kubernetes+":") {
			total += n
		}
	}
	return total
}

// BenchmarkPoll measures what a raise reads from Kubernetes while it waits for its nodes.
func BenchmarkPoll(b *testing.B) {
	s := newSite(b)
	r := s.serve("all", "RACKD_DRIFT_INTERVAL=0")
	perPoll := func(otherNodes int) float64 {
		cluster := s.addRacks(r, fmt.Sprint("beside-", otherNodes), 1, nil)[0]
		for i := range otherNodes {
			require.NoError(b, cluster.Kube.PutNode(k8s.Node{Name: fmt.Sprint("other-", i), Ready: true}))
		}
		release := cluster.HoldJoins()
		id, err := r.raise(b.Context(), cluster.Name(), 2)
		require.NoError(b, err)
		until(b, "the updates", func() bool { return len(cluster.Writes("UpdateNodegroupConfig")) == 3 })
		const polls = 10
		before := cluster.KubeBytes()
		time.Sleep(polls * time.Second)
		read := cluster.KubeBytes() - before
		release()
		require.NoError(b, r.succeeded(b.Context(), id))
		return float64(read) / polls
	}
	few, many := perPoll(30), perPoll(1000)
	report(figure{"Bytes read for each poll, beside 1,000 nodes", fmt.Sprintf("%.0f, %.2f x", many, many/few), fmt.Sprintf("beside 30: %.0f", few),
		"within 1.2 x", many <= 1.2*few && few <= 1.2*many})
}

// BenchmarkHeld counts the calls of a drain of 90 nodes whose every pod is held by a budget. Each wave is a whole zone.
func BenchmarkHeld(b *testing.B) {
	s := newSite(b)
	r := s.serve("all", "RACKD_DRIFT_INTERVAL=0")
	cluster := s.addRacks(r, "rack", 1, func(_ int, spec *sandbox.Spec) {
		spec.Karpenter, spec.Desired, spec.InstanceType = false, 30, "m5.large"
	})[0]
	for i := range 30 {
		namespace, name := fmt.Sprint("app-", i%10), fmt.Sprint("web-", i)
		require.NoError(b, cluster.Kube.PutWorkload(kubesim.Workload{Namespace: namespace, Name: name, Replicas: 21}))
		require.NoError(b, cluster.Kube.PutBudget(kubesim.Budget{Namespace: namespace, Name: name, MaxUnavailable: "0"}))
	}
	accepted, err := r.SetParamsWithResponse(b.Context(), cluster.Name(), nil, client.SetParamsRequest{
		Params: client.TypedValues{"node_disk": 40, "node_max_unavailable_percentage": 100}, Confirm: true,
	})
	require.NoError(b, err)
	until(b, "an eviction", func() bool {
		apply, err := r.GetApplyWithResponse(b.Context(), accepted.JSON202.ID, nil)
		require.NoError(b, err)
		require.Nil(b, apply.JSON200.Error)
		return len(cluster.Writes("create pods/eviction")) > 0
	})

	window, before := size(time.Minute, 10*time.Second), s.kubeCalls()
	time.Sleep(window)
	rate := float64(s.kubeCalls()-before) / window.Seconds()
	report(figure{"Kubernetes calls while budgets hold a drain of 90 nodes", fmt.Sprintf("%.1f a second", rate), "", "at most 5", rate <= 5})
}

// BenchmarkPlan plans the replacement of every node of a large cluster, and of one a tenth of its size.
func BenchmarkPlan(b *testing.B) {
	s := newSite(b)
	measure := func(nodes int) (took []time.Duration, megabytes float64) {
		r := s.serve("api")
		cluster := s.addRacks(r, fmt.Sprint("of-", nodes), 1, func(_ int, spec *sandbox.Spec) { spec.Karpenter, spec.InstanceType = false, "m5.xlarge" })[0]
		for i, group := range cluster.Groups() {
			require.NoError(b, cluster.Edit(group.Name, rack.GroupUpdate{Desired: new((nodes + i) / 3), Max: new(400)}))
		}
		const replicas, podsOnANode = 100, 20
		for i := range nodes * podsOnANode / replicas {
			require.NoError(b, cluster.Kube.PutWorkload(kubesim.Workload{Namespace: fmt.Sprint("app-", i/4), Name: fmt.Sprint("web-", i), Replicas: replicas}))
		}
		for round := range 6 {
			began := time.Now()
			plan, err := r.PlanChangeWithResponse(b.Context(), cluster.Name(), client.PlanRequest{Params: client.TypedValues{"node_disk": 40}})
			require.NoError(b, err)
			require.Equal(b, nodes, plan.JSON200.NodesReplaced)
			require.Empty(b, plan.JSON200.Blockers)
			if round > 0 { // the first fetches the instance types
				took = append(took, time.Since(began))
			}
		}
		return took, r.peakMegabytes()
	}
	nodes := size(1000, 200)
	small, _ := measure(nodes / 10)
	large, peak := measure(nodes)
	ratio := median(large).Seconds() / median(small).Seconds()
	report(figure{fmt.Sprintf("A plan that replaces %d nodes with %d pods", nodes, nodes*20), fmt.Sprintf("%s, %.1f x", spread(large), ratio),
		"a tenth: " + spread(small), "at most 12 x", ratio <= 12})
	report(figure{"  peak resident memory", fmt.Sprintf("%.0f MB", peak), "", "under 300 MB", peak < 300})
}
