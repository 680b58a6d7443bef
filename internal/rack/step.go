package rack

import (
	"cmp"
	"encoding/json"
	"time"
)

// StepKind names one of the things that an apply can do. Package steps has a file for each.
type StepKind string

// StepStatus is where a step stands.
type StepStatus string

// The statuses of a step.
const (
	StepPending StepStatus = "pending"
	StepRunning StepStatus = "running"
	StepDone    StepStatus = "done"
	StepFailed  StepStatus = "failed"
	StepUndoing StepStatus = "undoing"
	StepUndone  StepStatus = "undone"
	// StepStuck is a step whose undo failed.
	StepStuck StepStatus = "stuck"
)

// Reversibility says what a rollback does with a step.
type Reversibility string

// The degrees of reversibility.
const (
	// Undoable steps are undone.
	Undoable Reversibility = ""
	// Sticky steps keep whatever effect they had. Their undo only finds out whether they had one.
	Sticky Reversibility = "sticky"
	// Final steps cannot be undone. Once one begins, the apply only goes forward.
	Final Reversibility = "final"
)

// Step is one piece of an apply's plan, with the record of how far it has come. Only its kind's own
// code reads Spec and State; the engine and the front ends go by the other fields.
type Step struct {
	Kind StepKind `json:"kind"`
	// Stage orders the steps, counting from 1. Those of one stage run side by side.
	Stage   int    `json:"stage"`
	Target  string `json:"target"`
	Summary string `json:"summary"`
	// Title and Particulars, if set, are Summary in two parts, the second of which spells out Diff.
	Title       string      `json:"title,omitempty"`
	Particulars string      `json:"particulars,omitempty"`
	Diff        []FieldDiff `json:"diff,omitempty"`
	// Spec is what the planner asks for. It never changes.
	Spec json.RawMessage `json:"spec"`

	Reversibility Reversibility `json:"reversibility,omitempty"`
	// KeepsParams are the parameters whose new values stand through a rollback, if the step took effect.
	KeepsParams []string `json:"keeps_params,omitempty"`
	// KeptWithNext means that a rollback leaves the step's work in place if a step of the next stage keeps an effect.
	KeptWithNext bool `json:"kept_with_next,omitempty"`
	// UndoRemoves means that the undo takes away something that later steps put to use.
	UndoRemoves bool `json:"undo_removes,omitempty"`
	// Retires names the node group that the step deletes, or else its undo.
	Retires string `json:"retires,omitempty"`
	// Successors must stand before the step cordons, drains or deletes anything. UndoSuccessors
	// are the same for its undo.
	Successors     []Successor `json:"successors,omitempty"`
	UndoSuccessors []Successor `json:"undo_successors,omitempty"`

	Status   StepStatus `json:"status"`
	Detail   string     `json:"detail,omitempty"` // what it waits for, or why it failed
	Progress *Progress  `json:"progress,omitempty"`
	Journal  Journal    `json:"journal,omitzero"`
	// State is what the step's kind remembers between runs.
	State     json.RawMessage `json:"state,omitempty"`
	Leftovers []Leftover      `json:"leftovers,omitempty"`
}

// Heading says in short what the step does.
func (s Step) Heading() string { return cmp.Or(s.Title, s.Summary) }

// MayHaveEffect reports whether the step has begun to write, and has not been undone.
func (s Step) MayHaveEffect() bool { return s.Journal.Intended && s.Status != StepUndone }

// Progress counts what a step has got done.
type Progress struct {
	Done int  `json:"done"`
	Want int  `json:"want"`
	Unit Unit `json:"unit"`
	// Waiting means that the step waits for nothing but this count, so that its Detail adds nothing.
	Waiting bool `json:"waiting,omitempty"`
}

// Unit is what a Progress counts, in words that can follow "2 of 3".
type Unit string

// The units of progress.
const (
	NodesReady    Unit = "nodes Ready"
	NodesDrained  Unit = "nodes drained"
	NodesRemoved  Unit = "nodes removed"
	NodesReplaced Unit = "nodes replaced"
)

// Journal is what a step of any kind remembers between runs.
type Journal struct {
	// Intended is recorded before the step's first write: from then on there may be something to undo.
	Intended bool `json:"intended,omitempty"`
	// Sent means that the write was accepted, and only waiting is left. An undo starts without it,
	// and sets it for its own write.
	Sent bool `json:"sent,omitempty"`
	// Kept means that the step took an effect that stays through a rollback.
	Kept bool `json:"kept,omitempty"`
	// InDoubt means that the undo began while a call had no answer.
	InDoubt bool `json:"in_doubt,omitempty"`
	// Overtime means that the undo has been given more time after the rollback's deadline.
	Overtime bool   `json:"overtime,omitempty"`
	Token    string `json:"token,omitempty"`     // of a call whose outcome is not known yet
	UpdateID string `json:"update_id,omitempty"` // of an EKS update that has not been seen to end

	Retry   Backoff `json:"retry,omitzero"` // of calls that failed
	EKSPoll Backoff `json:"look,omitzero"`  // of reads from EKS during a wait
	// Since is when the present wait began.
	Since   time.Time `json:"since,omitzero"`
	Failure *Failure  `json:"failure,omitempty"` // of a failed step
	// Emitted holds the keys of the events that must not be repeated.
	Emitted []string `json:"told,omitempty"`
}

// Backoff spaces out something that is done again and again.
type Backoff struct {
	Count int       `json:"count"`
	Next  time.Time `json:"next"`
}
