package karpenter

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	// Its init also adds AWS's labels and resources to the sets that Karpenter's core validates with.
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/go-logr/logr"
	"go.uber.org/multierr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// A rule finds, at one place in a spec, what the API server accepts but the controller or EC2
// cannot use. Its paths start at that place. Values beneath the place may be of any type.
type rule func(value any) []problem

var poolRules = map[string]rule{
	".disruption.budgets[].duration":         onText(durationProblem),
	".disruption.budgets[].nodes":            onText(budgetProblem),
	".disruption.budgets[].schedule":         onText(scheduleProblem),
	".disruption.consolidateAfter":           onText(durationProblem),
	".disruption.consolidationPolicy":        onText(retiredProblem),
	".limits[]":                              onText(quantityProblem),
	".template.metadata.annotations":         onKeys(annotationProblem),
	".template.metadata.labels":              onKeys(poolLabelProblem),
	".template.spec":                         repeatedTaints,
	".template.spec.expireAfter":             onText(durationProblem),
	".template.spec.requirements[]":          requirementProblems,
	".template.spec.requirements[].key":      onText(poolLabelProblem),
	".template.spec.requirements[].values[]": onText(labelValueProblem),
	".template.spec.startupTaints[].key":     onText(keyProblem),
	".template.spec.startupTaints[].value":   onText(taintValueProblem),
	".template.spec.taints[].key":            onText(keyProblem),
	".template.spec.taints[].value":          onText(taintValueProblem),
	".template.spec.terminationGracePeriod":  onText(durationProblem),
}

var overlayRules = map[string]rule{
	".capacity":                onKeys(capacityProblem),
	".capacity[]":              onText(quantityProblem),
	".requirements[]":          requirementProblems,
	".requirements[].key":      onText(labelProblem),
	".requirements[].operator": onText(overlayOperatorProblem),
	".requirements[].values[]": onText(labelValueProblem),
}

// mostEntries bounds the maps that have CEL rules but no size in the CRDs, since those rules take
// time in the square of the size. The limit on tags is EC2's own.
var mostEntries = map[string]int{
	".tags": 50, ".capacity": 100,
	".kubelet.evictionHard": 50, ".kubelet.evictionSoft": 50, ".kubelet.evictionSoftGracePeriod": 50,
	".kubelet.kubeReserved": 50, ".kubelet.systemReserved": 50,
}

// quiet keeps Karpenter's code from logging.
func quiet() context.Context { return logr.NewContext(context.Background(), logr.Discard()) }

// controllerProblems reads and validates a whole spec with the controller's own code. Its verdict is
// final; the rules above exist to find the same problems sooner, with a path and a remedy.
func controllerProblems(kind rack.Kind, spec any) (problems []problem) {
	var err error
	switch kind {
	case rack.KindNodePool:
		var typed karpv1.NodePool
		if err = decodeInto(spec, &typed.Spec); err == nil {
			err = typed.RuntimeValidate(quiet())
		}
	case rack.KindNodeOverlay:
		var typed karpv1alpha1.NodeOverlay
		if err = decodeInto(spec, &typed.Spec); err == nil {
			err = typed.RuntimeValidate(quiet())
		}
	case rack.KindNodeClass:
		var typed awsv1.EC2NodeClassSpec
		if err = decodeInto(spec, &typed); err == nil {
			return userDataProblems(typed)
		}
	}
	for _, cause := range multierr.Errors(err) {
		problems = append(problems, problem{"", byKarpenter + cause.Error()})
	}
	return problems
}

// onText makes a rule of a function that describes what is wrong with a string, or returns "".
func onText(check func(string) string) rule {
	return func(value any) []problem {
		if text, isString := value.(string); isString {
			if wrong := check(text); wrong != "" {
				return []problem{{"", wrong}}
			}
		}
		return nil
	}
}

// onKeys is onText for the keys of a map.
func onKeys(check func(string) string) rule {
	return func(value any) (problems []problem) {
		for _, key := range sortedKeys(asObject(value)) {
			if wrong := check(key); wrong != "" {
				problems = append(problems, problem{wording.PathStep(key), wrong})
			}
		}
		return problems
	}
}

func retiredProblem(text string) string {
	if remedy := retiredValues[text]; remedy != "" {
		return "has " + text + ", which " + preV1 + remedy
	}
	return ""
}

func keyProblem(key string) string {
	if content.IsLabelKey(key) != nil {
		return "is not a valid key, which is " + params.KeyRule
	}
	return ""
}

func annotationProblem(key string) string {
	if wrong := retiredProblem(key); wrong != "" {
		return wrong
	}
	return keyProblem(strings.ToLower(key)) // as Kubernetes checks it when Karpenter copies it to a node
}

func labelProblem(key string) string {
	if wrong := retiredProblem(key); wrong != "" {
		return wrong
	}
	if karpv1.IsRestrictedLabel(key) != nil {
		return "is restricted by Karpenter" + wording.DidYouMean(key, sets.List(karpv1.WellKnownLabels.Clone().Delete(karpv1.NodePoolLabelKey)))
	}
	return keyProblem(key)
}

func poolLabelProblem(key string) string {
	if key == karpv1.NodePoolLabelKey {
		return "is restricted: Karpenter sets it to the pool's name"
	}
	return labelProblem(key)
}

func labelValueProblem(value string) string {
	if content.IsLabelValue(value) == nil {
		return ""
	}
	hint := ""
	if strings.Contains(value, ",") {
		hint = " (give each value as a string of its own)"
	}
	return "must be " + params.ValueRule + ", not " + wording.Quote(value) + hint
}

// taintValueProblem follows Karpenter, which checks a taint's value as if it were a key.
func taintValueProblem(value string) string {
	switch {
	case value == "":
		return "must not be empty: leave it out for a taint with no value"
	case content.IsLabelKey(value) != nil:
		return "must be " + params.ValueRule + ", not " + wording.Quote(value)
	}
	return ""
}

func repeatedTaints(node any) (problems []problem) {
	seen := map[k8s.Taint]bool{}
	for _, list := range []string{"taints", "startupTaints"} {
		for i, item := range asList(document.At(node, list)) {
			taint := readTaint(item)
			taint.Value = ""
			if seen[taint] && taint.Key != "" {
				problems = append(problems, problem{"." + list + indexStep(i), "repeats key " + wording.Quote(taint.Key) +
					" with effect " + wording.Quote(taint.Effect) + ", a pair that Karpenter takes only once in a pool"})
			}
			seen[taint] = true
		}
	}
	return problems
}

func readTaint(item any) k8s.Taint {
	return k8s.Taint{Key: document.Text(item, "key"), Value: document.Text(item, "value"), Effect: document.Text(item, "effect")}
}

// requirementProblems checks that a requirement's values suit its key and operator.
func requirementProblems(item any) []problem {
	key, operator, values := document.Text(item, "key"), document.Text(item, "operator"), asList(document.At(item, "values"))
	if given := document.At(item, "values"); given != nil && values == nil ||
		slices.ContainsFunc(values, func(value any) bool { _, isString := value.(string); return !isString }) {
		return nil // the schema has refused their type
	}
	switch operator {
	case "Gt", "Lt", "Gte", "Lte":
		if len(values) == 1 {
			if n, err := strconv.Atoi(asString(values[0])); err == nil && n >= 0 {
				return nil
			}
		}
		return []problem{{".values", "must hold exactly one whole number, with no unit, for operator " + operator}}
	case "In":
		if len(values) == 0 {
			return []problem{{".values", "must hold at least one value for operator In"}}
		}
		known := karpv1.WellKnownValuesForRequirements[key]
		if known != nil && !slices.ContainsFunc(values, func(value any) bool { return known.Has(asString(value)) }) {
			options := sets.List(known)
			return []problem{{".values", "must include " + wording.Either(options) + wording.DidYouMean(asString(values[0]), options)}}
		}
	}
	return nil
}

func overlayOperatorProblem(operator string) string {
	options := []string{"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}
	if slices.Contains(options, operator) {
		return ""
	}
	return "must be " + wording.Either(options) + ", not " + wording.Quote(operator) + wording.DidYouMean(operator, options)
}

func capacityProblem(name string) string {
	if karpv1.WellKnownResources.Has(corev1.ResourceName(name)) {
		return "is a resource that Karpenter works out itself: an overlay can add only extended resources such as nvidia.com/gpu"
	}
	return ""
}

var wholeUnits = regexp.MustCompile(`^(\d+[smh])+$`)

// durationProblem catches the overflow that the CRD's pattern lets through.
func durationProblem(text string) string {
	if _, err := time.ParseDuration(text); err != nil && wholeUnits.MatchString(text) {
		return "is longer than the 292 years that a duration can hold"
	}
	return ""
}

func gracePeriodProblem(text string) string {
	if _, err := time.ParseDuration(text); err != nil {
		return "must be a duration such as 90s, not " + wording.Quote(text) + params.DurationHint(text)
	}
	return ""
}

func budgetProblem(nodes string) string {
	if n, _ := strconv.ParseUint(nodes, 10, 64); n > math.MaxInt32 { // on overflow n is the largest value
		return `is too large a count, which Karpenter would misread (use "100%" for no cap)`
	}
	return ""
}

// overflowsInt32 is the rule of every field of that format, which the API server does not enforce.
func overflowsInt32(value any) []problem {
	if n, _ := value.(int64); n > math.MaxInt32 || n < math.MinInt32 {
		return []problem{{"", "does not fit in the 32 bits that Karpenter has for it"}}
	}
	return nil
}

var hugeExponent = regexp.MustCompile(`[eE][+-]?\d{3}`)

// parseQuantity refuses what would take Kubernetes' parser minutes, such as 1e-999999999.
func parseQuantity(text string) (resource.Quantity, bool) {
	if len(text) > 64 || hugeExponent.MatchString(text) || !strings.ContainsAny(text, "0123456789") {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}

func quantityProblem(text string) string {
	if _, ok := parseQuantity(text); !ok {
		return "must be " + anyQuantity + ", not " + wording.Quote(text)
	}
	return ""
}
