package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// checkRollout blocks an edit that the controller's Deployment cannot roll out. Kubernetes stops an old
// pod only while more than MinAvailable are available, so pods that exclude each other need more
// places than that.
func (p *planner) checkRollout(change *steps.EditDeployment) {
	controller := *p.cluster.Controller
	if controller.Paused {
		p.block(rack.Finding{
			Code: "controller_rollout_stuck", Resource: controllerResource, Message: "the Karpenter controller's Deployment is paused, so an edit would not roll out",
			Remedy: fmt.Sprintf("resume it: kubectl rollout resume --namespace %s deployment/%s", k8s.SystemNamespace, k8s.ControllerName),
		})
	}
	p.checkRestart(controller)
	if controller.Exclusion == nil || controller.Replicas == 0 {
		return
	}
	nodes := p.controllerNodes(controller)
	open := slices.DeleteFunc(slices.Clone(nodes), func(node k8s.Node) bool { return node.Cordoned || node.Deleting })
	// A cordoned node takes no new pod, but an old one there is still available.
	places := max(countPlaces(open, controller), min(controller.Available, countPlaces(nodes, controller)))
	if change.Available == 0 && places < controller.Replicas {
		change.Available = places
	}
	if places > controller.MinAvailable {
		return
	}

	stuck := rack.Finding{
		Code: "controller_rollout_stuck", Resource: controllerResource,
		Message: fmt.Sprintf("the Karpenter controller cannot restart without another node: its pods cannot run side by side, the nodes have room for %d, "+
			"and its rollout stops an old pod only while more than %d of its %d are available", places, controller.MinAvailable, controller.Replicas),
		Remedy: fmt.Sprintf("first set the chart's replicas to %d and its strategy.rollingUpdate.maxUnavailable to 1, or add a system node", max(1, places)),
	}
	// If a replica is without a node already, nothing is adding one.
	if short := 0 < controller.Available && controller.Available < controller.Replicas; !short && p.mayAddControllerNode(controller, nodes) {
		p.warn(stuck)
	} else {
		p.block(stuck)
	}
}

// controllerNodes lists the nodes whose labels and taints will accept the controller when it is edited.
func (p *planner) controllerNodes(controller k8s.Workload) (nodes []k8s.Node) {
	labelling, on := p.labelsSystemGroups(), params.KarpenterEnabled.Of(p.After.Values)
	repels := func(taint k8s.Taint) bool {
		temporary := strings.HasPrefix(taint.Key, "node.kubernetes.io/") || taint == k8s.DrainTaint || taint == nodegroup.SystemTaint && !on
		return !temporary && taint.Effect != string(corev1.TaintEffectPreferNoSchedule) &&
			!slices.ContainsFunc(controller.Tolerations, func(t k8s.Toleration) bool { return t.Tolerates(taint) })
	}
	for _, node := range p.cluster.Nodes {
		if labelling && node.Group() != "" {
			node = withLabels(node, map[string]string{nodegroup.SystemTaint.Key: nodegroup.SystemTaint.Value})
		}
		if selects(controller, node) && !slices.ContainsFunc(node.Taints, repels) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// mayAddControllerNode reports whether the autoscaler or a pool might start a node, like one of those, for a new pod.
func (p *planner) mayAddControllerNode(controller k8s.Workload, like []k8s.Node) bool {
	if p.cluster.Autoscaler != nil && p.cluster.Autoscaler.Replicas > 0 {
		return true
	}
	return len(like) > 0 && slices.ContainsFunc(p.objectsAfter(), func(pool rack.Object) bool {
		return pool.Kind == rack.KindNodePool && selects(controller, withLabels(like[0], pool.NodeLabels()))
	})
}

func withLabels(node k8s.Node, labels map[string]string) k8s.Node {
	node.Labels = maps.Clone(node.Labels)
	maps.Copy(node.Labels, labels)
	return node
}

func selects(w k8s.Workload, node k8s.Node) bool {
	pod := corev1.Pod{Spec: corev1.PodSpec{NodeSelector: w.Exclusion.NodeSelector, Affinity: &corev1.Affinity{NodeAffinity: w.Exclusion.NodeAffinity}}}
	// A term that cannot be read matches no node for the scheduler either.
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&pod).Match(node.Kube())
	return matches
}

// countPlaces is the most pods of the workload that those nodes can hold at once.
func countPlaces(nodes []k8s.Node, w k8s.Workload) int {
	places := len(nodes)
	for _, key := range w.Exclusion.TopologyKeys {
		domains := map[string]bool{}
		for _, node := range nodes {
			value, labelled := node.Labels[key]
			if !labelled {
				value = node.Name
			}
			domains[value] = true
		}
		places = min(places, len(domains))
	}
	return places
}
