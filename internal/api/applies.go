package api

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/export"
	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
)

func (s *server) ListApplies(ctx context.Context, req wire.ListAppliesRequestObject) (wire.ListAppliesResponseObject, error) {
	paging, err := pagingOf(req.Params.Limit, req.Params.Cursor)
	if err != nil {
		return nil, err
	}
	page, err := s.service.Applies(ctx, callerOf(ctx), req.Rack, rack.Status(req.Params.Status), paging)
	if err != nil {
		return nil, err
	}
	return wire.ListApplies200JSONResponse{Items: each(page.Items, applyOf), NextCursor: page.NextCursor}, nil
}

func (s *server) ListFleetApplies(ctx context.Context, req wire.ListFleetAppliesRequestObject) (wire.ListFleetAppliesResponseObject, error) {
	q := req.Params
	paging, err := pagingOf(q.Limit, q.Cursor)
	if err != nil {
		return nil, err
	}
	page, err := s.service.FleetApplies(ctx, callerOf(ctx), q.Selector, rack.Status(q.Status), q.Actor, paging)
	return wire.ListFleetApplies200JSONResponse{Items: each(page.Items, applyOf), NextCursor: page.NextCursor}, err
}

func (s *server) GetApply(ctx context.Context, req wire.GetApplyRequestObject) (wire.GetApplyResponseObject, error) {
	wait, err := parseWait(req.Params.Wait)
	if err != nil {
		return nil, err
	}
	exchange.AllowWriting(callOf(ctx).writer, wait)
	waiting, stop := s.untilClosing(ctx)
	defer stop()
	a, err := s.service.Wait(waiting, callerOf(ctx), req.ID, wait)
	if err != nil && s.closing.Err() != nil {
		a, err = s.service.Apply(ctx, callerOf(ctx), req.ID) // as if the time were up
	}
	if err != nil {
		return nil, err
	}
	return wire.GetApply200JSONResponse(applyOf(a)), nil
}

// parseWait reads a duration, or a bare number of seconds.
func parseWait(typed string) (time.Duration, error) {
	text := strings.ToLower(strings.TrimSpace(typed))
	if text == "" {
		return 0, nil
	}
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	wait, err := time.ParseDuration(text)
	if err != nil {
		return 0, rack.Errorf(rack.CodeBadRequest, "wait must be a duration such as 30s, not %.40q", typed)
	}
	return wait, nil
}

func (s *server) CancelApply(ctx context.Context, req wire.CancelApplyRequestObject) (wire.CancelApplyResponseObject, error) {
	a, err := s.service.Cancel(ctx, callerOf(ctx), req.ID)
	if err != nil {
		return nil, err
	}
	return wire.CancelApply202JSONResponse{AcceptedJSONResponse: accepted(ctx, a)}, nil
}

func applyOf(a rack.Apply) wire.Apply {
	shown := wire.Apply{
		ID: a.ID, Rack: a.Rack, Kind: wire.ApplyKind(a.Request.Kind), Status: wire.Status(a.Status),
		Changes: each(a.Changes, changeOf), Steps: each(a.Steps, stepOf), Warnings: each(a.Warnings, findingOf), Risks: each(a.Risks, export.Risk),
		Leftovers: each(a.Leftovers, func(l rack.Leftover) wire.Leftover {
			return wire.Leftover{Kind: l.Kind, Resource: l.Resource, Message: l.Message, Nodes: l.Nodes, Pending: l.Pending, Command: l.Command}
		}),
		CancelRequested: a.CancelRequested, CancelledBy: a.Canceller.String(), ForwardOnly: a.ForwardOnly,
		ProposalID: a.Clearance.ProposalID, RolloutID: a.Clearance.RolloutID, Approver: a.Clearance.Approver.String(), ApproverID: a.Clearance.Approver.ID,
		Overrode: strings.Join(a.Clearance.Overrode, ","),
		ActorID:  textOrNull(a.ActorID), Actor: a.Actor, OnBehalfOf: a.OnBehalfOf, Reason: a.Reason,
		CreatedAt: a.CreatedAt.UTC(), StartedAt: timeOrNull(a.StartedAt), Deadline: timeOrNull(a.Deadline), FinishedAt: timeOrNull(a.FinishedAt),
	}
	if a.Failure != nil {
		shown.Error = &wire.Failure{Code: string(a.Failure.Code), Message: a.Failure.Message, Values: a.Failure.Values, Cause: a.Failure.Cause}
	}
	return shown
}
