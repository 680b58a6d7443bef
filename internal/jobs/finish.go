package jobs

import (
	"context"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/wording"
)

// giveUp ends an apply that can go neither forward nor back, naming all that a reconcile has to finish.
func (r *run) giveUp(ctx context.Context, failure rack.Failure, values string) (next, error) {
	var left []string
	var obstacles []setback
	for i, step := range r.steps {
		var message string
		switch {
		case stuck(step):
			message = "not undone: " + step.Heading()
			obstacles = append(obstacles, setback{step.Target, rack.Failure{Message: step.Detail}})
		case r.apply.ForwardOnly && step.Status != rack.StepDone:
			message = "not finished: " + step.Heading()
		default:
			continue
		}
		survivor := step.Journal.Failure != nil && step.Journal.Failure.Code == rack.FailureSuccessorMissing
		if step.Retires != "" && !survivor {
			r.pending.Retire = append(r.pending.Retire, step.Retires)
		}
		leftover := rack.Leftover{Kind: "unfinished", Resource: step.Target, Message: message}
		if len(step.Leftovers) > 0 {
			leftover.Command = step.Leftovers[0].Command
		}
		step.Leftovers = []rack.Leftover{leftover}
		r.put(i, step)
		if !slices.Contains(left, step.Target) {
			left = append(left, step.Target)
		}
	}
	further := slices.DeleteFunc(slices.Clone(obstacles), func(s setback) bool {
		return slices.ContainsFunc(obstacles, func(other setback) bool { return s.like(other) && strings.Contains(failure.Message, other.Message) })
	})
	failure.Values, failure.Cause = values, failure.Message
	if len(further) > 0 {
		failure.Cause += "; then the undo failed: " + joined(merged(further)).Message
	}
	failure.Message = values + "; cause: " + failure.Cause
	if len(left) > 0 {
		failure.Message += "; left unfinished: " + wording.Some(left)
	}
	return r.finish(ctx, rack.StatusNeedsAttention, &failure)
}

// warnings are the apply's latest, which this run may have planned.
func (r *run) warnings() []rack.Finding {
	switch {
	case r.pending.Warnings != nil:
		return r.pending.Warnings
	case r.savedWarnings != nil:
		return r.savedWarnings
	}
	return r.apply.Warnings
}

// finish ends the apply, with a NOTICE for each thing that it leaves behind.
func (r *run) finish(ctx context.Context, status rack.Status, failure *rack.Failure) (next, error) {
	if r.broken != nil {
		return poll, r.broken
	}
	outcome := store.Outcome{Status: status, Failure: failure, Steps: r.steps}
	if status == rack.StatusSucceeded && r.apply.Request.Kind.Traits().FixesDrift {
		r.pending.Retired = slices.Clone(r.rack.Retiring) // each was deleted, or is the only one in its place
	}
	for _, step := range r.steps {
		if step.Retires != "" && final(step) && step.Status == rack.StepDone {
			r.pending.Retired = append(r.pending.Retired, step.Retires)
		}
		for _, leftover := range step.Leftovers {
			outcome.Leftovers = append(outcome.Leftovers, leftover)
			if leftover.Command != "" {
				leftover.Message += "; to remove what remains, run: " + leftover.Command
			}
			r.emit(rack.LevelNotice, "%s", leftover.Message)
		}
	}
	if status == rack.StatusSucceeded {
		for _, notice := range plan.ClosingNotices(r.warnings()) {
			r.emit(rack.LevelNotice, "%s", notice)
		}
	}
	level := rack.LevelInfo
	if status == rack.StatusNeedsAttention {
		level = rack.LevelError
	}
	r.emit(level, "the apply ended: %s", status)
	outcome.Events = r.pending.Events

	// Saved apart from the events, since this much can be repeated if the run dies here.
	if rest := r.pending; len(rest.Retire)+len(rest.Retired) > 0 || rest.Warnings != nil {
		rest.Events = nil
		if err := r.lease.Save(ctx, rest); err != nil {
			return poll, err
		}
	}
	if err := r.lease.Finish(ctx, outcome); err != nil {
		return poll, err
	}
	r.log.Info("apply ended", "status", status, "seconds", r.now.Sub(r.apply.StartedAt).Seconds())
	return stop, nil
}
