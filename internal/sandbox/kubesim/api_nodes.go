package kubesim

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rackd/rackd/internal/k8s"
)

// PutNode adds a node, or sets the labels, taints and readiness of one. A cordon stays, and so do
// the marks of a drain.
func (c *Cluster) PutNode(node k8s.Node) error {
	want := node.Kube()
	want.Labels, want.Spec.Unschedulable = maps.Clone(node.Labels), node.Cordoned
	want.Status.NodeInfo.KubeletVersion = node.KubeletVersion
	if node.InstanceID != "" {
		want.Spec.ProviderID = "aws:///" + node.Zone() + "/" + node.InstanceID
	}
	return c.change(func(p *pass) { p.putNode(want, node.Ready) })
}

func (p *pass) putNode(want *corev1.Node, ready bool) {
	live := func() (*corev1.Node, bool) { return need[*corev1.Node](p, nodes, "", want.Name) }
	status := corev1.NodeStatus{NodeInfo: want.Status.NodeInfo, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}}}
	if ready {
		status.Conditions[0].Status = corev1.ConditionTrue
	}
	if want.Labels[k8s.LabelNodePool] != "" { // an m5.large's, whatever the pool requires
		status.Capacity = corev1.ResourceList{corev1.ResourceCPU: quantity.MustParse("2"), corev1.ResourceMemory: quantity.MustParse("7577Mi")}
	}
	if _, exists := find[object](p, nodes, "", want.Name); !exists {
		fresh := clone(want)
		fresh.Status = status
		p.create(nodes, fresh) // a real server adds a not-ready taint, which the next step takes off
	}
	if node, ok := live(); ok {
		node = clone(node)
		if by, ok := node.Labels[corev1.LabelNodeExcludeBalancers]; ok {
			metav1.SetMetaDataLabel(&want.ObjectMeta, corev1.LabelNodeExcludeBalancers, by)
		}
		if i := slices.IndexFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == k8s.DrainTaint.Key }); i >= 0 {
			want.Spec.Taints = append(want.Spec.Taints, node.Spec.Taints[i])
		}
		node.Labels, node.Spec.Taints, node.Spec.Unschedulable = want.Labels, want.Spec.Taints, node.Spec.Unschedulable || want.Spec.Unschedulable
		node.Spec.ProviderID = cmp.Or(node.Spec.ProviderID, want.Spec.ProviderID)
		p.update(nodes, node, controllerManager)
	}
	if node, ok := live(); ok && (nodeReady(node) != ready || node.Status.NodeInfo.KubeletVersion != status.NodeInfo.KubeletVersion) {
		node = clone(node)
		node.Status = status
		p.updateStatus(nodes, node)
	}
}

// RemoveNode removes a node, if it exists. Its pods follow.
func (c *Cluster) RemoveNode(name string) error {
	return c.change(func(p *pass) { p.removeNamed(nodes, "", name) })
}

// AddLoadBalancer adds a Service of type LoadBalancer.
func (c *Cluster) AddLoadBalancer(name string) error {
	spec := corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 443}}}
	return c.change(func(p *pass) { p.create(services, &corev1.Service{ObjectMeta: metaOf("", name), Spec: spec}) })
}

// EvictablePods names, as NAMESPACE/NAME, the pods that a drain of the node has yet to see gone.
func (c *Cluster) EvictablePods(node string) []string {
	ids, err := read(c, func(p *pass) []string { return p.evictablePods()[node] })
	if err != nil {
		return []string{"unknown: " + err.Error()} // a node that cannot be checked must not pass as drained
	}
	return ids
}

// AddPoolNodes gives a pool n more Ready nodes with their NodeClaims, whatever its limits.
func (c *Cluster) AddPoolNodes(pool string, n int) (names []string, err error) {
	err = c.arrange(func(p *pass) {
		live, ok := need[*unstructured.Unstructured](p, pools, "", pool)
		for ; ok && n > 0; n-- {
			added := p.newClaim(live, nil)
			p.launch(added)
			if o, ok := need[*unstructured.Unstructured](p, claims, "", added.Metadata.Name); ok {
				p.join(o)
				names = append(names, o.GetName())
			}
		}
	})
	return names, err
}

// DriftNode has Karpenter report that a pool's node no longer matches its pool. Nothing replaces it.
func (c *Cluster) DriftNode(name string) error {
	return c.change(func(p *pass) {
		if live, ok := need[*unstructured.Unstructured](p, claims, "", name); ok {
			p.setClaimStatus(live, conditionReady, "Drifted")
		}
	})
}

// PoolDeletion is a node that was lost because its pool was deleted.
type PoolDeletion struct {
	Pool, Node string
	Pods       []string // the evictable pods that were still on it; none after a proper drain
}

// PoolDeletions lists the nodes that deleted pools have lost so far.
func (c *Cluster) PoolDeletions() []PoolDeletion {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clone(c.deletions)
}
