package web

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/export"
	"github.com/rackd/rackd/internal/dates"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

var historyFilters = []string{"rack", "param", "actor", "kind", "since", "until"}

type historyView struct {
	Path           string
	Filter         url.Values // as typed
	Filtered       bool
	Problem        string
	Kinds          []rack.HistoryKind
	Catalogue      []params.Info
	Revisions      []revision
	Pager          pager
	CSV, JSONLines string
}

// revision is the rows of one revision that a page holds.
type revision struct {
	rack.HistoryRow
	Changes  []rack.Change
	RevertTo int64 // the revision before; zero if it is not offered
	Removed  bool  // its rack has been, and another may have taken the name
	// Continued and Continues mean that the page before, or the next one, has more of its rows.
	Continued, Continues bool
}

// revertible leaves out a change that was rolled back, and its rollback: going back to before
// that would make the failed change again.
func (r revision) revertible() bool {
	return (r.Kind == rack.HistorySet || r.Kind == rack.HistoryRevert) && r.ApplyStatus != rack.StatusRolledBack
}

// history is the page of the whole fleet, or of the rack in the address.
func (c *console) history(v *visit) error {
	f := frame{Title: "History"}
	view := historyView{Path: v.URL.EscapedPath(), Filter: url.Values{}, Kinds: rack.HistoryKinds, Catalogue: params.Catalogue()}
	for _, name := range historyFilters {
		view.Filter.Set(name, strings.TrimSpace(v.fields.Get(name)))
		view.Filtered = view.Filtered || view.Filter.Get(name) != ""
	}
	if name := v.rackName(); name != "" {
		r, err := c.service.Rack(v.Context(), v.caller, name)
		if err != nil {
			return err
		}
		f = frame{Title: "History of " + name, Rack: &r}
		view.Filter.Set("rack", name)
	}
	view.CSV, view.JSONLines = address("/history.csv", view.Filter), address("/history.jsonl", view.Filter)

	if err := c.listRevisions(v, &view); rack.CodeOf(err) == rack.CodeBadRequest {
		var refusal *rack.Error
		refusal, f.status = exchange.Refusal(v.w, v.Request, err)
		view.Problem = refusal.Detail
	} else if err != nil {
		return err
	}
	return render(v, "history", f, view)
}

func (c *console) listRevisions(v *visit, view *historyView) error {
	filter, err := historyFilter(view.Filter, v.zone())
	if err != nil {
		return err
	}
	rows, err := c.service.History(v.Context(), v.caller, filter, v.paging())
	if err != nil {
		return err
	}
	for _, row := range rows.Items {
		if n := len(view.Revisions); n == 0 || view.Revisions[n-1].RackID != row.RackID || view.Revisions[n-1].Revision != row.Revision {
			view.Revisions = append(view.Revisions, revision{HistoryRow: row})
		}
		last := &view.Revisions[len(view.Revisions)-1]
		last.Changes = slices.Insert(last.Changes, 0, row.Change) // rows come last first
	}
	view.Pager = v.pager(rows.NextCursor)
	if len(view.Revisions) == 0 {
		return nil
	}
	first, last := &view.Revisions[0], &view.Revisions[len(view.Revisions)-1]
	first.Continued = v.fields.Get("cursor") != "" && v.fields.Get("within") == first.key()
	if rows.NextCursor != "" {
		next, err := c.service.History(v.Context(), v.caller, filter, service.Paging{Limit: 1, Cursor: rows.NextCursor})
		if err != nil {
			return err
		}
		last.Continues = len(next.Items) > 0 && next.Items[0].RackID == last.RackID && next.Items[0].Revision == last.Revision
		query := v.URL.Query()
		query.Set("cursor", rows.NextCursor)
		query.Set("within", last.key())
		view.Pager.Next = address(view.Path, query)
	}
	return c.relateToRacks(v, view.Revisions)
}

func (r revision) key() string { return fmt.Sprint(r.RackID, ".", r.Revision) }

// relateToRacks marks the revisions of racks that have been removed, and offers to revert the others.
func (c *console) relateToRacks(v *visit, revisions []revision) error {
	removed := map[int64]bool{}
	for i, rev := range revisions {
		if _, asked := removed[rev.RackID]; !asked {
			r, err := c.registered(v, rev.Rack, rev.RackID)
			if err != nil {
				return err
			}
			removed[rev.RackID] = r == nil
		}
		revisions[i].Removed = removed[rev.RackID]
		if v.caller.Can(rack.Operator) && rev.revertible() && !removed[rev.RackID] {
			revisions[i].RevertTo = rev.Revision - 1
		}
	}
	return nil
}

func (c *console) exportHistory(format export.Format) handler {
	return func(v *visit) error {
		filter, err := historyFilter(v.fields, v.zone())
		if err != nil {
			return err
		}
		rows, err := c.service.ExportHistory(v.Context(), v.caller, filter)
		if err != nil {
			return err
		}
		return export.History.Send(v.w, format, rows)
	}
}

// historyFilter reads a date as a day in the zone that the page shows its times in.
func historyFilter(fields url.Values, zone *time.Location) (rack.HistoryFilter, error) {
	since, sinceErr := service.ParseSince("since", fields.Get("since"))
	until, untilErr := service.ParseUntil("until", fields.Get("until"))
	isDate := func(name string) bool { return len(strings.TrimSpace(fields.Get(name))) == len(time.DateOnly) }
	if isDate("since") {
		since = dates.DayStart(since, 0, zone)
	}
	if isDate("until") {
		until = dates.DayStart(until, 1, zone).Add(-time.Microsecond)
	}
	return rack.HistoryFilter{
		Rack: strings.ToLower(fields.Get("rack")), Param: fields.Get("param"), Actor: fields.Get("actor"),
		Kind: rack.HistoryKind(fields.Get("kind")), Since: since, Until: until,
	}, cmp.Or(sinceErr, untilErr)
}
