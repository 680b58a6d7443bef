package karpenter

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// Governed is the part of a rack's objects that some parameters decide. It is found by rendering the
// objects again with other values for those parameters, and seeing what differs.
type Governed struct {
	names []string
	// variants holds, by object ID, the specs that other values give.
	variants func() map[string][]any
}

// Govern finds what the named parameters decide of the objects that the settings render to.
func Govern(cluster string, s rack.Settings, names []string) Governed {
	return Governed{names, sync.OnceValue(func() map[string][]any { return variantsOf(cluster, s, names) })}
}

// Requires reports whether the parameters are not in force without that rendered object.
func (g Governed) Requires(want rack.Object) bool {
	if g.has(params.KarpenterEnabled.Name) || g.has(listedBy(want)) {
		return true
	}
	return slices.ContainsFunc(g.variants()[want.ID()], func(spec any) bool { return !reflect.DeepEqual(spec, want.Spec) })
}

// Excludes reports whether the parameters decide that an object which is not rendered must not exist.
func (g Governed) Excludes(live rack.Object) bool { return g.has(listedBy(live)) }

// Over is the rendered object in the fields that the parameters decide, and the live one in all others.
func (g Governed) Over(live, want rack.Object) rack.Object {
	if want.Kind == rack.KindNodeOverlay && g.has(params.Overlays.Name) { // an entry is the whole spec
		return want
	}
	want.Spec = asObject(restate(clone(live.Spec), want.Spec, g.variants()[want.ID()], ""))
	return want
}

func (g Governed) has(name string) bool { return slices.Contains(g.names, name) }

// listedBy is the parameter that says whether the object exists.
func listedBy(object rack.Object) string {
	switch {
	case object.Kind == rack.KindNodeOverlay:
		return params.Overlays.Name
	case object.Name == WorkloadPool:
		return params.KarpenterEnabled.Name
	case object.Name == BuildPool:
		return params.BuildEnabled.Name
	}
	return params.ExtraPools.Name
}

// The value that no rack has. It reads as a label, a taint, an item of a list or plain text.
const (
	probeKey = "rackd probe"
	probe    = probeKey + "=probe:NoSchedule"
)

func variantsOf(cluster string, s rack.Settings, names []string) map[string][]any {
	variants := map[string][]any{}
	add := func(objects ...rack.Object) {
		for _, object := range objects {
			variants[object.ID()] = append(variants[object.ID()], object.Spec)
		}
	}
	render := func(other rack.Settings) {
		objects, _ := Render(cluster, other) // it fails only on JSON that the stored values fail on too
		add(objects...)
	}
	for _, name := range names {
		if name == params.ExtraPools.Name {
			c, _ := readConfig(s.Values)
			pools, _ := extraPools(s, c)
			for _, p := range pools {
				add(probePool(p).objects(cluster))
			}
			continue
		}
		for _, text := range otherValues(s.Values, name) {
			render(s.With(rack.Change{Param: name, New: &text}))
		}
		if name == params.BuildPoolBudget.Name { // it also decides that no budget covers all reasons at once
			without := s.With(rack.Change{Param: name})
			without.Unmanaged = append(slices.Clip(s.Unmanaged), name)
			render(without)
		}
	}
	return variants
}

// otherValues are values that between them change each field that the parameter decides.
func otherValues(v rack.Values, name string) []string {
	info, _ := params.Lookup(name)
	switch {
	case !Reads(name) || name == params.Overlays.Name:
		return nil
	case name == params.KarpenterConfig.Name:
		c, _ := readConfig(v)
		return []string{encodeJSON(probeConfig(fields(c), ""))}
	case name == params.NodeType.Name || name == params.BuildType.Name: // only the architecture counts
		return []string{"t3.small", "t4g.small"}
	case name == params.PoolOS.Name:
		return info.Choices
	case name == params.PoolIOPS.Name || name == params.NodeVolumeIOPS.Name: // a disk may cap a higher value
		return []string{"0", "3000", "80000"}
	case name == params.PoolThroughput.Name || name == params.NodeVolumeThroughput.Name:
		return []string{"0", "125", "1000"}
	case name == params.BuildPoolIMDSHopLimit.Name: // one of them may be what it inherits
		return []string{"1", "2"}
	case info.Type == params.TypeBoolean:
		return []string{"true", "false"}
	case info.Type == params.TypeInteger:
		now, _ := strconv.Atoi(cmp.Or(v[name], info.Default))
		return []string{strconv.Itoa(now + 1)}
	}
	return []string{probe}
}

// probeConfig has the probe in the place of each field that the config sets.
func probeConfig(overrides fields, path string) fields {
	probed := fields{}
	for key, value := range overrides {
		probed[key] = probe
		if at := path + wording.PathStep(key); slices.Contains(mergedPaths, at) {
			probed[key] = probeConfig(asObject(value), at)
		}
	}
	return probed
}

// probePool differs from an additional pool in all that its entry decides.
func probePool(p pool) pool {
	const never = 1 << 40
	list, ami := []string{probe}, probe
	if p.ami != "" { // any image of its own would have the same amiFamily
		ami = ""
	}
	return pool{
		name: p.name, capacityTypes: list, arch: list, families: list, sizes: list, cpu: never, memoryGiB: never, weight: never,
		policy: probe, consolidateAfter: probe, expiry: probe, budget: probe,
		labels: map[string]string{probeKey: probe}, taints: []k8s.Taint{{Key: probeKey}},
		disk: disk{never, probe, never, never}, ami: ami, overrides: probeConfig(p.overrides, ""),
		emptyBudget: p.emptyBudget, window: p.window, launch: p.launch,
	}
}

// itemKeys are the fields that identify the items of the lists which several parameters share.
var itemKeys = map[string][]string{
	".template.spec.requirements": {"key"},
	".disruption.budgets":         {"schedule", "duration", "reasons"}, // but a window is the same item at any time
	".blockDeviceMappings":        {"deviceName"},
}

// restate is live, with want's value wherever a variant differs from want.
func restate(live, want any, variants []any, place string) any {
	variants = slices.DeleteFunc(slices.Clone(variants), func(variant any) bool { return reflect.DeepEqual(variant, want) })
	switch {
	case len(variants) == 0:
		return live
	case allOfType[fields](append(variants, want)):
		return restateFields(asObject(live), asObject(want), variants, place)
	case itemKeys[place] != nil && allOfType[[]any](append(variants, want)):
		return restateItems(asList(live), asList(want), variants, place)
	}
	return want
}

func allOfType[T any](values []any) bool {
	return !slices.ContainsFunc(values, func(value any) bool { _, is := value.(T); return !is })
}

func restateFields(live, want fields, variants []any, place string) fields {
	// A parameter that can add any key also decides that there are no others.
	open := slices.ContainsFunc(variants, func(variant any) bool { return document.At(variant, probeKey) != nil })
	result := fields{}
	for _, key := range slices.Concat(sortedKeys(live), sortedKeys(want)) {
		children := make([]any, len(variants))
		for i, variant := range variants {
			children[i] = document.At(variant, key)
		}
		if value := restate(live[key], want[key], children, place+"."+key); value != nil && (!open || want[key] != nil) {
			result[key] = value
		}
	}
	return result
}

func restateItems(live, want, variants []any, place string) []any {
	keyOf := func(item any) (key string) {
		if isWindow(item) {
			return "window"
		}
		for _, field := range itemKeys[place] {
			key += encodeJSON(meaning(document.At(item, field), place+"[]."+field))
		}
		return key
	}
	withKey := func(items []any, key string) []any {
		return slices.DeleteFunc(append([]any{}, items...), func(item any) bool { return keyOf(item) != key })
	}
	result, seen := []any{}, map[string]bool{}
	for _, item := range slices.Concat(live, want) {
		key := keyOf(item)
		if seen[key] {
			continue
		}
		seen[key] = true
		have, wanted := withKey(live, key), withKey(want, key)
		others := make([][]any, len(variants))
		for i, variant := range variants {
			others[i] = withKey(asList(variant), key)
		}
		switch {
		case !slices.ContainsFunc(others, func(other []any) bool { return !reflect.DeepEqual(other, wanted) }):
			result = append(result, have...)
		case place == ".blockDeviceMappings" && len(have) == 1 && len(wanted) == 1: // a disk's size and type have a parameter each
			result = append(result, restate(have[0], wanted[0], slices.Concat(others...), place+"[]"))
		default:
			result = append(result, wanted...)
		}
	}
	return result
}
