package plan

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan/fit"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// additionalArchitectureRisks finds the additional groups whose instance type changes to another architecture.
func additionalArchitectureRisks(before, after nodegroup.Specs) (found []rack.Risk) {
	for _, spec := range after {
		old := before.Find(spec.Key)
		if was, is := old.InstanceType(), spec.InstanceType(); spec.Key.Additional() && old.Exists() && params.Arch(was) != params.Arch(is) {
			found = append(found, rack.Risk{
				Code: "architecture_change", Resource: groupResource(spec.Key.String()),
				Message: fmt.Sprintf("changes the architecture of node group %s from %s (%s) to %s (%s)", spec.Key, params.Arch(was), was, params.Arch(is), is),
			})
		}
	}
	return found
}

// riskRelabelling asks to confirm new labels or taints that leave an additional group's pods no node to start on.
// They keep running, so the harm would only show at their next restart.
func (p *planner) riskRelabelling() {
	for step, update := range ofKind[steps.UpdateGroup](p.steps) {
		group := p.group(step.Target)
		call := group.Toward(update.Want)
		if group.Kind != rack.RoleAdditional || len(call.SetLabels)+len(call.SetTaints) == 0 {
			continue
		}
		if stranded := p.strandedBy(group, update.Want); len(stranded) > 0 {
			p.groupRisks = append(p.groupRisks, rack.Risk{
				Code: "relabels_group", Resource: groupResource(group.Name),
				Message: "changes the label or taint of node group " + group.Name + ", after which these pods could not start again on any node: " + wording.Some(stranded),
			})
		}
	}
}

// strandedBy lists the group's pods that no node would take after the plan's steps, among which is that update.
func (p *planner) strandedBy(group rack.GroupView, goal rack.GroupUpdate) (pods []string) {
	nodes := p.nodesOfGroup(group.Name)
	running := p.evictedFrom(nodes)
	if len(running) == 0 {
		return nil
	}
	in := p.remainingAfter(slices.DeleteFunc(p.stepsInOrder(), func(s step) bool { return s.Stage > int(stageAutoscalerFlags) }), [][]k8s.Node{nodes})
	updated := group
	updated.NodeGroup = group.Updated(goal)
	in.Growth = append(in.Growth, fit.Growth{Group: updated, Model: group.NodeGroup, Nodes: len(nodes)})
	for _, verdict := range fit.Judge(in, running) {
		for _, pod := range verdict.Pods {
			if verdict.Outcome == fit.Pinned {
				pods = append(pods, pod.ID())
			}
		}
	}
	return pods
}
