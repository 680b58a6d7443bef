package rack

import "time"

// StepKind names one of the closed set of things that an apply can do.
type StepKind string

// The kinds of step, each with the field of Step that describes it.
const (
	StepAuthMode       StepKind = "set_auth_mode"     // none
	StepUpdateGroup    StepKind = "update_node_group" // Group
	StepCapGroup       StepKind = "cap_node_group"    // Group
	StepCreateGroup    StepKind = "create_node_group" // NewGroup, and Drain for the undo
	StepDeleteGroup    StepKind = "delete_node_group" // Template, and Drain for a last look
	StepDrain          StepKind = "drain_nodes"       // Drain
	StepUncordon       StepKind = "uncordon_nodes"    // Drain
	StepApplyObject    StepKind = "apply_object"      // Object, and Drain for the undo of a new pool
	StepDeleteObject   StepKind = "delete_object"     // Object, and Drain for a pool's last look
	StepEditDeployment StepKind = "edit_deployment"   // Deployment
	StepCreateQueue    StepKind = "create_queue"      // none
	StepDeleteQueue    StepKind = "delete_queue"      // none
)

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

// Step is one piece of an apply's plan, with the record of how far it has come.
type Step struct {
	Kind StepKind `json:"kind"`
	// Stage orders the steps, counting from 1. Those of one stage run side by side.
	Stage   int    `json:"stage"`
	Target  string `json:"target"`
	Summary string `json:"summary"`
	// Final marks a step that cannot be undone. Once one begins, the apply only goes forward.
	Final bool        `json:"final,omitempty"`
	Diff  []FieldDiff `json:"diff,omitempty"`

	Group      *GroupChange      `json:"group,omitempty"`
	NewGroup   *NewGroup         `json:"new_group,omitempty"`
	Drain      *Drain            `json:"drain,omitempty"`
	Object     *ObjectChange     `json:"object,omitempty"`
	Deployment *DeploymentChange `json:"deployment,omitempty"`
	// Template names the launch template that goes with a deleted group, if rackd made it.
	Template string `json:"template,omitempty"`
	// Successors must stand before the step cordons, drains or deletes anything. UndoSuccessors
	// are the same for its undo.
	Successors     []Successor `json:"successors,omitempty"`
	UndoSuccessors []Successor `json:"undo_successors,omitempty"`

	Status    StepStatus `json:"status"`
	Detail    string     `json:"detail,omitempty"` // what it waits for, or why it failed
	Progress  *Progress  `json:"progress,omitempty"`
	Journal   Journal    `json:"journal,omitzero"`
	Leftovers []Leftover `json:"leftovers,omitempty"`
}

// Progress counts the nodes that a step has made Ready, or has drained.
type Progress struct {
	Done int `json:"done"`
	Want int `json:"want"`
}

// Journal is what any step remembers between runs.
type Journal struct {
	// Intended is recorded before the step's first write: from then on there may be something to undo.
	Intended bool `json:"intended,omitempty"`
	// Sent means that the write was accepted, and only waiting is left.
	Sent bool `json:"sent,omitempty"`
	// Kept means that the step's effect stays through a rollback.
	Kept bool `json:"kept,omitempty"`
	// InDoubt means that the undo began while a call had no answer.
	InDoubt bool `json:"in_doubt,omitempty"`
	// Overtime means that the undo has been given more time after the rollback's deadline.
	Overtime bool   `json:"overtime,omitempty"`
	Token    string `json:"token,omitempty"`     // of a call whose outcome is not known yet
	UpdateID string `json:"update_id,omitempty"` // of an EKS update that has not been seen to end

	Retry Backoff `json:"retry,omitzero"` // of calls that failed
	Look  Backoff `json:"look,omitzero"`  // of questions to EKS during a wait
	// Since is when the present wait, or the present bad sign, began.
	Since   time.Time `json:"since,omitzero"`
	Failure *Failure  `json:"failure,omitempty"` // of a failed step
	// Issues are those that EKS reported at the last look.
	Issues []Issue `json:"issues,omitempty"`
	// Told holds the keys of the events that must not be repeated.
	Told []string `json:"told,omitempty"`
}

// Backoff spaces out something that is done again and again.
type Backoff struct {
	Count int       `json:"count"`
	Next  time.Time `json:"next"`
}
