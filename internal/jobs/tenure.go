package jobs

import (
	"context"
	"errors"
	"net"
	"net/http/httptrace"
	"slices"
	"sync"
	"time"

	"github.com/rackd/rackd/internal/store"
)

var errLapsed = errors.New("the lease could not be renewed in time")

// tenure is what a worker knows of its lease without asking: that no sweeper takes it before a
// certain time. A run ends at that time, so that it makes no call that a successor might be undoing.
type tenure struct {
	end context.CancelCauseFunc

	mu    sync.Mutex
	until time.Time
	conns []net.Conn // that the run's requests have used
}

// newTenure counts from before the claim was sent, since the answer may have been long in coming.
func newTenure(asked time.Time, end context.CancelCauseFunc) *tenure {
	return &tenure{end: end, until: asked.Add(store.LeaseTerm)}
}

// left goes by the less hopeful of two clocks: the monotonic one stands still while a machine sleeps.
func (t *tenure) left() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return min(time.Until(t.until), time.Until(t.until.Round(0)))
}

// keep renews the lease while the run lasts.
func (t *tenure) keep(ctx context.Context, lease *store.Lease) {
	const period = time.Second
	expiry := time.AfterFunc(t.left(), func() { t.end(errLapsed) })
	defer expiry.Stop()
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Not under ctx: cancelling a query in flight costs its connection.
		renewing, done := context.WithTimeout(context.WithoutCancel(ctx), store.LeaseTerm)
		asked := time.Now()
		err := lease.Renew(renewing)
		done()
		if err == nil {
			t.mu.Lock()
			t.until = asked.Add(store.LeaseTerm)
			t.mu.Unlock()
			expiry.Reset(t.left())
		} else if errors.Is(err, store.ErrLeaseLost) {
			t.end(err)
		}
	}
}

// guard makes each HTTP request under ctx look at the clock as it is written to its connection.
// A timer is not enough: in a process that wakes from a pause, it races the request.
func (t *tenure) guard(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			t.mu.Lock()
			defer t.mu.Unlock()
			if !slices.Contains(t.conns, got.Conn) {
				t.conns = append(t.conns, got.Conn)
			}
		},
		// The last hooks before the bytes leave, in HTTP/2 and in HTTP/1.
		WroteHeaderField: func(string, []string) { t.cutIfLapsed() },
		WroteRequest:     func(httptrace.WroteRequestInfo) { t.cutIfLapsed() },
	})
}

// cutIfLapsed closes the run's connections, which is all that stops a request at this point. A hook
// is not told which one is its own; another run that shares one sees a lost connection, and retries.
func (t *tenure) cutIfLapsed() {
	if t.left() > 0 {
		return
	}
	t.end(errLapsed)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, conn := range t.conns {
		conn.Close()
	}
	t.conns = nil
}
