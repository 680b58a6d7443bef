package plan

import (
	"slices"

	"github.com/rackd/rackd/internal/rack"
)

// settle ends the wave that a drain is in: the pods that it has evicted are replaced by Ready ones,
// and their budgets allow an eviction again.
func (p *projection) settle(step rack.Step) {
	for _, moving := range step.Drain.Moving {
		for i, pod := range p.cluster.Pods {
			if moving.Evicted == 0 || !moving.Owns(pod) || pod.Deleting {
				continue
			}
			p.cluster.Pods[i].Ready = pod.Ready || pod.Node != ""
			for j, budget := range p.cluster.DisruptionBudgets {
				if budget.Covers(pod.Namespace, pod.Labels) {
					p.cluster.DisruptionBudgets[j].Allowed = max(budget.Allowed, 1)
				}
			}
		}
		if moving.Namespace == rack.SystemNamespace && moving.Owner.Name == rack.ControllerName {
			p.controllerRuns()
		}
	}
}

// removeNodes takes a drain's nodes away, and moves their pods.
func (p *projection) removeNodes(drain rack.Drain, all []rack.Step) {
	gone := map[string]rack.Node{}
	p.cluster.Nodes = slices.DeleteFunc(p.cluster.Nodes, func(node rack.Node) bool {
		if drain.Holds(node) {
			gone[node.Name] = node
		}
		return drain.Holds(node)
	})
	p.cluster.Pods = slices.DeleteFunc(p.cluster.Pods, func(pod rack.Pod) bool {
		_, evicted := gone[pod.Node]
		return evicted && (!pod.Evictable() || pod.Deleting || pod.Owner == rack.Owner{})
	})
	for i, pod := range p.cluster.Pods {
		if from, evicted := gone[pod.Node]; evicted {
			p.cluster.Pods[i].Node = ""
			for _, node := range p.cluster.Nodes {
				if node.Usable() && (p.cluster.Pods[i].Node == "" || node.Group() == counterpart(from.Group(), all)) {
					p.cluster.Pods[i].Node = node.Name
				}
			}
		}
	}
}

// counterpart is the group that takes over from this one, forwards or in a rollback, if the steps have one.
func counterpart(group string, steps []rack.Step) string {
	for _, step := range steps {
		switch made := step.NewGroup; {
		case made == nil || group == "":
		case made.Replaces == group:
			return made.Group.Name
		case made.Group.Name == group:
			return made.Replaces
		}
	}
	return ""
}
