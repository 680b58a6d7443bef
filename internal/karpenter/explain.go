package karpenter

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/wording"
)

const byKarpenter = "breaks a rule of Karpenter's: "

// describe names a JSON value for a message.
func describe(value any) string {
	switch value := value.(type) {
	case string:
		return wording.Quote(value)
	case fields:
		return "an object"
	case []any:
		return "a list"
	default:
		return encodeJSON(value)
	}
}

var typeNames = map[string]string{
	"object": "an object", "array": "a list", "string": "a string", "integer": "an integer", "boolean": "true or false",
	"": `an integer or a string such as "0.5"`,
}

const (
	anyDuration = "a duration in whole hours, minutes and seconds such as 1h30m"
	anyQuantity = "a Kubernetes quantity such as 4, 500m or 16Gi"
)

// forms say in words what the CRDs' patterns take, by the end of a place.
var forms = []struct{ ending, form string }{
	{".budgets[].nodes", "a count of nodes or a whole percentage from 0% to 100%"},
	{".budgets[].duration", "a duration in whole hours and minutes such as 10h30m"},
	{"After", "Never or " + anyDuration},
	{".terminationGracePeriod", anyDuration},
	{".labels[]", params.ValueRule},
	{".volumeSize", "a whole number of Gi, G, Ti or T within the limits of EBS, such as 100Gi"},
	{".evictionHard[]", "a percentage or " + anyQuantity},
	{".evictionSoft[]", "a percentage or " + anyQuantity},
	{".price", `an hourly price with no sign, such as "0.25"`},
	{".priceAdjustment", `a signed amount or percentage, no lower than -100%, such as "+0.5" or "-30%"`},
	{".amiSelectorTerms[].id", "an image id such as ami-0123456789abcdef0"},
	{".ownerID", "an AWS account id of 12 digits"},
	{".timeAdded", "a time such as 2026-01-31T09:00:00Z"},
}

// explain rewrites a schema error, whose own text quotes regular expressions and Go types.
func explain(n *node, value any, err *field.Error) string {
	props, typed := n.props, describe(value)
	text, isString := value.(string)
	switch {
	case err.Type == field.ErrorTypeTooMany:
		return fmt.Sprintf("has %v entries in all, and %s", err.BadValue, err.Detail)
	case props.Type == "array" && asList(value) != nil:
		return "must not be empty"
	case props.Enum != nil:
		options := make([]string, len(props.Enum))
		for i, option := range props.Enum {
			options[i] = asString(option)
		}
		return "must be " + wording.Either(options) + ", not " + typed + wording.DidYouMean(text, options)
	case props.Minimum != nil && props.Maximum != nil:
		return fmt.Sprintf("must be an integer from %.0f to %.0f, not %s", *props.Minimum, *props.Maximum, typed)
	case props.Type == "integer":
		bounds := ""
		if props.Minimum != nil {
			bounds = fmt.Sprintf(" of %.0f or more", *props.Minimum)
		}
		return "must be an integer" + bounds + ", not " + typed
	case isString && (props.Type == "string" || props.XIntOrString):
		return explainString(n, text, err)
	case props.Type == "string" && value != nil && asObject(value) == nil && asList(value) == nil:
		return "must be a string: put " + typed + " in quotes"
	default:
		return "must be " + typeNames[props.Type] + ", not " + typed
	}
}

func explainString(n *node, text string, err *field.Error) string {
	for _, f := range forms {
		if strings.HasSuffix(n.place, f.ending) {
			hint := ""
			if strings.Contains(f.form, "duration") {
				hint = params.DurationHint(text)
			}
			return "must be " + f.form + ", not " + wording.Quote(text) + hint
		}
	}
	if err.Type == field.ErrorTypeTooLong {
		return fmt.Sprintf("must be at most %d characters long", *n.props.MaxLength)
	}
	return "must match " + n.props.Pattern + ", not " + wording.Quote(text)
}

const preV1 = "is from before Karpenter v1: "

// retiredFields say what to do with each field that Karpenter's older APIs had.
var retiredFields = map[string]string{
	"ttlSecondsAfterEmpty":   `use nodePool.disruption.consolidateAfter, such as "30s", with consolidationPolicy WhenEmpty`,
	"ttlSecondsUntilExpired": `use nodePool.template.spec.expireAfter, such as "720h"`,
	"consolidation":          "use nodePool.disruption.consolidationPolicy, where enabled is WhenEmptyOrUnderutilized",
	"kubeletConfiguration":   "use ec2NodeClass.kubelet",
	"provider":               "put its settings in ec2NodeClass",
	"providerRef":            "put the settings that it refers to in ec2NodeClass; rackd sets nodeClassRef",
	"amiSelector":            "use ec2NodeClass.amiSelectorTerms",
	"subnetSelector":         "remove it; rackd sets ec2NodeClass.subnetSelectorTerms",
	"securityGroupSelector":  "remove it; rackd sets ec2NodeClass.securityGroupSelectorTerms",
	"launchTemplate":         "remove it; Karpenter makes its own launch templates from ec2NodeClass",
	"containerRuntime":       "remove it; nodes always run containerd",
}

// homes list the fields that people put at the wrong level, most of them because an older API had
// them there.
var homes = map[string][]string{
	"nodePool":                   {"template", "disruption", "limits", "weight"},
	"nodePool.disruption":        {"budgets", "consolidateAfter", "consolidationPolicy"},
	"nodePool.template.metadata": {"labels", "annotations"},
	"nodePool.template.spec":     {"requirements", "taints", "startupTaints", "expireAfter", "terminationGracePeriod"},
	"ec2NodeClass":               {"kubelet", "amiFamily", "amiSelectorTerms", "blockDeviceMappings", "metadataOptions", "userData", "tags"},
}

// unknownField is the message for a field that is not among the known ones of its object.
func unknownField(key string, known []string, inConfig bool) string {
	if inConfig {
		if remedy := retiredFields[key]; remedy != "" {
			return preV1 + remedy
		}
		for home, keys := range homes {
			for _, housed := range keys {
				if housed == key {
					return "is not a field here: in Karpenter v1 its place is " + home + "." + key
				}
			}
		}
	}
	if hint := wording.DidYouMean(key, known); hint != "" {
		return "is not a known field" + hint
	}
	if key == "apiVersion" || key == "kind" || key == "metadata" || key == "spec" {
		return "is not a field here: give the contents of the object's spec, not a whole manifest"
	}
	return "is not a known field (here Karpenter takes " + wording.Either(known) + ")"
}

// retiredValues give the v1 replacement of values, labels and annotations of the older APIs.
var retiredValues = map[string]string{
	"WhenUnderutilized":               "use WhenEmptyOrUnderutilized",
	"Ubuntu":                          "use amiFamily AL2 or Custom with amiSelectorTerms that select the Ubuntu image",
	"karpenter.sh/provisioner-name":   "the label is now karpenter.sh/nodepool, which Karpenter sets and only overlays may select on",
	"karpenter.sh/do-not-evict":       "use karpenter.sh/do-not-disrupt",
	"karpenter.sh/do-not-consolidate": "use karpenter.sh/do-not-disrupt",
}
