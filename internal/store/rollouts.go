package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/rackd/rackd/internal/rack"
)

const (
	// maxOpenRollouts is how many rollouts one principal may have that have not ended. An undo is never refused.
	maxOpenRollouts = 20
	openRollout     = `status IN ('pending', 'running', 'paused')`

	// rolloutColumns read the applies too, so that a rack's status is never older than its apply's.
	rolloutColumns = `state, (SELECT json_object_agg(a.id, json_build_object('status', a.status, 'failure', a.failure)) FROM applies a WHERE a.id = ANY (live))`
)

// withinScope is the condition that every name in the racks column matches the LIKE patterns of an argument.
func withinScope(patterns string) string {
	return `NOT EXISTS (SELECT FROM unnest(racks) name WHERE NOT name LIKE ANY (` + patterns + `))`
}

func scanRollout(row pgx.Row, more ...any) (r rack.Rollout, err error) {
	var applies map[string]struct {
		Status  rack.Status
		Failure rack.Failure
	}
	err = row.Scan(append([]any{&r, &applies}, more...)...)
	for i, m := range r.Members {
		if a, live := applies[m.ApplyID]; live {
			r.Members[i].Follow(a.Status, fmt.Sprintf("%.1000s", a.Failure.Message))
		}
	}
	return r, err
}

func readRollout(ctx context.Context, db querier, id string) (r rack.Rollout, stored []byte, err error) {
	r, err = scanRollout(db.QueryRow(ctx, `SELECT `+rolloutColumns+`, state::text FROM rollouts WHERE id = $1`, id), &stored)
	if errors.Is(err, pgx.ErrNoRows) {
		err = NoRollout(id)
	}
	return r, stored, err
}

// Rollout reads a rollout.
func (s *Store) Rollout(ctx context.Context, id string) (rack.Rollout, error) {
	r, _, err := readRollout(ctx, s.pool, id)
	return r, failed(ctx, "read a rollout", err)
}

// RolloutPage lists the rollouts whose racks all lie within scope, newest first. If before is given, it lists those older than the one with that id.
func (s *Store) RolloutPage(ctx context.Context, status rack.RolloutStatus, scope rack.Patterns, before string, limit int) (Page[rack.Rollout], error) {
	page, err := readPage(ctx, s.pool, pageQuery{
		rows: `SELECT * FROM rollouts WHERE $2 IN ('', status) AND ` + withinScope("$3") + ` AND id < coalesce(nullif($4, ''), 'z') ORDER BY id DESC` + pageLimit,
		args: []any{status, likePatterns(scope), before}, order: "id DESC", columns: rolloutColumns, large: []string{"state"},
	}, limit, func(row pgx.Row) (rack.Rollout, error) { return scanRollout(row) })
	return page, failed(ctx, "list rollouts", err)
}

// OpenRollouts lists those that have not ended, oldest first.
func (s *Store) OpenRollouts(ctx context.Context) ([]rack.Rollout, error) {
	open, err := collect(ctx, s.pool, func(row pgx.Row) (rack.Rollout, error) { return scanRollout(row) },
		`SELECT `+rolloutColumns+` FROM rollouts WHERE `+openRollout+` ORDER BY id`)
	return open, failed(ctx, "list open rollouts", err)
}

// RackPlans reads what was agreed for a rollout's racks, by stage and name: for the named one, or for all if that is empty.
func (s *Store) RackPlans(ctx context.Context, rolloutID, rackName string) ([]rack.RackPlan, error) {
	plans, err := collect(ctx, s.pool, func(row pgx.Row) (p rack.RackPlan, err error) {
		err = row.Scan(&p)
		return p, err
	}, `SELECT plan FROM rollout_plans WHERE rollout_id = $1 AND $2 IN ('', rack) ORDER BY rack`, rolloutID, rackName)
	slices.SortStableFunc(plans, func(a, b rack.RackPlan) int { return a.Stage - b.Stage })
	return plans, failed(ctx, "read a rollout's plans", err)
}

// name is unique among all principals' keys. It is nil if the request has no key.
func (k Key) name() *string {
	if k.Key == "" {
		return nil
	}
	return new(fmt.Sprintf("%q %q", k.PrincipalID, k.Key))
}

// ReplayRollout is Replay for a request that created a rollout.
func (s *Store) ReplayRollout(ctx context.Context, key Key) (r rack.Rollout, found bool, err error) {
	r, found, err = replayRollout(ctx, s.pool, key)
	return r, found, failed(ctx, "look up an idempotency key", err)
}

func replayRollout(ctx context.Context, db querier, key Key) (r rack.Rollout, found bool, err error) {
	var fingerprint []byte
	r, err = scanRollout(db.QueryRow(ctx, `SELECT `+rolloutColumns+`, fingerprint FROM rollouts WHERE request_key = $1`, key.name()), &fingerprint)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return r, false, nil
	case err == nil && !bytes.Equal(fingerprint, key.Fingerprint):
		return rack.Rollout{}, false, KeyReused()
	}
	return r, err == nil, err
}

// CreateRollout stores a rollout with its racks' plans and its audit entry. If one was created with the same key
// before, it returns that one and records nothing.
func (s *Store) CreateRollout(ctx context.Context, r rack.Rollout, plans []rack.RackPlan, key Key, entry rack.AuditEntry) (rack.Rollout, error) {
	var open int
	reads := func(first *pgx.Batch) {
		first.Queue(`SELECT pg_advisory_xact_lock(hashtext('rackd'), 7)`)
		first.Queue(`SELECT count(*), now() FROM rollouts WHERE author_id = $1 AND `+openRollout, r.Author.ID).
			QueryRow(func(row pgx.Row) error { return row.Scan(&open, &r.CreatedAt) })
	}
	err := s.inTurn(ctx, "rollouts", func() error {
		return s.transact(ctx, reads, func(tx *transaction) error {
			if first, replayed, err := replayRollout(ctx, tx.db, key); replayed || err != nil {
				r = first
				return err
			}
			if open >= maxOpenRollouts && r.Undoes == "" {
				return rack.Errorf(rack.CodeConflict, "%d of your rollouts have not ended, which is the limit: cancel one first", open)
			}
			tx.writes.Queue(`INSERT INTO rollouts (id, state, status, author_id, racks, live, check_at, request_key, fingerprint)
				VALUES ($1, $2, $3, $4, $5, '{}', now(), $6, $7)`,
				r.ID, r, r.Status, r.Author.ID, r.RackNames(), key.name(), key.Fingerprint)
			for _, plan := range plans {
				tx.writes.Queue(`INSERT INTO rollout_plans (rollout_id, rack, plan) VALUES ($1, $2, $3)`, r.ID, plan.Rack, plan)
			}
			queueAudit(&tx.logs, entry)
			tx.announceRollout(rack.Rollout{}, r)
			return nil
		})
	})
	return r, failed(ctx, "create a rollout", err)
}

// RolloutTx is a transaction that holds a rollout's lock. What it leaves in Rollout is stored, unless the rollout had ended.
type RolloutTx struct {
	Rollout *rack.Rollout
	Now     time.Time // the database's clock, once the lock was held

	tx *transaction
}

// Audit adds an entry to the audit log.
func (tx *RolloutTx) Audit(entry rack.AuditEntry) { queueAudit(&tx.tx.logs, entry) }

// WithRollout runs edit under the rollout's lock, and returns the rollout as it then stands.
func (s *Store) WithRollout(ctx context.Context, id string, edit func(*RolloutTx) error) (r rack.Rollout, err error) {
	err = s.transact(ctx, func(*pgx.Batch) {}, func(tx *transaction) (err error) {
		r, err = tx.editRollout(ctx, id, edit)
		return err
	})
	return r, failed(ctx, "change a rollout", err)
}

// WithRollout is the store's WithRollout, within this transaction.
func (tx *RackTx) WithRollout(ctx context.Context, id string, edit func(*RolloutTx) error) error {
	_, err := tx.editRollout(ctx, id, edit)
	return err
}

func (tx *transaction) editRollout(ctx context.Context, id string, edit func(*RolloutTx) error) (rack.Rollout, error) {
	locked := RolloutTx{tx: tx}
	err := tx.db.QueryRow(ctx, `SELECT clock_timestamp() FROM (SELECT FROM rollouts WHERE id = $1 FOR NO KEY UPDATE) locked`, id).Scan(&locked.Now)
	if err != nil {
		return rack.Rollout{}, err
	}
	// A second statement sees the applies as the last holder of the lock left them.
	r, stored, err := readRollout(ctx, tx.db, id)
	if err != nil {
		return r, err
	}
	before := r
	locked.Rollout = &r
	if err := edit(&locked); err != nil || before.Status.Ended() {
		return before, err
	}
	if r.Status.Ended() {
		r.EndedAt = locked.Now
	}
	state, err := json.Marshal(r)
	if err != nil || bytes.Equal(state, stored) {
		return r, err
	}
	live := []string{}
	for _, m := range r.Those(rack.MemberStatus.Live) {
		live = append(live, m.ApplyID)
	}
	tx.writes.Queue(`UPDATE rollouts SET state = $2, status = $3, live = $4, soak_until = $5,
		check_at = CASE WHEN status <> $3 THEN now() ELSE least(check_at, $5) END WHERE id = $1`, id, state, r.Status, live, orNull(r.SoakUntil))
	tx.announceRollout(before, r)
	return r, nil
}

// wakeRollout has a worker look at a rollout. It takes the rollout's lock, so no apply of it starts
// once this transaction has committed without knowing what it did.
func (tx *transaction) wakeRollout(id string) {
	tx.writes.Queue(`UPDATE rollouts SET check_at = now() WHERE id = $1 AND `+openRollout, id)
}

// Wake has a worker look at the rollout at once.
func (tx *RolloutTx) Wake() { tx.tx.wakeRollout(tx.Rollout.ID) }

// ScheduleRollouts enqueues a look at each running rollout that is due one, and that no job has just begun to look at. Each is
// due again after period at the latest, whatever becomes of its job. Any number of replicas may call it.
func (s *Store) ScheduleRollouts(ctx context.Context, period time.Duration) error {
	_, err := addJobsFor(ctx, s, func(id string) river.JobArgs { return RolloutArgs{RolloutID: id} }, `WITH due AS (
			SELECT id FROM rollouts WHERE status = 'running' AND check_at <= now() AND id NOT IN (
				SELECT args->>'rollout_id' FROM river_job WHERE queue = '`+QueueRollouts+`'
					AND (state = 'available' OR state = 'running' AND attempted_at > now() - 2 * $1::interval))
			FOR NO KEY UPDATE SKIP LOCKED
		)
		UPDATE rollouts SET check_at = least(now() + $1::interval, CASE WHEN soak_until > now() THEN soak_until END)
		WHERE id IN (SELECT id FROM due) RETURNING id`, period)
	return failed(ctx, "enqueue rollouts", err)
}
