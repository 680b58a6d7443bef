package store

import (
	"context"

	"github.com/rackd/rackd/internal/rack"
)

// fill reads pages until it has limit items, for callers that take a short list for the last.
func fill[T any](limit int, read func(last *T, limit int) (Page[T], error)) (items []T, err error) {
	for last := (*T)(nil); ; last = &items[len(items)-1] {
		page, err := read(last, limit-len(items))
		if items = append(items, page.Items...); err != nil || !page.More || len(items) == limit {
			return items, err
		}
	}
}

// Applies is ApplyPage without its bound on bytes.
func (s *Store) Applies(ctx context.Context, rackID int64, status rack.Status, before string, limit int) ([]rack.Apply, error) {
	return fill(limit, func(last *rack.Apply, limit int) (Page[rack.Apply], error) {
		if last != nil {
			before = last.ID
		}
		return s.ApplyPage(ctx, rackID, status, before, limit)
	})
}

// Events is EventPage without its bound on bytes.
func (s *Store) Events(ctx context.Context, applyID string, after int64, limit int) ([]rack.Event, error) {
	return fill(limit, func(last *rack.Event, limit int) (Page[rack.Event], error) {
		if last != nil {
			after = last.Seq
		}
		return s.EventPage(ctx, applyID, after, limit)
	})
}

// History is HistoryPage without its bound on bytes.
func (s *Store) History(ctx context.Context, f rack.HistoryFilter, scope rack.Patterns, before Position, limit int) ([]rack.HistoryRow, error) {
	return fill(limit, func(last *rack.HistoryRow, limit int) (Page[rack.HistoryRow], error) {
		if last != nil {
			before = Position{Time: last.Time, ID: last.ID}
		}
		return s.HistoryPage(ctx, f, scope, before, limit)
	})
}

// AuditLog is AuditPage without its bound on bytes.
func (s *Store) AuditLog(ctx context.Context, f rack.AuditFilter, scope rack.Patterns, before Position, limit int) ([]rack.AuditEntry, error) {
	return fill(limit, func(last *rack.AuditEntry, limit int) (Page[rack.AuditEntry], error) {
		if last != nil {
			before = Position{Time: last.Time, ID: last.ID}
		}
		return s.AuditPage(ctx, f, scope, before, limit)
	})
}
