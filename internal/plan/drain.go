package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func (p *planner) drainOf(groups []string, pool string) *rack.Drain {
	return &rack.Drain{Groups: groups, Pool: pool, Percent: params.MaxUnavailablePercent.Of(p.After.Values)}
}

// planGroupDrain empties all the retiring groups in one step, whose waves take nodes from each.
func (p *planner) planGroupDrain() {
	if len(p.drained) > 0 {
		p.addDrain(stageDrainGroups, p.drainOf(p.drained, ""), strings.Join(p.drained, ","), rack.Count(len(p.drained), "node group"))
	}
}

func (p *planner) addDrain(when stage, drain *rack.Drain, target, what string) {
	nodes, sizes := map[string]bool{}, map[string]int{}
	for _, node := range p.cluster.Nodes {
		if drain.Holds(node) {
			nodes[node.Name] = true
			sizes[node.Group()]++
		}
	}
	waves := 0
	for _, size := range sizes {
		each := drain.WaveSize(size)
		waves = max(waves, (size+each-1)/each)
	}
	p.plan.Waves += waves
	p.add(when, rack.Step{
		Kind: rack.StepDrain, Target: target, Drain: drain, Progress: &rack.Progress{Want: len(nodes)},
		Summary: fmt.Sprintf("cordon and drain %s of %s in %s", rack.Count(len(nodes), "node"), what, rack.Count(waves, "wave")),
	})
	p.checkPods(nodes, what)
}

// checkPods looks for what a drain of the nodes would lose, or could not move.
func (p *planner) checkPods(nodes map[string]bool, what string) {
	var bare, scratch, held []string
	for _, pod := range p.cluster.Pods {
		if !nodes[pod.Node] || !pod.Evictable() || pod.Deleting {
			continue
		}
		if pod.Owner == (rack.Owner{}) {
			bare = append(bare, pod.ID())
		}
		if pod.EmptyDir {
			scratch = append(scratch, pod.ID())
		}
		for _, budget := range p.cluster.DisruptionBudgets {
			name := budget.Namespace + "/" + budget.Name
			if budget.Allowed == 0 && budget.Covers(pod.Namespace, pod.Labels) && !slices.Contains(held, name) {
				held = append(held, name)
			}
		}
	}
	if len(bare) > 0 {
		p.block(rack.Finding{
			Code:    "unmanaged_pod",
			Message: fmt.Sprintf("draining %s would lose pods that have no controller: %s", what, some(bare)),
			Remedy:  "let them finish, or delete them",
		})
	}
	if len(scratch) > 0 {
		p.warn(rack.Finding{Code: "empty_dir", Message: fmt.Sprintf("draining %s loses the emptyDir data of %s", what, some(scratch))})
	}
	if len(held) > 0 {
		p.warn(rack.Finding{
			Code:    "drain_held",
			Message: fmt.Sprintf("draining %s will wait on a PodDisruptionBudget that allows no eviction now: %s", what, some(held)),
			Remedy:  "add replicas or loosen the budget before the apply's deadline",
		})
	}
}
