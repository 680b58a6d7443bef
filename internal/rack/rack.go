// Package rack holds the domain's types and errors. It knows nothing of HTTP, SQL or the AWS SDK.
//
// Types with JSON tags are stored in the database in that form. A tag that a release has
// written must stay readable, because an unfinished apply outlives an upgrade.
package rack

import "time"

// DefaultMaxNodeIncrease is how far a change may raise a rack's minimum node count unconfirmed.
const DefaultMaxNodeIncrease = 50

// Rack is one EKS cluster that rackd manages.
type Rack struct {
	ID   int64 // never reused, unlike the name
	Name string
	Access
	ClusterARN string
	Owner      Owner
	Settings
	Revision        int64
	MaxNodeIncrease int
	Labels          map[string]string
	Policy          Policy
	// Subnets and NodeRoleARN are for the system groups of a cluster that has none to copy. Either may be empty.
	Subnets     []string
	NodeRoleARN string
	// Retiring names the node groups that an apply began to remove and did not finish removing.
	Retiring []string
	// SystemZones are where its system groups were last seen, by index. A rack stored by the first
	// release has none until its cluster has been read again.
	SystemZones []SystemZone
	Status      RackStatus
	LiveApply   string      // id of the apply that is running or rolling back, if any
	LastCheck   *DriftCheck // nil until the rack has been checked
	Queued      int         // applies that wait behind LiveApply
	QueueEdits  int64       // counts the applies that have joined or left the queue
	// CheckOutdated means that an apply has ended since LastCheck.
	CheckOutdated bool
	LastApply     *LastApply // nil until one has run to its end
	// AttentionApply is the id of the latest apply that needs attention, until a reconcile has succeeded.
	AttentionApply string
	CreatedAt      time.Time
}

// LastApply is the outcome of the latest apply that ran.
type LastApply struct {
	ID         string    `json:"id"`
	Status     Status    `json:"status"`
	FinishedAt time.Time `json:"finished_at"`
}

// Unreachable reports whether the latest check could not read the cluster.
func (r Rack) Unreachable() bool { return r.LastCheck != nil && r.LastCheck.Error != "" }

// Owner says who creates, replaces and deletes a rack's node groups.
type Owner string

// The owners.
const (
	OwnerRackd Owner = "rackd"
	// OwnerConvox is for a cluster on which Convox still applies its Terraform.
	OwnerConvox Owner = "convox"
)

// Owners lists every owner.
var Owners = []Owner{OwnerRackd, OwnerConvox}

// SystemZone is the place of one system group, kept so that a reconcile can create the group again.
type SystemZone struct {
	Index   int      `json:"index"`
	Zone    string   `json:"zone"`
	Subnets []string `json:"subnets"`
}

// Access says where a rack's cluster is and how to reach it.
type Access struct {
	Region     string
	Cluster    string
	RoleARN    string // empty: the server's own credentials
	ExternalID string // a secret: never logged or returned
}

// RackStatus sums up what a rack's applies are doing.
type RackStatus string

// The statuses of a rack.
const (
	RackRunning        RackStatus = "running"
	RackUpdating       RackStatus = "updating"
	RackNeedsAttention RackStatus = "needs_attention"
)

// RackStatuses lists every status of a rack.
var RackStatuses = []RackStatus{RackRunning, RackUpdating, RackNeedsAttention}

// Drift is how a rack's cluster differs from its stored values.
type Drift struct {
	Differences []Difference
	Surplus     []Surplus
	Nodes       int      // every node of the cluster
	Ready       int      // those that are Ready
	Problems    []string // what is wrong with its groups and pools
}

// Difference is one field that the cluster has otherwise than the stored values say.
type Difference struct {
	Resource string // such as "nodegroup/NAME" or "NodePool/workload"
	Field    string
	Want     string
	Live     string
}

// Surplus is a group that runs more nodes than its minimum, which is not drift.
type Surplus struct {
	Group   string
	Minimum int
	Desired int
	Running int // the nodes that have joined the cluster
	// Trimmable means that a trim would remove nodes: no autoscaler manages the group, and its live minimum allows it.
	Trimmable bool
}

// DriftCheck is the recorded result of the latest check for drift.
type DriftCheck struct {
	Time        time.Time `json:"time"`
	Differences int       `json:"differences"`
	Nodes       int       `json:"nodes"`
	Ready       *int      `json:"ready,omitempty"` // nil in a check that failed, or that the first release made
	Problems    []string  `json:"problems,omitempty"`
	Error       string    `json:"error,omitempty"` // why the cluster could not be read
}
