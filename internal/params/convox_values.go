package params

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// convoxCLI is the release of the convox CLI whose rules this file follows.
var convoxCLI = rack.Version{Major: 3, Minor: 24, Patch: 9}

// convoxOverlaysSince is the first version of Convox with Overlays, which rackd has at any version.
var convoxOverlaysSince = rack.Version{Major: 3, Minor: 25, Patch: 1}

// ConvoxValue is a parameter's value as `convox rack params set` takes it.
type ConvoxValue struct {
	Text string
	// Lost names the parts of the value that Convox cannot hold. Each is a noun phrase.
	Lost []string
	// NeedsForce means that a CLI which is older than the parameter sends it only with --force.
	NeedsForce bool
}

// ForConvox writes a parameter's value, or else its default, for Convox. ok is false if Convox can take none of it.
func ForConvox(s rack.Settings, name string) (value ConvoxValue, ok bool) {
	d, known := catalogue[name]
	if !known || d.Fixed || !d.existsAt(s.Version) {
		return value, false
	}
	value = ConvoxValue{Text: d.Text(s.Values), NeedsForce: !d.existsAt(convoxCLI)}
	if _, stored := s.Values[name]; !stored && d.Clearable && name != PoolArch.Name { // Convox cannot clear that one
		value.Text = ""
	}
	ok = true
	switch name {
	case InterruptionQueue.Name:
		if ok = false; InterruptionQueue.Of(s.Values) {
			value.lose("%s, since it gives Karpenter a queue of its own", name)
		}
	case Overlays.Name:
		if ok = !s.Version.Before(convoxOverlaysSince); !ok && value.Text != "" {
			value.lose("%s at version %s", name, s.Version)
		}
		if value.NeedsForce = true; value.Text == "" {
			value.Text = "[]"
		}
	case PoolConsolidateAfter.Name, BuildPoolConsolidateAfter.Name:
		value.Text, ok = value.delay(name, value.Text)
	case PoolExpiry.Name:
		value.Text, ok = value.expiry(name, value.Text)
	case Tags.Name:
		value.checkTags(name, Tags.Of(s.Values))
	case AdditionalNodeGroups.Name:
		value.setGroups(name, AdditionalNodeGroups.Of(s.Values), false)
	case AdditionalBuildGroups.Name:
		value.setGroups(name, AdditionalBuildGroups.Of(s.Values), true)
	case ExtraPools.Name:
		value.setPools(s)
	case PoolTaints.Name:
		value.Text = value.taints(name, value.Text)
	case PoolVolumeType.Name:
		if ok = !BuildEnabled.Of(s.Values) || !needsIOPS(value.Text); !ok {
			value.lose("%s=%s on the build pool, for which it sets no IOPS", name, value.Text)
		}
	case KarpenterConfig.Name:
		value.setConfig(value.Text)
	}
	return value, ok
}

func (v *ConvoxValue) lose(format string, args ...any) {
	v.Lost = append(v.Lost, fmt.Sprintf(format, args...))
}

// delay writes a duration in a single unit, and Convox has no Never for it.
func (v *ConvoxValue) delay(name, text string) (string, bool) {
	if text == Never {
		v.lose("%s=%s", name, Never)
		return "", false
	}
	return inOneUnit(text), true
}

// expiry is Never or whole hours.
func (v *ConvoxValue) expiry(name, text string) (string, bool) {
	d, _ := time.ParseDuration(text) // zero for Never
	switch {
	case text == Never:
		return text, true
	case d%time.Hour != 0:
		v.lose("%s=%s, which is not in whole hours", name, text)
		return "", false
	}
	return fmt.Sprintf("%dh", d/time.Hour), true
}

func inOneUnit(text string) string {
	if strings.IndexAny(text, "smh") == len(text)-1 {
		return text
	}
	d, _ := time.ParseDuration(text) // it is canonical
	return fmt.Sprintf("%ds", d/time.Second)
}

// checkTags reports the values that Convox cuts off at their first equals sign.
func (v *ConvoxValue) checkTags(where string, tags map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if strings.Contains(tags[key], "=") {
			v.lose("the = in the value of tag %s of %s", wording.Quote(key), where)
		}
	}
}

func (v *ConvoxValue) setGroups(name string, groups []AdditionalGroup, build bool) {
	v.Text = EncodeGroups(groups, build)
	for i, group := range groups {
		v.checkTags(fmt.Sprintf("%s[%d]", name, i), group.Tags)
	}
}

// taints leaves out those with no value: Convox writes an empty one, which Karpenter refuses.
func (v *ConvoxValue) taints(where, list string) string {
	return strings.Join(slices.DeleteFunc(items(list), func(item string) bool {
		taint, _ := cutTaint(item)
		if taint.Value == "" {
			v.lose("taint %s of %s, which has no value", item, where)
		}
		return taint.Value == ""
	}), ",")
}

func needsIOPS(volumeType string) bool { return strings.HasPrefix(volumeType, "io") }

func (v *ConvoxValue) setPools(s rack.Settings) {
	pools := ExtraPools.Of(s.Values)
	for _, pool := range pools {
		if _, inherited := s.Values[PoolExpiry.Name]; inherited && !s.Manages(PoolEntryDefaults) {
			pool[FieldExpiry.Name] = FieldExpiry.Text(pool) // Convox may let it inherit, where rackd does not yet
		}
		where := func(field string) string { return field + " of pool " + FieldName.Of(pool) }
		for _, key := range slices.Sorted(maps.Keys(pool)) {
			kept := true
			switch key {
			case FieldNodePool.Name, FieldNodeClass.Name:
				kept = false
				v.lose("the %s", where(key))
			case FieldVolumeType.Name:
				if kept = !needsIOPS(pool[key]); !kept {
					v.lose("the %s, since it sets no IOPS for %s", where(key), pool[key])
				}
			case FieldTaints.Name:
				pool[key] = v.taints("pool "+FieldName.Of(pool), pool[key])
			case FieldConsolidateAfter.Name:
				pool[key], kept = v.delay("pool "+FieldName.Of(pool)+"'s "+key, pool[key])
			case FieldExpiry.Name:
				pool[key], kept = v.expiry("pool "+FieldName.Of(pool)+"'s "+key, pool[key])
			case FieldLabels.Name:
				valued := slices.DeleteFunc(items(pool[key]), func(item string) bool { return strings.HasSuffix(item, "=") })
				if len(valued) < len(items(pool[key])) {
					v.lose("the %s that have no value", where(key))
				}
				pool[key] = strings.Join(valued, ",")
			}
			if !kept {
				delete(pool, key)
			}
		}
	}
	if len(pools) > 0 {
		v.Text = EncodePools(pools)
	}
}

// convoxConfig lists, for each object within karpenter_config, the keys that Convox reads. It drops the others.
var convoxConfig = map[string][]string{
	"":                            {"nodePool", "ec2NodeClass"},
	".nodePool":                   {"template", "limits", "disruption", "weight"},
	".nodePool.template":          {"metadata", "spec"},
	".nodePool.template.metadata": {"labels"},
	".nodePool.template.spec":     {"requirements", "taints", "expireAfter", "terminationGracePeriod"},
	".ec2NodeClass": {
		"amiSelectorTerms", "associatePublicIPAddress", "blockDeviceMappings", "detailedMonitoring",
		"instanceStorePolicy", "metadataOptions", "tags", "userData",
	},
}

func (v *ConvoxValue) setConfig(text string) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var config map[string]any
	if decoder.Decode(&config) != nil { // it is unset
		return
	}
	v.prune(config, "")
	encoded, _ := json.Marshal(config) // it was JSON
	v.Text = string(encoded)
}

// prune removes from a part of karpenter_config what Convox would drop or refuse.
func (v *ConvoxValue) prune(value any, path string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			v.prune(item, path+"[]")
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			at := path + wording.PathStep(key)
			read, limited := convoxConfig[path]
			_, section := convoxConfig[at]
			list, isList := value[key].([]any)
			count, isNumber := value[key].(json.Number)
			switch {
			case value[key] == nil && (section || at == ".ec2NodeClass.tags" || at == ".nodePool.template.metadata.labels"):
				delete(value, key) // it overrides nothing, and Convox wants an object
			case limited && !slices.Contains(read, key),
				path == ".ec2NodeClass.tags" && isNameOrRack(key),
				at == ".nodePool.template.spec.requirements" && (!isList || len(list) == 0):
				v.lose("%s%s", KarpenterConfig.Name, at)
				delete(value, key)
			case at == ".nodePool.disruption.budgets[].nodes" && isNumber: // Karpenter wants a string, and Convox makes none
				value[key] = count.String()
			default:
				v.prune(value[key], at)
			}
		}
	}
}
