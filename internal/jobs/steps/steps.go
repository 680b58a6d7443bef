// Package steps has the kinds of step, one in each file that calls Register, and carries them out
// one short turn at a time.
//
// Any turn may be the last that its process sees, and may be repeated by another. So a step
// records its intent before it calls out, and begins each write by checking whether it is already
// done. No turn waits: it says what it is waiting for and returns.
package steps

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/rack"
)

// Spec is what the planner asks of one step. It is stored as JSON, so a field that a release has
// written must stay readable.
type Spec interface {
	Kind() rack.StepKind
}

// Action is a Spec with the code that carries it out. State is what it remembers between turns; it
// starts as the zero value, and is stored with each write's intent and at the end of each turn.
//
// Each method reports whether its part is over, and is called turn after turn until it is. A
// *rack.Failure fails the step, and a *cloud.Error does so or is retried, as its fault says.
type Action[State any] interface {
	Spec
	// Do makes the step's write, unless that has been made.
	Do(ctx context.Context, t *Turn, state *State) (bool, error)
	// Check waits for the write to take effect. Clearing Journal.Sent sends the step back to Do.
	Check(ctx context.Context, t *Turn, state *State) (bool, error)
	// Undo reverses whatever Do did, however far it came.
	Undo(ctx context.Context, t *Turn, state *State) (bool, error)
}

// NoState is the State of a kind that needs only the journal.
type NoState struct{}

// noWait is the Check of a kind whose write is complete when it is answered.
type noWait struct{}

func (noWait) Check(context.Context, *Turn, *NoState) (bool, error) { return true, nil }

// phase picks one of an Action's methods.
type phase int

const (
	doing phase = iota
	checking
	undoing
)

// kind is an Action without its types.
type kind struct {
	newSpec func() Spec
	run     func(ctx context.Context, t *Turn, p phase) (bool, error)
}

var kinds = map[rack.StepKind]kind{}

// Register adds a kind of step. Call it from init.
func Register[A Action[State], State any]() {
	var zero A
	kinds[zero.Kind()] = kind{
		newSpec: func() Spec { return any(new(A)).(Spec) },
		run: func(ctx context.Context, t *Turn, p phase) (bool, error) {
			var action A
			var state State
			if err := cmp.Or(decode(t.Step.Spec, &action), decode(t.Step.State, &state)); err != nil {
				return false, fail(rack.FailureInternal, "the stored step cannot be read: %v", err)
			}
			t.storeState = func() { t.Step.State = encode(state) }
			defer t.storeState()
			switch p {
			case doing:
				return action.Do(ctx, t, &state)
			case checking:
				return action.Check(ctx, t, &state)
			default:
				return action.Undo(ctx, t, &state)
			}
		},
	}
}

// Kinds lists the kinds of step that this release can carry out.
func Kinds() []rack.StepKind { return slices.Sorted(maps.Keys(kinds)) }

// WithSpec is the step with that spec and its kind.
func WithSpec(step rack.Step, spec Spec) rack.Step {
	step.Kind, step.Spec = spec.Kind(), encode(spec)
	return step
}

// SpecOf is a pointer to a copy of the step's spec. It is nil for a step that this release cannot read.
func SpecOf(step rack.Step) Spec {
	k, known := kinds[step.Kind]
	if !known {
		return nil
	}
	spec := k.newSpec()
	if decode(step.Spec, spec) != nil {
		return nil
	}
	return spec
}

// StateOf is a copy of the step's state. What cannot be read counts as not begun.
func StateOf[State any](step rack.Step) (state State) {
	_ = decode(step.State, &state)
	return state
}

func encode[T any](value T) json.RawMessage {
	text, _ := json.Marshal(value) // specs and states are plain data, which cannot fail
	return text
}

func decode[T any](text json.RawMessage, into T) error {
	if len(text) == 0 {
		return nil
	}
	return json.Unmarshal(text, into)
}

func (t *Turn) run(ctx context.Context, p phase) (bool, error) {
	k, known := kinds[t.Step.Kind]
	if !known {
		return false, fail(rack.FailureInternal, "this release does not know steps of kind %s", t.Step.Kind)
	}
	if t.Step.Progress != nil {
		t.Step.Progress.Waiting = false
	}
	return k.run(ctx, t, p)
}

// Advance takes the step one turn forward, and reports whether it is done.
func Advance(ctx context.Context, t *Turn) (bool, error) {
	if t.journal().Sent {
		return t.run(ctx, checking)
	}
	// The check waits for the next turn, since this one's shared lists may predate the write.
	sent, err := t.run(ctx, doing)
	t.journal().Sent = sent && err == nil
	return false, err
}

// BeginUndo resets the step's journal for its rollback.
func BeginUndo(step *rack.Step) {
	old := step.Journal
	// Only EKS calls have a token. For the others, a step that is still writing is all there is to go by.
	inDoubt := old.Token != "" || step.Status == rack.StepRunning && !old.Sent
	step.Status, step.Detail, step.Progress = rack.StepUndoing, "", nil
	step.Journal = rack.Journal{Intended: old.Intended, UpdateID: old.UpdateID, Emitted: old.Emitted, InDoubt: inDoubt}
}

// doubtPolls is how long a call with no answer gets to arrive, before an undo checks for its effect.
const doubtPolls = 5

// Undo takes the step one turn back, and reports whether that is over.
func Undo(ctx context.Context, t *Turn) (bool, error) {
	if journal := t.journal(); journal.InDoubt {
		if !t.lasted(doubtPolls) {
			return t.wait("waiting to see whether an unanswered call took effect")
		}
		journal.InDoubt = false
		t.resetClock()
	}
	// A step that drains checks its successors as it goes.
	if !t.journal().Sent && DrainOf(SpecOf(*t.Step)) == nil {
		if _, err := t.unreadySuccessor(ctx, true); err != nil {
			return false, err
		}
	}
	return t.run(ctx, undoing)
}

func fail(code rack.FailureCode, format string, args ...any) error {
	return &rack.Failure{Code: code, Message: fmt.Sprintf(format, args...)}
}
