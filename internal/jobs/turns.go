package jobs

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/rack"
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

// takeTurns gives each step a turn, side by side, and records their events in the order of the steps.
// It returns the failures of the steps; its error is the run's own, such as a lost lease.
func (r *run) takeTurns(ctx context.Context, stage []int, way direction) ([]rack.Failure, error) {
	const sideBySide = 8
	r.env.Share(ctx, slices.Clone(r.steps))
	turns, outcomes := make([]*steps.Turn, len(stage)), make([]*rack.Failure, len(stage))
	heard := make([]sync.WaitGroup, len(stage)) // each is done once its turn has recorded something, or has ended
	var running errgroup.Group
	running.SetLimit(sideBySide)
	for n, i := range stage {
		turn := &steps.Turn{Env: r.env, Step: new(r.take(i))}
		turns[n] = turn
		heard[n].Add(1)
		spoken := sync.OnceFunc(heard[n].Done)
		turn.Record = func(ctx context.Context) error {
			if len(turn.Events) > 0 {
				for earlier := range n {
					heard[earlier].Wait()
				}
			}
			r.put(i, *turn.Step, turn.Events...)
			turn.Events = nil
			spoken()
			return r.checkpoint(ctx)
		}
		running.Go(func() (err error) {
			defer spoken()
			outcomes[n], err = r.takeTurn(ctx, turn, way)
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return nil, err
	}
	var setbacks []setback
	for n, turn := range turns {
		r.put(stage[n], *turn.Step, turn.Events...)
		if outcomes[n] != nil {
			setbacks = append(setbacks, setback{turn.Step.Target, *outcomes[n]})
		}
	}
	return merged(setbacks), nil
}

func (r *run) takeTurn(ctx context.Context, turn *steps.Turn, way direction) (*rack.Failure, error) {
	step := turn.Step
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
			turn.Emit(string(way.done), rack.LevelInfo, "%s: %s", way.done, step.Heading())
		}
	default:
		step.Journal.Retry = rack.Backoff{}
		if turn.Again {
			r.again.Store(true)
		}
	}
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
