package foresight

import (
	"cmp"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/rack"
)

// Pools reports what a cluster's pools, whoever owns them, could launch for its pods.
type Pools struct {
	fleet    *fleet
	supplies map[string]supply // empty if the instance types are not known
}

// NewPools reads the pools among the cluster's objects. A pool launches in the zones of its class's
// subnets, or in any zone of the region if those are not known.
func NewPools(cluster rack.Cluster) *Pools {
	p := &Pools{fleet: newFleet(Input{Objects: cluster.Objects, Cluster: cluster}), supplies: map[string]supply{}}
	p.fleet.findRunning()
	if p.fleet.types != nil {
		for _, pool := range p.fleet.pools {
			s := p.fleet.supplyOf(pool).withImagesOf(cluster.Objects)
			if class, _ := p.object(rack.KindNodeClass, ptr.Deref(pool.Template.Spec.NodeClassRef, karpv1.NodeClassReference{}).Name); len(class.Zones) > 0 {
				zones := scheduling.NewRequirement(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn)
				for _, zone := range class.Zones {
					zones.Insert(zone.Name)
				}
				s.selected = s.narrow(s.selected, zones)
			}
			p.supplies[pool.name] = s
		}
	}
	return p
}

func (p *Pools) object(kind rack.Kind, name string) (rack.Object, bool) {
	i := slices.IndexFunc(p.fleet.Objects, func(o rack.Object) bool { return o.Kind == kind && o.Name == name })
	if i < 0 {
		return rack.Object{}, false
	}
	return p.fleet.Objects[i], true
}

// Idle says why a pool launches no node for any pod, as in "is not Ready", or is empty. It is not
// certain if that may pass by itself.
func (p *Pools) Idle(name string) (why string, certain bool) {
	pool, found := p.object(rack.KindNodePool, name)
	class, _ := p.object(rack.KindNodeClass, pool.ClassName())
	switch ready, _ := pool.Condition("Ready"); {
	case !found:
		return "is not in the cluster", true
	case pool.Deleting:
		return "is being deleted", true
	case pool.Spec["replicas"] != nil:
		return "has a fixed number of nodes", true
	case LaunchProblem(pool, class, p.fleet.Cluster.InstanceTypes) != nil:
		return "has no image or subnet that suits its requirements", true
	case ready.Status == "True":
		return "", false
	default:
		return strings.TrimSuffix("is not Ready ("+cmp.Or(ready.Message, ready.Reason)+")", " ()"), ready.Status == "False"
	}
}

// Left is what remains of each of a pool's limits, in thousandths.
func (p *Pools) Left(name string) map[corev1.ResourceName]float64 {
	s, known := p.supplies[name]
	if !known {
		return nil
	}
	left := map[corev1.ResourceName]float64{}
	for limit, quantity := range s.pool.Limits {
		_, used := s.usage(limit, p.fleet.running[name])
		left[limit] = float64(max(0, amountOf(quantity)-used))
	}
	return left
}

// Offer is a pool's answer for one pod.
type Offer struct {
	// Matches means that the pool's labels can meet the pod's node selector and affinity.
	Matches bool
	Taint   string // one that the pod does not tolerate
	NoRoom  string // why the pool cannot launch a node for a pod that matches it and tolerates it
	Doubt   string // why it may not
	// Share is the least of each limit, in thousandths, that one pod takes among many like it.
	Share map[corev1.ResourceName]float64

	supply   supply
	selected selection
}

// Possible reports whether the pool may launch a node for the pod.
func (o Offer) Possible() bool { return o.Matches && o.Taint == "" && o.NoRoom == "" }

// Values are those that a label can take on the offered nodes. known is false if they cannot be listed.
func (o Offer) Values(key string) (values []string, known bool) {
	switch s := o.supply; {
	case s.catalogue == nil || o.selected.empty():
		return nil, false
	case s.describes(key):
		return s.values(o.selected, key), true
	case !s.pool.requirements.Has(key):
		return nil, !wellKnown(key)
	default:
		r := s.pool.requirements[key]
		return slices.Sorted(slices.Values(r.Values())), r.Operator() == corev1.NodeSelectorOpIn
	}
}

// Offer judges a pod as Place does, on a node that also runs DaemonSets with those requests. It
// does not ask whether the pool is Idle. If alone is set, no two such pods share a node.
func (p *Pools) Offer(name string, needs k8s.Needs, daemons corev1.ResourceList, alone bool) Offer {
	pool := p.fleet.pool(name)
	if pool == nil {
		return Offer{Matches: true, Doubt: "rackd cannot read its spec"}
	}
	var shaper document.Shaper
	w := workload{terms: readTerms(needs.NodeSpec(), "", &shaper), tolerations: needs.Tolerations, requests: podRequests(needs.Requests, daemons)}
	s, known := p.supplies[name]
	offer := Offer{Taint: Untolerated(pool.Template.Spec.Taints, needs.Tolerations), supply: s}
	if shaper.Err() != nil {
		offer.Matches, offer.Doubt = true, "rackd cannot read the pod's node affinity"
		return offer
	}
	// A capacity reservation adds offerings that rackd cannot see.
	byLabels := !known || s.selected.empty() || len(pool.class.CapacityReservationSelectorTerms) > 0
	offer.Matches = slices.ContainsFunc(w.terms, func(t term) bool {
		if t.impossible != "" {
			return false
		}
		if byLabels {
			return pool.requirements.IsCompatible(scheduling.NewRequirements(t.parsed...), scheduling.AllowUndefinedWellKnownLabels)
		}
		_, unmet := s.meet(t)
		return unmet == nil
	})
	if !offer.Possible() {
		return offer
	}
	if !known {
		offer.Doubt = "its instance types are not known"
		return offer
	}

	slots, ruledOut := p.fleet.fit(s, w)
	if memory := w.requests[corev1.ResourceMemory]; ruledOut != nil && !memory.IsZero() {
		// Karpenter learns from running nodes that a type has a little more memory than its estimate.
		w.requests[corev1.ResourceMemory] = *resource.NewQuantity(memory.Value()/20*19, resource.BinarySI)
		if slots, _ = p.fleet.fit(s, w); slots != nil {
			offer.Doubt = "its largest nodes have barely enough memory"
		}
	}
	switch {
	case slots != nil:
	case len(pool.class.CapacityReservationSelectorTerms) > 0:
		offer.Doubt = "rackd cannot see its capacity reservations"
		return offer
	default:
		offer.NoRoom = ruledOut.Message
		if ruledOut.Code == "insufficient_resources" && len(daemons) > 1 {
			offer.NoRoom += " That counts the DaemonSets of a node."
		}
		return offer
	}
	offer.selected.types = fullBitset(len(s.types)).filter(func(i int) bool {
		offer.selected.slots |= slots[i]
		return slots[i] != 0
	})
	offer.Share = s.shares(offer.selected.types, podRequests(needs.Requests), daemons, alone)
	return offer
}

// shares is, for each limit, what a pod takes of it on the type that such pods fill best.
func (s supply) shares(types bitset, requests, daemons corev1.ResourceList, alone bool) map[corev1.ResourceName]float64 {
	perNode := slices.Repeat([]float64{math.Inf(1)}, len(s.types))
	for name, request := range requests {
		allocatable, taken, wanted := s.amounts(s.allocatable, name), amountOf(daemons[name]), amountOf(request)
		for i := range types.all() {
			if perNode[i] = min(perNode[i], max(1, math.Floor(float64((allocatable[i]-taken)/wanted)))); alone {
				perNode[i] = 1
			}
		}
	}
	shares := map[corev1.ResourceName]float64{}
	for limit := range s.pool.Limits {
		each, _ := s.usage(limit, nil)
		least := math.Inf(1)
		for i := range types.all() {
			least = min(least, float64(each[i])/perNode[i])
		}
		shares[limit] = least
	}
	return shares
}
