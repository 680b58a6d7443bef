package kubewire

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podresources "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/k8s"
)

// PodOf converts a Pod.
func PodOf(p *corev1.Pod) k8s.Pod {
	pod := k8s.Pod{
		Namespace:   p.Namespace,
		Name:        p.Name,
		UID:         string(p.UID),
		Node:        p.Spec.NodeName,
		Labels:      p.Labels,
		Annotations: p.Annotations,
		Owner:       podOwner(p),
		Ready:       podCondition(p, corev1.PodReady).Status == corev1.ConditionTrue,
		Finished:    p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed,
		Deleting:    p.DeletionTimestamp != nil,
		Mirror:      metav1.HasAnnotation(p.ObjectMeta, corev1.MirrorPodAnnotationKey),
		EmptyDir:    slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }),
		Ends:        p.Spec.RestartPolicy == corev1.RestartPolicyNever || p.Spec.RestartPolicy == corev1.RestartPolicyOnFailure,
		Needs:       needsOf(p),
	}
	tolerates := func(taint k8s.Taint) bool {
		return slices.ContainsFunc(p.Spec.Tolerations, func(t corev1.Toleration) bool { return TolerationOf(t).Tolerates(taint) })
	}
	pod.IgnoresCordon = tolerates(k8s.DrainTaint) && tolerates(k8s.Taint{Key: corev1.TaintNodeUnschedulable, Effect: string(corev1.TaintEffectNoSchedule)})
	if !pod.Ready && !pod.Finished {
		pod.Waiting = podWaiting(p)
	}
	return pod
}

func needsOf(p *corev1.Pod) k8s.Needs {
	spec := &p.Spec
	needs := k8s.Needs{
		NodeSelector: spec.NodeSelector,
		Tolerations:  spec.Tolerations,
		Priority:     ptr.Deref(spec.Priority, 0),
		Volume:       slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }),
		Devices:      len(spec.ResourceClaims) > 0,
		HostPort: slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool {
			return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
		}),
	}
	requests := podresources.PodRequests(p, podresources.PodResourcesOptions{})
	if maps.DeleteFunc(requests, func(_ corev1.ResourceName, q resource.Quantity) bool { return q.IsZero() }); len(requests) > 0 {
		needs.Requests = requests
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			needs.Spread = append(needs.Spread, constraint)
		}
	}
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	if affinity.NodeAffinity != nil {
		needs.NodeAffinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if affinity.PodAntiAffinity != nil {
		needs.AntiAffinity = affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	needs.PodAffinity = affinity.PodAffinity != nil && len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
	return needs
}

func podOwner(p *corev1.Pod) k8s.Owner {
	ref := metav1.GetControllerOfNoCopy(p)
	if ref == nil {
		return k8s.Owner{}
	}
	// A Deployment names each ReplicaSet after itself and the hash that it puts on the pods.
	if hash := p.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; ref.Kind == "ReplicaSet" && hash != "" {
		if deployment, ok := strings.CutSuffix(ref.Name, "-"+hash); ok {
			return k8s.Owner{Kind: "Deployment", Name: deployment}
		}
	}
	return k8s.Owner{Kind: ref.Kind, Name: ref.Name}
}

func podCondition(p *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range p.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// podWaiting is the most specific reason that Kubernetes gives for a pod not being Ready.
func podWaiting(p *corev1.Pod) string {
	say := func(reason, message string) string {
		if reason == "" || message == "" {
			return cmp.Or(reason, message, string(p.Status.Phase))
		}
		return reason + ": " + message
	}
	if scheduled := podCondition(p, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		return say(scheduled.Reason, scheduled.Message)
	}
	for _, container := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			return say(waiting.Reason, waiting.Message)
		}
	}
	ready := podCondition(p, corev1.PodReady)
	return say(ready.Reason, ready.Message)
}

// BudgetOf converts a PodDisruptionBudget.
func BudgetOf(b *policyv1.PodDisruptionBudget) k8s.DisruptionBudget {
	selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
	if err != nil {
		selector = labels.Nothing() // as the Eviction API reads it
	}
	budget := k8s.DisruptionBudget{
		Namespace:    b.Namespace,
		Name:         b.Name,
		Selects:      func(set map[string]string) bool { return selector.Matches(labels.Set(set)) },
		ExpectedPods: int(b.Status.ExpectedPods),
	}
	if b.Status.ObservedGeneration >= b.Generation { // until then, every eviction is refused
		budget.Allowed = int(b.Status.DisruptionsAllowed)
	}
	if b.Spec.MinAvailable != nil {
		budget.MinAvailable = b.Spec.MinAvailable.String()
	}
	if b.Spec.MaxUnavailable != nil {
		budget.MaxUnavailable = b.Spec.MaxUnavailable.String()
	}
	return budget
}
