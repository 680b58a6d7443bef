package jobs

import (
	"context"
	"errors"
	"time"

	"github.com/riverqueue/river"

	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/webhook"
)

const (
	// sendTerm is how long a webhook counts as busy with one attempt.
	sendTerm = webhook.Timeout + 5*time.Second
	// sendingTurn is how long one job goes on sending.
	sendingTurn = time.Minute
)

func (r *runner) enqueueDeliveries(ctx context.Context) error {
	return errors.Join(r.Store.DispatchEvents(ctx, webhook.Wants), r.Store.ScheduleDeliveries(ctx, sendTerm))
}

// deliver sends one webhook its deliveries, one at a time. Each webhook has at most one job, and the queue has a
// worker for each, so no receiver can delay another.
func (r *runner) deliver(ctx context.Context, job *river.Job[store.WebhookArgs]) error {
	var pause time.Duration
	for end := time.Now().Add(sendingTurn); pause == 0 && time.Now().Before(end); {
		w, d, found, err := r.Store.NextDelivery(ctx, job.Args.WebhookID, sendTerm)
		if err != nil {
			return err
		}
		if !found {
			break
		}
		attempt := r.sender.Send(ctx, w, d)
		if err := r.Store.RecordAttempt(ctx, w.ID, d.ID, attempt); err != nil {
			return err
		}
		if pause = attempt.Pause; attempt.Error != "" {
			r.Logger.Warn("an event was not delivered", "webhook", w.Name, "delivery", d.ID, "attempt", d.Attempts+1, "error", attempt.Error)
		}
	}
	return r.Store.ReleaseWebhook(ctx, job.Args.WebhookID, pause)
}
