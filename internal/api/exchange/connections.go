package exchange

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxConnections = 4096
	// maxHeaderTotal bounds the bytes of headers that all connections hold, since parsed headers can
	// take twenty times the room of their text.
	maxHeaderTotal = 8 << 20
	// streamWeight is what a request of HTTP/2 counts besides its headers, since it has no connection of its own.
	streamWeight = maxHeaderTotal / maxConnections
)

// LimitConnections bounds what the server holds for clients that have shown no token yet. It changes the server,
// which must not have started, and returns the listener to serve.
//
// Making newcomers wait would let anyone shut the others out, the probes included. So past a limit it closes the
// connection that has gone longest without serving a token, or one that holds many bytes of headers.
func LimitConnections(server *http.Server, inner net.Listener) net.Listener {
	return limitConnections(server, inner, maxConnections, maxHeaderTotal)
}

func limitConnections(server *http.Server, inner net.Listener, most, mostBytes int) net.Listener {
	l := &limitedListener{Listener: inner, most: most, mostBytes: mostBytes, open: map[*limitedConn]struct{}{}}
	server.ConnState = func(conn net.Conn, state http.ConnState) { limitedOf(conn).setState(state) }
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, limitedOf(conn))
	}
	server.HTTP2 = &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: 64 << 10}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, ok := r.Context().Value(connKey{}).(*limitedConn); ok && r.ProtoMajor > 1 {
			size := streamWeight + headerSize(r)
			conn.count(0, size)
			defer conn.count(0, -size)
		}
		next.ServeHTTP(w, r)
	})
	return l
}

func headerSize(r *http.Request) int {
	size := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return size
}

type connKey struct{}

// limitedOf looks beneath TLS.
func limitedOf(conn net.Conn) *limitedConn {
	if secured, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secured.NetConn()
	}
	return conn.(*limitedConn)
}

type limitedListener struct {
	net.Listener
	most, mostBytes int

	mu    sync.Mutex
	open  map[*limitedConn]struct{}
	bytes int
}

func (l *limitedListener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn := &limitedConn{Conn: inner, listener: l, since: time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[conn] = struct{}{}
	if len(l.open) > l.most {
		l.evict(lessNeeded, conn)
	}
	return conn, nil
}

// lessNeeded puts first the connections that serve no token, from the oldest. The others follow from the newest,
// so that a flood does not end the streams that were open before it.
func lessNeeded(a, b *limitedConn) bool {
	switch first, second := a.signedIn.Load(), b.signedIn.Load(); {
	case first != second:
		return second
	case first:
		return a.since.After(b.since)
	}
	return a.since.Before(b.since)
}

// heavier orders connections by their bytes. Those that serve a token go first only if together they hold the most,
// since one backend's connection may carry hundreds of streams, and weigh more than any in a flood.
func (l *limitedListener) heavier() func(a, b *limitedConn) bool {
	withToken := 0
	for conn := range l.open {
		if conn.signedIn.Load() {
			withToken += conn.bytes()
		}
	}
	tokensFirst := withToken > l.bytes/2
	return func(a, b *limitedConn) bool {
		if first := a.signedIn.Load(); first != b.signedIn.Load() {
			return first == tokensFirst
		}
		return a.bytes() > b.bytes()
	}
}

// evict closes the connection that comes first in an order. It spares one, which may be nil.
func (l *limitedListener) evict(before func(a, b *limitedConn) bool, spared *limitedConn) {
	var first *limitedConn
	for conn := range l.open {
		if conn != spared && (first == nil || before(conn, first)) {
			first = conn
		}
	}
	l.forget(first)
	_ = first.Close() // its goroutine reports the failed read or write
}

func (l *limitedListener) forget(conn *limitedConn) {
	if _, open := l.open[conn]; open {
		delete(l.open, conn)
		l.bytes -= conn.bytes()
	}
}

// limitedConn counts what is read while it has no request in progress, which is the headers of the next.
// Its plain fields are guarded by the listener's mutex.
type limitedConn struct {
	net.Conn
	listener *limitedListener
	active   atomic.Bool
	signedIn atomic.Bool // the request in progress has a valid token

	since         time.Time // of its last change of state
	read, streams int       // bytes
}

func (c *limitedConn) bytes() int { return c.read + c.streams }

func (c *limitedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if n > 0 && !c.active.Load() {
		c.count(n, 0)
	}
	return n, err
}

// CloseWrite lets net/http send its last answer before it closes the connection.
func (c *limitedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

func (c *limitedConn) count(read, streams int) {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.open[c]; !open {
		return
	}
	c.read, c.streams, l.bytes = c.read+read, c.streams+streams, l.bytes+read+streams
	for l.bytes > l.mostBytes {
		l.evict(l.heavier(), nil)
	}
}

func (c *limitedConn) setState(state http.ConnState) {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.open[c]; !open {
		return
	}
	c.since = time.Now()
	c.active.Store(state == http.StateActive)
	switch state {
	case http.StateIdle:
		c.signedIn.Store(false)
		c.read, l.bytes = 0, l.bytes-c.read
	case http.StateClosed, http.StateHijacked:
		l.forget(c)
	case http.StateNew, http.StateActive:
	}
}
