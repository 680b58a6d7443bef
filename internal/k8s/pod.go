package k8s

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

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
	Ends        bool   // by itself, since its restart policy is Never or OnFailure

	Needs
	// IgnoresCordon means that it tolerates a cordon and DrainTaint, so that its replacement may land on a drained node.
	IgnoresCordon bool
}

// Needs are what the scheduler must satisfy to place a pod. Preferences are left out.
type Needs struct {
	NodeSelector map[string]string
	NodeAffinity *corev1.NodeSelector
	Tolerations  []corev1.Toleration
	Requests     corev1.ResourceList // of the whole pod, without those that are zero
	Priority     int32

	Spread       []corev1.TopologySpreadConstraint
	AntiAffinity []corev1.PodAffinityTerm
	PodAffinity  bool // it has to run near other pods
	HostPort     bool
	Volume       bool // it mounts a PersistentVolumeClaim, which may tie it to its zone
	Devices      bool // it has resource claims
}

// NodeSpec is the pod's node selector and node affinity, in the form that Kubernetes' code reads.
func (n Needs) NodeSpec() corev1.PodSpec {
	return corev1.PodSpec{
		NodeSelector: n.NodeSelector,
		Affinity:     &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: n.NodeAffinity}},
	}
}

// ID is the pod's namespace and name.
func (p Pod) ID() string { return p.Namespace + "/" + p.Name }

// Workload names the pod's controller, as in "Deployment shop/web".
func (p Pod) Workload() string { return p.Owner.Kind + " " + p.Namespace + "/" + p.Owner.Name }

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

// MustStay is how many of its expected pods the budget keeps Ready.
func (b DisruptionBudget) MustStay() int {
	pods := func(rule string) int {
		n, _ := intstr.GetScaledValueFromIntOrPercent(new(intstr.Parse(rule)), b.ExpectedPods, true) // the API server has checked it
		return n
	}
	switch {
	case b.MaxUnavailable != "":
		return max(0, b.ExpectedPods-pods(b.MaxUnavailable))
	case b.MinAvailable != "":
		return pods(b.MinAvailable)
	}
	return 0
}

// Job is a Kubernetes Job.
type Job struct {
	Namespace string
	Name      string
	// Retries is how many more of its pods can be evicted before it fails. It is nil if its
	// failure policy ignores evictions.
	Retries *int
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
