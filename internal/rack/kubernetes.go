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

// Group is the name of the node's EKS node group, if it has one. A pool's node has none, even if
// the pool gives it a group's label to attract that group's pods.
func (n Node) Group() string {
	if n.Pool() != "" {
		return ""
	}
	return n.Labels[LabelNodeGroup]
}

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

	NodeSelector map[string]string
	// IgnoresCordon means that it tolerates a cordon, so that its replacement may land on a drained node.
	IgnoresCordon bool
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
	Replicas    int    // wanted; for a DaemonSet, the nodes that should run it
	RolledOut   bool   // every replica is of the current generation and available
	Available   int    // a Deployment's available replicas
	Updated     bool   // a Deployment has as many replicas as it wants, and all are of the current generation
	Stalled     string // why Kubernetes has given up on a Deployment's rollout, if it has
	PodLabels   map[string]string
	Tolerations []Toleration
	ZoneSpread  bool // a spread constraint or anti-affinity over zones
	Containers  []Container
}

// Container is the container of that name, or else the first.
func (w Workload) Container(name string) Container {
	for _, container := range w.Containers {
		if container.Name == name {
			return container
		}
	}
	if len(w.Containers) == 0 {
		return Container{}
	}
	return w.Containers[0]
}

// Container is a container of a workload's pods.
type Container struct {
	Name    string
	Image   string
	Command []string
	Args    []string
	Env     map[string]string // literal values only
	// Indirect names the variables whose values come from elsewhere, such as a ConfigMap.
	Indirect []string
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
