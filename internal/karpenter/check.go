package karpenter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// A fault is a JSON path, and text that continues a sentence which begins with that path.
type fault struct{ path, text string }

// Check lists why the API server would refuse to create the object, unknown fields included.
// Like the server, it lets through some specs that the controller cannot use; Validate does not.
func Check(object rack.Object) (errs []error) {
	if _, known := definitions[object.Kind]; !known {
		return []error{fmt.Errorf("kind %q is not one of Karpenter's", object.Kind)}
	}
	meta := metav1.ObjectMeta{Name: object.Name, Labels: object.Labels}
	for _, err := range apivalidation.ValidateObjectMeta(&meta, false, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata")) {
		errs = append(errs, err)
	}
	c := checker{serverOnly: true, passed: map[leaf]bool{}}
	for _, f := range c.specFaults(object.Kind, object.Spec) {
		errs = append(errs, fmt.Errorf("spec%s %s", f.path, f.text))
	}
	return errs
}

// A checker checks any number of specs, one at a time.
type checker struct {
	serverOnly bool          // leave out what only the controller objects to
	passed     map[leaf]bool // many specs repeat the same keys and values

	// About the spec in hand:
	kind    rack.Kind
	celCost int64 // what remains of the API server's budget
	faults  []fault
}

type leaf struct {
	node *node
	text string
}

func (c *checker) specFaults(kind rack.Kind, spec fields) []fault {
	d := definitions[kind]
	defaulted := clone(spec)
	defaulting.PruneNonNullableNullsWithoutDefaults(defaulted, d.schema())
	defaulting.Default(defaulted, d.schema())
	c.kind, c.celCost, c.faults = kind, celconfig.RuntimeCELCostBudget, nil
	c.walk(d.root(), defaulted, "")
	if c.faults == nil && !c.serverOnly {
		c.faults = controllerFaults(kind, defaulted)
	}
	return c.faults
}

// freeFormFaults checks only the labels and taints of an additional pool. Its other fields come
// from syntaxes that admit nothing which Karpenter refuses, and checking them for 50 pools would
// be a third of the time of the largest request.
func (c *checker) freeFormFaults(spec fields) []fault {
	c.kind, c.celCost, c.faults = rack.KindNodePool, celconfig.RuntimeCELCostBudget, nil
	template := definitions[rack.KindNodePool].root().fields["template"]
	c.walk(template.fields["metadata"], dig(spec, "template", "metadata"), ".template.metadata")
	c.checkRule(template.fields["spec"], dig(spec, "template", "spec"), ".template.spec")
	return c.faults
}

func (c *checker) walk(n *node, value any, path string) {
	text, isString := value.(string)
	if len(c.faults) > params.MaxProblems || isString && c.passed[leaf{n, text}] {
		return
	}
	start := len(c.faults)
	if most := mostEntries[n.place]; most > 0 && len(asObject(value)) > most && !c.serverOnly {
		c.faults = append(c.faults, fault{path, fmt.Sprintf("has %d entries in all, over the limit of %d", len(asObject(value)), most)})
		return
	}
	if !c.checkSchema(n, value, path) {
		return
	}
	c.walkChildren(n, value, path)
	c.checkRule(n, value, path)
	if n.cel != nil && (len(c.faults) > start || !c.vouchesFor(n, value)) {
		c.checkCEL(n, value, path, c.faults[start:])
	}
	if isString && len(c.faults) == start {
		c.passed[leaf{n, text}] = true
	}
}

// vouchesFor reports that a value with no fault so far cannot break the node's CEL rules. Those on
// an overlay's requirements would take half the time of the largest value, and ask only one thing
// that requirementFaults does not: values for NotIn.
func (c *checker) vouchesFor(n *node, value any) bool {
	return c.kind == rack.KindNodeOverlay && n.place == ".requirements" && !c.serverOnly &&
		!slices.ContainsFunc(asList(value), func(item any) bool {
			return dig(item, "operator") == "NotIn" && len(asList(dig(item, "values"))) == 0
		})
}

// checkSchema reports whether the value is sound enough to look into.
func (c *checker) checkSchema(n *node, value any, path string) bool {
	for _, err := range validation.ValidateCustomResource(nil, value, n.schema) {
		if err.Type == field.ErrorTypeRequired {
			c.faults = append(c.faults, fault{path + "." + err.Field, "is required"})
			continue
		}
		// A rule knows better than a pattern what was meant.
		if _, isString := value.(string); !isString || n.props.Type == "array" || !c.checkRule(n, value, path) {
			c.faults = append(c.faults, fault{path, explain(n, value, err)})
		}
		return false
	}
	return true
}

func (c *checker) walkChildren(n *node, value any, path string) {
	for i, item := range asList(value) {
		c.walk(n.each, item, path+indexStep(i))
	}
	object := asObject(value)
	for _, key := range sortedKeys(object) {
		child, at := n.each, path+wording.PathStep(key)
		if child == nil {
			child = n.fields[key]
		}
		switch {
		case child != nil && n.place == ".limits" && key == "resources" && asObject(object[key]) != nil:
			c.faults = append(c.faults, fault{at, preV1 + "put its entries directly in nodePool.limits"})
		case child != nil:
			c.walk(child, object[key], at)
		case len(c.faults) <= params.MaxProblems:
			inConfig := !c.serverOnly && c.kind != rack.KindNodeOverlay
			c.faults = append(c.faults, fault{at, unknownField(key, sortedKeys(n.fields), inConfig)})
		}
	}
}

// checkRule reports whether the node's rule found a fault.
func (c *checker) checkRule(n *node, value any, path string) bool {
	if n.rule == nil || c.serverOnly {
		return false
	}
	found := n.rule(value)
	for _, f := range found {
		c.faults = append(c.faults, fault{path + f.path, f.text})
	}
	return found != nil
}

// checkCEL adds the node's broken CEL rules, unless a fault already found at or beneath the node
// explains them. A rule over a whole list or map is laid on the entries that break it alone.
func (c *checker) checkCEL(n *node, value any, path string, known []fault) {
	if c.celCost < 0 || len(c.faults) > params.MaxProblems {
		return
	}
	var broken field.ErrorList
	broken, c.celCost = n.cel.Validate(context.Background(), nil, nil, value, nil, c.celCost)
	if c.celCost < 0 {
		c.faults = append(c.faults, fault{path, "is too large for the API server to check"})
		return
	}
	if len(broken) == 0 {
		return
	}
	blamed := map[string]bool{}
	for _, entry := range singles(n, value) {
		alone, _ := n.cel.Validate(context.Background(), nil, nil, entry.alone, nil, celconfig.RuntimeCELCostBudget)
		at := path + entry.step
		for _, err := range alone {
			message, _ := celMessage(err)
			blamed[message] = true
			if !slices.ContainsFunc(known, func(f fault) bool { return within(f.path, at) }) {
				c.faults = append(c.faults, fault{at, byKarpenter + message})
			}
		}
	}
	for _, err := range broken {
		message, evaluated := celMessage(err)
		explained := len(known) > 0 && (!evaluated || known[len(known)-1].path == path)
		if !blamed[message] && !explained {
			c.faults = append(c.faults, fault{path, byKarpenter + message})
		}
	}
}

// celMessage is a broken rule's own message. A rule is not evaluated to the end when a field that
// it reads is missing or has the wrong type.
func celMessage(err *field.Error) (message string, evaluated bool) {
	if i := strings.LastIndex(err.Detail, " rule: "); i >= 0 {
		return err.Detail[i+len(" rule: "):], false
	}
	return err.Detail, true
}

// A single is one entry of a list or map, in a list or map of its own.
type single struct {
	step  string
	alone any
}

func singles(n *node, value any) (found []single) {
	if n.each == nil {
		return nil
	}
	for i, item := range asList(value) {
		found = append(found, single{indexStep(i), []any{item}})
	}
	for _, key := range sortedKeys(asObject(value)) {
		found = append(found, single{wording.PathStep(key), fields{key: dig(value, key)}})
	}
	return found
}
