package api

import (
	"context"

	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func (s *server) ListFleetEvents(ctx context.Context, req wire.ListFleetEventsRequestObject) (wire.ListFleetEventsResponseObject, error) {
	paging, err := pagingOf(req.Params.Limit, req.Params.Cursor)
	if err != nil {
		return nil, err
	}
	page, last, err := s.service.FleetEvents(ctx, callerOf(ctx), req.Params.After, paging)
	return wire.ListFleetEvents200JSONResponse{Items: each(page.Items, fleetEventOf), NextCursor: page.NextCursor, LastSeq: last}, err
}

func (s *server) ListWebhooks(ctx context.Context, _ wire.ListWebhooksRequestObject) (wire.ListWebhooksResponseObject, error) {
	all, err := s.service.Webhooks(ctx, callerOf(ctx))
	return wire.ListWebhooks200JSONResponse{Items: each(all, webhookOf)}, err
}

func (s *server) CreateWebhook(ctx context.Context, req wire.CreateWebhookRequestObject) (wire.CreateWebhookResponseObject, error) {
	body := req.Body
	w, err := s.service.CreateWebhook(ctx, callerOf(ctx), service.WebhookSpec{
		Name: body.Name, URL: body.URL, Format: rack.WebhookFormat(body.Format), Types: body.Types, Selector: body.Selector,
		Reason: body.Reason, ConsoleURL: body.ConsoleURL, Origin: callOf(ctx).origin,
	}, req.Params.IdempotencyKey)
	return wire.CreateWebhook201JSONResponse(webhookOf(w)), err
}

func (s *server) DeleteWebhook(ctx context.Context, req wire.DeleteWebhookRequestObject) (wire.DeleteWebhookResponseObject, error) {
	return wire.DeleteWebhook204Response{}, s.service.DeleteWebhook(ctx, callerOf(ctx), req.Name, req.Params.Reason)
}

func (s *server) TestWebhook(ctx context.Context, req wire.TestWebhookRequestObject) (wire.TestWebhookResponseObject, error) {
	d, err := s.service.TestWebhook(ctx, callerOf(ctx), req.Name, req.Body.Reason)
	return wire.TestWebhook202JSONResponse(deliveryOf(d)), err
}

func (s *server) Redeliver(ctx context.Context, req wire.RedeliverRequestObject) (wire.RedeliverResponseObject, error) {
	d, err := s.service.Redeliver(ctx, callerOf(ctx), req.Name, req.Delivery, req.Body.Reason)
	return wire.Redeliver202JSONResponse(deliveryOf(d)), err
}

func (s *server) ListDeliveries(ctx context.Context, req wire.ListDeliveriesRequestObject) (wire.ListDeliveriesResponseObject, error) {
	paging, err := pagingOf(req.Params.Limit, req.Params.Cursor)
	if err != nil {
		return nil, err
	}
	page, err := s.service.Deliveries(ctx, callerOf(ctx), req.Name, paging)
	return wire.ListDeliveries200JSONResponse{Items: each(page.Items, deliveryOf), NextCursor: page.NextCursor}, err
}

func fleetEventOf(e rack.FleetEvent) wire.FleetEvent {
	d := e.Data
	return wire.FleetEvent{ID: e.ID, Seq: e.Seq, Type: string(e.Type), Time: e.Time.UTC(), Rack: e.Rack, Data: wire.EventData{
		Message: d.Message, ApplyID: d.ApplyID, ProposalID: d.ProposalID, RolloutID: d.RolloutID, Actor: d.Actor, Reason: d.Reason, ErrorCode: d.ErrorCode,
	}}
}

func webhookOf(w rack.Webhook) wire.Webhook {
	return wire.Webhook{
		Name: w.Name, Format: wire.WebhookFormat(w.Format), Types: texts(w.Types), Selector: w.Selector, ConsoleURL: w.ConsoleURL,
		Disabled: w.Disabled, CreatedBy: w.CreatedBy, CreatedAt: w.CreatedAt.UTC(), Secret: w.Secret,
	}
}

func deliveryOf(d rack.Delivery) wire.Delivery {
	return wire.Delivery{
		ID: d.ID, Event: fleetEventOf(d.Event), Status: wire.DeliveryStatus(d.Status), Attempts: d.Attempts, ResponseStatus: d.Response, Error: d.Error,
		CreatedAt: d.CreatedAt.UTC(), AttemptedAt: timeOrNull(d.AttemptedAt), NextAttemptAt: timeOrNull(d.NextAt),
	}
}
