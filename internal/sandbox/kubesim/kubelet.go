package kubesim

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// CrashingImage is a container image whose pods never turn Ready.
const CrashingImage = "crashing"

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func nodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// runKubelets starts and stops the pods on Ready nodes, and removes those whose node is gone.
func (p *pass) runKubelets() {
	scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
	notReady := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, Reason: "ContainersNotReady"}
	for _, pod := range all[*corev1.Pod](p, pods) {
		if pod.Spec.NodeName == "" {
			continue
		}
		node, exists := find[*corev1.Node](p, nodes, "", pod.Spec.NodeName)
		switch {
		case !exists || deleting(pod) && nodeReady(node) && p.due("stop", pod):
			p.write(pods, pod, func() error { return p.api.remove(pods, pod, false) })
		case deleting(pod) || finished(pod):
		case !nodeReady(node):
			p.setPodStatus(pod, pod.Status.Phase, nil, scheduled, notReady)
		case pod.Status.Phase == corev1.PodPending && !p.due("start", pod):
			p.setPodStatus(pod, corev1.PodPending, &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}, scheduled, notReady)
		case pod.Spec.Containers[0].Image == CrashingImage:
			crashing := &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off restarting failed container"}
			p.setPodStatus(pod, corev1.PodRunning, crashing, scheduled, notReady)
		default:
			p.setPodStatus(pod, corev1.PodRunning, nil, scheduled, ready)
		}
	}
}

// setPodStatus writes only a status that differs. waiting is the state of the first container.
func (p *pass) setPodStatus(pod *corev1.Pod, phase corev1.PodPhase, waiting *corev1.ContainerStateWaiting, conditions ...corev1.PodCondition) {
	var containers []corev1.ContainerStatus
	if waiting != nil {
		containers = []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Waiting: waiting}}}
	}
	if pod.Status.Phase == phase && slices.Equal(pod.Status.Conditions, conditions) && equality.Semantic.DeepEqual(pod.Status.ContainerStatuses, containers) {
		return
	}
	pod = clone(pod)
	pod.Status.Phase, pod.Status.Conditions, pod.Status.ContainerStatuses = phase, conditions, containers
	p.updateStatus(pods, pod)
}
