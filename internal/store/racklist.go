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
