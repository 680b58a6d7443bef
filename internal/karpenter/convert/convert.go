// Package convert turns Karpenter's manifests, and older and foreign forms of a node pool, into values of
// parameters that behave as the originals did.
package convert

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// The actions of a ConversionNote.
const (
	moved     = "moved"
	defaulted = "defaulted"
	dropped   = "dropped"
)

// configSchema gives the type of each path of karpenter_config.
type configSchema struct {
	NodePool     karpv1.NodePoolSpec    `json:"nodePool"`
	EC2NodeClass awsv1.EC2NodeClassSpec `json:"ec2NodeClass"`
}

// converter makes the overrides of one pool. It takes fields out of the source as it deals with them, so what is left was not carried.
type converter struct {
	document.Shaper
	name   string // of the pool that it makes
	config document.Map
	notes  []ConversionNote

	annotated field // the kubelet settings in the pool's annotation
}

// convert reads one pool, its node class, or both, and returns their forms.
func (c *converter) convert(objects []document.Map) (forms []string, _ error) {
	parts, err := c.recognise(objects)
	if err != nil {
		return nil, err
	}
	for _, p := range parts {
		forms = append(forms, string(p.form))
		if p.form.isClass() {
			c.class(p)
		} else {
			c.pool(p)
		}
		c.dropRest(p.spec)
	}
	if last := parts[len(parts)-1]; last.whole && !last.form.isClass() {
		c.note(defaulted, "", "ec2NodeClass", "The pool comes without its node class, so the rack decides its image, disks, disk encryption, metadata options and tags, and it has no user data.")
	}
	if c.annotated.present() {
		if c.at(kubeletPath) != nil {
			c.drop("kubelet", "The pool's annotation wins over it.")
			delete(c.config["ec2NodeClass"].(document.Map), "kubelet")
		}
		c.kubelet(c.annotated)
	}
	for _, path := range c.Unknown {
		c.drop(path, "Karpenter v1 has no such field.")
	}
	if err := c.Err(); err != nil {
		return nil, err
	}
	_, problems := validated(map[string]any{params.KarpenterConfig.Name: c.config})
	for _, problem := range problems {
		c.Fail(c.origin(problem.Path), "as converted, %s", problem.Message)
	}
	if len(problems) == 0 && len(c.config) == 0 {
		c.Fail("", "it holds no field that karpenter_config can carry")
	}
	return forms, c.Err()
}

// validated makes values of JSON parameters.
func validated(documents map[string]any) (rack.Values, []rack.Problem) {
	typed := map[string]string{}
	for name, value := range documents {
		var encoded strings.Builder
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // plain data
		typed[name] = encoded.String()
	}
	values, problems := params.Set(rack.Settings{Version: params.PerZoneCountSince}, typed)
	if len(problems) == 0 {
		problems = karpenter.Validate(rack.Settings{}, rack.Settings{Values: values})
	}
	return values, problems
}

// setting names what decides a thing that the source leaves open.
func (c *converter) setting(param, field string) string {
	if c.name == karpenter.WorkloadPool {
		return "the rack's " + param
	}
	return "the entry's " + field
}

// origin is the path in the source of a path in karpenter_config, or empty if it has none.
func (c *converter) origin(path string) string {
	var best ConversionNote
	for _, note := range c.notes {
		if rest, ok := strings.CutPrefix(path, note.To); ok && note.Action == moved && len(note.To) > len(best.To) &&
			(rest == "" || rest[0] == '.' || rest[0] == '[') {
			best = note
		}
	}
	if best.To == "" {
		return ""
	}
	return best.From + path[len(best.To):]
}

// field is a value of the source, and where it was. Its value is nil if the source lacks it.
type field struct {
	value any
	path  string
}

func (f field) present() bool { return f.value != nil }

// peek is the field under a dotted path.
func (f field) peek(path string) field {
	return field{document.At(f.value, strings.Split(path, ".")...), document.Join(f.path, path)}
}

// take removes the field under a dotted path from the source, with the maps that this empties.
func (f field) take(path string) field {
	key, rest, nested := strings.Cut(path, ".")
	parent, _ := f.value.(document.Map)
	child := field{parent[key], document.Join(f.path, key)}
	if !nested {
		delete(parent, key)
		return child
	}
	taken := child.take(rest)
	if left, ok := child.value.(document.Map); ok && len(left) == 0 {
		delete(parent, key)
	}
	return taken
}

func (f field) keys() []string {
	entries, _ := f.value.(document.Map)
	return slices.Sorted(maps.Keys(entries))
}

func (c *converter) at(path string) any { return document.At(c.config, strings.Split(path, ".")...) }

// shape gives a field the JSON types that a path of karpenter_config has.
func (c *converter) shape(from field, to string) any {
	t := reflect.TypeFor[configSchema]()
	for key := range strings.SplitSeq(to, ".") {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		t, _ = document.Field(t, key) // the paths are ours
	}
	return c.Shape(from.value, t, from.path)
}

// move carries a field over as it is.
func (c *converter) move(from field, to string) {
	if from.present() {
		c.rewrite(from, to, c.shape(from, to), "")
	}
}

// rewrite carries a field over as another value.
func (c *converter) rewrite(from field, to string, value any, why string) {
	document.Put(c.config, value, strings.Split(to, ".")...)
	c.note(moved, from.path, to, strings.TrimSpace(fmt.Sprintf("%s is now %s. %s", from.path, to, why)))
}

// fill writes out a default, unless the source gave a value.
func (c *converter) fill(to string, value any, why string) {
	if c.at(to) == nil {
		document.Put(c.config, value, strings.Split(to, ".")...)
		shown, _ := json.Marshal(value) // plain data
		c.note(defaulted, "", to, fmt.Sprintf("%s is set to %s. %s", to, shown, why))
	}
}

func (c *converter) drop(path, why string) {
	c.note(dropped, path, "", fmt.Sprintf("%s is not carried. %s", path, why))
}

func (c *converter) dropFields(parent field, why string, paths ...string) {
	for _, path := range paths {
		if f := parent.take(path); f.present() {
			c.drop(f.path, why)
		}
	}
}

func (c *converter) dropRest(f field) {
	entries, _ := f.value.(document.Map)
	for _, key := range f.keys() {
		child := field{entries[key], document.Join(f.path, key)}
		if slices.Contains(sections, key) {
			if _, ok := child.value.(document.Map); !ok {
				c.Fail(child.path, "expected an object of `key: value` entries")
			}
			c.dropRest(child)
		} else {
			c.drop(child.path, "Karpenter v1 has no such field here"+wording.DidYouMean(key, slices.DeleteFunc(slices.Clone(fieldNames), func(name string) bool { return name == key }))+".")
		}
	}
}

func (c *converter) note(action, from, to, message string) {
	c.notes = append(c.notes, ConversionNote{Action: action, From: from, To: to, Message: message})
}

// scalar reads a field as a Go value. It reports false if the field is absent or has a problem.
func scalar[T bool | int64 | string](c *converter, f field) (value T, ok bool) {
	if f.present() {
		value, ok = c.Shape(f.value, reflect.TypeFor[T](), f.path).(T)
	}
	return value, ok
}
