package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// script is a kind of step whose turns are spelled out. The last move of each list repeats.
type script struct {
	Forward, Back []move
}

type move string

const (
	over   move = "over"
	waits  move = "waits"
	fails  move = "fails"
	panics move = "panics"
	// throttled and lostLease end the turn with the cloud's error and with the database's.
	throttled move = "throttled"
	lostLease move = "lost lease"
	// keeps ends an undo by finding that the step's effect stays.
	keeps move = "keeps"
)

type scriptState struct{ Checks, Undos int }

func init() { steps.Register[script, scriptState]() }

func (script) Kind() rack.StepKind { return "script" }

func (script) Do(_ context.Context, t *steps.Turn, _ *scriptState) (bool, error) {
	t.Step.Journal.Intended = true
	return true, nil
}

func (s script) Check(_ context.Context, t *steps.Turn, state *scriptState) (bool, error) {
	return play(t, s.Forward, &state.Checks)
}

func (s script) Undo(_ context.Context, t *steps.Turn, state *scriptState) (bool, error) {
	return play(t, s.Back, &state.Undos)
}

func play(t *steps.Turn, moves []move, played *int) (bool, error) {
	next := over
	if *played++; len(moves) > 0 {
		next = moves[min(*played, len(moves))-1]
	}
	switch next {
	case waits:
		t.Step.Detail = "waiting for " + t.Step.Target
		return false, nil
	case fails:
		return false, &rack.Failure{Code: rack.FailureRefused, Message: t.Step.Target + " was refused"}
	case panics:
		panic("a bug")
	case throttled:
		return false, &cloud.Error{Fault: cloud.Transient, Op: "call", Message: "slow down"}
	case lostLease:
		return false, store.ErrLeaseLost
	default:
		t.Step.Journal.Kept = next == keeps
		return true, nil
	}
}

// scripted is a step of a stage of its own, and so named for its place in the plan.
func scripted(s script, described ...rack.Step) rack.Step {
	return steps.WithSpec(append(described, rack.Step{})[0], s)
}

var (
	plain       = scripted(script{})
	endless     = scripted(script{Forward: []move{waits}})
	failing     = scripted(script{Forward: []move{fails}})
	irrevocable = rack.Step{Reversibility: rack.Final}
)

// bench is an apply and its rack in memory, with a clock that the test moves. It is the apply's lease.
type bench struct {
	*testing.T
	apply     rack.Apply
	rack      rack.Rack
	now       time.Time
	takeovers int
	events    []string

	plan     plan.Plan
	planErr  error
	plans    int    // how often it was planned
	dieAfter string // the run dies once it has made the write of this name
	// beforeForwardOnly runs between the claim and the write that closes the apply to cancels.
	beforeForwardOnly func()
}

const timeout = 2 * time.Hour

func newBench(t *testing.T, planned ...rack.Step) *bench {
	t.Parallel()
	b := &bench{T: t, now: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)}
	for i, step := range planned {
		name := string(rune('a' + i))
		step.Stage, step.Target, step.Summary, step.Status = cmp.Or(step.Stage, i+1), name, "do "+name, rack.StepPending
		b.plan.Steps = append(b.plan.Steps, step)
	}
	b.apply = rack.Apply{
		Status: rack.StatusRunning, StartedAt: b.now, Deadline: b.now.Add(timeout), Request: rack.Request{Kind: rack.KindSet},
		Changes: []rack.Change{{Param: "one", New: new("1")}, {Param: "two", New: new("2")}},
	}
	b.rack.Settings = b.rack.With(b.apply.Changes...)
	return b
}

var errDied = errors.New("the worker died")

func (b *bench) wrote(name string) error {
	if b.dieAfter != name {
		return nil
	}
	b.dieAfter = ""
	return errDied
}

func (b *bench) emit(events []rack.Event) {
	for _, event := range events {
		b.events = append(b.events, event.Message)
	}
}

// storeSteps keeps a copy, as the database would.
func (b *bench) storeSteps(all []rack.Step) {
	text, err := json.Marshal(all)
	require.NoError(b, err)
	b.apply.Steps = nil
	require.NoError(b, json.Unmarshal(text, &b.apply.Steps))
}

func (*bench) Renew(context.Context) error { return nil }

func (b *bench) Save(_ context.Context, progress store.Progress) error {
	if progress.Steps != nil {
		b.storeSteps(progress.Steps)
	}
	if progress.Warnings != nil {
		b.apply.Warnings = progress.Warnings
	}
	b.rack.Retiring = slices.DeleteFunc(append(b.rack.Retiring, progress.Retire...), func(name string) bool { return slices.Contains(progress.Retired, name) })
	b.emit(progress.Events)
	b.takeovers = 0
	return b.wrote("Save")
}

func (b *bench) GoForwardOnly(_ context.Context, deadline time.Time) (bool, error) {
	if b.beforeForwardOnly != nil {
		b.beforeForwardOnly()
	}
	if !b.apply.CancelRequested {
		b.apply.ForwardOnly, b.apply.Deadline = true, deadline
	}
	return b.apply.ForwardOnly, b.wrote("GoForwardOnly")
}

func (b *bench) RollBack(_ context.Context, rollback store.Rollback) error {
	if b.apply.Status == rack.StatusRunning {
		b.takeovers = 0
	}
	b.apply.Status, b.apply.Failure, b.apply.Deadline = rack.StatusRollingBack, &rollback.Cause, cmp.Or(rollback.Deadline, b.apply.Deadline)
	b.rack.Settings = b.rack.Without(slices.DeleteFunc(slices.Clone(b.apply.Changes), func(c rack.Change) bool { return slices.Contains(rollback.Keep, c.Param) })...)
	b.emit(rollback.Events)
	return b.wrote("RollBack")
}

func (b *bench) Finish(_ context.Context, outcome store.Outcome) error {
	b.apply.Status, b.apply.Failure = outcome.Status, cmp.Or(outcome.Failure, b.apply.Failure)
	b.storeSteps(outcome.Steps)
	b.emit(outcome.Events)
	return nil
}

// run claims the apply once, a second after the last time.
func (b *bench) run() error {
	b.now = b.now.Add(time.Second)
	c := claim{
		lease: b, apply: b.apply, rack: b.rack, now: b.now, takeovers: b.takeovers,
		planner: func(context.Context, plan.Input) (plan.Plan, error) {
			b.plans++
			planned := b.plan
			planned.Steps = slices.Clone(planned.Steps)
			return planned, b.planErr
		},
	}
	_, err := c.run(steps.Env{Poll: time.Second}, slog.New(slog.DiscardHandler)).advance(b.Context())
	return err
}

func (b *bench) runUntil(reached func() bool) {
	b.Helper()
	for runs := 0; !reached(); runs++ {
		require.Less(b, runs, 1000, "the apply is %s with steps %s", b.apply.Status, b.statuses())
		require.False(b, b.apply.Status.Ended(), "the apply ended %s: %v", b.apply.Status, b.apply.Failure)
		require.NoError(b, b.run())
	}
}

func (b *bench) runTo(statuses string) {
	b.Helper()
	b.runUntil(func() bool { return b.statuses() == statuses })
}

func (b *bench) statuses() string {
	var words []string
	for _, step := range b.apply.Steps {
		words = append(words, string(step.Status))
	}
	return strings.Join(words, " ")
}

// end runs the apply to its end, and requires that status, error code and statuses of its steps.
func (b *bench) end(status rack.Status, code rack.FailureCode, statuses string) {
	b.Helper()
	b.runUntil(func() bool { return b.apply.Status.Ended() })
	require.Equal(b, []any{status, code, statuses}, []any{b.apply.Status, cmp.Or(b.apply.Failure, &rack.Failure{}).Code, b.statuses()}, "%v", b.apply.Failure)
	if status == rack.StatusRolledBack && !slices.ContainsFunc(b.apply.Steps, func(step rack.Step) bool { return step.Journal.Kept }) {
		require.Empty(b, b.rack.Values)
	}
	require.Len(b, slices.Compact(slices.Sorted(slices.Values(b.events))), len(b.events), "an event is repeated: %q", b.events)
}

func TestStagesRunInOrderAndAreUndoneLastFirst(t *testing.T) {
	b := newBench(t, plain, plain, failing, plain)
	b.end(rack.StatusRolledBack, rack.FailureRefused, "undone undone undone pending")
	require.Equal(t, []string{
		"do a", "done: do a", "do b", "done: do b", "do c", "c was refused",
		"rolled back: one is unset again", "rolled back: two is unset again",
		"undone: do c", "undone: do b", "undone: do a", "the apply ended: rolled_back",
	}, b.events)
}

func TestTheDeadline(t *testing.T) {
	t.Parallel()
	t.Run("rolls back, and says what was awaited", func(t *testing.T) {
		b := newBench(t, plain, endless)
		b.runUntil(func() bool { return len(b.apply.Steps) > 0 && b.apply.Steps[1].Detail != "" })
		b.now = b.apply.Deadline.Add(-time.Second)
		require.NoError(t, b.run())
		require.Equal(t, rack.StatusRunning, b.apply.Status, "the deadline's own instant is in time")
		b.end(rack.StatusRolledBack, rack.FailureDeadline, "undone undone")
		require.Equal(t, "the deadline passed (terraform_update_timeout is 2h): waiting for b", b.apply.Failure.Message)
	})
	t.Run("counts a step that finished meanwhile", func(t *testing.T) {
		b := newBench(t, plain)
		b.runTo("running")
		b.now = b.now.Add(timeout)
		b.end(rack.StatusSucceeded, "", "done")
	})
	t.Run("starts no step, not even a final one", func(t *testing.T) {
		b := newBench(t, plain, scripted(script{}, irrevocable))
		b.runTo("done pending")
		b.now = b.now.Add(timeout)
		b.end(rack.StatusRolledBack, rack.FailureDeadline, "undone pending")
	})
	t.Run("ends the retries of a plan", func(t *testing.T) {
		b := newBench(t, plain)
		b.planErr = &cloud.Error{Fault: cloud.Transient, Op: "list nodes", Message: "timeout"}
		b.runUntil(func() bool { return b.plans == 3 })
		b.now = b.now.Add(timeout)
		b.end(rack.StatusRolledBack, rack.FailureDeadline, "")
		require.Contains(t, b.apply.Failure.Message, "before the cluster could be read: list nodes: timeout")
	})
	t.Run("is fresh for final steps, and then needs attention", func(t *testing.T) {
		b := newBench(t, scripted(script{Forward: []move{waits}}, rack.Step{Reversibility: rack.Final, Retires: "old"}))
		b.now = b.now.Add(timeout - time.Minute)
		b.runTo("running")
		require.Greater(t, b.apply.Deadline.Sub(b.now), timeout-time.Minute)
		b.now = b.now.Add(timeout)
		b.end(rack.StatusNeedsAttention, rack.FailureDeadline, "running")
		require.Len(t, b.rack.Values, 2)
		require.Equal(t, []string{"old"}, b.rack.Retiring)
	})
}

func TestAnOverdueRollback(t *testing.T) {
	t.Parallel()
	overdue := func(t *testing.T, planned ...rack.Step) *bench {
		b := newBench(t, append(planned, failing)...)
		b.runUntil(func() bool { return b.apply.Status == rack.StatusRollingBack })
		b.now = b.apply.Deadline.Add(time.Hour)
		return b
	}
	slow := scripted(script{Back: []move{waits, waits, over}})
	t.Run("still undoes each step", func(t *testing.T) {
		overdue(t, slow, slow).end(rack.StatusRolledBack, rack.FailureRefused, "undone undone undone")
	})
	t.Run("gives each stage two minutes, and keeps what later steps may use", func(t *testing.T) {
		b := overdue(t, slow, scripted(script{}, rack.Step{UndoRemoves: true, Retires: "new"}), scripted(script{Back: []move{waits}}))
		start := b.now
		b.end(rack.StatusNeedsAttention, rack.FailureUndoFailed, "undone stuck stuck undone")
		require.InDelta(t, 2*time.Minute, b.now.Sub(start), float64(15*time.Second))
		require.Equal(t, "the old values stand; cause: d was refused; then the undo failed: it was left in place, since a later step could not be undone; "+
			"the rollback ran out of time: waiting for c; left unfinished: b, c", b.apply.Failure.Message)
		require.Equal(t, []string{"new"}, b.rack.Retiring)
	})
}

func TestAPanicFailsOnlyItsApply(t *testing.T) {
	t.Parallel()
	t.Run("in a step", func(t *testing.T) {
		newBench(t, plain, scripted(script{Forward: []move{panics}})).end(rack.StatusRolledBack, rack.FailureInternal, "undone undone")
	})
	t.Run("in an undo", func(t *testing.T) {
		newBench(t, plain, scripted(script{Back: []move{panics}}), failing).end(rack.StatusNeedsAttention, rack.FailureUndoFailed, "undone stuck undone")
	})
	t.Run("in the planner", func(t *testing.T) {
		b := newBench(t)
		c := claim{lease: b, apply: b.apply, rack: b.rack, now: b.now, planner: func(context.Context, plan.Input) (plan.Plan, error) { panic("a bug") }}
		_, err := c.run(steps.Env{}, slog.New(slog.DiscardHandler)).advance(t.Context())
		require.NoError(t, err)
		b.end(rack.StatusRolledBack, rack.FailureInternal, "")
	})
}

func TestAStepThatCannotBeReadRollsBack(t *testing.T) {
	t.Parallel()
	for message, step := range map[string]rack.Step{
		"this release does not know steps of kind teleport": {Kind: "teleport", Spec: json.RawMessage(`{}`)},
		"the stored step cannot be read":                    {Kind: "script", Spec: json.RawMessage(`{"Forward":1}`)},
	} {
		t.Run(string(step.Kind), func(t *testing.T) {
			b := newBench(t, plain, step)
			b.end(rack.StatusRolledBack, rack.FailureInternal, "undone failed")
			require.Contains(t, b.apply.Failure.Message, message)
		})
	}
}

func TestACancel(t *testing.T) {
	t.Parallel()
	slow := scripted(script{Forward: []move{waits, over}})
	for name, c := range map[string]struct {
		at, ends string
		status   rack.Status
	}{
		"before the plan":         {"", "", rack.StatusRolledBack},
		"while a step waits":      {"running pending pending", "undone pending pending", rack.StatusRolledBack},
		"between two stages":      {"done pending pending", "undone pending pending", rack.StatusRolledBack},
		"before the final step":   {"done done pending", "undone undone pending", rack.StatusRolledBack},
		"once that step is begun": {"done done running", "done done done", rack.StatusSucceeded},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, slow, slow, scripted(script{}, irrevocable))
			b.runTo(c.at)
			b.apply.CancelRequested = true
			b.end(c.status, map[rack.Status]rack.FailureCode{rack.StatusRolledBack: rack.FailureCancelled}[c.status], c.ends)
		})
	}
	t.Run("just ahead of the point of no return", func(t *testing.T) {
		b := newBench(t, plain, scripted(script{}, irrevocable))
		b.beforeForwardOnly = func() { b.apply.CancelRequested = true }
		b.end(rack.StatusRolledBack, rack.FailureCancelled, "undone pending")
	})
	t.Run("during a retry", func(t *testing.T) {
		b := newBench(t, scripted(script{Forward: []move{throttled}}))
		b.runUntil(func() bool { return slices.Contains(b.events, "retrying until the deadline: call: slow down") })
		b.apply.CancelRequested = true
		b.end(rack.StatusRolledBack, rack.FailureCancelled, "undone")
	})
	t.Run("during a rollback", func(t *testing.T) {
		b := newBench(t, scripted(script{Back: []move{waits, over}}), failing)
		b.runTo("undoing undone")
		b.apply.CancelRequested = true
		b.end(rack.StatusRolledBack, rack.FailureRefused, "undone undone")
	})
}

func TestAPlanThatStartsWithAFinalStepIsMadeOnce(t *testing.T) {
	b := newBench(t, scripted(script{}, irrevocable))
	b.dieAfter = "GoForwardOnly"
	require.ErrorIs(t, b.run(), errDied)
	b.plan.Blockers = []rack.Finding{{Message: "it would be blocked now"}}

	b.end(rack.StatusSucceeded, "", "done")

	require.Equal(t, 1, b.plans)
	require.Equal(t, "the remaining steps cannot be undone: from here the apply only goes forward", b.events[0])
}

func TestABlockedPlanWarnsOnceThroughACrash(t *testing.T) {
	b := newBench(t, plain)
	b.plan.Warnings, b.plan.Blockers = []rack.Finding{{Message: "beware"}}, []rack.Finding{{Message: "no"}}
	b.dieAfter = "Save"
	require.ErrorIs(t, b.run(), errDied)

	b.end(rack.StatusRolledBack, rack.FailureBlocked, "")

	require.Equal(t, []string{"beware", "no"}, b.events[:2])
}

func TestAStickyStepKeepsItsParametersOnlyIfItTookEffect(t *testing.T) {
	t.Parallel()
	for found, c := range map[move]struct {
		statuses string
		values   rack.Values
	}{keeps: {"done undone", rack.Values{"one": "1"}}, over: {"undone undone", rack.Values{}}} {
		t.Run(string(found), func(t *testing.T) {
			b := newBench(t, scripted(script{Back: []move{waits, found}}, rack.Step{Reversibility: rack.Sticky, KeepsParams: []string{"one"}}), failing)
			b.runTo("undoing undone")
			require.Equal(t, rack.Values{"one": "1"}, b.rack.Values)
			b.end(rack.StatusRolledBack, rack.FailureRefused, c.statuses)
			require.Equal(t, c.values, b.rack.Values)
		})
	}
}

func TestAnApplyThatKeepsKillingWorkersEnds(t *testing.T) {
	b := newBench(t, plain, endless)
	b.runTo("done running")
	b.takeovers = maxTakeovers + 1
	require.NoError(t, b.run())
	b.takeovers = maxTakeovers + 1 // and so does its undo

	b.end(rack.StatusNeedsAttention, rack.FailureUndoFailed, "undone stuck")

	require.Contains(t, b.apply.Failure.Message, "11 workers in a row stopped")
}

func TestARunThatLosesItsLeaseRecordsNothingMore(t *testing.T) {
	b := newBench(t, scripted(script{Forward: []move{lostLease}}))
	b.runTo("running")
	before := b.apply

	require.ErrorIs(t, b.run(), store.ErrLeaseLost)

	require.Equal(t, before, b.apply)
}
