package foresight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rackd/rackd/internal/wording"
)

// smallestNode is a lower bound on the size of a node, whichever types the region has.
var smallestNode = map[corev1.ResourceName]amount{
	corev1.ResourceCPU: 1000, corev1.ResourceMemory: 1000 * 512 << 20, corev1.ResourceEphemeralStorage: 1000 << 30,
	corev1.ResourcePods: 1000, "nodes": 1000,
}

func nodeResources() []string {
	names := []string{"nodes", string(awsv1.ResourcePrivateIPv4Address)}
	for name := range awsv1.WellKnownResources {
		names = append(names, string(name))
	}
	return sortedSet(names)
}

// resourceHint reports whether a name is surely not that of a resource, with a remark that may be empty.
func resourceHint(name corev1.ResourceName) (remark string, wrong bool) {
	known, text := nodeResources(), string(name)
	switch domain, _, qualified := strings.Cut(text, "/"); {
	case slices.Contains(known, text), strings.HasPrefix(text, corev1.ResourceHugePagesPrefix):
		return "", false
	case strings.EqualFold(strings.TrimSuffix(text, "s"), "gpu"):
		return ` (did you mean "nvidia.com/gpu"?)`, true
	case !qualified:
		return wording.DidYouMean(text, known), true
	default:
		// A device plugin may add any name, so only one that is a letter or two off a known one is suspect.
		remark = wording.DidYouMean(text, slices.DeleteFunc(known, func(k string) bool {
			return len(k) > len(text)+1 || len(k) < len(text)-1 || !strings.EqualFold(k[:min(3, len(k))], domain[:min(3, len(domain))])
		}))
		return remark, remark != ""
	}
}

func (f *fleet) limitFindings(p *pool) (findings []finding) {
	for _, name := range slices.Sorted(maps.Keys(p.Limits)) {
		limit := p.Limits[name]
		if remark, wrong := resourceHint(name); wrong {
			findings = append(findings, newFinding("limit_unknown_resource", p.id(), "Pool %s limits %s%s, which no node has, so that limit holds nothing back.", p.name, name, remark).
				about(string(name)).withFix("Correct the name.", nil))
			continue
		}
		floor := smallestNode[name]
		if f.types != nil {
			if s := f.supplyOf(p); !s.selected.empty() {
				capacity := s.amounts(s.capacity, name)
				least := capacity[slices.Collect(s.selected.types.all())[0]]
				for i := range s.selected.types.all() {
					least = min(least, capacity[i])
				}
				floor = max(floor, least)
			}
		}
		if amountOf(limit) < floor {
			findings = append(findings, f.limitTooLow(p, name, limit, floor).about(string(name)))
		}
	}
	return findings
}

func (f *fleet) limitTooLow(p *pool, name corev1.ResourceName, limit resource.Quantity, floor amount) finding {
	const code = "limit_too_low"
	if smallestNode[name] > 1<<30 && limit.Sign() > 0 && limit.Value() < 1<<20 {
		meant := fmt.Sprintf("%dGi", limit.Value())
		return newFinding(code, p.id(), "Pool %s's %s limit has no unit of size: that is %s bytes, so no node fits.", p.name, name, describeAmount("", amountOf(limit))).
			withFix("Add a unit, as in "+meant+".", f.override(p, limitsPath+"."+string(name), meant))
	}
	return newFinding(code, p.id(), "Pool %s's %s limit is %s and its smallest node has at least %s, so no node fits.", p.name, name, &limit, describeAmount(name, floor)).
		withFix("Raise the limit, unless you mean to stop the pool from growing.", nil)
}

func (f *fleet) classFindings(p *pool) (findings []finding) {
	const leastDisk = 1 << 30
	stockImage := strings.HasPrefix(alias(p.class), "al2")
	for _, disk := range p.class.BlockDeviceMappings {
		if disk != nil && disk.EBS != nil && disk.EBS.VolumeSize != nil && disk.DeviceName != nil && *disk.DeviceName == "/dev/xvda" &&
			disk.EBS.VolumeSize.CmpInt64(19*leastDisk) <= 0 && (stockImage || strings.HasPrefix(amiFamily(p.class), awsv1.AMIFamilyAL2)) {
			found := newFinding("root_disk_too_small", p.id(),
				"Pool %s's root disk is %s, and EC2 launches no instance on a disk smaller than the AMI, which is 20 GiB for EKS's Amazon Linux.",
				p.name, disk.EBS.VolumeSize).withFix("Give it at least 20Gi.", nil)
			if stockImage && disk.EBS.SnapshotID == nil { // an image or a snapshot of one's own may be smaller
				found = found.about("stock image").blocking()
			}
			findings = append(findings, found)
		}
	}
	if kubelet := p.class.Kubelet; kubelet != nil && kubelet.MaxPods != nil && *kubelet.MaxPods < 4 {
		findings = append(findings, newFinding("no_room_for_pods", p.id(), "Pool %s's nodes take %d pods at most, which DaemonSets will use up.", p.name, *kubelet.MaxPods).
			withFix("Raise kubelet.maxPods, or remove it.", nil))
	} else if kubelet != nil && f.types != nil {
		s := f.supplyOf(p)
		cpu, memory := s.allocatable[corev1.ResourceCPU], s.allocatable[corev1.ResourceMemory]
		if !s.selected.empty() && s.selected.types.filter(func(i int) bool { return cpu[i] > 0 && memory[i] > 0 }).empty() {
			findings = append(findings, newFinding("no_room_for_pods", p.id(), "Pool %s's kubelet settings reserve all the cpu or memory of every node.", p.name).
				withFix("Reserve less.", nil))
		}
	}
	if amiFamily(p.class) == awsv1.AMIFamilyAL2 && alias(p.class) != "" {
		findings = append(findings, newFinding("ami_family_retired", p.id(), "Pool %s uses Amazon Linux 2, which has no AMI for Kubernetes 1.33 or later.", p.name).
			withFix("Move to an al2023 alias, once any userData suits it.", nil))
	}
	return findings
}
