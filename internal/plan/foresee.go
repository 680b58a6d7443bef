package plan

import (
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/rack"
)

// reviewObjects adds what Karpenter will make of the new objects, where the change is the cause.
func (p *planner) reviewObjects(was, is []rack.Object) {
	if len(is) == 0 {
		return
	}
	before := foresight.Input{Values: p.Rack.Values, Objects: was, Cluster: p.cluster, Scope: p.scope, Zones: Zones(p.Rack, p.cluster)}
	after := before
	after.Values, after.Objects = p.After.Values, is
	warnings, blockers := foresight.Review(before, after)
	p.plan.Warnings = append(p.plan.Warnings, warnings...)
	for _, blocker := range blockers {
		p.block(blocker)
	}

	movesBudgets := slices.ContainsFunc(p.steps, func(step step) bool {
		return step.object() != nil && slices.ContainsFunc(step.Diff, func(field rack.FieldDiff) bool { return strings.Contains(field.Path, "disruption") })
	})
	if p.Preview && movesBudgets {
		nodes := map[string]int{}
		for _, node := range p.cluster.Nodes {
			nodes[node.Pool()]++
		}
		p.plan.Disruption = new(foresight.WeekOfBudgets(p.keepUnmanaged(p.After, is), nodes, p.cluster.Time.UTC()))
	}
}
