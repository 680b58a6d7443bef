package web

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// firstGroups orders the sections. A parameter of several groups appears once, in the first.
var firstGroups = []string{"scaling", "nodes", "build", "karpenter"}

// section is one group's parameters.
type section struct {
	Name   string
	Fields []*field
}

// field is a parameter of one rack, as the rack's page and the change form show it.
type field struct {
	params.Info
	Stored   string // laid out for reading; empty if unset
	Fallback string // what holds while it is unset; empty if nothing does
	Locked   string // why it cannot be edited
	// Unmanaged means that the cluster's own setting holds, and not the default.
	Unmanaged bool

	Input     string // what the form's control holds
	Problems  []rack.Problem
	Queued    bool // Stored is what a queued apply will store
	Overtaken bool // someone else changed it after it was edited here
}

func sectionsOf(settings rack.Settings) []section {
	var sections []section
	left := params.Catalogue()
	for _, group := range slices.Concat(firstGroups, params.Groups()) {
		s := section{Name: group}
		left = slices.DeleteFunc(left, func(info params.Info) bool {
			member := slices.Contains(info.Groups, group)
			if member {
				s.Fields = append(s.Fields, fieldOf(info, settings))
			}
			return member
		})
		if len(s.Fields) > 0 {
			sections = append(sections, s)
		}
	}
	return sections
}

func fieldOf(info params.Info, settings rack.Settings) *field {
	f := &field{Info: info, Stored: readable(info.Name, settings.Values[info.Name]), Fallback: info.Default}
	if info.DefaultFrom != "" {
		f.Fallback = params.Effective(settings.With(rack.Change{Param: info.Name}).Values)[info.Name]
	}
	switch {
	case info.MinVersion != nil && settings.Version.Before(*info.MinVersion):
		f.Locked, f.Fallback = fmt.Sprintf("Needs version %s or later", info.MinVersion), ""
	case !settings.Manages(info.Name):
		f.Unmanaged, f.Fallback = true, ""
	case info.Fixed:
		f.Locked = "Fixed at registration"
	case info.OneWay && f.Stored == "true":
		f.Locked = "Cannot be turned off again"
	}
	f.Input = f.Stored
	return f
}

// unmanagedOf names the parameters that the rack's version has and that rackd does not manage on it.
func unmanagedOf(settings rack.Settings) (names []string) {
	for _, info := range params.Catalogue() {
		if fieldOf(info, settings).Unmanaged {
			names = append(names, info.Name)
		}
	}
	return names
}

// Empty says what an empty control means.
func (f *field) Empty() string {
	switch {
	case f.Unmanaged:
		return "As the cluster has it"
	case f.Fallback != "":
		return "Default (" + f.Fallback + ")"
	}
	return "Not set"
}

// Document says whether the value takes several lines.
func (f *field) Document() bool { return f.Type == params.TypeJSON }

// Rows is the height of a document's control.
func (f *field) Rows() int { return min(max(strings.Count(f.Input, "\n")+1, 3), 18) }

// Options are the values of a parameter that is picked from a list, or nil if it is typed.
func (f *field) Options() []string {
	var options []string
	switch {
	case f.Type == params.TypeBoolean:
		options = []string{"true", "false"}
	case f.Type == params.TypeString && len(f.Choices) > 0:
		options = slices.Clone(f.Choices)
	default:
		return nil
	}
	if f.Input != "" && !slices.Contains(options, f.Input) {
		options = append(options, f.Input)
	}
	return options
}

// Hint says what may be typed, and how to get back to the default.
func (f *field) Hint() string {
	var hints []string
	switch {
	case f.Min != nil && f.Max != nil:
		hints = append(hints, fmt.Sprintf("%d to %d.", *f.Min, *f.Max))
	case f.Type == params.TypeList && len(f.Choices) > 0:
		hints = append(hints, "Any of "+strings.Join(f.Choices, ", ")+", separated by commas.")
	case f.Type == params.TypeList:
		hints = append(hints, "Separated by commas.")
	case f.Document():
		hints = append(hints, "JSON.")
	}
	switch {
	case f.Unmanaged:
		hints = append(hints, "Unmanaged until it is set or imported.")
	case f.Stored == "" || f.Options() != nil: // a list offers its default as an option
	case f.Fallback == "":
		hints = append(hints, "Empty it to unset it.")
	default:
		hints = append(hints, "Empty it to return to the default, "+f.Fallback+".")
	}
	return strings.Join(hints, " ")
}
