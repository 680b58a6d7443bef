package export

import (
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
)

// History writes an unset value as an empty cell, which no stored value is.
var History = Table[rack.HistoryRow, wire.HistoryRow]{
	Row: historyRow, name: "history",
	header: []string{
		"rack", "revision", "param", "old", "new", "kind", "apply_id", "actor", "reason", "time", "on_behalf_of", "apply_status", "actor_id",
		"proposal_id", "approver", "approver_id", "confirmed", "overrode", "restored_revision", "rollout_id",
	},
	cells: func(row rack.HistoryRow) []string {
		var confirmed []string
		for _, risk := range row.Confirmed {
			confirmed = append(confirmed, risk.Message)
		}
		var restored string
		if row.RestoredRevision != 0 {
			restored = strconv.FormatInt(row.RestoredRevision, 10)
		}
		cleared := row.Clearance
		return []string{
			row.Rack, strconv.FormatInt(row.Revision, 10), row.Param, ptr.Deref(row.Old, ""), ptr.Deref(row.New, ""), string(row.Kind), row.ApplyID,
			row.Actor, row.Reason, row.Time.UTC().Format(time.RFC3339Nano), row.OnBehalfOf, string(row.ApplyStatus), row.ActorID,
			cleared.ProposalID, cleared.Approver.String(), cleared.Approver.ID, strings.Join(confirmed, "; "), strings.Join(cleared.Overrode, ","), restored,
			cleared.RolloutID,
		}
	},
}

func historyRow(row rack.HistoryRow) wire.HistoryRow {
	cleared := row.Clearance
	shown := wire.HistoryRow{
		Rack: row.Rack, Revision: row.Revision, Param: row.Param, Old: row.Old, New: row.New, Kind: wire.HistoryKind(row.Kind),
		Actor: row.Actor, OnBehalfOf: row.OnBehalfOf, Reason: row.Reason, Time: row.Time.UTC(), RestoredRevision: row.RestoredRevision,
		ProposalID: cleared.ProposalID, RolloutID: cleared.RolloutID,
		Approver: cleared.Approver.String(), ApproverID: cleared.Approver.ID, Overrode: strings.Join(cleared.Overrode, ","),
	}
	if row.ActorID != "" {
		shown.ActorID = &row.ActorID
	}
	if row.ApplyID != "" {
		shown.ApplyID, shown.ApplyStatus = &row.ApplyID, new(string(row.ApplyStatus))
	}
	var confirmed []wire.Risk
	for _, risk := range row.Confirmed {
		confirmed, shown.Confirmed = append(confirmed, Risk(risk)), &confirmed
	}
	return shown
}

// Risk is a risk as JSON has it.
func Risk(r rack.Risk) wire.Risk {
	return wire.Risk{Code: r.Code, Message: r.Message, Resource: r.Resource, From: r.From, To: r.To}
}

// Audit is the audit log.
var Audit = Table[rack.AuditEntry, wire.AuditEntry]{
	Row: auditEntry, name: "audit",
	header: []string{"time", "action", "outcome", "code", "rack", "target", "actor", "actor_id", "on_behalf_of", "reason", "detail"},
	cells: func(e rack.AuditEntry) []string {
		return []string{
			e.Time.UTC().Format(time.RFC3339Nano), string(e.Action), string(e.Outcome), string(e.Code), e.Rack, e.Target,
			e.Actor, e.ActorID, e.OnBehalfOf, e.Reason, e.Detail,
		}
	},
}

func auditEntry(e rack.AuditEntry) wire.AuditEntry {
	shown := wire.AuditEntry{
		Time: e.Time.UTC(), Action: string(e.Action), Outcome: string(e.Outcome), Code: string(e.Code),
		Actor: e.Actor, OnBehalfOf: e.OnBehalfOf, Rack: e.Rack, Target: e.Target, Detail: e.Detail, Reason: e.Reason,
	}
	if e.ActorID != "" {
		shown.ActorID = &e.ActorID
	}
	return shown
}
