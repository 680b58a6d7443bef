package store

import (
	"context"
	"slices"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// manage takes the parameters that an apply named off the rack's unmanaged list, if its values stand as it ends.
// They also stand when it could only go forward and did not finish, since a reconcile then has to finish for it.
func (tx *RackTx) manage(a rack.Apply, ending rack.Status) {
	if ending != rack.StatusSucceeded && !a.ForwardOnly {
		return
	}
	after := params.ManagedAfter(tx.Rack.Settings, a.Request, a.Changes)
	if slices.Equal(after.Unmanaged, tx.Rack.Unmanaged) {
		return
	}
	since := map[string]int64{}
	for _, name := range tx.Rack.Unmanaged {
		if !slices.Contains(after.Unmanaged, name) {
			since[name] = tx.Rack.Revision
		}
	}
	tx.Rack.Settings = after
	tx.writes.Queue(`UPDATE racks SET unmanaged = coalesce($2::text[], '{}'), managed_since = managed_since || $3 WHERE id = $1`,
		tx.Rack.ID, after.Unmanaged, since)
}

// unmanagedAt is the rack's list of unmanaged parameters as one of its revisions left it.
func (s *Store) unmanagedAt(ctx context.Context, rackID, revision int64) (names []string, err error) {
	err = s.pool.QueryRow(ctx, `SELECT array_agg(param ORDER BY param COLLATE "C") FROM racks, LATERAL (
			SELECT unnest(unmanaged) UNION SELECT key FROM jsonb_each(managed_since) WHERE value::bigint > $2) names (param)
		WHERE id = $1`, rackID, revision).Scan(&names)
	return names, err
}
