package api

import (
	"context"

	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
)

func (s *server) ListChecks(ctx context.Context, req wire.ListChecksRequestObject) (wire.ListChecksResponseObject, error) {
	checks, err := s.service.Checks(ctx, callerOf(ctx), req.Rack)
	return wire.ListChecks200JSONResponse{Items: each(checks, func(c rack.Check) wire.Check {
		return wire.Check{Name: c.Name, Status: wire.CheckStatus(c.Status), Message: c.Message, Remedy: c.Remedy}
	})}, err
}
