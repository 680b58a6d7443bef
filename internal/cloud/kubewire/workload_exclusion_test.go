package kubewire

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestADeploymentWhosePodsExcludeEachOther(t *testing.T) {
	t.Parallel()
	deployment := func(spec, shuns string) *appsv1.Deployment {
		var d appsv1.Deployment
		require.NoError(t, yaml.Unmarshal([]byte(spec), &d.Spec))
		d.Spec.Template.Labels = map[string]string{"app": "karpenter"}
		d.Spec.Template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": shuns}}},
			},
		}}
		return &d
	}
	for spec, want := range map[string]int{
		`{replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 1}}}`: 1,
		`{replicas: 1, strategy: {rollingUpdate: {maxUnavailable: 3}}}`: 0,
		`{replicas: 3}`: 3,
		`{replicas: 3, strategy: {rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}}}`: 2,
		`{replicas: 3, strategy: {type: Recreate}}`:                                    0,
	} {
		require.Equal(t, want, DeploymentOf(deployment(spec, "karpenter")).MinAvailable, spec)
	}
	require.Nil(t, DeploymentOf(deployment(`{}`, "other")).Exclusion)
	hostPort := deployment(`{template: {spec: {hostNetwork: true, containers: [{ports: [{containerPort: 8080}]}]}}}`, "other")
	require.Equal(t, []string{corev1.LabelHostname}, DeploymentOf(hostPort).Exclusion.TopologyKeys)
}
