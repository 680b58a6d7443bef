package rack

import "time"

// Request is a change as its author asked for it. It is stored with its apply and resolved again
// when the apply starts, since the applies ahead of it may have been rolled back.
type Request struct {
	Kind           ApplyKind         `json:"kind"`
	Params         map[string]string `json:"params,omitempty"`   // KindSet: as typed; empty unsets
	Unset          []string          `json:"unset,omitempty"`    // KindSet: names, as typed
	Version        Version           `json:"version,omitzero"`   // KindVersion
	Revision       int64             `json:"revision,omitempty"` // KindRevert
	Target         Settings          `json:"target,omitzero"`    // KindRevert: the rack at Revision. KindImport: what the cluster shows
	Trim           bool              `json:"trim,omitempty"`     // KindSet and KindRevert: trim in the same apply
	Groups         []string          `json:"groups,omitempty"`   // KindTrim and KindRoll: node groups; empty means all
	Roll           Roll              `json:"roll,omitzero"`      // KindRoll
	Import         Import            `json:"import,omitzero"`    // KindImport
	Confirm        bool              `json:"confirm,omitempty"`
	OverwriteDrift bool              `json:"overwrite_drift,omitempty"`
	// RiskDigest confirms the risks that it covers and no others, with or without Confirm.
	RiskDigest RiskDigest `json:"risk_digest,omitempty"`
	// OverrideFreeze lets it start in a freeze. Only an admin may set it.
	OverrideFreeze bool `json:"override_freeze,omitempty"`
	// Unexplained means that the reason is rackd's own, in place of one that the client cannot send.
	Unexplained bool `json:"unexplained,omitempty"`
}

// Trims reports whether the request removes surplus nodes, alone or along with a change of values.
func (r Request) Trims() bool { return r.Trim || r.Kind == KindTrim }

// Import is what the service learned as it read a cluster into Request.Target.
type Import struct {
	// QueueEdits is the rack's from before the cluster was read. If it has moved, an apply may have changed the cluster.
	QueueEdits int64 `json:"queue_edits,omitempty"`
	// Findings say what no value could express. They are the apply's warnings.
	Findings []Finding `json:"findings,omitempty"`
}

// Roll says what a roll moves node groups to.
type Roll struct {
	Release           string `json:"release,omitempty"`            // of the EKS image; empty means the newest
	KubernetesVersion string `json:"kubernetes_version,omitempty"` // empty keeps each group's
	Force             bool   `json:"force,omitempty"`              // EKS removes the pods that it cannot evict
}

// Status is where an apply stands.
type Status string

// The statuses of an apply.
const (
	StatusQueued         Status = "queued"
	StatusRunning        Status = "running"
	StatusRollingBack    Status = "rolling_back"
	StatusSucceeded      Status = "succeeded"
	StatusRolledBack     Status = "rolled_back"
	StatusNeedsAttention Status = "needs_attention"
	StatusCancelled      Status = "cancelled"
	StatusRejected       Status = "rejected"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool {
	return s != StatusQueued && s != StatusRunning && s != StatusRollingBack
}

// Apply is one accepted change and the work of carrying it out.
type Apply struct {
	ID      string
	RackID  int64
	Rack    string
	Request Request
	Status  Status
	Changes []Change
	Risks   []Risk // those found at acceptance, and then those of the plan that it runs

	Steps     []Step
	Warnings  []Finding
	Leftovers []Leftover
	Failure   *Failure

	Clearance       Clearance
	CancelRequested bool
	Canceller       Signer    // zero unless someone cancelled it
	ForwardOnly     bool      // a step that cannot be undone has begun
	Deadline        time.Time // zero while queued

	ActorID    string // the principal's id; empty if an older release wrote the row
	Actor      string // the principal's name
	OnBehalfOf string // the user that a delegate token acted for
	Reason     string
	CreatedAt  time.Time
	StartedAt  time.Time // zero while queued
	FinishedAt time.Time // zero until it ends
}

// FailureCode names why an apply did not succeed.
type FailureCode string

// The causes of failure.
const (
	FailureBlocked        FailureCode = "blocked"
	FailureCancelled      FailureCode = "cancelled"
	FailureDeadline       FailureCode = "deadline_exceeded"
	FailureAccessDenied   FailureCode = "access_denied"
	FailureQuota          FailureCode = "quota_exceeded"
	FailureRefused        FailureCode = "refused"
	FailureUpdateFailed   FailureCode = "update_failed"
	FailureNotReady       FailureCode = "not_ready"
	FailureUndoFailed     FailureCode = "undo_failed"
	FailureInvalid        FailureCode = "invalid"
	FailureUnconfirmed    FailureCode = "confirmation_required"
	FailureNeedsAttention FailureCode = "rack_needs_attention"
	FailureInternal       FailureCode = "internal"
)

// Failure is why an apply did not succeed.
type Failure struct {
	Code    FailureCode `json:"code"`
	Message string      `json:"message"`
	// Values says which values stand, once the apply has ended.
	Values string `json:"values,omitempty"`
	// Cause is what went wrong, if Message also says which values stand and what is left.
	Cause string `json:"cause,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// Leftover is something that an apply left in the cloud, with the way to remove it.
type Leftover struct {
	Kind     string `json:"kind"`
	Resource string `json:"resource"`
	Message  string `json:"message"`
	Nodes    int    `json:"nodes,omitempty"`
	Pending  int    `json:"pending,omitempty"` // launches that AWS is still attempting
	Command  string `json:"command,omitempty"`
}

// Level is an event's severity.
type Level string

// The levels of event.
const (
	LevelInfo    Level = "INFO"
	LevelNotice  Level = "NOTICE"
	LevelWarning Level = "WARNING"
	LevelError   Level = "ERROR"
)

// Event is one line of an apply's log. The store sets Seq, which counts from 1 with no gaps, and Time.
type Event struct {
	Seq     int64
	Time    time.Time
	Level   Level
	Message string
}
