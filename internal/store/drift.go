package store

import (
	"context"
	"time"

	"github.com/riverqueue/river"
)

// ScheduleDriftChecks enqueues a check of each rack that has just become due. Call it at least
// once a minute, from any number of replicas.
//
// A rack is due at a fixed point of the interval; stepping by the golden ratio spreads
// consecutive ids evenly. A check that is late by over a minute is skipped, or the whole fleet would be
// checked at once after an outage.
//
// The interval of an AWS account and region doubles until its racks need at most perSecond checks. By
// doubling, it changes seldom, and so each rack keeps its point while others come and go.
func (s *Store) ScheduleDriftChecks(ctx context.Context, interval time.Duration, perSecond float64) error {
	_, err := addJobsFor(ctx, s, func(id int64) river.JobArgs { return DriftArgs{RackID: id} }, `WITH periods AS (
			SELECT id, ($1::float8 * 2 ^ greatest(0, ceil(ln(
				count(*) OVER (PARTITION BY region, split_part(role_arn, ':', 5)) / ($1::float8 * $2::float8)) / ln(2))))::numeric AS period
			FROM racks
		), due AS (
			SELECT id FROM racks JOIN periods USING (id),
				LATERAL (SELECT now() - make_interval(secs =>
					mod(extract(epoch FROM now()) + mod(id * 0.6180339887, 1) * period, period)) AS due_at) latest
			WHERE due_at > greatest(check_enqueued_at, now() - interval '1 minute') AND id NOT IN (
				SELECT (args->>'rack_id')::bigint FROM river_job
				WHERE state = 'available' AND queue = '`+QueueChecks+`' AND kind = '`+kindDrift+`')
			FOR UPDATE OF racks SKIP LOCKED
		)
		UPDATE racks SET check_enqueued_at = now() WHERE id IN (SELECT id FROM due) RETURNING id`, interval.Seconds(), perSecond)
	return failed(ctx, "enqueue drift checks", err)
}
