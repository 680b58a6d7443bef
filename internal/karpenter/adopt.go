package karpenter

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// The codes of Adopt's findings.
const (
	CodeNotAdopted    = "not_adopted"
	CodePartlyAdopted = "partly_adopted"
)

// Adoptable reports whether a live object is one that Convox or rackd could have made: nothing
// else manages it and, if it is a pool, its nodes carry Convox's label. A class goes with its pool.
func Adoptable(object rack.Object) bool {
	if manager := object.Labels[k8s.LabelManagedBy]; object.Deleting || manager != "" && manager != k8s.Manager && !strings.EqualFold(manager, "convox") {
		return false
	}
	return object.Kind != rack.KindNodePool ||
		document.At(clone(document.At(object.Spec, "template", "metadata")), "labels", params.LabelPool) == object.Name
}

// Adopt returns base's values plus the fewest that render the live pools, classes and overlays at its
// version: flat parameters where they can say it, and overrides for the rest. A value in base stays
// as it is. The findings name what no values can express.
func Adopt(cluster string, base rack.Settings, live []rack.Object) (rack.Values, []rack.Finding) {
	a := adoption{cluster: cluster, Settings: base.With(), live: map[string]rack.Object{}}
	for _, name := range ownParams {
		delete(a.Values, name)
	}
	var pools, overlays []rack.Object
	var extra []reading
	for _, object := range slices.SortedFunc(slices.Values(live), func(x, y rack.Object) int { return cmp.Compare(x.Name, y.Name) }) {
		if !Adoptable(object) {
			continue
		}
		object = Defaulted(object)
		a.live[object.ID()] = object
		switch {
		case object.Kind == rack.KindNodeOverlay:
			overlays = append(overlays, object)
		case object.Kind != rack.KindNodePool || object.Name == WorkloadPool:
		case object.Name != BuildPool:
			pools = append(pools, object)
		case !params.BuildEnabled.Of(base.Values):
			a.leave(object, "the rack has no build node group")
			delete(a.live, object.ID())
		}
	}
	for _, object := range pools {
		extra = append(extra, a.read(object.Name))
	}
	a.readOwnPools(extra)
	a.readExtraPools(pools)
	a.readOverlays(overlays)
	a.reportDifferences()
	maps.Copy(a.Values, base.Values)
	return a.Values, a.findings
}

type adoption struct {
	rack.Settings
	cluster  string
	live     map[string]rack.Object // adoptable and defaulted, by ID
	findings []rack.Finding
}

// read gives the live specs of a pool and its class. Either may be nil.
func (a *adoption) read(name string) reading {
	return reading{
		a.live[rack.Object{Kind: rack.KindNodePool, Name: name}.ID()].Spec,
		a.live[rack.Object{Kind: rack.KindNodeClass, Name: name}.ID()].Spec,
	}
}

func (a *adoption) leave(object rack.Object, reason string) {
	a.findings = append(a.findings, rack.Finding{
		Code:     CodeNotAdopted,
		Resource: object.ID(),
		Message:  fmt.Sprintf("%s is left as it is, outside the rack's parameters: %s", object.ID(), reason),
	})
}

// problemsWith lists what is wrong with giving a parameter this canonical value.
func (a *adoption) problemsWith(param, value string) []rack.Problem {
	return Validate(a.Settings, a.With(rack.Change{Param: param, New: &value}))
}

func (a *adoption) readExtraPools(pools []rack.Object) {
	var entries []rack.Values
	fits := func(entry rack.Values) bool {
		return len(params.EncodePools(append(slices.Clip(entries), entry))) <= params.MaxDocumentBytes
	}
	for _, object := range pools {
		if _, problems := params.FieldName.Parse(object.Name); problems != nil {
			a.leave(object, "its "+problems[0].Message)
			continue
		}
		if len(entries) == params.MaxExtraPools {
			a.leave(object, fmt.Sprintf("a rack has at most %d additional pools", params.MaxExtraPools))
			continue
		}
		flat := a.readEntry(object.Name)
		for _, problem := range a.problemsWith(params.ExtraPools.Name, params.EncodePools([]rack.Values{flat})) {
			delete(flat, strings.TrimPrefix(problem.Path, "[0]."))
		}
		switch whole := a.withOverrides(flat); {
		case fits(whole):
			entries = append(entries, whole)
		case fits(flat):
			entries = append(entries, flat)
		default:
			a.leave(object, noRoomIn(params.ExtraPools.Name))
		}
	}
	if entries != nil {
		a.Values[params.ExtraPools.Name] = params.EncodePools(entries)
	}
}

func (a *adoption) readOverlays(overlays []rack.Object) {
	var entries []any
	for _, object := range overlays {
		entry := fields{"name": object.Name}
		maps.Copy(entry, object.Spec)
		if len(entries) == params.MaxOverlays {
			a.leave(object, fmt.Sprintf("a rack has at most %d overlays", params.MaxOverlays))
		} else if len(encodeJSON(append(entries, entry))) > params.MaxDocumentBytes {
			a.leave(object, noRoomIn(params.Overlays.Name))
		} else if problems := Validate(rack.Settings{}, rack.Settings{Values: rack.Values{params.Overlays.Name: encodeJSON([]any{entry})}}); problems != nil {
			a.leave(object, strings.TrimLeft(strings.TrimPrefix(problems[0].Message, params.Overlays.Name+"[0]"), ". "))
		} else {
			entries = append(entries, entry)
		}
	}
	if entries != nil {
		take(a.Values, params.Overlays, encodeJSON(entries))
	}
}

func noRoomIn(param string) string {
	return fmt.Sprintf("it would take %s over its limit of %d KiB", param, params.MaxDocumentBytes>>10)
}

// reportDifferences finds the adopted objects that the values do not render as they are.
func (a *adoption) reportDifferences() {
	rendered, _ := RenderOver(a.cluster, a.Settings, a.Settings, slices.Collect(maps.Values(a.live))) // the values were validated as they were read
	for _, want := range rendered {
		object, found := a.live[want.ID()]
		if !found || want.Kind == rack.KindNodeClass && a.read(want.Name).pool == nil {
			continue
		}
		diffs := Diff(object, want)
		if diffs == nil {
			continue
		}
		paths := make([]string, len(diffs))
		for i, diff := range diffs {
			paths[i] = diff.Path
		}
		message := fmt.Sprintf("no parameter can express %s of %s, which will show as drift", strings.Join(paths, ", "), want.ID())
		if slices.ContainsFunc(diffs, func(diff rack.FieldDiff) bool { return diff.Rolls }) {
			message += "; overwriting it replaces every node of the pool"
		}
		a.findings = append(a.findings, rack.Finding{
			Code: CodePartlyAdopted, Resource: want.ID(), Message: message,
			Remedy: "leave the object as it is, or overwrite it with a confirmed reconcile",
		})
	}
}
