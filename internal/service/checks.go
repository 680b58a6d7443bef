package service

import (
	"context"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/doctor"
	"github.com/rackd/rackd/internal/rack"
)

// Checks says whether rackd can reach the rack and has what it needs there. It changes nothing.
func (s *Service) Checks(ctx context.Context, c Caller, name string) ([]rack.Check, error) {
	r, err := s.Rack(ctx, c, name)
	if err != nil {
		return nil, err
	}
	return readCloud(ctx, s, c, r.Access, func(ctx context.Context, conn cloud.Conn) ([]rack.Check, error) {
		return doctor.Run(ctx, conn, r), nil
	})
}
