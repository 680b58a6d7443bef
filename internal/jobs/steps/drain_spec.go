package steps

import (
	"maps"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// Drain is the emptying of the nodes of some groups and pools, or of single nodes.
type Drain struct {
	Groups  []string `json:"groups,omitempty"`
	Pools   []string `json:"pools,omitempty"`
	Nodes   []string `json:"nodes,omitempty"`
	Percent int      `json:"percent,omitempty"`
	// AlreadyPending are the workloads that had Pending pods before the apply, as they stood then.
	// If the apply's new nodes have taken those pods, the drain does not wait for them to find others.
	AlreadyPending []Moving `json:"homeless,omitempty"`
	// LoadBalancers means that they may be sending traffic to the nodes.
	LoadBalancers bool `json:"load_balancers,omitempty"`
}

// DrainOf is the drain that the spec's step or its undo runs, or nil.
func DrainOf(spec Spec) *Drain {
	if drains, ok := spec.(interface{ drain() *Drain }); ok {
		return drains.drain()
	}
	return nil
}

// Holds reports whether the node is one of those to drain.
func (d Drain) Holds(node k8s.Node) bool {
	if slices.Contains(d.Nodes, node.Name) {
		return true
	}
	if pool := node.Pool(); pool != "" {
		return slices.Contains(d.Pools, pool)
	}
	return slices.Contains(d.Groups, node.Group())
}

// Waves puts the drain's nodes in the order of their turns. A wave stays
// within one zone, and takes at most the drain's share of each group or pool, rounded down but at least one node.
func (d Drain) Waves(nodes []k8s.Node) [][]k8s.Node { return d.wavesAfter(nodes, nil) }

func (d Drain) wavesAfter(nodes []k8s.Node, emptied []string) [][]k8s.Node {
	type source struct{ group, pool string }
	sizes, byZone := map[source]int{}, map[string][]k8s.Node{}
	for _, node := range nodes {
		sizes[source{node.Group(), node.Pool()}]++
		if d.Holds(node) && !slices.Contains(emptied, node.Name) {
			byZone[node.Zone()] = append(byZone[node.Zone()], node)
		}
	}
	var waves [][]k8s.Node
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

// Draining is the State of a kind that remembers only its drain. Other kinds that drain have the same field.
type Draining struct {
	Drain DrainState `json:"drain,omitzero"`
}

// DrainState is how far a drain has come.
type DrainState struct {
	// Cordoned names the nodes that the first release cordoned, which put no mark on them.
	Cordoned []string `json:"cordoned,omitempty"`

	Emptied []string `json:"emptied,omitempty"`
	Wave    []string `json:"wave,omitempty"`
	Moving  []Moving `json:"moving,omitempty"`  // the owners of the wave's pods
	Returns int      `json:"returns,omitempty"` // how often the last check has found pods on emptied nodes
	// Drained means that the last check found no pod to move.
	Drained bool `json:"drained,omitempty"`
	// Waiting is a digest of what the wave waited for at its last turn, and Held spaces out the
	// turns while that stays the same.
	Waiting uint32       `json:"waiting,omitempty"`
	Held    rack.Backoff `json:"held,omitzero"`
	// NodeSeen is when a node was last seen to be on its way.
	NodeSeen time.Time `json:"node_seen,omitzero"`
}

// Moving is a workload as it stood before a wave evicted pods of it. The wave is over when the
// workload is no worse off than that.
type Moving struct {
	Namespace   string    `json:"namespace"`
	Owner       k8s.Owner `json:"owner"`
	Ready       int       `json:"ready"`
	Unscheduled int       `json:"unscheduled,omitempty"`
	Evicted     int       `json:"evicted,omitempty"` // in this wave
	// Stranded names a replacement that has had no node since StrandedSince.
	Stranded      string    `json:"stranded,omitempty"`
	StrandedSince time.Time `json:"stranded_since,omitzero"`
}

func (m Moving) String() string { return m.Owner.Kind + " " + m.Namespace + "/" + m.Owner.Name }

// Owns reports whether the pod is one of the workload's.
func (m Moving) Owns(pod k8s.Pod) bool { return m.Namespace == pod.Namespace && m.Owner == pod.Owner }
