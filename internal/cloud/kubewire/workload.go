package kubewire

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/rack"
)

// DeploymentOf converts a Deployment.
func DeploymentOf(d *appsv1.Deployment) rack.Workload {
	want, status := ptr.Deref(d.Spec.Replicas, 1), d.Status
	w := workloadOf("Deployment", &d.ObjectMeta, &d.Spec.Template, want)
	current := status.ObservedGeneration >= d.Generation
	w.Available, w.Updated = int(status.AvailableReplicas), current && status.Replicas == want && status.UpdatedReplicas == want
	w.RolledOut = w.Updated && status.AvailableReplicas == want
	for _, condition := range status.Conditions {
		if current && condition.Type == appsv1.DeploymentProgressing && condition.Reason == "ProgressDeadlineExceeded" {
			w.Stalled = condition.Reason + ": " + condition.Message
		}
	}
	return w
}

// StatefulSetOf converts a StatefulSet.
func StatefulSetOf(s *appsv1.StatefulSet) rack.Workload {
	want, status := ptr.Deref(s.Spec.Replicas, 1), s.Status
	w := workloadOf("StatefulSet", &s.ObjectMeta, &s.Spec.Template, want)
	w.RolledOut = status.ObservedGeneration >= s.Generation &&
		status.Replicas == want && status.UpdatedReplicas == want && status.AvailableReplicas == want
	return w
}

// DaemonSetOf converts a DaemonSet.
func DaemonSetOf(d *appsv1.DaemonSet) rack.Workload {
	want, status := d.Status.DesiredNumberScheduled, d.Status
	w := workloadOf("DaemonSet", &d.ObjectMeta, &d.Spec.Template, want)
	w.RolledOut = status.ObservedGeneration >= d.Generation &&
		status.UpdatedNumberScheduled == want && status.NumberAvailable == want
	return w
}

func workloadOf(kind string, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, replicas int32) rack.Workload {
	w := rack.Workload{
		Kind: kind, Namespace: meta.Namespace, Name: meta.Name, Annotations: meta.Annotations,
		Replicas: int(replicas), PodLabels: template.Labels, ZoneSpread: spreadsOverZones(&template.Spec),
	}
	for _, t := range template.Spec.Tolerations {
		w.Tolerations = append(w.Tolerations, TolerationOf(t))
	}
	for _, c := range template.Spec.Containers {
		container := rack.Container{Name: c.Name, Image: c.Image, Command: c.Command, Args: c.Args, Env: make(map[string]string, len(c.Env))}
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
func TolerationOf(t corev1.Toleration) rack.Toleration {
	return rack.Toleration{Key: t.Key, Operator: string(t.Operator), Value: t.Value, Effect: string(t.Effect)}
}
