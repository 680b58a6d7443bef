package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// Site is the rack that the steps of one run share.
type Site struct {
	cloud.Conn
	Access         rack.Access
	OverwriteDrift bool
	Now            time.Time
	// Poll is the usual time between turns, and the unit of back-offs and of short waits.
	Poll  time.Duration
	Waits Waits

	// plan is the apply's steps as they stood before this run's turns.
	plan    []rack.Step
	nodes   func() ([]k8s.Node, error)
	objects map[rack.Kind]func() ([]rack.Object, error)
}

// Share shows the steps of one run the whole plan, and makes them share their lists of nodes and
// objects: each is read at most once.
func (s *Site) Share(ctx context.Context, plan []rack.Step) {
	s.plan = plan
	s.nodes = sync.OnceValues(func() ([]k8s.Node, error) { return s.readNodes(ctx) })
	s.objects = map[rack.Kind]func() ([]rack.Object, error){}
	for _, kind := range []rack.Kind{rack.KindNodeClass, rack.KindNodePool, rack.KindNodeOverlay} {
		s.objects[kind] = sync.OnceValues(func() ([]rack.Object, error) { return s.Kube.Objects(ctx, kind) })
	}
}

// readNodes lists the nodes of the groups and pools that the plan names, so that the rest of a
// large cluster costs nothing.
func (s *Site) readNodes(ctx context.Context) ([]k8s.Node, error) {
	var groups, pools []string
	for _, step := range s.plan {
		if step.Group != nil {
			groups = append(groups, step.Target)
		}
		if step.Drain != nil {
			groups, pools = append(groups, step.Drain.Groups...), append(pools, step.Drain.AllPools()...)
		}
		for _, successor := range slices.Concat(step.Successors, step.UndoSuccessors) {
			if successor.Group != "" {
				groups = append(groups, successor.Group)
			}
		}
	}
	labelled := func(label string, values []string) ([]k8s.Node, error) {
		if slices.Sort(values); len(values) == 0 {
			return nil, nil
		}
		return s.Kube.Nodes(ctx, label+" in ("+strings.Join(slices.Compact(values), ",")+")")
	}
	ofGroups, err := labelled(k8s.LabelNodeGroup, groups)
	if err != nil {
		return nil, err
	}
	ofPools, err := labelled(k8s.LabelNodePool, pools)
	return append(slices.DeleteFunc(ofGroups, func(node k8s.Node) bool { return node.Pool() != "" }), ofPools...), err
}

// Turn is one step's part in one run. The step is the turn's own copy.
type Turn struct {
	*Site
	Step *rack.Step
	// Events have not been recorded yet. They commit together with the step.
	Events []rack.Event
	// Record stores the step and its events under the lease, or fails.
	Record func(ctx context.Context) error

	successorsRead bool           // EKS has been asked about them in this turn
	workloads      []k8s.Workload // nil until this turn has needed them
}

func (t *Turn) undoing() bool { return t.Step.Status == rack.StepUndoing }

func (t *Turn) journal() *rack.Journal { return &t.Step.Journal }

// write records the step's intent, which also proves the lease, and then makes the call.
func (t *Turn) write(ctx context.Context, call func() error) error {
	journal := t.journal()
	first := !journal.Intended
	journal.Intended = true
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

// writeOnce is write for an EKS call, which the same token makes idempotent until it is answered.
func (t *Turn) writeOnce(ctx context.Context, call func(token string) (rack.Update, error)) error {
	journal := t.journal()
	if journal.Token == "" {
		journal.Token = uuid.NewString()
	}
	return t.write(ctx, func() error {
		update, err := call(journal.Token)
		if err == nil {
			journal.Token, journal.UpdateID, journal.Look = "", update.ID, rack.Backoff{}
			t.resetClock()
		}
		return err
	})
}

// Tell adds an event, unless the step has had one with that key.
func (t *Turn) Tell(key string, level rack.Level, format string, args ...any) {
	if journal := t.journal(); !slices.Contains(journal.Told, key) {
		journal.Told = append(journal.Told, key)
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

// Defer doubles the wait before the next time, up to 15 polls.
func (t *Turn) Defer(backoff *rack.Backoff) {
	backoff.Next = t.Now.Add(t.Poll * time.Duration(min(1<<min(backoff.Count, 4), 15)))
	backoff.Count++
}

// mayLook rations the questions to EKS during a long wait: its rate limits are shared by an account.
func (t *Turn) mayLook() bool {
	due := t.Due(t.journal().Look)
	if due {
		t.Defer(&t.journal().Look)
	}
	return due
}

// mayLookAfter is mayLook for a step that counts nodes, which it records as its progress. The
// arrival of the last one is worth a question at once.
func (t *Turn) mayLookAfter(ready, want int) bool {
	if before := t.Step.Progress; before != nil && before.Done < want && ready >= want {
		t.journal().Look = rack.Backoff{}
	}
	if want > 0 {
		t.Step.Progress = &rack.Progress{Done: min(ready, want), Want: want}
	}
	return t.mayLook()
}

// waited starts the step's clock if it is not running, and tells for how long it has run.
func (t *Turn) waited() time.Duration {
	if t.journal().Since.IsZero() {
		t.journal().Since = t.Now
	}
	return t.Now.Sub(t.journal().Since)
}

func (t *Turn) lasted(polls int) bool { return t.waited() >= time.Duration(polls)*t.Poll }

func (t *Turn) resetClock() { t.journal().Since = time.Time{} }

// countNodes counts the nodes that a group runs, and those of them that pods can use.
func (t *Turn) countNodes(group string) (all, usable int, err error) {
	nodes, err := t.nodes()
	for _, node := range nodes {
		if node.Group() == group && !node.Deleting {
			all++
			if node.Usable() {
				usable++
			}
		}
	}
	return all, usable, err
}
