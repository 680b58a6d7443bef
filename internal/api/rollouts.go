package api

import (
	"cmp"
	"context"
	"time"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// rolloutSpec takes the reason and the confirmation from the body, or else from its change.
func rolloutSpec(body *wire.RolloutRequest) (spec service.RolloutSpec, err error) {
	change := body.Change
	change.Confirm, change.RiskDigest = body.Confirm || change.Confirm, cmp.Or(body.RiskDigest, change.RiskDigest)
	if windowOf(&change).Given() {
		return spec, rack.Invalid(rack.Problem{Param: "change", Message: "change takes no not_before or not_after: a rollout cannot be scheduled"})
	}
	spec = service.RolloutSpec{
		Selector: body.Selector, Racks: body.Racks, Exclude: body.Exclude, MaxParallel: body.MaxParallel,
		Stages: each(body.Stages, func(s wire.StageRequest) service.StageSpec {
			return service.StageSpec{Racks: s.Racks, Selector: s.Selector, Count: s.Count, Soak: s.Soak}
		}),
	}
	spec.Reason = cmp.Or(body.Reason, change.Reason)
	spec.Request, err = plannedRequest(&change)
	return spec, err
}

func (s *server) PlanRollout(ctx context.Context, req wire.PlanRolloutRequestObject) (wire.PlanRolloutResponseObject, error) {
	spec, err := rolloutSpec(req.Body)
	intent, unknown := intentOf(req.Params.XRackdIntent)
	if err = cmp.Or(err, unknown); err != nil {
		return nil, s.audited(ctx, err)
	}
	p, err := s.service.PlanRollout(ctx, callerOf(ctx), spec, intent)
	return wire.PlanRollout200JSONResponse(rolloutPlanOf(p)), err
}

func (s *server) CreateRollout(ctx context.Context, req wire.CreateRolloutRequestObject) (wire.CreateRolloutResponseObject, error) {
	spec, err := rolloutSpec(req.Body)
	if err != nil {
		return nil, s.audited(ctx, cmp.Or(callerOf(ctx).Require(rack.Operator), err))
	}
	spec.IdempotencyKey = req.Params.IdempotencyKey
	r, err := s.service.CreateRollout(ctx, callerOf(ctx), spec)
	exchange.Note(ctx, "rollout_id", r.ID)
	return wire.CreateRollout201JSONResponse{Body: rolloutOf(r), Headers: wire.CreateRollout201ResponseHeaders{Location: "/v1/rollouts/" + r.ID}}, err
}

func undoChange(body *wire.UndoRequest) (ch service.UndoSpec, err error) {
	ch.Exclude = body.Exclude
	ch.Change = service.Change{Request: rack.Request{Trim: body.Trim, OverwriteDrift: body.OverwriteDrift, Confirm: body.Confirm}, Reason: body.Reason}
	ch.RiskDigest, err = sentDigest(body.RiskDigest)
	return ch, err
}

func (s *server) PlanUndo(ctx context.Context, req wire.PlanUndoRequestObject) (wire.PlanUndoResponseObject, error) {
	change, err := undoChange(req.Body)
	intent, unknown := intentOf(req.Params.XRackdIntent)
	if err = cmp.Or(err, unknown); err != nil {
		return nil, s.audited(ctx, err)
	}
	p, err := s.service.PlanUndo(ctx, callerOf(ctx), req.ID, change, intent)
	return wire.PlanUndo200JSONResponse(rolloutPlanOf(p)), err
}

func (s *server) UndoRollout(ctx context.Context, req wire.UndoRolloutRequestObject) (wire.UndoRolloutResponseObject, error) {
	change, err := undoChange(req.Body)
	if err != nil {
		return nil, s.audited(ctx, err)
	}
	change.IdempotencyKey = req.Params.IdempotencyKey
	r, err := s.service.UndoRollout(ctx, callerOf(ctx), req.ID, change)
	exchange.Note(ctx, "rollout_id", r.ID)
	return wire.UndoRollout201JSONResponse{Body: rolloutOf(r), Headers: wire.UndoRollout201ResponseHeaders{Location: "/v1/rollouts/" + r.ID}}, err
}

func (s *server) ListRollouts(ctx context.Context, req wire.ListRolloutsRequestObject) (wire.ListRolloutsResponseObject, error) {
	paging, err := pagingOf(req.Params.Limit, req.Params.Cursor)
	if err != nil {
		return nil, err
	}
	page, err := s.service.Rollouts(ctx, callerOf(ctx), rack.RolloutStatus(req.Params.Status), paging)
	return wire.ListRollouts200JSONResponse{Items: each(page.Items, rolloutOf), NextCursor: page.NextCursor}, err
}

func (s *server) GetRollout(ctx context.Context, req wire.GetRolloutRequestObject) (wire.GetRolloutResponseObject, error) {
	r, err := s.service.Rollout(ctx, callerOf(ctx), req.ID)
	return wire.GetRollout200JSONResponse(rolloutOf(r)), err
}

func (s *server) GetRolloutPlan(ctx context.Context, req wire.GetRolloutPlanRequestObject) (wire.GetRolloutPlanResponseObject, error) {
	p, err := s.service.AgreedPlan(ctx, callerOf(ctx), req.ID)
	return wire.GetRolloutPlan200JSONResponse(rolloutPlanOf(p)), err
}

func (s *server) ApproveRollout(ctx context.Context, req wire.ApproveRolloutRequestObject) (wire.ApproveRolloutResponseObject, error) {
	r, err := s.service.ApproveRollout(ctx, callerOf(ctx), req.ID, req.Body.Digest, req.Body.Reason)
	return wire.ApproveRollout200JSONResponse(rolloutOf(r)), err
}

func (s *server) PauseRollout(ctx context.Context, req wire.PauseRolloutRequestObject) (wire.PauseRolloutResponseObject, error) {
	r, err := s.service.PauseRollout(ctx, callerOf(ctx), req.ID, req.Body.Reason)
	return wire.PauseRollout200JSONResponse(rolloutOf(r)), err
}

func (s *server) ResumeRollout(ctx context.Context, req wire.ResumeRolloutRequestObject) (wire.ResumeRolloutResponseObject, error) {
	r, err := s.service.ResumeRollout(ctx, callerOf(ctx), req.ID, req.Body.Reason, req.Params.IdempotencyKey)
	return wire.ResumeRollout200JSONResponse(rolloutOf(r)), err
}

func (s *server) SkipRollout(ctx context.Context, req wire.SkipRolloutRequestObject) (wire.SkipRolloutResponseObject, error) {
	r, err := s.service.SkipRack(ctx, callerOf(ctx), req.ID, req.Body.Rack, req.Body.Reason, req.Params.IdempotencyKey)
	return wire.SkipRollout200JSONResponse(rolloutOf(r)), err
}

func (s *server) CancelRollout(ctx context.Context, req wire.CancelRolloutRequestObject) (wire.CancelRolloutResponseObject, error) {
	r, err := s.service.CancelRollout(ctx, callerOf(ctx), req.ID, req.Body.Reason)
	return wire.CancelRollout200JSONResponse(rolloutOf(r)), err
}

func stageOf(soak time.Duration) wire.RolloutStage {
	if soak == 0 {
		return wire.RolloutStage{}
	}
	return wire.RolloutStage{Soak: params.ShortDuration(soak)}
}

func rolloutOf(r rack.Rollout) wire.Rollout {
	return wire.Rollout{
		ID: r.ID, Kind: wire.ApplyKind(r.Kind), Title: r.Title, Status: wire.RolloutStatus(r.Status), Detail: r.Detail, Digest: r.Digest,
		Selector: r.Selector, Stages: each(r.Soaks, stageOf), Stage: r.Stage, SoakUntil: timeOrNull(r.SoakUntil), MaxParallel: r.MaxParallel,
		Racks: each(r.Members, func(m rack.Member) wire.RolloutRack {
			return wire.RolloutRack{Rack: m.Rack, Stage: m.Stage, Status: wire.RolloutRackStatus(m.Status), Detail: m.Detail, ApplyID: textOrNull(m.ApplyID)}
		}),
		Undoes: textOrNull(r.Undoes), Reason: r.Reason, Author: r.Author.Name, AuthorID: r.Author.ID, OnBehalfOf: r.Author.OnBehalfOf,
		Approver: textOrNull(r.Approver.String()), ApproverID: textOrNull(r.Approver.ID), CreatedAt: r.CreatedAt.UTC(), EndedAt: timeOrNull(r.EndedAt),
	}
}

func rolloutPlanOf(p service.RolloutPlan) wire.RolloutPlan {
	total := planOf(p.Total())
	return wire.RolloutPlan{
		Title: p.Rollout.Title, Stages: each(p.Rollout.Soaks, stageOf), MaxParallel: p.Rollout.MaxParallel,
		Racks: each(p.Racks, func(r rack.RackPlan) wire.RackPlan {
			return wire.RackPlan{Rack: r.Rack, Stage: r.Stage, Unchanged: r.Unchanged, Plan: planOf(r.Effects)}
		}),
		NodesAdded: total.NodesAdded, NodesReplaced: total.NodesReplaced, NodesRemoved: total.NodesRemoved, Cost: total.Cost,
		Warnings: total.Warnings, Blockers: total.Blockers, Risks: total.Risks, RiskDigest: total.RiskDigest,
		NeedsConfirmation: total.NeedsConfirmation, NeedsReason: p.NeedsReason, NeedsApproval: p.NeedsApproval,
	}
}
