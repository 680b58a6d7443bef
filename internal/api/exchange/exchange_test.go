package exchange_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
)

type outcome struct {
	*httptest.ResponseRecorder
	line     map[string]any
	observed string
}

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal, status := exchange.Refusal(w, r, err)
	http.Error(w, refusal.Detail, status)
}

func serve(t *testing.T, req *http.Request, handle func() error) outcome {
	var log bytes.Buffer
	got := outcome{ResponseRecorder: httptest.NewRecorder()}
	observe := func(method, route string, status int, _ time.Duration) {
		got.observed = fmt.Sprint(method, " ", route, " ", status)
	}
	router := chi.NewRouter()
	router.Use(exchange.Record(slog.New(slog.NewJSONHandler(&log, nil)), observe, refuse))
	router.Get("/racks/{rack}", func(w http.ResponseWriter, r *http.Request) {
		if err := handle(); err != nil {
			refuse(w, r, err)
		}
	})
	router.ServeHTTP(got, req)
	require.NoError(t, json.Unmarshal(log.Bytes(), &got.line), "the log is one line")
	return got
}

func get() *http.Request { return httptest.NewRequest(http.MethodGet, "/racks/prod?token=secret", nil) }

func TestARequestIsLoggedByItsRoute(t *testing.T) {
	t.Parallel()
	got := serve(t, get(), func() error { return nil })
	require.Equal(t, "GET /racks/{rack} 200", got.observed)
	require.Subset(t, got.line, map[string]any{
		"level": "INFO", "route": "/racks/{rack}", "rack": "prod", "request_id": got.Header().Get(exchange.RequestIDHeader),
	})
	require.NotContains(t, fmt.Sprint(got.line), "secret")
}

func TestStrayRequestsMakeNoNewLabels(t *testing.T) {
	t.Parallel()
	require.Equal(t, "GET unmatched 404", serve(t, httptest.NewRequest(http.MethodGet, "/stray", nil), nil).observed)
	require.Equal(t, "OTHER unmatched 405", serve(t, httptest.NewRequest("BREW", "/stray", nil), nil).observed)
}

func TestOnlyAPlainRequestIDIsKept(t *testing.T) {
	t.Parallel()
	for id, kept := range map[string]bool{"trace-7": true, "two words": false, "": false} {
		req := get()
		req.Header.Set(exchange.RequestIDHeader, id)
		answered := serve(t, req, func() error { return nil }).Header().Get(exchange.RequestIDHeader)
		require.NotEmpty(t, answered)
		require.Equal(t, kept, answered == id, id)
	}
}

func TestUnknownErrorsAndPanicsAreLoggedAndNotShown(t *testing.T) {
	t.Parallel()
	for _, handle := range []func() error{
		func() error { return errors.New("table is on fire") },
		func() error { panic("table is on fire") },
	} {
		got := serve(t, get(), handle)
		require.Equal(t, "GET /racks/{rack} 500", got.observed)
		require.NotContains(t, got.Body.String(), "fire")
		require.Contains(t, got.Body.String(), got.line["request_id"])
		require.Contains(t, got.line["error"], "table is on fire")
		require.Equal(t, "ERROR", got.line["level"])
	}
}

func TestAClientThatLeavesIsNoFailure(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	got := serve(t, get().WithContext(ctx), ctx.Err)
	require.Equal(t, "GET /racks/{rack} 499", got.observed)
	require.Equal(t, "INFO", got.line["level"])
}

func TestRetryAfterRoundsUp(t *testing.T) {
	t.Parallel()
	got := serve(t, get(), func() error { return &rack.Error{Code: rack.CodeRateLimited, RetryAfter: 1100 * time.Millisecond} })
	require.Equal(t, http.StatusTooManyRequests, got.Code)
	require.Equal(t, "2", got.Header().Get("Retry-After"))
}
