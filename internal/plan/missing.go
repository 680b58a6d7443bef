package plan

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// modelFor is what the group of an empty slot is copied from: a system group, placed where the new
// one belongs. A system group belongs in its recorded subnets, and the build group beside its model.
func (p *planner) modelFor(at slot, live layout) (model rack.GroupView, ok bool) {
	if model, ok = p.sibling(live); !ok || at == buildSlot {
		return model, ok
	}
	i := slices.IndexFunc(p.Rack.SystemZones, func(zone rack.SystemZone) bool { return zone.Index == at.index && len(zone.Subnets) > 0 })
	if i < 0 {
		return model, false
	}
	model.Zone, model.Subnets = p.Rack.SystemZones[i].Zone, p.Rack.SystemZones[i].Subnets
	return model, true
}

// sibling is the first system group that can launch nodes, or else the first that there is.
func (p *planner) sibling(live layout) (first rack.GroupView, found bool) {
	for _, at := range slots(p.After.Values) {
		group, filled := live.inSlot[at]
		switch {
		case !filled || at == buildSlot:
		case !unusable(group) && !slices.ContainsFunc(group.Issues, stopsLaunches):
			return group, true
		case !found:
			first, found = group, true
		}
	}
	return first, found
}

// createMissing plans the group of an empty slot, with that slot's own shape.
func (p *planner) createMissing(at slot, model rack.GroupView, is shape) {
	goal := rack.GroupUpdate{Pace: &is.pace}
	label, taint := at.marks()
	if is.labelled {
		goal.SetLabels = map[string]string{label: "true"}
	}
	if is.tainted {
		goal.SetTaints = []k8s.Taint{taint}
	}
	if at == buildSlot {
		goal.RemoveLabels = []string{systemLabel}
	}
	if at == buildSlot || !is.tainted {
		goal.RemoveTaints = []k8s.Taint{systemTaint}
	}
	group := model.Updated(goal)
	group.Sizes = is.startingSizes()
	p.plan.NodesAdded += is.min
	p.create(at, model.Zone, group, is.machine, "")
}

// blockMissing refuses a change that needs the group of an empty slot, and cannot create it.
func (p *planner) blockMissing(at slot, live layout) {
	finding := rack.Finding{Code: "group_missing", Resource: groupResource(at.String()), Remedy: "reconcile the rack to create it"}
	finding.Message = fmt.Sprintf("the cluster has no system node group with index %d", at.index)
	byHand := fmt.Sprintf("create one in that zone's subnet, named %s-ZONE-%d followed by 16 hex digits", p.Rack.Cluster, at.index)
	if at == buildSlot {
		finding.Message = "the cluster has no build node group"
		byHand = "create a system node group first, or set " + params.BuildEnabled.Name + " to false"
	}
	if _, found := p.sibling(live); !found {
		finding.Message, finding.Remedy = finding.Message+", and no system group that rackd could copy", byHand
	} else if _, ok := p.modelFor(at, live); !ok {
		finding.Message, finding.Remedy = finding.Message+", and rackd has no record of its subnets", byHand
	}
	p.block(finding)
}
