package app

import (
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/rackd/rackd/internal/api"
	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
)

const metricsPath = "/metrics"

// mainRoutes joins the API, the console and, behind a token, the metrics. Of the API, a worker serves only the probes.
func (a *App) mainRoutes(role Role, front, console http.Handler, m *metrics) http.Handler {
	own := chi.NewRouter()
	own.Use(exchange.Record(a.log, m.request, api.Refuse))
	own.With(a.requireToken).Handle(metricsPath, m.handler)
	own.NotFound(func(w http.ResponseWriter, r *http.Request) {
		api.Refuse(w, r, rack.Errorf(rack.CodeNotFound, "this replica has the worker role, and serves only /healthz, /readyz and /metrics"))
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == metricsPath || (role == RoleWorker && !isProbe(r)):
			own.ServeHTTP(w, r)
		case isAPI(r):
			front.ServeHTTP(w, r)
		default:
			console.ServeHTTP(w, r)
		}
	})
}

// metricsRoutes are those of the separate listener, which needs no token and so offers nothing else.
func metricsRoutes(front http.Handler, m *metrics) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == metricsPath:
			m.handler.ServeHTTP(w, r)
		case isProbe(r):
			front.ServeHTTP(w, r)
		default:
			http.NotFound(w, r)
		}
	})
}

// isAPI claims whole prefixes, so that a mistyped route gets its client's kind of error and not a page.
func isAPI(r *http.Request) bool {
	first, _, _ := strings.Cut(strings.TrimLeft(r.URL.Path, "/"), "/")
	return first == "v1" || first == "convox" || first == "openapi.yaml" || isProbe(r)
}

func isProbe(r *http.Request) bool { return r.URL.Path == "/healthz" || r.URL.Path == "/readyz" }

// requireToken accepts any valid token: the metrics name no rack and no person.
func (a *App) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			secret = ""
		}
		if _, err := a.Service.Authenticate(r.Context(), secret, ""); err != nil {
			api.Refuse(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}
