package plan

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// Outgrown says why the effects that a request has now are not those that were agreed to, or is empty if they are.
// What counts are the values that it changes, its risks, the edits that it overwrites, and the releases that a roll moves to. Figures such as node counts do not.
func Outgrown(req rack.Request, agreed, now rack.Effects) string {
	var moved []string
	for _, change := range slices.Concat(agreed.Changes, now.Changes) {
		same := func(other rack.Change) bool {
			return other.Param == change.Param && ptr.Equal(other.Old, change.Old) && ptr.Equal(other.New, change.New)
		}
		if slices.ContainsFunc(agreed.Changes, same) != slices.ContainsFunc(now.Changes, same) && !slices.Contains(moved, change.Param) {
			moved = append(moved, change.Param)
		}
	}
	if len(moved) > 0 {
		return wording.Some(moved) + " changed after it was proposed"
	}
	if risks := Unconfirmed(agreed.Risks, now.Risks); len(risks) > 0 {
		return "its risks have grown: it now " + risks[0].Message
	}
	for _, warning := range now.Warnings {
		if warning.Code == overwritesDrift && !slices.ContainsFunc(agreed.Warnings, func(other rack.Finding) bool { return other.Message == warning.Message }) {
			return "it would overwrite an edit that its plan did not show: " + warning.Message
		}
	}
	for _, step := range now.Steps {
		same := func(other rack.Step) bool { return other.Target == step.Target && slices.Equal(other.Diff, step.Diff) }
		if req.Kind == rack.KindRoll && !slices.ContainsFunc(agreed.Steps, same) {
			return "its releases have changed: it would now " + step.Summary
		}
	}
	return ""
}
