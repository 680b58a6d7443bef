package cloud

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/k8s"
)

func (k *kube) Pods(ctx context.Context, namespace string) ([]k8s.Pod, error) {
	return k.pods(ctx, namespace, kubeSelector{})
}

func (k *kube) PodsOn(ctx context.Context, node string) ([]k8s.Pod, error) {
	return k.pods(ctx, "", kubeSelector{fields: fields.OneTermEqualSelector("spec.nodeName", node).String()})
}

func (k *kube) pods(ctx context.Context, namespace string, only kubeSelector) ([]k8s.Pod, error) {
	pods, err := kubeList(ctx, k, kubePath{apiVersion: "v1", resource: "pods", namespace: namespace}, only, kubewire.PodOf)
	slices.SortFunc(pods, func(a, b k8s.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods, err
}

func (k *kube) Evict(ctx context.Context, pod k8s.Pod) error {
	eviction := policyv1.Eviction{
		TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
	}
	if pod.UID != "" {
		eviction.DeleteOptions = metav1.NewPreconditionDeleteOptions(pod.UID)
	}
	path := kubePath{apiVersion: "v1", resource: "pods", namespace: pod.Namespace, name: pod.Name, sub: "eviction"}
	err := k.do(ctx, kubeCall{op: "evict pod " + pod.ID(), verb: http.MethodPost, path: path, body: eviction}, nil)
	if Is(err, Busy) && pod.UID != "" && k.replaced(ctx, pod) {
		return nil
	}
	return IgnoreMissing(err)
}

// replaced reports whether the pod is known to be gone, even if another has taken its name, as a
// StatefulSet's do. The Eviction API consults the budgets before it compares UIDs, so its refusal
// may be about the successor.
func (k *kube) replaced(ctx context.Context, pod k8s.Pod) bool {
	var live metav1.PartialObjectMetadata
	path := kubePath{apiVersion: "v1", resource: "pods", namespace: pod.Namespace, name: pod.Name}
	err := k.do(ctx, kubeCall{op: "read pod " + pod.ID(), verb: http.MethodGet, path: path}, &live)
	return Is(err, NotFound) || err == nil && live.UID != types.UID(pod.UID)
}

func (k *kube) DisruptionBudgets(ctx context.Context, namespace string) ([]k8s.DisruptionBudget, error) {
	path := kubePath{apiVersion: "policy/v1", resource: "poddisruptionbudgets", namespace: namespace}
	budgets, err := kubeList(ctx, k, path, kubeSelector{}, kubewire.BudgetOf)
	slices.SortFunc(budgets, func(a, b k8s.DisruptionBudget) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return budgets, err
}

func (k *kube) Jobs(ctx context.Context) ([]k8s.Job, error) {
	jobs, err := kubeList(ctx, k, kubePath{apiVersion: "batch/v1", resource: "jobs"}, kubeSelector{}, kubewire.JobOf)
	slices.SortFunc(jobs, func(a, b k8s.Job) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return jobs, err
}
