package kubesim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/k8s"
)

var workloadResources = map[string]*resource{deployments.kind: deployments, statefulSets.kind: statefulSets, daemonSets.kind: daemonSets}

// workload finds the Deployment or StatefulSet that owns a pod.
func (p *pass) workload(namespace string, owner k8s.Owner) (k8s.Workload, bool) {
	if d, ok := find[*appsv1.Deployment](p, deployments, namespace, owner.Name); ok && owner.Kind == deployments.kind {
		return kubewire.DeploymentOf(d), true
	}
	if s, ok := find[*appsv1.StatefulSet](p, statefulSets, namespace, owner.Name); ok && owner.Kind == statefulSets.kind {
		return kubewire.StatefulSetOf(s), true
	}
	return k8s.Workload{}, false
}

// runWorkloads gives each workload its pods and its status, and removes the pods of those that went.
func (p *pass) runWorkloads() {
	type workloadID struct {
		resource *resource
		key      string
	}
	owned := map[workloadID][]*corev1.Pod{}
	for _, pod := range all[*corev1.Pod](p, pods) {
		if owner := kubewire.PodOf(pod).Owner; workloadResources[owner.Kind] != nil {
			id := workloadID{workloadResources[owner.Kind], keyOf(pod.Namespace, owner.Name)}
			owned[id] = append(owned[id], pod)
		}
	}
	take := func(r *resource, o object, template *corev1.PodTemplateSpec) *rollout {
		id := workloadID{r, key(o)}
		defer delete(owned, id)
		return p.newRollout(r, o, template, owned[id])
	}
	for _, d := range all[*appsv1.Deployment](p, deployments) {
		p.runDeployment(d, take(deployments, d, &d.Spec.Template))
	}
	for _, s := range all[*appsv1.StatefulSet](p, statefulSets) {
		p.runStatefulSet(s, take(statefulSets, s, &s.Spec.Template))
	}
	for _, d := range all[*appsv1.DaemonSet](p, daemonSets) {
		p.runDaemonSet(d, take(daemonSets, d, &d.Spec.Template))
	}
	for _, orphans := range owned {
		p.removePods(slices.DeleteFunc(orphans, func(pod *corev1.Pod) bool { return deleting(pod) }))
	}
}

func (p *pass) removePods(list []*corev1.Pod) {
	for _, pod := range list {
		p.remove(pods, pod)
	}
}

// rollout is a workload's pods, sorted by whether they come from its present template.
type rollout struct {
	owner           metav1.OwnerReference
	namespace       string
	template        *corev1.PodTemplateSpec
	hashLabel, hash string

	all          []*corev1.Pod
	current, old []*corev1.Pod // without those that are leaving; the Ready ones come first
}

func (p *pass) newRollout(r *resource, o object, template *corev1.PodTemplateSpec, owned []*corev1.Pod) *rollout {
	digest := fnv.New32a()
	p.fail(json.NewEncoder(digest).Encode(template))
	ro := &rollout{
		owner: *metav1.NewControllerRef(o, r.gvk()), namespace: o.GetNamespace(), template: template, all: owned,
		hashLabel: appsv1.ControllerRevisionHashLabelKey, hash: rand.SafeEncodeString(fmt.Sprint(digest.Sum32())),
	}
	if r == deployments {
		ro.hashLabel, ro.owner.Kind, ro.owner.Name = appsv1.DefaultDeploymentUniqueLabelKey, "ReplicaSet", o.GetName()+"-"+ro.hash
	}
	slices.SortStableFunc(owned, func(a, b *corev1.Pod) int { return cmp.Compare(countReady(b), countReady(a)) })
	for _, pod := range owned {
		switch {
		case deleting(pod):
		case pod.Labels[ro.hashLabel] == ro.hash:
			ro.current = append(ro.current, pod)
		default:
			ro.old = append(ro.old, pod)
		}
	}
	return ro
}

// newPod makes up a name if it is given none. Nothing tries again after a collision, so the name is longer than Kubernetes' own.
func (ro *rollout) newPod(name, node string) *corev1.Pod {
	template := ro.template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name, pod.Spec.NodeName = ro.namespace, cmp.Or(name, ro.owner.Name+"-"+rand.String(10)), node
	pod.OwnerReferences = []metav1.OwnerReference{ro.owner}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, ro.hashLabel, ro.hash)
	return pod
}

func (ro *rollout) counts() (total, updated, ready int32) {
	return int32(len(ro.current) + len(ro.old)), int32(len(ro.current)), int32(countReady(ro.current...) + countReady(ro.old...))
}

func countReady(list ...*corev1.Pod) int {
	ready := 0
	for _, pod := range list {
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}) {
			ready++
		}
	}
	return ready
}

// runDeployment starts all the new pods at once, and stops an old one for each that turns Ready.
func (p *pass) runDeployment(d *appsv1.Deployment, ro *rollout) {
	want := int(*d.Spec.Replicas)
	for range want - len(ro.current) {
		p.create(pods, ro.newPod("", ""))
	}
	p.removePods(ro.current[min(want, len(ro.current)):])
	p.removePods(ro.old[min(max(0, want-countReady(ro.current...)), len(ro.old)):])

	total, updated, ready := ro.counts()
	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: total, UpdatedReplicas: updated, ReadyReplicas: ready, AvailableReplicas: ready}
	if !equality.Semantic.DeepEqual(status, d.Status) {
		d = clone(d)
		d.Status = status
		p.updateStatus(deployments, d)
	}
}

// runStatefulSet starts a pod again under its name, once the one before it is gone.
func (p *pass) runStatefulSet(s *appsv1.StatefulSet, ro *rollout) {
	var names []string
	for i := range *s.Spec.Replicas {
		name := fmt.Sprintf("%s-%d", s.Name, i)
		names = append(names, name)
		if !slices.ContainsFunc(ro.all, func(pod *corev1.Pod) bool { return pod.Name == name }) {
			p.create(pods, ro.newPod(name, ""))
		}
	}
	p.removePods(ro.old)
	p.removePods(slices.DeleteFunc(slices.Clone(ro.current), func(pod *corev1.Pod) bool { return slices.Contains(names, pod.Name) }))

	total, updated, ready := ro.counts()
	status := appsv1.StatefulSetStatus{ObservedGeneration: s.Generation, Replicas: total, UpdatedReplicas: updated, ReadyReplicas: ready, AvailableReplicas: ready}
	if !equality.Semantic.DeepEqual(status, s.Status) {
		s = clone(s)
		s.Status = status
		p.updateStatus(statefulSets, s)
	}
}

// runDaemonSet puts a pod on each node that suits it, cordoned or not.
func (p *pass) runDaemonSet(d *appsv1.DaemonSet, ro *rollout) {
	served := map[string]bool{}
	for _, pod := range ro.all {
		served[pod.Spec.NodeName] = true
	}
	var want int32
	sample := &corev1.Pod{Spec: ro.template.Spec}
	for _, node := range all[*corev1.Node](p, nodes) {
		if misfit(sample, node) != "" {
			continue
		}
		want++
		if !served[node.Name] {
			p.create(pods, ro.newPod("", node.Name))
		}
	}
	p.removePods(ro.old)

	total, updated, ready := ro.counts()
	status := appsv1.DaemonSetStatus{
		ObservedGeneration: d.Generation, DesiredNumberScheduled: want, CurrentNumberScheduled: total,
		UpdatedNumberScheduled: updated, NumberReady: ready, NumberAvailable: ready,
	}
	if !equality.Semantic.DeepEqual(status, d.Status) {
		d = clone(d)
		d.Status = status
		p.updateStatus(daemonSets, d)
	}
}
