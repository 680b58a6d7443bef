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
	Index int
}

// KeyOf returns the key that a live group's name gives it.
func KeyOf(group rack.GroupView) Key { return Key{group.Kind, group.Index} }

// System reports whether the group is one of those that run the cluster's own pods.
func (k Key) System() bool { return k.Role == rack.RoleSystem }

// String names the group in messages. The only group of a role needs no index.
func (k Key) String() string {
	if Optional(k) {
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
		if row.goal != nil && selected[row.name] {
			row.goal(&goal, s)
		}
	}
	return goal
}

// WithLaunchSettings returns a copy of the group that has the spec's value for each selected launch setting.
// The copy does not share the group's launch template.
func (s Spec) WithLaunchSettings(group rack.NodeGroup, selected Set) rack.NodeGroup {
	if group.Template != nil {
		group.Template = new(*group.Template)
	}
	for _, row := range attributes {
		if row.replaces() && selected[row.name] && row.text(group) != row.text(s.NodeGroup) {
			row.copy(&group, s.NodeGroup)
		}
	}
	return group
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
		goal.RemoveLabels, goal.RemoveTaints = []string{SystemLabel}, []k8s.Taint{SystemTaint}
	}
	group := system.Updated(goal)
	group.Sizes = s.Sizes
	return group
}
