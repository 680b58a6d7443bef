package rack

// Labels and annotations that rackd reads or writes.
const (
	LabelNodeGroup = "eks.amazonaws.com/nodegroup"
	LabelNodePool  = "karpenter.sh/nodepool"
	LabelManagedBy = "app.kubernetes.io/managed-by"
	// Manager is rackd's field manager, and the value of LabelManagedBy on what it owns.
	Manager = "rackd"
)

// The Deployments that rackd edits.
const (
	SystemNamespace = "kube-system"
	ControllerName  = "karpenter"
	AutoscalerName  = "cluster-autoscaler"
)

// Node is a Kubernetes node.
type Node struct {
	Name     string
	Labels   map[string]string
	Taints   []Taint
	Ready    bool
	Cordoned bool
	Deleting bool
}

// Group is the name of the node's EKS node group, if it has one.
func (n Node) Group() string { return n.Labels[LabelNodeGroup] }

// Pool is the name of the node's Karpenter pool, if it has one.
func (n Node) Pool() string { return n.Labels[LabelNodePool] }

// Usable reports whether new pods can run on the node.
func (n Node) Usable() bool { return n.Ready && !n.Cordoned && !n.Deleting }

// Pod is a Kubernetes pod.
type Pod struct {
	Namespace   string
	Name        string
	UID         string
	Node        string // empty until scheduled
	Labels      map[string]string
	Annotations map[string]string
	Owner       Owner // zero: no controller
	Ready       bool
	Finished    bool // phase Succeeded or Failed
	Deleting    bool
	Mirror      bool
	EmptyDir    bool   // it has an emptyDir volume
	Waiting     string // why it is unscheduled or not Ready, in Kubernetes' words
}

// ID is the pod's namespace and name.
func (p Pod) ID() string { return p.Namespace + "/" + p.Name }

// Evictable reports whether a drain has to move the pod.
func (p Pod) Evictable() bool {
	return !p.Mirror && !p.Finished && p.Owner.Kind != "DaemonSet"
}

// Owner is a pod's controller. The pods of a Deployment have the Deployment as their owner, and
// not its ReplicaSet, so that the owner stays the same through a rollout.
type Owner struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// DisruptionBudget is a PodDisruptionBudget.
type DisruptionBudget struct {
	Namespace      string
	Name           string
	Selects        func(labels map[string]string) bool
	MinAvailable   string // a count or a percentage; empty if unset
	MaxUnavailable string
	ExpectedPods   int
	Allowed        int // disruptions allowed now
}

// Covers reports whether the budget applies to pods with these labels.
func (b DisruptionBudget) Covers(namespace string, labels map[string]string) bool {
	return b.Namespace == namespace && b.Selects(labels)
}

// Workload is a Deployment, StatefulSet or DaemonSet.
type Workload struct {
	Kind        string
	Namespace   string
	Name        string
	Annotations map[string]string
	Replicas    int  // wanted; for a DaemonSet, the nodes that should run it
	RolledOut   bool // every replica is of the current generation and available
	PodLabels   map[string]string
	Tolerations []Toleration
	ZoneSpread  bool // a spread constraint or anti-affinity over zones
	Containers  []Container
}

// Container is a container of a workload's pods.
type Container struct {
	Name    string
	Image   string
	Command []string
	Args    []string
	Env     map[string]string // literal values only
}

// Toleration is a pod's toleration of a taint.
type Toleration struct{ Key, Operator, Value, Effect string }

// Tolerates reports whether the toleration admits a pod to a node with the taint.
func (t Toleration) Tolerates(taint Taint) bool {
	if t.Effect != "" && t.Effect != taint.Effect || t.Key != "" && t.Key != taint.Key {
		return false
	}
	return t.Operator == "Exists" || t.Value == taint.Value
}

// DeploymentEdit changes parts of a Deployment. In its maps, nil removes the entry.
type DeploymentEdit struct {
	Replicas    *int               `json:"replicas,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
	Container   string             `json:"container,omitempty"` // the one that the fields below edit
	Env         map[string]*string `json:"env,omitempty"`
	Command     *[]string          `json:"command,omitempty"`
	Args        *[]string          `json:"args,omitempty"`
}

// Kind is a kind of Karpenter object.
type Kind string

// The kinds that rackd writes.
const (
	KindNodeClass   Kind = "EC2NodeClass"
	KindNodePool    Kind = "NodePool"
	KindNodeOverlay Kind = "NodeOverlay"
)

// APIVersion is the group and version that serve the kind.
func (k Kind) APIVersion() string {
	switch k {
	case KindNodeClass:
		return "karpenter.k8s.aws/v1"
	case KindNodeOverlay:
		return "karpenter.sh/v1alpha1"
	default:
		return "karpenter.sh/v1"
	}
}

// Object is a Karpenter object, rendered or live.
type Object struct {
	Kind   Kind              `json:"kind"`
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	// Spec is foreign JSON. Its numbers may be int64 or, after storage, float64.
	Spec map[string]any `json:"spec"`

	Generation int64       `json:"-"`
	Deleting   bool        `json:"-"`
	Conditions []Condition `json:"-"`
}

// ID is the object's kind and name.
func (o Object) ID() string { return string(o.Kind) + "/" + o.Name }

// Ours reports whether the object carries rackd's ownership label.
func (o Object) Ours() bool { return o.Labels[LabelManagedBy] == Manager }

// Manifest is the object as Kubernetes takes it.
func (o Object) Manifest() map[string]any {
	metadata := map[string]any{"name": o.Name}
	if len(o.Labels) > 0 {
		labels := make(map[string]any, len(o.Labels))
		for key, value := range o.Labels {
			labels[key] = value
		}
		metadata["labels"] = labels
	}
	return map[string]any{"apiVersion": o.Kind.APIVersion(), "kind": string(o.Kind), "metadata": metadata, "spec": o.Spec}
}

// Condition is a status condition of an object.
type Condition struct {
	Type       string
	Status     string // True, False or Unknown
	Reason     string
	Message    string
	Generation int64 // the generation that it speaks of
}
