package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// explain is what the cluster adds to EKS's account of a failed roll, which names no pod and no budget.
func (r RollGroup) explain(ctx context.Context, t *Turn, old []k8s.Node, failure string) string {
	var text strings.Builder
	if strings.Contains(failure, "PodEvictionFailure") {
		// The failure stands whether or not this read works. Convox has not moved its pods after all, so their budgets count.
		obstacles, _ := RollGroup{}.readObstacles(ctx, t, old)
		for _, o := range obstacles {
			if o.Forcible() {
				fmt.Fprintf(&text, "; %s; %s", o.Message, o.Remedy)
			}
		}
	}
	if len(old) > 0 {
		fmt.Fprintf(&text, "; nodes still on release %s: %s", r.From.Release, wording.Some(namesOf(old)))
	}
	return text.String()
}

// otherGroups are the steps of the roll that come before this one, and after it.
func (t *Turn) otherGroups() (before, after []rack.Step) {
	for _, step := range t.plan {
		switch {
		case step.Kind != t.Step.Kind:
		case step.Stage < t.Step.Stage:
			before = append(before, step)
		case step.Stage > t.Step.Stage:
			after = append(after, step)
		}
	}
	return before, after
}

func targetsOf(steps []rack.Step) string {
	var names []string
	for _, step := range steps {
		names = append(names, step.Target)
	}
	return strings.Join(names, ", ")
}

// withOtherGroups adds, to an error that ends the roll, which groups have moved and which were not begun.
func (t *Turn) withOtherGroups(err error) error {
	if err == nil || cloud.Is(err, cloud.Transient) || cloud.Is(err, cloud.Busy) {
		return err
	}
	moved, notBegun := t.otherGroups()
	account := "; no group has moved"
	if len(moved) > 0 {
		account = "; groups that moved: " + targetsOf(moved)
	}
	if len(notBegun) > 0 {
		account += "; not begun: " + targetsOf(notBegun)
	}
	if failure, ok := errors.AsType[*rack.Failure](err); ok {
		return &rack.Failure{Code: failure.Code, Message: failure.Message + account}
	}
	if refusal, ok := errors.AsType[*cloud.Error](err); ok {
		longer := *refusal
		longer.Message += account
		return &longer
	}
	return err
}

// leftovers say where a roll that did not succeed leaves the group. The last step that began speaks for the rest too.
func (r RollGroup) leftovers(t *Turn, state *RollState) []rack.Leftover {
	name := t.Step.Target
	own := r.notBegun(name)
	switch {
	case state.Moved:
		own.Kind = "rolled"
		own.Message = fmt.Sprintf("node group %s moved to release %s and stays there, since EKS cannot undo a roll", name, r.To.Release)
	case state.Called:
		own.Kind = "partly_rolled"
		own.Message = fmt.Sprintf("node group %s did not finish its roll (%d of %s replaced), so it may hold nodes of both release %s and %s, "+
			"and extra or cordoned nodes; roll it again to finish", name, state.Replaced, wording.Count(len(state.Old), "node"), r.From.Release, r.To.Release)
	}
	all := []rack.Leftover{own}
	if _, later := t.otherGroups(); !slices.ContainsFunc(later, func(step rack.Step) bool { return step.Journal.Intended }) {
		for _, step := range later {
			if roll, ok := SpecOf(step).(*RollGroup); ok && step.Status != rack.StepDone {
				all = append(all, roll.notBegun(step.Target))
			}
		}
	}
	return all
}

func (r RollGroup) notBegun(name string) rack.Leftover {
	return rack.Leftover{
		Kind: "not_rolled", Resource: "nodegroup/" + name,
		Message: fmt.Sprintf("the roll of node group %s was not begun, so it stays on release %s", name, r.From.Release),
	}
}
