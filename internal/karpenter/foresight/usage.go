package foresight

import (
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
		var used amount
		for _, node := range nodes {
			used += amountOf(node.Capacity[name])
		}
		if name == "nodes" {
			used = amount(1000 * len(nodes))
		}
		limit := pool.Limits[name]
		use := LimitUse{Resource: string(name), Used: quantityText(name, used), Limit: limit.String(), Percent: 100}
		if limit.Sign() > 0 {
			use.Percent = int(100 * used / amountOf(limit))
		}
		uses = append(uses, use)
	}
	return uses
}

// quantityText gives sizes in Gi, the unit in which limits are usually written.
func quantityText(name corev1.ResourceName, a amount) string {
	if a > 0 && (name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage) {
		return strconv.FormatFloat(math.Round(float64(a)/1000/(1<<30)*10)/10, 'f', -1, 64) + "Gi"
	}
	return describeAmount(name, a)
}
