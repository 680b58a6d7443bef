package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// ledger is a run's copy of the steps, and whatever else it has yet to record. A step and its
// events always commit together, which is why no event is emitted twice.
type ledger struct {
	store lease

	mu      sync.Mutex // held by turns, which run side by side
	steps   []rack.Step
	pending store.Progress
	dirty   bool
	// savedWarnings are the warnings that this run has recorded, or nil.
	savedWarnings []rack.Finding
	// broken ends the run at the first failed save. That save may have committed, so trying it
	// again could repeat its events.
	broken error
}

// take returns a copy of a step that shares nothing with the ledger's.
func (l *ledger) take(i int) rack.Step {
	l.mu.Lock()
	defer l.mu.Unlock()
	return decode(encode(l.steps[i]))
}

// put replaces a step with a copy of the given one.
func (l *ledger) put(i int, step rack.Step, events ...rack.Event) {
	text := encode(step)
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(events) > 0 || text != encode(l.steps[i]) {
		l.steps[i], l.pending.Events, l.dirty = decode(text), append(l.pending.Events, events...), true
	}
}

func (l *ledger) emit(level rack.Level, format string, args ...any) {
	l.pending.Events, l.dirty = append(l.pending.Events, rack.Event{Level: level, Message: fmt.Sprintf(format, args...)}), true
}

// flush records what has changed, if anything has.
func (l *ledger) flush(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.dirty {
		return nil
	}
	return l.save(ctx)
}

// checkpoint saves pending changes, or renews the lease if there are none. Either shows that it still holds.
func (l *ledger) checkpoint(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.dirty {
		return l.store.Renew(ctx)
	}
	return l.save(ctx)
}

func (l *ledger) save(ctx context.Context) error {
	if l.broken != nil {
		return l.broken
	}
	l.pending.Steps = l.steps
	if l.broken = l.store.Save(ctx, l.pending); l.broken != nil {
		return l.broken
	}
	if l.pending.Warnings != nil {
		l.savedWarnings = l.pending.Warnings
	}
	l.pending, l.dirty = store.Progress{}, false
	return nil
}

// Steps came from JSON and go back to it, so neither direction can fail.

func encode(step rack.Step) string {
	text, _ := json.Marshal(step)
	return string(text)
}

func decode(text string) (step rack.Step) {
	_ = json.Unmarshal([]byte(text), &step)
	return step
}
