package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// lastAL2Minor is the last Kubernetes 1.x for which EKS has Amazon Linux 2 images.
const lastAL2Minor = 32

// keepImage gives a new group its model's Kubernetes version and AMI release where EKS allows that.
// Where it does not, it warns, and returns what changes.
func (p *planner) keepImage(model rack.NodeGroup, group *rack.NodeGroup) []rack.FieldDiff {
	if group.CustomImage() { // which the launch template names, and EKS takes no version beside it
		group.KubernetesVersion, group.ReleaseVersion = "", ""
		return nil
	}
	group.KubernetesVersion = p.cluster.KubernetesVersion
	if model.Name == "" || model.CustomImage() { // so there is no release to keep
		group.ReleaseVersion = ""
		return nil
	}

	var diff []rack.FieldDiff
	var why string
	switch {
	case group.KubernetesVersion != model.KubernetesVersion:
		diff = []rack.FieldDiff{{Path: "kubernetes_version", Old: model.KubernetesVersion, New: group.KubernetesVersion}}
		why = fmt.Sprintf("%s runs Kubernetes %s, and EKS creates groups only at the control plane's version, %s",
			model.Name, model.KubernetesVersion, group.KubernetesVersion)
		p.checkImageExists(model, *group)
	case group.AMIType != model.AMIType: // a release need not exist for every AMI type
		why = fmt.Sprintf("%s has AMI type %s, and the new instance type needs %s", model.Name, model.AMIType, group.AMIType)
	default:
		return nil
	}
	group.ReleaseVersion = ""
	p.warn(rack.Finding{
		Code: "upgrades_nodes", Resource: groupResource(group.Name),
		Message: fmt.Sprintf("node group %s gets the latest AMI release for Kubernetes %s: %s", group.Name, group.KubernetesVersion, why),
	})
	return append(diff, rack.FieldDiff{Path: "release_version", Old: cmp.Or(model.ReleaseVersion, "unknown"), New: "latest"})
}

// checkImageExists blocks a move to a Kubernetes version that the group's operating system did not reach.
func (p *planner) checkImageExists(model, group rack.NodeGroup) {
	var minor int
	if _, err := fmt.Sscanf(group.KubernetesVersion, "1.%d", &minor); err == nil && minor > lastAL2Minor && strings.HasPrefix(group.AMIType, "AL2_") {
		p.block(rack.Finding{
			Code: "ami_unavailable", Resource: groupResource(model.Name),
			Message: fmt.Sprintf("node group %s runs Amazon Linux 2, of which EKS has no image for the control plane's Kubernetes %s",
				model.Name, group.KubernetesVersion),
			Remedy: "move the group to Amazon Linux 2023 or Bottlerocket first",
		})
	}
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
