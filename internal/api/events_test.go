package api_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/api"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/store"
)

const streamHeader = "Accept: text/event-stream"

func TestAStreamGivesEveryEventOnceAndResumes(t *testing.T) {
	env, r := withRack(t)
	apply := r.Set(perZone + "=2")
	var streamed []client.Event
	ended, err := env.Client.Follow(t.Context(), apply.ID, client.FollowOptions{OnEvent: func(e client.Event) { streamed = append(streamed, e) }})
	require.NoError(t, err)
	require.Equal(t, client.StatusSucceeded, ended.Status)
	require.Greater(t, len(streamed), 3)
	require.Equal(t, env.Events(apply), streamed)

	path := "/v1/applies/" + apply.ID + "/events"
	require.Equal(t, streamed, pages[client.Event](t, env.Session, path+"?limit=2", func() {}))

	resumed := env.Get(path, streamHeader, "Last-Event-ID: 2").Body
	require.True(t, strings.HasPrefix(resumed, "id: 3\ndata: {"), resumed)
	require.Equal(t, len(streamed)-2+1, strings.Count(resumed, "data: "))
	require.Regexp(t, `\n\nevent: end\ndata: \{.*"status":"succeeded".*\}\n\n$`, resumed)

	atEnd := env.Get(path, streamHeader, fmt.Sprint("Last-Event-ID: ", len(streamed))).Body
	require.Equal(t, 1, strings.Count(atEnd, "data: "))
	refused(t, env.Get("/v1/applies/nonsense/events", streamHeader), http.StatusNotFound, client.CodeNotFound, "no apply")
}

func TestShutdownEndsStreamsAndFollowGoesOn(t *testing.T) {
	env, r := withRack(t, noWorker())
	first := env.Servers()[0]
	r.Set(timeout + "=1h")
	apply := r.Set(timeout + "=3h")

	rest := openStream(t, first.Session, apply)
	events, followed := make(chan client.Event, 10), make(chan client.Apply, 1)
	go func() {
		ended, _ := env.Client.Follow(t.Context(), apply.ID, client.FollowOptions{OnEvent: func(e client.Event) { events <- e }})
		close(events)
		followed <- ended
	}()
	streamed := []client.Event{<-events}

	env.Start()
	first.Stop()
	require.NotContains(t, rest(), "event: end")
	require.NotContains(t, first.Log.String(), "cutting off")

	env.Cancel(apply)
	for event := range events {
		streamed = append(streamed, event)
	}
	require.Equal(t, client.StatusCancelled, (<-followed).Status)
	require.Equal(t, env.Events(apply), streamed)
}

// replica serves the installation's API with settings that the program does not offer.
func replica(t *testing.T, env *racktest.Env, closing context.Context, writeTimeout time.Duration) *racktest.Session {
	db, err := store.Open(t.Context(), env.DatabaseURL)
	require.NoError(t, err)
	t.Cleanup(db.Close)
	config := api.Config{Service: service.New(service.Config{Store: db}), Logger: slog.New(slog.DiscardHandler), Closing: closing}
	server := httptest.NewUnstartedServer(api.New(config))
	server.Config.WriteTimeout = writeTimeout
	server.Start()
	t.Cleanup(server.Close)
	return racktest.NewSession(t, func() string { return server.URL }, env.Token)
}

func TestAClosingServerIsNotReadyAndDoesNotWait(t *testing.T) {
	env, r := withRack(t, noWorker())
	apply := r.Set(timeout + "=1h")
	closed, cancel := context.WithCancel(t.Context())
	cancel()
	closing := replica(t, env, closed, 0)

	refused(t, closing.Get("/readyz"), http.StatusServiceUnavailable, client.CodeUnavailable, "shutting down")
	start := time.Now()
	require.Equal(t, client.StatusRunning, read[client.Apply](t, closing, "/v1/applies/"+apply.ID+"?wait=60s").Status)
	require.Less(t, time.Since(start), service.MaxWait)
}

func TestStreamsAndWaitsOutlastTheWriteTimeout(t *testing.T) {
	env, r := withRack(t, noWorker())
	r.Set(timeout + "=1h")
	apply := r.Set(timeout + "=3h")
	hasty := replica(t, env, t.Context(), time.Nanosecond)

	rest := openStream(t, hasty, apply)
	require.Equal(t, client.StatusQueued, read[client.Apply](t, hasty, "/v1/applies/"+apply.ID+"?wait=50ms").Status)
	env.Cancel(apply)
	require.Contains(t, rest(), "event: end")
}

func TestAnIdleStreamOpensWithAHeartbeat(t *testing.T) {
	env, r := withRack(t, noWorker())
	apply := r.Set(timeout + "=1h")
	resp, err := env.Client.ListEvents(t.Context(), apply.ID, &client.ListEventsParams{LastEventID: new(int64(100))}, client.Accept("text/event-stream"))
	require.NoError(t, err)
	defer resp.Body.Close()
	first, err := io.ReadAll(io.LimitReader(resp.Body, 1))
	require.NoError(t, err)
	require.Equal(t, ":", string(first))
}
