package plan

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/rack"
)

// modelFor is what a missing group is copied from: a system group, placed where the new
// one belongs. A system group belongs in its recorded subnets, and any other group beside its model.
func (p *planner) modelFor(key nodegroup.Key, live layout) (model rack.GroupView, ok bool) {
	if model, ok = p.sibling(live); !ok || !key.System() {
		return model, ok
	}
	i := slices.IndexFunc(p.Rack.SystemZones, func(zone rack.SystemZone) bool { return zone.Index == key.Index && len(zone.Subnets) > 0 })
	if i < 0 {
		return model, false
	}
	model.Zone, model.Subnets = p.Rack.SystemZones[i].Zone, p.Rack.SystemZones[i].Subnets
	return model, true
}

// sibling is the first system group that can launch nodes, or else the first that there is.
func (p *planner) sibling(live layout) (first rack.GroupView, found bool) {
	for _, change := range p.groups {
		group, exists := live.byKey[change.Key]
		switch {
		case !exists || !change.Key.System():
		case !unusable(group) && !slices.ContainsFunc(group.Issues, stopsLaunches):
			return group, true
		case !found:
			first, found = group, true
		}
	}
	return first, found
}

// createMissing plans a group that has no predecessor.
func (p *planner) createMissing(spec nodegroup.Spec, model rack.GroupView) {
	p.plan.NodesAdded += spec.Sizes.Min
	p.create(spec, nodegroup.All(), model.Zone, spec.CopyOf(model.NodeGroup), "")
}

// blockMissing refuses a change that needs a missing group, and cannot create it.
func (p *planner) blockMissing(key nodegroup.Key, live layout) {
	finding := rack.Finding{Code: "group_missing", Resource: groupResource(key.String()), Remedy: "reconcile the rack to create it"}
	finding.Message = fmt.Sprintf("the cluster has no system node group with index %d", key.Index)
	byHand := fmt.Sprintf("create one in that zone's subnet, named %s-ZONE-%d followed by 16 hex digits", p.Rack.Cluster, key.Index)
	if nodegroup.Optional(key) {
		finding.Message = "the cluster has no " + key.String() + " node group"
		byHand = "create a system node group first, or set " + nodegroup.EnabledBy(key) + " to false"
	}
	if _, found := p.sibling(live); !found {
		finding.Message, finding.Remedy = finding.Message+", and no system group that rackd could copy", byHand
	} else if _, ok := p.modelFor(key, live); !ok {
		finding.Message, finding.Remedy = finding.Message+", and rackd has no record of its subnets", byHand
	}
	p.block(finding)
}
