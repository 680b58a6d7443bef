package store

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

// keyLifetime is how long a request can be replayed, at least.
const keyLifetime = 24 * time.Hour

// Key is an idempotency key, with a fingerprint of the request that carries it.
type Key struct {
	PrincipalID string // stored in the token_id column, which older replicas read
	Key         string // empty: the request has none
	Fingerprint []byte
}

// Replay finds the apply that an earlier request with the key made, and refuses a key that came
// with another request. A key counts as unused once the rack that it changed has been deleted.
func (s *Store) Replay(ctx context.Context, key Key) (a rack.Apply, found bool, err error) {
	a, found, err = replay(ctx, s.pool, key, func(string) {})
	return a, found, failed(ctx, "look up an idempotency key", err)
}

// Replay is the store's Replay. Under the rack's lock, it also sees a retry that arrived at the same
// moment, and frees the key of a deleted rack for Remember.
func (tx *RackTx) Replay(ctx context.Context, key Key) (a rack.Apply, found bool, err error) {
	return replay(ctx, tx.db, key, func(applyID string) {
		tx.writes.Queue(`DELETE FROM idempotency_keys WHERE token_id = $1 AND key = $2 AND apply_id = $3`, key.PrincipalID, key.Key, applyID)
	})
}

// Remember ties the key to an apply.
func (tx *RackTx) Remember(key Key, applyID string) {
	if key.Key != "" {
		tx.writes.Queue(`INSERT INTO idempotency_keys (token_id, key, fingerprint, apply_id) VALUES ($1, $2, $3, $4)`,
			key.PrincipalID, key.Key, key.Fingerprint, applyID)
	}
}

func replay(ctx context.Context, db querier, key Key, onOrphan func(applyID string)) (rack.Apply, bool, error) {
	if key.Key == "" {
		return rack.Apply{}, false, nil
	}
	var (
		fingerprint []byte
		rackExists  bool
	)
	a, err := scanApply(db.QueryRow(ctx, `SELECT `+applyColumns+`, fingerprint, EXISTS (SELECT FROM racks WHERE racks.id = rack_id) FROM applies
		JOIN (SELECT apply_id, fingerprint FROM idempotency_keys WHERE token_id = $1 AND key = $2) used ON apply_id = id`,
		key.PrincipalID, key.Key), &fingerprint, &rackExists)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return rack.Apply{}, false, nil
	case err != nil:
		return rack.Apply{}, false, err
	case !rackExists:
		onOrphan(a.ID)
		return rack.Apply{}, false, nil
	case !bytes.Equal(fingerprint, key.Fingerprint):
		return rack.Apply{}, false, KeyReused()
	}
	return a, true, nil
}

// Prune deletes the idempotency keys that have expired, in batches that each end well within a call's timeout.
func (s *Store) Prune(ctx context.Context) error {
	const batch = 10_000
	for {
		deleted, err := s.pool.Exec(ctx, `DELETE FROM idempotency_keys WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM idempotency_keys WHERE created_at < now() - $1::interval LIMIT $2 FOR UPDATE SKIP LOCKED))`, keyLifetime, batch)
		if err != nil || deleted.RowsAffected() < batch {
			return failed(ctx, "prune idempotency keys", err)
		}
	}
}
