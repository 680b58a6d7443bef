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
// with another request.
func (s *Store) Replay(ctx context.Context, key Key) (a rack.Apply, found bool, err error) {
	a, found, err = replay(ctx, s.pool, key)
	return a, found, failed(ctx, "look up an idempotency key", err)
}

// Replay is the store's Replay. Under the rack's lock, it also sees a retry that arrived at the same moment.
func (tx *RackTx) Replay(ctx context.Context, key Key) (a rack.Apply, found bool, err error) {
	return replay(ctx, tx.db, key)
}

// Remember ties the key to an apply.
func (tx *RackTx) Remember(key Key, applyID string) {
	if key.Key != "" {
		tx.writes.Queue(`INSERT INTO idempotency_keys (token_id, key, fingerprint, apply_id) VALUES ($1, $2, $3, $4)`,
			key.PrincipalID, key.Key, key.Fingerprint, applyID)
	}
}

func replay(ctx context.Context, db querier, key Key) (rack.Apply, bool, error) {
	if key.Key == "" {
		return rack.Apply{}, false, nil
	}
	var fingerprint []byte
	a, err := scanApply(db.QueryRow(ctx, `SELECT `+applyColumns+`, fingerprint FROM applies
		JOIN (SELECT apply_id, fingerprint FROM idempotency_keys WHERE token_id = $1 AND key = $2) used ON apply_id = id`,
		key.PrincipalID, key.Key), &fingerprint)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return rack.Apply{}, false, nil
	case err != nil:
		return rack.Apply{}, false, err
	case !bytes.Equal(fingerprint, key.Fingerprint):
		return rack.Apply{}, false, KeyReused()
	}
	return a, true, nil
}
