package kubesim

import (
	"net/http"
	"reflect"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/rackd/rackd/internal/rack"
)

// object is a typed built-in object, or an unstructured one of Karpenter's.
type object interface {
	metav1.Object
	runtime.Object
}

// resource is a collection that the API server holds.
type resource struct {
	apiVersion, kind, plural string
	namespaced               bool
	builtIn                  object // nil for Karpenter's
}

var (
	nodes        = &resource{"v1", "Node", "nodes", false, &corev1.Node{}}
	pods         = &resource{"v1", "Pod", "pods", true, &corev1.Pod{}}
	services     = &resource{"v1", "Service", "services", true, &corev1.Service{}}
	deployments  = &resource{"apps/v1", "Deployment", "deployments", true, &appsv1.Deployment{}}
	statefulSets = &resource{"apps/v1", "StatefulSet", "statefulsets", true, &appsv1.StatefulSet{}}
	daemonSets   = &resource{"apps/v1", "DaemonSet", "daemonsets", true, &appsv1.DaemonSet{}}
	jobs         = &resource{"batch/v1", "Job", "jobs", true, &batchv1.Job{}}
	budgets      = &resource{"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true, &policyv1.PodDisruptionBudget{}}

	classes  = &resource{apiVersion: rack.KindNodeClass.APIVersion(), kind: string(rack.KindNodeClass), plural: "ec2nodeclasses"}
	pools    = &resource{apiVersion: rack.KindNodePool.APIVersion(), kind: string(rack.KindNodePool), plural: "nodepools"}
	overlays = &resource{apiVersion: rack.KindNodeOverlay.APIVersion(), kind: string(rack.KindNodeOverlay), plural: "nodeoverlays"}
	claims   = &resource{apiVersion: rack.KindNodePool.APIVersion(), kind: "NodeClaim", plural: "nodeclaims"}

	resources = []*resource{nodes, pods, services, deployments, statefulSets, daemonSets, jobs, budgets, classes, pools, overlays, claims}
)

func (r *resource) custom() bool { return r.builtIn == nil }

func (r *resource) gvk() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.apiVersion, r.kind)
}

func (r *resource) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.gvk().Group, Resource: r.plural}
}

// root is the path of the resource's API group and version.
func (r *resource) root() string {
	if r.apiVersion == "v1" {
		return "/api/v1"
	}
	return "/apis/" + r.apiVersion
}

func (r *resource) empty() object {
	var o object = &unstructured.Unstructured{}
	if !r.custom() {
		o = clone(r.builtIn)
	}
	o.GetObjectKind().SetGroupVersionKind(r.gvk())
	return o
}

func (r *resource) decode(data []byte) (object, error) {
	o := r.empty()
	return o, kjson.Unmarshal(data, o)
}

func clone[T object](o T) T { return o.DeepCopyObject().(T) }

// recode copies a value into another type by way of its JSON.
func recode(from, into any) error {
	data, err := kjson.Marshal(from)
	if err != nil {
		return err
	}
	return kjson.Unmarshal(data, into)
}

// keyOf sorts as the API server's lists do.
func keyOf(namespace, name string) string { return namespace + "/" + name }

func key(o object) string { return keyOf(o.GetNamespace(), o.GetName()) }

func deleting(o object) bool { return o.GetDeletionTimestamp() != nil }

func specOf(o object) any {
	if u, ok := o.(*unstructured.Unstructured); ok {
		return u.Object["spec"]
	}
	return reflect.ValueOf(o).Elem().FieldByName("Spec").Interface()
}

// backend is an API server, as the controllers use it. Callers take turns to write, and change
// neither what they read nor what they have written.
type backend interface {
	serve(r *http.Request, body []byte) reply

	// list is sorted by key, and empty for a resource whose CRD is not installed.
	list(r *resource) ([]object, error)
	create(r *resource, o object) error
	update(r *resource, o object, manager string) error
	updateStatus(r *resource, o object) error
	apply(r *resource, o object, manager string) error
	bind(pod *corev1.Pod, node string) error
	// remove starts a deletion. Finalizers hold it up, and so does a pod's kubelet if graceful.
	remove(r *resource, o object, graceful bool) error

	installCRDs() error
	removeCRD(r *resource) error
}

// reply is an HTTP response, complete before it is sent so that a slow client holds no lock.
type reply struct {
	code       int
	retryAfter int // seconds
	body       []byte
}

func (r reply) writeTo(w http.ResponseWriter) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	if r.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(r.retryAfter))
	}
	w.WriteHeader(r.code)
	_, _ = w.Write(r.body) // a client that left needs no answer
}
