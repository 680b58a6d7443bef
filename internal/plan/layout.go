package plan

import (
	"slices"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/rack"
)

// Groups describes every node group of the cluster.
func Groups(r rack.Rack, cluster rack.Cluster) []rack.GroupView {
	views := make([]rack.GroupView, len(cluster.Groups))
	for i, group := range cluster.Groups {
		key, zone := nodegroup.ParseName(r, group.Name)
		view := rack.GroupView{NodeGroup: group, Kind: key.Role, AdditionalBuild: key.Build, Index: key.Index, Zone: zone, Retiring: slices.Contains(r.Retiring, group.Name)}
		for _, node := range cluster.Nodes {
			if node.Group() != group.Name {
				continue
			}
			view.Nodes++
			if node.Usable() {
				view.Ready++
			}
			if view.Zone == "" && (!key.Additional() || len(group.Subnets) == 1) {
				view.Zone = node.Labels["topology.kubernetes.io/zone"]
			}
		}
		views[i] = view
	}
	return views
}

// Zones lists the zones of the rack's system groups, or those that are recorded for them if there is none.
func Zones(r rack.Rack, cluster rack.Cluster) []string {
	var zones []string
	for _, group := range Groups(r, cluster) {
		if group.Kind == rack.RoleSystem {
			zones = append(zones, group.Zone)
		}
	}
	if len(zones) == 0 {
		for _, recorded := range r.SystemZones {
			zones = append(zones, recorded.Zone)
		}
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

// SystemZones is the rack's record of where its system groups are, brought up to date with those
// that the cluster has now. A missing group keeps its entry.
func SystemZones(r rack.Rack, cluster rack.Cluster) []rack.SystemZone {
	live := layoutOf(r, cluster)
	var zones []rack.SystemZone
	for _, spec := range nodegroup.Render(r.Settings) {
		key := spec.Key
		if !key.System() {
			continue
		}
		if group, found := live.byKey[key]; found {
			zones = append(zones, rack.SystemZone{Index: key.Index, Zone: group.Zone, Subnets: group.Subnets})
		} else if i := slices.IndexFunc(r.SystemZones, func(known rack.SystemZone) bool { return known.Index == key.Index }); i >= 0 {
			zones = append(zones, r.SystemZones[i])
		}
	}
	return zones
}

// layout says which live group is in use for each key.
type layout struct {
	byKey map[nodegroup.Key]rack.GroupView
	// spare are the rack's groups that are not in use: half-removed ones, and duplicates.
	spare []rack.GroupView
}

// layoutOf chooses the best live group for each key. A retiring group is a candidate too, as long as
// the settings ask for a group with its key: its successor may be gone, or broken.
func layoutOf(r rack.Rack, cluster rack.Cluster) layout {
	l, specs := layout{byKey: map[nodegroup.Key]rack.GroupView{}}, nodegroup.Render(r.Settings)
	for _, group := range Groups(r, cluster) {
		if group.Kind == rack.RoleOther {
			continue
		}
		key := nodegroup.KeyOf(group)
		want := specs.Find(key)
		if group.Status == rack.GroupDeleting || !want.Exists() && (group.Retiring || !nodegroup.Optional(key)) {
			l.spare = append(l.spare, group)
			continue
		}
		other, taken := l.byKey[key]
		if taken {
			if slices.Compare(rank(other, want, cluster.Nodes), rank(group, want, cluster.Nodes)) >= 0 {
				group, other = other, group
			}
			l.spare = append(l.spare, other)
		}
		l.byKey[key] = group
	}
	return l
}

// rank orders the groups that share a key, by its first element and then by the next. Whether
// a group works counts for more than what an earlier apply meant to do with it. Cordons and drain
// taints do not count, since that apply may have left them on either group.
func rank(group rack.GroupView, want nodegroup.Spec, nodes []k8s.Node) []int {
	ready := 0
	for _, node := range nodes {
		if node.Group() == group.Name && node.Ready && !node.Deleting {
			ready++
		}
	}
	point := func(earned bool) int {
		if earned {
			return 1
		}
		return 0
	}
	// A group that is meant to be empty works only if the spec has no minimum.
	needed := max(min(want.Sizes.Min, group.Sizes.Desired), point(want.Sizes.Min > 0 || group.Sizes.Desired > 0))
	works := !unusable(group) && ready >= needed
	return []int{
		point(works), point(works || ready > 0), point(!unusable(group)),
		point(!group.Retiring), point(want.Matches(group.NodeGroup, nodegroup.All())), ready,
	}
}

// takingOver is the rack before the change, but for the lists of additional groups that the change begins to manage.
func (in Input) takingOver() rack.Rack {
	r := in.Rack
	for _, list := range nodegroup.Lists {
		if !r.Manages(list.Name) && in.After.Manages(list.Name) {
			r.Settings = r.Managing(list.Name)
		}
	}
	return r
}

// liveGroups describes every node group of the cluster, with the role that it has for the plan.
func (p *planner) liveGroups() []rack.GroupView { return Groups(p.takingOver(), p.cluster) }

// layout is the groups as the plan's steps will find them.
func (p *planner) layout() layout {
	cluster := p.cluster
	cluster.Nodes = p.nodesAtStart()
	return layoutOf(p.takingOver(), cluster)
}

// nodesAtStart are the nodes as the group steps will find them: a reconcile first frees those that a drain has marked.
func (p *planner) nodesAtStart() []k8s.Node {
	if !p.reconciling() {
		return p.cluster.Nodes
	}
	nodes := make([]k8s.Node, len(p.cluster.Nodes))
	for i, node := range p.cluster.Nodes {
		nodes[i] = node.Freed()
	}
	return nodes
}

func groupResource(name string) string { return "nodegroup/" + name }
