package rack

import (
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/jsondiff"
)

// VersionParam is the name under which a change of version appears among changes and in history.
const VersionParam = "version"

// Values are the parameters that someone set, as canonical strings. Absent means default.
type Values map[string]string

// Settings are all that an apply can change about a rack.
type Settings struct {
	Version Version `json:"version"`
	Values  Values  `json:"values"`
	// Unmanaged names the parameters that rackd gained after the rack was stored, or could not read from its cluster,
	// and that no request has named since. The cluster may hold anything for them, so their defaults are not enforced. See Manages.
	Unmanaged []string `json:"unmanaged,omitempty"`
}

// Manages reports whether rackd holds the cluster to the parameter's value or default.
func (s Settings) Manages(name string) bool {
	_, stored := s.Values[name]
	return stored || !slices.Contains(s.Unmanaged, name)
}

// Managing returns a copy of s that manages the named parameters. It shares its Values with s.
func (s Settings) Managing(names ...string) Settings {
	var rest []string
	for _, name := range s.Unmanaged {
		if !slices.Contains(names, name) {
			rest = append(rest, name)
		}
	}
	s.Unmanaged = rest
	return s
}

// Change is one value before and after. Nil means unset.
type Change struct {
	Param string  `json:"param"`
	Old   *string `json:"old"`
	New   *string `json:"new"`
	// WasUnmanaged means that Old is nil and stands for whatever the cluster had, not for the default. History does not record it.
	WasUnmanaged bool `json:"was_unmanaged,omitempty"`
}

// Reversed is the change that undoes c.
func (c Change) Reversed() Change {
	return Change{Param: c.Param, Old: c.New, New: c.Old}
}

// Diff lists the changes that lead from s to next: the version first, then parameters by name.
// A document whose keys are only in another order is no change.
func (s Settings) Diff(next Settings) []Change {
	var changes []Change
	if s.Version != next.Version {
		changes = append(changes, Change{Param: VersionParam, Old: new(s.Version.String()), New: new(next.Version.String())})
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.Values)), maps.Keys(next.Values))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		old, had := s.Values[name]
		value, has := next.Values[name]
		if had == has && jsondiff.Same(old, value) {
			continue
		}
		change := Change{Param: name, WasUnmanaged: !s.Manages(name)}
		if had {
			change.Old = &old
		}
		if has {
			change.New = &value
		}
		changes = append(changes, change)
	}
	return changes
}

// With returns a copy of s that has the changes' new values.
func (s Settings) With(changes ...Change) Settings {
	next := Settings{Version: s.Version, Values: Values{}, Unmanaged: s.Unmanaged}
	maps.Copy(next.Values, s.Values)
	for _, change := range changes {
		switch {
		case change.Param == VersionParam && change.New != nil:
			// Changes come from Diff, so the text is a version.
			next.Version, _ = ParseVersion(*change.New)
		case change.New == nil:
			delete(next.Values, change.Param)
		default:
			next.Values[change.Param] = *change.New
		}
	}
	return next
}

// Without returns a copy of s that has the changes' old values.
func (s Settings) Without(changes ...Change) Settings {
	reversed := make([]Change, len(changes))
	for i, change := range changes {
		reversed[i] = change.Reversed()
	}
	return s.With(reversed...)
}
