package cloud

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/rack"
)

func (k *kube) Nodes(ctx context.Context, selector string) ([]rack.Node, error) {
	nodes, err := kubeList(ctx, k, kubePath{apiVersion: "v1", resource: "nodes"}, kubeSelector{labels: selector}, kubewire.NodeOf)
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
