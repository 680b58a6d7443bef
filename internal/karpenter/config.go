package karpenter

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// The two halves of karpenter_config, and of an additional pool's overrides.
const (
	poolKey  = "nodePool"
	classKey = "ec2NodeClass"
)

// config is a pool's decoded overrides: karpenter_config, or the like of an entry. It may be nil.
type config fields

// Fields that an override replaces whole.
const (
	budgetsPath  = ".nodePool.disruption.budgets"
	imagePath    = ".ec2NodeClass.amiSelectorTerms"
	disksPath    = ".ec2NodeClass.blockDeviceMappings"
	metadataPath = ".ec2NodeClass.metadataOptions"
	userDataPath = ".ec2NodeClass.userData"
)

// mergedPaths are the objects that merge key by key. Any other field is replaced whole.
var mergedPaths = []string{
	".nodePool", ".nodePool.disruption", ".nodePool.template", ".nodePool.template.spec",
	".nodePool.template.metadata", ".nodePool.template.metadata.labels",
	".ec2NodeClass", ".ec2NodeClass.tags",
}

const setByRackd = "is protected: rackd sets it"

// protectedPaths are the fields that no override can set, each with the reason.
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
	return decodeConfig(text)
}

func readOverrides(entry rack.Values) (config, error) {
	forPool, forClass := params.FieldNodePool.Of(entry), params.FieldNodeClass.Of(entry)
	if forPool == "" && forClass == "" {
		return nil, nil
	}
	return decodeConfig(fmt.Sprintf(`{%q:%s,%q:%s}`, poolKey, cmp.Or(forPool, "null"), classKey, cmp.Or(forClass, "null")))
}

func decodeConfig(text string) (config, error) {
	decoded, err := decodeJSON(text)
	for _, budget := range asList(document.At(decoded, poolKey, "disruption", "budgets")) {
		if count, ok := document.At(budget, "nodes").(int64); ok {
			asObject(budget)["nodes"] = strconv.FormatInt(count, 10)
		}
	}
	return asObject(decoded), err
}

// within is the object under the keys, or nil.
func (c config) within(keys ...string) fields { return asObject(document.At(fields(c), keys...)) }

// sets reports whether the config has the field, if only to unset it.
func (c config) sets(path string) bool {
	keys := strings.Split(path, ".")[1:]
	_, has := c.within(keys[:len(keys)-1]...)[keys[len(keys)-1]]
	return has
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

// problems lists where the config breaks rackd's own rules. Karpenter's rules apply to the merged specs.
func (c config) problems() (problems []problem) {
	for _, key := range sortedKeys(c) {
		path := wording.PathStep(key)
		_, isObject := c[key].(fields)
		switch {
		case key != poolKey && key != classKey:
			problems = append(problems, problem{path, unknownField(key, []string{poolKey, classKey}, true)})
		case !isObject && c[key] != nil:
			problems = append(problems, problem{path, "must be an object, not " + describe(c[key])})
		default:
			problems = append(problems, protectedProblems(asObject(c[key]), path)...)
		}
	}
	if list, ok := document.At(c[poolKey], "template", "spec", "requirements").([]any); ok && len(list) == 0 {
		problems = append(problems, problem{
			".nodePool.template.spec.requirements",
			"must not be empty, since it replaces the capacity type and architecture that the other parameters require",
		})
	}
	return problems
}

func protectedProblems(overrides fields, path string) (problems []problem) {
	for _, key := range sortedKeys(overrides) {
		at := path + wording.PathStep(key)
		if reason := protectedPaths[at]; reason != "" {
			problems = append(problems, problem{at, reason})
		} else if slices.Contains(mergedPaths, at) {
			problems = append(problems, protectedProblems(asObject(overrides[key]), at)...)
		}
	}
	return problems
}
