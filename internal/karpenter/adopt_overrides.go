package karpenter

import (
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// convoxUserData marks the user data that Convox generates from parameters which rackd does not have.
// As an override it would stop following them.
const convoxUserData = "CONVOX MANAGED USER DATA SCRIPT"

// An override is one field that a pool's overrides have to set. A nil value unsets the field.
type override struct {
	keys  []string
	path  string
	value any
}

// overrides lists where a live pool departs from what its flat settings render.
func (a *adoption) overrides(r reading, p pool) (found []override) {
	var compare func(live, flat fields, keys []string, path, place string)
	compare = func(live, flat fields, keys []string, path, place string) {
		both := maps.Clone(flat)
		maps.Copy(both, live)
		for _, key := range sortedKeys(both) {
			o := override{append(slices.Clip(keys), key), path + wording.PathStep(key), live[key]}
			switch {
			case protectedPaths[o.path] != "":
			case o.path == userDataPath && strings.Contains(asString(o.value), convoxUserData):
			case slices.Contains(mergedPaths, o.path):
				compare(asObject(live[key]), asObject(flat[key]), o.keys, o.path, childPlace(place, key))
			case !same(live[key], flat[key], childPlace(place, key)):
				found = append(found, o)
			}
		}
	}
	compare(r.pool, Defaulted(rack.Object{Kind: rack.KindNodePool, Spec: p.spec()}).Spec, []string{poolKey}, "."+poolKey, "")
	if r.class != nil {
		compare(r.class, Defaulted(rack.Object{Kind: rack.KindNodeClass, Spec: p.classSpec(a.cluster)}).Spec, []string{classKey}, "."+classKey, "")
	}
	return found
}

// replacedBy lists the replacements that the overrides make.
func replacedBy(overrides []override) []Replacement {
	return slices.DeleteFunc(slices.Clone(Replacements), func(replacement Replacement) bool {
		return !slices.ContainsFunc(overrides, func(o override) bool { return o.path == "."+replacement.Path })
	})
}

// dropOverridden unsets the flat parameters that karpenter_config is going to leave without effect on the workload pool.
func (a *adoption) dropOverridden(r reading) {
	for _, replacement := range replacedBy(a.overrides(r, workloadPool(a.Values, nil))) {
		for _, name := range replacement.Workload {
			delete(a.Values, name)
		}
	}
}

// readConfig stores the workload pool's overrides.
func (a *adoption) readConfig(r reading) {
	name := params.KarpenterConfig.Name
	overrides := accepted(a.overrides(r, workloadPool(a.Values, nil)), func(c fields) []rack.Problem {
		canonical, problems := params.KarpenterConfig.Parse(encodeJSON(c))
		if problems != nil {
			return problems
		}
		return slices.DeleteFunc(a.problemsWith(name, canonical), func(p rack.Problem) bool { return p.Param != name })
	})
	if overrides != nil {
		a.Values[name], _ = params.KarpenterConfig.Parse(encodeJSON(nest(overrides)))
	}
}

// withOverrides returns the entry with its pool's overrides, and without the fields that those replace.
func (a *adoption) withOverrides(flat rack.Values) rack.Values {
	c, _ := readConfig(a.Values) // it was validated as it was read
	r := a.read(params.FieldName.Of(flat))
	of := func(entry rack.Values) []override {
		return accepted(a.overrides(r, extraPool(a.Settings, c, entry)), func(overrides fields) []rack.Problem {
			canonical, problems := params.ExtraPools.Parse(params.EncodePools([]rack.Values{entryWith(entry, overrides)}))
			if problems == nil {
				problems = a.problemsWith(params.ExtraPools.Name, canonical)
			}
			for i := range problems {
				problems[i].Path = strings.TrimPrefix(problems[i].Path, "[0].")
			}
			return problems
		})
	}
	overrides, entry := of(flat), maps.Clone(flat)
	for _, replacement := range replacedBy(overrides) {
		for _, name := range replacement.Fields {
			delete(entry, name)
		}
	}
	if len(entry) < len(flat) {
		overrides = of(entry)
	}
	return entryWith(entry, nest(overrides))
}

func entryWith(entry rack.Values, overrides fields) rack.Values {
	entry = maps.Clone(entry)
	for half, value := range overrides {
		entry[half] = encodeJSON(value)
	}
	return entry
}

// nest writes overrides as the object that holds them.
func nest(overrides []override) fields {
	nested := fields{}
	for _, o := range overrides {
		parent := nested
		for _, key := range o.keys[:len(o.keys)-1] {
			if parent[key] == nil {
				parent[key] = fields{}
			}
			parent = asObject(parent[key])
		}
		parent[o.keys[len(o.keys)-1]] = o.value
	}
	return nested
}

// accepted returns the overrides, less those that would not pass validation.
func accepted(overrides []override, check func(fields) []rack.Problem) []override {
	for len(overrides) > 0 {
		problems := check(nest(overrides))
		if len(problems) == 0 {
			return overrides
		}
		count := len(overrides)
		overrides = slices.DeleteFunc(overrides, func(o override) bool {
			return slices.ContainsFunc(problems, func(p rack.Problem) bool { return within("."+p.Path, o.path) })
		})
		if len(overrides) == count { // a problem that lies within no single override takes all of them with it
			break
		}
	}
	return nil
}
