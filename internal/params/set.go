package params

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// Limits on typed text, checked before it is parsed.
const (
	maxTyped      = 200
	maxValueBytes = 64 << 10
	maxTypedJSON  = 1 << 20
)

// Set applies values as someone typed them: it makes them canonical, unsets the empty ones and
// runs Check. Problems with single values come first, by name. Along with problems it still returns
// the values that did parse, so that later checks can add theirs; those must not be stored.
func Set(before rack.Settings, typed map[string]string) (rack.Values, []rack.Problem) {
	return Change(before, typed, nil)
}

// Change is Set, and also removes the stored values of the parameters that unset names.
func Change(before rack.Settings, typed map[string]string, unset []string) (rack.Values, []rack.Problem) {
	after, problems := merge(before, typed)
	problems = append(problems, remove(after.Values, unset, Named(typed))...)
	for name, d := range catalogue {
		// Restating a fixed default is no change, so it must not be stored.
		if _, stored := before.Values[name]; d.Fixed && !stored && after.Values[name] == d.Default {
			delete(after.Values, name)
		}
	}
	return after.Values, withRules(problems, slices.Concat(transitionRules(before, after), stateRules(after)))
}

// Initial is Set for a rack's registration, where the rules about transitions do not apply.
func Initial(found rack.Settings, typed map[string]string) (rack.Values, []rack.Problem) {
	after, problems := merge(found, typed)
	return after.Values, withRules(problems, stateRules(after))
}

// Named lists, in order, the parameters that typed values and names to unset name, however they are spelled.
func Named(typed map[string]string, unset ...string) []string {
	var names []string
	for _, spelling := range slices.AppendSeq(slices.Clone(unset), maps.Keys(typed)) {
		names = append(names, foldName(spelling))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func merge(before rack.Settings, typed map[string]string) (after rack.Settings, problems []rack.Problem) {
	after = before.With()
	if len(typed) > maxTyped {
		return after, tooMany(len(typed))
	}
	spellings := map[string][]string{}
	for _, spelling := range slices.Sorted(maps.Keys(typed)) {
		spellings[foldName(spelling)] = append(spellings[foldName(spelling)], spelling)
	}
	for _, name := range slices.Sorted(maps.Keys(spellings)) {
		first := spellings[name][0]
		d, known := catalogue[name]
		if !known {
			problems = append(problems, Unknown(first))
			continue
		}
		canonical, found := d.Parse(typed[first])
		for _, other := range spellings[name][1:] {
			if again, wrong := d.Parse(typed[other]); again != canonical || len(wrong) != len(found) {
				found = append(found, ProblemAt(name, "", fmt.Sprintf(
					"is given twice with different values, as %s and %s", wording.Quote(first), wording.Quote(other))))
				break
			}
		}
		if canonical != "" && d.complete != nil {
			var unclear []problem
			canonical, unclear = d.complete(before.Values[name], canonical)
			for _, p := range unclear {
				found = append(found, ProblemAt(name, p.path, p.text))
			}
		}
		problems = append(problems, found...)
		switch {
		case canonical != "":
			after.Values[name] = canonical
		case found == nil:
			delete(after.Values, name)
		}
	}
	return after, problems
}

// remove deletes the values that unset names. set lists the parameters to which the same request gives a value.
func remove(values rack.Values, unset, set []string) (problems []rack.Problem) {
	if len(unset) > maxTyped {
		return tooMany(len(unset))
	}
	for _, name := range Named(nil, unset...) {
		switch d, known := catalogue[name]; {
		case !known:
			problems = append(problems, Unknown(name))
		case slices.Contains(set, name):
			problems = append(problems, ProblemAt(name, "", "is both set and unset: name it only once"))
		case d.Fixed:
			problems = append(problems, ProblemAt(name, "", "cannot be unset: it is fixed when a rack is registered, and stays "+d.Text(values)))
		case d.OneWay:
			problems = append(problems, ProblemAt(name, "", "cannot be unset: it only changes one way, from false to true"))
		default:
			delete(values, name)
		}
	}
	return problems
}

func tooMany(named int) []rack.Problem {
	return []rack.Problem{{Message: fmt.Sprintf("the request names %d parameters, but there are only %d", named, len(catalogue))}}
}

// Parse makes one typed value canonical. An empty result with no problems means unset.
func (d declaration) Parse(typed string) (canonical string, problems []rack.Problem) {
	most := maxValueBytes
	if d.Type == TypeJSON {
		most = maxTypedJSON
	}
	var found []problem
	switch text := trim(typed); {
	case len(text) > most:
		canonical, found = refuse("is %d bytes long, too long to be read (at most %d KiB)", len(text), most>>10)
	case text != "":
		canonical, found = d.parse(text)
	}
	if canonical == "" && found == nil && !d.Clearable {
		message := fmt.Sprintf("param '%s' requires an explicit value (omit to keep current)", d.Name)
		return "", []rack.Problem{{Param: d.Name, Message: message}}
	}
	for _, p := range found {
		problems = append(problems, ProblemAt(d.Name, p.path, p.text))
	}
	return canonical, Capped(problems)
}

// Capped cuts a list of problems to MaxProblems, and says so in a last one.
func Capped(problems []rack.Problem) []rack.Problem {
	if len(problems) <= MaxProblems {
		return problems
	}
	more := ProblemAt(problems[MaxProblems].Param, "", fmt.Sprintf("has further problems; only the first %d are listed", MaxProblems))
	return append(problems[:MaxProblems], more)
}
