package karpenter

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// Diff lists the fields in which two specs of one kind differ in meaning once defaults are filled
// in. Lists count as one field. If either spec is nil the object comes or goes, and nothing rolls.
func Diff(from, to rack.Object) []rack.FieldDiff {
	if from.Spec == nil {
		from.Kind = to.Kind
	}
	d := differ{kind: from.Kind, from: Defaulted(from).Spec, to: Defaulted(to).Spec}
	d.compareFields(d.from, d.to, "", "")
	return d.diffs
}

type differ struct {
	kind     rack.Kind
	from, to fields
	diffs    []rack.FieldDiff
}

func (d *differ) compareFields(old, next fields, path, place string) {
	keys := fields{}
	maps.Copy(keys, old)
	maps.Copy(keys, next)
	for _, key := range sortedKeys(keys) {
		d.compare(old[key], next[key], path+params.PathStep(key), childPlace(place, key))
	}
}

func (d *differ) compare(old, next any, path, place string) {
	if same(old, next, place) {
		return
	}
	count := len(d.diffs)
	if (old == nil || asObject(old) != nil) && (next == nil || asObject(next) != nil) {
		d.compareFields(asObject(old), asObject(next), path, place)
	}
	if len(d.diffs) > count {
		return
	}
	diff := rack.FieldDiff{Path: "spec" + path, Rolls: d.from != nil && d.to != nil && d.rolls(place)}
	if old != nil {
		diff.Old = encodeJSON(old)
	}
	if next != nil {
		diff.New = encodeJSON(next)
	}
	d.diffs = append(d.diffs, diff)
}

// rolls reports whether Karpenter counts every node as drifted after a change at the place.
func (d *differ) rolls(place string) bool {
	switch d.kind {
	case rack.KindNodePool:
		// Requirements drift only the nodes that stop meeting them, which Drifts tells.
		return within(place, ".template") && place != ".template.spec.requirements"
	case rack.KindNodeClass:
		switch place {
		case ".ipPrefixCount", ".capacityReservationSelectorTerms":
			return false
		case ".amiFamily":
			return amiFamily(d.from) != amiFamily(d.to)
		case ".subnetSelectorTerms": // more subnets leave the nodes where they are
			return slices.ContainsFunc(asList(d.from["subnetSelectorTerms"]), func(term any) bool {
				return !slices.ContainsFunc(asList(d.to["subnetSelectorTerms"]), func(kept any) bool { return reflect.DeepEqual(term, kept) })
			})
		}
		// This takes other AMI and security group selectors to select something else.
		return true
	default:
		return false
	}
}

// amiFamily is the family that a class names or that its alias implies, in lower case.
func amiFamily(spec fields) string {
	if named := asString(spec["amiFamily"]); named != "" {
		return strings.ToLower(named)
	}
	for _, term := range asList(spec["amiSelectorTerms"]) {
		if family, _, ok := strings.Cut(asString(dig(term, "alias")), "@"); ok {
			return family
		}
	}
	return "custom"
}

// Places, as in node.place, whose values have more than one spelling.
var (
	durationPlaces = []string{
		".disruption.consolidateAfter", ".disruption.budgets[].duration", ".template.spec.expireAfter",
		".template.spec.terminationGracePeriod", ".kubelet.evictionSoftGracePeriod[]",
	}
	quantityPlaces = []string{".limits[]", ".capacity[]", ".blockDeviceMappings[].ebs.volumeSize"}
	mapPlaces      = []string{".limits", ".capacity", ".kubelet.evictionSoftGracePeriod"}
	// Elsewhere empty is not absent: an empty list of budgets or reasons has a meaning of its own,
	// and Karpenter's drift hash tells an empty list of taints from none.
	emptyIsAbsent = []string{
		".limits", ".capacity", ".requirements[].values", ".template.spec.requirements[].values",
		".capacityReservationSelectorTerms",
	}
)

func childPlace(place, key string) string {
	if slices.Contains(mapPlaces, place) {
		return place + "[]"
	}
	return place + "." + key
}

func same(a, b any, place string) bool {
	return reflect.DeepEqual(a, b) || reflect.DeepEqual(meaning(a, place), meaning(b, place))
}

// meaning is a form that is equal for all spellings of a value, and nil for those that mean absent.
func meaning(value any, place string) any {
	switch value := value.(type) {
	case nil:
		return nil
	case fields:
		meant := fields{}
		for key, child := range value {
			if m := meaning(child, childPlace(place, key)); m != nil {
				meant[key] = m
			}
		}
		if len(meant) == 0 && slices.Contains(emptyIsAbsent, place) {
			return nil
		}
		return meant
	case []any:
		if len(value) == 0 && slices.Contains(emptyIsAbsent, place) {
			return nil
		}
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = encodeJSON(meaning(item, place+"[]"))
		}
		if place != ".kubelet.clusterDNS" { // the one list whose order counts
			slices.Sort(items)
		}
		return items
	}
	switch {
	case place == ".blockDeviceMappings[].rootVolume" && value == false:
		return nil
	case slices.Contains(durationPlaces, place):
		if duration, err := time.ParseDuration(asString(value)); err == nil {
			return duration
		}
	case slices.Contains(quantityPlaces, place):
		if quantity, ok := parseQuantity(scalarText(value)); ok {
			return resource.NewDecimalQuantity(*quantity.AsDec(), resource.DecimalExponent).String()
		}
	}
	return value
}
