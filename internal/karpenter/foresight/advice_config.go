package foresight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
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
			withFix("Add a unit, as in "+meant+".", f.setConfig(limitsPath+"."+string(name), meant))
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

// overridden lists the parameters that each path of karpenter_config takes the place of.
var overridden = []struct {
	path  string
	names []string
}{
	{requirementsPath, []string{params.PoolArch.Name, params.PoolCapacityTypes.Name, params.PoolFamilies.Name, params.PoolSizes.Name}},
	{limitsPath, []string{params.PoolCPULimit.Name, params.PoolMemoryLimit.Name}},
	{budgetsPath, []string{params.PoolBudget.Name}},
	{"nodePool.disruption.consolidationPolicy", []string{params.PoolConsolidation.Name}},
	{consolidateAfterSetting.config, []string{params.PoolConsolidateAfter.Name}},
	{expirySetting.config, []string{params.PoolExpiry.Name}},
	{"nodePool.template.spec.taints", []string{params.PoolTaints.Name}},
	{disksPath, []string{params.PoolDisk.Name}},
}

// configFindings are what the workload pool loses because karpenter_config replaces lists whole.
func (f *fleet) configFindings() (findings []finding) {
	p := f.pool(karpenter.WorkloadPool)
	if p == nil {
		return nil
	}
	for _, o := range overridden {
		for _, name := range o.names {
			if value, set := f.Values[name]; set && f.configured(p, o.path) {
				findings = append(findings, newFinding("parameter_overridden", p.id(),
					"%s=%s has no effect on pool %s, because karpenter_config sets %s.", name, value, p.name, o.path).
					about(name+"="+value).withFix("Make the change in karpenter_config, or remove that part of it.", nil))
			}
		}
	}
	if f.configured(p, requirementsPath) {
		findings = append(findings, f.droppedRequirements(p)...)
	}
	if f.configured(p, limitsPath) {
		findings = append(findings, f.droppedLimits(p)...)
	}
	if options := p.class.MetadataOptions; f.configured(p, "ec2NodeClass.metadataOptions") && options != nil && options.HTTPPutResponseHopLimit == nil {
		findings = append(findings, newFinding("metadata_defaults_dropped", p.id(),
			"karpenter_config replaces metadataOptions whole, so the hop limit falls from 3 to 1 and pods cannot reach instance metadata.").
			withFix("State the hop limit that you want.", f.setConfig("ec2NodeClass.metadataOptions.httpPutResponseHopLimit", 3)))
	}
	if f.configured(p, disksPath) && strings.HasPrefix(amiFamily(p.class), awsv1.AMIFamilyAL2) &&
		!slices.ContainsFunc(p.class.BlockDeviceMappings, func(disk *awsv1.BlockDeviceMapping) bool {
			return disk != nil && disk.DeviceName != nil && *disk.DeviceName == "/dev/xvda"
		}) {
		findings = append(findings, newFinding("root_disk_dropped", p.id(),
			"karpenter_config replaces the disks whole and has no /dev/xvda, so the root disk falls back to the AMI's 20 GiB.").
			withFix("Add the root disk to blockDeviceMappings.", nil))
	}
	return findings
}

func (f *fleet) droppedRequirements(p *pool) []finding {
	var lost []written
	var effects []string
	for _, usual := range []struct{ key, values, effect string }{
		{karpv1.CapacityTypeLabelKey, params.PoolCapacityTypes.Text(f.Values), "Spot"},
		{corev1.LabelArchStable, params.PoolArch.Text(f.Values), "either architecture"},
	} {
		r := written{Key: usual.key, Operator: corev1.NodeSelectorOpIn, Values: strings.Split(usual.values, ",")}
		if !p.requirements.Has(r.Key) && len(r.Values) == 1 {
			if r.Values[0] == karpv1.CapacityTypeSpot {
				usual.effect = "on-demand"
			}
			lost, effects = append(lost, r), append(effects, usual.effect)
		}
	}
	if len(lost) == 0 {
		return nil
	}
	var change map[string]string
	if restored := slices.Concat(p.Template.Spec.Requirements, lost); catalogueFor(f.Cluster.InstanceTypes, p.class).culprits(restored, f.Zones) == nil {
		change = f.setConfig(requirementsPath, restored)
	}
	return []finding{newFinding("requirement_defaults_dropped", p.id(),
		"karpenter_config replaces the requirements whole and leaves out %s, so nothing keeps the pool from %s.", describeRequirements(lost), list(effects, "or")).
		reaching(len(lost)).withFix("State the capacity type and the architecture among the requirements.", change)}
}

func (f *fleet) droppedLimits(p *pool) []finding {
	limits, _ := document.At(f.config, strings.Split(limitsPath, ".")...).(document.Map)
	restored := document.Map{"cpu": params.PoolCPULimit.Text(f.Values), "memory": params.PoolMemoryLimit.Text(f.Values) + "Gi"}
	lost := slices.DeleteFunc(slices.Sorted(maps.Keys(restored)), func(name string) bool { return limits[name] != nil })
	if len(lost) == 0 {
		return nil
	}
	maps.Copy(restored, limits)
	return []finding{newFinding("limit_dropped", p.id(), "karpenter_config replaces the limits whole, so the pool has no %s limit.", list(lost, "or")).
		reaching(len(lost)).withFix("State both cpu and memory among the limits.", f.setConfig(limitsPath, restored))}
}
