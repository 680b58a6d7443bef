package store

import (
	"context"
	"time"

	"github.com/riverqueue/river"
)

// EnqueueDriftChecks enqueues a check of each rack that has just become due. Call it at least
// once a minute, from any number of replicas.
//
// A rack is due at a fixed point of the interval; stepping by the golden ratio spreads
// consecutive ids evenly. A check that is late by over a minute is skipped, or the whole fleet would be
// checked at once after an outage.
func (s *Store) EnqueueDriftChecks(ctx context.Context, interval time.Duration) error {
	_, err := addJobsFor(ctx, s, func(id int64) river.JobArgs { return DriftArgs{RackID: id} }, `WITH due AS (
			SELECT id FROM racks,
				LATERAL (SELECT now() - make_interval(secs =>
					mod(extract(epoch FROM now()) + mod(id * 0.6180339887, 1) * $1::numeric, $1::numeric)) AS due_at) latest
			WHERE due_at > greatest(check_enqueued_at, now() - interval '1 minute') AND id NOT IN (
				SELECT (args->>'rack_id')::bigint FROM river_job
				WHERE state = 'available' AND queue = '`+QueueChecks+`' AND kind = '`+kindDrift+`')
			FOR UPDATE OF racks SKIP LOCKED
		)
		UPDATE racks SET check_enqueued_at = now() WHERE id IN (SELECT id FROM due) RETURNING id`, interval.Seconds())
	return failed(ctx, "enqueue drift checks", err)
}
