package foresight

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/lru"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

// catalogue is a region's instance types as Karpenter sees them under one kind of node class,
// indexed by label. It is shared between requests and never changes. Types are in the same order in
// every catalogue of a region, so a selection from one holds in all.
type catalogue struct {
	types  []machine // cheapest first
	index  map[string]int
	region string
	slots  []slot
	labels map[string][]labelValue

	// capacity and allocatable hold an amount for each type.
	capacity, allocatable map[corev1.ResourceName][]amount
}

type machine struct {
	rack.InstanceType
	price   float64 // +Inf if unknown
	offered slotSet
}

// slot is a way to buy a type. With a type, it makes what Karpenter calls an offering.
type slot struct {
	zone         rack.Zone
	capacityType string
}

// slotSet has a bit for each of a catalogue's slots.
type slotSet uint64

const maxZones = 32 // each takes two bits of a slotSet

// labelValue is the types on which a label has one value, or is absent.
type labelValue struct {
	value *scheduling.Requirement
	types []int
}

// amount is a quantity in thousandths. A float cannot overflow on an absurd request.
type amount float64

func amountOf(q resource.Quantity) amount { return amount(math.Round(q.AsApproximateFloat64() * 1000)) }

var (
	// catalogues are keyed by the address of the list of types, which its source keeps for an hour.
	catalogues = lru.New(64)
	regionName = regexp.MustCompile(`^[a-z-]+-[0-9]+`)
)

// catalogueFor is nil if no types are known.
func catalogueFor(types []rack.InstanceType, class awsv1.EC2NodeClassSpec) *catalogue {
	if len(types) == 0 {
		return nil
	}
	// Disks differ from pool to pool and not from type to type, so they stay out of the catalogue.
	kind := awsv1.EC2NodeClassSpec{AMIFamily: new(karpenter.AMIFamily(class)), Kubelet: class.Kubelet, InstanceStorePolicy: class.InstanceStorePolicy}
	encoded, _ := json.Marshal(kind) // plain data
	key := struct {
		first *rack.InstanceType
		count int
		kind  string
	}{&types[0], len(types), string(encoded)}
	if cached, ok := catalogues.Get(key); ok {
		return cached.(*catalogue)
	}
	c := newCatalogue(types, kind)
	catalogues.Add(key, c)
	return c
}

func newCatalogue(types []rack.InstanceType, class awsv1.EC2NodeClassSpec) *catalogue {
	c := &catalogue{
		index: map[string]int{}, slots: slotsOf(types), labels: map[string][]labelValue{},
		capacity: map[corev1.ResourceName][]amount{}, allocatable: map[corev1.ResourceName][]amount{},
	}
	if len(c.slots) > 0 {
		c.region = regionName.FindString(c.slots[0].zone.Name)
	}
	for _, t := range types {
		m := machine{InstanceType: t, price: math.Inf(1)}
		if price, known := listPrice(t.Name); known {
			m.price = price
		}
		m.offered = c.slotsWhere(func(s slot) bool {
			return slices.Contains(t.Zones, s.zone) && slices.Contains(t.CapacityTypes, s.capacityType)
		})
		c.types = append(c.types, m)
	}
	slices.SortFunc(c.types, func(a, b machine) int { return cmp.Or(cmp.Compare(a.price, b.price), cmp.Compare(a.Name, b.Name)) })

	positions := map[[2]string]int{}
	for i, m := range c.types {
		c.index[m.Name] = i
		resolved := resolve(m.InstanceType, c.region, class)
		for key, value := range resolved.Requirements {
			if slotLabels[key] != nil {
				continue
			}
			id := [2]string{key, strings.Join(slices.Sorted(slices.Values(value.Values())), ",")}
			position, seen := positions[id]
			if !seen {
				position, positions[id] = len(c.labels[key]), len(c.labels[key])
				c.labels[key] = append(c.labels[key], labelValue{value: value})
			}
			c.labels[key][position].types = append(c.labels[key][position].types, i)
		}
		c.record(c.capacity, i, resolved.Capacity)
		c.record(c.allocatable, i, resolved.Allocatable())
	}
	return c
}

func (c *catalogue) record(columns map[corev1.ResourceName][]amount, i int, resources corev1.ResourceList) {
	for name, quantity := range resources {
		if columns[name] == nil {
			columns[name] = make([]amount, len(c.types))
		}
		columns[name][i] = amountOf(quantity)
	}
}

func slotsOf(types []rack.InstanceType) []slot {
	seen := map[rack.Zone]bool{}
	for _, t := range types {
		for _, zone := range t.Zones {
			seen[zone] = true
		}
	}
	// Availability zones have shorter names than local zones, and so come first.
	zones := slices.SortedFunc(maps.Keys(seen), func(a, b rack.Zone) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	var slots []slot
	for _, zone := range zones[:min(len(zones), maxZones)] {
		slots = append(slots, slot{zone, karpv1.CapacityTypeOnDemand}, slot{zone, karpv1.CapacityTypeSpot})
	}
	return slots
}

// slotLabels are the labels that depend on how a type is bought.
var slotLabels = map[string]func(slot) string{
	corev1.LabelTopologyZone:    func(s slot) string { return s.zone.Name },
	awsv1.LabelTopologyZoneID:   func(s slot) string { return s.zone.ID },
	karpv1.CapacityTypeLabelKey: func(s slot) string { return s.capacityType },
}

func (c *catalogue) slotsWhere(keep func(slot) bool) slotSet {
	var set slotSet
	for i, s := range c.slots {
		if keep(s) {
			set |= 1 << i
		}
	}
	return set
}

// selection is some types, each of which is offered in at least one of some slots.
type selection struct {
	types bitset
	slots slotSet
}

func (s selection) empty() bool { return s.types.empty() }

// offeredIn selects all that the zones offer, or the whole region if there are none.
func (c *catalogue) offeredIn(zones []string) selection {
	slots := c.slotsWhere(func(s slot) bool { return len(zones) == 0 || slices.Contains(zones, s.zone.Name) })
	return c.within(fullBitset(len(c.types)), slots)
}

func (c *catalogue) within(types bitset, slots slotSet) selection {
	return selection{types.filter(func(i int) bool { return c.types[i].offered&slots != 0 }), slots}
}

// narrow keeps what meets a requirement. A label that is not an instance type's keeps everything.
func (c *catalogue) narrow(s selection, r *scheduling.Requirement) selection {
	if label := slotLabels[r.Key]; label != nil {
		return c.within(s.types, s.slots&c.slotsWhere(func(s slot) bool { return r.Has(label(s)) }))
	}
	values, ok := c.labels[r.Key]
	if !ok {
		return s
	}
	matching := newBitset(len(c.types))
	for _, v := range values {
		if v.value.HasIntersection(r) || allowsAbsence(v.value) && allowsAbsence(r) {
			for _, i := range v.types {
				matching.add(i)
			}
		}
	}
	return selection{s.types.and(matching), s.slots}
}

func allowsAbsence(r *scheduling.Requirement) bool {
	operator := r.Operator()
	return operator == corev1.NodeSelectorOpNotIn || operator == corev1.NodeSelectorOpDoesNotExist
}

func (c *catalogue) narrowAll(s selection, requirements scheduling.Requirements) selection {
	for _, r := range requirements {
		s = c.narrow(s, r)
	}
	return s
}

// describes reports whether a label's value comes from the instance, and not from its pool.
func (c *catalogue) describes(key string) bool { return slotLabels[key] != nil || c.labels[key] != nil }

// values are those that a label takes within a selection, sorted.
func (c *catalogue) values(s selection, key string) []string {
	var values []string
	if label := slotLabels[key]; label != nil {
		var offered slotSet
		for i := range s.types.all() {
			offered |= c.types[i].offered
		}
		for i := range (bitset{uint64(offered & s.slots)}).all() {
			values = append(values, label(c.slots[i]))
		}
	}
	for _, v := range c.labels[key] {
		if slices.ContainsFunc(v.types, s.types.has) {
			values = append(values, v.value.Values()...)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// families are the instance families of some types.
func (c *catalogue) families(types bitset) []string {
	return c.values(selection{types: types}, awsv1.LabelInstanceFamily)
}

// fractionalGPUs are the types that have part of a GPU, which EC2 counts as none.
func (c *catalogue) fractionalGPUs(types bitset) bitset {
	return types.filter(func(i int) bool { return c.types[i].GPU != nil && c.types[i].GPU.Count == 0 })
}
