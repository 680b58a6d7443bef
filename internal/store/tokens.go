package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rackd/rackd/internal/rack"
)

const tokenColumns = `id, name, role, racks, delegate, expires_at, created_at, created_by, revoked_at, person, last_used_at`

const validToken = `revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now())`

func scanToken(row pgx.Row) (rack.Token, error) {
	var (
		t                      rack.Token
		expires, revoked, used pgtype.Timestamptz
	)
	err := row.Scan(&t.ID, &t.Name, &t.Role, (*[]string)(&t.Racks), &t.Delegate, &expires, &t.CreatedAt, &t.CreatedBy, &revoked, &t.Person, &used)
	t.ExpiresAt, t.RevokedAt, t.LastUsedAt = expires.Time, revoked.Time, used.Time
	return t, err
}

// Token finds a token by its id, or else the newest of that name.
func (s *Store) Token(ctx context.Context, idOrName string) (t rack.Token, found bool, err error) {
	t, err = scanToken(s.pool.QueryRow(ctx, `SELECT `+tokenColumns+` FROM tokens WHERE $1 IN (id, name) ORDER BY id = $1 DESC, position DESC LIMIT 1`, idOrName))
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

// OperatorTokens lists the valid tokens that may change racks.
func (s *Store) OperatorTokens(ctx context.Context) ([]rack.Token, error) {
	tokens, err := collect(ctx, s.pool, scanToken, `SELECT `+tokenColumns+` FROM tokens WHERE role IN ('operator', 'admin') AND `+validToken)
	return tokens, failed(ctx, "list tokens", err)
}

// RecordUse notes that a token is being used. It does not wait for another writer of the token.
func (s *Store) RecordUse(ctx context.Context, id string) error {
	_, err := s.pool.Exec(ctx, `UPDATE tokens SET last_used_at = now()
		WHERE id = (SELECT id FROM tokens WHERE id = $1 AND NOT replica_is_outdated() FOR NO KEY UPDATE SKIP LOCKED)`, id)
	return failed(ctx, "record a token's use", err)
}

// PutToken stores a token with its audit entry. If one with that id exists, a different hash
// replaces its secret and lifts its revocation, and the same hash changes and records nothing.
func (s *Store) PutToken(ctx context.Context, t rack.Token, hash []byte, entry rack.AuditEntry) (rack.Token, error) {
	stored, err := s.writeToken(ctx, t, entry, ``, `INSERT INTO tokens (id, name, hash, role, racks, delegate, expires_at, created_by, person)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
		ON CONFLICT (id) DO UPDATE SET hash = excluded.hash, created_at = now(), revoked_at = NULL WHERE tokens.hash <> excluded.hash`,
		t.ID, t.Name, hash, t.Role, []string(t.Racks), t.Delegate, orNull(t.ExpiresAt), t.CreatedBy, t.Person)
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
	revoked, err := s.writeToken(ctx, t, entry, ``, `UPDATE tokens SET revoked_at = now() WHERE id = $1 AND revoked_at IS NULL`, t.ID)
	return revoked, failed(ctx, "revoke a token", err)
}

// RotateToken gives a valid token a new secret and t's Person, with its audit entry. No earlier secret
// of the token works for longer than the grace period.
func (s *Store) RotateToken(ctx context.Context, t rack.Token, hash []byte, grace time.Duration, entry rack.AuditEntry) (rack.Token, error) {
	rotated, err := s.writeToken(ctx, t, entry, `old AS (SELECT hash, id, person, now() + $4::interval AS until FROM tokens WHERE id = $1 AND `+validToken+`),
		shortened AS (UPDATE old_secrets SET valid_until = old.until FROM old WHERE token_id = old.id AND valid_until > old.until),
		kept AS (INSERT INTO old_secrets (hash, token_id, person, valid_until) SELECT * FROM old),`,
		`UPDATE tokens SET hash = $2, person = $3 WHERE id = (SELECT id FROM old)`, t.ID, hash, t.Person, grace)
	return rotated, failed(ctx, "rotate a token", err)
}

// writeToken runs a write of t's row, and records the entry if the write changed it. The write may
// use the common table expressions in with, each of which ends in a comma.
func (s *Store) writeToken(ctx context.Context, t rack.Token, entry rack.AuditEntry, with, sql string, args ...any) (rack.Token, error) {
	changed := false
	write := func(first *pgx.Batch) {
		// Writes are serialised, so that replicas that start together agree on the bootstrap token,
		// and positions commit in order. Reads are not held up.
		first.Queue(`SELECT pg_advisory_xact_lock(hashtext('rackd'), 3)`)
		first.Queue(`WITH `+with+` written AS (`+sql+` RETURNING id) SELECT count(*) > 0 FROM written`, args...).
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
