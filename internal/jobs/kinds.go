package jobs

import (
	"cmp"
	"context"
	"time"

	"github.com/riverqueue/river"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

const (
	checkWorkers    = 10
	proposalWorkers = 20
	// proposalRetry is how long a proposal waits for its next job if a crash has lost one.
	proposalRetry = 30 * time.Second

	rolloutWorkers = 100
	// rolloutPeriod is how often a running rollout is looked at if nothing wakes it, as while a rack is frozen.
	rolloutPeriod = 5 * time.Second
)

// jobKind is a kind of job, with its queue and its worker.
type jobKind struct {
	name, queue string
	config      river.QueueConfig
	addWorker   func(*river.Workers)
}

// jobKinds lists every kind of job that a replica works on. Each has a queue to itself: see store.QueueApplies.
func (r *runner) jobKinds() []jobKind {
	checkDrift := river.WorkFunc(func(ctx context.Context, job *river.Job[store.DriftArgs]) error {
		err := r.Service.CheckDrift(ctx, job.Args.RackID)
		if rack.IsBusy(err) {
			return river.JobSnooze(MaxSnooze)
		}
		return err
	})
	advanceProposal := river.WorkFunc(func(ctx context.Context, job *river.Job[store.ProposalArgs]) error {
		return r.Service.AdvanceProposal(ctx, job.Args.ProposalID)
	})
	advanceRollout := river.WorkFunc(func(ctx context.Context, job *river.Job[store.RolloutArgs]) error {
		return r.Service.AdvanceRollout(ctx, job.Args.RolloutID)
	})
	return []jobKind{
		kindOf(river.WorkFunc(r.workApply), river.QueueConfig{MaxWorkers: r.slots.maxJobs()}),
		kindOf(checkDrift, river.QueueConfig{MaxWorkers: checkWorkers, FetchPollInterval: time.Second}),
		kindOf(advanceProposal, river.QueueConfig{MaxWorkers: proposalWorkers, FetchPollInterval: time.Second}),
		kindOf(advanceRollout, river.QueueConfig{MaxWorkers: rolloutWorkers, FetchPollInterval: time.Second}),
		kindOf(river.WorkFunc(r.deliver), river.QueueConfig{MaxWorkers: store.MaxWebhooks, FetchPollInterval: time.Second}),
	}
}

type jobArgs interface {
	river.JobArgs
	river.JobArgsWithInsertOpts
}

func kindOf[Args jobArgs](worker river.Worker[Args], config river.QueueConfig) jobKind {
	var args Args
	return jobKind{
		name: args.Kind(), queue: args.InsertOpts().Queue, config: config,
		addWorker: func(workers *river.Workers) { river.AddWorker(workers, worker) },
	}
}

// enqueueDriftChecks leaves the checks of a crowded account about half of its calls, at some ten calls a check.
func (r *runner) enqueueDriftChecks(ctx context.Context) error {
	const callsPerCheck = 10
	return r.Store.ScheduleDriftChecks(ctx, r.DriftInterval, cmp.Or(r.AWSCallRate, cloud.DefaultCallsPerSecond)/2/callsPerCheck)
}
