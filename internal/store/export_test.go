package store

import "time"

// WithTimeoutsDividedBy shortens the waits that no setting changes.
func WithTimeoutsDividedBy(n time.Duration) Option {
	return func(s *Store) {
		t := s.timeouts
		s.timeouts = timeouts{call: t.call / n, lock: t.lock / n, queue: t.queue / n, silence: t.silence / n}
	}
}

// MaxWaiters is maxWaiters.
const MaxWaiters = maxWaiters
