package foresight

import (
	"fmt"
	"slices"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/rackd/rackd/internal/rack"
)

// LaunchProblem is why the pool can launch no node from the images and subnets that Karpenter has
// found for its class, or nil. Karpenter reports such a pool Ready. What is not known (images, zones
// or instance types) rules nothing out.
func LaunchProblem(object, class rack.Object, types []rack.InstanceType) *rack.Finding {
	pools := readPools([]rack.Object{object, class})
	if len(pools) == 0 {
		return nil
	}
	p := pools[0]
	problem := func(remedy, format string, args ...any) *rack.Finding {
		return &rack.Finding{
			Code: "pool_cannot_launch", Resource: p.id(), Remedy: remedy,
			Message: p.id() + " can launch no node: " + fmt.Sprintf(format, args...),
		}
	}

	// A pool that matches no type at all is reported by Review, or launches from a reservation.
	c := catalogueFor(types, p.class)
	if c != nil && c.narrowAll(c.offeredIn(nil), p.requirements).empty() {
		c = nil
	}
	var all, allowed []string
	for _, zone := range class.Zones {
		all = append(all, zone.Name)
		if p.requirements.Get(corev1.LabelTopologyZone).Has(zone.Name) && (zone.ID == "" || p.requirements.Get(awsv1.LabelTopologyZoneID).Has(zone.ID)) {
			allowed = append(allowed, zone.Name)
		}
	}
	launches := func(needs scheduling.Requirements) bool {
		return p.requirements.Intersects(needs) == nil && (c == nil || !c.narrowAll(c.narrowAll(c.offeredIn(allowed), p.requirements), needs).empty())
	}
	if len(all) > 0 && (len(allowed) == 0 || !launches(nil)) {
		return problem("widen the pool's requirements, or tag a subnet in another zone for discovery",
			"%s has subnets only in %s, where nothing meets the pool's requirements", class.ID(), list(sortedSet(all), "and"))
	}

	var images []string
	for _, image := range class.Images {
		needs, combined := imageRequirements(image)
		if launches(combined) {
			return nil
		}
		images = append(images, fmt.Sprintf("%s needs %s", image.ID, describeRequirements(needs)))
	}
	if len(images) == 0 {
		return nil
	}
	slices.Sort(images)
	return problem("select an image that suits the pool in amiSelectorTerms, or change the pool's architecture or instance types",
		"no image of %s runs on an instance type that the pool allows (%s)", class.ID(), list(images, "and"))
}

// imageRequirements are what an image asks of an instance type, as written and as parsed.
func imageRequirements(image rack.Image) (needs []written, combined scheduling.Requirements) {
	combined = scheduling.Requirements{}
	for _, r := range image.Requirements {
		needs = append(needs, written{Key: r.Key, Operator: r.Operator, Values: r.Values})
		combined.Add(newRequirement(needs[len(needs)-1]))
	}
	return needs, combined
}

// withImagesOf keeps the pool's types that one of the images of its live class can run. Karpenter
// chooses a type without regard to them, and the launch then fails. Unknown images rule nothing out.
func (s supply) withImagesOf(live []rack.Object) supply {
	for _, class := range live {
		if ref := s.pool.Template.Spec.NodeClassRef; class.Kind != rack.KindNodeClass || ref == nil || class.Name != ref.Name || len(class.Images) == 0 {
			continue
		}
		var runnable []bitset
		for _, image := range class.Images {
			_, needs := imageRequirements(image)
			runnable = append(runnable, s.narrowAll(s.selected, needs).types)
		}
		s.selected.types = s.selected.types.filter(func(i int) bool {
			return slices.ContainsFunc(runnable, func(types bitset) bool { return types.has(i) })
		})
	}
	return s
}
