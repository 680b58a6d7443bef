package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func (p *planner) drainOf(groups, pools []string) *rack.Drain {
	return &rack.Drain{Groups: groups, Pools: pools, Percent: params.MaxUnavailablePercent.Of(p.After.Values)}
}

// undoDrainOf is the drain that a rollback needs for a new group or pool.
func (p *planner) undoDrainOf(groups, pools []string) *rack.Drain {
	drain := p.drainOf(groups, pools)
	for _, pod := range p.cluster.Pods {
		workload := rack.Moving{Namespace: pod.Namespace, Owner: pod.Owner}
		if pod.Node == "" && pod.Evictable() && !slices.Contains(drain.Homeless, workload) {
			drain.Homeless = append(drain.Homeless, workload)
		}
	}
	return drain
}

// drain is the emptying of all that the plan removes.
func (p *planner) drain() *rack.Drain { return p.drainOf(p.drained, p.drainedPools) }

// planDrain empties the retiring groups and pools in one step, so that no two waves run at once and
// no pod moves to a node that is to go.
func (p *planner) planDrain() {
	p.planFreeing()
	var targets, what []string
	when := stageDrainGroups
	if len(p.drained) > 0 {
		targets, what = slices.Clone(p.drained), []string{rack.Count(len(p.drained), "node group")}
	}
	for _, pool := range p.drainedPools {
		when, targets, what = stageDrainPools, append(targets, rack.Object{Kind: rack.KindNodePool, Name: pool}.ID()), append(what, "pool "+pool)
	}
	if len(targets) == 0 {
		return
	}
	drain := p.drain()
	waves := drain.Waves(p.cluster.Nodes)
	nodes := len(slices.Concat(waves...))
	p.plan.Waves = len(waves)
	p.add(when, rack.Step{
		Kind: rack.StepDrain, Target: strings.Join(targets, ","), Drain: drain, Progress: &rack.Progress{Want: nodes},
		Summary: fmt.Sprintf("cordon and drain %s of %s in %s", rack.Count(nodes, "node"), strings.Join(what, " and "), rack.Count(len(waves), "wave")),
	})
}

// planFreeing frees the nodes that an earlier apply left cordoned.
func (p *planner) planFreeing() {
	live := layoutOf(p.Rack, p.cluster)
	if !p.reconciling() || len(p.Rack.Retiring) == 0 {
		return
	}
	// The apply that left those groups may also have left the ones that stay cordoned.
	var cordoned rack.Drain
	for _, group := range live.inSlot {
		if !slices.Contains(p.drained, group.Name) {
			cordoned.Groups = append(cordoned.Groups, group.Name)
		}
	}
	slices.Sort(cordoned.Groups)
	for _, node := range p.cluster.Nodes {
		if node.Cordoned && cordoned.Holds(node) {
			cordoned.Cordoned = append(cordoned.Cordoned, node.Name)
		}
	}
	if len(cordoned.Cordoned) > 0 {
		p.add(stageUncordon, rack.Step{
			Kind: rack.StepUncordon, Target: strings.Join(cordoned.Groups, ","), Drain: &cordoned,
			Summary: "uncordon " + some(cordoned.Cordoned),
		})
	}
}
