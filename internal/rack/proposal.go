package rack

import "time"

// ProposalStatus is where a proposal stands.
type ProposalStatus string

// The statuses of a proposal. All but the first two are final.
const (
	ProposalPending   ProposalStatus = "pending"  // it waits for a second person
	ProposalApproved  ProposalStatus = "approved" // it waits for its time
	ProposalStarted   ProposalStatus = "started"
	ProposalRejected  ProposalStatus = "rejected"
	ProposalWithdrawn ProposalStatus = "withdrawn"
	ProposalExpired   ProposalStatus = "expired"
	ProposalStale     ProposalStatus = "stale"
)

// ProposalStatuses lists every status of a proposal.
var ProposalStatuses = []ProposalStatus{
	ProposalPending, ProposalApproved, ProposalStarted, ProposalRejected, ProposalWithdrawn, ProposalExpired, ProposalStale,
}

// Open reports whether the proposal may still start.
func (s ProposalStatus) Open() bool { return s == ProposalPending || s == ProposalApproved }

// Proposal is a change that waits for approval, for its time, or for both. It holds no place in the rack's queue.
type Proposal struct {
	ID      string
	RackID  int64
	Rack    string
	Request Request
	Reason  string
	// Effects are those of its plan when it was filed. It starts only while they still hold.
	Effects Effects
	// Digest stands for all that an approver agrees to.
	Digest string

	Status   ProposalStatus
	Detail   string // what it waits for, or why it did not start
	Author   Signer
	Approver Signer // zero until it is approved, and for a scheduled change that needs no approval
	ApplyID  string // set once it has started

	NotBefore time.Time // zero: as soon as it may
	NotAfter  time.Time
	CreatedAt time.Time
	ClosedAt  time.Time // zero while it is open
}

// HeldBy reports whether the proposal has to wait for the freeze. An override covers only those that its author could know of.
func (p Proposal) HeldBy(f Freeze) bool {
	return !p.Request.OverrideFreeze || f.CreatedAt.After(p.CreatedAt)
}

// ProposalFilter selects proposals. A zero field selects all.
type ProposalFilter struct {
	Rack   string
	Status ProposalStatus
	Open   bool // only those that may still start
}
