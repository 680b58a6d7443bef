package kubewire_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/cloud/kubewire"
)

func TestARolloutIsJudgedAtTheCurrentGeneration(t *testing.T) {
	t.Parallel()
	var d appsv1.Deployment
	d.Generation, d.Spec.Replicas = 2, new(int32(2))
	d.Spec.Template.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: "FEATURE_GATES", ValueFrom: &corev1.EnvVarSource{}}}}}
	d.Status = appsv1.DeploymentStatus{
		ObservedGeneration: 1, Replicas: 2, UpdatedReplicas: 2, AvailableReplicas: 1,
		Conditions: []appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded", Message: "timed out"}},
	}
	stale := kubewire.DeploymentOf(&d)
	require.False(t, stale.Updated)
	require.Empty(t, stale.Stalled)

	d.Status.ObservedGeneration = 2
	current := kubewire.DeploymentOf(&d)
	require.Equal(t, []bool{true, false}, []bool{current.Updated, current.RolledOut})
	require.Equal(t, "ProgressDeadlineExceeded: timed out", current.Stalled)
	require.Equal(t, []string{"FEATURE_GATES"}, current.Containers[0].Indirect)
}
