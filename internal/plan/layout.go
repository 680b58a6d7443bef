package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// groupName matches what follows "CLUSTER-" in the name of a system or build group.
var groupName = regexp.MustCompile(`^(build-)?(.+)([a-z])-(\d)[0-9a-f]{16}$`)

// Groups describes every node group of the cluster.
func Groups(r rack.Rack, cluster rack.Cluster) []rack.GroupView {
	views := make([]rack.GroupView, len(cluster.Groups))
	for i, group := range cluster.Groups {
		view := rack.GroupView{NodeGroup: group, Kind: rack.RoleOther, Retiring: slices.Contains(r.Retiring, group.Name)}
		rest, ours := strings.CutPrefix(group.Name, r.Cluster+"-")
		if parts := groupName.FindStringSubmatch(rest); ours && parts != nil && parts[2] == r.Region {
			view.Kind, view.Zone, view.Index = rack.RoleSystem, parts[2]+parts[3], int(parts[4][0]-'0')
			if parts[1] != "" {
				view.Kind = rack.RoleBuild
			}
		}
		for _, node := range cluster.Nodes {
			if node.Group() != group.Name {
				continue
			}
			view.Nodes++
			if node.Usable() {
				view.Ready++
			}
			if view.Zone == "" {
				view.Zone = node.Labels["topology.kubernetes.io/zone"]
			}
		}
		views[i] = view
	}
	return views
}

// Zones lists the zones of the rack's system groups.
func Zones(r rack.Rack, cluster rack.Cluster) []string {
	var zones []string
	for _, group := range Groups(r, cluster) {
		if group.Kind == rack.RoleSystem {
			zones = append(zones, group.Zone)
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
	for _, at := range slots(r.Values) {
		if at.role != rack.RoleSystem {
			continue
		}
		if group, found := live.inSlot[at]; found {
			zones = append(zones, rack.SystemZone{Index: at.index, Zone: group.Zone, Subnets: group.Subnets})
		} else if i := slices.IndexFunc(r.SystemZones, func(known rack.SystemZone) bool { return known.Index == at.index }); i >= 0 {
			zones = append(zones, r.SystemZones[i])
		}
	}
	return zones
}

// layout is which live group fills which slot.
type layout struct {
	inSlot map[slot]rack.GroupView
	// spare are the system and build groups that fill none: half-removed ones, and doubles.
	spare []rack.GroupView
}

// layoutOf gives each slot the best of the groups that claim it. A retiring group is a claimant too,
// as long as the rack wants its slot filled: its successor may be gone, or broken.
func layoutOf(r rack.Rack, cluster rack.Cluster) layout {
	l := layout{inSlot: map[slot]rack.GroupView{}}
	for _, group := range Groups(r, cluster) {
		if group.Kind == rack.RoleOther {
			continue
		}
		at := slot{group.Kind, group.Index}
		want := shapeOf(r.Settings, at)
		if group.Retiring && !want.exists() || group.Status == rack.GroupDeleting || !slices.Contains(slots(r.Values), at) {
			l.spare = append(l.spare, group)
			continue
		}
		rival, taken := l.inSlot[at]
		if taken {
			if slices.Compare(fitness(rival, want, cluster.Nodes), fitness(group, want, cluster.Nodes)) >= 0 {
				group, rival = rival, group
			}
			l.spare = append(l.spare, rival)
		}
		l.inSlot[at] = group
	}
	return l
}

// fitness ranks the groups that claim one slot, by its first element and then by the next. Whether
// a group works counts for more than what an earlier apply meant to do with it. Cordons and drain
// taints do not count, since that apply may have left them on either group.
func fitness(group rack.GroupView, want shape, nodes []k8s.Node) []int {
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
	// Only a slot without a minimum can be filled by a group that is meant to be empty.
	needed := max(min(want.min, group.Sizes.Desired), point(want.min > 0 || group.Sizes.Desired > 0))
	works := !unusable(group) && ready >= needed
	return []int{
		point(works), point(works || ready > 0), point(!unusable(group)),
		point(!group.Retiring), point(machineOf(group.NodeGroup) == want.machine), ready,
	}
}

// layout is the groups as the plan's steps will find them.
func (p *planner) layout() layout {
	cluster := p.cluster
	cluster.Nodes = p.nodesAtStart()
	return layoutOf(p.Rack, cluster)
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
