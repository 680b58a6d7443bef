package cloud

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

func (k *kube) Nodes(ctx context.Context, selector string) ([]k8s.Node, error) {
	nodes, err := kubeList(ctx, k, kubePath{apiVersion: "v1", resource: "nodes"}, kubeSelector{labels: selector}, kubewire.NodeOf)
	slices.SortFunc(nodes, func(a, b k8s.Node) int { return cmp.Compare(a.Name, b.Name) })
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

// MarkNode reads the node just before it writes, since a patch can only replace the taints whole.
func (k *kube) MarkNode(ctx context.Context, node string, marks k8s.NodeMarks) error {
	op := "mark node " + node
	if marks == (k8s.NodeMarks{}) {
		op = "free node " + node
	}
	path := kubePath{apiVersion: "v1", resource: "nodes"}
	return untilUncontested(func() error {
		// A list, because rackd's role has no right to get a node.
		named := kubeSelector{fields: fields.OneTermEqualSelector(metav1.ObjectNameField, node).String()}
		found, err := kubeList(ctx, k, path, named, func(live *corev1.Node) *nodePatch { return marksPatch(live, marks) })
		switch {
		case err != nil:
			return err
		case len(found) == 0:
			return &Error{Fault: NotFound, Op: op, Message: "there is no such node"}
		case found[0] == nil:
			return nil
		}
		target := path
		target.name = node
		return k.do(ctx, kubeCall{op: op, verb: http.MethodPatch, patch: types.MergePatchType, path: target, body: found[0]}, nil)
	})
}

// nodePatch is a merge patch, in whose maps nil removes the entry. The version makes it conditional.
type nodePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable *bool           `json:"unschedulable,omitempty"`
		Taints        *[]corev1.Taint `json:"taints,omitempty"`
	} `json:"spec"`
}

// marksPatch is nil if the node has the marks already.
func marksPatch(live *corev1.Node, marks k8s.NodeMarks) *nodePatch {
	var patch nodePatch
	labels, annotations := map[string]*string{}, map[string]*string{}

	taint := corev1.Taint{Key: k8s.DrainTaint.Key, Effect: corev1.TaintEffect(k8s.DrainTaint.Effect)}
	isOurs := func(other corev1.Taint) bool { return taint.MatchTaint(&other) }
	if slices.ContainsFunc(live.Spec.Taints, isOurs) != marks.Tainted {
		taints := slices.DeleteFunc(slices.Clone(live.Spec.Taints), isOurs)
		if marks.Tainted {
			taints = append(taints, taint)
		}
		patch.Spec.Taints = &taints
	}

	excludedBy, excluded := live.Labels[corev1.LabelNodeExcludeBalancers]
	started := metav1.HasAnnotation(live.ObjectMeta, k8s.AnnotationWaveStarted)
	if marks.WaveStarted.IsZero() {
		if started {
			annotations[k8s.AnnotationWaveStarted] = nil
		}
		if excludedBy == k8s.Manager {
			labels[corev1.LabelNodeExcludeBalancers] = nil
		}
		if metav1.HasAnnotation(live.ObjectMeta, k8s.AnnotationCordoned) {
			annotations[k8s.AnnotationCordoned], patch.Spec.Unschedulable = nil, new(false)
		}
	} else {
		if !started {
			annotations[k8s.AnnotationWaveStarted] = new(marks.WaveStarted.UTC().Format(time.RFC3339Nano))
		}
		if !excluded {
			labels[corev1.LabelNodeExcludeBalancers] = new(k8s.Manager)
		}
		if !live.Spec.Unschedulable {
			annotations[k8s.AnnotationCordoned], patch.Spec.Unschedulable = new("true"), new(true)
		}
	}
	if patch.Spec.Taints == nil && len(labels)+len(annotations) == 0 {
		return nil
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Labels, patch.Metadata.Annotations = live.ResourceVersion, labels, annotations
	return &patch
}

func (k *kube) NodeClaims(ctx context.Context, pool string) ([]k8s.NodeClaim, error) {
	var only kubeSelector
	if pool != "" {
		only.labels = k8s.LabelNodePool + "=" + pool
	}
	claims, err := kubeList(ctx, k, kubePath{apiVersion: rack.KindNodePool.APIVersion(), resource: "nodeclaims"}, only, kubewire.ClaimOf)
	return claims, IgnoreMissing(err) // without the CRD there are none
}

func (k *kube) HasLoadBalancers(ctx context.Context) (bool, error) {
	balanced, err := kubeList(ctx, k, kubePath{apiVersion: "v1", resource: "services"}, kubeSelector{},
		func(service *corev1.Service) bool { return service.Spec.Type == corev1.ServiceTypeLoadBalancer })
	return slices.Contains(balanced, true), err
}
