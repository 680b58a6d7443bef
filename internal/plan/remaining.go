package plan

import (
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/plan/fit"
	"github.com/rackd/rackd/internal/rack"
)

// remaining is the cluster as the steps before the drain will leave it.
func (p *planner) remaining(waves [][]rack.Node) fit.Input {
	in := fit.Input{Cluster: p.cluster, Waves: waves}
	in.Cluster.Groups, in.Cluster.Nodes, in.Cluster.Objects = slices.Clone(p.cluster.Groups), slices.Clone(p.cluster.Nodes), slices.Clone(p.cluster.Objects)
	if p.reconciling() {
		for i, node := range in.Cluster.Nodes {
			in.Cluster.Nodes[i] = node.Freed()
		}
	}
	steps := p.stepsBeforeDrain()
	for _, step := range steps {
		applyStep(&in.Cluster, step)
	}
	in.Cluster.Objects = slices.DeleteFunc(in.Cluster.Objects, func(object rack.Object) bool {
		return object.Kind == rack.KindNodePool && slices.Contains(p.drainedPools, object.Name)
	})
	in.Growth = p.growth(in.Cluster, steps)
	if controller := p.cluster.Controller; controller == nil || controller.Available == 0 {
		in.PoolDoubt = "it needs a pool, and rackd sees no running Karpenter controller"
	}
	return in
}

func (p *planner) stepsBeforeDrain() []rack.Step {
	steps := slices.SortedStableFunc(slices.Values(p.plan.Steps), func(a, b rack.Step) int { return a.Stage - b.Stage })
	return steps[:max(0, slices.IndexFunc(steps, func(step rack.Step) bool { return step.Kind == rack.StepDrain }))]
}

// applyStep changes the cluster's groups, nodes and objects as the step will.
func applyStep(cluster *rack.Cluster, step rack.Step) {
	switch {
	case step.Kind == rack.StepCreateGroup:
		cluster.Groups = append(cluster.Groups, step.NewGroup.Group)
	case step.Kind == rack.StepUpdateGroup:
		want := step.Group.Want
		for i, group := range cluster.Groups {
			if group.Name == step.Target {
				cluster.Groups[i] = group.Updated(want)
			}
		}
		for i, node := range cluster.Nodes {
			if node.Group() == step.Target {
				marks := rack.NodeGroup{Labels: node.Labels, Taints: node.Taints}.Updated(want)
				cluster.Nodes[i].Labels, cluster.Nodes[i].Taints = marks.Labels, marks.Taints
			}
		}
	case step.Object != nil:
		object := step.Object.Object
		cluster.Objects = slices.DeleteFunc(cluster.Objects, func(live rack.Object) bool { return live.ID() == object.ID() })
		if step.Kind != rack.StepApplyObject {
			return
		}
		// The apply goes on only once what it wrote is Ready, and a pool follows its class.
		cluster.Objects = append(cluster.Objects, object)
		for i, other := range cluster.Objects {
			if other.ID() == object.ID() || object.Kind == rack.KindNodeClass && other.ClassName() == object.Name {
				cluster.Objects[i].Conditions = []rack.Condition{{Type: "Ready", Status: "True", Generation: other.Generation}}
			}
		}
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
	autoscalers := p.autoscalers(steps)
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
		if i := slices.IndexFunc(autoscalers, func(autoscaler rack.Workload) bool { return scales(autoscaler, group.NodeGroup) }); i >= 0 {
			spare.Nodes = group.Sizes.Max - max(group.Sizes.Desired, running[group.Name])
			if autoscalers[i].Available == 0 {
				spare.Doubt = "it needs Cluster Autoscaler, which has no available replica"
			}
		}
		all = append(all, coming, spare)
	}
	return slices.DeleteFunc(all, func(growth fit.Growth) bool { return growth.Nodes <= 0 })
}

// autoscalers are the Deployments of Cluster Autoscaler that will be running, under any name.
func (p *planner) autoscalers(steps []rack.Step) (running []rack.Workload) {
	if p.cluster.Autoscaler != nil {
		ours := *p.cluster.Autoscaler
		for _, step := range steps {
			if step.Kind == rack.StepEditDeployment && step.Target == rack.AutoscalerName {
				ours = edited(ours, step.Deployment.Edit)
			}
		}
		running = append(running, ours)
	}
	for _, workload := range p.cluster.Workloads {
		ours := workload.Namespace == rack.SystemNamespace && workload.Name == rack.AutoscalerName
		if !ours && strings.Contains(workload.Container(rack.AutoscalerName).Image, rack.AutoscalerName) {
			running = append(running, workload)
		}
	}
	return slices.DeleteFunc(running, func(workload rack.Workload) bool { return workload.Replicas == 0 })
}

// edited is the autoscaler once the edit has rolled out.
func edited(autoscaler rack.Workload, edit rack.DeploymentEdit) rack.Workload {
	container := autoscaler.Container(rack.AutoscalerName)
	container.Command, container.Args = ptr.Deref(edit.Command, container.Command), ptr.Deref(edit.Args, container.Args)
	autoscaler.Replicas = ptr.Deref(edit.Replicas, autoscaler.Replicas)
	autoscaler.Available, autoscaler.Containers = autoscaler.Replicas, []rack.Container{container}
	return autoscaler
}

// scales reports whether the autoscaler's flags take in the group. EKS tags every group for discovery.
func scales(autoscaler rack.Workload, group rack.NodeGroup) bool {
	container := autoscaler.Container(rack.AutoscalerName)
	words := slices.Concat(container.Command, container.Args)
	if group.Status == "" { // it is new, and still has the Auto Scaling groups of its model
		group.AutoScalingGroups = nil
	}
	return len(withoutGroups(words, group.AutoScalingGroups)) < len(words)
}
