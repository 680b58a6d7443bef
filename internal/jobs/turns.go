package jobs

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// direction is what differs between a turn forwards and a turn back.
type direction struct {
	move         func(context.Context, *steps.Turn) (bool, error)
	done, failed rack.StepStatus
}

var (
	forwards  = direction{steps.Advance, rack.StepDone, rack.StepFailed}
	backwards = direction{steps.Undo, rack.StepUndone, rack.StepStuck}
)

// takeTurns gives each step a turn, side by side. It returns the failures of the steps; its error
// is the run's own, such as a lost lease.
func (r *run) takeTurns(ctx context.Context, stage []int, way direction) ([]rack.Failure, error) {
	const sideBySide = 8
	r.env.Share(ctx, slices.Clone(r.steps))
	outcomes := make([]*rack.Failure, len(stage))
	var turns errgroup.Group
	turns.SetLimit(sideBySide)
	for n, i := range stage {
		turns.Go(func() (err error) {
			outcomes[n], err = r.takeTurn(ctx, i, way)
			return err
		})
	}
	if err := turns.Wait(); err != nil {
		return nil, err
	}
	var failures []rack.Failure
	for _, failure := range outcomes {
		if failure != nil {
			failures = append(failures, *failure)
		}
	}
	return failures, nil
}

func (r *run) takeTurn(ctx context.Context, i int, way direction) (*rack.Failure, error) {
	step := r.take(i)
	turn := &steps.Turn{Env: r.env, Step: &step}
	handIn := func() {
		r.put(i, step, turn.Events...)
		turn.Events = nil
	}
	turn.Record = func(ctx context.Context) error {
		handIn()
		return r.checkpoint(ctx)
	}
	if !turn.Due(step.Journal.Retry) {
		return nil, nil
	}

	var done bool
	err := r.guarded(func() (err error) {
		done, err = way.move(ctx, turn)
		return err
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	failure, retry := classify(err)
	if cloud.Unauthenticated(err) && step.Journal.Retry.Count < retriesBeforeWarning-1 {
		failure, retry = nil, true
	}
	switch {
	case failure != nil:
		step.Status, step.Detail, step.Journal.Failure = way.failed, failure.Message, failure
	case retry:
		step.Detail = "retrying: " + err.Error()
		turn.BackOff(&step.Journal.Retry)
		if step.Journal.Retry.Count == retriesBeforeWarning {
			turn.Emit("retry", rack.LevelWarning, "retrying until the deadline: %v", err)
		}
	case err != nil:
		return nil, err
	case done:
		step.Status, step.Detail, step.Journal.Retry = way.done, "", rack.Backoff{}
		if step.Journal.Kept && way.done == rack.StepUndone {
			step.Status = rack.StepDone
		} else {
			turn.Emit(string(way.done), rack.LevelInfo, "%s: %s", way.done, step.Summary)
		}
	default:
		step.Journal.Retry = rack.Backoff{}
		if turn.Again {
			r.again.Store(true)
		}
	}
	handIn()
	return failure, nil
}

const retriesBeforeWarning = 3

// classify sorts an error into a failure of the apply, a reason to try again, or neither: then it is
// the run's own.
func classify(err error) (failure *rack.Failure, retry bool) {
	if failure, ok := errors.AsType[*rack.Failure](err); ok {
		return failure, false
	}
	refusal, ok := errors.AsType[*cloud.Error](err)
	if !ok {
		return nil, false
	}
	code := rack.FailureRefused
	switch refusal.Fault {
	case cloud.Transient, cloud.Busy, cloud.SizeConflict:
		return nil, true
	case cloud.Denied:
		code = rack.FailureAccessDenied
	case cloud.Exhausted:
		code = rack.FailureQuota
	case cloud.NotFound, cloud.Refused:
	}
	return &rack.Failure{Code: code, Message: refusal.Error()}, false
}

// joined is one failure that stands for several.
func joined(failures []rack.Failure) rack.Failure {
	messages := make([]string, len(failures))
	for i, failure := range failures {
		messages[i] = failure.Message
	}
	return rack.Failure{Code: failures[0].Code, Message: listed(messages)}
}

// listed joins the first few of what may be many sentences.
func listed(sentences []string) string {
	const shown = 10
	var distinct []string
	for _, sentence := range sentences {
		if !slices.Contains(distinct, sentence) {
			distinct = append(distinct, sentence)
		}
	}
	return wording.First(shown, distinct, "; ", "; and ")
}
