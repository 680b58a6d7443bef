package pgtest

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// Proxy stands between a client and Postgres, and can go silent. A silent connection passes nothing on, not
// even that one end has hung up, but still acknowledges all that it is sent, as a stuck load balancer does.
// So neither end learns of it from TCP.
type Proxy struct {
	// URL leads to the database through the proxy.
	URL string

	mu       sync.Mutex
	links    []*link
	vanished bool   // new connections are silent too
	trigger  string // part of the statement at which to strike
	strike   func()
}

type link struct {
	client, server net.Conn
	silent         atomic.Bool
}

// NewProxy starts a proxy for the database, until the test ends.
func NewProxy(t testing.TB, databaseURL string) *Proxy {
	t.Helper()
	config, err := pgconn.ParseConfig(databaseURL)
	require.NoError(t, err)
	u, err := url.Parse(databaseURL)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	query := u.Query()
	query.Set("sslmode", "disable") // the proxy reads the statements
	u.Host, u.RawQuery = listener.Addr().String(), query.Encode()
	p := &Proxy{URL: u.String()}

	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			network, address := pgconn.NetworkAddress(config.Host, config.Port)
			if server, err := net.Dial(network, address); err == nil {
				p.relay(&link{client: client, server: server})
			} else {
				client.Close()
			}
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		for _, l := range p.links {
			l.close()
		}
	})
	return p
}

// Silence silences the connections that are open. New ones work.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		l.silent.Store(true)
	}
}

// Vanish silences every connection, open or new.
func (p *Proxy) Vanish() {
	p.mu.Lock()
	p.vanished = true
	p.mu.Unlock()
	p.Silence()
}

// VanishAt calls Vanish halfway through the next message that runs a statement containing the text.
// The channel is closed once that has happened.
func (p *Proxy) VanishAt(text string) <-chan struct{} {
	struck := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trigger, p.strike = text, func() {
		p.Vanish()
		close(struck)
	}
	return struck
}

// SilenceAt is VanishAt for the one connection that runs the statement.
func (p *Proxy) SilenceAt(text string) <-chan struct{} {
	struck := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trigger, p.strike = text, func() { close(struck) }
	return struck
}

// strikeFor disarms the trigger and returns its action, if the statement sets it off.
func (p *Proxy) strikeFor(sql string) (strike func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if strings.Contains(sql, p.trigger) {
		strike, p.strike = p.strike, nil
	}
	return strike
}

func (p *Proxy) relay(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.silent.Store(p.vanished)
	p.links = append(p.links, l)
	go func() {
		_, _ = io.Copy(unlessSilent{l, l.client}, l.server)
		l.hungUp(l.server)
	}()
	go func() {
		p.relayRequests(l)
		l.hungUp(l.client)
	}()
}

// relayRequests passes the client's messages on one at a time, until either end hangs up.
func (p *Proxy) relayRequests(l *link) {
	const lengthSize = 4
	prepared := map[string]string{}
	for kindSize := 0; ; kindSize = 1 { // the first message has no kind
		message := make([]byte, kindSize+lengthSize)
		if _, err := io.ReadFull(l.client, message); err != nil {
			return
		}
		body := make([]byte, binary.BigEndian.Uint32(message[kindSize:])-lengthSize)
		if _, err := io.ReadFull(l.client, body); err != nil {
			return
		}
		var strike func()
		switch fields := bytes.SplitN(body, []byte{0}, 3); message[0] {
		case 'P': // Parse: a name, and its statement
			prepared[string(fields[0])] = string(fields[1])
		case 'B': // Bind: a portal, and a statement's name
			strike = p.strikeFor(prepared[string(fields[1])])
		case 'Q': // Query
			strike = p.strikeFor(string(fields[0]))
		}
		if message = slices.Concat(message, body); strike != nil {
			message = message[:len(message)/2]
		}
		_, err := unlessSilent{l, l.server}.Write(message)
		if strike != nil {
			l.silent.Store(true)
			strike()
		}
		if err != nil {
			return
		}
	}
}

func (l *link) hungUp(end net.Conn) {
	if end.Close(); !l.silent.Load() {
		l.close()
	}
}

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}

type unlessSilent struct {
	link *link
	to   net.Conn
}

func (w unlessSilent) Write(data []byte) (int, error) {
	if w.link.silent.Load() {
		return len(data), nil
	}
	return w.to.Write(data)
}
