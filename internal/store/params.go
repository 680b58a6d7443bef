package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/rackd/rackd/internal/rack"
)

// Params are a rack's stored values and what identifies their state.
type Params struct {
	RackID, Revision, QueueEdits int64
	rack.Settings
}

// Params reads the part of a rack that is asked for most often.
func (s *Store) Params(ctx context.Context, name string) (p Params, err error) {
	var version string
	err = s.pool.QueryRow(ctx, `SELECT id, revision, queue_edits, version, params, nullif(unmanaged, '{}') FROM racks WHERE name = $1`, name).
		Scan(&p.RackID, &p.Revision, &p.QueueEdits, &version, &p.Values, &p.Unmanaged)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return Params{}, NoRack(name)
	case err != nil:
		return Params{}, failed(ctx, "read a rack's values", err)
	}
	p.Version, err = rack.ParseVersion(version)
	return p, err
}
