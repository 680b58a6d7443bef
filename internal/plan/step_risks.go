package plan

import (
	"slices"

	"github.com/rackd/rackd/internal/rack"
)

// reconcileRisks are the reasons to confirm a reconcile, which only its steps can tell.
func (p *planner) reconcileRisks() (found []rack.Risk) {
	var replaced []string
	for _, step := range p.plan.Steps {
		if step.NewGroup != nil && step.NewGroup.Replaces != "" {
			replaced = append(replaced, step.NewGroup.Replaces)
		}
		if step.Kind == rack.StepDeleteObject && step.Object.Object.Kind == rack.KindNodePool {
			found = append(found, poolRemoval(step.Object.Object.Name))
		}
	}
	for _, name := range p.drained {
		switch {
		case slices.Contains(replaced, name):
			found = append(found, rack.Risk{Code: "replaces_nodes", Resource: groupResource(name), Message: "replaces node group " + name + " and its nodes"})
		case !slices.Contains(p.Rack.Retiring, name): // an accepted apply already decided on those
			found = append(found, groupRemoval(name, "node group "+name))
		}
	}
	return found
}
