package rack

// StepKind names one of the closed set of things that an apply can do.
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

	Status   StepStatus `json:"status"`
	Detail   string     `json:"detail,omitempty"` // what it waits for, or why it failed
	Progress *Progress  `json:"progress,omitempty"`
}

// Progress counts the nodes that a step has made Ready, or has drained.
type Progress struct {
	Done int `json:"done"`
	Want int `json:"want"`
}
