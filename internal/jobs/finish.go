package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// giveUp ends an apply that can go neither forward nor back, naming all that a reconcile has to finish.
func (r *run) giveUp(ctx context.Context, cause rack.Failure, values string) (next, error) {
	var left []string
	for i, step := range r.steps {
		var message string
		switch {
		case stuck(step):
			message = fmt.Sprintf("not undone: %s (%s)", step.Summary, step.Detail)
		case r.apply.ForwardOnly && step.Status != rack.StepDone:
			message = "not finished: " + step.Summary
		default:
			continue
		}
		survivor := step.Journal.Failure != nil && step.Journal.Failure.Code == rack.FailureSuccessorMissing
		if (step.Kind == rack.StepCreateGroup || step.Kind == rack.StepDeleteGroup) && !survivor {
			r.pending.Retire = append(r.pending.Retire, step.Target)
		}
		leftover := rack.Leftover{Kind: "unfinished", Resource: step.Target, Message: message}
		if step.Kind == rack.StepDrain && len(step.Drain.Cordoned) > 0 {
			leftover.Command = "kubectl uncordon " + strings.Join(step.Drain.Cordoned, " ")
		}
		step.Leftovers = []rack.Leftover{leftover}
		r.put(i, step)
		left = append(left, message)
	}
	if len(left) > 0 {
		cause.Message += "; " + listed(left)
	}
	cause.Message += "; " + values + ", and a reconcile finishes the job"
	return r.finish(ctx, rack.StatusNeedsAttention, &cause)
}

// finish ends the apply, with a NOTICE for each thing that it leaves behind.
func (r *run) finish(ctx context.Context, status rack.Status, failure *rack.Failure) (next, error) {
	if r.broken != nil {
		return poll, r.broken
	}
	outcome := store.Outcome{Status: status, Failure: failure, Steps: r.steps}
	if status == rack.StatusSucceeded && r.apply.Request.Kind == rack.KindReconcile {
		r.pending.Retired = slices.Clone(r.lease.Rack.Retiring) // each was deleted, or is the only one in its place
	}
	for _, step := range r.steps {
		if step.Kind == rack.StepDeleteGroup && step.Status == rack.StepDone {
			r.pending.Retired = append(r.pending.Retired, step.Target)
		}
		for _, leftover := range step.Leftovers {
			outcome.Leftovers = append(outcome.Leftovers, leftover)
			if leftover.Command != "" {
				leftover.Message += "; to remove what remains, run: " + leftover.Command
			}
			r.tell(rack.LevelNotice, "%s", leftover.Message)
		}
	}
	level := rack.LevelInfo
	if status == rack.StatusNeedsAttention {
		level = rack.LevelError
	}
	r.tell(level, "the apply ended: %s", status)
	outcome.Events = r.pending.Events

	// Saved apart from the events, since this much can be repeated if the run dies here.
	if rest := r.pending; len(rest.Retire)+len(rest.Retired) > 0 || rest.Warnings != nil {
		rest.Events = nil
		if err := r.lease.Save(ctx, rest); err != nil {
			return poll, err
		}
	}
	if err := r.Service.Finish(ctx, r.lease, outcome); err != nil {
		return poll, err
	}
	took := r.lease.Now.Sub(r.apply.StartedAt)
	r.Metrics.ApplyEnded(r.apply.Request.Kind, status, took)
	r.log.Info("apply ended", "status", status, "seconds", took.Seconds())
	return stop, nil
}
