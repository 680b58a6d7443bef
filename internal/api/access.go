package api

import (
	"cmp"
	"context"

	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func (s *server) GetIdentity(ctx context.Context, _ wire.GetIdentityRequestObject) (wire.GetIdentityResponseObject, error) {
	c := callerOf(ctx)
	return wire.GetIdentity200JSONResponse{
		Name: c.Name, Role: wire.Role(c.Role), Racks: texts(c.Racks), Delegate: c.Delegate, OnBehalfOf: c.OnBehalfOf,
		Kind: string(c.Kind), Person: string(c.Person),
	}, nil
}

func (s *server) CreateToken(ctx context.Context, req wire.CreateTokenRequestObject) (wire.CreateTokenResponseObject, error) {
	caller, body := callerOf(ctx), req.Body
	expiry, err := service.ParseUntil("expires_at", body.ExpiresAt)
	if err != nil {
		invalid := rack.Invalid(rack.Problem{Param: "expires_at", Message: err.Error()})
		return nil, s.audited(ctx, cmp.Or[error](caller.Require(rack.Admin), invalid))
	}
	spec := service.TokenSpec{Name: body.Name, Role: rack.Role(body.Role), Racks: body.Racks, Delegate: body.Delegate, ExpiresAt: expiry}
	token, secret, err := s.service.CreateToken(ctx, caller, spec)
	if err != nil {
		return nil, err
	}
	shown := tokenOf(token)
	shown.Token = secret
	return wire.CreateToken201JSONResponse(shown), nil
}

func (s *server) ListTokens(ctx context.Context, req wire.ListTokensRequestObject) (wire.ListTokensResponseObject, error) {
	paging, err := pagingOf(req.Params.Limit, req.Params.Cursor)
	if err != nil {
		return nil, err
	}
	page, err := s.service.Tokens(ctx, callerOf(ctx), paging)
	if err != nil {
		return nil, err
	}
	return wire.ListTokens200JSONResponse{Items: each(page.Items, tokenOf), NextCursor: page.NextCursor}, nil
}

func (s *server) RevokeToken(ctx context.Context, req wire.RevokeTokenRequestObject) (wire.RevokeTokenResponseObject, error) {
	_, err := s.service.RevokeToken(ctx, callerOf(ctx), req.Name)
	return wire.RevokeToken204Response{}, err
}

func (s *server) RevokeTokenAndList(ctx context.Context, req wire.RevokeTokenAndListRequestObject) (wire.RevokeTokenAndListResponseObject, error) {
	revoked, err := s.service.RevokeAndList(ctx, callerOf(ctx), req.Name, req.Body.Reason, req.Body.Cancel)
	work := func(w service.UnfinishedWork) wire.UnfinishedWork {
		return wire.UnfinishedWork{
			ApplyID: w.ApplyID, ProposalID: w.ProposalID, RolloutID: w.RolloutID,
			Rack: w.Rack, Kind: wire.ApplyKind(w.Kind), Status: w.Status, Cancelled: w.Cancelled, Refusal: w.Refusal,
		}
	}
	return wire.RevokeTokenAndList200JSONResponse{Token: tokenOf(revoked.Token), Unfinished: each(revoked.Work, work), More: revoked.More}, err
}

func (s *server) RotateToken(ctx context.Context, req wire.RotateTokenRequestObject) (wire.RotateTokenResponseObject, error) {
	token, secret, err := s.service.RotateToken(ctx, callerOf(ctx), req.Name, req.Body.Grace, req.Body.Reason)
	shown := tokenOf(token)
	shown.Token = secret
	return wire.RotateToken200JSONResponse(shown), err
}

func tokenOf(t rack.Token) wire.Token {
	return wire.Token{
		ID: t.ID, Name: t.Name, Role: wire.Role(t.Role), Racks: texts(t.Racks), Delegate: t.Delegate,
		CreatedBy: t.CreatedBy, CreatedAt: t.CreatedAt.UTC(), ExpiresAt: timeOrNull(t.ExpiresAt), RevokedAt: timeOrNull(t.RevokedAt),
		LastUsedAt: timeOrNull(t.LastUsedAt), Person: string(t.Person),
	}
}
