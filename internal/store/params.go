package store

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rackd/rackd/internal/rack"
)

// Params are a rack's stored values and what identifies their state.
type Params struct {
	RackID, Revision, QueueEdits int64
	rack.Settings
}

// Params is the part of Rack that is read most often. Calls that overlap share a round trip.
func (s *Store) Params(ctx context.Context, name string) (Params, error) {
	read, trip := s.params.join(name)
	select {
	case <-ctx.Done():
		return Params{}, failed(ctx, "read a rack's values", ctx.Err())
	case <-trip.done:
	}
	switch {
	case trip.err != nil:
		return Params{}, failed(ctx, "read a rack's values", trip.err)
	case read.RackID == 0:
		return Params{}, NoRack(name)
	}
	err := errors.Join(read.Version.UnmarshalText(read.version), json.Unmarshal(read.values, &read.Values))
	return read.Params, err
}

// paramsTimeout bounds how long a dead connection can hold up the reads behind it.
const paramsTimeout = 5 * time.Second

// paramsReader keeps one round trip under way, and gathers the reads that arrive meanwhile into the
// next. A read never joins one that has been sent, so it sees every commit that came before it.
type paramsReader struct {
	pool *pgxpool.Pool

	mu      sync.Mutex
	next    *paramsTrip
	sending bool
}

type paramsTrip struct {
	batch pgx.Batch
	done  chan struct{}
	err   error
}

// paramsRead is a row, which is left for its own caller to decode.
type paramsRead struct {
	Params
	version, values []byte
}

func (r *paramsReader) join(name string) (*paramsRead, *paramsTrip) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &paramsTrip{done: make(chan struct{})}
	}
	read := &paramsRead{}
	// A name that Postgres refused would fail the others' reads too.
	r.next.batch.Queue(`SELECT id, revision, queue_edits, version, params FROM racks WHERE name = $1`, storable(name)).
		QueryRow(func(row pgx.Row) error {
			if err := row.Scan(&read.RackID, &read.Revision, &read.QueueEdits, &read.version, &read.values); !errors.Is(err, pgx.ErrNoRows) {
				return err
			}
			return nil
		})
	if !r.sending {
		r.sending = true
		go r.send()
	}
	return read, r.next
}

// send runs until no read is waiting.
func (r *paramsReader) send() {
	for trip := r.take(); trip != nil; trip = r.take() {
		ctx, cancel := context.WithTimeout(context.Background(), paramsTimeout)
		trip.err = r.pool.SendBatch(ctx, &trip.batch).Close()
		cancel()
		close(trip.done)
	}
}

func (r *paramsReader) take() (trip *paramsTrip) {
	runtime.Gosched() // so that requests which are ready to run can still join
	r.mu.Lock()
	defer r.mu.Unlock()
	trip, r.next, r.sending = r.next, nil, r.next != nil
	return trip
}
