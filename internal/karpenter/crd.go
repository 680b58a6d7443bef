package karpenter

import (
	"fmt"
	"sync"

	awsapis "github.com/aws/karpenter-provider-aws/pkg/apis"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/rackd/rackd/internal/rack"
)

// A definition is the spec's part of one CRD. Each piece is prepared on first use, since compiling
// the CEL rules takes a noticeable time.
type definition struct {
	schema func() *structural.Structural
	root   func() *node
}

// The CRDs are the AWS provider's, since only its copies restrict the karpenter.k8s.aws labels.
var definitions = map[rack.Kind]definition{
	rack.KindNodeClass:   define(rack.KindNodeClass, classRules),
	rack.KindNodePool:    define(rack.KindNodePool, poolRules),
	rack.KindNodeOverlay: define(rack.KindNodeOverlay, overlayRules),
}

func define(kind rack.Kind, rules map[string]rule) definition {
	props := sync.OnceValue(func() *apiextensions.JSONSchemaProps { return specProps(kind) })
	schema := sync.OnceValue(func() *structural.Structural {
		s, err := structural.NewStructural(props())
		mustCompile(err)
		return s
	})
	return definition{schema, sync.OnceValue(func() *node {
		return compile(*props(), cel.NewValidator(schema(), false, celconfig.PerCallLimit), rules, "")
	})}
}

func specProps(kind rack.Kind) *apiextensions.JSONSchemaProps {
	var props apiextensions.JSONSchemaProps
	for _, crd := range awsapis.CRDs {
		if crd.Spec.Names.Kind == string(kind) {
			spec := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
			mustCompile(apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&spec, &props, nil))
		}
	}
	return &props
}

// mustCompile panics, because the CRDs are built into the program and no input can break them.
func mustCompile(err error) {
	if err != nil {
		panic(fmt.Errorf("compile Karpenter's CRDs: %w", err))
	}
}

// A node is one place in a spec, with the API server's validators cut down to that place alone.
// Running them node by node gives the server's verdict with an exact path for each problem, and lets
// the rest of a spec be checked when one part has the wrong type.
type node struct {
	place  string // such as ".disruption.budgets[].nodes"; the values of a map are "[]" too
	props  apiextensions.JSONSchemaProps
	schema prebuilt
	cel    *cel.Validator   // nil: no CEL rules here
	rule   rule             // nil: the controller asks no more than the API server
	fields map[string]*node // of an object with fixed fields
	each   *node            // of a list or a map
}

func compile(props apiextensions.JSONSchemaProps, tree *cel.Validator, rules map[string]rule, place string) *node {
	if tree == nil {
		tree = &cel.Validator{}
	}
	n := &node{place: place, rule: rules[place]}
	switch {
	case props.Format == "int32":
		n.rule = overflowsInt32
	case props.Items != nil:
		n.each = compile(*props.Items.Schema, tree.Items, rules, place+"[]")
	case props.AdditionalProperties != nil:
		n.each = compile(*props.AdditionalProperties.Schema, tree.AdditionalProperties, rules, place+"[]")
	case props.Properties != nil:
		n.fields = map[string]*node{}
		for name, child := range props.Properties {
			subtree := tree.Properties[name]
			n.fields[name] = compile(child, &subtree, rules, place+"."+name)
		}
	}
	if len(props.XValidations) > 0 {
		own := *tree
		own.Items, own.Properties, own.AdditionalProperties = nil, nil, nil
		n.cel = &own
	}
	props.Items, props.Properties, props.AdditionalProperties = nil, nil, nil
	_, schema, err := validation.NewSchemaValidator(&props)
	mustCompile(err)
	n.props, n.schema = props, prebuilt{validate.NewSchemaValidator(schema, nil, "", strfmt.Default)}
	return n
}

// prebuilt is the validator that the API server's own would build afresh for every value.
type prebuilt struct{ validator *validate.SchemaValidator }

func (p prebuilt) Validate(value any, _ ...validation.ValidationOption) *validate.Result {
	return p.validator.Validate(value)
}

// Defaulted returns a copy of the object with the defaults that the API server would fill in.
func Defaulted(object rack.Object) rack.Object {
	if d, known := definitions[object.Kind]; known && object.Spec != nil {
		object.Spec = asObject(clone(object.Spec))
		dropNulls(object.Spec)
		defaulting.Default(object.Spec, d.schema())
	}
	return object
}
