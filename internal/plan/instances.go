package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// checkOffered blocks an instance type that EC2 does not sell in the zone.
func (p *planner) checkOffered(group rack.NodeGroup, zone string) (rack.InstanceType, bool) {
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
	if !slices.ContainsFunc(instance.Zones, func(offered rack.Zone) bool { return offered.Name == zone }) {
		p.block(rack.Finding{
			Code:    "instance_type_not_offered",
			Message: fmt.Sprintf("instance type %s is not offered in zone %s", group.InstanceType(), zone),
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

// fitAMI is the AMI type of the model's operating system that suits the instance type.
func (p *planner) fitAMI(model rack.NodeGroup, instance rack.InstanceType) string {
	family, _, _ := strings.Cut(model.AMIType, "_")
	if model.CustomImage() || family == "WINDOWS" {
		if was := params.Arch(model.InstanceType()); was != instance.Arch {
			p.block(rack.Finding{
				Code: "custom_ami", Resource: groupResource(model.Name),
				Message: fmt.Sprintf("node group %s runs an %s image that rackd cannot swap, and %s is %s", model.Name, was, instance.Name, instance.Arch),
				Remedy:  "choose an " + was + " instance type",
			})
		}
		return model.AMIType
	}

	arch := "x86_64"
	if instance.Arch == "arm64" {
		arch = "ARM_64"
	}
	nvidia := instance.GPU != nil && strings.EqualFold(instance.GPU.Manufacturer, "nvidia")
	name := family + "_" + arch
	switch {
	case family == "BOTTLEROCKET":
		if nvidia {
			name += "_NVIDIA"
		}
		if strings.HasSuffix(model.AMIType, "_FIPS") {
			name += "_FIPS"
		}
		return name
	case family == "AL2" && arch == "x86_64" && (nvidia || instance.Neuron != nil):
		return name + "_GPU"
	case family == "AL2":
		return name
	case nvidia:
		return "AL2023_" + arch + "_NVIDIA"
	case instance.Neuron != nil:
		return "AL2023_" + arch + "_NEURON"
	}
	return "AL2023_" + arch + "_STANDARD"
}
