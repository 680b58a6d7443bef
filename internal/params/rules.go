package params

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/rack"
)

// A ruleProblem is a broken rule, with the other parameters whose values the rule read.
type ruleProblem struct {
	rack.Problem
	reads []string
}

func newRuleProblem(param, text string, reads ...string) ruleProblem {
	return ruleProblem{ProblemAt(param, "", text), append(reads, param)}
}

// Check lists what is wrong with going from one set of canonical values to another: the rules that
// span parameters, and those about versions and fixed and one-way parameters.
func Check(before, after rack.Settings) []rack.Problem {
	return withRules(nil, slices.Concat(transitionRules(before, after), stateRules(after)))
}

// withRules adds the broken rules to the problems, except those that depend on a value which did not parse.
func withRules(problems []rack.Problem, broken []ruleProblem) []rack.Problem {
	unparsed := problems
	for _, b := range broken {
		if !slices.ContainsFunc(unparsed, func(p rack.Problem) bool { return slices.Contains(b.reads, p.Param) }) {
			problems = append(problems, b.Problem)
		}
	}
	return problems
}

func transitionRules(before, after rack.Settings) (broken []ruleProblem) {
	turningOn := KarpenterEnabled.Of(after.Values) && !KarpenterEnabled.Of(before.Values)
	for _, name := range names() {
		d := catalogue[name]
		old, next := d.Text(before.Values), d.Text(after.Values)
		switch {
		case d.Fixed && old != next:
			broken = append(broken, newRuleProblem(name, "is fixed when a rack is registered, and stays "+old))
		case d.OneWay && old == "true" && next != old:
			broken = append(broken, newRuleProblem(name, "cannot be turned off once it is on"))
		}
		// Values that had no effect while Karpenter was off are about to start nodes.
		if stored, ok := after.Values[name]; ok && turningOn && slices.Contains(d.Groups, groupKarpenter) {
			_, problems := d.Parse(stored)
			for _, problem := range problems {
				broken = append(broken, ruleProblem{problem, []string{name}})
			}
		}
	}
	old := NodeCapacityType.Of(before.Values)
	if turningOn && old != CapacityOnDemand && NodeCapacityType.Of(after.Values) == CapacityOnDemand {
		broken = append(broken, newRuleProblem(KarpenterEnabled.Name, fmt.Sprintf(
			"needs system nodes that are already on demand, and they are %s: set %s=%s in a change of its own first",
			old, NodeCapacityType.Name, CapacityOnDemand)))
	}
	return broken
}

func stateRules(s rack.Settings) (broken []ruleProblem) {
	for _, name := range names() {
		if _, stored := s.Values[name]; stored && !catalogue[name].existsAt(s.Version) {
			broken = append(broken, newRuleProblem(name, fmt.Sprintf(
				"requires rack version %s or later, and this rack is at %s", catalogue[name].MinVersion, s.Version)))
		}
	}
	if low, high := MinOnDemand.Of(s.Values), MaxOnDemand.Of(s.Values); low > high {
		broken = append(broken, newRuleProblem(MinOnDemand.Name,
			fmt.Sprintf("(%d) must not be greater than %s (%d)", low, MaxOnDemand.Name, high), MaxOnDemand.Name))
	}
	if !KarpenterEnabled.Of(s.Values) {
		return broken
	}
	if !AuthMode.Of(s.Values) {
		broken = append(broken, newRuleProblem(KarpenterEnabled.Name,
			"needs "+AuthMode.Name+"=true, set earlier or in the same change (that setting cannot be undone)", AuthMode.Name))
	}
	if capacity := NodeCapacityType.Of(s.Values); capacity != CapacityOnDemand {
		broken = append(broken, newRuleProblem(NodeCapacityType.Name, fmt.Sprintf(
			"must be %s while %s is true, not %s: the Karpenter controller runs on the system nodes",
			CapacityOnDemand, KarpenterEnabled.Name, capacity), KarpenterEnabled.Name))
	}
	return broken
}
