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

// Values that rendering has to tell from the other choices.
const (
	OSAmazonLinux  = "al2023"
	OSBottlerocket = "bottlerocket"
	VolumeGP3      = "gp3"
)

// PoolEntryDefaults is not a parameter, but is listed with them in rack.Settings.Unmanaged. While it is,
// an entry of ExtraPools inherits no expiry, and one with no ami_id keeps the image that its class names.
const PoolEntryDefaults = "additional_karpenter_nodepools_config.defaults"

// InheritedExpirySince is the first version in which an additional pool follows PoolExpiry.
var InheritedExpirySince = rack.Version{Major: 3, Minor: 25, Patch: 6}

// Syntaxes that the workload pool, the build pool and the additional pools share.
var (
	architectures = choices("amd64", "arm64")
	capacityTypes = choices("on-demand", "spot")
	families      = list(instanceFamily)
	sizes         = list(instanceSize)
	limit         = integer(1, math.MaxInt32)
	volumeType    = choice("gp2", VolumeGP3, "io1", "io2")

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

// The parameters that reach every pool.
var (
	PoolAlias = declare(patterned(`^al2023@(latest|v\d{8})$`, "al2023@latest or al2023@vYYYYMMDD, such as al2023@v20260828"), Info{
		Name: "karpenter_ami_alias", Groups: inKarpenter, Clearable: true, MinVersion: since(25, 6),
		Example: "al2023@v20260828", InForce: []Condition{karpenterOn},
		Description: "Pins the image of every Amazon Linux pool that has none of its own. Unset follows al2023@latest. " +
			"Another image replaces the nodes.",
	})
	BlockSchedule = declare(windowSchedule(), Info{
		Name: "karpenter_disruption_block_schedule", Groups: []string{groupKarpenter, groupScaling}, Clearable: true, MinVersion: since(25, 6),
		Example: "0 9 * * MON-FRI", InForce: []Condition{karpenterOn},
		Description: "When a window opens, as a cron schedule in UTC, in which no pool replaces a drifted or underused node. " +
			"It needs karpenter_disruption_block_duration, and does not hold back expiry.",
	})
	BlockDuration = declare(windowDuration(), Info{
		Name: "karpenter_disruption_block_duration", Groups: []string{groupKarpenter, groupScaling}, Clearable: true, MinVersion: since(25, 6),
		Example: "8h", InForce: []Condition{karpenterOn},
		Description: "How long the window of karpenter_disruption_block_schedule lasts: under 168h for one weekday, " +
			"under 1h for @hourly, and otherwise under 24h.",
	})
	PoolIOPS = declare(volumeIOPS, Info{
		Name: "karpenter_node_volume_iops", Default: "0", Groups: inKarpenter, MinVersion: &VolumeTuningSince,
		Example: "6000", InForce: []Condition{karpenterOn},
		Description: "The IOPS of the gp3 disks of Karpenter's nodes: at least 3000, or 0 to follow node_volume_iops. " +
			"A disk gets at most 500 for each GiB. A change replaces the nodes.",
	})
	PoolThroughput = declare(volumeThroughput, Info{
		Name: "karpenter_node_volume_throughput", Default: "0", Groups: inKarpenter, MinVersion: &VolumeTuningSince,
		Example: "600", InForce: []Condition{karpenterOn},
		Description: "The throughput of the gp3 disks of Karpenter's nodes in MiB/s: at least 125, or 0 to follow node_volume_throughput. " +
			"A disk gets at most a quarter of its IOPS. A change replaces the nodes.",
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
		Description: "The age at which workload and build nodes are replaced, or Never. From version 3.25.6, additional pools follow it too. " +
			"A change replaces the nodes that run now.",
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
	PoolOS = declare(choice(OSAmazonLinux, OSBottlerocket), Info{
		Name: "karpenter_node_os", Default: OSAmazonLinux, Groups: inKarpenter, MinVersion: since(24, 10),
		Example: OSBottlerocket, InForce: []Condition{karpenterOn},
		Description: "The operating system of workload nodes. With bottlerocket, the disk parameters describe the data volume. " +
			"A change replaces the nodes.",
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
	BuildPoolBudget = declare(budget(), Info{
		Name: "karpenter_build_disruption_budget_nodes", Default: "100%", Groups: []string{groupBuild, groupKarpenter, groupScaling},
		Example: "50%", InForce: []Condition{karpenterOn, buildsOn}, MinVersion: since(25, 3),
		Description: "How many empty nodes of the build pool Karpenter may remove at once, as a count or a percentage. " +
			"Drifted ones go 10% at a time.",
	})
	BuildPoolIMDSTokens = declare(imdsTokens, Info{
		Name: "karpenter_build_imds_tokens", Groups: inBuildPool, Clearable: true, MinVersion: since(24, 10),
		Example: TokensRequired, InForce: []Condition{karpenterOn, buildsOn},
		Description: "Whether instance metadata demands a token on the build pool's nodes. Unset follows imds_http_tokens. A change replaces the nodes.",
	})
	BuildPoolIMDSHopLimit = declare(integer(0, 64), Info{
		Name: "karpenter_build_imds_hop_limit", Default: "0", Groups: inBuildPool, MinVersion: since(24, 10),
		Example: "1", InForce: []Condition{karpenterOn, buildsOn},
		Description: "The metadata hop limit of the build pool's nodes, or 0 to follow imds_http_hop_limit. A change replaces the nodes.",
	})
	BuildPoolLabels = declare(labels(LabelPool, LabelBuild), Info{
		Name: "karpenter_build_node_labels", Groups: inBuildPool, Clearable: true,
		Example: "team=ci", InForce: []Condition{karpenterOn, buildsOn},
		Description: "Labels of the build pool's nodes, each as key=value. A change replaces the nodes.",
	})
)
