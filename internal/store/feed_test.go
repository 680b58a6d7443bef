package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store/storetest"
)

const addEvent = `INSERT INTO feed (at, type, rack, racks, data) SELECT at, 'drift.found', 'prod', '{prod}', '{}' FROM log_time() at`

func TestAReaderOfTheFeedMissesNoEventAndBlocksNoWriter(t *testing.T) {
	t.Parallel()
	s, ctx := storetest.New(t), t.Context()
	slow, err := s.Pool().Begin(ctx)
	require.NoError(t, err)
	_, err = slow.Exec(ctx, addEvent)
	require.NoError(t, err)
	exec(t, s, addEvent)

	read := make(chan []rack.FleetEvent, 1)
	go func() {
		page, _, _ := s.FeedPage(ctx, nil, 0, 10)
		read <- page.Items
	}()
	require.Never(t, func() bool { return len(read) > 0 }, 200*time.Millisecond, 10*time.Millisecond, "event 2 is visible, and event 1 is not")
	exec(t, s, addEvent)
	require.NoError(t, slow.Commit(ctx))
	events := <-read
	require.Equal(t, []int64{1, 2}, []int64{events[0].Seq, events[1].Seq})
}

func TestAReaderBehindThePrunedEventsIsTold(t *testing.T) {
	t.Parallel()
	s, ctx := storetest.New(t), t.Context()
	for range 3 {
		exec(t, s, addEvent)
	}
	exec(t, s, `UPDATE feed SET at = now() - interval '31 days' WHERE seq < 3`)
	require.NoError(t, s.Prune(ctx))
	_, _, err := s.FeedPage(ctx, nil, 1, 10)
	require.Equal(t, rack.CodeGone, rack.CodeOf(err))
	for _, after := range []int64{0, 2} {
		page, _, err := s.FeedPage(ctx, nil, after, 10)
		require.NoError(t, err)
		require.Len(t, page.Items, 1)
	}
	page, last, err := s.FeedPage(ctx, rack.Patterns{"staging"}, 2, 10)
	require.NoError(t, err)
	require.Equal(t, []int64{0, 3}, []int64{int64(len(page.Items)), last}, "a reader with nothing in its reach still moves on")
}
