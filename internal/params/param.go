// Package params is the catalogue of a rack's parameters: one declaration for each, from which
// parsing, defaults, the API's listing and the reference page all derive.
//
// Values are stored as canonical strings. Set and Initial are the only ways in, so Of can read a
// stored value without failing.
package params

import (
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

//go:generate go run ./docgen ../../docs/parameters.md

// The types of value, as Info.Type names them.
const (
	TypeBoolean  = "boolean"
	TypeInteger  = "integer"
	TypeDuration = "duration"
	TypeString   = "string"
	TypeList     = "list" // comma-separated
	TypeJSON     = "json"
)

// Info describes a parameter. Its slices and pointers are shared: read only.
type Info struct {
	Name        string
	Type        string
	Default     string // empty: none, or that of DefaultFrom
	DefaultFrom string // the parameter from which the default is derived, if any
	Groups      []string
	Clearable   bool          // an empty value unsets it
	MinVersion  *rack.Version // nil: every version has it
	Min, Max    *int          // of an integer
	Choices     []string      // of the value, or of each item of a list
	Description string
	// Example is a valid value in canonical form that is not the default.
	Example string
	// InForce lists what must hold for the parameter to have an effect. A warning names the first that does not.
	InForce []Condition
	Fixed   bool // it cannot change after registration
	OneWay  bool // it cannot go from true back to false
}

// Param is a parameter whose values read as T.
type Param[T any] struct {
	declaration
	decode func(canonical string) T
}

// Of is the parameter's stored value, or else its default.
func (p Param[T]) Of(values rack.Values) T { return p.decode(p.Text(values)) }

// declaration is the part of a parameter that does not depend on its Go type.
type declaration struct {
	Info
	parse  parser
	derive func(rack.Values) string // the default, when DefaultFrom is set
	// complete, if set, fills in what a parsed value leaves to the stored one.
	complete func(stored, parsed string) (string, []problem)
}

// A parser turns trimmed, non-empty text into its canonical form, which is empty if the text
// means "nothing". It returns a form along with problems only if part of the value is still usable.
type parser func(text string) (canonical string, problems []problem)

// A problem is something wrong with a value. Its text continues a sentence that begins with the
// parameter and the path.
type problem struct{ path, text string }

// Text is the parameter's stored value, or else its default, as a canonical string.
func (d declaration) Text(values rack.Values) string {
	if text, ok := values[d.Name]; ok {
		return text
	}
	if d.derive != nil {
		return d.derive(values)
	}
	return d.Default
}

func (d declaration) existsAt(version rack.Version) bool {
	return d.MinVersion == nil || !version.Before(*d.MinVersion)
}

// A syntax is a way to write values of type T.
type syntax[T any] struct {
	kind     string
	min, max *int
	choices  []string
	parse    parser
	decode   func(canonical string) T
}

// param makes a parameter without listing it in the catalogue.
func (s syntax[T]) param(info Info) Param[T] {
	info.Type, info.Min, info.Max, info.Choices = s.kind, s.min, s.max, s.choices
	return Param[T]{declaration{Info: info, parse: s.parse}, s.decode}
}

// catalogue is filled by the declarations while the package initialises.
var catalogue = map[string]declaration{}

func declare[T any](s syntax[T], info Info) Param[T] {
	return declareDerived(s, nil, info)
}

func declareDerived[T any](s syntax[T], derive func(rack.Values) string, info Info) Param[T] {
	p := s.param(info)
	p.derive = derive
	catalogue[p.Name] = p.declaration
	return p
}

func names() []string { return slices.Sorted(maps.Keys(catalogue)) }

// Catalogue lists every parameter by name.
func Catalogue() []Info {
	infos := make([]Info, 0, len(catalogue))
	for _, name := range names() {
		infos = append(infos, catalogue[name].Info)
	}
	return infos
}

// Lookup finds a parameter, forgiving spaces around the name and its letter case.
func Lookup(name string) (Info, bool) {
	d, ok := catalogue[foldName(name)]
	return d.Info, ok
}

func foldName(name string) string { return strings.ToLower(trim(name)) }

// Groups lists the names of the parameter groups in alphabetical order.
func Groups() []string {
	var groups []string
	for _, d := range catalogue {
		groups = append(groups, d.Groups...)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// Effective returns the values with defaults filled in. A parameter with no default stays absent.
func Effective(values rack.Values) rack.Values {
	effective := rack.Values{}
	for name, d := range catalogue {
		if text := d.Text(values); text != "" {
			effective[name] = text
		}
	}
	return effective
}

// ForVersion returns the values without the parameters that the version lacks.
func ForVersion(values rack.Values, version rack.Version) rack.Values {
	kept := rack.Values{}
	for name, text := range values {
		if catalogue[name].existsAt(version) {
			kept[name] = text
		}
	}
	return kept
}
