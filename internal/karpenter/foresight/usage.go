package foresight

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// PoolsScope is what PoolUsage has to see.
var PoolsScope = rack.Scope{Karpenter: true, Claims: true}

// PoolUse is what one pool runs.
type PoolUse struct {
	Name string
	// Ready is false too for a pool that is gone, and is listed only because its nodes remain.
	Ready      bool
	Nodes      int
	ReadyNodes int
	// ToReplace counts the nodes that Karpenter has found to be drifted, and has not removed yet.
	ToReplace int
	Limits    []LimitUse // by the name of the resource
}

// LimitUse is how much of one limit a pool's nodes take, by the capacity that they report, as Karpenter counts it.
type LimitUse struct {
	Resource string
	// Used and Limit are Kubernetes quantities, such as 12 or 28.4Gi.
	Used, Limit string
	// Percent is Used as a share of Limit. A limit of zero counts as used up.
	Percent int
}

// PoolUsage lists the cluster's pools by name, whoever owns them.
func PoolUsage(cluster rack.Cluster) []PoolUse {
	byName := map[string]*PoolUse{}
	named := func(name string) *PoolUse {
		if byName[name] == nil {
			byName[name] = &PoolUse{Name: name}
		}
		return byName[name]
	}
	for _, object := range cluster.Objects {
		if object.Kind == rack.KindNodePool {
			named(object.Name).Ready = object.Ready() && !object.Deleting
		}
	}
	for _, pool := range readPools(cluster.Objects) {
		named(pool.name).Limits = limitUses(pool, cluster.Nodes)
	}
	for _, node := range cluster.Nodes {
		if node.Pool() == "" {
			continue
		}
		use := named(node.Pool())
		if use.Nodes++; node.Ready {
			use.ReadyNodes++
		}
	}
	for _, claim := range cluster.Claims {
		if use := byName[claim.Pool]; use != nil && claim.Drifted {
			use.ToReplace++
		}
	}
	var all []PoolUse
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, *byName[name])
	}
	return all
}

func limitUses(pool *pool, nodes []k8s.Node) (uses []LimitUse) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node k8s.Node) bool { return node.Pool() != pool.name })
	for _, name := range slices.Sorted(maps.Keys(pool.Limits)) {
		limit, used := pool.Limits[name], usedBy(nodes, name, func(string) amount { return 0 })
		use := LimitUse{Resource: string(name), Used: quantityText(name, used), Limit: limit.String(), Percent: 100}
		if limit.Sign() > 0 {
			use.Percent = int(100 * used / amountOf(limit))
		}
		uses = append(uses, use)
	}
	return uses
}

// nodesLimit is the limit that counts nodes, of which each takes oneNode.
const (
	nodesLimit corev1.ResourceName = "nodes"
	oneNode    amount              = 1000
)

// usedBy is how much of a limit the nodes take. One that does not report the resource yet takes what is expected of its type.
func usedBy(nodes []k8s.Node, limit corev1.ResourceName, expected func(instanceType string) amount) (used amount) {
	if limit == nodesLimit {
		return oneNode * amount(len(nodes))
	}
	for _, node := range nodes {
		used += cmp.Or(amountOf(node.Capacity[limit]), expected(node.Labels[corev1.LabelInstanceTypeStable]))
	}
	return used
}

// usage is how much of a limit one node of each type takes, and how much the running nodes take.
func (s supply) usage(limit corev1.ResourceName, running []k8s.Node) (each []amount, used amount) {
	if each = s.amounts(s.capacity, limit); limit == nodesLimit {
		each = slices.Repeat([]amount{oneNode}, len(s.types))
	}
	return each, usedBy(running, limit, func(instanceType string) amount {
		if i, known := s.index[instanceType]; known {
			return each[i]
		}
		return 0
	})
}

// quantityText gives sizes in Gi, the unit in which limits are usually written.
func quantityText(name corev1.ResourceName, a amount) string {
	if a > 0 && (name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage) {
		return strconv.FormatFloat(math.Round(float64(a)/1000/(1<<30)*10)/10, 'f', -1, 64) + "Gi"
	}
	return describeAmount(name, a)
}
