package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

// RackPage lists, by name, the racks within scope whose names contain search and sort behind after.
func (s *Store) RackPage(ctx context.Context, scope rack.Patterns, search, after string, limit int) (Page[rack.Rack], error) {
	page, err := readPage(ctx, s.pool, pageQuery{
		rows: `SELECT * FROM racks WHERE name > $2 AND strpos(name, $3) > 0 AND name LIKE ANY ($4) ORDER BY name` + pageLimit,
		args: []any{after, search, likePatterns(scope)}, order: "name", columns: rackColumns, large: []string{"params", "last_check", "labels"},
	}, limit, func(row pgx.Row) (rack.Rack, error) { return scanRack(row) })
	return page, failed(ctx, "list racks", err)
}

// LabelSets lists the different sets of labels that the racks within scope have.
func (s *Store) LabelSets(ctx context.Context, scope rack.Patterns) ([]map[string]string, error) {
	sets, err := collect(ctx, s.pool, func(row pgx.Row) (labels map[string]string, err error) {
		err = row.Scan(&labels)
		return labels, err
	}, `SELECT DISTINCT labels FROM racks WHERE name LIKE ANY ($1)`, likePatterns(scope))
	return sets, failed(ctx, "list labels", err)
}

// RackLabels lists the racks within scope, by name, each with only its id, its name and its labels.
func (s *Store) RackLabels(ctx context.Context, scope rack.Patterns) ([]rack.Rack, error) {
	racks, err := collect(ctx, s.pool, func(row pgx.Row) (r rack.Rack, err error) {
		err = row.Scan(&r.ID, &r.Name, &r.Labels)
		return r, err
	}, `SELECT id, name, labels FROM racks WHERE name LIKE ANY ($1) ORDER BY name`, likePatterns(scope))
	return racks, failed(ctx, "list labels", err)
}

// Troubles count the racks that someone should look at.
type Troubles struct{ Drifted, Unreachable, NeedingAttention int }

// Troubles go by each rack's last check.
func (s *Store) Troubles(ctx context.Context) (t Troubles, err error) {
	err = s.pool.QueryRow(ctx, `SELECT count(*) FILTER (WHERE drifted), count(*) FILTER (WHERE unreachable),
		count(*) FILTER (WHERE needs_attention) FROM racks`).Scan(&t.Drifted, &t.Unreachable, &t.NeedingAttention)
	return t, failed(ctx, "count racks", err)
}
