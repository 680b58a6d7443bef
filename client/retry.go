package client

import (
	"context"
	"errors"
	"time"
)

// How long to go on trying after a first failure.
const (
	// ShortRetry is for a first call: a server that has never answered is more likely a wrong address than a restart.
	ShortRetry = 5 * time.Second
	// LongRetry outlasts a restart.
	LongRetry = 2 * time.Minute
)

// Retry repeats a call that got no answer or was asked to try again, for up to limit after its first failure,
// which it passes to onRetry unless that is nil. A write must carry an idempotency key.
func Retry[T any](ctx context.Context, limit time.Duration, onRetry func(error), call func() (T, error)) (T, error) {
	var giveUp time.Time
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		result, err := call()
		if err == nil || ctx.Err() != nil {
			return result, err
		}
		wait := pause
		if refusal, ok := errors.AsType[*Error](err); ok {
			passing := refusal.Code == CodeUnavailable || refusal.Code == CodeRateLimited || refusal.Code == "" && refusal.Temporary()
			if !passing {
				return result, err
			}
			wait = max(wait, refusal.RetryAfter)
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(limit)
			if onRetry != nil {
				onRetry(err)
			}
		}
		if time.Until(giveUp) < wait {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, ctx.Err()
		case <-time.After(wait):
		}
	}
}
