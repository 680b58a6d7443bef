package kubewire

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/k8s"
)

// DeploymentOf converts a Deployment.
func DeploymentOf(d *appsv1.Deployment) k8s.Workload {
	want, status := ptr.Deref(d.Spec.Replicas, 1), d.Status
	w := workloadOf("Deployment", &d.ObjectMeta, &d.Spec.Template, want)
	w.MinAvailable = minAvailable(d)
	current := status.ObservedGeneration >= d.Generation
	w.Available, w.Updated = int(status.AvailableReplicas), current && status.Replicas == want && status.UpdatedReplicas == want
	w.RolledOut = w.Updated && status.AvailableReplicas == want
	w.Paused, w.Exclusion = d.Spec.Paused, exclusionOf(d)
	for _, condition := range status.Conditions {
		if current && condition.Type == appsv1.DeploymentProgressing && condition.Reason == "ProgressDeadlineExceeded" {
			w.Stalled = condition.Reason + ": " + condition.Message
		}
	}
	return w
}

// exclusionOf is nil unless a required anti-affinity or a host port keeps old and new pods apart.
func exclusionOf(d *appsv1.Deployment) *k8s.Exclusion {
	spec := &d.Spec.Template.Spec
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	var keys []string
	for _, term := range ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		here := len(term.Namespaces) == 0 || slices.Contains(term.Namespaces, d.Namespace)
		perRevision := slices.Contains(term.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey)
		if err == nil && here && !perRevision && selector.Matches(labels.Set(d.Spec.Template.Labels)) {
			keys = append(keys, term.TopologyKey)
		}
	}
	for _, container := range spec.Containers {
		if slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return spec.HostNetwork || port.HostPort != 0 }) {
			keys = append(keys, corev1.LabelHostname)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return &k8s.Exclusion{TopologyKeys: keys, NodeSelector: spec.NodeSelector, NodeAffinity: affinity.NodeAffinity}
}

// minAvailable follows the Deployment controller: maxUnavailable rounds down and maxSurge up, and if
// both come to zero one pod may be unavailable.
func minAvailable(d *appsv1.Deployment) int {
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0
	}
	replicas, rolling := int(ptr.Deref(d.Spec.Replicas, 1)), ptr.Deref(d.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
	scaled := func(value *intstr.IntOrString, roundUp bool) int {
		// The API server has validated the value.
		count, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(value, intstr.FromString("25%")), replicas, roundUp)
		return count
	}
	unavailable := scaled(rolling.MaxUnavailable, false)
	if unavailable == 0 && scaled(rolling.MaxSurge, true) == 0 {
		unavailable = 1
	}
	return max(0, replicas-unavailable)
}

// StatefulSetOf converts a StatefulSet.
func StatefulSetOf(s *appsv1.StatefulSet) k8s.Workload {
	want, status := ptr.Deref(s.Spec.Replicas, 1), s.Status
	w := workloadOf("StatefulSet", &s.ObjectMeta, &s.Spec.Template, want)
	w.RolledOut = status.ObservedGeneration >= s.Generation &&
		status.Replicas == want && status.UpdatedReplicas == want && status.AvailableReplicas == want
	return w
}

// DaemonSetOf converts a DaemonSet.
func DaemonSetOf(d *appsv1.DaemonSet) k8s.Workload {
	want, status := d.Status.DesiredNumberScheduled, d.Status
	w := workloadOf("DaemonSet", &d.ObjectMeta, &d.Spec.Template, want)
	w.RolledOut = status.ObservedGeneration >= d.Generation &&
		status.UpdatedNumberScheduled == want && status.NumberAvailable == want
	return w
}

func workloadOf(kind string, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, replicas int32) k8s.Workload {
	w := k8s.Workload{
		Kind: kind, Namespace: meta.Namespace, Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations,
		Replicas: int(replicas), PodLabels: template.Labels, ZoneSpread: spreadsOverZones(&template.Spec),
	}
	for _, t := range template.Spec.Tolerations {
		w.Tolerations = append(w.Tolerations, TolerationOf(t))
	}
	for _, c := range template.Spec.Containers {
		container := k8s.Container{Name: c.Name, Image: c.Image, Command: c.Command, Args: c.Args, Env: make(map[string]string, len(c.Env))}
		for _, variable := range c.Env {
			if variable.ValueFrom == nil {
				container.Env[variable.Name] = variable.Value
			} else {
				container.Indirect = append(container.Indirect, variable.Name)
			}
		}
		w.Containers = append(w.Containers, container)
	}
	return w
}

func spreadsOverZones(spec *corev1.PodSpec) bool {
	var keys []string
	for _, constraint := range spec.TopologySpreadConstraints {
		keys = append(keys, constraint.TopologyKey)
	}
	if spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
		for _, term := range spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			keys = append(keys, term.TopologyKey)
		}
		for _, term := range spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			keys = append(keys, term.PodAffinityTerm.TopologyKey)
		}
	}
	return slices.Contains(keys, corev1.LabelTopologyZone) || slices.Contains(keys, corev1.LabelFailureDomainBetaZone)
}

// TolerationOf converts a toleration.
func TolerationOf(t corev1.Toleration) k8s.Toleration {
	return k8s.Toleration{Key: t.Key, Operator: string(t.Operator), Value: t.Value, Effect: string(t.Effect)}
}
