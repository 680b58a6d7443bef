// Package cloud reaches a rack's AWS account and Kubernetes cluster. Its interfaces speak in the
// domain's types, and every failure of a call is an *Error that says what to do next.
package cloud

import (
	"context"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// AWS is one cluster's side of EKS, EC2, Auto Scaling, SSM, SQS and EventBridge. A token makes a write idempotent.
type AWS interface {
	AWSProbes
	Pacing

	// ClusterName calls nothing.
	ClusterName() string
	// Cluster describes the cluster. It is never cached.
	Cluster(ctx context.Context) (ClusterInfo, error)
	SetAuthMode(ctx context.Context, mode rack.AuthMode, token string) (rack.Update, error)
	// Update describes an update of the named group, or of the cluster if group is empty.
	Update(ctx context.Context, group, id string) (rack.Update, error)

	// Groups describes every node group, sorted by name.
	Groups(ctx context.Context) ([]rack.NodeGroup, error)
	Group(ctx context.Context, name string) (rack.NodeGroup, error)
	UpdateGroup(ctx context.Context, name string, update rack.GroupUpdate, token string) (rack.Update, error)
	// RollGroup starts EKS's replacement of the group's nodes, which cannot be cancelled or undone.
	RollGroup(ctx context.Context, name string, to rack.GroupVersion, token string) (rack.Update, error)
	// CreateGroup leaves out whatever EKS forbids beside the group's launch template or custom AMI.
	CreateGroup(ctx context.Context, group rack.NodeGroup, token string) error
	DeleteGroup(ctx context.Context, name string) error
	// GroupQuota is how many node groups the cluster may have: EKS's default, if the account's
	// own quota cannot be read.
	GroupQuota(ctx context.Context) (int, error)
	// LatestRelease is the newest release of an EKS image, from a cache that callers share. It is
	// empty if AWS publishes none for that AMI type and version.
	LatestRelease(ctx context.Context, amiType, kubernetesVersion string) (string, error)

	// ScalingGroup describes the Auto Scaling group of that name.
	ScalingGroup(ctx context.Context, name string) (rack.ScalingGroup, error)
	// TagScalingGroup adds the tags, or overwrites those with their keys.
	TagScalingGroup(ctx context.Context, name string, tags []rack.ScalingTag) error
	// UntagScalingGroup removes the tags with those keys. A missing one is no error.
	UntagScalingGroup(ctx context.Context, name string, keys []string) error
	// Schedules lists an Auto Scaling group's scheduled actions, sorted by name.
	Schedules(ctx context.Context, name string) ([]rack.ScheduledAction, error)
	// PutSchedule creates the action, or overwrites the one with its name.
	PutSchedule(ctx context.Context, name string, action rack.ScheduledAction) error
	// TerminateInstance terminates the instance and lowers its group's desired size by one. It is
	// sent once, since a repeat may lower the size again: read the group before every attempt.
	// An instance that is gone is NotFound, and a group at its minimum is a SizeConflict.
	TerminateInstance(ctx context.Context, id string) error
	// SetDesiredCapacity calls launches off. It is sent once. A size below the number of the
	// Auto Scaling group's instances would remove a node that nobody has drained.
	SetDesiredCapacity(ctx context.Context, name string, desired int) error

	// Template fills in the contents of the template version that ref names.
	Template(ctx context.Context, ref rack.Template) (rack.Template, error)
	// CopyTemplate makes the template of a node group named want.Name. It has all the live contents of
	// source, but for the instance type and disk size where want has them, and for each other setting
	// in which want differs from source. A zero source has no contents. If the name exists it returns that one.
	CopyTemplate(ctx context.Context, source, want rack.Template, token string) (rack.Template, error)
	// DeleteTemplate deletes the template of that name if CopyTemplate made it. Any other
	// template is left alone, and a missing one is no error.
	DeleteTemplate(ctx context.Context, name string) error
	// InstanceTypes lists the region's types, sorted by name, from a cache that callers share.
	InstanceTypes(ctx context.Context) ([]rack.InstanceType, error)

	Queue(ctx context.Context) (rack.Queue, error)
	// EnsureQueue creates whatever is missing of the interruption queue and its rules.
	EnsureQueue(ctx context.Context) error
	// DeleteQueue removes whatever EnsureQueue made, and nothing that someone else made.
	DeleteQueue(ctx context.Context) error

	// KubeToken signs a new bearer token for the cluster's API server, good for 15 minutes.
	KubeToken(ctx context.Context) (string, error)
}

// ClusterInfo is what EKS says of a cluster.
type ClusterInfo struct {
	ARN      string
	VPC      string
	Status   string
	Version  string // of Kubernetes
	AuthMode rack.AuthMode
	Endpoint string
	CA       []byte // PEM
	// ServiceCIDR is the range of Services' addresses.
	ServiceCIDR string
}

// Kube is a cluster's Kubernetes API. Lists are whole, and sorted by namespace and name.
type Kube interface {
	KubeProbes

	// Nodes lists the nodes that match a label selector; an empty one matches all.
	Nodes(ctx context.Context, selector string) ([]k8s.Node, error)
	Cordon(ctx context.Context, node string, cordoned bool) error
	// MarkNode gives the node exactly these marks, in one write. A cordon or a label that someone
	// else has set stays theirs.
	MarkNode(ctx context.Context, node string, marks k8s.NodeMarks) error
	// HasLoadBalancers reports whether any Service is of type LoadBalancer.
	HasLoadBalancers(ctx context.Context) (bool, error)

	// Pods lists the pods of a namespace, or of all if it is empty.
	Pods(ctx context.Context, namespace string) ([]k8s.Pod, error)
	PodsOn(ctx context.Context, node string) ([]k8s.Pod, error)
	// Evict asks the Eviction API to remove the pod with that UID. A PodDisruptionBudget's
	// refusal is Busy, and returns at once. A pod that is already gone is no error.
	Evict(ctx context.Context, pod k8s.Pod) error
	DisruptionBudgets(ctx context.Context, namespace string) ([]k8s.DisruptionBudget, error)
	Jobs(ctx context.Context) ([]k8s.Job, error)

	Workloads(ctx context.Context) ([]k8s.Workload, error)
	Deployment(ctx context.Context, namespace, name string) (k8s.Workload, error)
	// EditDeployment changes only what edit names, whoever manages those fields.
	EditDeployment(ctx context.Context, namespace, name string, edit k8s.DeploymentEdit) error

	// Objects lists a kind. It fails with NotFound if the kind's CRD is not installed.
	Objects(ctx context.Context, kind rack.Kind) ([]rack.Object, error)
	Object(ctx context.Context, kind rack.Kind, name string) (rack.Object, error)
	// ApplyObject writes the object by server-side apply, in such a way that its spec becomes
	// exactly the given one plus defaults, whoever managed its fields before.
	ApplyObject(ctx context.Context, object rack.Object) (rack.Object, error)
	// DryRunObject asks the server whether it would accept ApplyObject, and writes nothing.
	DryRunObject(ctx context.Context, object rack.Object) error
	// DeleteObject starts the deletion. A missing object is no error.
	DeleteObject(ctx context.Context, kind rack.Kind, name string) error
	// NodeClaims lists those of a pool, or of all if it is empty, with those that are being deleted.
	NodeClaims(ctx context.Context, pool string) ([]k8s.NodeClaim, error)
}

// Conn is the way to one rack. Getting one calls nothing; its clients connect on first use.
type Conn struct {
	AWS  AWS
	Kube Kube
}

// Provider hands out connections, and keeps their credentials and sockets between uses.
type Provider interface {
	Connect(access rack.Access) Conn
}
