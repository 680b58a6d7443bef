package plan

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// checkOffered blocks an instance type that EC2 does not sell in each of the zones.
func (p *planner) checkOffered(group rack.NodeGroup, zones ...string) (rack.InstanceType, bool) {
	instance, exists := p.cluster.InstanceType(group.InstanceType())
	if !exists {
		names := make([]string, len(p.cluster.InstanceTypes))
		for i, known := range p.cluster.InstanceTypes {
			names[i] = known.Name
		}
		p.block(rack.Finding{
			Code:    "unknown_instance_type",
			Message: fmt.Sprintf("instance type %s does not exist in %s%s", group.InstanceType(), p.Rack.Region, wording.DidYouMean(group.InstanceType(), names)),
			Remedy:  "choose one that aws ec2 describe-instance-types lists",
		})
		return instance, false
	}
	if i := slices.IndexFunc(zones, func(zone string) bool { return !offeredIn(instance, zone) }); i >= 0 {
		p.block(rack.Finding{
			Code:    "instance_type_not_offered",
			Message: fmt.Sprintf("instance type %s is not offered in zone %s", group.InstanceType(), zones[i]),
			Remedy:  "choose one that aws ec2 describe-instance-type-offerings lists for every zone of the rack",
		})
	}
	if group.CapacityType == rack.Spot && len(instance.CapacityTypes) > 0 && !slices.Contains(instance.CapacityTypes, "spot") {
		p.block(rack.Finding{
			Code:    "instance_type_not_offered",
			Message: fmt.Sprintf("instance type %s is not offered as Spot", group.InstanceType()),
			Remedy:  "choose another type, or on_demand",
		})
	}
	return instance, true
}

func offeredIn(instance rack.InstanceType, zone string) bool {
	return slices.ContainsFunc(instance.Zones, func(offered rack.Zone) bool { return offered.Name == zone })
}
