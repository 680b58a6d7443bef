package client_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
)

// script is a client of a server that answers its nth request with the nth handler.
func script(t *testing.T, answers ...http.HandlerFunc) *client.ClientWithResponses {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answers[min(int(requests.Add(1)), len(answers))-1](w, r)
	}))
	t.Cleanup(server.Close)
	c, err := client.New(server.URL, "secret")
	require.NoError(t, err)
	return c
}

func answer(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestNewNeedsAURL(t *testing.T) {
	t.Parallel()
	for _, server := range []string{"", "localhost:8080", "ftp://host", "http://"} {
		_, err := client.New(server, "secret")
		require.ErrorContains(t, err, "is not a URL", server)
	}
}

func TestCallsSendTheTokenAndOnlyWhatWasGiven(t *testing.T) {
	t.Parallel()
	c := script(t, func(w http.ResponseWriter, r *http.Request) {
		answer(200, "application/json", fmt.Sprintf(`{"next_cursor":%q}`, r.Header.Get("Authorization")+" "+r.URL.RawQuery))(w, r)
	})
	resp, err := c.ListHistoryWithResponse(t.Context(), &client.ListHistoryParams{Rack: new("prod")})
	require.NoError(t, err)
	require.Equal(t, "Bearer secret rack=prod", resp.JSON200.NextCursor)
}

func TestRefusalsAreErrors(t *testing.T) {
	t.Parallel()
	c := script(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "7")
		answer(429, "application/problem+json", `{"code":"queue_full","detail":"the queue is full"}`)(w, r)
	})
	_, err := c.GetRackWithResponse(t.Context(), "prod")
	var refusal *client.Error
	require.ErrorAs(t, err, &refusal)
	require.EqualError(t, err, "the queue is full")
	require.Equal(t, client.CodeQueueFull, refusal.Code)
	require.Equal(t, 7*time.Second, refusal.RetryAfter)
	require.True(t, refusal.Temporary())
}

func TestAnswersOfOtherServersAreErrors(t *testing.T) {
	t.Parallel()
	for name, other := range map[string]http.HandlerFunc{
		"proxy error":  answer(502, "text/plain", "bad gateway"),
		"sign-in page": answer(200, "text/html; charset=utf-8", "<html>"),
		"plain text":   answer(200, "text/plain", "ok"),
		"redirect":     http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP,
	} {
		c := script(t, other, answer(200, "application/json", "{}"))
		_, err := c.SetParamsWithResponse(t.Context(), "prod", nil, client.SetParamsRequest{})
		require.ErrorContains(t, err, "is not rackd's", name)
	}
}

func TestFollowResumesAfterTheLastWholeEvent(t *testing.T) {
	t.Parallel()
	const stream = "text/event-stream"
	c := script(t,
		answer(200, stream, ": waiting\n\nid: 1\ndata: {\"seq\":1,\"message\":\"a: b\"}\n\nid: 2\ndata: {\"seq\":2}\n"),
		answer(503, "text/plain", "restarting"),
		func(w http.ResponseWriter, r *http.Request) {
			answer(200, stream, fmt.Sprintf("id: 2\r\ndata: {\"seq\":2,\"message\":\"after %s\"}\r\n\r\n", r.Header.Get("Last-Event-ID"))+
				"event: later\ndata: {}\n\nevent: end\ndata: {\"status\":\"succeeded\"}\n\n")(w, r)
		},
	)
	var messages []string
	retries := 0
	apply, err := c.Follow(t.Context(), "id", client.FollowOptions{
		OnEvent: func(e client.Event) { messages = append(messages, e.Message) },
		OnRetry: func(error) { retries++ },
	})
	require.NoError(t, err)
	require.Equal(t, client.StatusSucceeded, apply.Status)
	require.Equal(t, []string{"a: b", "after 1"}, messages)
	require.Equal(t, 2, retries)
}

func TestFollowStops(t *testing.T) {
	t.Parallel()
	c := script(t, answer(401, "application/problem+json", `{"code":"unauthorized","detail":"revoked"}`))
	_, err := c.Follow(t.Context(), "id", client.FollowOptions{})
	require.EqualError(t, err, "revoked")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c = script(t, answer(503, "text/plain", "down"))
	_, err = c.Follow(ctx, "id", client.FollowOptions{OnRetry: func(error) { cancel() }})
	require.ErrorIs(t, err, context.Canceled)
}
