package kubesim

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/k8s"
)

const (
	convoxAPI = "api"
	// restartedFor is the annotation through which Convox restarts a Deployment. It names the node.
	restartedFor = "convox.com/triggered-reschedule-for-node"
)

// Convox describes what a Convox rack runs in its cluster.
type Convox struct {
	Version          string
	HighAvailability bool
	// AuthMode pins CoreDNS to the system nodes, and Karpenter pins Convox's own Deployments too.
	AuthMode, Karpenter bool
}

// Service is a service of a Convox app.
type Service struct {
	App, Name string
	Replicas  int
	// NodeLabels are its nodeSelectorLabels, which Convox renders as a required node affinity.
	NodeLabels map[string]string
}

// InstallConvox adds the rack's API, router and resolver. Call it after InstallSystemWorkloads and
// InstallAutoscaler, whose Deployments it places as Convox does.
func (c *Cluster) InstallConvox(rack Convox) error {
	replicas := 1
	if rack.HighAvailability {
		replicas = 2
	}
	return c.arrange(func(p *pass) {
		for _, name := range []string{convoxAPI, "resolver", "router"} {
			p.putService(Workload{
				Namespace: c.name + "-system", Name: name, Replicas: replicas,
				Container: k8s.Container{Name: "system", Image: "convox/convox:" + rack.Version, Env: map[string]string{"VERSION": rack.Version}},
				Customize: placed(rack.Karpenter),
			}, "system")
		}
		p.editPods("coredns", placed(rack.AuthMode))
		p.editPods(k8s.AutoscalerName, placed(rack.Karpenter))
		if autoscaler, ok := find[*appsv1.Deployment](p, deployments, k8s.SystemNamespace, k8s.AutoscalerName); ok && *autoscaler.Spec.Replicas > 0 {
			p.putBudget(Budget{Namespace: k8s.SystemNamespace, Name: k8s.AutoscalerName, MinAvailable: "1"})
		}
	})
}

// placed pins pods to the system nodes, or else leaves them unable to run there once those are tainted.
func placed(onSystemNodes bool) func(*corev1.PodSpec) {
	return func(spec *corev1.PodSpec) {
		spec.NodeSelector, spec.Tolerations, spec.Affinity = nil, nil, nil
		if onSystemNodes {
			spec.NodeSelector = map[string]string{systemNodeKey: "true"}
			spec.Tolerations = []corev1.Toleration{{Key: systemNodeKey, Operator: corev1.TolerationOpEqual, Value: "true", Effect: corev1.TaintEffectNoSchedule}}
		}
	}
}

// UnpinDNS leaves CoreDNS as EKS installs it, with no toleration of the system nodes' taint.
func (c *Cluster) UnpinDNS() error {
	return c.arrange(func(p *pass) { p.editPods("coredns", placed(false)) })
}

// editPods changes the pods of a Deployment in kube-system, if it exists.
func (p *pass) editPods(name string, edit func(*corev1.PodSpec)) {
	if live, ok := find[*appsv1.Deployment](p, deployments, k8s.SystemNamespace, name); ok {
		next := clone(live)
		edit(&next.Spec.Template.Spec)
		p.update(deployments, next, terraform)
	}
}

// PutService deploys a service as Convox does, with its PodDisruptionBudget.
func (c *Cluster) PutService(s Service) error {
	w := Workload{Namespace: c.name + "-" + s.App, Name: s.Name, Replicas: s.Replicas}
	var required []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(s.NodeLabels)) {
		required = append(required, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{s.NodeLabels[key]}})
		if key == "convox.io/label" || key == "convox.io/nodepool" {
			w.Tolerations = append(w.Tolerations, k8s.Toleration{Key: "dedicated-node", Operator: "Equal", Value: s.NodeLabels[key], Effect: "NoSchedule"})
		}
	}
	if len(required) > 0 {
		w.Customize = func(spec *corev1.PodSpec) { spec.Affinity = requiring(required...) }
	}
	return c.arrange(func(p *pass) { p.putService(w, s.App) })
}

func (p *pass) putService(w Workload, app string) {
	w.Labels = map[string]string{"system": "convox", "rack": p.name, "app": app, "name": w.Name, "service": w.Name, "type": "service"}
	p.putWorkload(w)
	p.putBudget(Budget{Namespace: w.Namespace, Name: w.Name, Selector: w.Labels, MinAvailable: "50%"})
}

// runConvox restarts what a budget would keep on a cordoned node for ever, as Convox's API does:
// Cluster Autoscaler, and each service whose budget allows no eviction.
func (p *pass) runConvox() {
	api, ok := find[*appsv1.Deployment](p, deployments, p.name+"-system", convoxAPI)
	if !ok || api.Labels["system"] != "convox" || api.Status.ReadyReplicas == 0 {
		return
	}
	for _, pod := range all[*corev1.Pod](p, pods) {
		if node, ok := find[*corev1.Node](p, nodes, "", pod.Spec.NodeName); !ok || !node.Spec.Unschedulable || deleting(pod) {
			continue
		}
		d, ok := find[*appsv1.Deployment](p, deployments, pod.Namespace, kubewire.PodOf(pod).Owner.Name)
		if !ok || !kubewire.DeploymentOf(d).RolledOut || d.Spec.Template.Annotations[restartedFor] == pod.Spec.NodeName {
			continue
		}
		budget, guarded := find[*policyv1.PodDisruptionBudget](p, budgets, d.Namespace, d.Name)
		if d.Name == k8s.AutoscalerName || guarded && d.Labels["system"] == "convox" && budget.Status.DisruptionsAllowed == 0 {
			next := clone(d)
			metav1.SetMetaDataAnnotation(&next.Spec.Template.ObjectMeta, restartedFor, pod.Spec.NodeName)
			p.update(deployments, next, "convox-system")
		}
	}
}
