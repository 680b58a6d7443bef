package karpenter

import (
	"maps"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// readOverlays decodes the entries of the overlays parameter. Each is a NodeOverlay's spec plus its name.
func readOverlays(v rack.Values) ([]any, error) {
	text := params.Overlays.Of(v)
	if text == "" {
		return nil, nil
	}
	document, err := decodeJSON(text)
	return asList(document), err
}

func overlaySpec(entry any) fields {
	spec := maps.Clone(asObject(entry))
	delete(spec, "name")
	return spec
}

// overlayFaults checks one entry: first the rules in which the parameter is stricter than the CRD.
func (c *checker) overlayFaults(entry any) (faults []fault) {
	if asObject(entry) == nil {
		return []fault{{"", "must be an object, not " + describe(entry)}}
	}
	switch name := dig(entry, "name"); {
	case name == nil:
		faults = append(faults, fault{".name", "is required"})
	case !params.IsName(asString(name)):
		faults = append(faults, fault{".name", "must be " + params.NameRule + ", not " + describe(name)})
	}
	requirements, isList := dig(entry, "requirements").([]any)
	if isList && len(requirements) == 0 {
		faults = append(faults, fault{".requirements", "must not be empty: it selects the instance types that the overlay applies to"})
	}
	capacity := dig(entry, "capacity")
	dropNulls(capacity)
	noCapacity := capacity == nil || asObject(capacity) != nil && len(asObject(capacity)) == 0
	if noCapacity && dig(entry, "price") == nil && dig(entry, "priceAdjustment") == nil {
		faults = append(faults, fault{"", "must set at least one of capacity, price and priceAdjustment"})
	}
	return append(faults, c.specFaults(rack.KindNodeOverlay, overlaySpec(entry))...)
}
