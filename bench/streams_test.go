package bench

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
)

// BenchmarkStreams follows one apply on each of 1,000 racks through one replica. Another replica
// then gives every apply an event, by asking to cancel it.
func BenchmarkStreams(b *testing.B) {
	s := newSite(b)
	writer := s.serve("api")
	db, n := s.connect("postgres"), size(1000, 50)
	s.fillRacks(writer, db, n)
	applies := make([]string, n)
	each(b, n, connections, func(ctx context.Context, i int) (err error) {
		applies[i], err = writer.raise(ctx, fmt.Sprint("rack-", i+1), 2)
		return err
	})

	reader := s.serve("api", "DATABASE_URL="+s.postgres.URL("postgres")+"&application_name=reader")
	sessions := func() (open, busy int) {
		require.NoError(b, db.QueryRow(b.Context(), `SELECT count(*), count(*) FILTER (WHERE state <> 'idle')
			FROM pg_stat_activity WHERE application_name = 'reader'`).Scan(&open, &busy))
		return open, busy
	}
	streaming, stop := context.WithCancel(b.Context())
	var streams sync.WaitGroup
	defer streams.Wait()
	defer stop()
	arrivals := make([]chan time.Time, n)
	for i, id := range applies {
		// It returns once the server has sent the stream's header.
		stream, err := reader.ListEvents(streaming, id, nil, client.Accept("text/event-stream"))
		require.NoError(b, err)
		arrivals[i] = make(chan time.Time, 1)
		streams.Go(func() {
			defer stream.Body.Close()
			for lines := bufio.NewScanner(stream.Body); lines.Scan(); {
				if strings.Contains(lines.Text(), "cancel requested") {
					arrivals[i] <- time.Now()
				}
			}
		})
	}
	mostBusy := 0
	for range 100 {
		_, busy := sessions()
		mostBusy = max(mostBusy, busy)
		time.Sleep(23 * time.Millisecond)
	}

	sent := make([]time.Time, n)
	each(b, n, connections, func(ctx context.Context, i int) error {
		sent[i] = time.Now()
		_, err := writer.CancelApplyWithResponse(ctx, applies[i], nil)
		return err
	})
	lags := make([]time.Duration, n)
	each(b, n, 1, func(ctx context.Context, i int) error {
		select {
		case arrived := <-arrivals[i]:
			lags[i] = arrived.Sub(sent[i])
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	open, _ := sessions()

	// One connection polls for all streams, and one may be checking their token.
	const shared, pool = 2, 20
	report(figure{fmt.Sprintf("%d streams: database connections", n), fmt.Sprintf("%d busy while waiting, %d open after the events", mostBusy, open),
		"", "none for each stream", mostBusy <= shared && open <= pool})
	report(figure{"  an event on each, from request to arrival", spread(lags), "", "at most 1 s", slices.Max(lags) <= time.Second})
}
