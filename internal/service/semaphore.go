package service

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

// semaphore shares a fixed amount of something, such as turns or bytes, fairly among owners.
//
// An owner may hold at most half of what the others leave, so some is free for a newcomer until several
// owners have each taken all that they may. Waiting owners are served in rotation, however many claims each has.
type semaphore struct {
	size     int
	serial   bool          // an owner holds one claim at a time
	patience time.Duration // how long a claim may wait; zero: not at all
	what     string        // ends "rackd has too many"

	mu     sync.Mutex
	taken  int
	shares map[string]*share // of the owners that hold or wait
	ticket int64
}

// share is one owner's part.
type share struct {
	held    int
	waiting []*claim
	ticket  int64 // its place in the rotation
}

type claim struct {
	amount  int
	since   time.Time
	granted chan struct{}
}

// acquire takes an amount, or refuses as busy. An amount of over half the size counts as half.
// release may be called more than once.
func (s *semaphore) acquire(ctx context.Context, owner string, amount int) (release func(), err error) {
	c := &claim{amount: min(amount, s.size/2), since: time.Now(), granted: make(chan struct{})}
	release = sync.OnceFunc(func() { s.withdraw(owner, c) })
	granted, hopeless := s.enqueue(owner, c)
	if granted {
		return release, nil
	}
	if !hopeless {
		select {
		case <-c.granted:
			return release, nil
		case <-ctx.Done():
		case <-time.After(s.patience):
		}
	}
	release()
	return nil, cmp.Or[error](ctx.Err(), rack.Busy("rackd has too many %s: try again shortly, with fewer at once", s.what))
}

// enqueue adds a claim. It is hopeless if its owner's oldest claim has used up half its patience.
func (s *semaphore) enqueue(owner string, c *claim) (granted, hopeless bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shares == nil {
		s.shares = map[string]*share{}
	}
	own := s.shares[owner]
	if own == nil {
		s.ticket++
		own = &share{ticket: s.ticket}
		s.shares[owner] = own
	}
	own.waiting = append(own.waiting, c)
	s.grant()
	if len(own.waiting) == 0 {
		return true, false
	}
	return false, time.Since(own.waiting[0].since) >= s.patience/2
}

// withdraw ends a claim, whether it waits or has been granted.
func (s *semaphore) withdraw(owner string, c *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.shares[owner]
	if i := slices.Index(own.waiting, c); i >= 0 {
		own.waiting = slices.Delete(own.waiting, i, i+1)
	} else {
		own.held -= c.amount
		s.taken -= c.amount
	}
	if own.held == 0 && len(own.waiting) == 0 {
		delete(s.shares, owner)
	}
	s.grant()
}

// grant serves every claim that now fits.
func (s *semaphore) grant() {
	for {
		var next *share
		for _, candidate := range s.shares {
			if s.fits(candidate) && (next == nil || candidate.ticket < next.ticket) {
				next = candidate
			}
		}
		if next == nil {
			return
		}
		c := next.waiting[0]
		s.ticket++
		next.waiting, next.ticket = next.waiting[1:], s.ticket
		next.held += c.amount
		s.taken += c.amount
		close(c.granted)
	}
}

// fits reports whether the owner's oldest claim can be granted.
func (s *semaphore) fits(own *share) bool {
	if len(own.waiting) == 0 {
		return false
	}
	amount := own.waiting[0].amount
	left := s.size - s.taken - amount
	return left >= 0 && (own.held == 0 || !s.serial && own.held+amount <= left)
}
