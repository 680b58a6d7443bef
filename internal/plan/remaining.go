package plan

import (
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan/fit"
	"github.com/rackd/rackd/internal/rack"
)

// remaining is the cluster as the steps before the drain will leave it.
func (p *planner) remaining(waves [][]k8s.Node) fit.Input {
	after, steps := newProjection(p.Rack, p.cluster), p.stepsBeforeDrain()
	for _, step := range steps {
		after.prepare(step)
	}
	in := fit.Input{Cluster: after.cluster, Waves: waves}
	in.Cluster.Pods = p.cluster.Pods // not the copy, since fit knows the evicted pods by their addresses
	in.Cluster.Objects = slices.DeleteFunc(in.Cluster.Objects, func(object rack.Object) bool {
		return object.Kind == rack.KindNodePool && slices.Contains(p.drainedPools, object.Name)
	})
	in.Growth = p.growth(in.Cluster, steps)
	if controller := in.Cluster.Controller; controller == nil || controller.Available == 0 {
		in.PoolDoubt = "it needs a pool, and rackd sees no running Karpenter controller"
	}
	return in
}

func (p *planner) stepsBeforeDrain() []rack.Step {
	steps := slices.SortedStableFunc(slices.Values(p.plan.Steps), func(a, b rack.Step) int { return a.Stage - b.Stage })
	return steps[:max(0, slices.IndexFunc(steps, func(step rack.Step) bool { return step.Kind == rack.StepDrain }))]
}

// prepare carries out a step that comes before a drain. It starts no nodes: fit models those, with their doubts.
func (p *projection) prepare(step rack.Step) {
	switch step.Kind {
	case rack.StepCreateGroup:
		p.cluster.Groups = append(p.cluster.Groups, step.NewGroup.Group)
	case rack.StepUpdateGroup:
		p.updateGroup(step.Target, step.Group.Want)
	case rack.StepUncordon:
		for i, node := range p.cluster.Nodes {
			p.cluster.Nodes[i] = node.Freed()
		}
	case rack.StepApplyObject:
		p.putObject(step.Object.Object)
		// The apply goes on only once a class is Ready, and its pools follow it.
		for _, pool := range p.cluster.Objects {
			if step.Object.Object.Kind == rack.KindNodeClass && pool.ClassName() == step.Object.Object.Name {
				p.putObject(pool)
			}
		}
	default:
		p.do(step)
	}
}

// growth lists the nodes that the groups which remain will start, or can start.
func (p *planner) growth(cluster rack.Cluster, steps []rack.Step) (all []fit.Growth) {
	live, models, awaited := map[string]rack.NodeGroup{}, map[string]string{}, map[string]bool{}
	for _, group := range p.cluster.Groups {
		live[group.Name], models[group.Name] = group, group.Name
	}
	for _, step := range steps {
		if step.Kind == rack.StepCreateGroup {
			models[step.Target] = step.NewGroup.Replaces
		}
		awaited[step.Target] = awaited[step.Target] || step.Kind == rack.StepCreateGroup || step.Group != nil && step.Group.Nodes > 0
	}
	running := map[string]int{}
	for _, node := range cluster.Nodes {
		if !node.Deleting {
			running[node.Group()]++
		}
	}
	autoscalers := autoscalersOf(cluster)
	for _, group := range Groups(p.Rack, cluster) {
		if slices.Contains(p.drained, group.Name) || group.Status == rack.GroupDeleting || group.Status == rack.GroupCreateFailed {
			continue
		}
		coming := fit.Growth{Group: group, Model: live[models[group.Name]], Nodes: group.Sizes.Desired - running[group.Name]}
		spare := coming
		if !awaited[group.Name] {
			coming.Doubt = "node group " + group.Name + " has fewer nodes than it should"
		}
		spare.Nodes, spare.OnDemand = 0, true
		if i := slices.IndexFunc(autoscalers, func(autoscaler k8s.Workload) bool { return scales(autoscaler, group.NodeGroup) }); i >= 0 {
			spare.Nodes = group.Sizes.Max - max(group.Sizes.Desired, running[group.Name])
			if autoscalers[i].Available == 0 {
				spare.Doubt = "it needs Cluster Autoscaler, which has no available replica"
			}
		}
		all = append(all, coming, spare)
	}
	return slices.DeleteFunc(all, func(growth fit.Growth) bool { return growth.Nodes <= 0 })
}

// autoscalersOf are the running Deployments of Cluster Autoscaler, under any name.
func autoscalersOf(cluster rack.Cluster) (running []k8s.Workload) {
	if cluster.Autoscaler != nil {
		running = append(running, *cluster.Autoscaler)
	}
	for _, workload := range cluster.Workloads {
		ours := workload.Namespace == k8s.SystemNamespace && workload.Name == k8s.AutoscalerName
		if !ours && strings.Contains(workload.Container(k8s.AutoscalerName).Image, k8s.AutoscalerName) {
			running = append(running, workload)
		}
	}
	return slices.DeleteFunc(running, func(workload k8s.Workload) bool { return workload.Replicas == 0 })
}

// scales reports whether the autoscaler's flags take in the group. EKS tags every group for discovery.
func scales(autoscaler k8s.Workload, group rack.NodeGroup) bool {
	container := autoscaler.Container(k8s.AutoscalerName)
	words := slices.Concat(container.Command, container.Args)
	if group.Status == "" { // it is new, and still has the Auto Scaling groups of its model
		group.AutoScalingGroups = nil
	}
	inShell := slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, " "+discoveryFlag) })
	return inShell || len(withoutGroups(words, group.AutoScalingGroups)) < len(words)
}
