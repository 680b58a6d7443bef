package karpenter

import (
	"maps"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// readOverlays decodes the entries of the overlays parameter. Each is a NodeOverlay's spec plus its name.
func readOverlays(v rack.Values) ([]any, error) {
	text := params.Overlays.Of(v)
	if text == "" {
		return nil, nil
	}
	decoded, err := decodeJSON(text)
	return asList(decoded), err
}

func overlaySpec(entry any) fields {
	spec := maps.Clone(asObject(entry))
	delete(spec, "name")
	return spec
}

// overlayProblems checks one entry: first the rules in which the parameter is stricter than the CRD.
func overlayProblems(entry any) (problems []problem) {
	if asObject(entry) == nil {
		return []problem{{"", "must be an object, not " + describe(entry)}}
	}
	switch name := document.At(entry, "name"); {
	case name == nil:
		problems = append(problems, problem{".name", "is required"})
	case !params.IsName(asString(name)):
		problems = append(problems, problem{".name", "must be " + params.NameRule + ", not " + describe(name)})
	}
	requirements, isList := document.At(entry, "requirements").([]any)
	if isList && len(requirements) == 0 {
		problems = append(problems, problem{".requirements", "must not be empty: it selects the instance types that the overlay applies to"})
	}
	capacity := document.At(entry, "capacity")
	dropNulls(capacity)
	noCapacity := capacity == nil || asObject(capacity) != nil && len(asObject(capacity)) == 0
	if noCapacity && document.At(entry, "price") == nil && document.At(entry, "priceAdjustment") == nil {
		problems = append(problems, problem{"", "must set at least one of capacity, price and priceAdjustment"})
	}
	return append(problems, specProblems(rack.KindNodeOverlay, overlaySpec(entry))...)
}
