package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// Turn is one step's part in one run. The step is the turn's own copy.
type Turn struct {
	*Env
	Step *rack.Step
	// Events have not been recorded yet. They commit together with the step.
	Events []rack.Event
	// Record stores the step and its events under the lease, or fails.
	Record func(ctx context.Context) error
	// Again asks for the next turn at once, since the step waits for nothing but a fresh read.
	Again bool

	storeState     func()               // puts the kind's state into Step
	successorsRead bool                 // EKS has been asked about them in this turn
	workloads      []k8s.Workload       // nil until this turn has needed them
	pods           map[string][]k8s.Pod // by namespace; see podsIn
}

func (t *Turn) undoing() bool { return t.Step.Status == rack.StepUndoing }

func (t *Turn) journal() *rack.Journal { return &t.Step.Journal }

// write records the step's intent, which also shows that the lease still holds, and then makes the call.
func (t *Turn) write(ctx context.Context, call func() error) error {
	journal := t.journal()
	first := !journal.Intended
	journal.Intended = true
	t.storeState()
	if err := t.Record(ctx); err != nil {
		return err
	}
	err := call()
	if err == nil || cloud.Is(err, cloud.Transient) || cloud.Is(err, cloud.Busy) {
		return err
	}
	if _, refused := errors.AsType[*cloud.Error](err); refused {
		// A refusal took no effect. If no call came before it, there is nothing to undo.
		journal.Token, journal.Intended = "", !first
	}
	return err
}

// writeSeveral is write for something that takes several calls, so that even a refusal may leave a part of it.
func (t *Turn) writeSeveral(ctx context.Context, calls func(context.Context) error) error {
	t.journal().Intended = true
	return t.write(ctx, func() error { return calls(ctx) })
}

// writeOnce is write for an EKS call, which the same token makes idempotent until it is answered.
func (t *Turn) writeOnce(ctx context.Context, call func(token string) (rack.Update, error)) error {
	journal := t.journal()
	if journal.Token == "" {
		journal.Token = uuid.NewString()
	}
	return t.write(ctx, func() error {
		update, err := call(journal.Token)
		if err == nil {
			journal.Token, journal.UpdateID, journal.EKSPoll = "", update.ID, rack.Backoff{}
			t.resetClock()
		}
		return err
	})
}

// Emit adds an event, unless the step has had one with that key.
func (t *Turn) Emit(key string, level rack.Level, format string, args ...any) {
	if journal := t.journal(); !slices.Contains(journal.Emitted, key) {
		journal.Emitted = append(journal.Emitted, key)
		t.Events = append(t.Events, rack.Event{Level: level, Message: fmt.Sprintf(format, args...)})
	}
}

// wait ends the turn, saying what the step waits for.
func (t *Turn) wait(format string, args ...any) (bool, error) {
	t.Step.Detail = fmt.Sprintf(format, args...)
	return false, nil
}

// Due reports whether the time has come for something that backs off.
func (t *Turn) Due(backoff rack.Backoff) bool { return !t.Now.Before(backoff.Next) }

// BackOff doubles the wait before the next time, up to 15 polls.
func (t *Turn) BackOff(backoff *rack.Backoff) {
	backoff.Next = t.Now.Add(t.Poll * time.Duration(min(1<<min(backoff.Count, 4), 15)))
	backoff.Count++
}

// eksPollDue reports whether a waiting step may read from EKS now. It backs off, since an account shares
// one rate limit.
func (t *Turn) eksPollDue() bool {
	due := t.Due(t.journal().EKSPoll)
	if due {
		t.BackOff(&t.journal().EKSPoll)
	}
	return due
}

// eksPollDueAfter is eksPollDue for a step that counts nodes, which it records as its progress. The
// arrival of the last one is worth a read at once.
func (t *Turn) eksPollDueAfter(ready, want int) bool {
	if before := t.Step.Progress; before != nil && before.Done < want && ready >= want {
		t.journal().EKSPoll = rack.Backoff{}
	}
	if want > 0 {
		t.Step.Progress = &rack.Progress{Done: min(ready, want), Want: want, Unit: rack.NodesReady}
	}
	// The first few reads can only find an early failure. They give way to the writes of a fleet-wide change.
	const earlyReads = 4
	return t.eksPollDue() && (ready >= want || t.journal().EKSPoll.Count > earlyReads || t.AWS.Saturated() == 0)
}

// waited starts the step's clock if it is not running, and returns how long it has run.
func (t *Turn) waited() time.Duration {
	if t.journal().Since.IsZero() {
		t.journal().Since = t.Now
	}
	return t.Now.Sub(t.journal().Since)
}

func (t *Turn) lasted(polls int) bool { return t.waited() >= time.Duration(polls)*t.Poll }

func (t *Turn) resetClock() { t.journal().Since = time.Time{} }

// nodesOf lists the nodes that a group runs. The slice is the caller's own.
func (t *Turn) nodesOf(group string) ([]k8s.Node, error) {
	nodes, err := t.nodes()
	return slices.DeleteFunc(slices.Clone(nodes), func(node k8s.Node) bool { return node.Group() != group || node.Deleting }), err
}

// countNodes counts the nodes that a group runs, and those of them that pods can use.
func (t *Turn) countNodes(group string) (all, usable int, err error) {
	nodes, err := t.nodesOf(group)
	for _, node := range nodes {
		if node.Usable() {
			usable++
		}
	}
	return len(nodes), usable, err
}
