package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

// queueAudit records an entry whatever its text, which for a refusal may be the reason for it.
func queueAudit(logs *pgx.Batch, e rack.AuditEntry) {
	logs.Queue(`INSERT INTO audit (at, action, outcome, code, rack, target, actor, on_behalf_of, detail, actor_id, reason)
		VALUES (log_time(), $1, $2, $3, left($4, 100), left($5, 100), $6, left($7, 200), left($8, 2000), nullif($9, ''), left($10, 1000))`,
		e.Action, e.Outcome, e.Code, storable(e.Rack), storable(e.Target), e.Actor, storable(e.OnBehalfOf), storable(e.Detail), e.ActorID,
		storable(e.Reason))
}

// Audit records an entry that goes with no other write.
func (s *Store) Audit(ctx context.Context, entry rack.AuditEntry) error {
	var batch pgx.Batch
	queueAudit(&batch, entry)
	return failed(ctx, "write the audit log", s.send(ctx, &batch))
}

// AuditPage pages through the audit log as HistoryPage does through the history.
func (s *Store) AuditPage(ctx context.Context, f rack.AuditFilter, scope rack.Patterns, before Position, limit int) (Page[rack.AuditEntry], error) {
	entries, err := readLog(ctx, s, logQuery{
		table:   "audit",
		columns: `id, at, action, outcome, code, rack, target, coalesce(actor_id, ''), actor, on_behalf_of, detail, reason`,
		large:   []string{"detail", "on_behalf_of", "reason"},
		equal:   []match{{"rack", f.Rack}, {"action", string(f.Action)}, {"outcome", string(f.Outcome)}},
		actor:   f.Actor, since: f.Since, until: f.Until, scope: scope, before: before, limit: limit,
	}, func(row pgx.Row) (e rack.AuditEntry, err error) {
		err = row.Scan(&e.ID, &e.Time, &e.Action, &e.Outcome, &e.Code, &e.Rack, &e.Target, &e.ActorID, &e.Actor, &e.OnBehalfOf, &e.Detail, &e.Reason)
		return e, err
	})
	return entries, failed(ctx, "read the audit log", err)
}
