package params

import (
	"math"

	"github.com/rackd/rackd/internal/rack"
)

// Node labels that rackd sets itself.
const (
	LabelPool  = "convox.io/nodepool"
	LabelBuild = "convox-build"
)

// Limits of the JSON parameters.
const (
	MaxDocumentBytes = 64 << 10 // each, as compact JSON; it bounds the time that validation takes
	MaxOverlays      = 100
	MaxExtraPools    = 50
)

// Syntaxes that the workload pool, the build pool and the additional pools share.
var (
	architectures = choices("amd64", "arm64")
	capacityTypes = choices("on-demand", "spot")
	families      = list(instanceFamily)
	sizes         = list(instanceSize)
	limit         = integer(1, math.MaxInt32)
	volumeType    = choice("gp2", "gp3", "io1", "io2")

	inKarpenter = []string{groupKarpenter}
	inBuildPool = []string{groupBuild, groupKarpenter}
)

// The parameters of Karpenter as a whole.
var (
	AuthMode = declare(boolean(), Info{
		Name: "karpenter_auth_mode", Default: "false", Groups: inKarpenter, OneWay: true,
		Example: "true",
		Description: "Prepares the cluster for Karpenter: turns on EKS access entries, which EKS cannot turn off again, " +
			"and labels the system nodes.",
	})
	KarpenterEnabled = declare(boolean(), Info{
		Name: "karpenter_enabled", Default: "false", Groups: inKarpenter,
		Example: "true",
		Description: "Runs workloads on Karpenter's nodes and taints the system nodes against them. " +
			"It needs karpenter_auth_mode, and a node_capacity_type that is already on_demand.",
	})
	InterruptionQueue = declare(boolean(), Info{
		Name: "karpenter_interruption_queue_enable", Default: "false", Groups: inKarpenter,
		Example: "true", InForce: []Condition{karpenterOn},
		Description: "Creates the SQS queue and EventBridge rules that notify Karpenter of Spot interruptions and maintenance, " +
			"and points the controller at the queue.",
	})
	KarpenterConfig = declare(document(anObject), Info{
		Name: "karpenter_config", Groups: inKarpenter, Clearable: true,
		Example: `{"nodePool":{"weight":10}}`, InForce: []Condition{karpenterOn},
		Description: "A JSON object whose nodePool and ec2NodeClass are laid over the specs of the workload pool and its class.",
	})
	ExtraPools = declare(poolList(), Info{
		Name: "additional_karpenter_nodepools_config", Groups: inKarpenter, Clearable: true,
		Example: `[{"name":"batch"}]`, InForce: []Condition{karpenterOn},
		Description: "A JSON list of further pools. Removing or renaming an entry drains and deletes its pool.",
	})
	Overlays = declare(document(listOfAtMost(MaxOverlays)), Info{
		Name: "karpenter_node_overlays_config", Groups: inKarpenter, Clearable: true,
		Example: `[{"name":"discount","priceAdjustment":"-10%","requirements":[{"key":"kubernetes.io/arch","operator":"In","values":["amd64"]}]}]`, InForce: []Condition{karpenterOn},
		Description: "A JSON list of NodeOverlays, which change the price or the extended resources that Karpenter assumes " +
			"for instance types. Setting the first and clearing the last restart the controller.",
	})
)

// The parameters of the workload pool.
var (
	PoolArch = declareDerived(architectures, func(values rack.Values) string { return Arch(NodeType.Of(values)) }, Info{
		Name: "karpenter_arch", DefaultFrom: NodeType.Name, Groups: inKarpenter, Clearable: true,
		Example: "amd64,arm64", InForce: []Condition{karpenterOn},
		Description: "The CPU architectures of workload nodes.",
	})
	PoolCapacityTypes = declare(capacityTypes, Info{
		Name: "karpenter_capacity_types", Default: "on-demand", Groups: inKarpenter,
		Example: "on-demand,spot", InForce: []Condition{karpenterOn},
		Description: "How workload nodes may be bought. Given both, Karpenter tries Spot first.",
	})
	PoolFamilies = declare(families, Info{
		Name: "karpenter_instance_families", Groups: inKarpenter, Clearable: true,
		Example: "c6i,m6i", InForce: []Condition{karpenterOn},
		Description: "The instance families that workload nodes may use, such as c6i,m7i-flex. Unset allows all.",
	})
	PoolSizes = declare(sizes, Info{
		Name: "karpenter_instance_sizes", Groups: inKarpenter, Clearable: true,
		Example: "large,2xlarge", InForce: []Condition{karpenterOn},
		Description: "The instance sizes that workload nodes may use, such as large,2xlarge. Unset allows all.",
	})
	PoolCPULimit = declare(limit, Info{
		Name: "karpenter_cpu_limit", Default: "100", Groups: inKarpenter,
		Example: "200", InForce: []Condition{karpenterOn},
		Description: "The total vCPUs at which the workload pool stops growing.",
	})
	PoolMemoryLimit = declare(limit, Info{
		Name: "karpenter_memory_limit_gb", Default: "400", Groups: inKarpenter,
		Example: "800", InForce: []Condition{karpenterOn},
		Description: "The total memory, in GiB, at which the workload pool stops growing.",
	})
	PoolConsolidation = declare(boolean(), Info{
		Name: "karpenter_consolidation_enabled", Default: "true", Groups: inKarpenter,
		Example: "false", InForce: []Condition{karpenterOn},
		Description: "Whether Karpenter moves pods off underused workload nodes (WhenEmptyOrUnderutilized) " +
			"or removes only empty ones (WhenEmpty).",
	})
	PoolConsolidateAfter = declare(delay(), Info{
		Name: "karpenter_consolidate_after", Default: "30s", Groups: inKarpenter,
		Example: "5m", InForce: []Condition{karpenterOn},
		Description: "How long a workload node's pods must stay unchanged before it may be consolidated, or Never.",
	})
	PoolExpiry = declare(lifetime(), Info{
		Name: "karpenter_node_expiry", Default: "720h", Groups: inKarpenter,
		Example: "168h", InForce: []Condition{karpenterOn},
		Description: "The age at which workload and build nodes are replaced, or Never. A change replaces those that run now.",
	})
	PoolBudget = declare(budget(), Info{
		Name: "karpenter_disruption_budget_nodes", Default: "10%", Groups: []string{groupKarpenter, groupScaling},
		Example: "20%", InForce: []Condition{karpenterOn},
		Description: "How many workload nodes Karpenter may disrupt at once, as a count or a percentage.",
	})
	PoolDisk = declare(zeroOr(minDisk, maxDisk), Info{
		Name: "karpenter_node_disk", Default: "0", Groups: inKarpenter,
		Example: "100", InForce: []Condition{karpenterOn},
		Description: "The root disk of Karpenter's nodes: at least 20 GiB, or 0 to follow node_disk. A change replaces the nodes.",
	})
	PoolVolumeType = declare(volumeType, Info{
		Name: "karpenter_node_volume_type", Default: "gp3", Groups: inKarpenter,
		Example: "gp2", InForce: []Condition{karpenterOn},
		Description: "The EBS volume type of workload and build nodes; io1 and io2 take their IOPS from the root disk " +
			"in karpenter_config. A change replaces the nodes.",
	})
	PoolLabels = declare(labels(LabelPool), Info{
		Name: "karpenter_node_labels", Groups: inKarpenter, Clearable: true,
		Example: "team=data", InForce: []Condition{karpenterOn},
		Description: "Labels of workload nodes, each as key=value. A change replaces the nodes.",
	})
	PoolTaints = declare(taints(), Info{
		Name: "karpenter_node_taints", Groups: inKarpenter, Clearable: true,
		Example: "team=data:NoSchedule", InForce: []Condition{karpenterOn},
		Description: "Taints of workload nodes, each as key=value:Effect or key:Effect. A change replaces the nodes.",
	})
)

// The parameters of the build pool, which exists while BuildEnabled is true.
var (
	BuildPoolFamilies = declareDerived(families, PoolFamilies.Text, Info{
		Name: "karpenter_build_instance_families", DefaultFrom: PoolFamilies.Name, Groups: inBuildPool, Clearable: true,
		Example: "c6i", InForce: []Condition{karpenterOn, buildsOn},
		Description: "The instance families that the build pool may use.",
	})
	BuildPoolSizes = declareDerived(sizes, PoolSizes.Text, Info{
		Name: "karpenter_build_instance_sizes", DefaultFrom: PoolSizes.Name, Groups: inBuildPool, Clearable: true,
		Example: "xlarge,2xlarge", InForce: []Condition{karpenterOn, buildsOn},
		Description: "The instance sizes that the build pool may use.",
	})
	BuildPoolCapacityTypes = declare(capacityTypes, Info{
		Name: "karpenter_build_capacity_types", Default: "on-demand", Groups: inBuildPool,
		Example: "spot", InForce: []Condition{karpenterOn, buildsOn},
		Description: "How the build pool's nodes may be bought.",
	})
	BuildPoolCPULimit = declare(limit, Info{
		Name: "karpenter_build_cpu_limit", Default: "32", Groups: inBuildPool,
		Example: "64", InForce: []Condition{karpenterOn, buildsOn},
		Description: "The total vCPUs at which the build pool stops growing.",
	})
	BuildPoolMemoryLimit = declare(limit, Info{
		Name: "karpenter_build_memory_limit_gb", Default: "256", Groups: inBuildPool,
		Example: "128", InForce: []Condition{karpenterOn, buildsOn},
		Description: "The total memory, in GiB, at which the build pool stops growing.",
	})
	BuildPoolConsolidateAfter = declare(delay(), Info{
		Name: "karpenter_build_consolidate_after", Default: "60s", Groups: inBuildPool,
		Example: "10m", InForce: []Condition{karpenterOn, buildsOn},
		Description: "How long an empty node of the build pool is kept, or Never to keep it.",
	})
	BuildPoolLabels = declare(labels(LabelPool, LabelBuild), Info{
		Name: "karpenter_build_node_labels", Groups: inBuildPool, Clearable: true,
		Example: "team=ci", InForce: []Condition{karpenterOn, buildsOn},
		Description: "Labels of the build pool's nodes, each as key=value. A change replaces the nodes.",
	})
)
