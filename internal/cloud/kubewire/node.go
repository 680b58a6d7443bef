// Package kubewire puts Kubernetes objects in the domain's words. It calls nothing.
package kubewire

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/rack"
)

// Node is the little that we read of a Node. Nodes are polled every second, and most of a
// real one is its list of images and its managed fields.
type Node struct {
	Metadata struct {
		Name              string            `json:"name"`
		Labels            map[string]string `json:"labels"`
		DeletionTimestamp string            `json:"deletionTimestamp"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable bool         `json:"unschedulable"`
		Taints        []rack.Taint `json:"taints"`
	} `json:"spec"`
	Status struct {
		Conditions []struct {
			Type   corev1.NodeConditionType `json:"type"`
			Status corev1.ConditionStatus   `json:"status"`
		} `json:"conditions"`
	} `json:"status"`
}

// NodeOf converts a Node.
func NodeOf(n *Node) rack.Node {
	node := rack.Node{
		Name:     n.Metadata.Name,
		Labels:   n.Metadata.Labels,
		Taints:   n.Spec.Taints,
		Cordoned: n.Spec.Unschedulable,
		Deleting: n.Metadata.DeletionTimestamp != "",
	}
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			node.Ready = condition.Status == corev1.ConditionTrue
		}
	}
	return node
}
