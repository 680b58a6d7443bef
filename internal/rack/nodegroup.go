package rack

import (
	"github.com/rackd/rackd/internal/k8s"
)

// Sizes are a node group's scaling configuration.
type Sizes struct {
	Min     int `json:"min"`
	Desired int `json:"desired"`
	Max     int `json:"max"`
}

// GroupStatus is EKS's status of a node group.
type GroupStatus string

// The statuses of a node group.
const (
	GroupCreating     GroupStatus = "CREATING"
	GroupActive       GroupStatus = "ACTIVE"
	GroupUpdating     GroupStatus = "UPDATING"
	GroupDeleting     GroupStatus = "DELETING"
	GroupCreateFailed GroupStatus = "CREATE_FAILED"
	GroupDeleteFailed GroupStatus = "DELETE_FAILED"
	GroupDegraded     GroupStatus = "DEGRADED"
)

// CapacityType is how a node group's instances are bought.
type CapacityType string

// The capacity types of a node group.
const (
	OnDemand CapacityType = "ON_DEMAND"
	Spot     CapacityType = "SPOT"
)

// NodeGroup is an EKS managed node group.
type NodeGroup struct {
	Name         string       `json:"name"`
	Status       GroupStatus  `json:"status,omitempty"`
	Sizes        Sizes        `json:"sizes"`
	CapacityType CapacityType `json:"capacity_type"`
	AMIType      string       `json:"ami_type,omitempty"`
	// InstanceTypes and Disk are the group's own; a launch template may hold them instead.
	InstanceTypes []string          `json:"instance_types,omitempty"`
	Disk          int               `json:"disk,omitempty"`
	Template      *Template         `json:"template,omitempty"`
	Role          string            `json:"role"`
	Subnets       []string          `json:"subnets"`
	Labels        map[string]string `json:"labels,omitempty"`
	Taints        []k8s.Taint       `json:"taints,omitempty"`
	Tags          map[string]string `json:"tags,omitempty"`
	RemoteAccess  *RemoteAccess     `json:"remote_access,omitempty"`
	// MaxUnavailable and MaxUnavailablePercent pace EKS's own updates; one of them is zero.
	MaxUnavailable        int    `json:"max_unavailable,omitempty"`
	MaxUnavailablePercent int    `json:"max_unavailable_percent,omitempty"`
	UpdateStrategy        string `json:"update_strategy,omitempty"`
	NodeRepair            bool   `json:"node_repair,omitempty"`
	// RepairConfig tunes NodeRepair. rackd manages neither it nor WarmPool, and a replacement keeps both.
	RepairConfig      *RepairConfig `json:"repair_config,omitempty"`
	WarmPool          *WarmPool     `json:"warm_pool,omitempty"`
	KubernetesVersion string        `json:"kubernetes_version,omitempty"`
	// ReleaseVersion is the release of the EKS image. A new group without one gets the latest.
	ReleaseVersion string `json:"release_version,omitempty"`

	AutoScalingGroups []string `json:"-"`
	Issues            []Issue  `json:"-"`
	// LatestRelease is the newest release for the group's Kubernetes version, and UpgradeRelease
	// the newest for the control plane's. Each is empty if it is not known.
	LatestRelease  string `json:"-"`
	UpgradeRelease string `json:"-"`
}

// InstanceType is the type that the group launches first.
func (g NodeGroup) InstanceType() string {
	switch {
	case len(g.InstanceTypes) > 0:
		return g.InstanceTypes[0]
	case g.Template != nil:
		return g.Template.InstanceType
	}
	return ""
}

// CustomImage reports whether the group's launch template chooses its image, and not EKS.
func (g NodeGroup) CustomImage() bool {
	return g.AMIType == "CUSTOM" || g.Template != nil && g.Template.ImageID != ""
}

// DiskSize is the size of the nodes' root disk in GiB.
func (g NodeGroup) DiskSize() int {
	const eksDefault = 20
	switch {
	case g.Template != nil && g.Template.Disk > 0:
		return g.Template.Disk
	case g.Disk > 0:
		return g.Disk
	}
	return eksDefault
}

// Template is one version of an EC2 launch template. Describing a group gives only its ID, Name, Version and Device.
// A zero value means that the template leaves the setting to EKS or the image.
type Template struct {
	ID           string `json:"id,omitempty"`
	Name         string `json:"name,omitempty"`
	Version      string `json:"version,omitempty"`
	InstanceType string `json:"instance_type,omitempty"`
	Disk         int    `json:"disk,omitempty"`
	ImageID      string `json:"image_id,omitempty"`
	// Device is the disk that holds pods' data, and whose size is Disk, if that is not the root disk.
	Device string `json:"device,omitempty"`

	// These describe the same disk as Disk. Throughput is in MiB/s.
	VolumeType string `json:"volume_type,omitempty"`
	Encrypted  bool   `json:"encrypted,omitempty"`
	IOPS       int    `json:"iops,omitempty"`
	Throughput int    `json:"throughput,omitempty"`

	// These are the options of the instance metadata service.
	IMDSTokens   string `json:"imds_tokens,omitempty"` // optional or required
	IMDSHopLimit int    `json:"imds_hop_limit,omitempty"`
	IMDSTags     bool   `json:"imds_tags,omitempty"`

	KeyPair string            `json:"key_pair,omitempty"`
	Tags    map[string]string `json:"tags,omitempty"` // on instances and volumes
	// These two are all that rackd keeps of user data, which may hold secrets. HidesGroupName means that a
	// custom image's names its group in an encoding that a copy cannot rewrite.
	HasUserData    bool `json:"has_user_data,omitempty"`
	HidesGroupName bool `json:"-"`
}

// BottlerocketDataDevice is the Device of a Bottlerocket node, whose root disk holds only the system.
const BottlerocketDataDevice = "/dev/xvdb"

// RepairConfig limits EKS's repair of a group's nodes. Zero leaves a limit to EKS.
type RepairConfig struct {
	MaxUnhealthyCount   int              `json:"max_unhealthy_count,omitempty"`
	MaxUnhealthyPercent int              `json:"max_unhealthy_percent,omitempty"`
	MaxParallelCount    int              `json:"max_parallel_count,omitempty"`
	MaxParallelPercent  int              `json:"max_parallel_percent,omitempty"`
	Overrides           []RepairOverride `json:"overrides,omitempty"`
}

// RepairOverride says what EKS does about one kind of unhealthy node.
type RepairOverride struct {
	Condition   string `json:"condition"`
	Reason      string `json:"reason"`
	WaitMinutes int    `json:"wait_minutes"`
	Action      string `json:"action"`
}

// WarmPool is a group's reserve of instances that have already booted.
type WarmPool struct {
	Enabled        bool   `json:"enabled,omitempty"`
	MinSize        *int   `json:"min_size,omitempty"`
	MaxPrepared    *int   `json:"max_prepared,omitempty"`
	State          string `json:"state,omitempty"`
	ReuseOnScaleIn bool   `json:"reuse_on_scale_in,omitempty"`
}

// RemoteAccess is the SSH access of a group that has no launch template.
type RemoteAccess struct {
	SSHKey         string   `json:"ssh_key,omitempty"`
	SecurityGroups []string `json:"security_groups,omitempty"`
}

// Issue is a problem that EKS reports on a group or an update.
type Issue struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// GroupUpdate is one UpdateNodegroupConfig call. What is nil or empty stays as it is.
type GroupUpdate struct {
	Min          *int              `json:"min,omitempty"`
	Desired      *int              `json:"desired,omitempty"`
	Max          *int              `json:"max,omitempty"`
	SetLabels    map[string]string `json:"set_labels,omitempty"`
	RemoveLabels []string          `json:"remove_labels,omitempty"`
	SetTaints    []k8s.Taint       `json:"set_taints,omitempty"`
	RemoveTaints []k8s.Taint       `json:"remove_taints,omitempty"`
	Pace         *Pace             `json:"pace,omitempty"`
	// UpdateStrategy restates the group's own beside a new Pace, since EKS takes the two as one block.
	UpdateStrategy string `json:"update_strategy,omitempty"`
}

// GroupVersion is one UpdateNodegroupVersion call: what the group's nodes are to run.
type GroupVersion struct {
	Kubernetes string `json:"kubernetes,omitempty"`
	Release    string `json:"release,omitempty"`
	// Force has EKS terminate a node whose pods it cannot evict.
	Force bool `json:"force,omitempty"`
}

// Pace is a group's update configuration: a number of nodes or a percentage, never both.
type Pace struct {
	Nodes   int `json:"nodes,omitempty"`
	Percent int `json:"percent,omitempty"`
}

// UpdateStatus is EKS's status of an asynchronous update.
type UpdateStatus string

// The statuses of an update.
const (
	UpdateInProgress UpdateStatus = "InProgress"
	UpdateSuccessful UpdateStatus = "Successful"
	UpdateFailed     UpdateStatus = "Failed"
	UpdateCancelled  UpdateStatus = "Cancelled"
)

// Update is an asynchronous change to a group or a cluster.
type Update struct {
	ID     string
	Status UpdateStatus
	Errors []Issue
}

// GroupRole is what a node group is for, as its name shows.
type GroupRole string

// The roles of a node group. rackd lists RoleOther and leaves it alone.
const (
	RoleSystem GroupRole = "system"
	RoleBuild  GroupRole = "build"
	// RoleAdditional is an entry of additional_node_groups_config or additional_build_groups_config.
	RoleAdditional GroupRole = "additional"
	RoleOther      GroupRole = "other"
)

// GroupView is a node group with what rackd knows about it.
type GroupView struct {
	NodeGroup
	Kind GroupRole
	// AdditionalBuild tells an additional build group from an additional node group.
	AdditionalBuild bool
	Zone            string // empty for an additional group that spans several
	Index           int    // of an additional group, its id
	Nodes           int
	Ready           int
	Retiring        bool
}

// Running is how many nodes the group runs or is starting. EKS's desired size alone will not do,
// since it can lag behind an autoscaler.
func (g GroupView) Running() int { return max(g.Sizes.Desired, g.Nodes) }
