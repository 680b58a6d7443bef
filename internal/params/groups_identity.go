package params

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/wording"
)

// identify gives ids to a checked list that has none. Each entry takes the id of the stored entry that it
// plainly continues, wherever that stood in the list, and a new entry takes the next free number.
// An edit that could be read in two ways is refused, since the wrong reading replaces or deletes a group.
func (d groupDefaults) identify(stored, compact string) (string, []problem) {
	if groupEntries(compact)[0].ID != nil {
		return compact, nil
	}
	m := matcher{stored: d.decode(stored), typed: d.decode(compact), ids: map[int]int{}}
	m.pairBy(withoutID, true)
	m.pairBy(func(g AdditionalGroup) string { return g.Label + " " + g.Type }, false)
	m.pairByLabel(d.label)
	m.pairOnlyEdit()
	added, removed := m.unpaired()
	if m.tookOneOfTwins(removed) || len(added) > 0 && len(removed) > 0 {
		var known []string
		for _, g := range m.stored {
			known = append(known, fmt.Sprintf("%d (%s, label %s)", g.ID, g.Type, g.Label))
		}
		return refuse("has no ids, and it is unclear which of the present groups this change keeps: give every entry an id. "+
			"The present ones are %s", wording.First(MaxAdditionalGroups, known, ", ", " and "))
	}
	next := 0
	for _, g := range m.stored {
		next = max(next, g.ID+1)
	}
	for i, g := range added {
		m.ids[g.ID] = next + i
	}
	var written []string
	for i, raw := range entries(compact) {
		fields := withoutNullID.Replace(string(raw[1:]))
		written = append(written, fmt.Sprintf(`{"id":%d,%s`, m.ids[i], fields)) // it has a type, so it is not empty
	}
	return "[" + strings.Join(written, ",") + "]", nil
}

// withoutNullID edits a compact entry. It cannot match within a string, whose quotes are escaped.
var withoutNullID = strings.NewReplacer(`"id":null,`, "", `,"id":null}`, "}")

// matcher pairs typed entries, whose ID is their position, with stored ones.
type matcher struct {
	stored, typed []AdditionalGroup
	ids           map[int]int // by position
}

func (m matcher) unpaired() (typed, stored []AdditionalGroup) {
	taken := slices.Collect(maps.Values(m.ids))
	typed = slices.DeleteFunc(slices.Clone(m.typed), func(g AdditionalGroup) bool { _, paired := m.ids[g.ID]; return paired })
	stored = slices.DeleteFunc(slices.Clone(m.stored), func(g AdditionalGroup) bool { return slices.Contains(taken, g.ID) })
	return typed, stored
}

func having(groups []AdditionalGroup, key func(AdditionalGroup) string, value string) []AdditionalGroup {
	return slices.DeleteFunc(slices.Clone(groups), func(g AdditionalGroup) bool { return key(g) != value })
}

// pairBy pairs the entries that alone have a key on each side. With inOrder, several that share one are paired in order.
func (m matcher) pairBy(key func(AdditionalGroup) string, inOrder bool) {
	typed, stored := m.unpaired()
	for _, g := range typed {
		news, olds := having(typed, key, key(g)), having(stored, key, key(g))
		if inOrder || len(news) == 1 && len(olds) == 1 {
			for i := range min(len(news), len(olds)) {
				m.ids[news[i].ID] = olds[i].ID
			}
		}
	}
}

// pairByLabel pairs an entry whose type changes, unless it might as well be another group with a new label.
func (m matcher) pairByLabel(defaultLabel string) {
	label := func(g AdditionalGroup) string { return g.Label }
	typed, stored := m.unpaired()
	for _, g := range typed {
		olds := having(stored, label, g.Label)
		if g.Label == defaultLabel || len(olds) != 1 || len(having(typed, label, g.Label)) != 1 {
			continue
		}
		if !slices.ContainsFunc(stored, func(other AdditionalGroup) bool { return other.Type == g.Type }) &&
			!slices.ContainsFunc(typed, func(other AdditionalGroup) bool { return other.Type == olds[0].Type }) {
			m.ids[g.ID] = olds[0].ID
		}
	}
}

// pairOnlyEdit pairs the last entry of each side if both stand at the same place in lists of one length.
func (m matcher) pairOnlyEdit() {
	if typed, stored := m.unpaired(); len(typed) == 1 && len(stored) == 1 && m.stored[typed[0].ID].ID == stored[0].ID {
		m.ids[typed[0].ID] = stored[0].ID
	}
}

// tookOneOfTwins reports whether a group would go while one that is written the same stays.
func (m matcher) tookOneOfTwins(removed []AdditionalGroup) bool {
	return slices.ContainsFunc(removed, func(g AdditionalGroup) bool {
		return len(having(m.typed, withoutID, withoutID(g))) > 0
	})
}

func withoutID(g AdditionalGroup) string {
	g.ID = 0
	return fmt.Sprintf("%#v", g)
}
