package rack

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

// Toleration is a pod's toleration of a taint.
type Toleration struct{ Key, Operator, Value, Effect string }

// Tolerates reports whether the toleration admits a pod to a node with the taint.
func (t Toleration) Tolerates(taint Taint) bool {
	if t.Effect != "" && t.Effect != taint.Effect || t.Key != "" && t.Key != taint.Key {
		return false
	}
	return t.Operator == "Exists" || t.Value == taint.Value
}
