package karpenter

import (
	"slices"
	"strconv"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// The two halves of karpenter_config.
const (
	poolKey  = "nodePool"
	classKey = "ec2NodeClass"
)

// config is a decoded karpenter_config. It may be nil.
type config fields

// mergedPaths are the objects that merge key by key. Any other field is replaced whole.
var mergedPaths = []string{
	".nodePool", ".nodePool.disruption", ".nodePool.template", ".nodePool.template.spec",
	".nodePool.template.metadata", ".nodePool.template.metadata.labels",
	".ec2NodeClass", ".ec2NodeClass.tags",
}

const setByRackd = "is protected: rackd sets it"

// protectedPaths are the fields that karpenter_config cannot set, each with the reason.
var protectedPaths = map[string]string{
	".nodePool.replicas":                   "cannot be set: Karpenter does not let a pool that scales become a static one",
	".nodePool.template.spec.nodeClassRef": setByRackd,
	".nodePool.template.metadata.labels" + wording.PathStep(params.LabelPool): setByRackd,

	".ec2NodeClass.role":                       setByRackd,
	".ec2NodeClass.instanceProfile":            "is protected: rackd sets the nodes' role, which excludes it",
	".ec2NodeClass.subnetSelectorTerms":        setByRackd,
	".ec2NodeClass.securityGroupSelectorTerms": setByRackd,
	".ec2NodeClass.tags.Name":                  setByRackd,
	".ec2NodeClass.tags.Rack":                  setByRackd,
}

func readConfig(v rack.Values) (config, error) {
	text := params.KarpenterConfig.Of(v)
	if text == "" {
		return nil, nil
	}
	document, err := decodeJSON(text)
	for _, budget := range asList(dig(document, poolKey, "disruption", "budgets")) {
		if count, ok := dig(budget, "nodes").(int64); ok {
			asObject(budget)["nodes"] = strconv.FormatInt(count, 10)
		}
	}
	return asObject(document), err
}

// over lays one half of the config over a spec, which it changes and returns. A null takes the
// place of a replaced field, and so unsets it.
func (c config) over(half string, spec fields) fields {
	mergeInto(spec, asObject(c[half]), "."+half)
	return spec
}

func mergeInto(base, overrides fields, path string) {
	for key, value := range overrides {
		at := path + wording.PathStep(key)
		_, isObject := value.(fields)
		switch {
		case protectedPaths[at] != "":
		case slices.Contains(mergedPaths, at) && (isObject || value == nil):
			mergeInto(asObject(base[key]), asObject(value), at)
		default:
			base[key] = clone(value)
		}
	}
}

// faults are the config's breaches of rackd's own rules. Karpenter's rules apply to the merged specs.
func (c config) faults() (faults []fault) {
	for _, key := range sortedKeys(c) {
		path := wording.PathStep(key)
		_, isObject := c[key].(fields)
		switch {
		case key != poolKey && key != classKey:
			faults = append(faults, fault{path, unknownField(key, []string{poolKey, classKey}, true)})
		case !isObject && c[key] != nil:
			faults = append(faults, fault{path, "must be an object, not " + describe(c[key])})
		default:
			faults = append(faults, protectedFaults(asObject(c[key]), path)...)
		}
	}
	if list, ok := dig(c[poolKey], "template", "spec", "requirements").([]any); ok && len(list) == 0 {
		faults = append(faults, fault{
			".nodePool.template.spec.requirements",
			"must not be empty, since it replaces the capacity type and architecture that the other parameters require",
		})
	}
	return faults
}

func protectedFaults(overrides fields, path string) (faults []fault) {
	for _, key := range sortedKeys(overrides) {
		at := path + wording.PathStep(key)
		if reason := protectedPaths[at]; reason != "" {
			faults = append(faults, fault{at, reason})
		} else if slices.Contains(mergedPaths, at) {
			faults = append(faults, protectedFaults(asObject(overrides[key]), at)...)
		}
	}
	return faults
}
