package rack

import (
	"fmt"
	"slices"
	"time"
)

// RolloutStatus is where a rollout stands.
type RolloutStatus string

// The statuses of a rollout. The last two are final.
const (
	RolloutPending   RolloutStatus = "pending" // it waits for a second person
	RolloutRunning   RolloutStatus = "running"
	RolloutPaused    RolloutStatus = "paused"
	RolloutSucceeded RolloutStatus = "succeeded"
	RolloutCancelled RolloutStatus = "cancelled"
)

// RolloutStatuses lists every status of a rollout.
var RolloutStatuses = []RolloutStatus{RolloutPending, RolloutRunning, RolloutPaused, RolloutSucceeded, RolloutCancelled}

// Ended reports whether the status is final.
func (s RolloutStatus) Ended() bool { return s == RolloutSucceeded || s == RolloutCancelled }

// MemberStatus is where one rack of a rollout stands.
type MemberStatus string

// The statuses of a rollout's rack.
const (
	MemberWaiting     MemberStatus = "waiting"
	MemberRunning     MemberStatus = "running"
	MemberRollingBack MemberStatus = "rolling_back"
	MemberSucceeded   MemberStatus = "succeeded"
	MemberUnchanged   MemberStatus = "unchanged" // it needed no apply
	MemberFailed      MemberStatus = "failed"    // its apply did, or it could not start
	MemberUnhealthy   MemberStatus = "unhealthy" // after the soak
	MemberSkipped     MemberStatus = "skipped"
	MemberCancelled   MemberStatus = "cancelled" // with the rollout, before it started
)

// Live reports whether the rack's apply has not ended, and so takes a slot.
func (s MemberStatus) Live() bool { return s == MemberRunning || s == MemberRollingBack }

// Troubled reports whether the rack holds the rollout up until someone resumes it or skips the rack.
func (s MemberStatus) Troubled() bool { return s == MemberFailed || s == MemberUnhealthy }

// Done reports whether the rack lets its stage end.
func (s MemberStatus) Done() bool {
	return s == MemberSucceeded || s == MemberUnchanged || s == MemberSkipped
}

// Member is one rack of a rollout.
type Member struct {
	Rack    string       `json:"rack"`
	RackID  int64        `json:"rack_id"`
	Stage   int          `json:"stage"` // from 1
	Status  MemberStatus `json:"status"`
	Detail  string       `json:"detail,omitempty"`   // what it waits for, or what went wrong
	ApplyID string       `json:"apply_id,omitempty"` // of its latest attempt
	// Healthy means that it has passed the look at the end of the present soak.
	Healthy bool `json:"healthy,omitempty"`
}

// Follow takes the status of the rack's apply.
func (m *Member) Follow(status Status, failure string) {
	switch m.Detail = failure; {
	case status == StatusSucceeded:
		m.Status = MemberSucceeded
	case status == StatusRollingBack:
		m.Status = MemberRollingBack
	case status.Ended():
		m.Status = MemberFailed
	}
}

// Rollout is one change of many racks, in stages. Its methods change nothing but the value.
type Rollout struct {
	ID       string    `json:"id"`
	Kind     ApplyKind `json:"kind"`
	Title    string    `json:"title"` // what it does, with no values
	Selector string    `json:"selector,omitempty"`
	Undoes   string    `json:"undoes,omitempty"` // the id of another rollout
	Reason   string    `json:"reason,omitempty"`
	// Digest stands for all that an approver agrees to.
	Digest      string              `json:"digest"`
	Soaks       []time.Duration     `json:"soaks"`                  // one for each stage
	MaxParallel int                 `json:"max_parallel,omitempty"` // zero: a whole stage at once
	Members     []Member            `json:"members"`                // by stage and name
	LabelSets   []map[string]string `json:"label_sets"`             // those that its racks had at its creation
	Warnings    []Finding           `json:"warnings,omitempty"`     // of its plan as a whole

	Status RolloutStatus `json:"status"`
	Detail string        `json:"detail,omitempty"` // what it waits for, or why it stopped
	// Held means that someone paused it, and not a failure.
	Held bool `json:"held,omitempty"`
	// LastKey stands for the last resume or skip that had an idempotency key, whose repeat must not pass a later failure.
	LastKey   []byte    `json:"last_key,omitempty"`
	Stage     int       `json:"stage"`
	SoakUntil time.Time `json:"soak_until,omitzero"` // zero until every rack of the stage is done

	Author    Signer    `json:"author"`
	Approver  Signer    `json:"approver,omitzero"`
	CreatedAt time.Time `json:"created_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
}

// Member finds a rack by its name, or returns nil.
func (r *Rollout) Member(name string) *Member {
	if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.Rack == name }); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

// Those lists the racks whose status passes the test.
func (r *Rollout) Those(test func(MemberStatus) bool) []Member {
	return slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return !test(m.Status) })
}

// InStage lists the racks of the present stage that have the status.
func (r *Rollout) InStage(status MemberStatus) []Member {
	return slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return m.Stage != r.Stage || m.Status != status })
}

// RackNames lists the names of all its racks.
func (r *Rollout) RackNames() []string {
	names := make([]string, len(r.Members))
	for i, m := range r.Members {
		names[i] = m.Rack
	}
	return names
}

// FreeSlots is how many applies may start now. From the moment that one begins to roll back, none may.
func (r *Rollout) FreeSlots() int {
	failing := r.Those(func(s MemberStatus) bool { return s.Troubled() || s == MemberRollingBack })
	switch {
	case r.Status != RolloutRunning || len(failing) > 0:
		return 0
	case r.MaxParallel == 0:
		return len(r.Members)
	}
	return max(0, r.MaxParallel-len(r.Those(MemberStatus.Live)))
}

// MayStart reports whether it is the rack's turn.
func (r *Rollout) MayStart(m *Member) bool {
	return m.Status == MemberWaiting && m.Stage == r.Stage && r.FreeSlots() > 0
}

// Settle draws the consequences of its racks' statuses for a running rollout: it pauses, or begins the stage's soak.
func (r *Rollout) Settle(now time.Time) {
	if r.Status != RolloutRunning {
		return
	}
	troubled, rollingBack := r.Those(MemberStatus.Troubled), r.InStage(MemberRollingBack)
	switch {
	case len(troubled) > 0:
		verb := "failed"
		if troubled[0].Status == MemberUnhealthy {
			verb = "is unhealthy"
		}
		r.Status, r.Detail = RolloutPaused, fmt.Sprintf("%s %s: %s", troubled[0].Rack, verb, troubled[0].Detail)
	case len(rollingBack) > 0:
		r.Detail = rollingBack[0].Rack + " is rolling back, so nothing new starts"
	case slices.ContainsFunc(r.Members, func(m Member) bool { return m.Stage == r.Stage && !m.Status.Done() }):
		r.Detail = ""
	case r.SoakUntil.IsZero():
		if r.SoakUntil = now; len(r.InStage(MemberSucceeded)) > 0 {
			r.SoakUntil = now.Add(r.Soaks[r.Stage-1])
		}
		for i := range r.Members {
			r.Members[i].Healthy = false
		}
		r.Detail = ""
	}
}

// EndStage moves on to the next stage, or ends the rollout after its last.
func (r *Rollout) EndStage() {
	if r.SoakUntil, r.Detail = (time.Time{}), ""; r.Stage == len(r.Soaks) {
		r.Status = RolloutSucceeded
	} else {
		r.Stage++
	}
}

// Resume tries each failed rack again, and gives each unhealthy one another soak.
func (r *Rollout) Resume() {
	for i := range r.Members {
		switch m := &r.Members[i]; m.Status {
		case MemberFailed:
			m.Status, m.Detail = MemberWaiting, ""
		case MemberUnhealthy:
			m.Status, m.Detail = MemberSucceeded, ""
		default:
		}
	}
	r.Status, r.Detail, r.Held = RolloutRunning, "", false
}

// Cancel ends the rollout. Its live applies go on.
func (r *Rollout) Cancel(detail string) {
	for i := range r.Members {
		if m := &r.Members[i]; m.Status == MemberWaiting {
			m.Status, m.Detail = MemberCancelled, ""
		}
	}
	r.Status, r.Detail, r.SoakUntil = RolloutCancelled, detail, time.Time{}
}

// RackPlan is what a rollout does to one rack. The rack's apply starts only while Effects still hold.
type RackPlan struct {
	Rack    string  `json:"rack"`
	RackID  int64   `json:"rack_id"`
	Stage   int     `json:"stage"`
	Request Request `json:"request"`
	Effects Effects `json:"effects"`
	// Unchanged means that it needs no apply, and has none in progress that could yet alter that.
	Unchanged bool `json:"unchanged,omitempty"`
}
