package nodegroup

import (
	"slices"

	"github.com/rackd/rackd/internal/rack"
)

// Set is a set of attributes. It holds no false entries, so its length is its size.
type Set map[Attribute]bool

// All returns the set of every attribute.
func All() Set {
	all := Set{Exists: true}
	for _, row := range attributes {
		all[row.name] = true
	}
	return all
}

// HasLaunchSetting reports whether the set has an attribute that only a replacement can change.
func (s Set) HasLaunchSetting() bool {
	return slices.ContainsFunc(attributes, func(r row) bool { return r.replaces() && s[r.name] })
}

// Change is what a change of settings means for one group.
type Change struct {
	Key           Key
	Before, After Spec
	// Changed has the attributes that differ between Before and After. If the group is added or removed, it has all.
	Changed Set
	// Enforced has the attributes that the live group must be given: those that change, and those that a
	// named parameter decides. Drift in the others is left alone.
	Enforced Set
}

// Removes reports whether a live group with this key has to go.
func (c Change) Removes() bool { return c.Enforced[Exists] && !c.After.Exists() }

// Unlisted is the change for a live additional group that no entry asks for, before or after. named is as for Compare.
func Unlisted(key Key, named []string) Change { return compare(key, Spec{}, Spec{}, named) }

// Compare returns a Change for each group that is rendered before or after, and for each optional group,
// since a cluster can have one although it is turned off. named lists the parameters that the request sets.
func Compare(before, after Specs, named []string) []Change {
	var keys []Key
	for _, spec := range slices.Concat(after, before) {
		keys = append(keys, spec.Key)
	}
	for _, optional := range optionalGroups {
		keys = append(keys, optional.key)
	}
	var changes []Change
	for i, key := range keys {
		if slices.Index(keys, key) == i {
			changes = append(changes, compare(key, before.Find(key), after.Find(key), named))
		}
	}
	return changes
}

func compare(key Key, before, after Spec, named []string) Change {
	c := Change{Key: key, Before: before, After: after, Changed: Set{}, Enforced: Set{}}
	if c.After.keepsOtherTags && before.Exists() {
		c.After.droppedTags = map[string]bool{}
		for key := range before.Template.Tags {
			c.After.droppedTags[key] = true
		}
	}
	if before.Exists() != after.Exists() {
		c.Changed, c.Enforced = All(), All()
		return c
	}
	isNamed := func(param string) bool { return slices.Contains(named, param) }
	if Optional(key) && isNamed(EnabledBy(key)) {
		c.Enforced[Exists] = true
	}
	for _, row := range attributes {
		if after.unmanaged[row.name] {
			continue
		}
		if row.text(before.NodeGroup) != row.text(after.NodeGroup) {
			c.Changed[row.name] = true
		}
		if c.Changed[row.name] || slices.ContainsFunc(after.decidedBy[row.name], isNamed) {
			c.Enforced[row.name] = true
		}
	}
	return c
}

// LaunchDiff lists the launch settings in which two groups differ.
func LaunchDiff(from, to rack.NodeGroup) (diff []rack.FieldDiff) {
	for _, row := range attributes {
		if row.replaces() && row.text(from) != row.text(to) {
			diff = append(diff, rack.FieldDiff{Path: string(row.name), Old: row.text(from), New: row.text(to)})
		}
	}
	return diff
}

// UpdateDiff lists what an update would change in a live group.
func UpdateDiff(live rack.NodeGroup, goal rack.GroupUpdate) (diff []rack.FieldDiff) {
	for _, row := range attributes {
		if row.diff != nil {
			diff = append(diff, row.diff(live, goal)...)
		}
	}
	return diff
}
