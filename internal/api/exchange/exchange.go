// Package exchange is what every HTTP front end shares: a request's id, its one log line, the limits
// on its text and its memory, and the status of a refusal.
package exchange

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"runtime/debug"
	"slices"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/rackd/rackd/internal/service"
)

const (
	// RequestIDHeader names a request in its response and in the log.
	RequestIDHeader = "X-Request-Id"
	// ActorHeader names the user for whom a delegate token acts.
	ActorHeader = "X-Rackd-Actor"
)

var plainID = regexp.MustCompile(`^[A-Za-z0-9._:=-]{1,64}$`)

// Observer is called for each request once it has been answered. The method and the route pattern come
// from small fixed sets, so they are fit for metric labels.
type Observer func(method, route string, status int, took time.Duration)

// record gathers a request's log line. Only the request's own goroutine touches it.
type record struct {
	id     string
	writer middleware.WrapResponseWriter
	attrs  []slog.Attr
	failed bool

	service *service.Service // nil until Identify has a caller who is signed in
	caller  service.Caller
}

type recordKey struct{}

func recordOf(ctx context.Context) *record {
	if rec, ok := ctx.Value(recordKey{}).(*record); ok {
		return rec
	}
	return &record{}
}

// ID is the request's id.
func ID(ctx context.Context) string { return recordOf(ctx).id }

// Note adds to the request's log line. The value must hold no secret.
func Note(ctx context.Context, key, value string) {
	rec := recordOf(ctx)
	rec.attrs = append(rec.attrs, slog.String(key, value))
}

// Identify names the result of Authenticate in the log line. From then on the request's body and its reply
// count against the caller, and a reply that stalls is cut off once the caller's token is no longer valid.
func Identify(ctx context.Context, svc *service.Service, caller service.Caller) {
	Note(ctx, "actor", caller.Name)
	if caller.Role == "" {
		return
	}
	rec := recordOf(ctx)
	rec.service, rec.caller = svc, caller
	if conn, ok := ctx.Value(connKey{}).(*limitedConn); ok {
		conn.signedIn.Store(true)
	}
}

// Record is the outermost middleware of a chi router. It gives each request an id and one log line,
// and turns a panic into an error for refuse to answer. The line has the route's pattern and not
// the URL, in which a person may have put a secret.
func Record(logger *slog.Logger, observe Observer, refuse func(http.ResponseWriter, *http.Request, error)) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			start := time.Now()
			rec := &record{id: r.Header.Get(RequestIDHeader), writer: middleware.NewWrapResponseWriter(w, r.ProtoMajor)}
			if !plainID.MatchString(rec.id) {
				rec.id = rand.Text()
			}
			w.Header().Set(RequestIDHeader, rec.id)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			r = r.WithContext(context.WithValue(r.Context(), recordKey{}, rec))

			defer func() { rec.finish(r, logger, observe, time.Since(start)) }()
			defer func() {
				switch cause := recover(); cause {
				case nil:
				case http.ErrAbortHandler:
					panic(cause)
				default:
					refuse(rec.writer, r, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
				}
			}()
			out := &reply{ResponseWriter: rec.writer, request: r, record: rec, refuse: refuse}
			next.ServeHTTP(out, r)
			out.sendHeader()
		})
	}
}

func (rec *record) finish(r *http.Request, logger *slog.Logger, observe Observer, took time.Duration) {
	method, status := knownMethod(r.Method), cmp.Or(rec.writer.Status(), http.StatusOK)
	route := cmp.Or(chi.RouteContext(r.Context()).RoutePattern(), "unmatched")
	if observe != nil {
		observe(method, route, status, took)
	}

	level := slog.LevelInfo
	switch {
	case rec.failed:
		level = slog.LevelError
	case route == "/healthz" || route == "/readyz":
		level = slog.LevelDebug
	}
	if !logger.Enabled(r.Context(), level) {
		return
	}
	// The record is built directly, since the logger would walk the stack for a source line that is never printed.
	line := slog.NewRecord(time.Now(), level, "request", 0)
	line.AddAttrs(
		slog.String("request_id", rec.id), slog.String("method", method), slog.String("route", route),
		slog.Int("status", status), slog.Int("bytes", rec.writer.BytesWritten()), slog.Duration("took", took),
		slog.String("remote", r.RemoteAddr),
	)
	line.AddAttrs(rec.attrs...)
	// Only a request that succeeded is known to hold real names.
	if status < http.StatusBadRequest {
		if name := chi.URLParam(r, "rack"); name != "" {
			line.AddAttrs(slog.String("rack", name))
		}
	}
	_ = logger.Handler().Handle(r.Context(), line) // as the logger does: there is nowhere to report it
}

// Methods are the HTTP methods that some route takes.
var Methods = []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

func knownMethod(method string) string {
	if slices.Contains(Methods, method) {
		return method
	}
	return "OTHER"
}
