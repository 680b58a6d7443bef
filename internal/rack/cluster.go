package rack

import (
	"slices"
	"time"

	"github.com/rackd/rackd/internal/k8s"
)

// Scope says which parts of a cluster to observe. The zero Scope calls nothing.
type Scope struct {
	Groups        bool // Groups and Nodes
	Templates     bool // the contents of the groups' launch templates
	AuthMode      bool
	Karpenter     bool // Karpenter, Controller, Autoscaler and Nodes
	Version       bool // KubernetesVersion
	Workloads     bool // Pods, DisruptionBudgets, Workloads, Jobs and LoadBalancers
	InstanceTypes bool
	Queue         bool
	GroupQuota    bool
	ScalingGroups bool // ScalingGroups, and all of Groups
	Claims        bool
	Convox        bool // Convox and ConvoxVersion
	// Schedules is the Name and Schedules of each of ScalingGroups, and all of Groups.
	Schedules bool
	// Releases is each group's LatestRelease and UpgradeRelease, and all of Groups and Version.
	// Those that cannot be read stay empty.
	Releases bool
	// ReleasesRequired is Releases, but a failure that may pass fails the observation.
	ReleasesRequired bool
}

// Cluster is what was observed of a rack's cluster, within some Scope.
type Cluster struct {
	Time              time.Time
	AuthMode          AuthMode
	KubernetesVersion string // of the control plane
	Groups            []NodeGroup
	Nodes             []k8s.Node

	ScalingGroups       map[string]ScalingGroup // by the node group's name
	ScalingGroupsDenied bool                    // rackd may not describe them
	SchedulesDenied     bool                    // rackd may not describe their scheduled actions
	ReleasesDenied      bool                    // rackd may not read the newest releases from SSM

	// Convox means that Convox's API runs on the cluster. It is false if rackd may neither get nor list its Deployment.
	Convox        bool
	ConvoxVersion string // such as 3.25.7; empty if the Deployment shows no release

	KarpenterKinds []Kind        // the kinds whose CRDs are installed
	Objects        []Object      // every object of those kinds, ours or not
	Controller     *k8s.Workload // Deployment kube-system/karpenter
	Autoscaler     *k8s.Workload // Deployment kube-system/cluster-autoscaler
	Claims         []k8s.NodeClaim
	ClaimsDenied   bool // rackd may not list them

	Pods              []k8s.Pod
	DisruptionBudgets []k8s.DisruptionBudget
	Workloads         []k8s.Workload
	Jobs              []k8s.Job
	JobsUnreadable    bool     // rackd may not list them
	LoadBalancers     Presence // of Services of that type

	InstanceTypes []InstanceType // shared between callers: read only
	Queue         Queue
	GroupQuota    int
}

// Presence is whether a cluster has something that rackd may not be allowed to list.
type Presence int

// The answers.
const (
	Absent Presence = iota
	Present
	Unreadable
)

// AuthMode is an EKS cluster's authentication mode. It moves only down this list.
type AuthMode string

// The authentication modes.
const (
	AuthConfigMap       AuthMode = "CONFIG_MAP"
	AuthAPIAndConfigMap AuthMode = "API_AND_CONFIG_MAP"
	AuthAPI             AuthMode = "API"
)

// AllowsAccessEntries reports whether Karpenter's nodes can be admitted through the EKS API.
func (m AuthMode) AllowsAccessEntries() bool {
	return m == AuthAPIAndConfigMap || m == AuthAPI
}

// Queue is the state of a cluster's interruption queue, which is named after the cluster.
type Queue struct {
	Exists   bool
	Ours     bool // rackd made it
	Complete bool // its policy and every EventBridge rule are in place
}

// InstanceType is what EC2 says of one type in a region.
type InstanceType struct {
	Name          string
	Arch          string // amd64 or arm64
	VCPUs         int
	MemoryMiB     int
	Zones         []Zone   // where it is offered
	CapacityTypes []string // on-demand, spot

	CPUManufacturer     string
	ClockSpeedMHz       int
	Hypervisor          string
	BareMetal           bool
	LocalNVMeGB         int
	EBSBandwidthMbps    int
	EncryptionInTransit bool
	NetworkInterfaces   int
	IPv4PerInterface    int
	EFAs                int
	GPU                 *Accelerator // not nil with Count 0: a fractional GPU
	Neuron              *Accelerator
}

// Zone is an availability zone.
type Zone struct{ Name, ID string }

// Accelerator is a kind of device on an instance type, as EC2 spells it.
type Accelerator struct {
	Name         string
	Manufacturer string
	Count        int
	Cores        int // of each Neuron device
	MemoryMiB    int
}

// InstanceType finds an instance type of the cluster's region by its name.
func (c Cluster) InstanceType(name string) (InstanceType, bool) {
	i := slices.IndexFunc(c.InstanceTypes, func(known InstanceType) bool { return known.Name == name })
	if i < 0 {
		return InstanceType{}, false
	}
	return c.InstanceTypes[i], true
}
