package service

import (
	"cmp"
	"context"
	"iter"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

const auditTimeout = 5 * time.Second

// Write names a write for the audit log.
type Write struct {
	Action rack.Action
	Rack   string // empty if it concerns no rack
	Target string // see rack.AuditEntry
	Reason string
}

func (w Write) accepted(c Caller, detail string) rack.AuditEntry {
	return rack.AuditEntry{
		Action: w.Action, Outcome: rack.AuditAccepted, Rack: w.Rack, Target: w.Target,
		ActorID: c.ID, Actor: c.Name, OnBehalfOf: c.OnBehalfOf, Detail: detail, Reason: strings.TrimSpace(w.Reason),
	}
}

// loosening is the entry that goes with a write which weakens a guard.
func (w Write) loosening(c Caller, detail string) rack.AuditEntry {
	w.Action = rack.ActionGuardLoosen
	return w.accepted(c, detail)
}

// RecordRefusal puts a refused write in the audit log. A front end calls it for those that it
// refuses itself, such as a malformed body; the service records its own.
//
// It records nothing for an unknown token or one over its rate limit, who could otherwise fill a
// log that is never pruned, and nothing for an error that is no refusal.
func (s *Service) RecordRefusal(ctx context.Context, c Caller, w Write, err error) {
	refusal := refusalIn(err)
	if refusal == nil || c.Name == "" || refusal.Code == rack.CodeRateLimited || refusal.Code == rack.CodeUnavailable {
		return
	}
	entry := w.accepted(c, refusal.Detail)
	entry.Outcome, entry.Code = rack.AuditRefused, refusal.Code
	if !c.Delegate {
		entry.OnBehalfOf = c.StartedBy // or any token could put a user's name in the log
	}
	// The entry is written even if the caller has disconnected.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditTimeout)
	defer cancel()
	if err := s.store.Audit(ctx, entry); err != nil {
		s.log.ErrorContext(ctx, "a refused write is missing from the audit log",
			"action", w.Action, "actor", c.Name, "code", refusal.Code, "error", err)
	}
}

// AuditLog lists audit entries, newest first. A caller with rack patterns sees only those racks' entries.
func (s *Service) AuditLog(ctx context.Context, c Caller, f rack.AuditFilter, paging Paging) (Page[rack.AuditEntry], error) {
	if err := cmp.Or(
		c.Require(rack.Auditor),
		cleanFilter("rack", &f.Rack),
		cleanFilter("actor", &f.Actor),
		cleanChoice("action", &f.Action, rack.Actions),
		cleanChoice("outcome", &f.Outcome, []rack.AuditOutcome{rack.AuditAccepted, rack.AuditRefused}),
		checkPeriod(f.Since, f.Until),
	); err != nil {
		return Page[rack.AuditEntry]{}, err
	}
	return listing[rack.AuditEntry]{
		name: "audit",
		read: func(after cursor, limit int) (store.Page[rack.AuditEntry], error) {
			return s.store.AuditPage(ctx, f, c.Racks, after.position(), limit)
		},
		mark: func(e rack.AuditEntry) cursor { return cursor{Time: e.Time, Number: e.ID} },
	}.page(ctx, s, c, paging)
}

// ExportAudit yields every entry that AuditLog would list: see export.
func (s *Service) ExportAudit(ctx context.Context, c Caller, f rack.AuditFilter) (iter.Seq2[rack.AuditEntry, error], error) {
	return export(ctx, s, c, func(paging Paging) (Page[rack.AuditEntry], error) { return s.AuditLog(ctx, c, f, paging) })
}
