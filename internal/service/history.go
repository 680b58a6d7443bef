package service

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/wording"
)

// History lists changes of values, newest first. A rack outside the caller's scope has none.
func (s *Service) History(ctx context.Context, c Caller, f rack.HistoryFilter, paging Paging) (Page[rack.HistoryRow], error) {
	if err := cmp.Or(
		c.Require(rack.Viewer),
		cleanFilter("rack", &f.Rack),
		cleanFilter("param", &f.Param),
		cleanFilter("actor", &f.Actor),
		cleanChoice("kind", &f.Kind, rack.HistoryKinds),
		checkPeriod(f.Since, f.Until),
	); err != nil {
		return Page[rack.HistoryRow]{}, err
	}
	f.Rack, f.Param = fold(f.Rack), fold(f.Param)
	if err := s.checkSpelling(ctx, c, f.Param); err != nil {
		return Page[rack.HistoryRow]{}, err
	}
	return listing[rack.HistoryRow]{
		name: "history",
		read: func(after cursor, limit int) (store.Page[rack.HistoryRow], error) {
			if f.Rack != "" && !c.Racks.Match(f.Rack) {
				return store.Page[rack.HistoryRow]{}, nil
			}
			return s.store.HistoryPage(ctx, f, c.Racks, after.position(), limit)
		},
		mark: func(row rack.HistoryRow) cursor { return cursor{Time: row.Time, Number: row.ID} },
		mask: maskHistoryRow,
	}.page(ctx, s, c, paging)
}

// ExportHistory yields every row that History would list: see export.
func (s *Service) ExportHistory(ctx context.Context, c Caller, f rack.HistoryFilter) (iter.Seq2[rack.HistoryRow, error], error) {
	return export(ctx, s, c, func(paging Paging) (Page[rack.HistoryRow], error) { return s.History(ctx, c, f, paging) })
}

// checkSpelling refuses a near miss of a parameter's name, whose empty history would say that nobody
// had changed it. A name that has left the catalogue still finds its rows.
func (s *Service) checkSpelling(ctx context.Context, c Caller, param string) error {
	if _, known := params.Lookup(param); known || param == "" || param == rack.VersionParam {
		return nil
	}
	names := []string{rack.VersionParam}
	for _, info := range params.Catalogue() {
		names = append(names, info.Name)
	}
	hint := wording.DidYouMean(param, names)
	if hint == "" {
		return nil
	}
	rows, err := s.store.HistoryPage(ctx, rack.HistoryFilter{Param: param}, c.Racks, store.Position{}, 1)
	if err != nil || len(rows.Items) > 0 {
		return err
	}
	return rack.Errorf(rack.CodeBadRequest, "param %q is not a parameter%s", param, hint)
}

func checkPeriod(since, until time.Time) error {
	if !until.IsZero() && since.After(until) {
		return rack.Errorf(rack.CodeBadRequest, "since (%s) is later than until (%s)", since.Format(time.RFC3339), until.Format(time.RFC3339))
	}
	return nil
}

// Side is one side of a comparison.
type Side struct {
	Rack     string
	Revision *int64 // nil: the current one
}

// Comparison is how two sets of stored values differ.
type Comparison struct {
	From, To Params
	Changes  []rack.Change // a difference of version comes first
}

// Diff compares the stored values of two revisions, of one rack or of two.
func (s *Service) Diff(ctx context.Context, c Caller, from, to Side) (Comparison, error) {
	old, err := s.storedParams(ctx, c, from.Rack, ParamsQuery{Revision: from.Revision})
	if err != nil {
		return Comparison{}, err
	}
	next, err := s.storedParams(ctx, c, to.Rack, ParamsQuery{Revision: to.Revision})
	if err != nil {
		return Comparison{}, err
	}
	return masked(c, Comparison{From: old, To: next, Changes: old.Diff(next.Settings)}, maskComparison), nil
}
