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

var errLeaseExpired = errors.New("the lease could not be renewed in time")

// checksPerTerm is how often in one lease term a run renews its lease, and a replica sweeps.
const checksPerTerm = 5

// leaseKeeper renews a run's lease, and tracks the time before which no sweeper can take it. It cancels
// the run at that time, so that the run makes no call that the next worker might be undoing.
type leaseKeeper struct {
	term time.Duration
	end  context.CancelCauseFunc

	mu    sync.Mutex
	until time.Time
	conns []net.Conn // that the run's requests have used
}

// newLeaseKeeper counts from before the claim was sent, since the answer may have been slow to arrive.
func newLeaseKeeper(asked time.Time, term time.Duration, end context.CancelCauseFunc) *leaseKeeper {
	return &leaseKeeper{term: term, end: end, until: asked.Add(term)}
}

// remaining returns the smaller of the monotonic and the wall-clock time left, because the
// monotonic clock stops while a machine sleeps.
func (k *leaseKeeper) remaining() time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	return min(time.Until(k.until), time.Until(k.until.Round(0)))
}

// keep renews the lease while the run lasts.
func (k *leaseKeeper) keep(ctx context.Context, lease *store.Lease) {
	expiry := time.AfterFunc(k.remaining(), func() { k.end(errLeaseExpired) })
	defer expiry.Stop()
	ticker := time.NewTicker(k.term / checksPerTerm)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Not under ctx: cancelling a query in flight costs its connection.
		renewing, done := context.WithTimeout(context.WithoutCancel(ctx), k.term)
		asked := time.Now()
		err := lease.Renew(renewing)
		done()
		if err == nil {
			k.mu.Lock()
			k.until = asked.Add(k.term)
			k.mu.Unlock()
			expiry.Reset(k.remaining())
		} else if errors.Is(err, store.ErrLeaseLost) {
			k.end(err)
		}
	}
}

// guard makes each HTTP request under ctx check the lease as it is written to its connection.
// A timer is not enough: in a process that wakes from a pause, it races the request.
func (k *leaseKeeper) guard(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			k.mu.Lock()
			defer k.mu.Unlock()
			if !slices.Contains(k.conns, got.Conn) {
				k.conns = append(k.conns, got.Conn)
			}
		},
		// The last hooks before the bytes leave, in HTTP/2 and in HTTP/1.
		WroteHeaderField: func(string, []string) { k.disconnectIfExpired() },
		WroteRequest:     func(httptrace.WroteRequestInfo) { k.disconnectIfExpired() },
	})
}

// disconnectIfExpired closes the run's connections, which is all that stops a request at this point. A hook
// does not know which one is its own; another run that shares one sees a lost connection, and retries.
func (k *leaseKeeper) disconnectIfExpired() {
	if k.remaining() > 0 {
		return
	}
	k.end(errLeaseExpired)
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, conn := range k.conns {
		conn.Close()
	}
	k.conns = nil
}
