// Package k8s is the part of Kubernetes' model that rackd works with: nodes, pods and workloads.
package k8s

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Labels and annotations that rackd reads or writes.
const (
	LabelNodeGroup = "eks.amazonaws.com/nodegroup"
	LabelNodeImage = "eks.amazonaws.com/nodegroup-image"
	LabelNodePool  = "karpenter.sh/nodepool"
	LabelManagedBy = "app.kubernetes.io/managed-by"
	// Manager is rackd's field manager, and the value of LabelManagedBy on what it owns.
	Manager = "rackd"
)

// Node is a Kubernetes node.
type Node struct {
	Name     string
	Labels   map[string]string
	Taints   []Taint
	Ready    bool
	Cordoned bool
	Deleting bool
	// InstanceID is the node's EC2 instance, or empty if its provider id names none.
	InstanceID string
	// KubeletVersion looks like v1.34.1-eks-113cf36.
	KubeletVersion string
	// Capacity is all that the node has, and Allocatable what it offers to pods. They are nil until its kubelet has reported.
	Capacity, Allocatable corev1.ResourceList

	// CordonedByUs means that rackd set the cordon, and so may take it off.
	CordonedByUs bool
	// WaveStarted is when a drain began to move the node's pods, or zero.
	WaveStarted time.Time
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

// Image is the id of the AMI that a group's node was launched from.
func (n Node) Image() string { return n.Labels[LabelNodeImage] }

// Zone is the node's availability zone.
func (n Node) Zone() string { return n.Labels[corev1.LabelTopologyZone] }

// Kube is the node's name, labels and taints, in the form that Kubernetes' code reads.
func (n Node) Kube() *corev1.Node {
	var node corev1.Node
	node.Name, node.Labels = n.Name, n.Labels
	for _, taint := range n.Taints {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
	}
	return &node
}

// Closed reports whether a cordon or a drain keeps new pods off the node.
func (n Node) Closed() bool { return n.Cordoned || n.Marks().Tainted }

// Usable reports whether new pods can run on the node.
func (n Node) Usable() bool { return n.Ready && !n.Closed() && !n.Deleting }

// DrainTaint keeps new pods off the nodes that an apply is about to remove.
var DrainTaint = Taint{Key: "rackd/draining", Effect: "NoSchedule"}

// The annotations that a drain puts on the nodes of a wave.
const (
	AnnotationCordoned    = "rackd/cordoned"
	AnnotationWaveStarted = "rackd/wave-started"
)

// NodeMarks are what a drain puts on a node. The zero value is a node that rackd leaves alone.
type NodeMarks struct {
	// Tainted means that the node has DrainTaint.
	Tainted bool
	// WaveStarted, unless zero, means that the node is cordoned and left out of load balancers.
	WaveStarted time.Time
}

// Marks are those that the node has.
func (n Node) Marks() NodeMarks {
	return NodeMarks{Tainted: slices.Contains(n.Taints, DrainTaint), WaveStarted: n.WaveStarted}
}

// Marked reports whether anything of a drain is on the node.
func (n Node) Marked() bool { return n.Marks() != NodeMarks{} || n.CordonedByUs }

// Freed is the node as it will be once its marks are off. Someone else's cordon stays.
func (n Node) Freed() Node {
	n.Taints = slices.DeleteFunc(slices.Clone(n.Taints), func(taint Taint) bool {
		return taint == DrainTaint || n.CordonedByUs && taint.Key == corev1.TaintNodeUnschedulable
	})
	n.Cordoned, n.CordonedByUs, n.WaveStarted = n.Cordoned && !n.CordonedByUs, false, time.Time{}
	return n
}

// NodeClaim is Karpenter's request for one node.
type NodeClaim struct {
	Pool string
	// Booting means that its node is on the way: the launch has not failed, and the node is not ready for pods yet.
	Booting bool
	// Drifted means that the node no longer matches its pool or class, so Karpenter will replace it.
	Drifted bool
}
