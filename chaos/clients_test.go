package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
)

// request is one entry of the clients' log.
type request struct {
	change
	key string // its Idempotency-Key, and its reason
	// applies are the ids in its answers. Some answers are treated as lost, and the request is sent again.
	applies []string
	events  []client.Event // as streamed, over however many connections
	ended   client.Apply   // as the stream ended
	err     error
}

// clients are the users of a fleet. They keep the log of the answers that they got.
type clients struct {
	api     *client.ClientWithResponses
	network network
	ended   atomic.Int64 // changes

	mu  sync.Mutex
	log map[string][]*request // by rack, in the order of acceptance
}

func newClients(t *testing.T, replicas int) *clients {
	c := &clients{log: map[string][]*request{}}
	c.network.replicas = make([]atomic.Pointer[string], replicas)
	t.Cleanup(c.network.transport.CloseIdleConnections)
	var err error
	c.api, err = client.New("http://rackd.invalid", racktest.AdminToken, client.WithHTTPClient(&c.network))
	require.NoError(t, err)
	return c
}

// use makes the changes on a rack, and returns when they have ended or ctx has.
func (c *clients) use(ctx context.Context, rack string, changes []change) {
	var open sync.WaitGroup
	defer open.Wait()
	for _, change := range changes {
		r := c.submit(ctx, rack, change)
		if r.err != nil {
			continue
		}
		open.Go(func() { c.follow(ctx, r) })
		if change.cancel {
			open.Go(func() { c.cancel(ctx, r) })
		}
		if !change.hurried {
			open.Wait()
		}
	}
}

func (c *clients) submit(ctx context.Context, rack string, change change) *request {
	c.mu.Lock()
	r := &request{change: change, key: fmt.Sprintf("%s/%d", rack, 1+len(c.log[rack]))}
	c.log[rack] = append(c.log[rack], r)
	c.mu.Unlock()

	r.err = c.insist(ctx, func() error {
		id, err := c.send(ctx, rack, r)
		if err != nil {
			return err
		}
		r.applies = append(r.applies, id)
		if rand.IntN(5) == 0 {
			return errors.New("the answer was lost")
		}
		return nil
	})
	return r
}

// send makes the request once, and returns its apply's id.
func (c *clients) send(ctx context.Context, rack string, r *request) (string, error) {
	switch {
	case r.roll:
		accepted, err := c.api.RollRackWithResponse(ctx, rack, &client.RollRackParams{IdempotencyKey: &r.key}, client.RollRequest{Confirm: true, Reason: r.key})
		if err != nil {
			return "", err
		}
		return accepted.JSON202.ID, nil
	case r.param == "":
		accepted, err := c.api.TrimRackWithResponse(ctx, rack, &client.TrimRackParams{IdempotencyKey: &r.key}, client.TrimRequest{Confirm: true, Reason: r.key})
		if err != nil {
			return "", err
		}
		return accepted.JSON202.ID, nil
	}
	accepted, err := c.api.SetParamsWithResponse(ctx, rack, &client.SetParamsParams{IdempotencyKey: &r.key},
		client.SetParamsRequest{Params: client.TypedValues{r.param: r.value}, Trim: r.trim, Confirm: true, Reason: r.key})
	if err != nil {
		return "", err
	}
	return accepted.JSON202.ID, nil
}

func (c *clients) follow(ctx context.Context, r *request) {
	r.ended, r.err = c.api.Follow(ctx, r.applies[0], client.FollowOptions{
		OnEvent: func(event client.Event) { r.events = append(r.events, event) },
		OnRetry: func(error) { c.network.reconnects.Add(1) },
	})
	c.ended.Add(1)
}

func (c *clients) cancel(ctx context.Context, r *request) {
	pause(ctx, r.cancelAfter)
	// A refusal means that it came too late, which the apply's outcome shows.
	_ = c.insist(ctx, func() error {
		_, err := c.api.CancelApplyWithResponse(ctx, r.applies[0], nil)
		return err
	})
}

// insist repeats a request until it is accepted or refused for good.
func (c *clients) insist(ctx context.Context, send func() error) error {
	for {
		err := send()
		if refusal, ok := errors.AsType[*client.Error](err); err == nil || ok && !refusal.Temporary() || !pause(ctx, 100*time.Millisecond) {
			return err
		}
		c.network.retries.Add(1)
	}
}

// network is a load balancer with no health checks: it sends each request to any replica, dead and
// paused ones included, and soon cuts every connection. A paused replica still finds the request
// waiting when it wakes, long after it was repeated elsewhere.
type network struct {
	transport           http.Transport
	replicas            []atomic.Pointer[string] // URLs
	retries, reconnects atomic.Int64
}

func (n *network) Do(req *http.Request) (*http.Response, error) {
	ctx, cut := context.WithTimeout(req.Context(), 500*time.Millisecond+rand.N(4*time.Second))
	req = req.Clone(ctx)
	req.URL.Host = strings.TrimPrefix(*n.replicas[rand.IntN(len(n.replicas))].Load(), "http://")
	req.Host = req.URL.Host
	resp, err := n.transport.RoundTrip(req)
	if err != nil {
		cut()
		return nil, err
	}
	resp.Body = timedBody{resp.Body, cut}
	return resp, nil
}

func (n *network) String() string {
	return fmt.Sprintf("%d requests repeated, %d streams reconnected", n.retries.Load(), n.reconnects.Load())
}

type timedBody struct {
	io.ReadCloser
	stopTimer func()
}

func (b timedBody) Close() error {
	defer b.stopTimer()
	return b.ReadCloser.Close()
}
