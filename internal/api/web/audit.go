package web

import (
	"net/url"
	"strings"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/export"
	"github.com/rackd/rackd/internal/rack"
)

type auditView struct {
	Filter   url.Values // as typed
	Filtered bool
	Problem  string
	Actions  []rack.Action
	Entries  []rack.AuditEntry
	Pager    pager
	CSV      string
}

func (v *visit) auditFilter() (rack.AuditFilter, error) {
	shared, err := historyFilter(v.fields, v.zone())
	return rack.AuditFilter{
		Rack: shared.Rack, Actor: shared.Actor, Since: shared.Since, Until: shared.Until,
		Action: rack.Action(v.fields.Get("action")), Outcome: rack.AuditOutcome(v.fields.Get("outcome")),
	}, err
}

func (c *console) auditLog(v *visit) error {
	if err := v.caller.Require(rack.Auditor); err != nil {
		return err
	}
	f, view := frame{Title: "Audit log"}, auditView{Filter: url.Values{}, Actions: rack.Actions}
	for _, name := range []string{"rack", "actor", "action", "outcome", "since", "until"} {
		view.Filter.Set(name, strings.TrimSpace(v.fields.Get(name)))
		view.Filtered = view.Filtered || view.Filter.Get(name) != ""
	}
	view.CSV = address("/audit.csv", view.Filter)
	if err := c.listEntries(v, &view); rack.CodeOf(err) == rack.CodeBadRequest {
		var refusal *rack.Error
		refusal, f.status = exchange.Refusal(v.w, v.Request, err)
		view.Problem = refusal.Detail
	} else if err != nil {
		return err
	}
	return render(v, "audit", f, view)
}

func (c *console) listEntries(v *visit, view *auditView) error {
	filter, err := v.auditFilter()
	if err != nil {
		return err
	}
	entries, err := c.service.AuditLog(v.Context(), v.caller, filter, v.paging())
	view.Entries, view.Pager = entries.Items, v.pager(entries.NextCursor)
	return err
}

func (c *console) exportAudit(v *visit) error {
	filter, err := v.auditFilter()
	if err != nil {
		return err
	}
	entries, err := c.service.ExportAudit(v.Context(), v.caller, filter)
	if err != nil {
		return err
	}
	return export.Audit.Send(v.w, export.CSV, entries)
}
