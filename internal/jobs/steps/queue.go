package steps

import "context"

// setQueue creates the interruption queue and its rules, or deletes them.
type setQueue struct{ exists bool }

func (s setQueue) do(ctx context.Context, t *Turn) (bool, error) {
	if journal := t.journal(); s.exists && !journal.Intended {
		queue, err := t.AWS.Queue(ctx)
		if err != nil {
			return false, err
		}
		journal.Kept = queue.Exists // then the step only completes a queue that is in use
	}
	return true, s.set(ctx, t)
}

// check has nothing to wait for: SQS and EventBridge answer when they are done.
func (setQueue) check(context.Context, *Turn) (bool, error) { return true, nil }

func (s setQueue) undo(ctx context.Context, t *Turn) (bool, error) {
	return true, setQueue{exists: !s.exists}.set(ctx, t)
}

func (s setQueue) set(ctx context.Context, t *Turn) error {
	t.journal().Intended = true // each of these is several calls, so even a refusal may leave something
	return t.write(ctx, func() error {
		if s.exists {
			return t.AWS.EnsureQueue(ctx)
		}
		return t.AWS.DeleteQueue(ctx)
	})
}
