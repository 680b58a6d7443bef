package params

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/wording"
)

// maxItems is as many labels as a NodePool takes, and serves for taints too.
const maxItems = 100

// maxNames is more than there are instance families or sizes.
const maxNames = 500

// How Kubernetes wants labels and taints written.
const (
	KeyRule   = "up to 63 letters, digits, '-', '_' and '.' with a letter or digit at each end, after an optional domain/ prefix"
	ValueRule = "up to 63 letters, digits, '-', '_' and '.' with a letter or digit at each end"
)

// items splits a comma-separated list, dropping spaces around items and empty items.
func items(text string) []string {
	var found []string
	for item := range strings.SplitSeq(text, ",") {
		if item = trim(item); item != "" {
			found = append(found, item)
		}
	}
	return found
}

// eachItem parses a list item by item, and keeps the first of any that are equal.
func eachItem(text string, most int, parse parser) (string, []problem) {
	typed := items(text)
	if len(typed) > most {
		return refuse("has %d items, over the limit of %d", len(typed), most)
	}
	var parsed []string
	var problems []problem
	for _, item := range typed {
		canonical, itemProblems := parse(item)
		problems = append(problems, itemProblems...)
		if !slices.Contains(parsed, canonical) {
			parsed = append(parsed, canonical)
		}
	}
	if problems != nil {
		return "", problems
	}
	return strings.Join(parsed, ","), nil
}

func list(item parser) syntax[[]string] {
	parse := func(text string) (string, []problem) { return eachItem(text, maxNames, item) }
	return syntax[[]string]{kind: TypeList, parse: parse, decode: items}
}

func choices(options ...string) syntax[[]string] {
	s := list(oneOf(options))
	s.choices = options
	return s
}

// firstOf stores a whole list and reads as its first item.
func firstOf(s syntax[[]string]) syntax[string] {
	return syntax[string]{kind: s.kind, parse: s.parse, decode: func(canonical string) string {
		first, _, _ := strings.Cut(canonical, ",")
		return first
	}}
}

// These check only the form of a name. Whether EC2 has it is for the plan to say.
var (
	instanceType   = instanceName(`^[a-z]([a-z0-9.-]{0,61}[a-z0-9])?$`, "instance types such as t3.medium")
	instanceFamily = instanceName(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`, "instance families such as m5, with no size")
	instanceSize   = instanceName(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`, "instance sizes such as large, with no family")
)

func instanceName(pattern, what string) parser {
	form := regexp.MustCompile(pattern)
	return func(text string) (string, []problem) {
		name := strings.ToLower(text)
		if !form.MatchString(name) {
			return refuse("takes comma-separated %s, not %s", what, wording.Quote(text))
		}
		return name, nil
	}
}

// Graviton families have a g right after the generation. The others are the first Graviton,
// Apple silicon and NVIDIA Grace.
var armFamily = regexp.MustCompile(`^([a-z]+\d+g|a1\b|mac2|mac-m|p\d+e-gb)`)

// Arch is an instance type's architecture, amd64 or arm64, judged by its name.
func Arch(instanceType string) string {
	if armFamily.MatchString(instanceType) {
		return "arm64"
	}
	return "amd64"
}

func cutPair(item string) (key, value string, ok bool) {
	key, value, ok = strings.Cut(item, "=")
	return trim(key), trim(value), ok
}

// pairProblems checks the key and value of a label or a taint.
func pairProblems(key, value string) (problems []problem) {
	if content.IsLabelKey(key) != nil {
		problems = append(problems, problem{text: "has key " + wording.Quote(key) + ", but a key is " + KeyRule})
	}
	if content.IsLabelValue(value) != nil {
		problems = append(problems, problem{text: "has value " + wording.Quote(value) + ", but a value is " + ValueRule})
	}
	return problems
}

func labels(reserved ...string) syntax[map[string]string] {
	parse := func(text string) (string, []problem) {
		seen := map[string]bool{}
		return eachItem(text, maxItems-len(reserved), func(item string) (string, []problem) {
			key, value, ok := cutPair(item)
			switch {
			case !ok:
				return refuse("takes labels as key=value, not %s", wording.Quote(item))
			case slices.Contains(reserved, key):
				return refuse("cannot set label %s, which rackd sets itself", key)
			case seen[key]:
				return refuse("sets label %s twice", wording.Quote(key))
			}
			seen[key] = true
			return key + "=" + value, pairProblems(key, value)
		})
	}
	return syntax[map[string]string]{kind: TypeList, parse: parse, decode: pairs}
}

func pairs(canonical string) map[string]string {
	decoded := map[string]string{}
	for _, item := range items(canonical) {
		key, value, _ := cutPair(item)
		decoded[key] = value
	}
	return decoded
}

func cutTaint(item string) (k8s.Taint, bool) {
	pair, effect, ok := strings.Cut(item, ":")
	key, value, _ := cutPair(pair)
	return k8s.Taint{Key: key, Value: value, Effect: trim(effect)}, ok
}

func taints() syntax[[]k8s.Taint] {
	effects := []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
	parseEffect := oneOf(effects)
	parse := func(text string) (string, []problem) {
		seen := map[k8s.Taint]bool{}
		return eachItem(text, maxItems, func(item string) (string, []problem) {
			taint, ok := cutTaint(item)
			if !ok {
				return refuse("takes taints as key=value:Effect or key:Effect, not %s", wording.Quote(item))
			}
			effect, problems := parseEffect(taint.Effect)
			if problems != nil {
				return refuse("has taint %s, whose effect %s", wording.Quote(item), problems[0].text)
			}
			taint.Effect = effect
			identity := k8s.Taint{Key: taint.Key, Effect: effect}
			if seen[identity] {
				return refuse("has two %s taints with key %s, which Karpenter refuses", effect, wording.Quote(taint.Key))
			}
			seen[identity] = true
			return taint.String(), pairProblems(taint.Key, taint.Value)
		})
	}
	return syntax[[]k8s.Taint]{kind: TypeList, parse: parse, decode: func(canonical string) (decoded []k8s.Taint) {
		for _, item := range items(canonical) {
			taint, _ := cutTaint(item)
			decoded = append(decoded, taint)
		}
		return decoded
	}}
}
