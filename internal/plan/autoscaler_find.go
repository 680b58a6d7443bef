package plan

import (
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// autoscalersOf finds the Deployments of Cluster Autoscaler that have replicas: the one that rackd manages, and
// any other that its name or its image identifies.
func autoscalersOf(cluster rack.Cluster) (running []k8s.Workload) {
	if cluster.Autoscaler != nil {
		running = append(running, *cluster.Autoscaler)
	}
	for _, workload := range cluster.Workloads {
		managed := workload.Namespace == k8s.SystemNamespace && workload.Name == k8s.AutoscalerName
		image := workload.Container(k8s.AutoscalerName).Image
		if !managed && (strings.Contains(workload.Name, k8s.AutoscalerName) || strings.Contains(image, k8s.AutoscalerName)) {
			running = append(running, workload)
		}
	}
	return slices.DeleteFunc(running, func(workload k8s.Workload) bool { return workload.Replicas == 0 })
}

// autoscales reports whether a Cluster Autoscaler may grow the system and build groups under these values.
func (p *planner) autoscales(values rack.Values) bool {
	// The one that rackd manages has those groups exactly while Karpenter is off, whatever its replicas are now.
	others := rack.Cluster{Workloads: p.cluster.Workloads}
	return p.cluster.Autoscaler != nil && !params.KarpenterEnabled.Of(values) || len(autoscalersOf(others)) > 0
}

// scales reports whether the autoscaler's flags take in the group. EKS tags every group for discovery.
func scales(autoscaler k8s.Workload, group rack.NodeGroup) bool {
	container := autoscaler.Container(k8s.AutoscalerName)
	words := slices.Concat(container.Command, container.Args)
	inShell := slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, " "+discoveryFlag) })
	return inShell || len(withoutGroups(words, group.AutoScalingGroups)) < len(words)
}

// autoscaled reports whether a Cluster Autoscaler sizes the group once the plan has run.
func (p *planner) autoscaled(group rack.GroupView) bool {
	cluster := p.cluster
	if key := nodegroup.KeyOf(group); p.needsFlag(key) && p.setsFlag(key) {
		return true
	}
	if cluster.Autoscaler != nil && p.names(params.KarpenterEnabled.Name) {
		if !params.KarpenterEnabled.Of(p.After.Values) {
			return true
		}
		if group.Kind != rack.RoleOther {
			cluster.Autoscaler = nil // it is parked
		}
	}
	return autoscaledNow(cluster, group.NodeGroup)
}

func autoscaledNow(cluster rack.Cluster, group rack.NodeGroup) bool {
	return slices.ContainsFunc(autoscalersOf(cluster), func(autoscaler k8s.Workload) bool { return scales(autoscaler, group) })
}
