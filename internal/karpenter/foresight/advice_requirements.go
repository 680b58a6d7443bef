package foresight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/rackd/rackd/internal/params"
)

// contradiction is the requirements of one label that no value meets together, or nil. Karpenter
// silently reads them as "the label does not exist".
func contradiction(requirements []written) []written {
	combined, byKey := scheduling.Requirements{}, map[string][]written{}
	for _, w := range requirements {
		r := newRequirement(w)
		combined.Add(r)
		byKey[r.Key] = append(byKey[r.Key], w)
		if combined[r.Key].Len() == 0 && slices.ContainsFunc(byKey[r.Key], func(w written) bool {
			return w.Operator != corev1.NodeSelectorOpNotIn && w.Operator != corev1.NodeSelectorOpDoesNotExist
		}) {
			return byKey[r.Key]
		}
	}
	return nil
}

// culprits is a smallest set of the requirements that nothing in the zones meets, or nil if
// something meets them all. Without a catalogue, it finds only what holds in every region.
func (c *catalogue) culprits(requirements []written, zones []string) []written {
	if clash := contradiction(requirements); clash != nil {
		return clash
	}
	if c == nil {
		for _, w := range requirements {
			r := newRequirement(w)
			if fixed := fixedValues[r.Key]; fixed != nil && !slices.ContainsFunc(fixed, r.Has) {
				return []written{w}
			}
		}
		return nil
	}
	offered := c.offeredIn(zones)
	unmet := func(some []written) bool {
		combined := scheduling.Requirements{}
		for _, w := range some {
			combined.Add(newRequirement(w))
		}
		return c.narrowAll(offered, combined).empty()
	}
	if !unmet(requirements) {
		return nil
	}
	if i := slices.IndexFunc(requirements, func(w written) bool { return unmet([]written{w}) }); i >= 0 {
		return requirements[i : i+1]
	}
	for i := len(requirements) - 1; i >= 0; i-- {
		if fewer := slices.Concat(requirements[:i], requirements[i+1:]); unmet(fewer) {
			requirements = fewer
		}
	}
	return requirements
}

// explain says why culprits match nothing.
func (c *catalogue) explain(culprits []written, zones []string) string {
	where := ""
	if c != nil && len(zones) > 0 && c.culprits(culprits, nil) == nil {
		where = " in " + list(zones, "or")
	}
	if len(culprits) == 1 {
		return fmt.Sprintf("none%s has %s%s", where, describeRequirement(culprits[0]), c.valueHint(culprits[0]))
	}
	return fmt.Sprintf("none%s meets %s together", where, describeRequirements(culprits))
}

// written is the pool's requirements, and its labels, which Karpenter takes as requirements too.
func (p *pool) written() []written {
	all := slices.Clone(p.Template.Spec.Requirements)
	for _, key := range slices.Sorted(maps.Keys(p.Template.Labels)) {
		all = append(all, written{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{p.Template.Labels[key]}})
	}
	return all
}

func (f *fleet) poolMatchesNothing(p *pool, c *catalogue, zones []string) finding {
	culprits := c.culprits(p.written(), zones)
	found := newFinding("pool_matches_nothing", p.id(), "Pool %s matches no instance type, so it can launch no node: %s.", p.name, c.explain(culprits, zones)).
		about(describeRequirements(culprits)).blocking()
	if corrected, change := f.respellRequirements(p, c); change != nil && c.culprits(corrected, zones) == nil {
		return found.withFix("Correct the spelling.", change)
	}
	// The families or types that were asked for may all be of the other architecture.
	requirements := slices.Clone(p.Template.Spec.Requirements)
	if i := slices.IndexFunc(requirements, func(r written) bool { return r.Key == corev1.LabelArchStable }); i >= 0 && len(culprits) > 1 && contradiction(culprits) == nil {
		for _, arch := range fixedValues[corev1.LabelArchStable] {
			if requirements[i] = (written{Key: corev1.LabelArchStable, Operator: "In", Values: []string{arch}}); c != nil && c.culprits(requirements, zones) == nil {
				return found.withFix(fmt.Sprintf("Those types are %s: choose others, or use that architecture if your images are built for it.", arch),
					f.setRequirements(p, requirements))
			}
		}
	}
	return found.withFix("Correct or widen the requirement.", nil)
}

// respellRequirements corrects the pool's sure misspellings. The change is nil if it has none.
func (f *fleet) respellRequirements(p *pool, c *catalogue) ([]written, map[string]string) {
	requirements, found := slices.Clone(p.Template.Spec.Requirements), false
	for i, r := range requirements {
		if corrected, changed := c.respelled(r); changed {
			requirements[i], found = corrected, true
		}
	}
	if !found {
		return nil, nil
	}
	return requirements, f.setRequirements(p, requirements)
}

// setRequirements takes the pool's requirements with some values changed. Where they come from
// parameters, it fixes the first that differs.
func (f *fleet) setRequirements(p *pool, requirements []written) map[string]string {
	if f.configured(p, requirementsPath) {
		return f.override(p, requirementsPath, requirements)
	}
	for i, r := range requirements {
		if !slices.Equal(r.Values, p.Template.Spec.Requirements[i].Values) {
			return f.set(p, requirementSettings[r.Key], strings.Join(r.Values, ","))
		}
	}
	return nil
}

func (f *fleet) requirementFindings(p *pool) (findings []finding) {
	c := catalogueFor(f.Cluster.InstanceTypes, p.class)
	if c.culprits(p.written(), f.Zones) != nil {
		found := f.poolMatchesNothing(p, c, f.Zones)
		switch {
		case c != nil && len(p.class.CapacityReservationSelectorTerms) > 0 && contradiction(p.written()) == nil:
			found.blocks, found.Code = false, "pool_needs_reservation"
			found.Message += " Only a capacity reservation, which rackd cannot see, could meet them."
		case len(f.Zones) == 1 && c.culprits(p.written(), nil) == nil:
			found.blocks, found.Code = false, "pool_outside_zones"
			found.Message += " It works only if Karpenter has a subnet in another zone."
		}
		return []finding{found}
	}
	for _, r := range p.Template.Spec.Requirements {
		if unknown, _ := c.unknownValues(r); len(unknown) > 0 {
			_, change := f.respellRequirements(p, c)
			findings = append(findings, unknownValueFinding(p.id(), "Pool "+p.name, c, r, unknown).withFix("Correct or remove it.", change))
		}
		if remark := keyHint(newRequirement(r).Key); remark != "" {
			findings = append(findings, newFinding("requirement_unknown_label", p.id(),
				"Pool %s requires %s%s, which is no label of instance types: it labels the nodes and narrows nothing.", p.name, r.Key, remark).
				about(r.Key).withFix("Use the well-known label.", nil))
		}
	}
	if c == nil {
		return findings
	}
	s := f.supplyOf(p)
	if r, found, short := s.tooFewValues(s.selected); short {
		findings = append(findings, newFinding("min_values_not_met", p.id(),
			"Pool %s wants a choice of %d values of %s (minValues) and its instance types have %d, so it can launch no node.", p.name, *r.MinValues, r.Key, found).
			about(r.Key).reaching(*r.MinValues-found).blocking().withFix("Lower minValues, or widen the requirements.", nil))
	}
	return slices.Concat(findings, s.unusedValues(), f.fractionalGPUFindings(s))
}

func unknownValueFinding(resource, owner string, c *catalogue, r written, unknown []string) finding {
	return newFinding("requirement_unknown_value", resource, "%s lists %s for %s%s, which no instance type in the region has.",
		owner, list(unknown, "and"), r.Key, c.valueHint(r)).about(r.Key).reaching(len(unknown))
}

// unusedValues are the families and types that a pool names and its other requirements shut out.
func (s supply) unusedValues() (findings []finding) {
	for _, key := range []string{awsv1.LabelInstanceFamily, corev1.LabelInstanceTypeStable} {
		if named := s.pool.requirements.Get(key); named.Operator() == corev1.NodeSelectorOpIn {
			used := s.values(s.selected, key)
			unused := slices.DeleteFunc(s.knownValues(key), func(value string) bool { return !named.Has(value) || slices.Contains(used, value) })
			if len(unused) > 0 {
				findings = append(findings, newFinding("requirement_value_unused", s.pool.id(),
					"Pool %s names %s, but its architecture, its other requirements or the rack's zones rule that out.", s.pool.name, list(unused, "and")).
					about(key).reaching(len(unused)).withFix("Widen the other requirements, or remove what cannot launch.", nil))
			}
		}
	}
	return findings
}

// fractionalGPUFindings concerns a pool that asks for such types, and not one that merely admits them.
func (f *fleet) fractionalGPUFindings(s supply) []finding {
	fractional := s.fractionalGPUs(s.selected.types)
	if fractional.empty() {
		return nil
	}
	asked := s.selected.types.filter(func(i int) bool { return s.types[i].GPU == nil }).empty()
	for _, key := range []string{awsv1.LabelInstanceFamily, corev1.LabelInstanceTypeStable} {
		asked = asked || s.pool.requirements.Get(key).Operator() == corev1.NodeSelectorOpIn
	}
	gpus := s.amounts(s.allocatable, awsv1.ResourceNVIDIAGPU)
	bare := fractional.filter(func(i int) bool { return gpus[i] < 1000 })
	if !asked || bare.empty() {
		return nil
	}
	types := s.values(selection{types: bare}, corev1.LabelInstanceTypeStable)
	return []finding{newFinding("fractional_gpu_needs_overlay", s.pool.id(),
		"EC2 reports a GPU count of zero for %s, and no overlay advertises a whole nvidia.com/gpu on them in pool %s: "+
			"GPU pods will stay Pending rather than get such a node.", list(types, "and"), s.pool.name).
		reaching(len(types)).withFix(fractionalRemedy, f.addGPUOverlay(s.families(bare)))}
}

// interruptionFindings needs the controller, which may have a queue that rackd did not make.
func (f *fleet) interruptionFindings() (findings []finding) {
	if params.InterruptionQueue.Of(f.Values) || !f.Scope.Karpenter && !f.queueRemoved {
		return nil
	}
	if controller := f.Cluster.Controller; controller != nil && !f.queueRemoved {
		for _, container := range controller.Containers {
			if container.Env["INTERRUPTION_QUEUE"] != "" {
				return nil
			}
		}
	}
	for _, p := range f.pools {
		if p.requirements.Get(karpv1.CapacityTypeLabelKey).Has(karpv1.CapacityTypeSpot) {
			findings = append(findings, newFinding("spot_no_interruption_queue", p.id(),
				"Pool %s may launch Spot nodes and the controller has no interruption queue, so it misses the two-minute notice and pods die undrained.", p.name).
				withFix("Create the interruption queue.", map[string]string{params.InterruptionQueue.Name: "true"}))
		}
	}
	return findings
}
