package karpenter

import (
	"cmp"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// The pools that have parameters of their own.
const (
	WorkloadPool = "workload"
	BuildPool    = "build"
)

const (
	labelFamily = "karpenter.k8s.aws/instance-family"
	labelSize   = "karpenter.k8s.aws/instance-size"
	rootDevice  = "/dev/xvda"
)

// pool is what the flat parameters, or one entry of the additional pools, say about a NodePool
// and its EC2NodeClass. The specs match Convox's, so that adopting a rack rolls no node.
type pool struct {
	name                                 string
	capacityTypes, arch, families, sizes []string
	cpu, memoryGiB, weight               int
	policy, consolidateAfter             string
	expiry, budget                       string
	labels                               map[string]string
	taints                               []k8s.Taint
	disk                                 disk
}

type disk struct {
	gib        int
	volumeType string
	iops       int64 // 0: none
}

func needsIOPS(volumeType string) bool { return volumeType == "io1" || volumeType == "io2" }

// rootDisk makes a pool's disk. No flat parameter gives IOPS, so a volume type that needs them
// takes those of the root disk in karpenter_config.
func rootDisk(v rack.Values, c config, gib int, volumeType string) disk {
	d := disk{gib: cmp.Or(gib, params.PoolDisk.Of(v), params.NodeDisk.Of(v)), volumeType: volumeType}
	if needsIOPS(volumeType) {
		d.iops, _ = rootVolume(c[classKey])["iops"].(int64)
	}
	return d
}

// rootVolume is the ebs object of the root disk in a class's spec, if it has one.
func rootVolume(spec any) fields {
	var found fields
	for _, mapping := range asList(document.At(spec, "blockDeviceMappings")) {
		if document.At(mapping, "rootVolume") == true {
			return asObject(document.At(mapping, "ebs"))
		}
		if document.At(mapping, "deviceName") == rootDevice {
			found = asObject(document.At(mapping, "ebs"))
		}
	}
	return found
}

func workloadPool(v rack.Values, c config) pool {
	p := pool{
		name:             WorkloadPool,
		capacityTypes:    params.PoolCapacityTypes.Of(v),
		arch:             params.PoolArch.Of(v),
		families:         params.PoolFamilies.Of(v),
		sizes:            params.PoolSizes.Of(v),
		cpu:              params.PoolCPULimit.Of(v),
		memoryGiB:        params.PoolMemoryLimit.Of(v),
		policy:           params.WhenEmpty,
		consolidateAfter: params.PoolConsolidateAfter.Of(v),
		expiry:           params.PoolExpiry.Of(v),
		budget:           params.PoolBudget.Of(v),
		labels:           params.PoolLabels.Of(v),
		taints:           params.PoolTaints.Of(v),
		disk:             rootDisk(v, c, 0, params.PoolVolumeType.Of(v)),
	}
	if params.PoolConsolidation.Of(v) {
		p.policy = params.WhenEmptyOrUnderutilized
	}
	return p
}

func buildPool(v rack.Values, c config) pool {
	p := pool{
		name:             BuildPool,
		capacityTypes:    params.BuildPoolCapacityTypes.Of(v),
		arch:             []string{params.Arch(params.BuildType.Of(v))},
		families:         params.BuildPoolFamilies.Of(v),
		sizes:            params.BuildPoolSizes.Of(v),
		cpu:              params.BuildPoolCPULimit.Of(v),
		memoryGiB:        params.BuildPoolMemoryLimit.Of(v),
		policy:           params.WhenEmpty,
		consolidateAfter: params.BuildPoolConsolidateAfter.Of(v),
		expiry:           params.PoolExpiry.Of(v),
		budget:           params.PoolBudget.Default,
		labels:           params.BuildPoolLabels.Of(v),
		taints:           []k8s.Taint{{Key: "dedicated", Value: "build", Effect: "NoSchedule"}},
		disk:             rootDisk(v, c, 0, params.PoolVolumeType.Of(v)),
	}
	p.labels[params.LabelBuild] = "true"
	return p
}

func extraPool(v rack.Values, c config, entry rack.Values) pool {
	p := pool{
		name:             params.FieldName.Of(entry),
		capacityTypes:    params.FieldCapacityTypes.Of(entry),
		arch:             params.FieldArch.Of(entry),
		families:         params.FieldFamilies.Of(entry),
		sizes:            params.FieldSizes.Of(entry),
		cpu:              params.FieldCPULimit.Of(entry),
		memoryGiB:        params.FieldMemoryLimit.Of(entry),
		weight:           params.FieldWeight.Of(entry),
		policy:           params.FieldPolicy.Of(entry),
		consolidateAfter: params.FieldConsolidateAfter.Of(entry),
		expiry:           params.FieldExpiry.Of(entry),
		budget:           params.FieldBudget.Of(entry),
		labels:           params.FieldLabels.Of(entry),
		disk:             rootDisk(v, c, params.FieldDisk.Of(entry), params.FieldVolumeType.Of(entry)),
	}
	if params.FieldDedicated.Of(entry) {
		p.taints = []k8s.Taint{dedicatedTaint(p.name)}
	}
	p.taints = append(p.taints, params.FieldTaints.Of(entry)...)
	return p
}

func dedicatedTaint(pool string) k8s.Taint {
	return k8s.Taint{Key: "dedicated-node", Value: pool, Effect: "NoSchedule"}
}

func (p pool) spec() fields {
	labels := fields{params.LabelPool: p.name}
	for key, value := range p.labels {
		labels[key] = value
	}
	node := fields{
		"nodeClassRef": fields{"group": "karpenter.k8s.aws", "kind": string(rack.KindNodeClass), "name": p.name},
		"requirements": p.requirements(),
		"expireAfter":  p.expiry,
	}
	for _, taint := range p.taints {
		item := fields{"key": taint.Key, "effect": taint.Effect}
		if taint.Value != "" { // the CRD refuses an empty one
			item["value"] = taint.Value
		}
		node["taints"] = append(asList(node["taints"]), item)
	}
	spec := fields{
		"template": fields{"metadata": fields{"labels": labels}, "spec": node},
		"limits":   fields{"cpu": strconv.Itoa(p.cpu), "memory": fmt.Sprintf("%dGi", p.memoryGiB)},
		"disruption": fields{
			"consolidationPolicy": p.policy,
			"consolidateAfter":    p.consolidateAfter,
			"budgets":             []any{fields{"nodes": p.budget}},
		},
	}
	if p.weight > 0 {
		spec["weight"] = int64(p.weight)
	}
	return spec
}

func (p pool) requirements() (requirements []any) {
	require := func(key string, allowed []string) {
		var values []any
		for _, value := range allowed {
			values = append(values, value)
		}
		if values != nil {
			requirements = append(requirements, fields{"key": key, "operator": "In", "values": values})
		}
	}
	require(karpv1.CapacityTypeLabelKey, p.capacityTypes)
	require(corev1.LabelArchStable, p.arch)
	require(labelFamily, p.families)
	require(labelSize, p.sizes)
	return requirements
}

func (p pool) classSpec(cluster string) fields {
	discovered := func() []any { return []any{fields{"tags": fields{"karpenter.sh/discovery": cluster}}} }
	ebs := fields{"volumeSize": fmt.Sprintf("%dGi", p.disk.gib), "volumeType": p.disk.volumeType, "encrypted": false}
	if p.disk.iops != 0 {
		ebs["iops"] = p.disk.iops
	}
	return fields{
		"role":                       cluster + "-karpenter-nodes",
		"subnetSelectorTerms":        discovered(),
		"securityGroupSelectorTerms": discovered(),
		"amiSelectorTerms":           []any{fields{"alias": "al2023@latest"}},
		"blockDeviceMappings":        []any{fields{"deviceName": rootDevice, "ebs": ebs}},
		"metadataOptions":            fields{"httpEndpoint": "enabled", "httpTokens": "optional", "httpPutResponseHopLimit": int64(3)},
		"tags":                       fields{"Name": cluster + "/karpenter/" + p.name, "Rack": cluster},
	}
}
