package realcluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	policylisters "k8s.io/client-go/listers/policy/v1"
	"k8s.io/client-go/tools/cache"
)

// Workload is a Deployment or a StatefulSet.
type Workload struct{ Kind, Namespace, Name string }

// String is the workload as a plan names it.
func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Outage is the moment at which a workload lost its last Ready pod.
type Outage struct {
	Workload Workload
	At       time.Time
}

// watcher sees every change of every pod, in order, so no moment is too short for it. It judges
// with none of rackd's code.
type watcher struct {
	client  kubernetes.Interface
	budgets policylisters.PodDisruptionBudgetLister

	mu      sync.Mutex
	ready   map[types.UID]*corev1.Pod
	outages []Outage
	broken  []string
}

func newWatcher(ctx context.Context, client kubernetes.Interface, caches informers.SharedInformerFactory) (*watcher, error) {
	w := &watcher{client: client, budgets: caches.Policy().V1().PodDisruptionBudgets().Lister(), ready: map[types.UID]*corev1.Pod{}}
	changed := func(o any) { w.observe(ctx, o.(*corev1.Pod), isReady(o.(*corev1.Pod))) }
	_, err := caches.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		UpdateFunc: func(_, o any) { changed(o) },
		DeleteFunc: func(o any) {
			if missed, ok := o.(cache.DeletedFinalStateUnknown); ok {
				o = missed.Obj
			}
			w.observe(ctx, o.(*corev1.Pod), false)
		},
	})
	return w, err
}

// Outages lists the outages so far, oldest first. Removing a workload, or scaling it to zero, is none.
func (w *watcher) Outages() []Outage {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.outages)
}

// ReadyNow is ReadyOn as the API server has it, with none of a watch's lag.
func (w *watcher) ReadyNow(ctx context.Context, workload Workload) (nodes []string, err error) {
	pods, err := w.client.CoreV1().Pods(workload.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		if isReady(&pod) && workloadOf(&pod) == workload {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	slices.Sort(nodes)
	return nodes, nil
}

// ReadyOn names the node of each Ready pod of the workload, in order. It is cheap enough to wait on.
func (w *watcher) ReadyOn(workload Workload) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.readyOn(workload)
}

func (w *watcher) readyOn(workload Workload) (nodes []string) {
	for _, pod := range w.ready {
		if workloadOf(pod) == workload {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	slices.Sort(nodes)
	return nodes
}

func (w *watcher) brokenBudgets() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.broken)
}

func (w *watcher) observe(ctx context.Context, pod *corev1.Pod, ready bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ready {
		w.ready[pod.UID] = pod
		return
	}
	if w.ready[pod.UID] == nil {
		return
	}
	delete(w.ready, pod.UID)
	workload, now := workloadOf(pod), time.Now()
	if !w.wantsPods(ctx, workload) {
		return
	}
	if len(w.readyOn(workload)) == 0 {
		w.outages = append(w.outages, Outage{workload, now})
	}
	budgets, _ := w.budgets.GetPodPodDisruptionBudgets(pod) // it fails only where there is none
	for _, budget := range budgets {
		selector, _ := metav1.LabelSelectorAsSelector(budget.Spec.Selector) // it has just matched
		healthy := int32(0)
		for _, other := range w.ready {
			if other.Namespace == budget.Namespace && selector.Matches(labels.Set(other.Labels)) {
				healthy++
			}
		}
		if healthy < budget.Status.DesiredHealthy {
			w.broken = append(w.broken, fmt.Sprintf("disruption budget %s/%s needs %d Ready pods, and had %d once pod %s left node %s at %s",
				budget.Namespace, budget.Name, budget.Status.DesiredHealthy, healthy, pod.Name, pod.Spec.NodeName, now.Format(time.StampMilli)))
		}
	}
}

// wantsPods asks the API server, which knows of a removal before any pod goes for it.
func (w *watcher) wantsPods(ctx context.Context, workload Workload) bool {
	apps := w.client.AppsV1()
	getScale := apps.Deployments(workload.Namespace).GetScale
	if workload.Kind == "StatefulSet" {
		getScale = apps.StatefulSets(workload.Namespace).GetScale
	} else if workload.Kind != "Deployment" {
		return false
	}
	scale, err := getScale(ctx, workload.Name, metav1.GetOptions{})
	if err != nil {
		return !apierrors.IsNotFound(err) && ctx.Err() == nil
	}
	return scale.Spec.Replicas > 0
}

func workloadOf(pod *corev1.Pod) Workload {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return Workload{}
	}
	if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && owner.Kind == "ReplicaSet" {
		return Workload{"Deployment", pod.Namespace, name}
	}
	return Workload{owner.Kind, pod.Namespace, owner.Name}
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
