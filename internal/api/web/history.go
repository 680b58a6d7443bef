package web

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/export"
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
	view.Pager = v.pager(rows.NextCursor)
	for _, row := range rows.Items {
		if n := len(view.Revisions); n == 0 || view.Revisions[n-1].RackID != row.RackID || view.Revisions[n-1].Revision != row.Revision {
			view.Revisions = append(view.Revisions, revision{HistoryRow: row})
		}
		last := &view.Revisions[len(view.Revisions)-1]
		last.Changes = slices.Insert(last.Changes, 0, row.Change) // rows come last first
	}
	return c.offerReverts(v, view.Revisions)
}

// offerReverts skips the revisions of a deleted rack, whose name another may have taken.
func (c *console) offerReverts(v *visit, revisions []revision) error {
	ids := map[string]int64{}
	for i, rev := range revisions {
		if !v.caller.Can(rack.Operator) || !rev.revertible() {
			continue
		}
		if _, asked := ids[rev.Rack]; !asked {
			r, err := c.service.Rack(v.Context(), v.caller, rev.Rack)
			if err != nil && rack.CodeOf(err) != rack.CodeNotFound {
				return err
			}
			ids[rev.Rack] = r.ID
		}
		if ids[rev.Rack] == rev.RackID {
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
	read := func(name string, parse func(name, text string) (time.Time, error)) (time.Time, error) {
		text := strings.TrimSpace(fields.Get(name))
		t, err := parse(name, text)
		if err == nil && len(text) == len(time.DateOnly) {
			t = time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
		}
		return t, err
	}
	since, sinceErr := read("since", service.ParseSince)
	until, untilErr := read("until", service.ParseUntil)
	return rack.HistoryFilter{
		Rack: strings.ToLower(fields.Get("rack")), Param: fields.Get("param"), Actor: fields.Get("actor"),
		Kind: rack.HistoryKind(fields.Get("kind")), Since: since, Until: until,
	}, cmp.Or(sinceErr, untilErr)
}
