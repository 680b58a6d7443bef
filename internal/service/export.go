package service

import (
	"context"
	"iter"
)

// export yields every row of a list, as of this call. A refusal of the query
// comes at once; a later failure is the sequence's last element. It holds one page in memory and
// no connection between pages, so a slow reader costs the database nothing.
//
// The export counts as open until the sequence or ctx ends.
func export[T any](ctx context.Context, s *Service, c Caller, list func(Paging) (Page[T], error)) (iter.Seq2[T, error], error) {
	release, err := s.capacity.exports.acquire(ctx, c.ID, 1)
	if err != nil {
		return nil, err
	}
	page, err := list(Paging{Limit: MaxPageSize})
	if err != nil {
		release()
		return nil, err
	}
	context.AfterFunc(ctx, release)
	return func(yield func(T, error) bool) {
		var none T
		defer release()
		for {
			for _, row := range page.Items {
				// A reader may have taken any time over the row before.
				if err := s.Recheck(ctx, c); err != nil {
					yield(none, err)
					return
				}
				if !yield(row, nil) {
					return
				}
			}
			if page.NextCursor == "" {
				return
			}
			if page, err = list(Paging{Limit: MaxPageSize, Cursor: page.NextCursor}); err != nil {
				yield(none, err)
				return
			}
		}
	}, nil
}
