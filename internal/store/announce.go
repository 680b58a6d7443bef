package store

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/userdata"
	"github.com/rackd/rackd/internal/wording"
)

// announce adds an event to the feed, which commits with the transaction. A reader must reach all of racks.
func (tx *transaction) announce(e rack.FleetEvent, racks ...string) {
	e.Data.Message, e.Data.Reason = fmt.Sprintf("%.1500s", userdata.MaskText(e.Data.Message)), userdata.MaskText(e.Data.Reason)
	tx.logs.Queue(`INSERT INTO feed (at, type, rack, racks, labels, data) SELECT at, $1, $2, coalesce($3::text[], '{}'), $4, $5 FROM log_time() at`,
		e.Type, e.Rack, racks, e.LabelSets, e.Data)
}

func (tx *transaction) announceOn(r rack.Rack, kind rack.EventType, data rack.EventData) {
	tx.announce(rack.FleetEvent{Type: kind, Rack: r.Name, Data: data, LabelSets: []map[string]string{r.Labels}}, r.Name)
}

// sentence joins what has happened and, if there is one, its cause.
func sentence(what, cause string) string { return strings.TrimSuffix(what+": "+cause, ": ") }

var applyVerbs = map[rack.Status]string{
	rack.StatusRunning: "started", rack.StatusSucceeded: "succeeded", rack.StatusRolledBack: "was rolled back",
	rack.StatusNeedsAttention: "needs attention", rack.StatusCancelled: "was cancelled", rack.StatusRejected: "was rejected",
}

// subjectOf names a change by its kind and its parameters.
func subjectOf(req rack.Request, changes []rack.Change) string {
	var names []string
	for _, change := range changes {
		names = append(names, change.Param)
	}
	return strings.TrimSuffix(cmp.Or(req.Kind.Traits().Title, "Apply")+" of "+wording.Some(names), " of ")
}

func (tx *RackTx) announceApply(a rack.Apply) {
	verb, announced := applyVerbs[a.Status]
	if !announced {
		return
	}
	kind, failure := a.Status.EventType(), cmp.Or(a.Failure, &rack.Failure{})
	if a.Status == rack.StatusRunning {
		kind = rack.EventApplyStarted
	}
	tx.announceOn(tx.Rack, kind, rack.EventData{
		Message: sentence(fmt.Sprintf("%s on %s %s", subjectOf(a.Request, a.Changes), a.Rack, verb), failure.Message), ErrorCode: string(failure.Code),
		ApplyID: a.ID, ProposalID: a.Clearance.ProposalID, RolloutID: a.Clearance.RolloutID,
		Actor: rack.Signer{Name: a.Actor, OnBehalfOf: a.OnBehalfOf}.String(), Reason: a.Reason,
	})
}

func (tx *RackTx) announceProposal(p rack.Proposal) {
	state := map[rack.ProposalStatus]string{
		rack.ProposalPending: "waits for approval", rack.ProposalStarted: "has started", rack.ProposalExpired: "has expired",
	}[p.Status]
	cause := p.Detail
	if p.Status.Open() {
		cause = ""
	}
	tx.announceOn(tx.Rack, p.Status.EventType(), rack.EventData{
		Message:    sentence(fmt.Sprintf("A proposal for %s %s", p.Rack, cmp.Or(state, "is "+string(p.Status))), cause),
		ProposalID: p.ID, ApplyID: p.ApplyID, Actor: p.Author.String(), Reason: p.Reason,
	})
}

func (tx *transaction) announceRollout(before, r rack.Rollout) {
	say := func(kind rack.EventType, what, cause string) {
		tx.announce(rack.FleetEvent{Type: kind, LabelSets: r.LabelSets, Data: rack.EventData{
			Message:   sentence(fmt.Sprintf("The rollout to %s (%s) %s", wording.Count(len(r.Members), "rack"), r.Title, what), cause),
			RolloutID: r.ID, Actor: r.Author.String(), Reason: r.Reason,
		}}, r.RackNames()...)
	}
	if before.Stage > 0 && r.Stage > before.Stage {
		say(rack.EventStageSucceeded, fmt.Sprintf("has passed stage %d of %d", before.Stage, len(r.Soaks)), "")
	}
	switch r.Status {
	case before.Status:
	case rack.RolloutPending:
		say(r.Status.EventType(), "waits for approval", "")
	case rack.RolloutSucceeded:
		say(r.Status.EventType(), "has succeeded", "")
	default:
		say(r.Status.EventType(), "is "+string(r.Status), r.Detail)
	}
}

// announceCheck tells what a drift check has found that the one before had not.
func (tx *transaction) announceCheck(r rack.Rack, check rack.DriftCheck, wasUnreachable, hadDrift bool) {
	say := func(when bool, kind rack.EventType, format string, args ...any) {
		if when {
			tx.announceOn(r, kind, rack.EventData{Message: fmt.Sprintf(format, args...)})
		}
	}
	read := check.Error == ""
	say(!read && !wasUnreachable, rack.EventRackUnreachable, "Rack %s is unreachable: %s", r.Name, check.Error)
	say(read && wasUnreachable, rack.EventRackReachable, "Rack %s can be reached again", r.Name)
	say(read && !hadDrift && check.Differences > 0, rack.EventDriftFound, "Rack %s has drifted from its values, in %s", r.Name, wording.Count(check.Differences, "field"))
	say(read && hadDrift && check.Differences == 0, rack.EventDriftCleared, "Rack %s has no drift any more", r.Name)
}

// loosened is the data of the event that goes with an audit entry of ActionGuardLoosen.
func loosened(e rack.AuditEntry) rack.EventData {
	subject := "A guard of " + e.Rack
	if e.Rack == "" {
		subject = "Freeze " + e.Target
	}
	return rack.EventData{Message: subject + " was loosened: " + e.Detail, Actor: rack.Signer{Name: e.Actor, OnBehalfOf: e.OnBehalfOf}.String(), Reason: e.Reason}
}
