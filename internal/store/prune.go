package store

import (
	"context"
	"time"
)

// Prune deletes what has expired and is no record of anything, in batches that each end well within a call's timeout.
func (s *Store) Prune(ctx context.Context) error {
	const batch = 10_000
	// Old secrets and sessions stay a while, so that a refusal can say what became of them.
	const day = 24 * time.Hour
	for _, expired := range []struct {
		table, column string
		kept          time.Duration
	}{
		{"idempotency_keys", "created_at", keyLifetime},
		{"old_secrets", "valid_until", 30 * day},
		{"sessions", "expires_at", day},
		{"used_proofs", "expires_at", time.Hour},
		{"logins", "expires_at", 0},
		{"deliveries", "created_at", feedLifetime},
	} {
		for more := true; more; {
			deleted, err := s.pool.Exec(ctx, `DELETE FROM `+expired.table+` WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM `+expired.table+` WHERE `+expired.column+` < now() - $1::interval LIMIT $2 FOR UPDATE SKIP LOCKED))`, expired.kept, batch)
			if err != nil {
				return failed(ctx, "prune "+expired.table, err)
			}
			more = deleted.RowsAffected() == batch
		}
	}
	return s.pruneFeed(ctx, batch)
}
