package karpenter

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// Diff lists the fields in which two specs of one kind differ in meaning once defaults are filled
// in. Lists count as one field. If either spec is nil the object comes or goes, and nothing rolls.
func Diff(from, to rack.Object) []rack.FieldDiff {
	if from.Spec == nil {
		from.Kind = to.Kind
	}
	d := differ{kind: from.Kind, from: Defaulted(from).Spec, to: Defaulted(to).Spec}
	d.compareFields(d.from, d.to, nil, "")
	return d.diffs
}

type differ struct {
	kind     rack.Kind
	from, to fields
	diffs    []rack.FieldDiff
}

func (d *differ) compareFields(old, next fields, path []string, place string) {
	keys := fields{}
	maps.Copy(keys, old)
	maps.Copy(keys, next)
	for _, key := range sortedKeys(keys) {
		d.compare(old[key], next[key], append(slices.Clip(path), key), childPlace(place, key))
	}
}

func (d *differ) compare(old, next any, path []string, place string) {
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
	diff := rack.FieldDiff{Path: "spec", Rolls: d.from != nil && d.to != nil && d.rolls(old, next, path)}
	for _, key := range path {
		diff.Path += wording.PathStep(key)
	}
	if old != nil {
		diff.Old = encodeJSON(old)
	}
	if next != nil {
		diff.New = encodeJSON(next)
	}
	d.diffs = append(d.diffs, diff)
}

// rolls reports whether Karpenter counts every node as drifted after that change of a field. A pool's
// requirements drift only the nodes that stop meeting them, which Drifts reports.
func (d *differ) rolls(old, next any, path []string) bool {
	if d.kind == rack.KindNodeOverlay {
		return false
	}
	// The hash leaves these out: Karpenter compares each node with what they select.
	switch path[0] {
	case "amiFamily":
		return amiFamily(d.from) != amiFamily(d.to)
	case "subnetSelectorTerms": // more subnets leave the nodes where they are
		return slices.ContainsFunc(asList(old), func(term any) bool {
			return !slices.ContainsFunc(asList(next), func(kept any) bool { return reflect.DeepEqual(term, kept) })
		})
	case "amiSelectorTerms", "securityGroupSelectorTerms": // other terms are taken to select something else
		return true
	}
	before, readBefore := fieldHash(d.kind, path, old)
	after, readAfter := fieldHash(d.kind, path, next)
	return !readBefore || !readAfter || before != after
}

// fieldHash is Karpenter's own hash of a spec that holds just that field, if Karpenter can read it.
func fieldHash(kind rack.Kind, path []string, value any) (hash string, read bool) {
	if kind == rack.KindNodePool && path[0] != "template" {
		return "", true
	}
	if value == nil {
		value, path = fields{}, path[:len(path)-1]
	}
	for _, key := range slices.Backward(path) {
		value = fields{key: value}
	}
	if kind == rack.KindNodePool {
		var pool karpv1.NodePool
		err := decodeInto(value, &pool.Spec)
		return pool.Hash(), err == nil
	}
	// With a family named, Hash reads no alias.
	class := awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: new(awsv1.AMIFamilyCustom)}}
	err := decodeInto(value, &class.Spec)
	return class.Hash(), err == nil
}

// amiFamily is the family that a class names or that its alias implies, in lower case.
func amiFamily(spec fields) string {
	if named := asString(spec["amiFamily"]); named != "" {
		return strings.ToLower(named)
	}
	for _, term := range asList(spec["amiSelectorTerms"]) {
		if family, _, ok := strings.Cut(document.Text(term, "alias"), "@"); ok {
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
	// and Karpenter's drift hash distinguishes an empty list of taints from none.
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
		if place == ".disruption.budgets" {
			value = byReason(value)
		}
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = encodeJSON(meaning(item, place+"[]"))
		}
		if place != ".kubelet.clusterDNS" { // the one list whose order counts, though not for drift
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
