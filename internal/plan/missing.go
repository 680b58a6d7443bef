package plan

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/rack"
)

// modelFor is what a missing group starts from: a copy of a system group or, if there is none, the rack's node role.
// A system group belongs in its recorded subnets, a build group beside its model, and an additional group in every zone.
func (p *planner) modelFor(spec nodegroup.Spec, live layout) (m model, ok bool) {
	zones := SystemZones(p.Rack, p.cluster)
	if sibling, found := p.sibling(live); found {
		m = model{NodeGroup: spec.CopyOf(sibling.NodeGroup), zone: sibling.Zone, source: sibling.Template}
	} else if p.Rack.NodeRoleARN != "" && len(zones) > 0 {
		m = model{NodeGroup: spec.FirstGroup(p.Rack.Cluster, p.Rack.NodeRoleARN), zone: zones[0].Zone}
		m.Subnets = zones[0].Subnets
	} else {
		return m, false
	}
	switch {
	case spec.Key.System():
		i := slices.IndexFunc(zones, func(zone rack.SystemZone) bool { return zone.Index == spec.Key.Index && len(zone.Subnets) > 0 })
		if i < 0 {
			return m, false
		}
		m.zone, m.Subnets = zones[i].Zone, zones[i].Subnets
	case spec.Key.Additional():
		m = p.additionalModel(spec, m, zones)
	}
	return m, true
}

// additionalModel spreads a model over the rack's zones, and takes from it what only suits the system nodes' image.
func (p *planner) additionalModel(spec nodegroup.Spec, m model, zones []rack.SystemZone) model {
	m.zone, m.Subnets = "", nil
	instance, _ := p.cluster.InstanceType(spec.InstanceType())
	offered := slices.DeleteFunc(slices.Clone(zones), func(zone rack.SystemZone) bool { return !offeredIn(instance, zone.Zone) })
	if len(offered) == 0 { // which blocks the plan
		offered = zones
	}
	for _, zone := range offered {
		m.Subnets = append(m.Subnets, zone.Subnets...)
	}
	slices.Sort(m.Subnets)
	m.Subnets = slices.Compact(m.Subnets)

	if m.Template != nil && (m.CustomImage() || spec.CustomImage() && m.Template.Device != "") {
		m.Template = new(*m.Template)
		m.Template.ImageID, m.Template.Device, m.Template.HasUserData = "", "", false
		m.Name, m.AMIType, m.source = "", nodegroup.DefaultAMIType, nil
	}
	// Build nodes may have a narrower role than the others.
	for _, group := range p.liveGroups() {
		if spec.Key.Build && group.AdditionalBuild {
			m.Role = group.Role
		}
	}
	return m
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

// awaitsFirstGroups reports whether missing groups are left to a reconcile. Until then any value can
// be corrected, such as an instance type that blocks that reconcile.
func (p *planner) awaitsFirstGroups(live layout) bool {
	_, found := p.sibling(live)
	return !found && p.Rack.NodeRoleARN != "" && !p.reconciling()
}

// createMissing plans a group that has no predecessor.
func (p *planner) createMissing(spec nodegroup.Spec, from model) {
	if spec.Key.System() {
		from = p.withSchedule(spec, from)
	}
	p.plan.NodesAdded += from.Sizes.Desired
	p.create(spec, nodegroup.All(), from, "")
}

// blockMissing refuses a change that needs a missing group, and cannot create it.
func (p *planner) blockMissing(spec nodegroup.Spec, live layout) {
	key := spec.Key
	finding := rack.Finding{Code: "group_missing", Resource: groupResource(key.String()), Remedy: "reconcile the rack to create it"}
	finding.Message = fmt.Sprintf("the cluster has no system node group with index %d", key.Index)
	byHand := fmt.Sprintf("create one in that zone's subnet, named %s-ZONE-%d followed by 16 hex digits", p.Rack.Cluster, key.Index)
	if nodegroup.Optional(key) {
		finding.Message = "the cluster has no " + key.String() + " node group"
		byHand = "create a system node group first, or set " + nodegroup.EnabledBy(key) + " to false"
	}
	if key.Additional() {
		byHand = "create a system node group first, or take the entry out of " + nodegroup.EnabledBy(key)
	}
	_, copies := p.sibling(live)
	switch _, ok := p.modelFor(spec, live); {
	case ok:
	case copies || p.Rack.NodeRoleARN != "":
		finding.Message, finding.Remedy = finding.Message+", and rackd has no record of its subnets", byHand
	default:
		finding.Message += ", and no system group that rackd could copy"
		finding.Remedy = byHand + "; or give the rack subnets and node_role_arn, and reconcile it"
	}
	p.block(finding)
}
