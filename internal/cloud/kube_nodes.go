package cloud

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rackd/rackd/internal/rack"
)

// kubeNode is the little that we read of a Node. Nodes are polled every second, and most of a
// real one is its list of images and its managed fields.
type kubeNode struct {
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

func (n *kubeNode) node() rack.Node {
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

func (k *kube) Nodes(ctx context.Context, selector string) ([]rack.Node, error) {
	nodes, err := kubeList(ctx, k, kubePath{apiVersion: "v1", resource: "nodes"}, kubeSelector{labels: selector}, (*kubeNode).node)
	slices.SortFunc(nodes, func(a, b rack.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes, err
}

func (k *kube) Cordon(ctx context.Context, node string, cordoned bool) error {
	op := "uncordon node "
	if cordoned {
		op = "cordon node "
	}
	return k.do(ctx, kubeCall{
		op: op + node, verb: http.MethodPatch, patch: types.MergePatchType,
		path: kubePath{apiVersion: "v1", resource: "nodes", name: node},
		body: map[string]map[string]bool{"spec": {"unschedulable": cordoned}},
	}, nil)
}
