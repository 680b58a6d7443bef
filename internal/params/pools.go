package params

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// Karpenter's consolidation policies.
const (
	WhenEmpty                = "WhenEmpty"
	WhenEmptyOrUnderutilized = "WhenEmptyOrUnderutilized"
)

// NameRule is how the name of a pool or an overlay is written.
const NameRule = "up to 63 lowercase letters, digits and dashes, starting with a letter and not ending with a dash"

var (
	namePattern   = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
	reservedPools = []string{"workload", "build", "default", "system"}
)

// IsReservedPool reports whether an additional pool may not have that name.
func IsReservedPool(name string) bool { return slices.Contains(reservedPools, name) }

// IsName reports whether the text follows NameRule.
func IsName(text string) bool { return namePattern.MatchString(text) }

// The fields of an entry of ExtraPools. Each is a parameter of its own small rack.Values.
var (
	FieldName             = field("name", syntax[string]{kind: TypeString, parse: poolName, decode: verbatim}, "")
	FieldFamilies         = field("instance_families", families, "")
	FieldSizes            = field("instance_sizes", sizes, "")
	FieldCapacityTypes    = field("capacity_types", capacityTypes, PoolCapacityTypes.Default)
	FieldArch             = field("arch", architectures, "amd64")
	FieldCPULimit         = field("cpu_limit", limit, PoolCPULimit.Default)
	FieldMemoryLimit      = field("memory_limit_gb", limit, PoolMemoryLimit.Default)
	FieldPolicy           = field("consolidation_policy", choice(WhenEmptyOrUnderutilized, WhenEmpty), WhenEmptyOrUnderutilized)
	FieldConsolidateAfter = field("consolidate_after", delay(), PoolConsolidateAfter.Default)
	FieldExpiry           = field("node_expiry", lifetime(), PoolExpiry.Default)
	FieldBudget           = field("disruption_budget_nodes", budget(), PoolBudget.Default)
	FieldDisk             = field("disk", zeroOr(minDisk, maxDisk), "0")
	FieldVolumeType       = field("volume_type", volumeType, PoolVolumeType.Default)
	FieldWeight           = field("weight", integer(0, 100), "0")
	FieldLabels           = field("labels", labels(LabelPool), "")
	FieldTaints           = field("taints", taints(), "")
	FieldDedicated        = field("dedicated", boolean(), "false")
	FieldAMI              = laterField("ami_id", patterned(`^ami-([0-9a-f]{8}|[0-9a-f]{17})$`, "an image's id, such as ami-0123456789abcdef0"), "", since(25, 5))
	FieldIOPS             = laterField("volume_iops", volumeIOPS, "0", &VolumeTuningSince)
	FieldThroughput       = laterField("volume_throughput", volumeThroughput, "0", &VolumeTuningSince)
	// FieldNodePool and FieldNodeClass are overrides like the two halves of KarpenterConfig. Convox has neither.
	FieldNodePool  = field("nodePool", overrides(), "")
	FieldNodeClass = field("ec2NodeClass", overrides(), "")
)

// poolFields is filled by the declarations above while the package initialises.
var poolFields = map[string]declaration{}

func field[T any](name string, s syntax[T], byDefault string) Param[T] {
	return laterField(name, s, byDefault, nil)
}

func laterField[T any](name string, s syntax[T], byDefault string, first *rack.Version) Param[T] {
	p := s.param(Info{Name: name, Default: byDefault, Clearable: byDefault == "", MinVersion: first})
	poolFields[name] = p.declaration
	return p
}

// FieldsMissingAt lists the fields of an entry that the version lacks.
func FieldsMissingAt(entry rack.Values, version rack.Version) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(entry)), func(name string) bool { return poolFields[name].existsAt(version) })
}

func patterned(pattern, what string) syntax[string] {
	return syntax[string]{kind: TypeString, parse: matching(pattern, what).parse, decode: verbatim}
}

// overrides is an object within a document that has been parsed. Package karpenter checks its contents.
func overrides() syntax[string] {
	return syntax[string]{kind: TypeJSON, decode: verbatim, parse: func(compact string) (string, []problem) {
		switch {
		case compact == "null" || compact == anObject.empty:
			return "", nil
		case compact[0] != '{':
			return refuse("must be an object, written between { and }")
		}
		return compact, nil
	}}
}

func poolName(text string) (string, []problem) {
	switch {
	case !IsName(text):
		return refuse("must be %s, not %s", NameRule, wording.Quote(text))
	case IsReservedPool(text):
		return refuse("cannot be %s, which are reserved", wording.Either(reservedPools))
	}
	return text, nil
}

// poolList reads as one rack.Values for each entry, which the Field parameters read in turn.
// Invalid fields are left out, so that Karpenter's own checks can still report on the others.
func poolList() syntax[[]rack.Values] {
	text := document(listOfAtMost(MaxExtraPools))
	return syntax[[]rack.Values]{
		kind: TypeJSON,
		parse: func(typed string) (string, []problem) {
			compact, problems := text.parse(typed)
			if problems == nil {
				_, problems = parsePools(compact)
			}
			return compact, problems
		},
		decode: func(compact string) []rack.Values {
			pools, _ := parsePools(compact)
			return pools
		},
	}
}

func parsePools(compact string) (pools []rack.Values, problems []problem) {
	first := map[string]int{}
	for i, entry := range entries(compact) {
		pool, entryProblems := parsePool(entry)
		name := FieldName.Of(pool)
		if earlier, taken := first[name]; taken {
			entryProblems = append(entryProblems, problem{".name", fmt.Sprintf("repeats %q, the name of entry %d", name, earlier)})
		} else if name != "" {
			first[name] = i
		}
		for _, p := range entryProblems {
			problems = append(problems, problem{fmt.Sprintf("[%d]%s", i, p.path), p.text})
		}
		pools = append(pools, pool)
	}
	return pools, problems
}

func parsePool(entry json.RawMessage) (pool rack.Values, problems []problem) {
	pool = rack.Values{}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(entry, &fields); err != nil || fields == nil {
		return pool, []problem{{text: `must be an object such as {"name":"batch"}`}}
	}
	if _, ok := fields[FieldName.Name]; !ok {
		fields[FieldName.Name] = json.RawMessage("null")
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		canonical, fieldProblems := parseField(key, fields[key])
		for _, p := range fieldProblems {
			problems = append(problems, problem{wording.PathStep(key), p.text})
		}
		if canonical != "" {
			pool[key] = canonical
		}
		if len(problems) > MaxProblems {
			break
		}
	}
	for _, p := range []Param[int]{FieldIOPS, FieldThroughput} {
		if kind := FieldVolumeType.Of(pool); p.Of(pool) != 0 && kind != VolumeGP3 {
			problems = append(problems, problem{"." + p.Name, fmt.Sprintf("is only for gp3 volumes, and the pool's %s is %s", FieldVolumeType.Name, kind)})
		}
	}
	return pool, problems
}

func parseField(key string, raw json.RawMessage) (string, []problem) {
	d, known := poolFields[key]
	if !known {
		return refuse("is not a field of a pool%s", wording.DidYouMean(key, slices.Sorted(maps.Keys(poolFields))))
	}
	text := string(raw)
	var listed []string
	switch {
	case d.Type == TypeJSON:
		return d.parse(text)
	case key == FieldLabels.Name && raw[0] == '{':
		var problems []problem
		if text, problems = labelList(raw); problems != nil {
			return "", problems
		}
	case raw[0] == '"':
		_ = json.Unmarshal(raw, &text) // it is a string
	case text == "null":
		text = ""
	case d.Type == TypeList && json.Unmarshal(raw, &listed) == nil:
		text = strings.Join(listed, ",")
	case d.Type == TypeList:
		return refuse("must be a comma-separated string, not %.80s", text)
	case key == FieldName.Name:
		return refuse("must be a string, not %.80s", text)
	}
	if text = trim(text); text == "" {
		if key == FieldName.Name {
			return refuse("is required")
		}
		return "", nil
	}
	canonical, problems := d.parse(text)
	if problems == nil && d.Type != TypeInteger && respelled(text, canonical) {
		return refuse("must be spelled %s, not %s", wording.Quote(canonical), wording.Quote(text))
	}
	return canonical, problems
}

// labelList writes a map of labels as key=value items.
func labelList(object json.RawMessage) (list string, problems []problem) {
	var values map[string]json.RawMessage
	_ = json.Unmarshal(object, &values) // it is an object
	var written []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		var value string
		switch {
		case values[key][0] != '"' || json.Unmarshal(values[key], &value) != nil:
			problems = append(problems, problem{text: "has label " + wording.Quote(key) + ", whose value must be a string in quotes"})
		case strings.ContainsAny(key+value, ",="): // they would split the item
			problems = append(problems, pairProblems(key, value)...)
		}
		written = append(written, key+"="+value)
	}
	return strings.Join(written, ","), problems
}

// respelled reports whether parsing had to fix letter case or a dash, which a document must have right.
func respelled(typed, canonical string) bool {
	words := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",=:%", r) || isBlank(r) })
	}
	typedWords := words(typed)
	return slices.ContainsFunc(words(canonical), func(word string) bool {
		return strings.Trim(word, "0123456789") != "" && !slices.Contains(typedWords, word)
	})
}

// EncodePools writes entries as a value of ExtraPools.
func EncodePools(pools []rack.Values) string {
	list := make([]map[string]json.RawMessage, len(pools))
	for i, pool := range pools {
		list[i] = map[string]json.RawMessage{}
		for key, text := range pool {
			list[i][key] = json.RawMessage(text)
			if kind := poolFields[key].Type; kind != TypeInteger && kind != TypeBoolean && kind != TypeJSON {
				list[i][key], _ = json.Marshal(text) // strings always marshal
			}
		}
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(list) // canonical integers, booleans and objects are valid JSON
	return strings.TrimSpace(encoded.String())
}
