package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
)

// River's queues. Checks have their own, so that unreachable clusters cannot hold up applies.
//
// A new kind of job uses a new queue. River gives a worker every job of the queues that it reads, and
// fails those of a kind that the worker does not know, so an older worker would lose them.
const (
	QueueApplies = "applies"
	QueueChecks  = "checks"
)

const (
	kindApply = "apply"
	kindDrift = "drift_check"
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

// Jobs are inserted with SQL, because River's client cannot join a batch or return a job's id to
// the statement that needs it. Each of these takes a FROM clause that gives an id.
const (
	insertApplyJobs = `INSERT INTO river_job (kind, queue, max_attempts, args)
		SELECT '` + kindApply + `', '` + QueueApplies + `', 1, jsonb_build_object('apply_id', id)`
	insertDriftJobs = `INSERT INTO river_job (kind, queue, max_attempts, args)
		SELECT '` + kindDrift + `', '` + QueueChecks + `', 1, jsonb_build_object('rack_id', id)`
)

// wakeCooldown spaces out NOTIFYs, each of which makes other commits wait for its own.
const wakeCooldown = 50 * time.Millisecond

// queueWake tells River's workers of a new apply job, as River's client would. One that goes
// untold is found by their next poll.
func (s *Store) queueWake(batch *pgx.Batch) {
	if s.wakes.Allow() {
		batch.Queue(`SELECT pg_notify(current_schema() || '.river_insert', '{"queue":"` + QueueApplies + `"}')`)
	}
}

// Sweep gives a new job to each live apply whose lease has run out and whose job is missing,
// finalized or stuck running. A job that waits for a worker is left alone: a backlog is no crash.
func (s *Store) Sweep(ctx context.Context) (takeovers int, err error) {
	// The fresh lease_until keeps a sweeper that began at the same moment from taking over again.
	tag, err := s.pool.Exec(ctx, `WITH abandoned AS (
			SELECT a.id FROM applies a
			WHERE a.status IN ('running', 'rolling_back') AND a.lease_until < now() AND NOT EXISTS (
				SELECT FROM river_job j WHERE j.id = a.job_id AND j.finalized_at IS NULL
					AND (j.state <> 'running' OR j.attempted_at > now() - $1::interval))
			FOR NO KEY UPDATE SKIP LOCKED
		), jobs AS (`+insertApplyJobs+` FROM abandoned RETURNING id, args->>'apply_id' AS apply_id)
		UPDATE applies SET job_id = jobs.id, epoch = epoch + 1, takeovers = takeovers + 1, lease_until = now() + $1::interval
		FROM jobs WHERE applies.id = jobs.apply_id`, s.leaseTerm)
	return int(tag.RowsAffected()), failed(ctx, "sweep abandoned applies", err)
}

// EnqueueDriftChecks enqueues a check of each rack whose turn has just come. Call it at least
// once a minute, from any number of replicas.
//
// A rack's turn falls at a fixed point of the interval; stepping by the golden ratio spreads
// consecutive ids evenly. A turn missed by over a minute is skipped, or the whole fleet would be
// checked at once after an outage.
func (s *Store) EnqueueDriftChecks(ctx context.Context, interval time.Duration) error {
	_, err := s.pool.Exec(ctx, `WITH due AS (
			SELECT id FROM racks,
				LATERAL (SELECT now() - make_interval(secs =>
					mod(extract(epoch FROM now()) + mod(id * 0.6180339887, 1) * $1::numeric, $1::numeric)) AS turn) latest
			WHERE turn > greatest(check_enqueued_at, now() - interval '1 minute') AND id NOT IN (
				SELECT (args->>'rack_id')::bigint FROM river_job
				WHERE state = 'available' AND queue = '`+QueueChecks+`' AND kind = '`+kindDrift+`')
			FOR UPDATE OF racks SKIP LOCKED
		), marked AS (UPDATE racks SET check_enqueued_at = now() WHERE id IN (SELECT id FROM due) RETURNING id)
		`+insertDriftJobs+` FROM marked`, interval.Seconds())
	return failed(ctx, "enqueue drift checks", err)
}
