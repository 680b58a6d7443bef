package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rackd/rackd/internal/rack"
)

// Secret is what a secret stands for, valid or not: a token, a session, or a session and its token. If it
// stands for nothing, both are nil.
type Secret struct {
	Token   *rack.Token // with the Person who holds this secret
	Session *rack.Session
	// ReplacedAt is the end of the grace period, if the token has been rotated since it had this secret.
	ReplacedAt time.Time
}

// Secret looks a secret up by its hash, in one round trip.
func (s *Store) Secret(ctx context.Context, hash []byte) (found Secret, err error) {
	optional := func(err error) error {
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		return err
	}
	var reads pgx.Batch
	reads.Queue(`SELECT principal_id, name, token_hash, identity, expires_at FROM sessions WHERE hash = $1`, hash).QueryRow(func(row pgx.Row) error {
		var session rack.Session
		err := row.Scan(&session.PrincipalID, &session.Name, &session.TokenHash, orZero(&session.Identity), &session.ExpiresAt)
		if err == nil {
			found.Session = &session
		}
		return optional(err)
	})
	reads.Queue(`SELECT `+tokenColumns+`, holder, valid_until FROM tokens JOIN (
			SELECT hash, id, person AS holder, NULL::timestamptz AS valid_until FROM tokens
			UNION ALL SELECT hash, token_id, person, valid_until FROM old_secrets
		) secrets USING (id) WHERE secrets.hash = coalesce((SELECT token_hash FROM sessions WHERE hash = $1), $1)`, hash).QueryRow(func(row pgx.Row) error {
		var (
			holder   rack.Person
			replaced pgtype.Timestamptz
		)
		token, err := scanToken(widerRow{row, []any{&holder, &replaced}})
		if err == nil {
			token.Person, found.Token, found.ReplacedAt = holder, &token, replaced.Time
		}
		return optional(err)
	})
	err = s.send(ctx, &reads)
	return found, failed(ctx, "read a token", err)
}

// ValidSecrets lists the hashes of the secrets that may be valid.
func (s *Store) ValidSecrets(ctx context.Context) ([][]byte, error) {
	hashes, err := collect(ctx, s.pool, func(row pgx.Row) (hash []byte, err error) {
		err = row.Scan(&hash)
		return hash, err
	}, `SELECT hash FROM tokens WHERE `+validToken+`
		UNION ALL SELECT hash FROM old_secrets WHERE valid_until > now()
		UNION ALL SELECT hash FROM sessions WHERE expires_at > now()`)
	return hashes, failed(ctx, "list valid tokens", err)
}
