package cloud

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"
)

// Pacing shares the calls that an AWS account allows in one region. Applies come first: a call is an
// apply's unless its context comes from Admit.
type Pacing interface {
	// Backlog is how long a call that an apply made now would wait for its turn.
	Backlog() time.Duration
	// Saturated is how long applies have been taking every turn, or zero if they are not.
	Saturated() time.Duration
	// Admit waits until the account has room for a read. Calls under the context that it returns
	// get the turns that applies leave over. It fails with ErrNoCapacity, as may those calls.
	// End ctx as soon as the read is over.
	Admit(ctx context.Context, reader Reader) (context.Context, error)
}

// Reader is who a read is for.
type Reader struct {
	// ID tells readers apart, so that one with many reads waiting does not hold up one with few.
	ID string
	// Preferred readers are admitted before the others.
	Preferred bool
	// ForChange marks a read without which a change cannot be made, such as its plan. While applies take
	// every turn, a few such reads take theirs as applies do. Otherwise nobody could change a rack until they ended.
	ForChange bool
}

const (
	// ReadPatience is the longest that a read waits to be admitted, or for the turn of one call.
	ReadPatience = 10 * time.Second
	// MaxWaitingReads is how many reads of one reader may wait to be admitted to an account.
	MaxWaitingReads = 32
	// MaxPromotedReads is how many reads for a change may take their turns as applies do, in one account.
	MaxPromotedReads = 2

	// lull is the pause in their waiting that does not end a saturation, since applies poll.
	lull = 2 * time.Second
)

// ErrNoCapacity means that a read would have had to wait too long for its account.
var ErrNoCapacity = &Error{Fault: Transient, Op: "wait for a turn at AWS", Message: "applies and other reads are using all the calls that rackd may make to the account"}

// pacer implements Pacing for one account and region.
type pacer struct {
	limiter *rate.Limiter
	// reserve is the part of the burst that reads leave, so that an apply seldom waits for them at all.
	reserve float64
	large   largeReads // shared with the other accounts
	// promoted has a place for each read that takes its turns as applies do.
	promoted chan struct{}

	mu        sync.Mutex
	waiting   []*turn // in order
	reads     int     // how many have arrived
	wake      *time.Timer
	saturated struct{ from, until time.Time }
}

// read is a request's or a drift check's claim on an account.
type read struct {
	Reader
	arrival     int
	ahead       int // of the same reader's reads, how many were waiting when it arrived
	admitted    bool
	promoted    bool
	prepaid     atomic.Bool // its first call has the turn that admitted it
	becomeLarge func() error
}

// turn is a read's wait for its admission, or for one call.
type turn struct {
	*read
	come chan struct{} // closed when it has come
}

// compareTurns lets admitted reads finish before others begin, so that no turn is spent on a read that then gives up.
func compareTurns(a, b *turn) int {
	first := func(yes bool) int {
		if yes {
			return 0
		}
		return 1
	}
	return cmp.Or(first(a.admitted)-first(b.admitted), first(a.Preferred)-first(b.Preferred), a.ahead-b.ahead, a.arrival-b.arrival)
}

type readKey struct{}

func newPacer(callsPerSecond float64, large largeReads) *pacer {
	burst := int(min(math.Ceil(callsPerSecond), math.MaxInt32))
	return &pacer{
		limiter: rate.NewLimiter(rate.Limit(callsPerSecond), burst), reserve: float64(burst / 2),
		large: large, promoted: make(chan struct{}, MaxPromotedReads),
	}
}

// timeFor is how long the limiter takes to have that many tokens.
func (p *pacer) timeFor(tokens float64) time.Duration {
	return time.Duration(math.Ceil(max(0, tokens-p.limiter.Tokens()) / float64(p.limiter.Limit()) * float64(time.Second)))
}

func (p *pacer) Backlog() time.Duration { return p.timeFor(0) }

func (p *pacer) Saturated() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().After(p.saturated.until) {
		return 0
	}
	return time.Since(p.saturated.from)
}

func (p *pacer) Admit(ctx context.Context, reader Reader) (context.Context, error) {
	r := &read{Reader: reader, becomeLarge: p.large.claim(ctx)}
	p.mu.Lock()
	p.reads++
	r.arrival = p.reads
	for _, other := range p.waiting {
		if other.ID == r.ID && !other.admitted {
			r.ahead++
		}
	}
	if r.ahead >= MaxWaitingReads {
		p.mu.Unlock()
		return nil, ErrNoCapacity
	}
	next := p.enqueue(r)
	p.mu.Unlock()
	var promotion chan<- struct{}
	if r.ForChange && r.ahead == 0 && p.Saturated() > lull {
		promotion = p.promoted
	}
	if err := p.await(ctx, next, promotion); err != nil {
		return nil, err
	}
	r.admitted = true // it is out of the queue, so nobody else looks at it
	r.prepaid.Store(true)
	return context.WithValue(ctx, readKey{}, r), nil
}

// wait returns when it is a call's turn.
func (p *pacer) wait(ctx context.Context) error {
	r, isRead := ctx.Value(readKey{}).(*read)
	if !isRead {
		p.noteDemand()
		return p.limiter.Wait(ctx)
	}
	if r.promoted {
		if p.Backlog() > ReadPatience || p.limiter.Wait(ctx) != nil {
			return gaveUp(ctx)
		}
		return nil
	}
	if r.prepaid.Swap(false) {
		return nil
	}
	p.mu.Lock()
	next := p.enqueue(r)
	p.mu.Unlock()
	return p.await(ctx, next, nil)
}

// gaveUp is the error of a read whose turn did not come. A deadline that passes in that wait says nothing about the cluster.
func gaveUp(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return ErrNoCapacity
}

// noteDemand records that an apply is about to take a turn.
func (p *pacer) noteDemand() {
	wait, now := p.timeFor(1), time.Now()
	if wait == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.After(p.saturated.until) {
		p.saturated.from = now
	}
	p.saturated.until = now.Add(wait + lull)
}

// enqueue needs the lock.
func (p *pacer) enqueue(r *read) *turn {
	next := &turn{r, make(chan struct{})}
	i, _ := slices.BinarySearchFunc(p.waiting, next, compareTurns)
	p.waiting = slices.Insert(p.waiting, i, next)
	p.dispatch()
	return next
}

// await returns when the turn has come, or when its read has got a place in promotion, which may be nil.
func (p *pacer) await(ctx context.Context, next *turn, promotion chan<- struct{}) (err error) {
	select {
	case <-next.come:
		return nil
	case promotion <- struct{}{}:
		next.promoted = true
		context.AfterFunc(ctx, func() { <-p.promoted })
	case <-ctx.Done():
		err = gaveUp(ctx)
	case <-time.After(ReadPatience):
		err = ErrNoCapacity
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = slices.DeleteFunc(p.waiting, func(other *turn) bool { return other == next })
	return err
}

// dispatch hands out the turns that are left over now, and arranges to run again. It needs the lock.
func (p *pacer) dispatch() {
	for len(p.waiting) > 0 {
		if delay := p.timeFor(p.reserve + 1); delay > 0 || !p.limiter.Allow() {
			if p.wake != nil {
				p.wake.Stop()
			}
			p.wake = time.AfterFunc(delay, func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.dispatch()
			})
			return
		}
		close(p.waiting[0].come)
		p.waiting = slices.Delete(p.waiting, 0, 1)
	}
}

// paced makes each attempt wait its turn. It sits between the retry loop and the signer, so that
// retries are paced too and a long wait cannot age a signature.
func (p *pacer) paced(onCall func(service, operation string, throttled bool)) func(*middleware.Stack) error {
	pace := middleware.FinalizeMiddlewareFunc("Pace", func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
		if err := p.wait(ctx); err != nil {
			return middleware.FinalizeOutput{}, middleware.Metadata{}, err
		}
		out, metadata, err := next.HandleFinalize(ctx, in)
		if onCall != nil {
			onCall(awsmiddleware.GetServiceID(ctx), awsmiddleware.GetOperationName(ctx), throttled(err))
		}
		return out, metadata, err
	})
	return func(stack *middleware.Stack) error {
		return stack.Finalize.Insert(pace, "Retry", middleware.After)
	}
}
