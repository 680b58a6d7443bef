package plan

import (
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/rack"
)

// addStepRisks adds the reasons to confirm that only the steps show: what the plan replaces or
// removes because the cluster has drifted, and not because a value changes.
func (p *planner) addStepRisks() {
	var found []rack.Risk
	for _, deletion := range ofKind[steps.DeleteObject](p.steps) {
		if deletion.Object.Kind == rack.KindNodePool && (p.reconciling() || len(p.restated()) > 0) {
			found = append(found, poolRemoval(deletion.Object.Name))
		}
	}
	// The change of values may have given the same reason.
	p.plan.Risks = append(p.plan.Risks, Unconfirmed(p.plan.Risks, slices.Concat(found, p.groupRisks))...)
}

// riskReplacing asks to confirm a replacement that no change of values calls for.
func (p *planner) riskReplacing(group rack.GroupView) {
	p.groupRisks = append(p.groupRisks, groupReplacement(group.Name))
}

func groupReplacement(name string) rack.Risk {
	return rack.Risk{Code: "replaces_nodes", Resource: groupResource(name), Message: "replaces node group " + name + " and its nodes"}
}

// riskRemoving asks to confirm a removal that no change of values calls for.
func (p *planner) riskRemoving(group rack.GroupView) {
	if !group.Retiring { // an accepted apply already decided on those
		p.groupRisks = append(p.groupRisks, groupRemoval(group.Name, "node group "+group.Name))
	}
}
