// Package kubesim stands in for one cluster's Kubernetes: an API server that takes the calls rackd
// makes, and the controllers that answer them. The API server is in memory, or a real one.
//
// Writes and controllers take turns under one lock, so a request never sees half a reaction. The
// controllers run after a write and when one of their timers ends; an idle cluster has no goroutine.
//
// The methods that add or install something are for setting a scene: they return with its pods
// running and its objects Ready, whatever the delay. Everything else takes its time.
package kubesim

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

const (
	defaultPodsPerNode = 110
	maxRequestBytes    = 3 << 20 // the API server's own limit
	retryAfterError    = 250 * time.Millisecond
)

var errClosed = errors.New("the simulated cluster is closed")

// Options configure a Cluster.
type Options struct {
	Name string
	// Real is an API server to proxy to and drive, which should be empty. Nil means in memory.
	Real *rest.Config
	// NoControllers leaves every reaction to real controllers, so no method waits for one.
	NoControllers bool
	// Delay is how long a pod takes to start or stop, a node to launch or go, and a status to appear.
	Delay time.Duration
	// PodsPerNode caps a node's evictable pods. The default is 110.
	PodsPerNode int
}

// Cluster is a simulated Kubernetes cluster. Its methods may be called concurrently.
type Cluster struct {
	name          string
	api           backend
	noControllers bool

	mu          sync.RWMutex
	delay       time.Duration
	podsPerNode int
	judges      []*Judge
	deletions   []PoolDeletion
	waits       map[string]time.Time // when each delayed reaction falls due
	alarm       *time.Timer
	err         error
	closed      bool
}

// New returns an empty cluster.
func New(opts Options) (*Cluster, error) {
	c := &Cluster{name: opts.Name, api: newMemory(), noControllers: opts.NoControllers, delay: opts.Delay, podsPerNode: cmp.Or(opts.PodsPerNode, defaultPodsPerNode)}
	if opts.Real != nil {
		server, err := newRemote(opts.Real)
		if err != nil {
			return nil, err
		}
		c.api = server
	}
	return c, nil
}

// Close stops the controllers.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.alarm != nil {
		c.alarm.Stop()
	}
}

// Err is what stopped the controllers' last run, if anything did. They keep trying.
func (c *Cluster) Err() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.err
}

// SetDelay changes Options.Delay, for the reactions under way too.
func (c *Cluster) SetDelay(delay time.Duration) {
	c.configure(func() { c.delay, c.waits = delay, nil })
}

// SetPodsPerNode changes Options.PodsPerNode. Pods that are running stay.
func (c *Cluster) SetPodsPerNode(n int) {
	c.configure(func() { c.podsPerNode = n })
}

// ServeHTTP answers the Kubernetes API, with no authentication and no path prefix.
func (c *Cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		replyOf(nil, apierrors.NewRequestEntityTooLargeError(err.Error())).writeTo(w)
		return
	}
	c.serve(r, body).writeTo(w)
}

func (c *Cluster) serve(r *http.Request, body []byte) reply {
	if r.Method == http.MethodGet {
		c.mu.RLock()
		defer c.mu.RUnlock()
	} else {
		c.mu.Lock()
		defer c.mu.Unlock()
		defer c.wakeIn(0)
	}
	return c.api.serve(r, body)
}

// configure changes how the controllers behave, and wakes them.
func (c *Cluster) configure(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.wakeIn(0)
}

// change makes writes, and leaves the controllers to react in their own time.
func (c *Cluster) change(write func(*pass)) error {
	p := c.newPass()
	c.configure(func() { p.attempt(write) })
	return p.err
}

// arrange makes writes, and returns once the controllers have reacted to them without delay.
func (c *Cluster) arrange(write func(*pass)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.newPass()
	p.atOnce = true
	p.attempt(write)
	c.react(p)
	return p.err
}

// wakeIn needs the lock.
func (c *Cluster) wakeIn(wait time.Duration) {
	switch {
	case c.closed:
	case c.alarm != nil:
		c.alarm.Reset(wait)
	default:
		c.alarm = time.AfterFunc(wait, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if !c.closed {
				c.react(c.newPass())
			}
		})
	}
}

// react runs the controllers until none has anything left to do now, and sets the alarm for the
// next reaction that falls due. It needs the lock.
func (c *Cluster) react(p *pass) {
	const maxRounds = 1000 // far more than any rollout needs: controllers that fight must not hang a test
	if c.noControllers {
		return
	}
	p.now = time.Now()
	for round := 0; p.err == nil; round++ {
		p.wrote, p.waits = false, nil
		p.runWorkloads()
		p.runScheduler()
		p.runKubelets()
		p.runKarpenter()
		p.runBudgets()
		p.runConvox()
		if !p.wrote {
			break
		}
		if round == maxRounds {
			p.fail(errors.New("the simulated controllers do not settle"))
		}
	}
	if c.err = p.err; p.err != nil {
		c.wakeIn(retryAfterError)
		return
	}
	c.waits = p.waits
	var next time.Time
	for _, due := range c.waits {
		if next.IsZero() || due.Before(next) {
			next = due
		}
	}
	if !next.IsZero() {
		c.wakeIn(time.Until(next))
	}
}
