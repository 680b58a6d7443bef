package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// availabilityZone matches no Local Zone or Wavelength Zone, in which EKS runs no managed node group.
var availabilityZone = regexp.MustCompile(`^[a-z-]+\d+[a-z]$`)

// FirstZones places the system groups of a cluster that has none: in the first three of the subnets' zones by
// name, or in the first alone. Each group gets all the subnets of its zone. The error is a *rack.Error.
func FirstZones(subnets []rack.Subnet, highAvailability bool) ([]rack.SystemZone, error) {
	refuse := func(format string, args ...any) ([]rack.SystemZone, error) {
		return nil, rack.Invalid(rack.Problem{Param: "subnets", Message: fmt.Sprintf(format, args...)})
	}
	inZone := map[string][]string{}
	for _, subnet := range subnets {
		if first := subnets[0]; subnet.VPC != first.VPC {
			return refuse("subnets must all be in the cluster's VPC, but %s is in %s and %s is in %s", first.ID, first.VPC, subnet.ID, subnet.VPC)
		}
		if !availabilityZone.MatchString(subnet.Zone) {
			return refuse("subnets must be in availability zones, but %s is in %s, where EKS runs no managed node group", subnet.ID, subnet.Zone)
		}
		inZone[subnet.Zone] = append(inZone[subnet.Zone], subnet.ID)
	}
	names, want := slices.Sorted(maps.Keys(inZone)), 1
	if highAvailability {
		want = 3
	}
	switch {
	case len(names) == 0:
		return refuse("subnets must name at least one subnet")
	case len(names) < want:
		return refuse("subnets must be in three zones, one for each system node group, but they are in %s (%s): add subnets, or register the rack with %s=false",
			wording.Count(len(names), "zone"), wording.Some(names), params.HighAvailability.Name)
	}
	zones := make([]rack.SystemZone, want)
	for i, name := range names[:want] {
		zones[i] = rack.SystemZone{Index: i, Zone: name, Subnets: slices.Compact(slices.Sorted(slices.Values(inZone[name])))}
	}
	return zones, nil
}
