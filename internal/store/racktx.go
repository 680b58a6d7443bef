package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

// RackTx is a transaction that holds a rack's lock. Its writes are sent together when it commits,
// so its reads do not see them; Rack alone is kept current. It must not wait on anything but the
// database: Postgres ends it after five idle seconds.
type RackTx struct {
	Rack rack.Rack
	Now  time.Time // the database's clock, once the lock was held
	// Freezes are all that are not over, whichever racks they select.
	Freezes []rack.Freeze

	*transaction
	store       *Store
	changed     bool // the rack's values or queue have changed
	transitions []Transition
}

// WithRack runs decide under the lock of the named rack, and commits its writes unless it fails.
// It refuses as busy if the lock does not come soon.
func (s *Store) WithRack(ctx context.Context, name string, decide func(*RackTx) error) error {
	tx := &RackTx{store: s}
	err := s.inTurn(ctx, rackSubject(name), func() error {
		return tx.run(ctx, func(reads *pgx.Batch) { tx.lock(reads, "name", name, NoRack(name)) }, decide)
	})
	if violates(err, "idempotency_keys_key") {
		return KeyReused() // at the same moment, on another rack
	}
	return failed(ctx, "change a rack", err)
}

func (tx *RackTx) lock(reads *pgx.Batch, column string, key any, missing error) {
	// The outer query reads the clock after the inner one has waited for the lock.
	reads.Queue(`SELECT *, clock_timestamp() FROM (SELECT `+rackColumns+` FROM racks WHERE `+column+` = $1 FOR UPDATE) locked`, key).
		QueryRow(func(row pgx.Row) (err error) {
			if tx.Rack, err = scanRack(row, &tx.Now); errors.Is(err, pgx.ErrNoRows) {
				return missing
			}
			return err
		})
	queueFreezes(reads, &tx.Freezes)
}

func (tx *RackTx) run(ctx context.Context, reads func(*pgx.Batch), decide func(*RackTx) error) error {
	err := tx.store.transact(ctx, reads, func(open *transaction) error {
		tx.transaction = open
		revision := tx.Rack.Revision
		if err := decide(tx); err != nil || !tx.changed {
			return err
		}
		r := tx.Rack
		var values rack.Values // nil leaves them alone, which avoids sending large ones
		if r.Revision != revision {
			values = r.Values
		}
		tx.writes.Queue(`UPDATE racks SET version = $2, params = coalesce($3, params), revision = $4,
				live_apply = $5, queued = $6, queue_edits = $7 WHERE id = $1`,
			r.ID, r.Version.String(), values, r.Revision, r.LiveApply, r.Queued, r.QueueEdits)
		return nil
	})
	if err != nil {
		return err
	}
	for _, committed := range tx.transitions {
		tx.store.onTransition(committed)
	}
	return nil
}

// Queue reads the applies that were waiting when the transaction began, first to last.
func (tx *RackTx) Queue(ctx context.Context) ([]rack.Apply, error) {
	return queuedApplies(ctx, tx.db, tx.Rack)
}

// Apply reads one of the rack's applies and locks it.
func (tx *RackTx) Apply(ctx context.Context, id string) (rack.Apply, error) {
	return scanApplyOr(NoApply(id), tx.db.QueryRow(ctx, `SELECT `+applyColumns+` FROM applies WHERE id = $1 FOR NO KEY UPDATE`, id))
}

// Enqueue stores a new apply at the back of the queue, and returns it as stored.
func (tx *RackTx) Enqueue(a rack.Apply) rack.Apply {
	a.RackID, a.Rack = tx.Rack.ID, tx.Rack.Name
	return tx.transition(a, rack.StatusQueued)
}

// Start makes a queued apply the live one, with the Changes, Warnings, Deadline and Clearance that
// it has now. It writes the new values, their history and the apply's job.
func (tx *RackTx) Start(a rack.Apply) rack.Apply {
	a = tx.transition(a, rack.StatusRunning)
	tx.writes.Queue(`UPDATE applies SET changes = $2, warnings = $3, deadline = $4, clearance = $5, lease_until = started_at WHERE id = $1`,
		a.ID, a.Changes, a.Warnings, a.Deadline, orNull(a.Clearance))
	tx.addJob(ApplyArgs{ApplyID: a.ID})
	tx.revise(a.Changes, a.Request.Kind.Traits().History, a)
	return a
}

// Drop ends a queued apply, as cancelled or rejected, with its cause as its last event.
func (tx *RackTx) Drop(a rack.Apply, status rack.Status, cause rack.Failure) rack.Apply {
	last := rack.Event{Level: rack.LevelError, Message: cause.Message}
	if status == rack.StatusCancelled {
		last.Level = rack.LevelInfo
	}
	tx.Emit(a.ID, last)
	a.Failure = &cause
	return tx.transition(a, status)
}

// RequestCancel records who cancels an apply. If it is live, that asks its worker to roll it back.
func (tx *RackTx) RequestCancel(a rack.Apply, by rack.Signer) rack.Apply {
	a.CancelRequested, a.Canceller = a.Status != rack.StatusQueued, by
	tx.writes.Queue(`UPDATE applies SET cancel_requested = $2, canceller = $3 WHERE id = $1`, a.ID, a.CancelRequested, orNull(by))
	return a
}

// Emit adds events to an apply.
func (tx *RackTx) Emit(applyID string, events ...rack.Event) {
	queueEvents(&tx.writes, applyID, events)
}

// Audit adds an entry to the audit log, and for one that loosens a guard an event. That goes by the labels that the rack has so far.
func (tx *RackTx) Audit(entry rack.AuditEntry) {
	queueAudit(&tx.logs, entry)
	if entry.Action == rack.ActionGuardLoosen {
		tx.announceOn(tx.Rack, rack.EventGuardLoosened, loosened(entry))
	}
}

// Configure takes from to what an admin may change about the rack, and the system zones that its subnets decide.
func (tx *RackTx) Configure(to rack.Rack) {
	r := &tx.Rack
	r.RoleARN, r.ExternalID, r.MaxNodeIncrease, r.Owner = to.RoleARN, to.ExternalID, to.MaxNodeIncrease, to.Owner
	r.Subnets, r.NodeRoleARN, r.SystemZones, r.Labels, r.Policy = to.Subnets, to.NodeRoleARN, to.SystemZones, to.Labels, to.Policy
	tx.writes.Queue(`UPDATE racks SET role_arn = $2, external_id = $3, max_node_increase = $4, owner = $5,
			subnets = coalesce($6::text[], '{}'), node_role_arn = $7, system_zones = $8, labels = $9, policy = $10 WHERE id = $1`,
		r.ID, r.RoleARN, r.ExternalID, r.MaxNodeIncrease, r.Owner, r.Subnets, r.NodeRoleARN, r.SystemZones, r.Labels, r.Policy)
	tx.wakeProposals()
}

// Delete forgets the rack. Its history, applies and events stay.
func (tx *RackTx) Delete() { tx.writes.Queue(`DELETE FROM racks WHERE id = $1`, tx.Rack.ID) }

// revise is the only way in which a rack's values change, so none changes without its history row.
func (tx *RackTx) revise(changes []rack.Change, kind rack.HistoryKind, cause rack.Apply) {
	if len(changes) == 0 {
		return
	}
	tx.Rack.Settings = tx.Rack.With(changes...)
	tx.Rack.Revision++
	tx.changed = true
	queueHistory(&tx.logs, tx.Rack, changes, kind, cause)
}
