// Package nodegroup says which EKS node groups a rack's settings ask for. It is pure: settings go in,
// and a list of specs comes out.
//
// One table, attributes, lists what rackd manages of a group. Comparison, drift, adoption, updates and
// replacement all walk that table, so a new launch setting needs only a row there.
package nodegroup

import (
	"fmt"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// Key identifies a group within its rack. A replacement has a new name and the same key.
type Key struct {
	Role  rack.GroupRole
	Index int  // of an additional group, its entry's id
	Build bool // of an additional group, that it is for builds
}

// KeyOf returns the key that a live group's name gives it.
func KeyOf(group rack.GroupView) Key { return Key{group.Kind, group.Index, group.AdditionalBuild} }

// System reports whether the group is one of those that run the cluster's own pods.
func (k Key) System() bool { return k.Role == rack.RoleSystem }

// Additional reports whether the group is an entry of one of the Lists.
func (k Key) Additional() bool { return k.Role == rack.RoleAdditional }

// String names the group in messages. The only group of a role needs no index.
func (k Key) String() string {
	switch {
	case k.Build:
		return fmt.Sprintf("%s-%s-%d", rack.RoleBuild, k.Role, k.Index)
	case k.Additional():
		return fmt.Sprintf("%s-%d", k.Role, k.Index)
	case k == buildKey:
		return string(k.Role)
	}
	return fmt.Sprintf("%s %d", k.Role, k.Index)
}

// Spec is what the settings ask of one group. The zero Spec means that they ask for no group.
type Spec struct {
	Key Key
	// NodeGroup holds the wanted value of each attribute, and the sizes at which a new group starts. The
	// other fields, such as the name and the subnets, are empty. A live group may have further labels and taints.
	rack.NodeGroup
	// AbsentTaints are the taints that the group must not have.
	AbsentTaints []k8s.Taint

	// decidedBy lists the parameters that are in force for each attribute.
	decidedBy map[Attribute][]string
	// unmanaged has the attributes in which a live group may hold anything. byDefault has those whose parameter is not stored.
	unmanaged, byDefault Set
	// keepsOtherTags means that only an entry's own tags are managed. droppedTags are the keys that the entry had before a change.
	keepsOtherTags bool
	droppedTags    map[string]bool
}

// Exists reports whether the settings ask for the group.
func (s Spec) Exists() bool { return s.Key != Key{} }

// DecidedBy lists the parameters that are in force for an attribute.
func (s Spec) DecidedBy(attribute Attribute) []string { return s.decidedBy[attribute] }

// Specs are the groups of one rack.
type Specs []Spec

// Find returns the spec with that key, or the zero Spec.
func (all Specs) Find(key Key) Spec {
	for _, spec := range all {
		if spec.Key == key {
			return spec
		}
	}
	return Spec{}
}

// MinimumNodes is how many nodes the groups keep running, whatever the load.
func (all Specs) MinimumNodes() (total int) {
	for _, spec := range all {
		total += spec.Sizes.Min
	}
	return total
}

// Goal is the update that gives a live group the selected attributes, of those that EKS changes in place.
func (s Spec) Goal(selected Set) (goal rack.GroupUpdate) {
	for _, row := range attributes {
		if row.goal != nil && selected[row.name] && !s.unmanaged[row.name] {
			row.goal(&goal, s)
		}
	}
	return goal
}

// WithLaunchSettings returns a copy of the group that has the spec's value for each selected launch setting
// that it manages. The copy does not share the group's launch template.
func (s Spec) WithLaunchSettings(group rack.NodeGroup, selected Set) rack.NodeGroup {
	if group.Template != nil {
		group.Template = new(*group.Template)
	}
	changed := false
	for _, row := range attributes {
		if row.replaces() && selected[row.name] && !s.accepts(row, row.text(group)) {
			row.copy(&group, s)
			changed = true
		}
	}
	if changed && group.Template != nil { // what the group keeps has to suit a smaller disk, or fewer IOPS
		limitVolume(group.Template)
	}
	return group
}

// accepts reports whether a live group may have that text in a row.
func (s Spec) accepts(r row, text string) bool {
	return s.unmanaged[r.name] || text == r.text(s.NodeGroup) || text == "" && r.eksChooses && s.byDefault[r.name]
}

// Matches reports whether the group has the spec's value for each selected launch setting.
func (s Spec) Matches(group rack.NodeGroup, selected Set) bool {
	return len(LaunchDiff(group, s.WithLaunchSettings(group, selected))) == 0
}

// CopyOf returns a system group with the spec's sizes, labels, taints and pace in place of its own. It is the
// start of a group that has no predecessor.
func (s Spec) CopyOf(system rack.NodeGroup) rack.NodeGroup {
	goal := s.Goal(All())
	if !s.Key.System() {
		goal.RemoveLabels, goal.RemoveTaints, goal.Pace = []string{SystemLabel}, []k8s.Taint{SystemTaint}, new(s.Pace())
	}
	group := system.Updated(goal)
	group.Sizes = s.Sizes
	if !s.Key.System() {
		group.WarmPool = nil
	}
	if s.Key.Additional() { // any further ones were meant for system nodes
		group.Labels, group.Taints = s.Labels, s.Taints
	}
	// As in Convox, the system nodes share their user data only with an additional node group that has an image of its own.
	// A copy of a custom image needs it too, to join the cluster.
	shares := s.Key.System() || s.CustomImage() && !s.Key.Build || group.CustomImage()
	if !shares && group.Template != nil {
		group.Template = new(*group.Template)
		group.Template.HasUserData = false
	}
	return group
}

// FirstGroup is the start of a group on a cluster that has no system group to copy.
func (s Spec) FirstGroup(cluster, role string) rack.NodeGroup {
	group := s.NodeGroup
	group.Role, group.AMIType, group.InstanceTypes = role, DefaultAMIType, nil
	group.Template = new(*s.Template)
	group.Template.InstanceType, group.Template.ImageID = s.InstanceType(), ""
	group.Tags = retagged(s.Template.Tags, nil, NameTags(cluster))
	group.Template.Tags = group.Tags
	return group
}
