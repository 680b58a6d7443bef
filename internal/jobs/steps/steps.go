// Package steps carries out the steps of a plan, one short turn at a time.
//
// Any turn may be the last that its process sees, and may be repeated by another. So a step
// records its intent before it calls out, and begins each write by asking whether it is already
// done. No turn waits: it says what it is waiting for and returns.
package steps

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/rack"
)

// action is one kind of step. Each method reports whether its part is over, and is called turn
// after turn until it is. A *rack.Failure is final; a *cloud.Error is judged by its fault.
type action interface {
	// do makes the step's write, unless that has been made.
	do(ctx context.Context, t *Turn) (bool, error)
	// check waits for the write to take effect. Clearing Journal.Sent sends the step back to do.
	check(ctx context.Context, t *Turn) (bool, error)
	// undo reverses whatever do did, however far it came.
	undo(ctx context.Context, t *Turn) (bool, error)
}

var actions = map[rack.StepKind]action{
	rack.StepAuthMode:       authMode{},
	rack.StepUpdateGroup:    updateGroup{},
	rack.StepCapGroup:       capGroup{},
	rack.StepCreateGroup:    createGroup{},
	rack.StepDeleteGroup:    deleteGroup{},
	rack.StepDrain:          drainNodes{},
	rack.StepUncordon:       uncordonNodes{},
	rack.StepApplyObject:    applyObject{},
	rack.StepDeleteObject:   deleteObject{},
	rack.StepEditDeployment: editDeployment{},
	rack.StepCreateQueue:    setQueue{exists: true},
	rack.StepDeleteQueue:    setQueue{exists: false},
}

// Kinds lists the kinds of step that this release can carry out.
func Kinds() []rack.StepKind { return slices.Sorted(maps.Keys(actions)) }

// Advance takes the step one turn forward, and reports whether it is done.
func Advance(ctx context.Context, t *Turn) (bool, error) {
	act, err := actionOf(t.Step)
	if err != nil {
		return false, err
	}
	if t.journal().Sent {
		return act.check(ctx, t)
	}
	// The check waits for the next turn, since this one's shared lists may predate the write.
	sent, err := act.do(ctx, t)
	t.journal().Sent = sent && err == nil
	return false, err
}

// BeginUndo turns a step round.
func BeginUndo(step *rack.Step) {
	old := step.Journal
	// Only EKS calls have a token. For the others, a step that is still writing is all there is to go by.
	inDoubt := old.Token != "" || step.Status == rack.StepRunning && !old.Sent
	step.Status, step.Detail, step.Progress = rack.StepUndoing, "", nil
	step.Journal = rack.Journal{Intended: old.Intended, UpdateID: old.UpdateID, Told: old.Told, InDoubt: inDoubt}
}

// doubtPolls is how long a call with no answer gets to arrive, before an undo looks for its effect.
const doubtPolls = 5

// Undo takes the step one turn back, and reports whether that is over.
func Undo(ctx context.Context, t *Turn) (bool, error) {
	act, err := actionOf(t.Step)
	if err != nil {
		return false, err
	}
	if journal := t.journal(); journal.InDoubt {
		if !t.lasted(doubtPolls) {
			return t.wait("waiting to see whether an unanswered call took effect")
		}
		journal.InDoubt = false
		t.resetClock()
	}
	// A step that drains checks its successors as it goes.
	if t.Step.Drain == nil && !t.journal().Sent {
		if _, err := t.unreadySuccessor(ctx, true); err != nil {
			return false, err
		}
	}
	return act.undo(ctx, t)
}

// UndoRemoves reports whether undoing the step takes away something that later steps put to use:
// nodes, what they launch from, or the queue.
func UndoRemoves(step rack.Step) bool {
	if step.Kind == rack.StepApplyObject {
		return step.Object.Previous == nil && step.Object.Object.Kind != rack.KindNodeOverlay
	}
	return step.Kind == rack.StepCreateGroup || step.Kind == rack.StepCreateQueue
}

func actionOf(step *rack.Step) (action, error) {
	if act, known := actions[step.Kind]; known {
		return act, nil
	}
	return nil, fail(rack.FailureInternal, "this release does not know steps of kind %s", step.Kind)
}

func fail(code rack.FailureCode, format string, args ...any) error {
	return &rack.Failure{Code: code, Message: fmt.Sprintf(format, args...)}
}
