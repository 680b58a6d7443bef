package api

import (
	"context"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/wire"
)

func (s *server) ExchangeToken(ctx context.Context, req wire.ExchangeTokenRequestObject) (wire.ExchangeTokenResponseObject, error) {
	session, err := s.service.Exchange(ctx, req.Body.Token)
	who := session.Principal
	exchange.Note(ctx, "actor", who.Name)
	return wire.ExchangeToken201JSONResponse{
		Token: session.Secret, ExpiresAt: session.ExpiresAt.UTC(), Name: who.Name, Role: wire.Role(who.Role), Racks: texts(who.Racks),
	}, err
}

func (s *server) BeginLogin(ctx context.Context, _ wire.BeginLoginRequestObject) (wire.BeginLoginResponseObject, error) {
	login, err := s.service.BeginLogin(ctx)
	return wire.BeginLogin201JSONResponse{Code: login.Code, Token: login.Secret, ExpiresAt: login.ExpiresAt.UTC()}, err
}

func (s *server) EndSession(ctx context.Context, _ wire.EndSessionRequestObject) (wire.EndSessionResponseObject, error) {
	return wire.EndSession204Response{}, s.service.EndSession(ctx, bearer(callOf(ctx).header))
}

func (s *server) EndSessions(ctx context.Context, req wire.EndSessionsRequestObject) (wire.EndSessionsResponseObject, error) {
	ended, err := s.service.EndSessionsOf(ctx, callerOf(ctx), req.Body.Name, req.Body.Reason)
	return wire.EndSessions200JSONResponse{Ended: ended}, err
}
