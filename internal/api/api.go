// Package api serves rackd over HTTP: the routes of openapi.yaml, and the convox CLI's under /convox.
//
// It only translates. Validation, authorisation and history belong to the service, which every
// front end shares.
package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/rackd/rackd"
	"github.com/rackd/rackd/internal/api/convox"
	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

const readyTimeout = 2 * time.Second

// Config is what the handler is made of. Only Service is required.
type Config struct {
	Service   *service.Service
	Logger    *slog.Logger
	ConvoxOrg string // the ORG of ORG/NAME in the convox CLI; empty: "default"
	// OnRequest is the hook for request metrics.
	OnRequest exchange.Observer
	// Closing ends when the server begins to shut down. Streams and waits then end, since
	// http.Server.Shutdown would wait for them, and /readyz fails.
	Closing context.Context
}

type server struct {
	service *service.Service
	closing context.Context
}

// New makes the handler of every route.
func New(config Config) http.Handler {
	s := &server{service: config.Service, closing: cmp.Or(config.Closing, context.Background())}

	router := chi.NewRouter()
	router.Use(exchange.Record(cmp.Or(config.Logger, slog.Default()), config.OnRequest, Refuse), middleware.GetHead)
	router.NotFound(refuseRoute)
	router.MethodNotAllowed(refuseMethod)
	router.Mount("/convox", convox.New(config.Service, cmp.Or(config.ConvoxOrg, "default")))

	strict := wire.NewStrictHandlerWithOptions(s, []wire.StrictMiddlewareFunc{s.knownQuery}, wire.StrictHTTPServerOptions{
		RequestErrorHandlerFunc:  s.refuseEarly,
		ResponseErrorHandlerFunc: Refuse,
	})
	wire.HandlerWithOptions(strict, wire.ChiServerOptions{
		BaseRouter:       router.With(s.requireCaller),
		ErrorHandlerFunc: func(w http.ResponseWriter, r *http.Request, err error) { s.refuseEarly(w, r, badParameter(r, err)) },
	})
	return router
}

func (s *server) GetHealth(context.Context, wire.GetHealthRequestObject) (wire.GetHealthResponseObject, error) {
	return wire.GetHealth200JSONResponse{Status: "ok"}, nil
}

func (s *server) GetReadiness(ctx context.Context, _ wire.GetReadinessRequestObject) (wire.GetReadinessResponseObject, error) {
	if s.closing.Err() != nil {
		return nil, errClosing()
	}
	bounded, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if err := s.service.Ready(bounded); err != nil {
		exchange.Note(ctx, "cause", err.Error())
		if refusal, ok := errors.AsType[*rack.Error](err); ok {
			return nil, refusal
		}
		return nil, rack.Errorf(rack.CodeUnavailable, "the database does not answer")
	}
	return wire.GetReadiness200JSONResponse{Status: "ok"}, nil
}

func (s *server) GetSpec(context.Context, wire.GetSpecRequestObject) (wire.GetSpecResponseObject, error) {
	return wire.GetSpec200ApplicationYamlResponse{Body: bytes.NewReader(rackd.OpenAPI), ContentLength: int64(len(rackd.OpenAPI))}, nil
}

func errClosing() error {
	return rack.Errorf(rack.CodeUnavailable, "the server is shutting down: try again shortly")
}
