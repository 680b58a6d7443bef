package params

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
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
	if turningOn && !HighAvailability.Of(after.Values) {
		for _, d := range []declaration{
			IMDSTokens.declaration, IMDSHopLimit.declaration, IMDSTags.declaration, EBSEncryption.declaration, KeyPair.declaration,
			NodeVolumeIOPS.declaration, NodeVolumeThroughput.declaration,
		} {
			if d.Text(before.Values) != d.Text(after.Values) {
				broken = append(broken, newRuleProblem(d.Name, "cannot change while Karpenter is being turned on, on a rack with one system group: "+
					"set it in a change of its own first", KarpenterEnabled.Name))
			}
		}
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
	broken = slices.Concat(broken, groupRules(s.Values), poolRules(s))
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

// metadataTagKey is what EC2 demands of every tag key of an instance that shows its tags in its metadata.
var metadataTagKey = regexp.MustCompile(`^[A-Za-z0-9+=.,_:@-]+$`)

// groupRules are the rules that span the tags and the additional groups.
func groupRules(values rack.Values) (broken []ruleProblem) {
	add := func(param, path, text string, reads ...string) {
		broken = append(broken, ruleProblem{ProblemAt(param, path, text), append(reads, param)})
	}
	checkKeys := func(param, path string, tags map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			if IMDSTags.Of(values) && (!metadataTagKey.MatchString(key) || key == "." || key == ".." || key == "_index") {
				add(param, path, fmt.Sprintf("has key %s, but while %s is true EC2 launches no node unless each key has only letters, digits and + - . _ : @",
					wording.Quote(key), IMDSTags.Name), IMDSTags.Name)
			}
		}
	}
	checkKeys(Tags.Name, "", Tags.Of(values))
	count := 0
	for _, list := range []Param[[]AdditionalGroup]{AdditionalNodeGroups, AdditionalBuildGroups} {
		for i, group := range list.Of(values) {
			count++
			path := fmt.Sprintf("[%d].tags", i)
			checkKeys(list.Name, path, group.Tags)
			all := Tags.Of(values)
			maps.Copy(all, group.Tags)
			if len(all) > maxTags {
				add(list.Name, path, fmt.Sprintf("makes %d tags together with %s, over the limit of %d", len(all), Tags.Name, maxTags), Tags.Name)
			}
			if list.Name == AdditionalNodeGroups.Name && KarpenterEnabled.Of(values) && !group.Dedicated {
				add(list.Name, fmt.Sprintf("[%d].dedicated", i), "must be true, with a label, while "+KarpenterEnabled.Name+
					" is true: otherwise Karpenter and Cluster Autoscaler both start nodes for the same pods", KarpenterEnabled.Name)
			}
		}
	}
	if count > MaxAdditionalGroups {
		add(AdditionalNodeGroups.Name, "", fmt.Sprintf("and %s have %d entries together, over the limit of %d",
			AdditionalBuildGroups.Name, count, MaxAdditionalGroups), AdditionalBuildGroups.Name)
	}
	return broken
}
