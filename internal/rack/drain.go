package rack

import (
	"maps"
	"slices"
)

// Drain is the emptying of the nodes of some groups, or pools, or both.
type Drain struct {
	Groups []string `json:"groups,omitempty"`
	Pools  []string `json:"pools,omitempty"`
	// Pool is where the first release stored its one pool.
	Pool    string `json:"pool,omitempty"`
	Percent int    `json:"percent,omitempty"`
	// Homeless are the workloads that had Pending pods before the apply. An undo that takes their
	// new nodes away does not wait for them to find others.
	Homeless []Moving `json:"homeless,omitempty"`

	Cordoned []string `json:"cordoned,omitempty"` // by us, so that an undo frees no other node
	Emptied  []string `json:"emptied,omitempty"`
	Wave     []string `json:"wave,omitempty"`
	Moving   []Moving `json:"moving,omitempty"`  // the owners of the wave's pods
	Returns  int      `json:"returns,omitempty"` // how often the last look has found pods on emptied nodes
}

// Holds reports whether the node is one of those to drain.
func (d Drain) Holds(node Node) bool {
	if pool := node.Pool(); pool != "" {
		return pool == d.Pool || slices.Contains(d.Pools, pool)
	}
	return slices.Contains(d.Groups, node.Group())
}

// Waves puts the drain's nodes that are not emptied yet in the order of their turns. A wave stays
// within one zone, and takes at most the drain's share of each group or pool, rounded down but at least one node.
func (d Drain) Waves(nodes []Node) [][]Node {
	type source struct{ group, pool string }
	sizes, byZone := map[source]int{}, map[string][]Node{}
	for _, node := range nodes {
		if !d.Holds(node) {
			continue
		}
		sizes[source{node.Group(), node.Pool()}]++
		if !slices.Contains(d.Emptied, node.Name) {
			byZone[node.Zone()] = append(byZone[node.Zone()], node)
		}
	}
	var waves [][]Node
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		first, taken := len(waves), map[source]int{}
		for _, node := range byZone[zone] {
			from := source{node.Group(), node.Pool()}
			wave := first + taken[from]/max(1, sizes[from]*d.Percent/100)
			taken[from]++
			if wave == len(waves) {
				waves = append(waves, nil)
			}
			waves[wave] = append(waves[wave], node)
		}
	}
	return waves
}

// Moving is a workload as it stood before a wave evicted pods of it. The wave is over when the
// workload is no worse off than that.
type Moving struct {
	Namespace   string `json:"namespace"`
	Owner       Owner  `json:"owner"`
	Ready       int    `json:"ready"`
	Unscheduled int    `json:"unscheduled,omitempty"`
	Evicted     int    `json:"evicted,omitempty"` // in this wave
}

// Owns reports whether the pod is one of the workload's.
func (m Moving) Owns(pod Pod) bool { return m.Namespace == pod.Namespace && m.Owner == pod.Owner }
