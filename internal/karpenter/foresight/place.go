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
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// Place reports which pools and instance types could run the pod in a YAML or JSON document, and what
// rules out each of the other pools.
func Place(in Input, document string) (Placement, error) {
	w, err := readWorkload(document)
	if err != nil {
		return Placement{}, err
	}
	f := newFleet(in)
	if f.types == nil && len(f.pools) > 0 {
		return Placement{}, rack.Errorf(rack.CodeCloudError, "EC2 listed no instance types for the rack's region")
	}
	if !params.KarpenterEnabled.Of(in.Values) {
		w.warn("karpenter_off", "Set karpenter_enabled=true.", "Karpenter is off on this rack, so no pool launches nodes yet.")
	}
	w.requests = podRequests(w.requests)
	f.findRunning()

	placement := Placement{Workload: w.name}
	var simulated []string
	for _, p := range slices.SortedFunc(slices.Values(f.pools), byWeight) {
		s := f.supplyOf(p).withImagesOf(in.Cluster.Objects)
		slots, ruledOut := f.fit(s, w)
		answer := PoolPlacement{Pool: p.name, RuledOutBy: ruledOut}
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
	if in.Scope.Karpenter {
		f.checkLivePools(&w)
	}
	placement.Warnings = w.warnings
	for _, conflict := range f.overlayConflicts() {
		placement.Warnings = append(placement.Warnings, conflict.Finding)
	}
	return placement, nil
}

// checkLivePools warns where the cluster would answer otherwise than the stored values do.
func (f *fleet) checkLivePools(w *workload) {
	live := NewPools(f.Cluster)
	for _, p := range f.pools {
		if why, _ := live.Idle(p.name); why != "" {
			w.warn("pool_not_ready", "Check the pool and its EC2NodeClass with kubectl describe, or reconcile the rack.",
				"Pool %s launches no node now, since it %s.", p.name, why)
		}
	}
	var others []string
	for _, p := range live.fleet.pools {
		if why, _ := live.Idle(p.name); why != "" || f.pool(p.name) != nil || live.fleet.types == nil {
			continue
		}
		if _, ruledOut := live.fleet.fit(live.supplies[p.name], *w); ruledOut == nil {
			others = append(others, p.name)
		}
	}
	if len(others) > 0 {
		w.warn("other_pool", "", "The pod could run on %s, which the rack's values do not describe.", "pool "+list(others, "or"))
	}
}

// podRequests is the sum of some requests as a node counts it: without zeros, and with the pod itself.
func podRequests(lists ...corev1.ResourceList) corev1.ResourceList {
	requests := resources.Merge(append(lists, corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(1, resource.DecimalSI)})...)
	maps.DeleteFunc(requests, func(_ corev1.ResourceName, q resource.Quantity) bool { return q.IsZero() })
	return requests
}

// findRunning lists the nodes that use up the pools' limits.
func (f *fleet) findRunning() {
	f.running = map[string][]k8s.Node{}
	for _, node := range f.Cluster.Nodes {
		if !node.Deleting {
			f.running[node.Pool()] = append(f.running[node.Pool()], node)
		}
	}
}

func exclusion(code, remedy, format string, args ...any) *rack.Finding {
	return &rack.Finding{Code: code, Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

// fit gives, for each type, the slots in which the pool could launch it for the pod; or why none.
func (f *fleet) fit(s supply, w workload) ([]slotSet, *rack.Finding) {
	if w.claims {
		return nil, exclusion("resource_claims", "Request the device as a resource, such as nvidia.com/gpu, or run the pod in a node group.",
			"The pod has a resource claim, and Karpenter launches no node for such a pod.")
	}
	if taint := Untolerated(s.pool.Template.Spec.Taints, w.tolerations); taint != "" {
		return nil, exclusion("taint_not_tolerated", "Add a toleration for it to the pod.", "The pod does not tolerate the taint %s.", taint)
	}
	if s.selected.empty() {
		return nil, new(f.poolMatchesNothing(s.pool, s.catalogue, f.Zones).Finding)
	}
	slots := make([]slotSet, len(s.types))
	var furthest *rack.Finding
	fits := false
	for _, t := range w.terms {
		selected, unmet := s.meet(t)
		if unmet != nil || t.impossible != "" {
			continue
		}
		selected, ruledOut := f.hold(s, selected, w.requests)
		if ruledOut != nil {
			furthest = cmp.Or(furthest, ruledOut)
			continue
		}
		fits = true
		for i := range selected.types.all() {
			slots[i] |= selected.slots & s.types[i].offered
		}
	}
	switch {
	case fits:
		return slots, nil
	case furthest != nil:
		return nil, furthest
	}
	return nil, s.whyUnmet(w.terms[0])
}

// Untolerated is the first of the taints that keeps a pod off a node, or empty. Both the scheduler
// and Karpenter overlook PreferNoSchedule when nothing else will do.
func Untolerated(taints []corev1.Taint, tolerations []corev1.Toleration) string {
	for _, taint := range taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !schedulinghelpers.TolerationsTolerateTaint(klog.Logger{}, tolerations, &taint, true) {
			return taint.ToString()
		}
	}
	return ""
}

// meet narrows the pool's types to those whose labels satisfy a term. If one of its requirements
// leaves none, meet returns that one, and the types that were left before it.
func (s supply) meet(t term) (selected selection, unmet *written) {
	selected = s.selected
	combined := maps.Clone(s.pool.requirements)
	for i, r := range t.parsed {
		compatible := combined.IsCompatible(scheduling.NewRequirements(r), scheduling.AllowUndefinedWellKnownLabels)
		combined.Add(r)
		narrowed := s.narrow(selected, combined[r.Key])
		if !compatible || narrowed.empty() {
			return selected, &t.requirements[i]
		}
		selected = narrowed
	}
	return selected, nil
}

// whyUnmet explains a term that the pool does not meet.
func (s supply) whyUnmet(t term) *rack.Finding {
	const code = "requirement_not_met"
	if t.impossible != "" {
		return exclusion(code, "Correct the pod's node selector or affinity.", "%s", t.impossible)
	}
	selected, unmet := s.meet(t)
	key, asked := newRequirement(*unmet).Key, describeRequirement(*unmet)+s.valueHint(*unmet)
	own := s.pool.requirements[key]
	switch offered := s.values(selected, key); {
	case len(offered) > 0:
		return exclusion(code, "Widen the pool's requirements, or the pod's.",
			"The pod asks for %s, and the nodes that the pool could launch for it have %s.", asked, list(offered, "or"))
	case own != nil && !s.describes(key):
		return exclusion(code, "Change the pool's label, or the pod's requirement.", "The pod asks for %s, and the pool has %s.", asked, own)
	}
	return exclusion(code, "Use a pool whose nodes have that label, or drop it from the pod.",
		"The pod asks for %s, and the pool's nodes have no such label%s.", asked, keyHint(key))
}

// hold narrows a selection to the types that have room for the requests and fit the pool's limits.
func (f *fleet) hold(s supply, selected selection, requests corev1.ResourceList) (selection, *rack.Finding) {
	// Devices come first: they are the more likely cause, and cpu and memory are then judged on their types.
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
	selected, ruledOut := s.withinLimits(selected, f.running[s.pool.name])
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
	remark, _ := resourceHint(name)
	return exclusion("insufficient_resources", "Let the pool launch types that have it, or advertise it with an overlay.",
		"The pod needs %s of %s%s, and none of its instance types in the pool has any.", &request, name, remark)
}

// withinLimits keeps the types of which one more node stays within the pool's limits.
func (s supply) withinLimits(selected selection, running []k8s.Node) (selection, *rack.Finding) {
	for _, name := range slices.Sorted(maps.Keys(s.pool.Limits)) {
		limit := s.pool.Limits[name]
		capacity, used := s.usage(name, running)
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
			request, fitted := requests[name], s.capacity[name]
			if request.Sign() > 0 && !o.selected.types.filter(func(i int) bool {
				return slots[i] != 0 && (fitted == nil || fitted[i] < amountOf(request))
			}).empty() {
				names = append(names, string(name))
			}
		}
	}
	return names
}

// candidates lists the types that have a slot, cheapest first. Those with the same slots share their
// lists of zones and capacity types.
func (s supply) candidates(slots []slotSet) []Candidate {
	order := make([]int, 0, len(slots))
	prices, overlays := make([]float64, len(slots)), make([][]string, len(slots))
	for i, set := range slots {
		if set != 0 {
			order = append(order, i)
			prices[i], overlays[i] = s.price(i, set)
			if overlays[i] != nil {
				prices[i] = round(prices[i], 6)
			}
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(prices[a], prices[b]), cmp.Compare(a, b)) })

	candidates, offers := make([]Candidate, len(order)), map[slotSet]Candidate{}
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
