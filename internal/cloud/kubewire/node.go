// Package kubewire puts Kubernetes objects in the domain's words. It calls nothing.
package kubewire

import (
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/internal/k8s"
)

// Node is the little that we read of a Node. Nodes are polled every second, and most of a
// real one is its list of images and its managed fields.
type Node struct {
	Metadata struct {
		Name              string            `json:"name"`
		Labels            map[string]string `json:"labels"`
		Annotations       map[string]string `json:"annotations"`
		DeletionTimestamp string            `json:"deletionTimestamp"`
	} `json:"metadata"`
	Spec struct {
		ProviderID    string      `json:"providerID"`
		Unschedulable bool        `json:"unschedulable"`
		Taints        []k8s.Taint `json:"taints"`
	} `json:"spec"`
	Status struct {
		Capacity    corev1.ResourceList `json:"capacity"`
		Allocatable corev1.ResourceList `json:"allocatable"`
		NodeInfo    struct {
			KubeletVersion string `json:"kubeletVersion"`
		} `json:"nodeInfo"`
		Conditions []struct {
			Type   corev1.NodeConditionType `json:"type"`
			Status corev1.ConditionStatus   `json:"status"`
		} `json:"conditions"`
	} `json:"status"`
}

// NodeOf converts a Node.
func NodeOf(n *Node) k8s.Node {
	node := k8s.Node{
		Name:     n.Metadata.Name,
		Labels:   n.Metadata.Labels,
		Taints:   n.Spec.Taints,
		Cordoned: n.Spec.Unschedulable,
		Deleting: n.Metadata.DeletionTimestamp != "",

		KubeletVersion: n.Status.NodeInfo.KubeletVersion,
		Capacity:       n.Status.Capacity,
		Allocatable:    n.Status.Allocatable,
	}
	// A provider id is aws:///ZONE/INSTANCE. Fargate's and hybrid nodes' end in something else.
	if id := path.Base(n.Spec.ProviderID); strings.HasPrefix(id, "i-") {
		node.InstanceID = id
	}
	_, node.CordonedByUs = n.Metadata.Annotations[k8s.AnnotationCordoned]
	if started, err := time.Parse(time.RFC3339, n.Metadata.Annotations[k8s.AnnotationWaveStarted]); err == nil {
		node.WaveStarted = started
	}
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			node.Ready = condition.Status == corev1.ConditionTrue
		}
	}
	return node
}

// Claim is what we read of a NodeClaim.
type Claim struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// ClaimOf converts a NodeClaim.
func ClaimOf(c *Claim) k8s.NodeClaim {
	// Karpenter leaves Launched Unknown while it retries a launch that failed, with the failure as the reason.
	launch := meta.FindStatusCondition(c.Status.Conditions, "Launched")
	failing := launch != nil && launch.Status != metav1.ConditionTrue && launch.Reason != "AwaitingReconciliation"
	return k8s.NodeClaim{
		Pool:    c.Metadata.Labels[k8s.LabelNodePool],
		Booting: c.Metadata.DeletionTimestamp == nil && !failing && !meta.IsStatusConditionTrue(c.Status.Conditions, "Ready"),
		Drifted: meta.IsStatusConditionTrue(c.Status.Conditions, "Drifted"),
	}
}
