package foresight

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
)

const maxOverlayWeight = 10000

func (f *fleet) editOverlay(o *overlay, edit func(document.Map)) map[string]string {
	return f.editEntry(params.Overlays.Name, o.name, edit)
}

func (f *fleet) overlayConflicts() (findings []finding) {
	for _, o := range f.overlays {
		if o.lostTo == nil {
			continue
		}
		weight := o.weight()
		for slices.ContainsFunc(f.overlays, func(other *overlay) bool { return other.weight() == weight }) {
			weight = weight%maxOverlayWeight + 1
		}
		findings = append(findings, newFinding("overlay_conflict", o.id(),
			"Overlays %s and %s conflict: they have the same weight and both set %s on the same instance types, so Karpenter drops all of %s.",
			o.name, o.lostTo.name, f.conflict(o.lostTo, o), o.name).about(o.lostTo.name).blocking().
			withFix("Give them different weights; the higher wins.", f.editOverlay(o, func(entry document.Map) { entry["weight"] = weight })))
	}
	return findings
}

func (f *fleet) overlayFindings() (findings []finding) {
	launchable := make([]selection, len(f.pools))
	if f.types != nil && len(f.overlays) > 0 {
		for i, p := range f.pools {
			launchable[i] = f.supplyOf(p).selected
		}
	}
	for _, o := range f.overlays {
		findings = slices.Concat(findings, f.overlayReachFindings(o, launchable), f.overlayPriceFindings(o), f.overlayCapacityFindings(o))
	}
	return findings
}

func (f *fleet) overlayReachFindings(o *overlay, launchable []selection) (findings []finding) {
	var change map[string]string
	corrected, misspelled := slices.Clone(o.written), false
	for i, r := range corrected {
		if right, changed := f.types.respelled(r); changed {
			corrected[i], misspelled = right, true
		}
	}
	if misspelled {
		change = f.editOverlay(o, func(entry document.Map) { entry["requirements"] = corrected })
	}
	nothing := func(why, remedy string) []finding {
		return []finding{newFinding("overlay_matches_nothing", o.id(), "Overlay %s matches no instance type, so it has no effect: %s.", o.name, why).
			about(why).withFix(remedy, change)}
	}
	if culprits := f.types.culprits(o.written, f.Zones); culprits != nil {
		return nothing(f.types.explain(culprits, f.Zones), "Correct or widen its requirements.")
	}
	if o.pools.empty() {
		own := slices.DeleteFunc(slices.Clone(o.written), func(r written) bool {
			return wellKnown(r.Key) && r.Key != k8s.LabelNodePool
		})
		if len(own) > 0 {
			return nothing("no pool has "+describeRequirements(own)+keyHint(own[0].Key), "Correct its requirements, or label a pool.")
		}
	}
	if f.types != nil && o.pools.filter(func(p int) bool {
		return !f.types.within(o.selected.types.and(launchable[p].types), o.selected.slots&launchable[p].slots).empty()
	}).empty() {
		findings = nothing("no pool may launch what it selects", "Widen a pool's requirements, or the overlay's.")
	}
	for _, r := range o.written {
		if unknown, _ := f.types.unknownValues(r); len(unknown) > 0 {
			findings = append(findings, unknownValueFinding(o.id(), "Overlay "+o.name, f.types, r, unknown).withFix("Correct or remove it.", change))
		}
	}
	return findings
}

func (f *fleet) overlayPriceFindings(o *overlay) []finding {
	text := o.priceChange()
	if text == "" {
		return nil
	}
	// Without the region's types, an adjustment is tried on a price that most of them are below.
	cheapest := 5.0
	if f.types != nil {
		for i := range o.selected.types.all() {
			if !math.IsInf(f.types.types[i].price, 1) {
				cheapest = f.types.types[i].price
			}
			break
		}
	}
	dollars, err := strconv.ParseFloat(text, 64)
	absolute := o.PriceAdjustment != nil && err == nil
	var asPercent map[string]string
	if absolute && dollars > -100 && dollars == math.Trunc(dollars) {
		asPercent = f.editOverlay(o, func(entry document.Map) { entry["priceAdjustment"] = text + "%" })
	}
	switch free := cloudprovider.AdjustedPrice(cheapest, text) == 0; {
	case free && absolute:
		return []finding{newFinding("overlay_price_zero", o.id(),
			"Overlay %s's priceAdjustment %s is in dollars an hour, not percent: it takes prices to 0, so Karpenter prefers those types to all others.", o.name, text).
			withFix("If you meant a percentage, write "+text+"%.", asPercent)}
	case free:
		return []finding{newFinding("overlay_price_zero", o.id(),
			"Overlay %s makes its types free, so Karpenter prefers them to all others and cannot tell their sizes apart by price.", o.name).
			withFix("Leave a small price, as -99% does.", nil)}
	case absolute && dollars >= 10 && dollars > 10*cheapest:
		return []finding{newFinding("overlay_price_in_dollars", o.id(), "Overlay %s's priceAdjustment %s is in dollars an hour, not percent.", o.name, text).
			withFix("If you meant a percentage, write "+text+"%.", asPercent)}
	}
	return nil
}

func (f *fleet) overlayCapacityFindings(o *overlay) (findings []finding) {
	for _, name := range slices.Sorted(maps.Keys(o.Capacity)) {
		quantity := o.Capacity[name]
		if remark, wrong := resourceHint(name); wrong {
			findings = append(findings, newFinding("overlay_resource_unknown", o.id(),
				"Overlay %s advertises %s%s, which no pod will request: an extended resource has its vendor's exact name, with a domain.", o.name, name, remark).
				about(string(name)).withFix("Use the name that the device plugin registers.", nil))
		}
		if a := amountOf(quantity); a < 1000 || math.Mod(float64(a), 1000) != 0 {
			whole := strconv.FormatFloat(max(1, math.Floor(float64(a)/1000)), 'f', 0, 64)
			findings = append(findings, newFinding("overlay_capacity_unusable", o.id(),
				"Overlay %s advertises %s of %s. Pods request whole, positive numbers of it, so a fraction, zero or less fits none.",
				o.name, describeAmount("", a), name).about(string(name)).
				withFix("Advertise a whole number; a fractional GPU counts as 1.", f.editOverlay(o, func(entry document.Map) {
					document.Put(entry, whole, "capacity", string(name))
				})))
		}
	}
	if gpus := o.Capacity[awsv1.ResourceNVIDIAGPU]; gpus.Sign() > 0 {
		findings = append(findings, f.phantomGPUFindings(o)...)
	}
	return findings
}

// phantomGPUFindings are the reasons why an advertised GPU would never appear on the node.
func (f *fleet) phantomGPUFindings(o *overlay) (findings []finding) {
	if f.types != nil {
		without := o.selected.types.filter(func(i int) bool {
			gpu := f.types.types[i].GPU
			return gpu == nil || !strings.EqualFold(gpu.Manufacturer, "nvidia")
		})
		if types := f.types.values(selection{types: without}, corev1.LabelInstanceTypeStable); len(types) > 0 {
			findings = append(findings, newFinding("overlay_gpu_absent", o.id(),
				"Overlay %s advertises nvidia.com/gpu on %s, with no NVIDIA GPU: Karpenter would launch nodes that GPU pods cannot use.", o.name, list(types, "and")).
				reaching(len(types)).withFix("Narrow its requirements to families that have one.", nil))
		}
	}
	if f.Scope.Workloads && !slices.ContainsFunc(f.Cluster.Workloads, providesGPUs) {
		findings = append(findings, newFinding("overlay_no_device_plugin", o.id(),
			"Overlay %s advertises nvidia.com/gpu and no NVIDIA device plugin runs in the cluster: Karpenter will launch nodes, and GPU pods will stay Pending.", o.name).
			withFix("Install the NVIDIA device plugin, with a toleration for the GPU pool's taints.", nil))
	}
	return findings
}

// providesGPUs recognises the device plugin, and the GPU operator, which starts it once a GPU node joins.
func providesGPUs(w k8s.Workload) bool {
	names := w.Name
	for _, container := range w.Containers {
		names += " " + container.Name + " " + container.Image
	}
	return strings.Contains(names, "gpu-operator") ||
		w.Kind == "DaemonSet" && strings.Contains(names, "nvidia") && strings.Contains(names, "device-plugin")
}
