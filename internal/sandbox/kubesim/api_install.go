package kubesim

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

const systemNodeKey = "convox.io/system-node"

// systemTolerations let a pod run on the system nodes once Karpenter is on.
var systemTolerations = []k8s.Toleration{
	{Key: "CriticalAddonsOnly", Operator: "Exists"},
	{Key: systemNodeKey, Operator: "Equal", Value: "true", Effect: "NoSchedule"},
}

// InstallKarpenter installs the CRDs and the controller, and puts the objects as PutObject does.
// The overlay gate is on if one of them is an overlay.
func (c *Cluster) InstallKarpenter(objects []rack.Object) error {
	gate := slices.ContainsFunc(objects, func(o rack.Object) bool { return o.Kind == rack.KindNodeOverlay })
	return c.arrange(func(p *pass) {
		p.fail(p.api.installCRDs())
		p.putWorkload(Workload{
			Namespace: k8s.SystemNamespace, Name: k8s.ControllerName, Replicas: 2,
			Labels: map[string]string{"app.kubernetes.io/name": k8s.ControllerName}, Tolerations: systemTolerations, ZoneSpread: true, AvoidPools: true,
			Container: k8s.Container{Name: "controller", Image: "public.ecr.aws/karpenter/controller:1.10.0", Env: map[string]string{
				"CLUSTER_NAME": c.name,
				"LOG_LEVEL":    "info",
				featureGates:   fmt.Sprintf("ReservedCapacity=true,SpotToSpotConsolidation=false,NodeRepair=false,NodeOverlay=%t,StaticCapacity=false", gate),
			}},
		})
		for _, object := range objects {
			p.putObject(object)
		}
	})
}

// RemoveController removes Karpenter's Deployment, and leaves its CRDs and objects.
func (c *Cluster) RemoveController() error {
	return c.RemoveWorkload(Workload{Namespace: k8s.SystemNamespace, Name: k8s.ControllerName})
}

// RemoveControllerToleration leaves Karpenter's pods unable to start on tainted system nodes.
func (c *Cluster) RemoveControllerToleration() error {
	return c.EditDeployment(k8s.SystemNamespace, k8s.ControllerName, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Tolerations = nil })
}

// InstallAutoscaler adds the Cluster Autoscaler's Deployment as Convox makes it. It scales nothing.
// On a cluster with no pool it discovers every group. Under Karpenter it discovers none: it is told
// of the additional groups, and is stopped if there are none.
func (c *Cluster) InstallAutoscaler(additional ...rack.NodeGroup) error {
	return c.arrange(func(p *pass) {
		replicas, groups := 1, []string{
			"--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/" + c.name, "--balance-similar-node-groups",
		}
		if len(p.list(pools)) > 0 {
			replicas, groups = min(1, len(additional)), nil
			for _, group := range additional {
				groups = append(groups, fmt.Sprintf("--nodes=%d:%d:%s", group.Sizes.Min, group.Sizes.Max, group.AutoScalingGroups[0]))
			}
		}
		p.putWorkload(Workload{
			Namespace: k8s.SystemNamespace, Name: k8s.AutoscalerName, Replicas: replicas, Tolerations: systemTolerations, AvoidPools: true,
			Container: k8s.Container{Name: k8s.AutoscalerName, Image: "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0", Command: slices.Concat(
				[]string{"./cluster-autoscaler", "--v=4", "--stderrthreshold=info", "--cloud-provider=aws", "--skip-nodes-with-local-storage=false", "--expander=least-waste"},
				groups, []string{"--skip-nodes-with-system-pods=false", "--max-pod-eviction-time=5m"},
			)},
		})
	})
}

// InstallSystemWorkloads adds what every EKS cluster runs: CoreDNS with its budget, and two DaemonSets.
func (c *Cluster) InstallSystemWorkloads() error {
	return c.arrange(func(p *pass) {
		p.putWorkload(Workload{Namespace: k8s.SystemNamespace, Name: "coredns", Replicas: 2, Tolerations: systemTolerations, ZoneSpread: true})
		p.putBudget(Budget{Namespace: k8s.SystemNamespace, Name: "coredns", MaxUnavailable: "1"})
		for _, name := range []string{"aws-node", "kube-proxy"} {
			p.putWorkload(Workload{Kind: daemonSets.kind, Namespace: k8s.SystemNamespace, Name: name, Tolerations: []k8s.Toleration{{Operator: "Exists"}}})
		}
	})
}
