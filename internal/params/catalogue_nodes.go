package params

import "github.com/rackd/rackd/internal/rack"

// The groups are those of the convox CLI's `rack params -g`.
const (
	groupBuild     = "build"
	groupKarpenter = "karpenter"
	groupNodes     = "nodes"
	groupScaling   = "scaling"
)

// The values of NodeCapacityType.
const (
	CapacityOnDemand = "on_demand"
	CapacitySpot     = "spot"
	CapacityMixed    = "mixed"
)

// Disk sizes in GiB: the root snapshot of the EKS images, and the largest gp2 volume.
const minDisk, maxDisk = 20, 16384

// PerZoneCountSince is the first version with SystemNodesPerZone and the group limits that it needs.
var PerZoneCountSince = rack.Version{Major: 3, Minor: 25, Patch: 7}

// The parameters of the system node groups.
var (
	HighAvailability = declare(boolean(), Info{
		Name: "high_availability", Default: "true", Groups: []string{groupScaling}, Fixed: true,
		Example:     "false",
		Description: "Whether the rack has three system node groups, each in its own zone, or a single one.",
	})
	SystemNodesPerZone = declare(convoxInteger(1, 100), Info{
		Name: "karpenter_system_node_min_count_per_az", Default: "1", Groups: []string{groupKarpenter, groupScaling},
		Example: "2", InForce: []Condition{karpenterOn},
		MinVersion: &PerZoneCountSince,
		Description: "The minimum size of each system node group while Karpenter is on, so a three-zone rack runs three times " +
			"this many nodes. A higher value starts nodes; a lower one stops none without a trim.",
	})
	MinOnDemand = declare(integer(0, 450), Info{
		Name: "min_on_demand_count", Default: "1", Groups: []string{groupScaling},
		Example: "2", InForce: []Condition{karpenterOff, mixedCapacity},
		Description: "The minimum size of the on-demand group of a mixed rack while Karpenter is off. " +
			"It cannot exceed max_on_demand_count.",
	})
	MaxOnDemand = declare(integer(1, 450), Info{
		Name: "max_on_demand_count", Default: "100", Groups: []string{groupScaling},
		Example: "20", InForce: []Condition{karpenterOff, mixedCapacity},
		Description: "The maximum size of the on-demand group of a mixed rack while Karpenter is off. " +
			"A value below the group's running size blocks the apply.",
	})
	MaxUnavailablePercent = declare(integer(0, 100), Info{
		Name: "node_max_unavailable_percentage", Default: "0", Groups: []string{groupNodes, groupScaling},
		Example: "25",
		Description: "The share of a group's nodes that an EKS update or a drain by rackd takes out at once. " +
			"With 0 they go one at a time. It does not reach the build groups.",
	})
	UpdateTimeout = declare(timeout(), Info{
		Name: "terraform_update_timeout", Default: "2h", Groups: []string{groupNodes},
		Example: "3h",
		Description: "How long an apply may run before it rolls back, the apply that sets this included. " +
			"The name is Convox's; rackd runs no Terraform.",
	})
	NodeType = declare(firstOf(list(instanceType)), Info{
		Name: "node_type", Default: "t3.small", Groups: []string{groupNodes},
		Example:     "m6i.large",
		Description: "The instance type of the system nodes; of a list, the first is used. A change replaces the system groups.",
	})
	NodeDisk = declare(integer(minDisk, maxDisk), Info{
		Name: "node_disk", Default: "20", Groups: []string{groupNodes},
		Example: "50",
		Description: "The root disk of system and build nodes, in GiB. A change replaces their groups, " +
			"and Karpenter's nodes too while karpenter_node_disk is 0.",
	})
	NodeCapacityType = declare(choice(CapacityOnDemand, CapacitySpot, CapacityMixed), Info{
		Name: "node_capacity_type", Default: CapacityOnDemand, Groups: []string{groupNodes},
		Example: "spot",
		Description: "How system nodes are bought; mixed keeps the first group on demand and puts the others on Spot. " +
			"Karpenter needs on_demand. A change replaces the groups that it affects.",
	})
)

// The parameters of the build node group.
var (
	BuildEnabled = declare(boolean(), Info{
		Name: "build_node_enabled", Default: "false", Groups: []string{groupBuild},
		Example:     "true",
		Description: "Whether builds get nodes of their own: an on-demand node group and, under Karpenter, the pool named build.",
	})
	BuildType = declareDerived(firstOf(list(instanceType)), NodeType.Of, Info{
		Name: "build_node_type", DefaultFrom: NodeType.Name, Groups: []string{groupBuild}, Clearable: true,
		Example: "c6i.xlarge", InForce: []Condition{buildsOn},
		Description: "The instance type of the build group, of the same architecture as node_type. A change replaces the group.",
	})
	BuildMinCount = declare(integer(0, 100), Info{
		Name: "build_node_min_count", Default: "0", Groups: []string{groupBuild},
		Example: "1", InForce: []Condition{buildsOn, karpenterOff},
		Description: "The minimum size of the build group while Karpenter is off.",
	})
)
