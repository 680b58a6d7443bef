package api

import (
	"context"
	"errors"
	"time"

	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/freeze"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func (s *server) ListFreezes(ctx context.Context, req wire.ListFreezesRequestObject) (wire.ListFreezesResponseObject, error) {
	freezes, err := s.service.Freezes(ctx, callerOf(ctx), req.Params.Rack)
	return wire.ListFreezes200JSONResponse{Items: each(freezes, freezeOf)}, err
}

func (s *server) CreateFreeze(ctx context.Context, req wire.CreateFreezeRequestObject) (wire.CreateFreezeResponseObject, error) {
	body := req.Body
	f, err := s.service.CreateFreeze(ctx, callerOf(ctx), service.FreezeSpec{
		Name: body.Name, Selector: body.Selector, Reason: body.Reason, From: body.From, Until: body.Until,
		Schedule: body.Schedule, Duration: body.Duration, TimeZone: body.TimeZone,
	}, req.Params.IdempotencyKey)
	return wire.CreateFreeze201JSONResponse(freezeOf(f)), err
}

func (s *server) DeleteFreeze(ctx context.Context, req wire.DeleteFreezeRequestObject) (wire.DeleteFreezeResponseObject, error) {
	return wire.DeleteFreeze204Response{}, withReasonHint(s.service.DeleteFreeze(ctx, callerOf(ctx), req.Name, req.Params.Reason))
}

// withReasonHint says where a DELETE takes its reason, since every other write has it in the body.
func withReasonHint(err error) error {
	if refusal, ok := errors.AsType[*rack.Error](err); ok && refusal.Code == rack.CodeInvalid {
		refusal.Detail += "; a DELETE takes it in the query, as ?reason=TEXT"
	}
	return err
}

func freezeOf(f rack.Freeze) wire.Freeze {
	period := freeze.PeriodOf(f, time.Now())
	shown := wire.Freeze{
		Name: f.Name, Selector: f.Selector, Reason: f.Reason, From: timeOrNull(f.From), Until: timeOrNull(f.Until),
		Schedule: f.Schedule, TimeZone: f.TimeZone, InForce: period.InForce, StartsAt: timeOrNull(period.Start), EndsAt: timeOrNull(period.End),
		CreatedBy: f.CreatedBy, CreatedAt: f.CreatedAt.UTC(),
	}
	if f.Recurs() {
		shown.Duration = params.ShortDuration(f.Duration)
	}
	return shown
}
