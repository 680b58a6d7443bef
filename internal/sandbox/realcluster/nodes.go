package realcluster

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

// groupNodes keeps the Nodes of the node groups. The sandbox makes one call to it at a time.
type groupNodes struct {
	api typedcorev1.NodeInterface
	// put is what each node last had from its group, so that others' labels and taints stay.
	put map[string]k8s.Node
}

func newGroupNodes(client kubernetes.Interface) *groupNodes {
	return &groupNodes{api: client.CoreV1().Nodes(), put: map[string]k8s.Node{}}
}

func (g *groupNodes) PutNode(want k8s.Node) (err error) {
	ctx := context.Background()
	if before, exists := g.put[want.Name]; exists {
		err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			node, err := g.api.Get(ctx, want.Name, metav1.GetOptions{})
			if err == nil {
				_, err = g.api.Update(ctx, relabel(node, before, want), metav1.UpdateOptions{})
			}
			return err
		})
	} else {
		capacity, allocatable := resourcesOf(want.Labels[corev1.LabelInstanceTypeStable])
		node := readyNode(want.Name, "aws:///"+want.Zone()+"/"+want.InstanceID, capacity, allocatable)
		node.Status.NodeInfo.KubeletVersion = want.KubeletVersion
		_, err = g.api.Create(ctx, relabel(node, k8s.Node{}, want), metav1.CreateOptions{})
	}
	if err == nil {
		g.put[want.Name] = want
	}
	return err
}

func (g *groupNodes) RemoveNode(name string) error {
	return ignoreGone(g.api.Delete(context.Background(), name, metav1.DeleteOptions{}))
}

func relabel(node *corev1.Node, before, after k8s.Node) *corev1.Node {
	for key := range before.Labels {
		delete(node.Labels, key)
	}
	maps.Copy(node.Labels, after.Labels)
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return slices.Contains(before.Taints, k8s.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)})
	})
	for _, taint := range after.Taints {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
	}
	return node
}

func readyNode(name, providerID string, capacity, allocatable corev1.ResourceList) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Spec:       corev1.NodeSpec{ProviderID: providerID},
		Status: corev1.NodeStatus{Capacity: capacity, Allocatable: allocatable, Conditions: []corev1.NodeCondition{{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		}}},
	}
}

// resourcesOf is about what an EKS node of that type reports.
func resourcesOf(instanceType string) (capacity, allocatable corev1.ResourceList) {
	types := sandbox.InstanceTypes(sandbox.DefaultRegion)
	t := types[slices.IndexFunc(types, func(t rack.InstanceType) bool { return t.Name == instanceType })]
	pods := t.NetworkInterfaces*(t.IPv4PerInterface-1) + 2
	list := func(milliCPU, mib int) corev1.ResourceList {
		return corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(milliCPU), resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(int64(mib)<<20, resource.BinarySI),
			corev1.ResourcePods:   *resource.NewQuantity(int64(pods), resource.DecimalSI),
		}
	}
	mib := t.MemoryMiB * 925 / 1000
	return list(t.VCPUs*1000, mib), list(t.VCPUs*1000-70, mib-355-11*pods)
}

// ignoreGone passes over an object that has been deleted, or replaced by another of its name.
func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
