package karpenter

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// A problem is a JSON path, and text that continues a sentence which begins with that path.
type problem struct{ path, text string }

// Check lists why the API server would refuse to create the object, unknown fields included. The
// sandbox validates objects with it.
// Like the server, it lets through some specs that the controller cannot use; Validate does not.
func Check(object rack.Object) (errs []error) {
	if _, known := definitions[object.Kind]; !known {
		return []error{fmt.Errorf("kind %q is not one of Karpenter's", object.Kind)}
	}
	meta := metav1.ObjectMeta{Name: object.Name, Labels: object.Labels}
	for _, err := range apivalidation.ValidateObjectMeta(&meta, false, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata")) {
		errs = append(errs, err)
	}
	c := checker{kind: object.Kind, serverOnly: true}
	for _, p := range c.check(object.Spec) {
		errs = append(errs, fmt.Errorf("spec%s %s", p.path, p.text))
	}
	return errs
}

// A checker collects the problems of one spec.
type checker struct {
	kind       rack.Kind
	serverOnly bool  // leave out what only the controller refuses
	celCost    int64 // what remains of the API server's budget
	problems   []problem
}

// specProblems lists what the API server or the controller would refuse in a spec.
func specProblems(kind rack.Kind, spec fields) []problem {
	return (&checker{kind: kind}).check(spec)
}

func (c *checker) check(spec fields) []problem {
	d := definitions[c.kind]
	defaulted := clone(spec)
	defaulting.PruneNonNullableNullsWithoutDefaults(defaulted, d.schema())
	defaulting.Default(defaulted, d.schema())
	c.celCost = celconfig.RuntimeCELCostBudget
	var sound any
	if !c.serverOnly {
		sound = defaultSpecs()[c.kind]
	}
	c.walk(d.root(), defaulted, sound, "")
	if c.problems == nil && !c.serverOnly {
		c.problems = controllerProblems(c.kind, defaulted)
	}
	return c.problems
}

// defaultSpecs are those of the workload pool and its class with nothing set. Most of any spec is the same as these.
var defaultSpecs = sync.OnceValue(func() map[rack.Kind]any {
	class, nodePool := workloadPool(nil, nil).objects(anyCluster)
	return map[rack.Kind]any{class.Kind: Defaulted(class).Spec, nodePool.Kind: Defaulted(nodePool).Spec}
})

// walk checks a value, unless it equals sound, which is known to be valid at that place.
func (c *checker) walk(n *node, value, sound any, path string) {
	if len(c.problems) > params.MaxProblems || sound != nil && reflect.DeepEqual(value, sound) {
		return
	}
	start := len(c.problems)
	if most := mostEntries[n.place]; most > 0 && len(asObject(value)) > most && !c.serverOnly {
		c.problems = append(c.problems, problem{path, fmt.Sprintf("has %d entries in all, over the limit of %d", len(asObject(value)), most)})
		return
	}
	if !c.checkSchema(n, value, path) {
		return
	}
	c.walkChildren(n, value, sound, path)
	c.checkRule(n, value, path)
	if n.cel != nil {
		c.checkCEL(n, value, path, c.problems[start:])
	}
}

// checkSchema reports whether the value fits the schema well enough for its children to be checked.
func (c *checker) checkSchema(n *node, value any, path string) bool {
	for _, err := range validation.ValidateCustomResource(nil, value, n.schema) {
		if err.Type == field.ErrorTypeRequired {
			c.problems = append(c.problems, problem{path + "." + err.Field, "is required"})
			continue
		}
		// A rule gives a better message than a pattern does.
		if _, isString := value.(string); !isString || n.props.Type == "array" || !c.checkRule(n, value, path) {
			c.problems = append(c.problems, problem{path, explain(n, value, err)})
		}
		return false
	}
	return true
}

func (c *checker) walkChildren(n *node, value, sound any, path string) {
	for i, item := range asList(value) {
		var soundItem any
		if items := asList(sound); i < len(items) {
			soundItem = items[i]
		}
		c.walk(n.each, item, soundItem, path+indexStep(i))
	}
	object := asObject(value)
	for _, key := range sortedKeys(object) {
		child, at := n.each, path+wording.PathStep(key)
		if child == nil {
			child = n.fields[key]
		}
		switch {
		case child != nil && n.place == ".limits" && key == "resources" && asObject(object[key]) != nil:
			c.problems = append(c.problems, problem{at, preV1 + "put its entries directly in nodePool.limits"})
		case child != nil:
			c.walk(child, object[key], asObject(sound)[key], at)
		case len(c.problems) <= params.MaxProblems:
			inConfig := !c.serverOnly && c.kind != rack.KindNodeOverlay
			c.problems = append(c.problems, problem{at, unknownField(key, sortedKeys(n.fields), inConfig)})
		}
	}
}

// checkRule reports whether the node's rule found a problem.
func (c *checker) checkRule(n *node, value any, path string) bool {
	if n.rule == nil || c.serverOnly {
		return false
	}
	found := n.rule(value)
	for _, p := range found {
		c.problems = append(c.problems, problem{path + p.path, p.text})
	}
	return found != nil
}

// checkCEL adds the node's broken CEL rules, unless a problem already found at or beneath the node
// explains them. A rule over a whole list or map is reported at each entry that breaks it by itself.
func (c *checker) checkCEL(n *node, value any, path string, known []problem) {
	if c.celCost < 0 || len(c.problems) > params.MaxProblems {
		return
	}
	var broken field.ErrorList
	broken, c.celCost = n.cel.Validate(context.Background(), nil, nil, value, nil, c.celCost)
	if c.celCost < 0 {
		c.problems = append(c.problems, problem{path, "is too large for the API server to check"})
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
			if !slices.ContainsFunc(known, func(p problem) bool { return within(p.path, at) }) {
				c.problems = append(c.problems, problem{at, byKarpenter + message})
			}
		}
	}
	for _, err := range broken {
		message, evaluated := celMessage(err)
		explained := len(known) > 0 && (!evaluated || known[len(known)-1].path == path)
		if !blamed[message] && !explained {
			c.problems = append(c.problems, problem{path, byKarpenter + message})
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
		found = append(found, single{wording.PathStep(key), fields{key: document.At(value, key)}})
	}
	return found
}
