package api

import (
	"cmp"
	"context"
	"strings"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func (s *server) GetParams(ctx context.Context, req wire.GetParamsRequestObject) (wire.GetParamsResponseObject, error) {
	view := wire.View(strings.ToLower(strings.TrimSpace(string(req.Params.View))))
	if view != "" && !view.Valid() {
		return nil, rack.Errorf(rack.CodeBadRequest, "view must be stored or effective, not %.40q", req.Params.View)
	}
	at, err := service.ParseUntil("at", req.Params.At)
	if err != nil {
		return nil, err
	}
	query := service.ParamsQuery{Group: req.Params.Group, Effective: view == wire.ViewEffective, At: at, Revision: req.Params.Revision}
	p, err := s.service.Params(ctx, callerOf(ctx), req.Rack, query)
	if err != nil {
		return nil, err
	}
	return wire.GetParams200JSONResponse{
		Body:    wire.RackParams{Revision: p.Revision, Version: p.Version.String(), Params: textMap(p.Values), Unmanaged: p.Unmanaged},
		Headers: wire.GetParams200ResponseHeaders{ETag: textOrNull(p.ETag)},
	}, nil
}

func (s *server) SetParams(ctx context.Context, req wire.SetParamsRequestObject) (wire.SetParamsResponseObject, error) {
	body := req.Body
	typed, err := typedText(body.Params)
	if err != nil {
		return nil, s.unreadable(ctx, req.Rack, rack.Operator, err)
	}
	reply, err := s.change(ctx, req.Rack, req.Body.RiskDigest, req.Body.OverrideFreeze, service.Change{
		Request: rack.Request{Kind: rack.KindSet, Params: typed, Unset: body.Unset, Trim: body.Trim, Confirm: body.Confirm, OverwriteDrift: body.OverwriteDrift},
		Reason:  body.Reason, IfMatch: req.Params.IfMatch, IdempotencyKey: req.Params.IdempotencyKey,
	})
	return wire.SetParams202JSONResponse{AcceptedJSONResponse: reply}, err
}

func (s *server) SetVersion(ctx context.Context, req wire.SetVersionRequestObject) (wire.SetVersionResponseObject, error) {
	body := req.Body
	version, err := rack.ParseVersion(body.Version)
	if err != nil {
		return nil, s.unreadable(ctx, req.Rack, rack.Operator, err)
	}
	reply, err := s.change(ctx, req.Rack, req.Body.RiskDigest, req.Body.OverrideFreeze, service.Change{
		Request: rack.Request{Kind: rack.KindVersion, Version: version, Confirm: body.Confirm, OverwriteDrift: body.OverwriteDrift},
		Reason:  body.Reason, IfMatch: req.Params.IfMatch, IdempotencyKey: req.Params.IdempotencyKey,
	})
	return wire.SetVersion202JSONResponse{AcceptedJSONResponse: reply}, err
}

func (s *server) RevertRack(ctx context.Context, req wire.RevertRackRequestObject) (wire.RevertRackResponseObject, error) {
	body := req.Body
	reply, err := s.change(ctx, req.Rack, req.Body.RiskDigest, req.Body.OverrideFreeze, service.Change{
		Request: rack.Request{Kind: rack.KindRevert, Revision: body.Revision, Trim: body.Trim, Confirm: body.Confirm, OverwriteDrift: body.OverwriteDrift},
		Reason:  body.Reason, IfMatch: req.Params.IfMatch, IdempotencyKey: req.Params.IdempotencyKey,
	})
	return wire.RevertRack202JSONResponse{AcceptedJSONResponse: reply}, err
}

func (s *server) ReconcileRack(ctx context.Context, req wire.ReconcileRackRequestObject) (wire.ReconcileRackResponseObject, error) {
	reply, err := s.change(ctx, req.Rack, req.Body.RiskDigest, req.Body.OverrideFreeze, service.Change{
		Request: rack.Request{Kind: rack.KindReconcile, Confirm: req.Body.Confirm},
		Reason:  req.Body.Reason, IfMatch: req.Params.IfMatch, IdempotencyKey: req.Params.IdempotencyKey,
	})
	return wire.ReconcileRack202JSONResponse{AcceptedJSONResponse: reply}, err
}

func (s *server) ImportRack(ctx context.Context, req wire.ImportRackRequestObject) (wire.ImportRackResponseObject, error) {
	reply, err := s.change(ctx, req.Rack, req.Body.RiskDigest, req.Body.OverrideFreeze, service.Change{
		Request: rack.Request{Kind: rack.KindImport, Confirm: req.Body.Confirm},
		Reason:  req.Body.Reason, IfMatch: req.Params.IfMatch, IdempotencyKey: req.Params.IdempotencyKey,
	})
	return wire.ImportRack202JSONResponse{AcceptedJSONResponse: reply}, err
}

func (s *server) ExportRack(ctx context.Context, req wire.ExportRackRequestObject) (wire.ExportRackResponseObject, error) {
	command, cannotHold, err := s.service.Export(ctx, callerOf(ctx), req.Rack, req.Params.Format)
	return wire.ExportRack200JSONResponse{Command: command, Warnings: each(cannotHold, findingOf)}, err
}

func (s *server) TrimRack(ctx context.Context, req wire.TrimRackRequestObject) (wire.TrimRackResponseObject, error) {
	body := req.Body
	reply, err := s.change(ctx, req.Rack, body.RiskDigest, body.OverrideFreeze, service.Change{
		Request: rack.Request{Kind: rack.KindTrim, Groups: body.Groups, Confirm: body.Confirm},
		Reason:  body.Reason, IfMatch: req.Params.IfMatch, IdempotencyKey: req.Params.IdempotencyKey,
	})
	return wire.TrimRack202JSONResponse{AcceptedJSONResponse: reply}, err
}

func (s *server) RollRack(ctx context.Context, req wire.RollRackRequestObject) (wire.RollRackResponseObject, error) {
	body := req.Body
	roll := rack.Roll{Release: body.Release, KubernetesVersion: body.KubernetesVersion, Force: body.Force}
	reply, err := s.change(ctx, req.Rack, body.RiskDigest, body.OverrideFreeze, service.Change{
		Request: rack.Request{Kind: rack.KindRoll, Groups: body.Groups, Roll: roll, Confirm: body.Confirm},
		Reason:  body.Reason, IfMatch: req.Params.IfMatch, IdempotencyKey: req.Params.IdempotencyKey,
	})
	return wire.RollRack202JSONResponse{AcceptedJSONResponse: reply}, err
}

func (s *server) change(ctx context.Context, name string, digest *wire.RiskDigest, overrideFreeze bool, change service.Change) (_ wire.AcceptedJSONResponse, err error) {
	change.OverrideFreeze = overrideFreeze
	if change.RiskDigest, err = sentDigest(digest); err != nil {
		return wire.AcceptedJSONResponse{}, s.unreadable(ctx, name, rack.Operator, err)
	}
	a, err := s.service.Change(ctx, callerOf(ctx), name, change)
	if err != nil {
		return wire.AcceptedJSONResponse{}, err
	}
	return accepted(ctx, a), nil
}

// sentDigest refuses an empty digest. Taken as none, a script's unset variable would leave a bare
// confirm, which covers every risk.
func sentDigest(sent *wire.RiskDigest) (rack.RiskDigest, error) {
	switch {
	case sent == nil:
		return "", nil
	case *sent == "":
		return "", rack.Invalid(rack.Problem{Param: "risk_digest", Message: "risk_digest is empty: send that of a plan or of a 409, or leave the field out"})
	}
	return rack.RiskDigest(*sent), nil
}

func accepted(ctx context.Context, a rack.Apply) wire.AcceptedJSONResponse {
	exchange.Note(ctx, "apply_id", a.ID)
	return wire.AcceptedJSONResponse{Body: applyOf(a), Headers: wire.AcceptedResponseHeaders{Location: "/v1/applies/" + a.ID}}
}

// unreadable refuses values that cannot be passed to the service. As in the service, an unknown rack and a
// missing role come first.
func (s *server) unreadable(ctx context.Context, name string, role rack.Role, err error) error {
	_, unknown := s.service.Rack(ctx, callerOf(ctx), name)
	return s.audited(ctx, cmp.Or(unknown, callerOf(ctx).Require(role), err))
}
