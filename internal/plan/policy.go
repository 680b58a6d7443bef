package plan

import (
	"fmt"
	"math"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// largeMonthlyRise is the rise in cost, in US dollars a month, beyond which every plan warns.
const largeMonthlyRise = 1000

// largeRise is the code of that warning.
const largeRise = "large_cost_increase"

// judgeCost warns of a large rise in cost, and adds the risk that the rack's policy sees in one.
func (p *planner) judgeCost() {
	rise, unpriced := foresight.MonthlyRise(p.nodeDelta)
	if rise > largeMonthlyRise {
		p.warn(rack.Finding{Code: largeRise, Message: fmt.Sprintf("this change adds about %s a month, at on-demand prices", wording.Dollars(rise))})
	}
	limit := p.Rack.Policy.MaxMonthlyIncrease
	if limit == nil {
		return
	}
	for _, name := range unpriced {
		p.plan.Risks = append(p.plan.Risks, rack.Risk{
			Code: "cost_unknown", Resource: "instance-type/" + name,
			Message: fmt.Sprintf("starts nodes of type %s, which has no known price, where max_monthly_increase is %s", name, wording.Dollars(*limit)),
		})
	}
	if rise > *limit {
		// The size follows from the values alone, so that one more running node does not void a confirmation.
		from, to := costAtMinimums(p.Rack.Settings), costAtMinimums(p.After)
		p.plan.Risks = append(p.plan.Risks, rack.Risk{
			Code: "cost_increase", From: from, To: max(from, to),
			Message: fmt.Sprintf("adds about %s a month, where max_monthly_increase is %s", wording.Dollars(rise), wording.Dollars(*limit)),
		})
	}
}

// costAtMinimums is what the node groups cost a month, in whole dollars, with no node above their minimums.
func costAtMinimums(settings rack.Settings) int {
	nodes := map[string]int{}
	for _, spec := range nodegroup.Render(settings) {
		nodes[spec.InstanceType()] += spec.Sizes.Min
	}
	cost, _ := foresight.MonthlyRise(nodes)
	return int(math.Round(cost))
}

// judgeReplacements asks to confirm each replacement of nodes, if the rack's policy does. A roll always asks.
func (p *planner) judgeReplacements() {
	if !p.Rack.Policy.ConfirmReplacement {
		return
	}
	var found []rack.Risk
	for _, made := range ofKind[steps.CreateGroup](p.steps) {
		if made.Replaces != "" {
			found = append(found, groupReplacement(made.Replaces))
		}
	}
	for _, pool := range p.rolledPools {
		found = append(found, rack.Risk{
			Code: "replaces_nodes", Resource: rack.Object{Kind: rack.KindNodePool, Name: pool}.ID(), Message: "has Karpenter replace the nodes of pool " + pool,
		})
	}
	p.plan.Risks = slices.Concat(p.plan.Risks, Unconfirmed(p.plan.Risks, found))
}
