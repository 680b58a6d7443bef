package store

import (
	"context"
	"sync"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

// maxWaiters is how many requests of one replica may want one lock at a time.
const maxWaiters = 100

// lockQueues lines up the requests that want the same lock in the database. They wait in memory and go
// one at a time, so that all of them together take one connection.
type lockQueues struct {
	mu     sync.Mutex
	queues map[string]*lockQueue
}

type lockQueue struct {
	turn    chan struct{} // full while a request has its turn
	members int
}

// inTurn runs do once the requests ahead of it for the same subject have ended, or refuses as busy.
func (s *Store) inTurn(ctx context.Context, subject string, do func() error) error {
	queue, members := s.locks.join(subject)
	defer s.locks.leave(subject)
	if members > maxWaiters {
		return tooManyWaiters(subject)
	}
	select {
	case queue.turn <- struct{}{}:
		defer func() { <-queue.turn }()
		return do()
	case <-time.After(s.timeouts.queue):
		return tooManyWaiters(subject)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func rackSubject(name string) string { return "rack " + name }

func tooManyWaiters(subject string) error {
	return rack.Busy("too many requests are waiting to change %s: nothing was changed; try again shortly", subject)
}

func (l *lockQueues) join(subject string) (queue *lockQueue, members int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if queue = l.queues[subject]; queue == nil {
		queue = &lockQueue{turn: make(chan struct{}, 1)}
		l.queues[subject] = queue
	}
	queue.members++
	return queue, queue.members
}

func (l *lockQueues) leave(subject string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	queue := l.queues[subject]
	if queue.members--; queue.members == 0 {
		delete(l.queues, subject)
	}
}
