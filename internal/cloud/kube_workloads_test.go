package cloud

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

func TestKubeWorkloads(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		anywhere := []k8s.Toleration{{Operator: "Exists"}}
		r.ok(r.sim.PutWorkload(kubesim.Workload{Name: "web", Replicas: 2, ZoneSpread: true}))
		r.ok(r.sim.PutWorkload(kubesim.Workload{Kind: "DaemonSet", Namespace: "ops", Name: "agent", Tolerations: anywhere}))
		r.ok(r.sim.PutWorkload(kubesim.Workload{Kind: "StatefulSet", Name: "db", Replicas: 1, Container: k8s.Container{Image: kubesim.CrashingImage}}))
		workloads, err := r.kube.Workloads(r.ctx)
		r.ok(err)
		for i := range workloads {
			require.Equal(r, map[string]string{"app": workloads[i].Name}, workloads[i].PodLabels)
			workloads[i].Annotations, workloads[i].PodLabels, workloads[i].Containers = nil, nil, nil
		}
		require.Equal(r, []k8s.Workload{
			{Kind: "StatefulSet", Namespace: "default", Name: "db", Replicas: 1},
			{Kind: "Deployment", Namespace: "default", Name: "web", Replicas: 2, Available: 2, Updated: true, RolledOut: true, ZoneSpread: true, MinAvailable: 2},
			{Kind: "DaemonSet", Namespace: "ops", Name: "agent", Replicas: 2, RolledOut: true, Tolerations: anywhere},
		}, workloads)
	})
}

func TestKubeEditDeploymentChangesOnlyWhatItNames(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		podName := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.name"}}
		sidecar := corev1.Container{Name: "sidecar", Image: "sidecar", Env: []corev1.EnvVar{{Name: "GATES", Value: "its own"}}}
		r.ok(r.sim.PutWorkload(kubesim.Workload{Name: "web", Replicas: 1, Container: k8s.Container{Command: []string{"serve"}, Args: []string{"-v"}}}))
		r.ok(r.sim.EditDeployment("default", "web", func(d *appsv1.Deployment) {
			d.Annotations = map[string]string{"kept": "1", "dropped": "1"}
			spec := &d.Spec.Template.Spec
			spec.Containers[0].Env = []corev1.EnvVar{
				{Name: "Z", Value: "kept"}, {Name: "POD", ValueFrom: podName}, {Name: "GATES", Value: "old"},
				{Name: "DROPPED", Value: "1"}, {Name: "QUEUE", ValueFrom: podName},
			}
			spec.Containers = []corev1.Container{sidecar, spec.Containers[0]}
		}))
		deployment := func() k8s.Workload {
			d, err := r.kube.Deployment(r.ctx, "default", "web")
			r.ok(err)
			return d
		}

		r.sim.SetDelay(time.Hour)
		edit := k8s.DeploymentEdit{
			Replicas: new(2), Annotations: map[string]*string{"dropped": nil, "added": new("2")}, Container: "main", Args: &[]string{},
			Env: map[string]*string{"GATES": new("new"), "DROPPED": nil, "ABSENT": nil, "ADDED": new("1"), "QUEUE": new("demo")},
		}
		r.ok(r.kube.EditDeployment(r.ctx, "default", "web", edit))
		edited := deployment()
		require.False(r, edited.RolledOut)
		require.Equal(r, 2, edited.Replicas)
		require.Equal(r, map[string]string{"kept": "1", "added": "2"}, edited.Annotations)
		require.Equal(r, []k8s.Container{
			{Name: "sidecar", Image: "sidecar", Env: map[string]string{"GATES": "its own"}},
			{
				Name: "main", Image: "web", Command: []string{"serve"}, Indirect: []string{"POD"},
				Env: map[string]string{"Z": "kept", "GATES": "new", "QUEUE": "demo", "ADDED": "1"},
			},
		}, edited.Containers)
		live, err := r.kube.(*kube).deployment(r.ctx, "default", "web")
		r.ok(err)
		require.Equal(r, []corev1.EnvVar{
			{Name: "Z", Value: "kept"}, {Name: "POD", ValueFrom: podName}, {Name: "GATES", Value: "new"}, {Name: "QUEUE", Value: "demo"}, {Name: "ADDED", Value: "1"},
		}, live.Spec.Template.Spec.Containers[1].Env)

		r.sim.SetDelay(0)
		r.await("it has rolled out", func() bool { return deployment().RolledOut })
		r.writes.Store(0)
		r.ok(r.kube.EditDeployment(r.ctx, "default", "web", edit))
		require.Zero(r, r.writes.Load(), "an edit that is already made")

		r.ok(r.kube.EditDeployment(r.ctx, "default", "web", k8s.DeploymentEdit{Replicas: new(0), Annotations: map[string]*string{"kept": nil, "added": nil}}))
		r.await("its pods are gone", func() bool { return len(r.pods()) == 0 && deployment().RolledOut })
		require.Empty(r, deployment().Annotations)

		edit.Container = "controller"
		r.fails(r.kube.EditDeployment(r.ctx, "default", "web", edit), Refused, `no container named "controller"`)
		r.fails(r.kube.EditDeployment(r.ctx, "default", "missing", edit), NotFound, "default/missing")
	})
}
