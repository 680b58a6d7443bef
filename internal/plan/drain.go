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

// undoDrainOf is the drain that a rollback needs for a new group or pool.
func (p *planner) undoDrainOf(groups []string, pool string) *rack.Drain {
	drain := p.drainOf(groups, pool)
	for _, pod := range p.cluster.Pods {
		workload := rack.Moving{Namespace: pod.Namespace, Owner: pod.Owner}
		if pod.Node == "" && pod.Evictable() && !slices.Contains(drain.Homeless, workload) {
			drain.Homeless = append(drain.Homeless, workload)
		}
	}
	return drain
}

// planGroupDrain empties all the retiring groups in one step, whose waves take nodes from each.
func (p *planner) planGroupDrain() {
	if len(p.drained) > 0 {
		p.addDrain(stageDrainGroups, p.drainOf(p.drained, ""), strings.Join(p.drained, ","), rack.Count(len(p.drained), "node group"))
	}
}

func (p *planner) addDrain(when stage, drain *rack.Drain, target, what string) {
	nodes, sizes := 0, map[string]int{}
	for _, node := range p.cluster.Nodes {
		if drain.Holds(node) {
			nodes++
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
		Kind: rack.StepDrain, Target: target, Drain: drain, Progress: &rack.Progress{Want: nodes},
		Summary: fmt.Sprintf("cordon and drain %s of %s in %s", rack.Count(nodes, "node"), what, rack.Count(waves, "wave")),
	})
}
