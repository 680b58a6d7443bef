package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/wording"
)

// fail ends the way forward. The values go back at once, and the steps over the runs that follow.
// The events before commit with the start of the rollback, ahead of its own.
func (r *run) fail(ctx context.Context, cause rack.Failure, before ...rack.Event) (next, error) {
	r.log.Warn("apply failed", "code", cause.Code, "cause", cause.Message)
	if r.apply.ForwardOnly {
		r.emit(rack.LevelError, "%s", cause.Message)
		return r.giveUp(ctx, cause, "the new values stand")
	}
	if err := r.flush(ctx); err != nil {
		return poll, err
	}
	events := append(slices.Clone(before), rack.Event{Level: rack.LevelError, Message: cause.Message})
	kept := r.keptValues()
	for _, change := range r.apply.Changes {
		if !slices.Contains(kept, change.Param) {
			events = append(events, restored(change))
		}
	}
	return proceed, r.lease.RollBack(ctx, store.Rollback{Cause: cause, Keep: kept, Deadline: r.freshDeadline(), Events: events})
}

func restored(change rack.Change) rack.Event {
	if change.Old == nil {
		return rack.Event{Level: rack.LevelInfo, Message: fmt.Sprintf("rolled back: %s is unset again", change.Param)}
	}
	return rack.Event{Level: rack.LevelInfo, Message: fmt.Sprintf("rolled back: %s is %.200s again", change.Param, *change.Old)}
}

// keptValues are those that the cluster may have taken for good.
func (r *run) keptValues() (kept []string) {
	for _, step := range r.steps {
		if step.MayHaveEffect() {
			kept = append(kept, step.KeepsParams...)
		}
	}
	return kept
}

// unrestored names the apply's values that the rack still has.
func (r *run) unrestored() (names []string) {
	for _, change := range r.rack.Diff(r.rack.Without(r.apply.Changes...)) {
		names = append(names, change.Param)
	}
	return names
}

func toUndo(step rack.Step) bool {
	return step.Journal.Intended && !step.Journal.Kept && step.Status != rack.StepUndone && step.Status != rack.StepStuck
}

func stuck(step rack.Step) bool { return step.Status == rack.StepStuck }

// rollBack takes one turn of the last stage that has anything left to undo.
func (r *run) rollBack(ctx context.Context) (next, error) {
	last := r.lastToUndo()
	if last < 0 {
		return r.endRollback(ctx)
	}
	if r.takeovers > maxTakeovers {
		return r.abandonStage(ctx, last, "its workers kept stopping")
	}

	// While pods may have nowhere to go back to, the nodes that they moved to must stay.
	unsafe := slices.ContainsFunc(r.steps, func(step rack.Step) bool { return stuck(step) && step.Stage > r.steps[last].Stage })
	nextKept := slices.ContainsFunc(r.steps, func(step rack.Step) bool { return step.Stage == r.steps[last].Stage+1 && step.MayHaveEffect() })
	for _, i := range r.stageOf(last, toUndo) {
		step := r.take(i)
		switch {
		case nextKept && step.KeptWithNext:
			step.Journal.Kept = true
		case unsafe && step.UndoRemoves:
			step.Status, step.Detail = rack.StepStuck, "it was left in place, since a later step could not be undone"
		case step.Status != rack.StepUndoing:
			steps.BeginUndo(&step)
		}
		r.put(i, step)
	}
	failures, err := r.takeTurns(ctx, r.stageOf(last, toUndo), backwards)
	if err != nil {
		return poll, err
	}
	for _, failure := range failures {
		r.emit(rack.LevelError, "an undo failed: %s", failure.Message)
	}
	switch left := r.stageOf(last, toUndo); {
	case len(left) == 0:
		return proceed, r.flush(ctx)
	case !r.overdue():
		return poll, r.flush(ctx)
	case r.steps[left[0]].Journal.Overtime:
		return r.abandonStage(ctx, last, "the rollback ran out of time")
	default:
		return r.grantOvertime(ctx, left)
	}
}

// grantOvertime gives undos a little longer, once. The deadline may have passed while no worker ran,
// and most undos take a few turns.
func (r *run) grantOvertime(ctx context.Context, stage []int) (next, error) {
	const overtime = 2 * time.Minute
	err := r.lease.RollBack(ctx, store.Rollback{Cause: *r.apply.Failure, Keep: r.unrestored(), Deadline: r.now.Add(overtime)})
	if err != nil {
		return poll, err
	}
	for _, i := range stage {
		step := r.take(i)
		step.Journal.Overtime = true
		r.put(i, step)
	}
	return poll, r.flush(ctx)
}

func (r *run) lastToUndo() int {
	for i, step := range slices.Backward(r.steps) {
		if toUndo(step) {
			return i
		}
	}
	return -1
}

// abandonStage gives up on what is left to undo in a stage.
func (r *run) abandonStage(ctx context.Context, last int, why string) (next, error) {
	for _, i := range r.stageOf(last, toUndo) {
		step := r.take(i)
		step.Status, step.Detail = rack.StepStuck, strings.TrimSuffix(why+": "+step.Detail, ": ")
		r.put(i, step, rack.Event{Level: rack.LevelError, Message: fmt.Sprintf("an undo failed: %s: %s", step.Heading(), step.Detail)})
	}
	return proceed, r.flush(ctx)
}

func (r *run) endRollback(ctx context.Context) (next, error) {
	cause := *r.apply.Failure
	// Some values were held back until it was known whether the cluster took them.
	rest := store.Rollback{Cause: cause, Keep: r.keptValues()}
	for _, change := range r.apply.Changes {
		if slices.Contains(r.unrestored(), change.Param) && !slices.Contains(rest.Keep, change.Param) {
			rest.Events = append(rest.Events, restored(change))
		}
	}
	if len(rest.Events) > 0 {
		if err := r.lease.RollBack(ctx, rest); err != nil {
			return poll, err
		}
	}
	for i, step := range r.steps {
		if step.Status == rack.StepRunning { // and wrote nothing
			step.Status, step.Detail = rack.StepUndone, ""
			r.put(i, step)
		}
	}
	values := "the old values stand"
	if kept := slices.DeleteFunc(r.unrestored(), func(name string) bool { return !slices.Contains(rest.Keep, name) }); len(kept) > 0 {
		values += " except for " + wording.Some(kept)
	}
	if slices.ContainsFunc(r.steps, stuck) {
		return r.giveUp(ctx, rack.Failure{Code: rack.FailureUndoFailed, Message: cause.Message}, values)
	}
	if cause.Code == rack.FailureSuccessorMissing { // someone else is changing the cluster
		return r.giveUp(ctx, cause, values)
	}
	if len(r.apply.Changes) > 0 {
		cause.Values = values
	}
	return r.finish(ctx, rack.StatusRolledBack, &cause)
}
