package steps

import (
	"context"

	"github.com/rackd/rackd/internal/rack"
)

// CreateQueue creates the interruption queue and its rules, and DeleteQueue deletes them.
type (
	CreateQueue struct{ noWait }
	DeleteQueue struct{ noWait }
)

func init() {
	Register[CreateQueue, NoState]()
	Register[DeleteQueue, NoState]()
}

// Kind names the step.
func (CreateQueue) Kind() rack.StepKind { return "create_queue" }

func (CreateQueue) Do(ctx context.Context, t *Turn, _ *NoState) (bool, error) {
	if journal := t.journal(); !journal.Intended {
		queue, err := t.AWS.Queue(ctx)
		if err != nil {
			return false, err
		}
		journal.Kept = queue.Exists // then the step only completes a queue that is in use
	}
	return true, t.writeSeveral(ctx, t.AWS.EnsureQueue)
}

func (CreateQueue) Undo(ctx context.Context, t *Turn, _ *NoState) (bool, error) {
	return true, t.writeSeveral(ctx, t.AWS.DeleteQueue)
}

// Kind names the step.
func (DeleteQueue) Kind() rack.StepKind { return "delete_queue" }

func (DeleteQueue) Do(ctx context.Context, t *Turn, _ *NoState) (bool, error) {
	return true, t.writeSeveral(ctx, t.AWS.DeleteQueue)
}

func (DeleteQueue) Undo(ctx context.Context, t *Turn, _ *NoState) (bool, error) {
	return true, t.writeSeveral(ctx, t.AWS.EnsureQueue)
}
