package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

// queueHistory records the changes that made r's revision, all with one time.
func queueHistory(logs *pgx.Batch, r rack.Rack, changes []rack.Change, kind rack.HistoryKind, cause rack.Apply) {
	names, olds, news := make([]string, len(changes)), make([]*string, len(changes)), make([]*string, len(changes))
	for i, change := range changes {
		names[i], olds[i], news[i] = change.Param, change.Old, change.New
	}
	logs.Queue(`INSERT INTO history (at, rack_id, rack, revision, kind, apply_id, actor_id, actor, on_behalf_of, reason,
			clearance, restored_revision, param, old, new)
		SELECT (SELECT log_time()), $1, $2, $3, $4, $5, nullif($6, ''), $7, $8, $9, $10::json, nullif($11::bigint, 0), *
		FROM unnest($12::text[], $13::text[], $14::text[])`,
		r.ID, r.Name, r.Revision, kind, cause.ID, cause.ActorID, cause.Actor, cause.OnBehalfOf, storable(cause.Reason),
		orNull(cause.Clearance), cause.Request.Revision, names, olds, news)
}

// confirmedRisks reads them from the apply of a history row, since its worker may find more than were known at its start.
func confirmedRisks(row string) string {
	return `(SELECT risks FROM applies WHERE applies.id = ` + row + `.apply_id AND ` + row + `.kind <> 'rollback')`
}

// HistoryPage lists the rows within scope that are older than before, newest first. No row can later
// appear among or behind those of a page.
func (s *Store) HistoryPage(ctx context.Context, f rack.HistoryFilter, scope rack.Patterns, before Position, limit int) (Page[rack.HistoryRow], error) {
	rows, err := readLog(ctx, s, logQuery{
		table: "history",
		columns: `id, at, rack_id, rack, revision, param, old, new, kind, apply_id, coalesce(actor_id, ''), actor, on_behalf_of, reason,
			coalesce((SELECT status FROM applies WHERE applies.id = page.apply_id), ''),
			clearance, coalesce(restored_revision, 0), ` + confirmedRisks("page"),
		large: []string{"old", "new", "reason", confirmedRisks("listed")},
		equal: []match{{"rack", f.Rack}, {"param", f.Param}, {"kind", string(f.Kind)}},
		actor: f.Actor, since: f.Since, until: f.Until, scope: scope, before: before, limit: limit,
	}, func(row pgx.Row) (h rack.HistoryRow, err error) {
		err = row.Scan(&h.ID, &h.Time, &h.RackID, &h.Rack, &h.Revision, &h.Param, &h.Old, &h.New, &h.Kind,
			&h.ApplyID, &h.ActorID, &h.Actor, &h.OnBehalfOf, &h.Reason, &h.ApplyStatus, orZero(&h.Clearance), &h.RestoredRevision, &h.Confirmed)
		return h, err
	})
	return rows, failed(ctx, "read history", err)
}

// RevisionAt is the revision that a rack had at a moment since its registration.
func (s *Store) RevisionAt(ctx context.Context, r rack.Rack, moment time.Time) (int64, error) {
	page, err := readLog(ctx, s, logQuery{
		table: "history", columns: "rack_id, revision", large: []string{"param"}, equal: []match{{"rack", r.Name}}, until: moment, limit: 1,
	}, func(row pgx.Row) (h rack.HistoryRow, err error) {
		err = row.Scan(&h.RackID, &h.Revision)
		return h, err
	})
	if err != nil || len(page.Items) == 0 || page.Items[0].RackID != r.ID {
		return rack.FirstRevision, failed(ctx, "read history", err)
	}
	return page.Items[0].Revision, nil
}

// SettingsAt is what a rack stored at one of its revisions. It costs two index probes for each
// parameter that the rack has ever set, however long its history, and reads one value of each.
func (s *Store) SettingsAt(ctx context.Context, rackID, revision int64) (rack.Settings, error) {
	changes, err := collect(ctx, s.pool, func(row pgx.Row) (c rack.Change, err error) {
		err = row.Scan(&c.Param, &c.New)
		return c, err
	}, `WITH RECURSIVE names (param) AS (
			(SELECT param FROM history WHERE rack_id = $1 ORDER BY param LIMIT 1)
			UNION ALL
			SELECT (SELECT h.param FROM history h WHERE h.rack_id = $1 AND h.param > names.param ORDER BY h.param LIMIT 1)
			FROM names WHERE names.param IS NOT NULL)
		SELECT param, new FROM (
			SELECT 1 AS priority, $3::text AS param, first_version AS new FROM racks WHERE id = $1
			UNION ALL
			SELECT 2, param, new FROM names, LATERAL (
				SELECT new FROM history h WHERE h.rack_id = $1 AND h.param = names.param AND h.revision <= $2
				ORDER BY h.revision DESC LIMIT 1) latest
		) changes ORDER BY priority`, rackID, revision, rack.VersionParam)
	past := rack.Settings{}.With(changes...)
	if err == nil {
		past.Unmanaged, err = s.unmanagedAt(ctx, rackID, revision)
	}
	return past, failed(ctx, "read a rack's past", err)
}
