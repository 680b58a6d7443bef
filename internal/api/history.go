package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/rackd/rackd/internal/api/export"
	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func (s *server) ListHistory(ctx context.Context, req wire.ListHistoryRequestObject) (wire.ListHistoryResponseObject, error) {
	q := req.Params
	since, until, err := periodOf(q.Since, q.Until)
	if err != nil {
		return nil, err
	}
	filter := rack.HistoryFilter{Rack: q.Rack, Param: q.Param, Actor: q.Actor, Kind: rack.HistoryKind(q.Kind), Since: since, Until: until}
	if format, ok := preferredExport(ctx); ok {
		rows, err := s.service.ExportHistory(ctx, callerOf(ctx), filter)
		return stream(func(w http.ResponseWriter) error { return export.History.Send(w, format, rows) }), err
	}
	paging, err := pagingOf(q.Limit, q.Cursor)
	if err != nil {
		return nil, err
	}
	page, err := s.service.History(ctx, callerOf(ctx), filter, paging)
	if err != nil {
		return nil, err
	}
	return wire.ListHistory200JSONResponse{Items: each(page.Items, export.History.Row), NextCursor: page.NextCursor}, nil
}

func (s *server) ListAudit(ctx context.Context, req wire.ListAuditRequestObject) (wire.ListAuditResponseObject, error) {
	q := req.Params
	paging, err := pagingOf(q.Limit, q.Cursor)
	if err != nil {
		return nil, err
	}
	filter := rack.AuditFilter{Rack: q.Rack, Actor: q.Actor, Action: rack.Action(q.Action), Outcome: rack.AuditOutcome(q.Outcome)}
	if filter.Since, filter.Until, err = periodOf(q.Since, q.Until); err != nil {
		return nil, err
	}
	if format, ok := preferredExport(ctx); ok {
		entries, err := s.service.ExportAudit(ctx, callerOf(ctx), filter)
		return stream(func(w http.ResponseWriter) error { return export.Audit.Send(w, format, entries) }), err
	}
	page, err := s.service.AuditLog(ctx, callerOf(ctx), filter, paging)
	if err != nil {
		return nil, err
	}
	return wire.ListAudit200JSONResponse{Items: each(page.Items, export.Audit.Row), NextCursor: page.NextCursor}, nil
}

func periodOf(sinceText, untilText string) (since, until time.Time, err error) {
	if since, err = service.ParseSince("since", sinceText); err == nil {
		until, err = service.ParseUntil("until", untilText)
	}
	return since, until, err
}

func (s *server) GetDiff(ctx context.Context, req wire.GetDiffRequestObject) (wire.GetDiffResponseObject, error) {
	q := req.Params
	diff, err := s.service.Diff(ctx, callerOf(ctx),
		service.Side{Rack: req.Rack, Revision: q.From}, service.Side{Rack: cmp.Or(q.Other, req.Rack), Revision: q.To})
	if err != nil {
		return nil, err
	}
	if q.From == nil && q.Other == "" {
		return nil, rack.Errorf(rack.CodeBadRequest, "give from=REVISION or other=RACK to compare with")
	}
	return wire.GetDiff200JSONResponse{
		From:    wire.RackRevision{Rack: diff.From.Rack, Revision: diff.From.Revision},
		To:      wire.RackRevision{Rack: diff.To.Rack, Revision: diff.To.Revision},
		Changes: each(diff.Changes, changeOf),
	}, nil
}

func preferredExport(ctx context.Context) (export.Format, bool) {
	switch preferred(ctx, "text/csv", "application/jsonl", "application/x-ndjson") {
	case "text/csv":
		return export.CSV, true
	case "application/jsonl", "application/x-ndjson":
		return export.JSONLines, true
	}
	return "", false
}
