package foresight

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// Place tells which pools and instance types could run the pod in a YAML or JSON document, and what
// rules out each of the other pools.
func Place(in Input, document string) (rack.Placement, error) {
	w, err := readWorkload(document)
	if err != nil {
		return rack.Placement{}, err
	}
	f := newFleet(in)
	if f.types == nil && len(f.pools) > 0 {
		return rack.Placement{}, rack.Errorf(rack.CodeCloudError, "EC2 listed no instance types for the rack's region")
	}
	if !params.KarpenterEnabled.Of(in.Values) {
		w.warn("karpenter_off", "Set karpenter_enabled=true.", "Karpenter is off on this rack, so no pool launches nodes yet.")
	}
	w.requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)

	placement := rack.Placement{Workload: w.name}
	var simulated []string
	for _, p := range slices.SortedFunc(slices.Values(f.pools), byWeight) {
		s := f.supplyOf(p)
		slots, ruledOut := f.fit(s, w)
		answer := rack.PoolPlacement{Pool: p.name, RuledOutBy: ruledOut}
		if ruledOut == nil {
			answer.InstanceTypes = s.candidates(slots)
			simulated = append(simulated, s.simulated(w.requests, slots)...)
		} else {
			ruledOut.Resource = p.id()
		}
		placement.Pools = append(placement.Pools, answer)
	}
	if slices.Sort(simulated); len(simulated) > 0 {
		w.warn("simulated_capacity", "Run the device plugin that provides it on those nodes.",
			"Some candidates have %s only by an overlay, which changes Karpenter's simulation and not the node.", list(slices.Compact(simulated), "and"))
	}
	placement.Warnings = w.warnings
	for _, conflict := range f.overlayConflicts() {
		placement.Warnings = append(placement.Warnings, conflict.Finding)
	}
	return placement, nil
}

func exclusion(code, remedy, format string, args ...any) *rack.Finding {
	return &rack.Finding{Code: code, Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

// fit gives, for each type, the slots in which the pool could launch it for the pod; or why none.
func (f *fleet) fit(s supply, w workload) ([]slotSet, *rack.Finding) {
	for _, taint := range s.pool.Template.Spec.Taints {
		// Karpenter overlooks PreferNoSchedule when nothing else will do.
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && (scheduling.Taints{taint}).Tolerates(w.tolerations) != nil {
			return nil, exclusion("taint_not_tolerated", "Add a toleration for it to the pod.", "The pod does not tolerate the taint %s.", taint.ToString())
		}
	}
	if s.selected.empty() {
		return nil, new(f.poolMatchesNothing(s.pool, s.catalogue, f.Zones).Finding)
	}
	slots := make([]slotSet, len(s.types))
	var first, furthest *rack.Finding
	fits := false
	for _, t := range w.terms {
		selected, ruledOut := s.meet(t)
		if ruledOut != nil {
			first = cmp.Or(first, ruledOut)
			continue
		}
		if selected, ruledOut = f.hold(s, selected, w.requests); ruledOut != nil {
			furthest = cmp.Or(furthest, ruledOut)
			continue
		}
		fits = true
		for i := range selected.types.all() {
			slots[i] |= selected.slots & s.types[i].offered
		}
	}
	if !fits {
		return nil, cmp.Or(furthest, first)
	}
	return slots, nil
}

// meet narrows the pool's types to those whose labels satisfy a term.
func (s supply) meet(t term) (selection, *rack.Finding) {
	const code = "requirement_not_met"
	selected := s.selected
	if t.impossible != "" {
		return selected, exclusion(code, "Correct the pod's node selector or affinity.", "%s", t.impossible)
	}
	combined := maps.Clone(s.pool.requirements)
	for _, asked := range t.requirements {
		r := newRequirement(asked)
		compatible := combined.IsCompatible(scheduling.NewRequirements(r), scheduling.AllowUndefinedWellKnownLabels)
		own := combined[r.Key]
		combined.Add(r)
		narrowed := s.narrow(selected, combined[r.Key])
		switch {
		case compatible && !narrowed.empty():
			selected = narrowed
		case own == nil && !s.describes(r.Key):
			return selected, exclusion(code, "Give the pool that label, or drop it from the pod.",
				"The pod asks for %s, and the pool's nodes have no such label%s.", describeRequirement(asked), keyHint(r.Key))
		default:
			offered := s.values(selected, r.Key)
			if !s.describes(r.Key) {
				offered = slices.Sorted(slices.Values(own.Values()))
			}
			has := "no such label"
			if len(offered) > 0 {
				has = list(offered, "or")
			}
			if !s.describes(r.Key) && own.Operator() != corev1.NodeSelectorOpIn {
				has = own.String()
			}
			return selected, exclusion(code, "Widen the pool's requirements, or the pod's.",
				"The pod asks for %s%s, and the nodes that the pool could launch for it have %s.",
				describeRequirement(asked), s.valueHint(asked), has)
		}
	}
	return selected, nil
}

// hold narrows a selection to the types that have room for the requests and fit the pool's limits.
func (f *fleet) hold(s supply, selected selection, requests corev1.ResourceList) (selection, *rack.Finding) {
	// Devices come first: they are the likelier cause, and cpu and memory are then judged on their types.
	names := slices.SortedFunc(maps.Keys(requests), func(a, b corev1.ResourceName) int {
		return cmp.Or(cmp.Compare(strings.Count(string(b), "/"), strings.Count(string(a), "/")), cmp.Compare(a, b))
	})
	for _, name := range names {
		wanted, allocatable := amountOf(requests[name]), s.amounts(s.allocatable, name)
		roomy := selected.types.filter(func(i int) bool { return allocatable[i] >= wanted })
		if roomy.empty() {
			return selected, f.tooSmall(s, selected, name, requests[name], allocatable)
		}
		selected.types = roomy
	}
	selected, ruledOut := s.withinLimits(selected, f.Cluster.Nodes)
	if ruledOut != nil {
		return selected, ruledOut
	}
	if r, found, short := s.tooFewValues(selected); short {
		return selected, exclusion("min_values_not_met", "Lower minValues, or let the pod run on more types.",
			"The pool wants a choice of %d values of %s, and the pod leaves %d.", *r.MinValues, r.Key, found)
	}
	return selected, nil
}

func (f *fleet) tooSmall(s supply, selected selection, name corev1.ResourceName, request resource.Quantity, allocatable []amount) *rack.Finding {
	largest := slices.MaxFunc(slices.Collect(selected.types.all()), func(a, b int) int { return cmp.Compare(allocatable[a], allocatable[b]) })
	if allocatable[largest] > 0 {
		return exclusion("insufficient_resources", "Request less, or let the pool launch larger nodes.",
			"The pod needs %s of %s. The most among its instance types in the pool is %s after overhead, on %s.",
			&request, name, describeAmount(name, allocatable[largest]), s.types[largest].Name)
	}
	if fractional := s.fractionalGPUs(selected.types); name == awsv1.ResourceNVIDIAGPU && !fractional.empty() {
		families := s.families(fractional)
		finding := exclusion("fractional_gpu_needs_overlay", fractionalRemedy,
			"The pod needs %s of %s. EC2 reports a GPU count of zero for %s, so Karpenter will not launch them for it without an overlay.",
			&request, name, list(families, "and"))
		finding.Params = f.addGPUOverlay(families)
		return finding
	}
	return exclusion("insufficient_resources", "Let the pool launch types that have it, or advertise it with an overlay.",
		"The pod needs %s of %s, and none of its instance types in the pool has any.", &request, name)
}

// withinLimits keeps the types of which one more node stays within the pool's limits.
func (s supply) withinLimits(selected selection, nodes []rack.Node) (selection, *rack.Finding) {
	for _, name := range slices.Sorted(maps.Keys(s.pool.Limits)) {
		limit, capacity := s.pool.Limits[name], s.amounts(s.capacity, name)
		if name == "nodes" {
			capacity = slices.Repeat([]amount{1000}, len(s.types))
		}
		var used amount
		for _, node := range nodes {
			if node.Pool() == s.pool.name && !node.Deleting {
				if i, known := s.index[node.Labels[corev1.LabelInstanceTypeStable]]; known {
					used += capacity[i]
				}
			}
		}
		left := amountOf(limit) - used
		if selected.types = selected.types.filter(func(i int) bool { return capacity[i] <= left }); selected.empty() {
			return selected, exclusion("pool_limit", "Raise the pool's limit.",
				"The pool's %s limit is %s, with %s in use, and every type that would do is larger than what is left.",
				name, &limit, describeAmount(name, used))
		}
	}
	return selected, nil
}

func describeAmount(name corev1.ResourceName, a amount) string {
	if a > 0 && (name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage) {
		return fmt.Sprintf("%.0fMi", math.Floor(float64(a)/1000/(1<<20)))
	}
	return strconv.FormatFloat(float64(a)/1000, 'f', -1, 64)
}

// simulated is the requested resources that some candidate has only by an overlay.
func (s supply) simulated(requests corev1.ResourceList, slots []slotSet) (names []string) {
	for _, o := range s.overlays {
		for name := range o.Capacity {
			request, real := requests[name], s.capacity[name]
			if request.Sign() > 0 && !o.selected.types.filter(func(i int) bool {
				return slots[i] != 0 && (real == nil || real[i] < amountOf(request))
			}).empty() {
				names = append(names, string(name))
			}
		}
	}
	return names
}

// candidates lists the types that have a slot, cheapest first. Those with the same slots share their
// lists of zones and capacity types.
func (s supply) candidates(slots []slotSet) []rack.Candidate {
	var order []int
	prices, overlays := make([]float64, len(slots)), make([][]string, len(slots))
	for i, set := range slots {
		if set != 0 {
			order = append(order, i)
			prices[i], overlays[i] = s.price(i, set)
			prices[i] = round(prices[i], 6)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(prices[a], prices[b]), cmp.Compare(a, b)) })

	candidates, offers := make([]rack.Candidate, len(order)), map[slotSet]rack.Candidate{}
	for n, i := range order {
		c, known := offers[slots[i]]
		if !known {
			for position := range (bitset{uint64(slots[i])}).all() {
				c.Zones = append(c.Zones, s.slots[position].zone.Name)
				c.CapacityTypes = append(c.CapacityTypes, s.slots[position].capacityType)
			}
			slices.Sort(c.CapacityTypes)
			c.Zones, c.CapacityTypes = slices.Clip(slices.Compact(c.Zones)), slices.Clip(slices.Compact(c.CapacityTypes))
			offers[slots[i]] = c
		}
		c.Name, c.Overlays = s.types[i].Name, overlays[i]
		if !math.IsInf(prices[i], 1) {
			c.Price = &prices[i]
		}
		candidates[n] = c
	}
	return candidates
}
