package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

// maxSessions is how many sessions a principal may have. A new one ends the oldest beyond that.
const maxSessions = 1000

// Proof is evidence of an identity that starts one session at most. The zero Proof is none.
type Proof struct {
	Hash      []byte
	ExpiresAt time.Time
}

// StartSession stores a session under the hash of its secret, with its audit entry. It refuses a proof that has been used.
func (s *Store) StartSession(ctx context.Context, hash []byte, session rack.Session, proof Proof, entry rack.AuditEntry) error {
	var batch pgx.Batch
	if proof.Hash != nil {
		batch.Queue(`INSERT INTO used_proofs (hash, expires_at) VALUES ($1, $2)`, proof.Hash, proof.ExpiresAt)
	}
	queueSession(&batch, hash, session)
	queueAudit(&batch, entry)
	err := s.send(ctx, &batch)
	if violates(err, "used_proofs_hash") {
		return rack.Errorf(rack.CodeUnauthorized, "this proof of identity has been used already: get a new one from the identity provider")
	}
	return failed(ctx, "start a session", err)
}

func queueSession(batch *pgx.Batch, hash []byte, session rack.Session) {
	batch.Queue(`DELETE FROM sessions WHERE hash IN (SELECT hash FROM sessions WHERE principal_id = $1 ORDER BY created_at DESC OFFSET $2)`,
		session.PrincipalID, maxSessions-1)
	batch.Queue(`INSERT INTO sessions (hash, principal_id, name, token_hash, identity, expires_at) VALUES ($1, $2, $3, $4, $5, $6)`,
		hash, session.PrincipalID, session.Name, session.TokenHash, orNull(session.Identity), session.ExpiresAt)
}

// EndSession ends the session whose secret has the hash, with its audit entry.
func (s *Store) EndSession(ctx context.Context, hash []byte, entry rack.AuditEntry) error {
	var batch pgx.Batch
	batch.Queue(`DELETE FROM sessions WHERE hash = $1`, hash)
	queueAudit(&batch, entry)
	return failed(ctx, "end a session", s.send(ctx, &batch))
}

// EndSessionsOf ends every session of whoever has that id or name, in any letter case, with the audit entry. It returns how many were valid.
func (s *Store) EndSessionsOf(ctx context.Context, idOrName string, entry rack.AuditEntry) (ended int, err error) {
	var batch pgx.Batch
	batch.Queue(`WITH gone AS (DELETE FROM sessions WHERE principal_id = $1 OR lower(name) = lower($1) RETURNING expires_at)
		SELECT count(*) FROM gone WHERE expires_at > now()`, idOrName).QueryRow(func(row pgx.Row) error { return row.Scan(&ended) })
	queueAudit(&batch, entry)
	err = s.send(ctx, &batch)
	return ended, failed(ctx, "end sessions", err)
}

// AddLogin stores the hash of a secret that works once someone confirms the code.
func (s *Store) AddLogin(ctx context.Context, code string, hash []byte, expiresAt time.Time) error {
	_, err := s.pool.Exec(ctx, `INSERT INTO logins (code, hash, expires_at) VALUES ($1, $2, $3)`, code, hash, expiresAt)
	return failed(ctx, "start a login", err)
}

// ConfirmLogin turns the login with that code into the session, with its audit entry.
func (s *Store) ConfirmLogin(ctx context.Context, code string, session rack.Session, entry rack.AuditEntry) error {
	var hash []byte
	err := s.transact(ctx, func(reads *pgx.Batch) {
		reads.Queue(`DELETE FROM logins WHERE code = $1 AND expires_at > now() RETURNING hash`, code).
			QueryRow(func(row pgx.Row) error { return row.Scan(&hash) })
	}, func(tx *transaction) error {
		queueSession(&tx.writes, hash, session)
		queueAudit(&tx.logs, entry)
		return nil
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return rack.Errorf(rack.CodeNotFound, "no login waits under this code: check it, or run rackctl login again")
	}
	return failed(ctx, "confirm a login", err)
}
