package jobs

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// maxTakeovers is how many runs in a row may die before their apply is suspected of
// killing its workers. Database restarts count too, so it is not tight.
const maxTakeovers = 10

// run is one claim's worth of work on an apply.
type run struct {
	claim
	*ledger
	env *steps.Env
	log *slog.Logger

	again atomic.Bool // a step has asked for its next turn at once
}

func (c claim) run(env steps.Env, log *slog.Logger) *run {
	env.Rack, env.Access, env.OverwriteDrift, env.Now = c.rack.Name, c.rack.Access, c.apply.Request.OverwriteDrift, c.now
	return &run{
		claim: c, ledger: &ledger{store: c.lease, steps: slices.Clone(c.apply.Steps)},
		env: &env, log: log.With("apply_id", c.apply.ID, "rack", c.rack.Name),
	}
}

func (r *run) advance(ctx context.Context) (next, error) {
	if r.apply.Status == rack.StatusRollingBack {
		return r.rollBack(ctx)
	}
	switch failed := slices.IndexFunc(r.steps, func(step rack.Step) bool { return step.Status == rack.StepFailed }); {
	case failed >= 0: // the last run died before it could act on that
		return r.fail(ctx, *r.steps[failed].Journal.Failure)
	case r.apply.CancelRequested && !r.apply.ForwardOnly:
		return r.fail(ctx, rack.Failure{Code: rack.FailureCancelled, Message: "the apply was cancelled" + r.whileWaiting()})
	case r.takeovers > maxTakeovers:
		return r.fail(ctx, rack.Failure{Code: rack.FailureInternal, Message: fmt.Sprintf("%d workers in a row stopped while they ran this apply", r.takeovers)})
	}
	// An apply whose plan is empty ends with its planning, so one with no steps is unplanned.
	if len(r.steps) == 0 {
		return r.plan(ctx)
	}
	return r.forward(ctx)
}

// forward takes one turn of the first stage that is not done.
func (r *run) forward(ctx context.Context) (next, error) {
	unfinished := func(step rack.Step) bool { return step.Status != rack.StepDone }
	first := slices.IndexFunc(r.steps, unfinished)
	if first < 0 {
		return r.finish(ctx, rack.StatusSucceeded, nil)
	}
	stage := r.stageOf(first, unfinished)
	if final(r.steps[first]) && !r.apply.ForwardOnly && !r.overdue() {
		if err := r.flush(ctx); err != nil { // a plan that starts with such a step is not stored yet
			return poll, err
		}
		_, err := r.lease.GoForwardOnly(ctx, r.freshDeadline()) // the next run sees if a cancel got in first
		return proceed, err
	}
	// This event commits with the start of the first final step, so that no crash loses or repeats it.
	firstFinal := slices.IndexFunc(r.steps, final)
	if r.apply.ForwardOnly && first == firstFinal && r.steps[first].Status == rack.StepPending {
		r.emit(rack.LevelInfo, "the remaining steps cannot be undone: from here the apply only goes forward")
	}

	if r.overdue() {
		// Past the deadline nothing new starts, but what finished in the meantime counts.
		stage = slices.DeleteFunc(stage, func(i int) bool { return !r.steps[i].Journal.Sent })
	}
	for _, i := range stage {
		if step := r.steps[i]; step.Status == rack.StepPending {
			step.Status = rack.StepRunning
			r.put(i, step, rack.Event{Level: rack.LevelInfo, Message: step.Heading()})
		}
	}
	failures, err := r.takeTurns(ctx, stage, forwards)
	switch next := slices.IndexFunc(r.steps, unfinished); {
	case err != nil:
		return poll, err
	case len(failures) > 0:
		return r.fail(ctx, joined(failures))
	case next < 0:
		return r.finish(ctx, rack.StatusSucceeded, nil)
	case r.overdue():
		return r.fail(ctx, r.deadlineFailure(r.whileWaiting()))
	case r.steps[next].Stage != r.steps[first].Stage, r.again.Load():
		return proceed, r.flush(ctx)
	}
	return poll, r.flush(ctx)
}

func final(step rack.Step) bool { return step.Reversibility == rack.Final }

// stageOf lists the steps that share a stage with step i and pass the test.
func (r *run) stageOf(i int, test func(rack.Step) bool) []int {
	var stage []int
	for j, step := range r.steps {
		if step.Stage == r.steps[i].Stage && test(step) {
			stage = append(stage, j)
		}
	}
	return stage
}

func (r *run) overdue() bool { return r.now.After(r.apply.Deadline) }

// freshDeadline is for a rollback, and for the steps that cannot be undone.
func (r *run) freshDeadline() time.Time {
	const shortest = 30 * time.Minute
	timeout, _ := plan.Timeout(r.rack.Values)
	return r.now.Add(max(shortest, timeout))
}

func (r *run) deadlineFailure(detail string) rack.Failure {
	_, setting := plan.Timeout(r.rack.Values)
	return rack.Failure{Code: rack.FailureDeadline, Message: fmt.Sprintf("the deadline passed (%s)%s", setting, detail)}
}

// whileWaiting says what the running steps are held up by.
func (r *run) whileWaiting() string {
	var details []string
	for _, step := range r.steps {
		if step.Status == rack.StepRunning {
			if step.Detail == "" {
				step.Detail = step.Summary
			}
			details = append(details, step.Detail)
		}
	}
	if len(details) == 0 {
		return ""
	}
	return ": " + listed(details)
}

// guarded turns a panic into a failure, so that a bug rolls one apply back and stops no other.
func (r *run) guarded(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			r.log.Error("panic in an apply", "panic", cause, "stack", string(debug.Stack()))
			err = &rack.Failure{Code: rack.FailureInternal, Message: "rackd hit an internal error, which its log describes"}
		}
	}()
	return work()
}

// warnOnce records a warning and its event, unless the apply has a warning with that code.
func (r *run) warnOnce(ctx context.Context, code, message string) error {
	if slices.ContainsFunc(r.apply.Warnings, func(known rack.Finding) bool { return known.Code == code }) {
		return nil
	}
	r.pending.Warnings = append(slices.Clone(r.apply.Warnings), rack.Finding{Code: code, Message: message})
	r.emit(rack.LevelWarning, "%s", message)
	return r.flush(ctx)
}
