package kubesim

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rackd/rackd/internal/cloud/kubewire"
)

// CloseNode cordons a node and takes it out of load balancers, as EKS does in a version update,
// or undoes that. A missing node is no error.
func (c *Cluster) CloseNode(name string, closed bool) error {
	return c.change(func(p *pass) {
		node, ok := find[*corev1.Node](p, nodes, "", name)
		if !ok {
			return
		}
		node = clone(node)
		node.Spec.Unschedulable = closed
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
		if closed {
			metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
		}
		p.update(nodes, node, controllerManager)
	})
}

// EvictPods asks the Eviction API once for each evictable pod of the node. It counts the pods that
// it found there, and those of them that were not on their way out.
func (c *Cluster) EvictPods(nodeName string) (left, stuck int, err error) {
	err = c.change(func(p *pass) {
		node, ok := find[*corev1.Node](p, nodes, "", nodeName)
		for _, pod := range all[*corev1.Pod](p, pods) {
			if !ok || pod.Spec.NodeName != nodeName || !kubewire.PodOf(pod).Evictable() {
				continue
			}
			left++
			if !deleting(pod) || !nodeReady(node) {
				stuck++
				p.evict(pod)
			}
		}
	})
	return left, stuck, err
}

// evict ignores a refusal, which leaves the pod where it is.
func (p *pass) evict(pod *corev1.Pod) {
	body, err := json.Marshal(policyv1.Eviction{
		TypeMeta:   metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
	})
	p.fail(err)
	request := httptest.NewRequest(http.MethodPost, objectPath(pods, pod)+"/eviction", nil)
	request.Header.Set("Content-Type", runtime.ContentTypeJSON)
	p.api.serve(request, body)
}
