package api_test

import (
	"bufio"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const (
	perZone = "karpenter_system_node_min_count_per_az"
	timeout = "terraform_update_timeout" // a change of it needs nothing of the cloud
)

// withRack is an installation with "my-rack", on which Karpenter is on.
func withRack(t *testing.T, options ...racktest.Option) (*racktest.Env, *racktest.Rack) {
	t.Parallel()
	env := racktest.New(t, options...)
	return env, env.AddRack(sandbox.Spec{Karpenter: true})
}

// noWorker keeps a rack's first apply running, and the later ones queued.
func noWorker() racktest.Option { return racktest.WithSettings(racktest.APIOnly) }

func setBody(param, value string) string { return `{"params": {"` + param + `": "` + value + `"}}` }

// refused requires a problem document with that status and code, whose detail has the text.
func refused(t *testing.T, resp racktest.Response, status int, code client.Code, text string) client.Problem {
	t.Helper()
	problem := racktest.Decode[client.Problem](resp, status)
	require.Equal(t, "application/problem+json", resp.Header.Get("Content-Type"))
	require.Equal(t, code, problem.Code, problem.Detail)
	require.Equal(t, status, problem.Status)
	require.Equal(t, resp.Header.Get("X-Request-Id"), problem.RequestID)
	require.Contains(t, problem.Detail, text)
	return problem
}

func read[T any](t *testing.T, s *racktest.Session, path string) T {
	t.Helper()
	return racktest.Decode[T](s.Get(path), http.StatusOK)
}

type page[T any] struct {
	Items      []T    `json:"items"`
	NextCursor string `json:"next_cursor"`
}

// pages reads a whole list by its cursors, calling between after each page. The path has a query.
func pages[T any](t *testing.T, s *racktest.Session, path string, between func()) []T {
	t.Helper()
	var items []T
	for cursor := ""; ; between() {
		got := read[page[T]](t, s, path+"&cursor="+url.QueryEscape(cursor))
		items = append(items, got.Items...)
		if cursor = got.NextCursor; cursor == "" {
			return items
		}
	}
}

// openStream returns the rest of an apply's event stream, once its first line has arrived.
func openStream(t *testing.T, s *racktest.Session, apply client.Apply) (rest func() string) {
	t.Helper()
	resp, err := s.Client.ListEvents(t.Context(), apply.ID, nil, client.Accept("text/event-stream"))
	require.NoError(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	lines := bufio.NewReader(resp.Body)
	first, err := lines.ReadString('\n')
	require.NoError(t, err)
	return func() string {
		t.Helper()
		var text strings.Builder
		_, err := io.Copy(&text, lines)
		require.NoError(t, err)
		return first + text.String()
	}
}

func names[T any](items []T, name func(T) string) []string {
	list := []string{}
	for _, item := range items {
		list = append(list, name(item))
	}
	return list
}
