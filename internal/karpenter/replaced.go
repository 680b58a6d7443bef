package karpenter

import "github.com/rackd/rackd/internal/params"

// A Replacement is a field that an override replaces whole, with the settings that then have no effect on the pool.
type Replacement struct {
	Path     string   // such as nodePool.limits
	Workload []string // parameters that describe the workload pool
	Fields   []string // of an additional pool's entry
	Rack     []string // parameters that are meant for every pool
}

// Replacements lists each field that both an override and a flat setting can decide.
var Replacements = []Replacement{
	{
		Path:     "nodePool.template.spec.requirements",
		Workload: []string{params.PoolArch.Name, params.PoolCapacityTypes.Name, params.PoolFamilies.Name, params.PoolSizes.Name},
		Fields:   []string{params.FieldArch.Name, params.FieldCapacityTypes.Name, params.FieldFamilies.Name, params.FieldSizes.Name},
	},
	{
		Path:     "nodePool.limits",
		Workload: []string{params.PoolCPULimit.Name, params.PoolMemoryLimit.Name},
		Fields:   []string{params.FieldCPULimit.Name, params.FieldMemoryLimit.Name},
	},
	{budgetsPath[1:], []string{params.PoolBudget.Name}, []string{params.FieldBudget.Name}, []string{params.BlockSchedule.Name}},
	{"nodePool.disruption.consolidationPolicy", []string{params.PoolConsolidation.Name}, []string{params.FieldPolicy.Name}, nil},
	{"nodePool.disruption.consolidateAfter", []string{params.PoolConsolidateAfter.Name}, []string{params.FieldConsolidateAfter.Name}, nil},
	{"nodePool.template.spec.expireAfter", []string{params.PoolExpiry.Name}, []string{params.FieldExpiry.Name}, nil},
	{"nodePool.template.spec.taints", []string{params.PoolTaints.Name}, []string{params.FieldTaints.Name, params.FieldDedicated.Name}, nil},
	{Path: "nodePool.weight", Fields: []string{params.FieldWeight.Name}},
	{Path: imagePath[1:], Fields: []string{params.FieldAMI.Name}, Rack: []string{params.PoolAlias.Name}},
	{
		Path:     disksPath[1:],
		Workload: []string{params.PoolDisk.Name, params.PoolVolumeType.Name, params.PoolIOPS.Name, params.PoolThroughput.Name},
		Fields:   []string{params.FieldDisk.Name, params.FieldVolumeType.Name, params.FieldIOPS.Name, params.FieldThroughput.Name},
		Rack:     []string{params.EBSEncryption.Name, params.NodeVolumeIOPS.Name, params.NodeVolumeThroughput.Name},
	},
	{Path: metadataPath[1:], Rack: []string{params.IMDSTokens.Name, params.IMDSHopLimit.Name}},
}
