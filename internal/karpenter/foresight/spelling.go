package foresight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/wording"
)

// fixedValues are those of the labels that are the same in every region.
var fixedValues = map[string][]string{
	corev1.LabelArchStable:      {karpv1.ArchitectureAmd64, karpv1.ArchitectureArm64},
	corev1.LabelOSStable:        {"linux", "windows"},
	karpv1.CapacityTypeLabelKey: {karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeReserved, karpv1.CapacityTypeSpot},
	awsv1.LabelInstanceTenancy:  {"dedicated", "default"},
}

// otherNames are what people call values, keyed as squash leaves them.
var otherNames = map[string]string{
	"arm": "arm64", "aarch64": "arm64", "armv8": "arm64", "graviton": "arm64",
	"x8664": "amd64", "x86": "amd64", "x64": "amd64", "amd": "amd64",
}

var squash = strings.NewReplacer("-", "", "_", "", ".", "")

func wellKnown(key string) bool { return karpv1.WellKnownLabels.Has(key) }

// knownValues are all that a label can take, or nil if that is not known. c may be nil.
func (c *catalogue) knownValues(key string) []string {
	if fixed := fixedValues[key]; fixed != nil || c == nil {
		return fixed
	}
	return c.values(c.offeredIn(nil), key)
}

// unknownValues are the listed values of a requirement that its label never takes.
func (c *catalogue) unknownValues(r written) (unknown, known []string) {
	if r.Operator != corev1.NodeSelectorOpIn && r.Operator != corev1.NodeSelectorOpNotIn {
		return nil, nil
	}
	if known = c.knownValues(newRequirement(r).Key); len(known) == 0 {
		return nil, nil
	}
	return slices.DeleteFunc(slices.Clone(r.Values), func(value string) bool {
		_, found := slices.BinarySearch(known, value)
		return found
	}), known
}

// respell is the known value of which typed is surely another spelling, or empty.
func respell(typed string, known []string) string {
	typed = squash.Replace(strings.ToLower(typed))
	for _, candidate := range known {
		squashed := squash.Replace(candidate)
		if squashed == typed || candidate == otherNames[typed] || strings.HasSuffix(typed, "xl") && squashed == typed+"arge" {
			return candidate
		}
	}
	return ""
}

func hint(typed string, known []string) string {
	if meant := respell(typed, known); meant != "" {
		return fmt.Sprintf(" (did you mean %q?)", meant)
	}
	return wording.DidYouMean(typed, known)
}

// valueHint is a remark, with a leading space, on the first value that looks misspelled. It may be empty.
func (c *catalogue) valueHint(r written) string {
	unknown, known := c.unknownValues(r)
	for _, value := range unknown[:min(len(unknown), 3)] {
		if remark := cmp.Or(c.labelHint(r.Key, value), hint(value, known)); remark != "" {
			return remark
		}
	}
	return ""
}

// nameLabels hold an instance type's name and its parts, which people take for one another.
var nameLabels = []string{corev1.LabelInstanceTypeStable, awsv1.LabelInstanceFamily, awsv1.LabelInstanceSize, awsv1.LabelInstanceCategory}

// labelHint is a remark, with a leading space, on a value that mistakes what its label holds.
func (c *catalogue) labelHint(key, value string) string {
	if key == awsv1.LabelInstanceMemory || key == awsv1.LabelInstanceGPUMemory {
		return " (the label is a plain number of MiB: 16 GiB is 16384)"
	}
	for _, other := range nameLabels {
		if slices.Contains(nameLabels, key) && slices.Contains(c.knownValues(other), value) {
			return fmt.Sprintf(" (%q is a value of %s)", value, other)
		}
	}
	return ""
}

// respelled is the requirement with its sure misspellings corrected, if it has any.
func (c *catalogue) respelled(r written) (corrected written, changed bool) {
	unknown, known := c.unknownValues(r)
	r.Values = slices.Clone(r.Values)
	for _, value := range unknown[:min(len(unknown), 20)] {
		if meant := respell(value, known); meant != "" {
			r.Values[slices.Index(r.Values, value)], changed = meant, true
		}
	}
	r.Values = sortedSet(r.Values)
	return r, changed
}

// keyHint is a remark, with a leading space, if a label looks like a misspelling of a well-known one.
func keyHint(key string) string {
	if wellKnown(key) {
		return ""
	}
	name := func(key string) string { return squash.Replace(strings.ToLower(key[strings.LastIndex(key, "/")+1:])) }
	for _, known := range sets.List(karpv1.WellKnownLabels) {
		if key != params.LabelPool && name(known) == name(key) {
			return fmt.Sprintf(" (did you mean %q?)", known)
		}
	}
	// Comparing whole keys would make near misses of all that share a long prefix.
	for _, known := range sets.List(karpv1.WellKnownLabels) {
		if karpv1.GetLabelDomain(known) == karpv1.GetLabelDomain(key) && wording.DidYouMean(name(key), []string{name(known)}) != "" {
			return fmt.Sprintf(" (did you mean %q?)", known)
		}
	}
	return ""
}
