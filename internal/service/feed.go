package service

import (
	"context"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// FleetEvents lists the events within the caller's reach that follow the one numbered after, oldest first. It
// also returns the number to read on from, which moves even while no event is within that reach.
func (s *Service) FleetEvents(ctx context.Context, c Caller, after int64, paging Paging) (page Page[rack.FleetEvent], last int64, err error) {
	if err := c.Require(rack.Viewer); err != nil {
		return page, 0, err
	}
	if after < 0 {
		return page, 0, rack.Errorf(rack.CodeBadRequest, "after must be the seq of an event, or 0, not %d", after)
	}
	page, err = listing[rack.FleetEvent]{
		name: "feed",
		read: func(from cursor, limit int) (events store.Page[rack.FleetEvent], err error) {
			events, last, err = s.store.FeedPage(ctx, c.Racks, max(after, from.Number), limit)
			return events, err
		},
		mark: func(e rack.FleetEvent) cursor { return cursor{Number: e.Seq} },
	}.page(ctx, s, c, paging)
	return page, last, err
}
