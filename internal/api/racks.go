package api

import (
	"cmp"
	"context"

	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func (s *server) ListRacks(ctx context.Context, req wire.ListRacksRequestObject) (wire.ListRacksResponseObject, error) {
	paging, err := pagingOf(req.Params.Limit, req.Params.Cursor)
	if err != nil {
		return nil, err
	}
	page, err := s.service.Racks(ctx, callerOf(ctx), service.RackFilter{Search: req.Params.Search, Selector: req.Params.Selector, Status: rack.RackStatus(req.Params.Status)}, paging)
	if err != nil {
		return nil, err
	}
	return wire.ListRacks200JSONResponse{Items: each(page.Items, rackOf), NextCursor: page.NextCursor}, nil
}

func (s *server) RegisterRack(ctx context.Context, req wire.RegisterRackRequestObject) (wire.RegisterRackResponseObject, error) {
	caller, body := callerOf(ctx), req.Body
	typed, err := typedText(body.Params)
	if err != nil {
		return nil, s.audited(ctx, cmp.Or(caller.Require(rack.Admin), err))
	}
	adoption, err := s.service.Register(ctx, caller, service.Registration{
		Name: body.Name, Region: body.Region, Version: body.Version, Cluster: body.Cluster,
		RoleARN: body.RoleARN, ExternalID: body.ExternalID, Params: typed,
		Owner: rack.Owner(body.Owner), MaxNodeIncrease: body.MaxNodeIncrease, Subnets: body.Subnets, NodeRoleARN: body.NodeRoleARN,
		Labels: body.Labels, Policy: policyIn(body.Policy),
	})
	if err != nil {
		return nil, err
	}
	shown := rackOf(adoption.Rack)
	shown.Params = adoption.Rack.Values
	shown.Warnings = each(adoption.Warnings, findingOf)
	shown.Drift = each(adoption.Drift.Differences, differenceOf)
	return wire.RegisterRack201JSONResponse{Body: shown, Headers: wire.RegisterRack201ResponseHeaders{Location: "/v1/racks/" + shown.Name}}, nil
}

func (s *server) GetRack(ctx context.Context, req wire.GetRackRequestObject) (wire.GetRackResponseObject, error) {
	r, err := s.service.Rack(ctx, callerOf(ctx), req.Rack)
	if err != nil {
		return nil, err
	}
	return wire.GetRack200JSONResponse(rackOf(r)), nil
}

func (s *server) UpdateRack(ctx context.Context, req wire.UpdateRackRequestObject) (wire.UpdateRackResponseObject, error) {
	body := req.Body
	update := service.RackUpdate{
		RoleARN: body.RoleARN, ExternalID: body.ExternalID, MaxNodeIncrease: body.MaxNodeIncrease,
		Owner: (*rack.Owner)(body.Owner), Subnets: body.Subnets, NodeRoleARN: body.NodeRoleARN,
		Labels: (*map[string]string)(body.Labels), Reason: body.Reason,
	}
	if body.Policy != nil {
		update.Policy = new(policyIn(*body.Policy))
	}
	r, err := s.service.UpdateRack(ctx, callerOf(ctx), req.Rack, update)
	if err != nil {
		return nil, err
	}
	warnings, _ := s.service.PolicyWarnings(ctx, callerOf(ctx), r) // the update has been made, and must not read as refused
	shown := rackOf(r)
	shown.Warnings = each(warnings, findingOf)
	return wire.UpdateRack200JSONResponse(shown), nil
}

func (s *server) DeleteRack(ctx context.Context, req wire.DeleteRackRequestObject) (wire.DeleteRackResponseObject, error) {
	return wire.DeleteRack204Response{}, withReasonHint(s.service.DeleteRack(ctx, callerOf(ctx), req.Rack, req.Params.Reason))
}

func policyIn(p wire.Policy) rack.Policy {
	return rack.Policy{
		RequireReason: p.RequireReason, RequireApproval: p.RequireApproval, ConfirmReplacement: p.ConfirmReplacement, MaxMonthlyIncrease: p.MaxMonthlyIncrease,
	}
}

func policyOf(p rack.Policy) wire.Policy {
	return wire.Policy{
		RequireReason: p.RequireReason, RequireApproval: p.RequireApproval, ConfirmReplacement: p.ConfirmReplacement, MaxMonthlyIncrease: p.MaxMonthlyIncrease,
	}
}

func rackOf(r rack.Rack) wire.Rack {
	shown := wire.Rack{
		Name: r.Name, Region: r.Region, Cluster: r.Cluster, RoleARN: r.RoleARN, HasExternalID: r.ExternalID != "",
		ClusterARN: r.ClusterARN, Owner: wire.Owner(r.Owner), Subnets: texts(r.Subnets), NodeRoleARN: r.NodeRoleARN,
		Version: r.Version.String(), Status: wire.RackStatus(r.Status), Revision: r.Revision, MaxNodeIncrease: r.MaxNodeIncrease,
		LiveApply: textOrNull(r.LiveApply), Queued: r.Queued, RetiringGroups: texts(r.Retiring), CreatedAt: r.CreatedAt.UTC(),
		Labels: textMap(r.Labels), Policy: policyOf(r.Policy), AttentionApply: r.AttentionApply,
	}
	if check := r.LastCheck; check != nil {
		shown.LastCheck = &wire.DriftCheck{Time: check.Time.UTC(), Differences: check.Differences, Nodes: check.Nodes, Error: check.Error}
		shown.LastCheck.Ready, shown.LastCheck.Outdated = check.Ready, r.CheckOutdated
		if len(check.Problems) > 0 {
			shown.LastCheck.Problems = &check.Problems
		}
	}
	if last := r.LastApply; last != nil {
		shown.LastApply = &wire.LastApply{ID: last.ID, Status: wire.Status(last.Status), FinishedAt: last.FinishedAt.UTC()}
	}
	return shown
}
