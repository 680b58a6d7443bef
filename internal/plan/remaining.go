package plan

import (
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan/fit"
	"github.com/rackd/rackd/internal/rack"
)

// remaining is the cluster as the steps before the drain will leave it.
func (p *planner) remaining(waves [][]k8s.Node) fit.Input {
	return p.remainingAfter(p.stepsBeforeDrain(), waves)
}

func (p *planner) remainingAfter(earlier []step, waves [][]k8s.Node) fit.Input {
	after := newProjection(p.Rack, p.cluster)
	for _, step := range earlier {
		after.prepare(step)
	}
	in := fit.Input{Cluster: after.cluster, Waves: waves, Trimmed: steps.NodeNames(p.trim.Chosen)}
	in.Cluster.Pods = p.cluster.Pods // not the copy, since fit knows the evicted pods by their addresses
	in.Cluster.Objects = slices.DeleteFunc(in.Cluster.Objects, func(object rack.Object) bool {
		return object.Kind == rack.KindNodePool && slices.Contains(p.drainedPools, object.Name)
	})
	in.Growth = p.growth(in.Cluster, earlier)
	if controller := in.Cluster.Controller; controller == nil || controller.Available == 0 {
		in.PoolDoubt = "it needs a pool, and rackd sees no running Karpenter controller"
	}
	return in
}

func (p *planner) stepsBeforeDrain() []step {
	all := p.stepsInOrder()
	return all[:max(0, slices.IndexFunc(all, func(s step) bool { return isKind[steps.DrainNodes](s) || isKind[steps.TrimGroups](s) }))]
}

// prepare carries out a step that comes before a drain. It starts no nodes: fit models those, with their doubts.
func (p *projection) prepare(step step) {
	switch spec := step.spec.(type) {
	case *steps.CreateGroup:
		group := spec.Group
		group.AutoScalingGroups = []string{steps.PendingScalingGroup(group.Name)}
		p.cluster.Groups = append(p.cluster.Groups, group)
	case *steps.UpdateGroup:
		p.updateGroup(step.Target, spec.Want)
	case *steps.FreeNodes:
		for i, node := range p.cluster.Nodes {
			p.cluster.Nodes[i] = node.Freed()
		}
	case *steps.ApplyObject:
		p.putObject(spec.Object)
		// The apply goes on only once a class is Ready, and its pools follow it.
		for _, pool := range p.cluster.Objects {
			if spec.Object.Kind == rack.KindNodeClass && pool.ClassName() == spec.Object.Name {
				p.putObject(pool)
			}
		}
	default:
		p.do(step)
	}
}

// growth lists the nodes that the groups which remain will start, or can start.
func (p *planner) growth(cluster rack.Cluster, earlier []step) (all []fit.Growth) {
	live, models, awaited := map[string]rack.NodeGroup{}, map[string]string{}, map[string]bool{}
	for _, group := range p.cluster.Groups {
		live[group.Name], models[group.Name] = group, group.Name
	}
	for step, made := range ofKind[steps.CreateGroup](earlier) {
		models[step.Target], awaited[step.Target] = made.Replaces, true
	}
	for step, update := range ofKind[steps.UpdateGroup](earlier) {
		awaited[step.Target] = awaited[step.Target] || update.Nodes > 0
	}
	running := map[string]int{}
	for _, node := range cluster.Nodes {
		if !node.Deleting {
			running[node.Group()]++
		}
	}
	autoscalers := autoscalersOf(cluster)
	for _, group := range Groups(p.takingOver(), cluster) {
		if slices.Contains(p.drained, group.Name) || group.Status == rack.GroupDeleting || group.Status == rack.GroupCreateFailed {
			continue
		}
		if trimmed, ok := p.trimmed(group.Name); ok { // its other launches are called off
			group.Sizes.Desired = trimmed.Target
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
