package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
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

// Sum stands for the whole key and its request. It is nil if the request has no key.
func (k Key) Sum() []byte {
	if k.Key == "" {
		return nil
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %x", k.PrincipalID, k.Key, k.Fingerprint))
	return sum[:]
}

// Replay finds the apply that an earlier request with the key made, and refuses a key that came
// with another request. A key counts as unused once the rack that it changed has been deleted.
func (s *Store) Replay(ctx context.Context, key Key) (a rack.Apply, found bool, err error) {
	a, found, err = keyedApplies.replay(ctx, s.pool, key, func(string) {})
	return a, found, failed(ctx, "look up an idempotency key", err)
}

// Replay is the store's Replay. Under the rack's lock, it also sees a retry that arrived at the same
// moment, and frees the key of a deleted rack for Remember.
func (tx *RackTx) Replay(ctx context.Context, key Key) (a rack.Apply, found bool, err error) {
	return keyedApplies.replay(ctx, tx.db, key, func(id string) { tx.forget(key, id) })
}

// ReplayProposal is Replay for a request that filed a proposal.
func (s *Store) ReplayProposal(ctx context.Context, key Key) (p rack.Proposal, found bool, err error) {
	p, found, err = keyedProposals.replay(ctx, s.pool, key, func(string) {})
	return p, found, failed(ctx, "look up an idempotency key", err)
}

// ReplayProposal is Replay for a request that filed a proposal.
func (tx *RackTx) ReplayProposal(ctx context.Context, key Key) (p rack.Proposal, found bool, err error) {
	return keyedProposals.replay(ctx, tx.db, key, func(id string) { tx.forget(key, id) })
}

// Remember ties the key to an apply or a proposal. The apply_id column holds the id of either.
func (tx *RackTx) Remember(key Key, id string) {
	if key.Key != "" {
		tx.writes.Queue(`INSERT INTO idempotency_keys (token_id, key, fingerprint, apply_id) VALUES ($1, $2, $3, $4)`,
			key.PrincipalID, key.Key, key.Fingerprint, id)
	}
}

func (tx *RackTx) forget(key Key, id string) {
	tx.writes.Queue(`DELETE FROM idempotency_keys WHERE token_id = $1 AND key = $2 AND apply_id = $3`, key.PrincipalID, key.Key, id)
}

// keyed is a table whose rows an idempotency key can be tied to.
type keyed[T any] struct {
	table, columns string
	scan           func(row pgx.Row, more ...any) (T, error)
}

var (
	keyedApplies   = keyed[rack.Apply]{"applies", applyColumns, scanApply}
	keyedProposals = keyed[rack.Proposal]{"proposals", proposalColumns, scanProposal}
)

func (k keyed[T]) replay(ctx context.Context, db querier, key Key, onOrphan func(id string)) (none T, found bool, err error) {
	if key.Key == "" {
		return none, false, nil
	}
	var (
		id          string
		fingerprint []byte
		rackExists  bool
	)
	first, err := k.scan(db.QueryRow(ctx, `SELECT `+k.columns+`, id, fingerprint, EXISTS (SELECT FROM racks WHERE racks.id = rack_id) FROM `+k.table+`
		JOIN (SELECT apply_id AS made, fingerprint FROM idempotency_keys WHERE token_id = $1 AND key = $2) used ON made = id`,
		key.PrincipalID, key.Key), &id, &fingerprint, &rackExists)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return none, false, nil
	case err != nil:
		return none, false, err
	case !rackExists:
		onOrphan(id)
		return none, false, nil
	case !bytes.Equal(fingerprint, key.Fingerprint):
		return none, false, KeyReused()
	}
	return first, true, nil
}
