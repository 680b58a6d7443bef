package plan

import (
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
)

// finishWave ends the wave that a step's drain is in, if any: the pods that it has evicted are replaced
// by Ready ones, and their budgets allow an eviction again.
func (p *projection) finishWave(step step) {
	for _, moving := range steps.StateOf[steps.Draining](step.Step).Drain.Moving {
		if p.readyPods(moving) >= moving.Ready {
			continue
		}
		stayPending := moving.Unscheduled
		for i, pod := range p.cluster.Pods {
			if !moving.Owns(pod) || pod.Deleting || pod.Finished {
				continue
			}
			if pod.Node == "" && stayPending > 0 {
				stayPending--
				continue
			}
			if p.cluster.Pods[i].Ready = true; pod.Node == "" {
				p.displaced[pod.ID()] = k8s.Node{}
			}
			for j, budget := range p.cluster.DisruptionBudgets {
				if budget.Covers(pod.Namespace, pod.Labels) {
					p.cluster.DisruptionBudgets[j].Allowed = max(budget.Allowed, 1)
				}
			}
		}
		if moving.Namespace == k8s.SystemNamespace && moving.Owner.Name == k8s.ControllerName {
			p.controllerRuns()
		}
	}
}

func (p *projection) readyPods(workload steps.Moving) (ready int) {
	for _, pod := range p.cluster.Pods {
		if workload.Owns(pod) && pod.Ready && !pod.Deleting {
			ready++
		}
	}
	return ready
}

// removeNodes takes a drain's nodes away. Their pods go with them, except those that a controller replaces.
func (p *projection) removeNodes(drain steps.Drain) {
	gone := map[string]k8s.Node{}
	p.cluster.Nodes = slices.DeleteFunc(p.cluster.Nodes, func(node k8s.Node) bool {
		if drain.Holds(node) {
			gone[node.Name] = node
		}
		return drain.Holds(node)
	})
	kept := p.cluster.Pods[:0]
	for _, pod := range p.cluster.Pods {
		if from, evicted := gone[pod.Node]; evicted {
			if !pod.Evictable() || pod.Deleting || pod.Owner == (k8s.Owner{}) {
				continue
			}
			p.displaced[pod.ID()] = from
			pod.Node = ""
		}
		kept = append(kept, pod)
	}
	p.cluster.Pods = kept
}
