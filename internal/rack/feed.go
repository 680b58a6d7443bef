package rack

import "time"

// EventType says what a FleetEvent is about.
type EventType string

// The types of event that no status names. The others are "apply.", "proposal." or "rollout." and the new status.
const (
	EventApplyStarted    EventType = "apply.started"
	EventDriftFound      EventType = "drift.found"
	EventDriftCleared    EventType = "drift.cleared"
	EventRackUnreachable EventType = "rack.unreachable"
	EventRackReachable   EventType = "rack.reachable"
	EventGuardLoosened   EventType = "guard.loosened"
	EventStageSucceeded  EventType = "rollout.stage_succeeded"
	// EventTest goes to one webhook, and is not in the feed.
	EventTest EventType = "webhook.test"
)

// EventTypes lists every type that the feed holds.
func EventTypes() []EventType {
	types := []EventType{EventApplyStarted}
	for _, status := range []Status{StatusSucceeded, StatusRolledBack, StatusNeedsAttention, StatusCancelled, StatusRejected} {
		types = append(types, status.EventType())
	}
	types = append(types, EventDriftFound, EventDriftCleared, EventRackUnreachable, EventRackReachable, EventGuardLoosened)
	for _, status := range ProposalStatuses {
		types = append(types, status.EventType())
	}
	for _, status := range RolloutStatuses {
		types = append(types, status.EventType())
	}
	return append(types, EventStageSucceeded)
}

// EventType is that of an apply which ends with the status.
func (s Status) EventType() EventType { return EventType("apply." + s) }

// EventType is that of a proposal which takes the status.
func (s ProposalStatus) EventType() EventType { return EventType("proposal." + s) }

// EventType is that of a rollout which takes the status.
func (s RolloutStatus) EventType() EventType { return EventType("rollout." + s) }

// FleetEvent is something that has happened in the fleet. Unlike an Event, it is no line of an apply's log.
type FleetEvent struct {
	ID   string    `json:"id"`
	Seq  int64     `json:"seq"`
	Type EventType `json:"type"`
	Time time.Time `json:"time"`
	Rack string    `json:"rack"` // empty for a rollout, and for a freeze
	Data EventData `json:"data"`
	// LabelSets are those that its racks had. There are none if it concerns the whole fleet.
	LabelSets []map[string]string `json:"-"`
}

// EventData holds no user data, since it leaves rackd.
type EventData struct {
	Message    string `json:"message"`
	ApplyID    string `json:"apply_id,omitempty"`
	ProposalID string `json:"proposal_id,omitempty"`
	RolloutID  string `json:"rollout_id,omitempty"`
	Actor      string `json:"actor,omitempty"`
	Reason     string `json:"reason,omitempty"`
	ErrorCode  string `json:"error_code,omitempty"`
}
