package jobs

import (
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// setback is the failure of the step that acts on target.
type setback struct {
	target string
	rack.Failure
}

// like reports whether the two say the same of their targets.
func (s setback) like(other setback) bool {
	return s.Message == other.Message || strings.Contains(s.Message, s.target) &&
		slices.Equal(strings.SplitN(s.Message, s.target, 2), strings.SplitN(other.Message, other.target, 2))
}

// merged gives each cause once, however many targets it has hit.
func merged(setbacks []setback) (failures []rack.Failure) {
	for i, first := range setbacks {
		if slices.ContainsFunc(setbacks[:i], first.like) {
			continue
		}
		var others []string
		for _, later := range setbacks[i+1:] {
			if first.like(later) && later.Message != first.Message {
				others = append(others, later.target)
			}
		}
		if len(others) > 0 {
			first.Message += " (the same for " + wording.Some(others) + ")"
		}
		failures = append(failures, first.Failure)
	}
	return failures
}

// joined is one failure that stands for several.
func joined(failures []rack.Failure) rack.Failure {
	messages := make([]string, len(failures))
	for i, failure := range failures {
		messages[i] = failure.Message
	}
	return rack.Failure{Code: failures[0].Code, Message: listed(messages)}
}

// listed joins the first few of what may be many sentences.
func listed(sentences []string) string {
	const shown = 10
	var distinct []string
	for _, sentence := range sentences {
		if !slices.Contains(distinct, sentence) {
			distinct = append(distinct, sentence)
		}
	}
	return wording.First(shown, distinct, "; ", "; and ")
}
