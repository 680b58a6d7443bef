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
		args: []any{after, search, likePatterns(scope)}, order: "name", columns: rackColumns, large: []string{"params", "last_check"},
	}, limit, func(row pgx.Row) (rack.Rack, error) { return scanRack(row) })
	return page, failed(ctx, "list racks", err)
}
