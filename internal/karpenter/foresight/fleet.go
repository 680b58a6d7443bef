package foresight

import (
	"maps"
	"math"
	"slices"
	"sync"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/apis/v1alpha1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/rack"
)

// fleet is an Input decoded, and matched against the region's instance types if they are known.
type fleet struct {
	Input
	pools    []*pool
	overlays []*overlay
	types    *catalogue // under the default node class; nil if unknown

	overrides    map[string]document.Map // by pool: karpenter_config, or its entry; read only
	weeks        []*timeline             // of the reference year, made as they are needed
	running      map[string][]k8s.Node   // by pool, for placement
	queueRemoved bool                    // the controller's queue goes with the change under review
}

type overlay struct {
	v1alpha1.NodeOverlaySpec
	name         string
	written      []written
	requirements scheduling.Requirements

	pools    bitset    // the fleet's pools whose labels it accepts
	selected selection // only if instance types are known
	lostTo   *overlay  // Karpenter drops it for conflicting with this one
}

func (o *overlay) id() string { return rack.Object{Kind: rack.KindNodeOverlay, Name: o.name}.ID() }

func (o *overlay) weight() int32 { return ptr.Deref(o.Weight, 0) }

// priceChange is the overlay's price or its adjustment, or empty.
func (o *overlay) priceChange() string { return ptr.Deref(o.Price, ptr.Deref(o.PriceAdjustment, "")) }

func newFleet(in Input) *fleet {
	f := &fleet{
		Input: in, pools: readPools(in.Objects), overlays: readOverlays(in.Objects),
		types: catalogueFor(in.Cluster.InstanceTypes, awsv1.EC2NodeClassSpec{}),
	}
	f.readOverrides()
	for i, o := range f.overlays {
		o.pools = fullBitset(len(f.pools)).filter(func(p int) bool { return o.accepts(f.pools[p]) })
		if f.types != nil {
			o.selected = f.types.narrowAll(f.types.offeredIn(in.Zones), o.requirements)
		}
		for _, earlier := range f.overlays[:i] {
			if earlier.lostTo == nil && f.conflict(earlier, o) != "" {
				o.lostTo = earlier
				break
			}
		}
	}
	return f
}

// accepts judges the overlay's requirements on labels that come from the pool.
func (o *overlay) accepts(p *pool) bool {
	for key, r := range o.requirements {
		if label, set := p.labels[key]; set {
			if !label.HasIntersection(r) {
				return false
			}
		} else if !wellKnown(key) && !allowsAbsence(r) {
			return false
		}
	}
	return true
}

// conflict names what two overlays of equal weight both set on one offering or type, or is empty.
// It is judged over every type, whether or not a pool's requirements admit it.
func (f *fleet) conflict(a, b *overlay) string {
	if a.weight() != b.weight() || !a.pools.overlaps(b.pools) {
		return ""
	}
	var sameType, sameOffering bool
	if f.types == nil {
		sameType = describeRequirements(a.written) == describeRequirements(b.written)
		sameOffering = sameType
	} else if sameType = a.selected.types.overlaps(b.selected.types); sameType {
		sameOffering = !f.types.within(a.selected.types.and(b.selected.types), a.selected.slots&b.selected.slots).empty()
	}
	if sameOffering && a.priceChange() != "" && b.priceChange() != "" {
		return "the price"
	}
	if sameType {
		for _, name := range slices.Sorted(maps.Keys(a.Capacity)) {
			if _, both := b.Capacity[name]; both {
				return string(name)
			}
		}
	}
	return ""
}

// supply is what one pool can launch.
type supply struct {
	*catalogue
	pool     *pool
	selected selection
	overlays []*overlay    // those in force on the pool, the winner first
	disk     func() amount // the allocatable ephemeral storage of its EBS disk
}

// supplyOf needs the instance types to be known.
func (f *fleet) supplyOf(p *pool) supply {
	s := supply{catalogue: catalogueFor(f.Cluster.InstanceTypes, p.class), pool: p}
	s.selected = s.narrowAll(s.offeredIn(f.Zones), p.requirements)
	s.disk = sync.OnceValue(func() amount {
		sample := s.types[0].InstanceType
		sample.LocalNVMeGB = 0
		return amountOf(resolve(sample, s.region, p.class).Allocatable()[corev1.ResourceEphemeralStorage])
	})
	position := slices.Index(f.pools, p)
	for _, o := range f.overlays {
		if o.lostTo == nil && o.pools.has(position) {
			s.overlays = append(s.overlays, o)
		}
	}
	return s
}

// amounts is how much of a resource each type has, by the catalogue's capacity or allocatable
// columns and the overlays. The result may be shared.
func (s supply) amounts(columns map[corev1.ResourceName][]amount, name corev1.ResourceName) []amount {
	advertises := func(o *overlay) bool { _, ok := o.Capacity[name]; return ok }
	if columns[name] != nil && name != corev1.ResourceEphemeralStorage && !slices.ContainsFunc(s.overlays, advertises) {
		return columns[name]
	}
	amounts := make([]amount, len(s.types))
	copy(amounts, columns[name])
	if name == corev1.ResourceEphemeralStorage {
		disk := s.disk()
		for i := range s.types {
			if s.pool.class.InstanceStorePolicy == nil || s.types[i].LocalNVMeGB == 0 {
				amounts[i] = disk
			}
		}
	}
	for _, o := range slices.Backward(s.overlays) {
		if quantity, ok := o.Capacity[name]; ok {
			advertised := amountOf(quantity)
			for i := range o.selected.types.all() {
				amounts[i] = advertised
			}
		}
	}
	return amounts
}

// price is the lowest at which Karpenter sees a type in some slots, and the overlays that alter the
// type there. The first overlay to price an offering wins; adjustments do not stack.
func (s supply) price(i int, slots slotSet) (price float64, overlays []string) {
	price, unpriced := math.Inf(1), slots
	for _, o := range s.overlays {
		if !o.selected.types.has(i) {
			continue
		}
		prices := o.priceChange() != "" && o.selected.slots&unpriced != 0
		if prices {
			unpriced &^= o.selected.slots
			if o.Price != nil || !math.IsInf(s.types[i].price, 1) {
				price = min(price, cloudprovider.AdjustedPrice(s.types[i].price, o.priceChange()))
			}
		}
		if prices || len(o.Capacity) > 0 {
			overlays = append(overlays, o.name)
		}
	}
	if unpriced != 0 {
		price = min(price, s.types[i].price)
	}
	return price, overlays
}

// tooFewValues is a requirement whose minValues a selection does not reach, and what it does reach. As Karpenter
// does, it counts all the values that the selected types have, so a label of the pool's own has none.
func (s supply) tooFewValues(selected selection) (r written, found int, short bool) {
	selected.slots = s.offeredIn(nil).slots
	for _, r := range s.pool.Template.Spec.Requirements {
		if key := newRequirement(r).Key; r.MinValues != nil {
			found := len(s.values(selected, key))
			if key == karpv1.CapacityTypeLabelKey && len(s.pool.class.CapacityReservationSelectorTerms) > 0 {
				found++
			}
			if found < *r.MinValues {
				return r, found, true
			}
		}
	}
	return written{}, 0, false
}
