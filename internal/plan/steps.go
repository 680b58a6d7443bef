package plan

import (
	"iter"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/rack"
)

// stage is a step's place in the order of an apply. A rollback runs through it backwards.
type stage int

const (
	stageAuthMode stage = iota // one way, so it goes before anything that could be lost with it
	stageUncordon              // before any step that waits for nodes or for the controller
	stageLabel                 // the controller needs the label before it can make a pool Ready
	stageUntaint               // pods need the system nodes before the pools go
	stageCreateQueue
	stageClasses
	stagePools
	stageDeleteOverlays // while the gate is still on
	stageController
	stageDeleteQueue
	stageOverlays // once the gate is on
	stageParkAutoscaler
	stageGroups // the taint comes only after the pools are Ready
	stageRestoreAutoscaler
	stageAutoscalerFlags // once the new groups exist, and before the old ones are drained
	stageCapGroups
	stageDrainGroups
	stageRollClasses // late, since a rollback cannot bring back the nodes that these replace
	stageRollPools
	stageClosePools
	stageDrainPools
	stageLowerMinimums // of the groups to trim; they stand or fall with the next stage
	stageTrim          // as late as a cancel is possible, since a rollback cannot bring its nodes back
	stageLowerMaximums // those that only the trim makes possible
	stageDeleteGroups  // the deletions cannot be undone
	stageDeletePools
	stageDeleteClasses
	stageRollGroups // and one more for each further group; a roll can stop between them
)

// step is a step with its spec decoded. The spec is a pointer, so the planner can still edit it.
type step struct {
	rack.Step
	spec steps.Spec
}

func decoded(stored []rack.Step) []step {
	all := make([]step, len(stored))
	for i, each := range stored {
		all[i] = step{each, steps.SpecOf(each)}
	}
	return all
}

// ofKind yields the steps that have a spec of that type, each with its spec.
func ofKind[Spec any](all []step) iter.Seq2[step, *Spec] {
	return func(yield func(step, *Spec) bool) {
		for _, each := range all {
			if spec, ok := any(each.spec).(*Spec); ok && !yield(each, spec) {
				return
			}
		}
	}
}

func isKind[Spec any](s step) bool {
	_, ok := any(s.spec).(*Spec)
	return ok
}

// object is the Karpenter object that the step writes or deletes, or nil.
func (s step) object() *rack.Object {
	switch spec := s.spec.(type) {
	case *steps.ApplyObject:
		return &spec.Object
	case *steps.DeleteObject:
		return &spec.Object
	}
	return nil
}

// creates reports whether the step creates a Karpenter object of that kind.
func (s step) creates(kind rack.Kind) bool {
	write, ok := s.spec.(*steps.ApplyObject)
	return ok && write.Object.Kind == kind && write.Previous == nil
}

func (p *planner) add(at stage, spec steps.Spec, described rack.Step) {
	described.Stage, described.Status = int(at), rack.StepPending
	if at >= stageDeleteGroups && at < stageRollGroups {
		described.Reversibility = rack.Final
	}
	p.steps = append(p.steps, step{described, spec})
}

func (p *planner) stepsInOrder() []step {
	return slices.SortedStableFunc(slices.Values(p.steps), func(a, b step) int { return a.Stage - b.Stage })
}

// storedSteps are the steps in order, with the stages that have any numbered from 1.
func (p *planner) storedSteps() (stored []rack.Step) {
	number, last := 0, -1
	for _, each := range p.stepsInOrder() {
		if each.Stage != last {
			number, last = number+1, each.Stage
		}
		each.Stage = number
		stored = append(stored, steps.WithSpec(each.Step, each.spec))
	}
	return stored
}
