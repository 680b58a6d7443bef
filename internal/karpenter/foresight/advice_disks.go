package foresight

import (
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/karpenter"
)

// disk is the part of a block device mapping that advice reads.
type disk struct {
	device   string
	size     resource.Quantity // zero if it comes from a snapshot
	snapshot bool
	root     bool
}

func disksOf(mappings []*awsv1.BlockDeviceMapping) (disks []disk) {
	for _, m := range mappings {
		if m != nil && m.DeviceName != nil && m.EBS != nil { // the first release stored others
			disks = append(disks, disk{*m.DeviceName, ptr.Deref(m.EBS.VolumeSize, resource.Quantity{}), m.EBS.SnapshotID != nil, m.RootVolume})
		}
	}
	return disks
}

// diskFindings go by Karpenter's own knowledge of where each family of images keeps pods' files.
func (p *pool) diskFindings() (findings []finding) {
	family, disks := karpenter.Family(p.family()), disksOf(p.class.BlockDeviceMappings)
	if family.EphemeralBlockDevice() == nil || len(disks) == 0 {
		return nil
	}
	device, usual := *family.EphemeralBlockDevice(), disksOf(family.DefaultBlockDeviceMappings())
	forPods, amazonLinux := usual[len(usual)-1], strings.HasPrefix(p.family(), awsv1.AMIFamilyAL2)
	at := slices.IndexFunc(disks, func(d disk) bool { return d.device == device })
	if at >= 0 {
		// Only on Bottlerocket is this not the root disk, and there it may be smaller.
		if d := disks[at]; len(usual) == 1 && !d.size.IsZero() && d.size.CmpInt64(forPods.size.Value()-1<<30) <= 0 {
			findings = append(findings, p.rootTooSmall(d, forPods.size, amazonLinux))
		}
		forPods = disks[at]
	} else if amazonLinux {
		return nil // it is root_disk_dropped
	}
	for _, d := range disks {
		// Bottlerocket's own disk is small, and user data may mount any other.
		system := len(usual) > 1 && d.device == usual[0].device
		unused := system && (at < 0 || d.size.Cmp(forPods.size) > 0) || !system && ptr.Deref(p.class.UserData, "") == "" && !d.snapshot
		misplaced := unused || system && d.root
		if d.device == device || !misplaced {
			continue
		}
		found := newFinding("disk_on_wrong_device", p.id(), "Pool %s has %s on %s, but %s keeps images and pods' files on %s, which has %s.",
			p.name, &d.size, d.device, p.family(), device, &forPods.size).about(d.device)
		if d.root {
			found.Message += " Karpenter takes rootVolume for the size that pods get."
		}
		remedy := "Give the size to " + device + " in blockDeviceMappings."
		if system && p.name == karpenter.WorkloadPool {
			remedy += " Or leave the disks to rackd, and set karpenter_node_os=bottlerocket."
		}
		findings = append(findings, found.withFix(remedy, nil))
	}
	return findings
}

func (p *pool) rootTooSmall(d disk, image resource.Quantity, amazonLinux bool) finding {
	name := "Windows"
	if amazonLinux {
		name = "Amazon Linux"
	}
	found := newFinding("root_disk_too_small", p.id(),
		"Pool %s's root disk is %s, and EC2 launches no instance on a disk smaller than the AMI, which is %d GiB for EKS's %s.",
		p.name, &d.size, image.Value()>>30, name).withFix("Give it at least "+image.String()+".", nil)
	if amazonLinux && p.alias() != "" && !d.snapshot { // an image or a snapshot of one's own may be smaller
		found = found.about("stock image").blocking()
	}
	return found
}
