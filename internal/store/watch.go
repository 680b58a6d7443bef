package store

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	watchPeriod  = 100 * time.Millisecond
	watchTimeout = 5 * time.Second
)

// Watch returns a channel that is closed once the apply has ended or has an event beyond the one
// numbered after, which may be so already. Call stop when done with it. Watching holds no
// connection: one query a period serves every watcher of the process.
func (s *Store) Watch(applyID string, after int64) (moved <-chan struct{}, stop func()) {
	w, wake := &s.watcher, make(chan struct{})
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting[applyID] == nil {
		w.waiting[applyID] = map[chan struct{}]int64{}
	}
	w.waiting[applyID][wake] = after
	return wake, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.forget(applyID, wake)
	}
}

// watcher polls, because a NOTIFY in every commit would make all commits wait for each other.
type watcher struct {
	mu      sync.Mutex
	waiting map[string]map[chan struct{}]int64 // by apply, the last event that each waiter has seen
}

// wakeWatchers reads state and not changes, so the next call makes up for one that fails.
func (s *Store) wakeWatchers(ctx context.Context) error {
	w := &s.watcher
	w.mu.Lock()
	ids := slices.Collect(maps.Keys(w.waiting))
	w.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}

	type mark struct {
		id      string
		lastSeq int64
		ended   bool
	}
	marks, err := collect(ctx, s.pool, func(row pgx.Row) (m mark, err error) {
		err = row.Scan(&m.id, &m.lastSeq, &m.ended)
		return m, err
	}, `SELECT id, last_seq, finished_at IS NOT NULL FROM applies WHERE id = ANY ($1)`, ids)
	if err != nil {
		return failed(ctx, "watch applies", err)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range marks {
		for wake, after := range w.waiting[m.id] {
			if m.ended || m.lastSeq > after {
				close(wake)
				w.forget(m.id, wake)
			}
		}
	}
	return nil
}

func (w *watcher) forget(applyID string, wake chan struct{}) {
	delete(w.waiting[applyID], wake)
	if len(w.waiting[applyID]) == 0 {
		delete(w.waiting, applyID)
	}
}
