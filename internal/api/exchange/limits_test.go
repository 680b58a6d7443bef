package exchange

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

func viewer(id string) service.Caller {
	return service.Caller{Principal: rack.Principal{ID: id, Name: id, Role: rack.Viewer}}
}

// routeAs serves every request as the viewer that its Token header names, if any.
func routeAs(svc *service.Service, handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	refuse := func(w http.ResponseWriter, r *http.Request, err error) {
		refusal, status := Refusal(w, r, err)
		http.Error(w, refusal.Detail, status)
	}
	router := chi.NewRouter()
	router.Use(Record(slog.New(slog.DiscardHandler), nil, refuse))
	router.HandleFunc("/*", func(w http.ResponseWriter, r *http.Request) {
		if id := r.Header.Get("Token"); id != "" {
			Identify(r.Context(), svc, viewer(id))
		}
		if err := handle(w, r); err != nil {
			refuse(w, r, err)
		}
	})
	return router
}

func answer(ctx context.Context, handler http.Handler, token string, body io.Reader) *httptest.ResponseRecorder {
	req, got := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", body), httptest.NewRecorder()
	req.Header.Set("Token", token)
	handler.ServeHTTP(got, req)
	return got
}

func TestBodiesAreLimitedWhetherOrNotTheySayTheirLength(t *testing.T) {
	t.Parallel()
	for most, read := range map[int]func(http.ResponseWriter, *http.Request) ([]byte, error){service.SmallSize: ReadSmallBody, MaxBody: ReadBody} {
		echo := routeAs(service.New(service.Config{}), func(w http.ResponseWriter, r *http.Request) error {
			body, err := read(w, r)
			if err == nil {
				_, err = w.Write(body)
			}
			return err
		})
		for _, wrap := range []func(io.Reader) io.Reader{func(r io.Reader) io.Reader { return r }, func(r io.Reader) io.Reader { return io.MultiReader(r) }} {
			require.Equal(t, most, answer(t.Context(), echo, "a", wrap(strings.NewReader(strings.Repeat("x", most)))).Body.Len())
			require.Equal(t, http.StatusRequestEntityTooLarge, answer(t.Context(), echo, "a", wrap(strings.NewReader(strings.Repeat("x", most+1)))).Code)
		}
	}
}

func TestALargeBodyWaitsOnlyBehindThoseOfItsOwnToken(t *testing.T) {
	t.Parallel()
	read := routeAs(service.New(service.Config{}), func(w http.ResponseWriter, r *http.Request) error {
		_, err := ReadBody(w, r)
		return err
	})
	send := func(ctx context.Context, token string, size int) int {
		return answer(ctx, read, token, strings.NewReader(strings.Repeat("x", size))).Code
	}
	inProgress, end := context.WithCancel(t.Context())
	for range 8 {
		require.Equal(t, http.StatusOK, send(inProgress, "greedy", MaxBody))
	}
	gone, leave := context.WithCancel(t.Context())
	leave()
	require.Equal(t, statusClientGone, send(gone, "greedy", MaxBody), "it would have to wait")
	require.Equal(t, http.StatusOK, send(gone, "greedy", service.SmallSize))
	require.Equal(t, http.StatusOK, send(gone, "other", MaxBody))
	end()
	require.Equal(t, http.StatusOK, send(t.Context(), "greedy", MaxBody))
}

func TestAReplyWithNoRoomIsRefusedUnlessItAcceptsAChange(t *testing.T) {
	t.Parallel()
	svc := service.New(service.Config{})
	replying := func(status, size int) http.Handler {
		return routeAs(svc, func(w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Content-Length", fmt.Sprint(size))
			w.WriteHeader(status)
			_, err := w.Write(make([]byte, size))
			return err
		})
	}
	release, err := svc.HoldReply(t.Context(), viewer("stalled"), 16<<20)
	require.NoError(t, err)

	refused := answer(t.Context(), replying(http.StatusOK, 1<<20), "stalled", nil)
	require.Equal(t, http.StatusServiceUnavailable, refused.Code)
	require.Equal(t, "1", refused.Header().Get("Retry-After"))
	require.Empty(t, refused.Header().Get("Content-Length"))
	require.Less(t, refused.Body.Len(), 200)
	require.PanicsWithValue(t, http.ErrAbortHandler, func() { answer(t.Context(), replying(http.StatusAccepted, 1<<20), "stalled", nil) })

	require.Equal(t, http.StatusAccepted, answer(t.Context(), replying(http.StatusAccepted, service.SmallSize), "stalled", nil).Code)
	require.Equal(t, 1<<20, answer(t.Context(), replying(http.StatusOK, 1<<20), "other", nil).Body.Len())
	release()
	require.Equal(t, 1<<20, answer(t.Context(), replying(http.StatusOK, 1<<20), "stalled", nil).Body.Len())
}

// limitedServer answers "/stream" with a header and no more, and the other paths at once.
func limitedServer(t *testing.T, most, mostBytes int) *httptest.Server {
	server := httptest.NewUnstartedServer(routeAs(service.New(service.Config{}), func(w http.ResponseWriter, r *http.Request) error {
		if r.URL.Path != "/stream" {
			return nil
		}
		err := http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return err
	}))
	server.Listener = limitConnections(server.Config, server.Listener, most, mostBytes)
	t.Cleanup(server.Close)
	return server
}

// send opens a connection, and waits for the answer if the text is a whole request.
func send(t *testing.T, server *httptest.Server, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, _ = io.WriteString(conn, text) // the server may close it first
	if strings.HasSuffix(text, "\r\n\r\n") {
		status, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		require.Contains(t, status, "200")
	}
	return conn
}

func requireClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); err != nil {
		require.ErrorContains(t, err, "reset")
	}
}

func requireOpen(t *testing.T, conn net.Conn) {
	t.Helper()
	require.NoError(t, conn.SetDeadline(time.Now().Add(50*time.Millisecond)))
	_, err := io.Copy(io.Discard, conn)
	require.ErrorContains(t, err, "timeout")
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
}

const (
	probeRequest  = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
	streamRequest = "GET /stream HTTP/1.1\r\nHost: a\r\nToken: a\r\n\r\n"
)

func TestConnectionsWithoutATokenGiveWayToNewOnes(t *testing.T) {
	t.Parallel()
	server := limitedServer(t, 3, 1<<20)
	server.Start()
	stream, oldest, newer := send(t, server, streamRequest), send(t, server, "GET"), send(t, server, "GET")
	send(t, server, probeRequest)
	requireClosed(t, oldest)
	requireOpen(t, newer)
	requireOpen(t, stream)
}

func TestTheConnectionWithTheLargestHeadersGoesFirst(t *testing.T) {
	t.Parallel()
	server := limitedServer(t, 100, 10_000)
	server.Start()
	unfinished := func(size int) net.Conn { return send(t, server, "GET / HTTP/1.1\r\nA: "+strings.Repeat("a", size)) }
	stream, small, large := send(t, server, streamRequest), unfinished(3000), unfinished(8000)
	requireClosed(t, large)
	requireOpen(t, small)
	requireOpen(t, stream)
	for range 10 { // a request that has been answered no longer counts
		send(t, server, "GET / HTTP/1.1\r\nHost: a\r\nA: "+strings.Repeat("a", 900)+"\r\n\r\n")
	}
	requireOpen(t, small)
}

func TestHeadersGoFromWhicheverSideHoldsTheMost(t *testing.T) {
	t.Parallel()
	server := limitedServer(t, 100, 10_000)
	server.Start()
	unfinished := func(size int) net.Conn { return send(t, server, "GET / HTTP/1.1\r\nA: "+strings.Repeat("a", size)) }
	stream := func(size int) net.Conn {
		return send(t, server, strings.Replace(streamRequest, "Token:", "A: "+strings.Repeat("a", size)+"\r\nToken:", 1))
	}
	backend, small := stream(4000), unfinished(2500)
	requireClosed(t, unfinished(3600))
	requireOpen(t, backend)

	other, newcomer := stream(3000), unfinished(1000)
	requireClosed(t, backend)
	for _, conn := range []net.Conn{small, other, newcomer} {
		requireOpen(t, conn)
	}
}

func TestTheRequestsOfOneHTTP2ConnectionAllCount(t *testing.T) {
	t.Parallel()
	server := limitedServer(t, 100, 20*streamWeight)
	server.EnableHTTP2 = true
	server.StartTLS()
	open := func(path string) (*http.Response, error) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+path, nil)
		require.NoError(t, err)
		return server.Client().Do(req)
	}
	first, err := open("/stream")
	require.NoError(t, err)
	defer first.Body.Close()
	require.Equal(t, 2, first.ProtoMajor)
	for range 50 {
		answered, err := open("/")
		require.NoError(t, err)
		answered.Body.Close()
	}
	for range 20 {
		if stream, err := open("/stream"); err == nil {
			defer stream.Body.Close()
		}
	}
	_, err = io.Copy(io.Discard, first.Body)
	require.Error(t, err)
}
