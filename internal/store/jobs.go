package store

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
)

// River's queues. Checks have their own, so that unreachable clusters cannot hold up applies.
//
// A new kind of job uses a new queue. River gives a worker every job of the queues that it reads, and
// fails those of a kind that the worker does not know, so an older worker would lose them.
const (
	QueueApplies   = "applies"
	QueueChecks    = "checks"
	QueueProposals = "proposals"
	QueueRollouts  = "rollouts"
	QueueWebhooks  = "webhooks"
)

const (
	kindApply    = "apply"
	kindDrift    = "drift_check"
	kindProposal = "proposal"
	kindRollout  = "rollout"
	kindWebhook  = "webhook"
)

// ApplyArgs is the job that advances an apply.
type ApplyArgs struct {
	ApplyID string `json:"apply_id"`
}

// Kind names the job for River.
func (ApplyArgs) Kind() string { return kindApply }

// InsertOpts allows one attempt: the sweeper, not River, decides what follows a crash.
func (ApplyArgs) InsertOpts() river.InsertOpts {
	return river.InsertOpts{Queue: QueueApplies, MaxAttempts: 1}
}

// DriftArgs is the job that checks a rack for drift.
type DriftArgs struct {
	RackID int64 `json:"rack_id"`
}

// Kind names the job for River.
func (DriftArgs) Kind() string { return kindDrift }

// InsertOpts allows one attempt: the next check comes anyway.
func (DriftArgs) InsertOpts() river.InsertOpts {
	return river.InsertOpts{Queue: QueueChecks, MaxAttempts: 1}
}

// ProposalArgs is the job that starts a proposal, or closes it, if the time has come.
type ProposalArgs struct {
	ProposalID string `json:"proposal_id"`
}

// Kind names the job for River.
func (ProposalArgs) Kind() string { return kindProposal }

// InsertOpts allows one attempt: the proposal's row says when the next one is due.
func (ProposalArgs) InsertOpts() river.InsertOpts {
	return river.InsertOpts{Queue: QueueProposals, MaxAttempts: 1}
}

// RolloutArgs is the job that takes a rollout as far as it can go for now.
type RolloutArgs struct {
	RolloutID string `json:"rollout_id"`
}

// Kind names the job for River.
func (RolloutArgs) Kind() string { return kindRollout }

// InsertOpts allows one attempt: the rollout's row says when the next one is due.
func (RolloutArgs) InsertOpts() river.InsertOpts {
	return river.InsertOpts{Queue: QueueRollouts, MaxAttempts: 1}
}

// WebhookArgs is the job that sends one webhook the deliveries that are due.
type WebhookArgs struct {
	WebhookID int64 `json:"webhook_id"`
}

// Kind names the job for River.
func (WebhookArgs) Kind() string { return kindWebhook }

// InsertOpts allows one attempt: each delivery's row says when it is due again.
func (WebhookArgs) InsertOpts() river.InsertOpts {
	return river.InsertOpts{Queue: QueueWebhooks, MaxAttempts: 1}
}

// notifyCooldown spaces out River's notifications of new jobs, each of which makes other commits wait for
// its own. Workers find a job that had no notification at their next poll.
const notifyCooldown = 50 * time.Millisecond

// newJobClient makes a River client that only inserts jobs.
func newJobClient(pool *pgxpool.Pool) (*river.Client[pgx.Tx], error) {
	return river.NewClient(riverpgxv5.New(pool), &river.Config{FetchCooldown: notifyCooldown, Logger: slog.New(slog.DiscardHandler)})
}

// addJob adds a job that commits with the transaction. An apply's job becomes the only one that can claim it.
func (tx *transaction) addJob(args river.JobArgs) {
	tx.jobs = append(tx.jobs, river.InsertManyParams{Args: args})
}

func (s *Store) insertJobs(ctx context.Context, tx *transaction) error {
	if len(tx.jobs) == 0 {
		return nil
	}
	inserted, err := s.jobs.InsertManyTx(ctx, tx.db, tx.jobs)
	if err != nil {
		return err
	}
	for _, result := range inserted {
		if result.Job.Kind != kindApply {
			continue
		}
		var args ApplyArgs
		if err := json.Unmarshal(result.Job.EncodedArgs, &args); err != nil {
			return err
		}
		tx.writes.Queue(`UPDATE applies SET job_id = $2 WHERE id = $1`, args.ApplyID, result.Job.ID)
	}
	return nil
}

// addJobsFor runs a statement that returns ids, and adds a job for each in the same transaction.
func addJobsFor[ID any](ctx context.Context, s *Store, job func(ID) river.JobArgs, sql string, args ...any) (added int, err error) {
	var ids []ID
	err = s.transactOn(ctx, s.background, func(reads *pgx.Batch) {
		reads.Queue(sql, args...).Query(func(rows pgx.Rows) (err error) {
			ids, err = pgx.CollectRows(rows, pgx.RowTo[ID])
			return err
		})
	}, func(tx *transaction) error {
		for _, id := range ids {
			tx.addJob(job(id))
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return len(ids), nil
}

// SweepTimeout is how long a sweep may take.
func (s *Store) SweepTimeout() time.Duration { return max(s.leaseTerm, 2*time.Second) }

// Sweep gives a new job to each live apply whose lease has run out and whose job is missing,
// finalized or stuck running. A job that waits for a worker is left alone: a backlog is not a crash.
//
// It takes over at most 1,000, so that it ends in time. From the first call on, Ping fails if sweeps stop completing.
func (s *Store) Sweep(ctx context.Context) (takeovers int, err error) {
	s.swept.CompareAndSwap(nil, new(time.Now()))
	// The fresh lease_until keeps a sweeper that began at the same moment from taking over again.
	takeovers, err = addJobsFor(ctx, s, func(id string) river.JobArgs { return ApplyArgs{ApplyID: id} }, `WITH abandoned AS (
			SELECT a.id FROM applies a
			WHERE a.status IN ('running', 'rolling_back') AND a.lease_until < now() AND NOT EXISTS (
				SELECT FROM river_job j WHERE j.id = a.job_id AND j.finalized_at IS NULL
					AND (j.state <> 'running' OR j.attempted_at > now() - $1::interval))
			LIMIT 1000 FOR NO KEY UPDATE SKIP LOCKED
		)
		UPDATE applies SET epoch = epoch + 1, takeovers = takeovers + 1, lease_until = now() + $1::interval
		WHERE id IN (SELECT id FROM abandoned) RETURNING id`, s.leaseTerm)
	// An outdated replica stays ready, so that reads have somewhere to go during an upgrade.
	if err == nil || hasState(err, outdatedState) {
		s.swept.Store(new(time.Now()))
	}
	return takeovers, failed(ctx, "sweep abandoned applies", err)
}
