package jobs

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

type backloggedAccount struct{ cloud.Pacing }

func (backloggedAccount) Backlog() time.Duration { return time.Minute }

func TestARunThatActsOnACancelIsNotInterruptedForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, end := context.WithTimeout(t.Context(), time.Minute)
		defer end()
		r := &runner{Config: Config{Poll: time.Second, Metrics: noMetrics{}}}
		held := claim{apply: rack.Apply{Status: rack.StatusRunning, CancelRequested: true}}
		r.watchBacklog(ctx, backloggedAccount{}, held, func(cause error) { t.Error("interrupted:", cause) })
	})
}

// busyAtTheEnd is a lease whose rack is locked when the apply ends.
type busyAtTheEnd struct{ *bench }

func (busyAtTheEnd) Finish(context.Context, store.Outcome) error {
	return rack.Busy("the rack is locked")
}

func TestAnApplyWhoseEndIsRefusedAsBusyEndsInTheNextRun(t *testing.T) {
	b := newBench(t, plain)
	require.NoError(t, b.run())

	c := claim{lease: busyAtTheEnd{b}, apply: b.apply, rack: b.rack, now: b.now.Add(time.Second)}
	_, err := c.run(steps.Env{Poll: time.Second}, slog.New(slog.DiscardHandler)).advance(t.Context())
	require.True(t, rack.IsBusy(err), err)
	require.Equal(t, rack.StatusRunning, b.apply.Status)

	require.NoError(t, b.run())
	require.Equal(t, rack.StatusSucceeded, b.apply.Status)
	require.Equal(t, []string{"do a", "done: do a", "the apply ended: succeeded"}, b.events)
}
