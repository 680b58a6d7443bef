package kubesim

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// memory is an API server in memory. A stored object is never changed, only replaced.
type memory struct {
	objects map[*resource]map[string]object // a resource that is absent is not served
	version int64
}

func newMemory() *memory {
	m := &memory{objects: map[*resource]map[string]object{}}
	for _, r := range resources {
		if !r.custom() {
			m.objects[r] = map[string]object{}
		}
	}
	return m
}

func (m *memory) installCRDs() error {
	for _, r := range resources {
		if m.objects[r] == nil {
			m.objects[r] = map[string]object{}
		}
	}
	return nil
}

func (m *memory) removeCRD(r *resource) error {
	delete(m.objects, r)
	return nil
}

func (m *memory) list(r *resource) ([]object, error) {
	list := make([]object, 0, len(m.objects[r]))
	for _, k := range slices.Sorted(maps.Keys(m.objects[r])) {
		list = append(list, m.objects[r][k])
	}
	return list, nil
}

func (m *memory) get(r *resource, namespace, name string) (object, error) {
	o, ok := m.objects[r][keyOf(namespace, name)]
	if !ok {
		return nil, apierrors.NewNotFound(r.groupResource(), name)
	}
	return o, nil
}

// store puts the object in place, or ends its deletion if nothing holds that up any more.
func (m *memory) store(r *resource, o object) {
	if deleting(o) && len(o.GetFinalizers()) == 0 && o.GetDeletionGracePeriodSeconds() == nil {
		delete(m.objects[r], key(o))
		return
	}
	m.version++
	o.SetResourceVersion(strconv.FormatInt(m.version, 10))
	m.objects[r][key(o)] = o
}

// commit stores next in place of live, which is nil for a new object, and returns the result.
func (m *memory) commit(r *resource, live, next object, dryRun bool) (object, error) {
	if m.objects[r] == nil {
		return nil, errNoSuchResource
	}
	next.GetObjectKind().SetGroupVersionKind(r.gvk())
	if live == nil {
		next.SetUID(uuid.NewUUID())
		next.SetCreationTimestamp(metav1.Now())
		next.SetGeneration(1)
	} else {
		if next.GetResourceVersion() != live.GetResourceVersion() {
			return nil, apierrors.NewConflict(r.groupResource(), live.GetName(),
				errors.New("the object has been modified; please apply your changes to the latest version and try again"))
		}
		next.SetUID(live.GetUID())
		next.SetCreationTimestamp(live.GetCreationTimestamp())
		next.SetGeneration(live.GetGeneration())
		if equality.Semantic.DeepEqual(live, next) {
			return live, nil
		}
		if newGeneration(live, next) {
			next.SetGeneration(live.GetGeneration() + 1)
		}
	}
	if !dryRun {
		m.store(r, next)
	}
	return next, nil
}

func newGeneration(live, next object) bool {
	if _, ok := live.(*appsv1.Deployment); ok && !maps.Equal(live.GetAnnotations(), next.GetAnnotations()) {
		return true // a Deployment's annotations count, since its ReplicaSets get a copy
	}
	return !equality.Semantic.DeepEqual(specOf(live), specOf(next))
}

func (m *memory) create(r *resource, o object) error {
	if _, exists := m.objects[r][key(o)]; exists {
		return apierrors.NewAlreadyExists(r.groupResource(), o.GetName())
	}
	if pod, ok := o.(*corev1.Pod); ok {
		pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	}
	_, err := m.commit(r, nil, o, false)
	return err
}

func (m *memory) update(r *resource, o object, manager string) error {
	live, err := m.get(r, o.GetNamespace(), o.GetName())
	if err == nil {
		_, err = m.replace(r, live, o, manager, false)
	}
	return err
}

func (m *memory) replace(r *resource, live, next object, manager string, dryRun bool) (object, error) {
	if r.custom() {
		var err error
		if next, err = admitUpdate(r, live, next, manager); err != nil {
			return nil, err
		}
	}
	return m.commit(r, live, next, dryRun)
}

func (m *memory) updateStatus(r *resource, o object) error {
	live, err := m.get(r, o.GetNamespace(), o.GetName())
	if err == nil {
		_, err = m.commit(r, live, o, false)
	}
	return err
}

func (m *memory) apply(r *resource, o object, manager string) error {
	_, err := m.serverSideApply(r, o, manager, true, false)
	return err
}

func (m *memory) serverSideApply(r *resource, wanted object, manager string, force, dryRun bool) (object, error) {
	live := m.objects[r][key(wanted)]
	next, err := admitApply(r, live, wanted, manager, force)
	if err != nil {
		return nil, err
	}
	return m.commit(r, live, next, dryRun)
}

func (m *memory) bind(pod *corev1.Pod, node string) error {
	bound := clone(pod)
	bound.Spec.NodeName = node
	bound.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}}
	m.store(pods, bound)
	return nil
}

func (m *memory) remove(r *resource, o object, graceful bool) error {
	live, err := m.get(r, o.GetNamespace(), o.GetName())
	if err != nil || graceful && deleting(live) {
		return err
	}
	next := clone(live)
	next.SetDeletionTimestamp(new(metav1.Now()))
	next.SetDeletionGracePeriodSeconds(nil)
	next.SetGeneration(live.GetGeneration() + 1)
	if pod, ok := next.(*corev1.Pod); ok && graceful && pod.Spec.NodeName != "" && !finished(pod) {
		pod.DeletionGracePeriodSeconds = new(int64(corev1.DefaultTerminationGracePeriodSeconds))
	}
	m.store(r, next)
	return nil
}
