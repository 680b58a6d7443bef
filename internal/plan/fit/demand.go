package fit

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/foresight"
)

// match is whether a node set's labels meet a node selector and affinity.
type match uint8

const (
	no match = iota
	maybe
	yes
)

// filter is how each node set answers one node selector, node affinity and set of tolerations.
type filter struct {
	matches   []match
	tolerated []bool
	// open are the node sets that remain and that the pod may be allowed on.
	open    []*nodeSet
	domains map[domainsKey]map[string]bool
}

func (f *filter) allows(s *nodeSet) bool {
	return s.wave == 0 && f.matches[s.id] != no && f.tolerated[s.id]
}

// demand is what pods of any workload ask of a single node, so that each pool is asked about them once.
type demand struct {
	*filter
	requests amounts
	offers   map[offerKey]*foresight.Offer
}

type offerKey struct {
	pool  *pool
	alone bool
}

func (j *judge) demandOf(all k8s.Needs) *demand {
	needs := k8s.Needs{NodeSelector: all.NodeSelector, NodeAffinity: all.NodeAffinity, Tolerations: all.Tolerations}
	filterKey := keyOf(needs)
	if j.filters[filterKey] == nil {
		j.filters[filterKey] = j.newFilter(needs)
	}
	needs.Requests = all.Requests
	key := keyOf(needs)
	if j.demands[key] == nil {
		j.demands[key] = &demand{filter: j.filters[filterKey], requests: j.resources.requestedBy(needs), offers: map[offerKey]*foresight.Offer{}}
	}
	return j.demands[key]
}

func (j *judge) newFilter(needs k8s.Needs) *filter {
	f := &filter{matches: make([]match, len(j.sets)), tolerated: make([]bool, len(j.sets)), domains: map[domainsKey]map[string]bool{}}
	required := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: needs.NodeSpec()})
	for i, s := range j.sets {
		affinity, result := required, yes
		if known, reduced := withoutKeys(needs, s.unknown); reduced {
			affinity, result = nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: known.NodeSpec()}), maybe
		}
		if met, _ := affinity.Match(s.Node); met { // the scheduler too takes an error for no match
			f.matches[i] = result
		}
		if f.tolerated[i] = foresight.Untolerated(s.Spec.Taints, needs.Tolerations) == ""; f.allows(s) {
			f.open = append(f.open, s)
		}
	}
	return f
}

// withoutKeys drops the requirements on some labels, and reports whether there were any.
func withoutKeys(needs k8s.Needs, drop func(key string) bool) (rest k8s.Needs, reduced bool) {
	if drop == nil {
		return needs, false
	}
	rest = k8s.Needs{NodeSelector: maps.Clone(needs.NodeSelector), NodeAffinity: needs.NodeAffinity.DeepCopy()}
	maps.DeleteFunc(rest.NodeSelector, func(key, _ string) bool { return drop(key) })
	reduced = len(rest.NodeSelector) < len(needs.NodeSelector)
	if rest.NodeAffinity == nil {
		return rest, reduced
	}
	for i, term := range rest.NodeAffinity.NodeSelectorTerms {
		kept := slices.DeleteFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return drop(r.Key) })
		if len(kept) == len(term.MatchExpressions) {
			continue
		}
		if len(kept)+len(term.MatchFields) == 0 { // an empty term would match nothing
			return k8s.Needs{NodeSelector: rest.NodeSelector}, true
		}
		rest.NodeAffinity.NodeSelectorTerms[i].MatchExpressions, reduced = kept, true
	}
	return rest, reduced
}

// offer is the pool's answer, with its readiness counted in.
func (c *class) offer(p *pool) *foresight.Offer {
	key := offerKey{p, c.alone}
	if known := c.offers[key]; known != nil {
		return known
	}
	offer := p.Offer(p.name, c.needs, p.daemons, c.alone)
	if offer.NoRoom != "" && p.guessed {
		if offer = p.Offer(p.name, c.needs, nil, c.alone); offer.Possible() {
			offer.Doubt = "its nodes may have no room beside their DaemonSets"
		}
	}
	switch {
	case p.idle != "":
		offer.NoRoom = p.idle
	case offer.NoRoom != "":
		offer.NoRoom = "pool " + p.name + " can launch no node for it (" + strings.TrimSuffix(offer.NoRoom, ".") + ")"
	case offer.Doubt != "":
		offer.Doubt = "it needs pool " + p.name + ", and " + offer.Doubt
	default:
		offer.Doubt = p.doubt
	}
	c.offers[key] = &offer
	return &offer
}

// openPools are those that may launch a node for the pod.
func (j *judge) openPools(c *class) []*pool {
	return slices.DeleteFunc(slices.Clone(j.pools), func(p *pool) bool { return !c.offer(p).Possible() })
}
