package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rackd/rackd/internal/rack"
)

const tokenColumns = `id, name, role, racks, delegate, expires_at, created_at, created_by, revoked_at`

func scanToken(row pgx.Row) (rack.Token, error) {
	var (
		t                rack.Token
		expires, revoked pgtype.Timestamptz
	)
	err := row.Scan(&t.ID, &t.Name, &t.Role, (*[]string)(&t.Racks), &t.Delegate, &expires, &t.CreatedAt, &t.CreatedBy, &revoked)
	t.ExpiresAt, t.RevokedAt = expires.Time, revoked.Time
	return t, err
}

// TokenByHash finds a token, even a revoked or expired one, by the hash of its secret.
func (s *Store) TokenByHash(ctx context.Context, hash []byte) (t rack.Token, found bool, err error) {
	return s.findToken(ctx, `hash = $1`, hash)
}

// ValidTokenHashes lists the hashes of the tokens that are neither revoked nor expired.
func (s *Store) ValidTokenHashes(ctx context.Context) ([][]byte, error) {
	hashes, err := collect(ctx, s.pool, func(row pgx.Row) (hash []byte, err error) {
		err = row.Scan(&hash)
		return hash, err
	}, `SELECT hash FROM tokens WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now())`)
	return hashes, failed(ctx, "list valid tokens", err)
}

// Token finds a token by its id, or else the newest of that name.
func (s *Store) Token(ctx context.Context, idOrName string) (t rack.Token, found bool, err error) {
	return s.findToken(ctx, `$1 IN (id, name) ORDER BY id = $1 DESC, position DESC LIMIT 1`, idOrName)
}

func (s *Store) findToken(ctx context.Context, where string, key any) (rack.Token, bool, error) {
	t, err := scanToken(s.pool.QueryRow(ctx, `SELECT `+tokenColumns+` FROM tokens WHERE `+where, key))
	if errors.Is(err, pgx.ErrNoRows) {
		return t, false, nil
	}
	return t, err == nil, failed(ctx, "read a token", err)
}

// Tokens lists tokens oldest first, starting behind the one with the id after, if that is given.
func (s *Store) Tokens(ctx context.Context, after string, limit int) ([]rack.Token, error) {
	tokens, err := collect(ctx, s.pool, scanToken, `SELECT `+tokenColumns+` FROM tokens
		WHERE position > coalesce((SELECT position FROM tokens WHERE id = $1), 0) ORDER BY position LIMIT $2`, after, limit)
	return tokens, failed(ctx, "list tokens", err)
}

// PutToken stores a token with its audit entry. If one with that id exists, a different hash
// replaces its secret and lifts its revocation, and the same hash changes and records nothing.
func (s *Store) PutToken(ctx context.Context, t rack.Token, hash []byte, entry rack.AuditEntry) (rack.Token, error) {
	stored, err := s.writeToken(ctx, t, entry, `INSERT INTO tokens (id, name, hash, role, racks, delegate, expires_at, created_by)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (id) DO UPDATE SET hash = excluded.hash, created_at = now(), revoked_at = NULL WHERE tokens.hash <> excluded.hash`,
		t.ID, t.Name, hash, t.Role, []string(t.Racks), t.Delegate, nullTime(t.ExpiresAt), t.CreatedBy)
	switch {
	case violates(err, "tokens_name"):
		err = rack.Errorf(rack.CodeConflict, "a token named %q exists: revoke it first, or choose another name", t.Name)
	case violates(err, "tokens_hash"):
		err = rack.Errorf(rack.CodeConflict, "another token has the same secret as token %q", t.Name)
	}
	return stored, failed(ctx, "store a token", err)
}

// RevokeToken revokes a token with its audit entry. Doing so again changes and records nothing.
func (s *Store) RevokeToken(ctx context.Context, t rack.Token, entry rack.AuditEntry) (rack.Token, error) {
	revoked, err := s.writeToken(ctx, t, entry, `UPDATE tokens SET revoked_at = now() WHERE id = $1 AND revoked_at IS NULL`, t.ID)
	return revoked, failed(ctx, "revoke a token", err)
}

// writeToken runs a write of t's row, and records the entry if the write changed it.
func (s *Store) writeToken(ctx context.Context, t rack.Token, entry rack.AuditEntry, sql string, args ...any) (rack.Token, error) {
	changed := false
	write := func(first *pgx.Batch) {
		// Writes are serialised, so that replicas that start together agree on the bootstrap token,
		// and positions commit in order. Reads are not held up.
		first.Queue(`SELECT pg_advisory_xact_lock(hashtext('rackd'), 3)`)
		first.Queue(`WITH written AS (`+sql+` RETURNING id) SELECT count(*) > 0 FROM written`, args...).
			QueryRow(func(row pgx.Row) error { return row.Scan(&changed) })
		first.Queue(`SELECT `+tokenColumns+` FROM tokens WHERE id = $1`, t.ID).QueryRow(func(row pgx.Row) (err error) {
			t, err = scanToken(row)
			return err
		})
	}
	err := s.inTurn(ctx, "tokens", func() error {
		return s.transact(ctx, write, func(tx *transaction) error {
			if changed {
				queueAudit(&tx.logs, entry)
			}
			return nil
		})
	})
	return t, err
}
