package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

// DefaultLeaseTerm is how long a claim or a renewal keeps the sweeper away, unless WithLeaseTerm sets another.
const DefaultLeaseTerm = 5 * time.Second

// Lease is one run's right to advance an apply. Its fields are as they were at the claim. Its
// methods may be called concurrently, and fail with ErrLeaseLost once the apply has been claimed
// again, taken over or ended.
type Lease struct {
	Apply     rack.Apply
	Rack      rack.Rack
	Now       time.Time // the database's clock
	Takeovers int       // since the apply last made progress

	store *Store
	epoch int64
}

// Claim takes the lease on a live apply for its current job.
func (s *Store) Claim(ctx context.Context, applyID string, jobID int64) (*Lease, error) {
	lease := &Lease{store: s}
	var batch pgx.Batch
	batch.Queue(`UPDATE applies SET epoch = epoch + 1, lease_until = clock_timestamp() + $3::interval
		WHERE id = $1 AND job_id = $2 AND finished_at IS NULL
		RETURNING `+applyColumns+`, epoch, takeovers, clock_timestamp()`, applyID, jobID, s.leaseTerm,
	).QueryRow(func(row pgx.Row) (err error) {
		lease.Apply, err = scanApply(row, &lease.epoch, &lease.Takeovers, &lease.Now)
		return err
	})
	// A second statement sees what the last holder committed while the first one waited for it.
	batch.Queue(`SELECT `+rackColumns+` FROM racks WHERE id = (SELECT rack_id FROM applies WHERE id = $1)`, applyID).
		QueryRow(func(row pgx.Row) (err error) {
			lease.Rack, err = scanRack(row)
			return err
		})
	switch err := s.send(ctx, &batch); {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, ErrLeaseLost
	case err != nil:
		return nil, failed(ctx, "claim an apply", err)
	}
	return lease, nil
}

// fence renews the lease, or aborts the transaction that the batch runs in.
func (l *Lease) fence(batch *pgx.Batch) {
	batch.Queue(`SELECT hold_lease($1, $2, $3)`, l.Apply.ID, l.epoch, l.store.leaseTerm)
}

// Renew extends the lease by one term from now.
func (l *Lease) Renew(ctx context.Context) error {
	var batch pgx.Batch
	l.fence(&batch)
	return failed(ctx, "renew a lease", l.store.background.SendBatch(ctx, &batch).Close())
}

// Progress is what a worker has to record. A nil field changes nothing.
type Progress struct {
	Steps    []rack.Step
	Events   []rack.Event
	Warnings []rack.Finding
	// Risks replaces the apply's risks. An empty list that is not nil clears them.
	Risks []rack.Risk
	// SystemZones replaces the rack's.
	SystemZones []rack.SystemZone
	// Retire adds node groups to the rack's Retiring, and Retired takes them out.
	Retire, Retired []string
}

// Save records progress in one transaction. It also renews the lease and resets the apply's count of takeovers.
func (l *Lease) Save(ctx context.Context, p Progress) error {
	var batch pgx.Batch
	// The rack's writes go ahead of the fence, since a rack is locked before its applies.
	if p.SystemZones != nil {
		batch.Queue(`UPDATE racks SET system_zones = $2 WHERE id = $1`, l.Rack.ID, p.SystemZones)
	}
	if len(p.Retire)+len(p.Retired) > 0 {
		batch.Queue(`UPDATE racks SET retiring = ARRAY(
				SELECT unnest(retiring || $2::text[]) EXCEPT SELECT unnest($3::text[]) ORDER BY 1) WHERE id = $1`,
			l.Rack.ID, p.Retire, p.Retired)
	}
	l.fence(&batch)
	// Only older replicas read the planned column.
	batch.Queue(`UPDATE applies SET planned = true, takeovers = 0, steps = coalesce($2, steps),
			warnings = coalesce($3, warnings), risks = coalesce($4, risks) WHERE id = $1`,
		l.Apply.ID, p.Steps, p.Warnings, p.Risks)
	queueEvents(&batch, l.Apply.ID, p.Events)
	return failed(ctx, "save an apply's progress", l.store.send(ctx, &batch))
}

// GoForwardOnly gives the apply a new deadline and closes it to cancels. It reports false, and
// does neither, if a cancel or a rollback got in first.
func (l *Lease) GoForwardOnly(ctx context.Context, deadline time.Time) (ok bool, err error) {
	var batch pgx.Batch
	l.fence(&batch)
	batch.Queue(`WITH closed AS (
			UPDATE applies SET forward_only = true, deadline = $2 WHERE id = $1 AND status = 'running' AND NOT cancel_requested RETURNING id)
		SELECT count(*) > 0 FROM closed`, l.Apply.ID, deadline,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&ok) })
	err = l.store.send(ctx, &batch)
	return ok && err == nil, failed(ctx, "make an apply forward-only", err)
}

// Rollback says why and how far to roll an apply's values back.
type Rollback struct {
	Cause    rack.Failure
	Keep     []string  // parameters whose new values stand
	Deadline time.Time // zero: unchanged
	Events   []rack.Event
}

// RollBack moves the apply to rolling_back and restores the values that it changed, with their
// history rows. Called again with a shorter Keep, it restores the rest.
func (l *Lease) RollBack(ctx context.Context, r Rollback) error {
	undone := slices.DeleteFunc(slices.Clone(l.Apply.Changes), func(c rack.Change) bool { return slices.Contains(r.Keep, c.Param) })
	err := l.withRack(ctx, func(tx *RackTx, a rack.Apply) error {
		if a.Failure = &r.Cause; a.Status == rack.StatusRunning {
			tx.transition(a, rack.StatusRollingBack)
			tx.writes.Queue(`UPDATE applies SET takeovers = 0 WHERE id = $1`, a.ID)
		}
		tx.writes.Queue(`UPDATE applies SET failure = $2, deadline = coalesce($3, deadline) WHERE id = $1`, a.ID, a.Failure, orNull(r.Deadline))
		tx.Emit(a.ID, r.Events...)
		cause := rack.Apply{ID: a.ID, ActorID: a.ActorID, Actor: a.Actor, OnBehalfOf: a.OnBehalfOf, Reason: r.Cause.Message}
		if by := a.Canceller; r.Cause.Code == rack.FailureCancelled && !by.IsZero() {
			cause.ActorID, cause.Actor, cause.OnBehalfOf = by.ID, by.Name, by.OnBehalfOf
		}
		// Only the live apply changes values, so one that no longer differs was restored already.
		tx.revise(tx.Rack.Diff(tx.Rack.Without(undone...)), rack.HistoryRollback, cause)
		return nil
	})
	return failed(ctx, "roll an apply's values back", err)
}

// Outcome is how an apply ends. A nil field keeps what was saved.
type Outcome struct {
	Status    rack.Status
	Failure   *rack.Failure
	Leftovers []rack.Leftover
	Steps     []rack.Step
	Events    []rack.Event
}

// Finish ends the apply, and lets next deal with the rack's queue in the same transaction.
// Renewals wait until it returns, so next must be quick.
func (l *Lease) Finish(ctx context.Context, o Outcome, next func(*RackTx) error) error {
	err := l.withRack(ctx, func(tx *RackTx, a rack.Apply) error {
		a.Failure = cmp.Or(o.Failure, a.Failure)
		if o.Steps != nil {
			a.Steps = o.Steps
		}
		if o.Leftovers != nil {
			a.Leftovers = o.Leftovers
		}
		tx.writes.Queue(`UPDATE applies SET leftovers = coalesce($2, leftovers), steps = coalesce($3, steps) WHERE id = $1`,
			a.ID, o.Leftovers, o.Steps)
		tx.manage(a, o.Status)
		tx.Emit(a.ID, o.Events...)
		tx.transition(a, o.Status)
		tx.wakeProposals()

		tx.writes.Queue(`UPDATE racks SET last_apply = $2, check_outdated = true WHERE id = $1`,
			l.Rack.ID, rack.LastApply{ID: a.ID, Status: o.Status, FinishedAt: tx.Now})
		succeeded, traits := o.Status == rack.StatusSucceeded, l.Apply.Request.Kind.Traits()
		switch {
		case o.Status == rack.StatusNeedsAttention:
			tx.writes.Queue(`UPDATE racks SET needs_attention = true, attention_apply = $2 WHERE id = $1`, l.Rack.ID, a.ID)
		case succeeded && traits.ClearsAttention:
			tx.writes.Queue(`UPDATE racks SET needs_attention = false, attention_apply = '' WHERE id = $1`, l.Rack.ID)
		}
		if err := next(tx); err != nil {
			return err
		}
		// Even with checks turned off, the recorded one must not go on showing drift that has been fixed, or nodes that have gone.
		misleads := succeeded && (traits.FixesDrift || traits.Imports) || l.Apply.Request.Trims()
		if misleads || l.store.checkAfterApplies && tx.Rack.LiveApply == "" {
			tx.addJob(DriftArgs{RackID: l.Rack.ID})
		}
		return nil
	})
	return failed(ctx, "finish an apply", err)
}

// withRack runs decide under the rack's lock and the fence, with the apply as it is stored now.
func (l *Lease) withRack(ctx context.Context, decide func(*RackTx, rack.Apply) error) error {
	tx := &RackTx{store: l.store}
	var current rack.Apply
	return tx.run(ctx, func(reads *pgx.Batch) {
		tx.lock(reads, "id", l.Rack.ID, ErrLeaseLost)
		l.fence(reads)
		reads.Queue(`SELECT `+applyColumns+` FROM applies WHERE id = $1`, l.Apply.ID).QueryRow(func(row pgx.Row) (err error) {
			current, err = scanApply(row)
			return err
		})
	}, func(tx *RackTx) error { return decide(tx, current) })
}
