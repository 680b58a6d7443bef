package service

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/rackd/rackd/internal/rack"
)

// evictionPeriod is how often the buckets of idle principals are dropped.
const evictionPeriod = time.Minute

// rateLimits holds a token bucket for each principal that has made a request lately.
type rateLimits struct {
	perSecond float64 // 0: no limit

	mu           sync.Mutex
	buckets      map[string]*rate.Limiter // by the principal's id
	nextEviction time.Time
}

func newRateLimits(perSecond float64) *rateLimits {
	return &rateLimits{perSecond: perSecond, buckets: map[string]*rate.Limiter{}}
}

// take counts one request, and refuses it if the principal is over the limit.
func (l *rateLimits) take(p rack.Principal, now time.Time) error {
	if l.perSecond <= 0 || l.allow(p.ID, now) {
		return nil
	}
	refusal := rack.Errorf(rack.CodeRateLimited, "%s is over its limit of %g requests a second", describe(p), l.perSecond)
	refusal.RetryAfter = max(time.Second, time.Duration(float64(time.Second)/l.perSecond))
	return refusal
}

func (l *rateLimits) allow(id string, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.After(l.nextEviction) {
		// A full bucket is the same as a new one, so dropping it gives nobody extra requests.
		maps.DeleteFunc(l.buckets, func(_ string, bucket *rate.Limiter) bool { return bucket.TokensAt(now) >= float64(bucket.Burst()) })
		l.nextEviction = now.Add(evictionPeriod)
	}
	if l.buckets[id] == nil {
		l.buckets[id] = rate.NewLimiter(rate.Limit(l.perSecond), max(int(2*l.perSecond), 1))
	}
	return l.buckets[id].AllowN(now, 1)
}
