package fit

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/foresight"
)

// node is one node of a node set in the simulation.
type node struct {
	set       *nodeSet
	host      string
	free      amounts
	emptiness float64 // the scheduler prefers the emptiest
}

// domain is the value of a topology label on one of the node set's nodes, or empty.
func (s *nodeSet) domain(key string, number int) string {
	switch {
	case key != corev1.LabelHostname:
		return s.Labels[key]
	case s.unknown == nil:
		return s.Name
	}
	return strconv.Itoa(s.id) + "/" + strconv.Itoa(number) // no live node has such a name
}

func (n *node) domain(key string) string {
	if key == corev1.LabelHostname {
		return n.host
	}
	return n.set.Labels[key]
}

// next is the node that the node set would start next.
func (s *nodeSet) next() *node {
	n := &node{set: s, host: s.domain(corev1.LabelHostname, s.started), free: slices.Clone(s.likely)}
	for _, r := range s.residents {
		n.take(r.requests)
	}
	n.take(make(amounts, len(n.free)))
	return n
}

func (j *judge) start(n *node) {
	n.set.started++
	j.nodes = append(j.nodes, n)
}

func (n *node) take(requests amounts) {
	n.free.subtract(requests)
	n.emptiness = n.free[cpu]/max(1, n.set.likely[cpu]) + n.free[memory]/max(1, n.set.likely[memory])
}

// attempt is one pod's search for a place.
type attempt struct {
	*class
	ceilings []int  // one for each rule
	zone     string // that of its volumes, if it has any
}

func (j *judge) attemptOf(pod *k8s.Pod, c *class) attempt {
	a := attempt{class: c}
	for _, r := range c.rules {
		a.ceilings = append(a.ceilings, r.ceiling())
	}
	if pod.Volume {
		a.zone = j.setOf[pod.Node].Labels[corev1.LabelTopologyZone]
	}
	return a
}

// sure reports whether the pod is known to be allowed on the node set.
func (a attempt) sure(s *nodeSet) bool { return a.allows(s) && a.matches[s.id] == yes && s.doubt == "" }

func (a attempt) inZone(s *nodeSet) bool {
	const key = corev1.LabelTopologyZone
	return a.zone == "" || s.Labels[key] == a.zone || s.unknown != nil && s.unknown(key)
}

// broken is a rule that keeps the pod off the node, or nil.
func (a attempt) broken(n *node) *rule {
	for i, r := range a.rules {
		if !r.admits(n.domain(r.key), a.ceilings[i]) {
			return r
		}
	}
	return nil
}

func (a attempt) fits(n *node) bool {
	return a.sure(n.set) && n.free.holds(a.requests) > 0 && a.inZone(n.set) && a.broken(n) == nil
}

// place puts the pod on the emptiest node that takes it, or else on a new one.
func (j *judge) place(pod *k8s.Pod, c *class) bool {
	a := j.attemptOf(pod, c)
	var best *node
	for _, n := range j.nodes {
		if n.set.wave == 0 && (best == nil || n.emptiness > best.emptiness) && a.fits(n) {
			best = n
		}
	}
	for _, s := range j.sets[len(j.Cluster.Nodes):] {
		if best != nil || s.started == s.count || !a.sure(s) {
			continue
		}
		if n := s.next(); a.fits(n) {
			best = n
			j.start(n)
		}
	}
	if best == nil {
		return slices.ContainsFunc(j.pools, func(p *pool) bool { return j.launch(pod, a, p) })
	}
	best.take(c.requests)
	for _, r := range j.counted[pod] {
		if r.covers(best.set) {
			r.count[best.domain(r.key)]++
		}
	}
	return true
}

// packingLoss allows for Karpenter's choosing the cheapest type, and not the one that pods fill best.
const packingLoss = 1.25

// launch gives the pod its share of a pool's new nodes.
func (j *judge) launch(pod *k8s.Pod, a attempt, p *pool) bool {
	offer := a.offer(p)
	if !offer.Possible() || offer.Doubt != "" || !p.affords(offer) {
		return false
	}
	if a.zone != "" {
		if zones, _ := offer.Values(corev1.LabelTopologyZone); !slices.Contains(zones, a.zone) {
			return false
		}
	}
	domains := map[string]string{corev1.LabelTopologyZone: a.zone}
	for i, r := range a.rules {
		if r.key == corev1.LabelHostname {
			continue
		}
		if values, _ := offer.Values(r.key); domains[r.key] == "" && len(values) > 0 {
			domains[r.key] = slices.MinFunc(values, func(a, b string) int { return cmp.Compare(r.count[a], r.count[b]) })
		}
		if !r.admits(domains[r.key], a.ceilings[i]) {
			return false
		}
	}
	for limit, share := range offer.Share {
		p.used[limit] += share
	}
	for _, r := range j.counted[pod] {
		r.count[domains[r.key]]++
	}
	return true
}

// affords reports whether one more pod is well within the limits. The offer has shown that the first one is.
func (p *pool) affords(offer *foresight.Offer) bool {
	for limit, share := range offer.Share {
		if used := p.used[limit]; used > 0 && (used+share)*packingLoss > p.left[limit] {
			return false
		}
	}
	return true
}

// explainDoubt says what kept the simulation from placing the pod.
func (j *judge) explainDoubt(pod *k8s.Pod, c *class) string {
	a := j.attemptOf(pod, c)
	for _, n := range j.nodes {
		if !a.sure(n.set) || n.free.holds(a.requests) == 0 {
			continue
		}
		if r := a.broken(n); r != nil && r.spread != nil && !r.domainsKey().byTaints {
			return "its " + r.name + ", which lacks nodeTaintsPolicy: Honor, may leave it no node"
		} else if r != nil {
			return "its " + r.name + " may leave it no node"
		}
		return "its volume may tie it to its zone, where no node may have room"
	}
	for _, s := range c.open {
		switch {
		case s.most.holds(c.requests) == 0:
		case s.doubt != "":
			return s.doubt
		case c.matches[s.id] == maybe:
			return "the labels of the new nodes of group " + s.Name + " are not known yet"
		case s.guessed:
			return "rackd cannot tell how much the nodes that remain can hold"
		}
	}
	for _, p := range j.openPools(c) {
		if offer := c.offer(p); offer.Doubt != "" {
			return offer.Doubt
		} else if !p.affords(offer) {
			return "pool " + p.name + " may reach its limits"
		}
	}
	return "the nodes that remain may not have room for it, depending on where other pods land"
}
