package convert

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// Convert reads pools, their node classes and overlays. It reports what became of each field.
func Convert(text string) (Conversion, error) {
	objects, err := document.Read(text)
	if err != nil {
		return Conversion{}, err
	}
	a := assembly{values: map[string]any{}, renamed: map[string]string{}}
	pools, objects := takeKinds(objects, "Provisioner", "NodePool")
	overlays, objects := takeKinds(objects, "NodeOverlay")
	switch {
	case len(pools) > 1+params.MaxExtraPools || len(overlays) > params.MaxOverlays:
		err = document.Refuse("", "it holds %d pools and %d overlays, and a rack takes %d and %d", len(pools), len(overlays), 1+params.MaxExtraPools, params.MaxOverlays)
	case len(pools) > 0:
		err = a.addPools(pools, objects)
	case len(overlays) == 0 || slices.ContainsFunc(objects, func(o document.Map) bool { return isKind(o, "", "AWSNodeTemplate", "EC2NodeClass") }):
		err = a.addPool(karpenter.WorkloadPool, "", objects)
	default:
		for _, other := range objects {
			a.drop(titleOf(other), "It is neither a pool, a node class nor an overlay.")
		}
	}
	if err = cmp.Or(err, a.addOverlays(overlays)); err != nil {
		return Conversion{}, err
	}
	values, problems := validated(a.values)
	for _, problem := range problems {
		a.Fail("", "as converted, %s", problem.Message)
	}
	if err := a.Err(); err != nil {
		return Conversion{}, err
	}
	return Conversion{Source: strings.Join(a.forms, " and "), Params: values, Notes: a.notes}, nil
}

// assembly puts the objects of a document together as parameters.
type assembly struct {
	converter
	values  map[string]any // the documents of JSON parameters
	forms   []string
	renamed map[string]string // each pool's name in the result, by its name in the source
}

func isKind(object document.Map, kinds ...string) bool {
	return slices.Contains(kinds, document.Text(object, "kind"))
}

func takeKinds(objects []document.Map, kinds ...string) (taken, rest []document.Map) {
	for _, object := range objects {
		if isKind(object, kinds...) {
			taken = append(taken, object)
		} else {
			rest = append(rest, object)
		}
	}
	return taken, rest
}

func nameOf(object document.Map) string { return document.Text(object, "metadata", "name") }

func titleOf(object document.Map) string {
	return strings.TrimSpace(fmt.Sprintf("%.60s %.70s", document.Text(object, "kind"), nameOf(object)))
}

func (a *assembly) addForm(form string) {
	if !slices.Contains(a.forms, form) {
		a.forms = append(a.forms, form)
	}
}

// addPools gives karpenter_config the pool that is most like the rack's general one, and makes the others additional.
func (a *assembly) addPools(pools, others []document.Map) error {
	classes, others := takeKinds(others, "AWSNodeTemplate", "EC2NodeClass")
	rank := func(pool document.Map) int {
		switch name := nameOf(pool); {
		case name == karpenter.WorkloadPool:
			return 0
		case name == "default":
			return 1
		case document.At(pool, "spec", "taints") == nil && document.At(pool, "spec", "template", "spec", "taints") == nil:
			return 2
		}
		return 3
	}
	slices.SortStableFunc(pools, func(a, b document.Map) int { return rank(a) - rank(b) })
	used := make([]bool, len(classes))
	for i, pool := range pools {
		name, title, objects := nameOf(pool), "", []document.Map{pool}
		if _, twice := a.renamed[name]; twice {
			return document.Refuse("metadata.name", "two pools are named %s; give each a name of its own", wording.Quote(name))
		}
		if len(pools) > 1 {
			title = titleOf(pool)
		}
		switch {
		case i == 0:
			a.renamed[name], objects = karpenter.WorkloadPool, append(objects, others...)
		case params.IsReservedPool(name):
			a.renamed[name] = name + "-pool"
		default:
			a.renamed[name] = strings.ReplaceAll(name, ".", "-")
		}
		ref := cmp.Or(document.Text(pool, "spec", "template", "spec", "nodeClassRef", "name"), document.Text(pool, "spec", "providerRef", "name"))
		at := slices.IndexFunc(classes, func(class document.Map) bool {
			return nameOf(class) == ref || len(classes) == 1 && (ref == "" && len(pools) == 1 || nameOf(class) == "")
		})
		if at >= 0 {
			var class document.Map
			_ = document.Recode(classes[at], &class) // a copy, since converting takes it apart and pools may share it
			objects, used[at] = append(objects, class), true
		} else if ref != "" && len(classes) > 0 {
			a.drop(titleOf(pool)+"'s node class", fmt.Sprintf("The document has none named %s.", wording.Quote(ref)))
		}
		if err := a.addPool(a.renamed[name], title, objects); err != nil {
			return err
		}
	}
	for i, class := range classes {
		if !used[i] {
			a.drop(titleOf(class), "No pool in the document refers to it.")
		}
	}
	return nil
}

// addPool puts the title, unless it is empty, before each note and problem.
func (a *assembly) addPool(name, title string, objects []document.Map) error {
	c := &converter{name: name, config: document.Map{}}
	forms, err := c.convert(objects)
	if refusal, ok := errors.AsType[*rack.Error](err); ok && title != "" {
		for i, problem := range refusal.Problems {
			refusal.Problems[i].Message = strings.Replace(problem.Message, document.Param+": ", document.Param+": "+title+": ", 1)
		}
		return rack.Invalid(refusal.Problems...)
	}
	if err != nil {
		return err
	}
	for _, form := range forms {
		a.addForm(form)
	}
	home, prefix := params.KarpenterConfig.Name, ""
	if name == karpenter.WorkloadPool {
		a.values[home] = c.config
	} else {
		entries, _ := a.values[params.ExtraPools.Name].([]document.Map)
		home = fmt.Sprintf("%s[%d]", params.ExtraPools.Name, len(entries))
		c.config[params.FieldName.Name], prefix = name, home+"."
		a.values[params.ExtraPools.Name] = append(entries, c.config)
	}
	if title != "" {
		a.note(moved, title, home, fmt.Sprintf("%s is now pool %s, in %s.", title, name, home))
		title += ": "
	}
	for _, note := range c.notes {
		if note.To != "" {
			note.To = prefix + note.To
		}
		a.note(note.Action, note.From, note.To, title+note.Message)
	}
	return nil
}

func (a *assembly) addOverlays(overlays []document.Map) error {
	var entries []document.Map
	for i, overlay := range overlays {
		title, home := titleOf(overlay), fmt.Sprintf("%s[%d]", params.Overlays.Name, i)
		if apiVersion := document.Text(overlay, "apiVersion"); apiVersion != "" && apiVersion != "karpenter.sh/v1alpha1" {
			return document.Refuse("apiVersion", "%.60q has no kind NodeOverlay that can be converted", apiVersion)
		}
		a.addForm("v1alpha1 NodeOverlay")
		a.note(moved, title, home, title+" is now "+home+".")
		entry := document.Map{"name": strings.ReplaceAll(nameOf(overlay), ".", "-")}
		spec, _ := a.Shape(overlay["spec"], reflect.TypeFor[v1alpha1.NodeOverlaySpec](), title+": spec").(document.Map)
		maps.Copy(entry, spec)
		requirements, _ := entry["requirements"].([]any)
		if len(requirements) == 0 {
			entry["requirements"] = []any{document.Map{"key": "kubernetes.io/arch", "operator": "Exists"}}
			a.note(defaulted, "", home+".requirements", title+" selects every instance type. The parameter needs a requirement, so it has one that all meet.")
		}
		for _, requirement := range requirements {
			values, _ := document.At(requirement, "values").([]any)
			for j, value := range values {
				if old, _ := value.(string); document.Text(requirement, "key") == karpv1.NodePoolLabelKey && cmp.Or(a.renamed[old], old) != old {
					values[j] = a.renamed[old]
					a.note(moved, title, home+".requirements", fmt.Sprintf("%s selects pool %s, which is now %s.", title, old, a.renamed[old]))
				}
			}
		}
		entries = append(entries, entry)
	}
	for _, path := range a.Unknown {
		a.drop(path, "A NodeOverlay has no such field.")
	}
	if entries != nil {
		a.values[params.Overlays.Name] = entries
	}
	return a.Err()
}
