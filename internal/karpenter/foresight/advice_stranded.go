package foresight

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// strandedFindings are the workloads that run in one of the rack's pools now, and for which no pool could launch a node.
func (f *fleet) strandedFindings() (findings []finding) {
	if !f.Scope.Workloads || f.types == nil || len(f.pools) == 0 {
		return nil
	}
	pools := &Pools{fleet: f, supplies: map[string]supply{}}
	for _, p := range f.pools {
		pools.supplies[p.name] = f.supplyOf(p)
	}
	poolOfNode := map[string]string{}
	for _, node := range f.Cluster.Nodes {
		poolOfNode[node.Name] = node.Pool()
	}
	type cause struct{ pool, why string }
	stranded, seen := map[cause][]string{}, map[string]bool{}
	var foreign *Pools
	for _, pod := range f.Cluster.Pods {
		home := poolOfNode[pod.Node]
		// A pool that matches nothing has a finding of its own.
		if s, ours := pools.supplies[home]; !ours || s.selected.empty() || !pod.Evictable() || pod.Owner == (k8s.Owner{}) || seen[pod.Workload()] {
			continue
		}
		seen[pod.Workload()] = true
		offer := pools.Offer(home, pod.Needs, nil, false)
		if offer.Possible() || pools.launchFor(pod, func(*pool) bool { return true }) {
			continue
		}
		if foreign == nil {
			foreign = NewPools(f.Cluster)
		}
		if !foreign.launchFor(pod, func(p *pool) bool {
			live, _ := foreign.object(rack.KindNodePool, p.name)
			return f.pool(p.name) == nil && !live.Ours()
		}) {
			at := cause{home, offer.obstacle()}
			stranded[at] = append(stranded[at], pod.Workload())
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(stranded), func(a, b cause) int { return cmp.Or(strings.Compare(a.pool, b.pool), strings.Compare(a.why, b.why)) }) {
		findings = append(findings, newFinding("pods_stranded", f.pool(at.pool).id(),
			"No pool could launch a node for %s, now in pool %s, whose %s. New pods would stay Pending, and Karpenter does not replace a node whose pods have nowhere to go.",
			list(sortedSet(stranded[at]), "or"), at.pool, at.why).about(at.why).reaching(len(stranded[at])).
			withFix("Change those workloads first, or make the change in an additional pool.", nil))
	}
	return findings
}

func (p *Pools) launchFor(pod k8s.Pod, among func(*pool) bool) bool {
	return slices.ContainsFunc(p.fleet.pools, func(candidate *pool) bool {
		return among(candidate) && p.Offer(candidate.name, pod.Needs, nil, false).Possible()
	})
}

// obstacle continues "the pool, whose".
func (o Offer) obstacle() string {
	switch {
	case o.Taint != "":
		return "taint " + o.Taint + " is not tolerated"
	case !o.Matches:
		return "labels and requirements do not meet the node selector or affinity"
	}
	return "nodes or limits are too small for the requests"
}
