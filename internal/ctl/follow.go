package ctl

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
)

// progressPeriod is how often the steps are read. Events arrive by themselves.
const progressPeriod = 500 * time.Millisecond

// lastEvent begins the event that rackctl leaves out, since it reports the outcome itself.
const lastEvent = "the apply ended: "

// waitFor follows an apply to its end and reports the outcome, which is a failure unless it is among wanted.
func (c *cli) waitFor(ctx context.Context, apply client.Apply, title string, wanted ...client.Status) error {
	apply, err := c.follow(ctx, apply)
	if err := c.answer(apply, func(*display.Printer) {}); err != nil {
		return err
	}
	switch {
	case err != nil:
		return c.detach(ctx, apply, err)
	case slices.Contains(wanted, apply.Status):
		c.progressOutput().Outcome(title, display.Green, "OK")
		return nil
	}
	c.progressOutput().Outcome(title, display.Red, "FAILED")
	c.reportFailure(ctx, apply)
	return exitFailed
}

// follower shows one apply. Its two sources, the event stream and the reads of the steps, take turns.
type follower struct {
	*cli
	mu       sync.Mutex
	apply    client.Apply
	progress *display.Progress
	lost     bool // the loss of the connection has been reported, and no reconnection has yet
}

// follow returns the apply as it ended or, with an error, as it was last seen.
func (c *cli) follow(ctx context.Context, apply client.Apply) (client.Apply, error) {
	f := &follower{cli: c, apply: apply, progress: c.progressOutput().Progress()}
	reading, stopReading := context.WithCancel(ctx)
	var reader sync.WaitGroup
	reader.Go(func() { f.readSteps(reading, apply.ID) })
	ended, err := c.api.Follow(ctx, apply.ID, client.FollowOptions{OnEvent: f.onEvent, OnRetry: f.onRetry})
	stopReading()
	reader.Wait()

	c.progressOutput().Live(nil)
	if err != nil {
		return f.apply, err
	}
	f.progress.Show(ended, time.Now())
	return ended, nil
}

func (f *follower) readSteps(ctx context.Context, id string) {
	for ticks := time.Tick(progressPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		// The event stream gets the same errors, and handles them.
		if resp, err := f.api.GetApplyWithResponse(ctx, id, nil); err == nil && !resp.JSON200.Status.Ended() {
			f.update(func() {
				f.onContact()
				f.apply = *resp.JSON200
			})
		}
	}
}

// update makes a change to the screen, and then puts the progress back under it.
func (f *follower) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	if !f.apply.Status.Ended() && !f.lost {
		f.progress.Show(f.apply, time.Now())
	}
}

func (f *follower) onEvent(event client.Event) {
	f.update(func() {
		f.onContact()
		if !strings.HasPrefix(event.Message, lastEvent) {
			f.progressOutput().Level(event.Level, event.Message)
		}
	})
}

func (f *follower) onRetry(error) {
	f.update(func() {
		if !f.lost {
			f.lost = true
			f.aside("Lost the connection to rackd. The apply is not affected; reconnecting...")
		}
	})
}

func (f *follower) onContact() {
	if f.lost {
		f.lost = false
		f.aside("Reconnected.")
	}
}

func (f *follower) aside(text string) {
	f.progressOutput().Live(nil)
	f.stderr.Toned(display.Dim, "%s", text)
}

// detach leaves an apply to the server, and says how to get back to it.
func (c *cli) detach(ctx context.Context, apply client.Apply, cause error) error {
	code := exitInterrupted
	if ctx.Err() == nil {
		code = exitFailed
		c.stderr.Level(client.LevelError, "cannot follow the apply any further: "+c.explain(cause))
	} else if c.stderr.IsTerminal() {
		c.stderr.Blank() // after the ^C
	}
	c.stderr.Line("Detached. The apply goes on without this command.")
	c.stderr.Line("  To watch it:   rackctl watch %s", apply.ID)
	if !apply.ForwardOnly {
		c.stderr.Line("  To cancel it:  rackctl cancel %s", apply.ID)
	}
	return code
}

var endings = map[client.Status]string{
	client.StatusSucceeded:      "had already succeeded",
	client.StatusRolledBack:     "was rolled back",
	client.StatusNeedsAttention: "needs attention",
	client.StatusCancelled:      "was cancelled",
	client.StatusRejected:       "was rejected",
}

// reportFailure prints a summary on stderr, since the events about the failure may have scrolled away or gone to a file.
func (c *cli) reportFailure(ctx context.Context, apply client.Apply) {
	p, message := c.stderr, fmt.Sprintf("apply %s %s", apply.ID, endings[apply.Status])
	switch failure := apply.Error; {
	case failure == nil:
		p.Level(client.LevelError, message)
	case failure.Cause != "":
		p.Level(client.LevelError, message+": "+failure.Values)
		p.Heading(display.Bold, "Cause")
		p.Prose(display.Plain, "  ", failure.Cause)
	default:
		p.Level(client.LevelError, message+": "+failure.Message)
		if failure.Values != "" {
			p.Level(client.LevelNotice, failure.Values)
		}
	}
	if restored := c.restoredBy(ctx, apply); len(restored) > 0 {
		p.Heading(display.Bold, "Restored")
		p.Changes(restored)
	}
	if len(apply.Leftovers) > 0 {
		p.Heading(display.Yellow, "Left behind")
	}
	for _, leftover := range apply.Leftovers {
		p.Prose(display.Yellow, "  - ", leftover.Message)
		if leftover.Command != "" {
			p.Tagged(display.Dim, "    Run:", leftover.Command)
		}
	}
	if apply.Status == client.StatusNeedsAttention {
		p.Heading(display.Plain, "Once the cause is fixed, finish with: rackctl reconcile -r "+apply.Rack)
	}
}

// restoredBy asks the history, since a rollback keeps a value that the cluster cannot undo.
// If the history cannot be read, the events have already reported the same.
func (c *cli) restoredBy(ctx context.Context, apply client.Apply) (restored []client.Change) {
	rows, _ := c.readHistory(ctx, 0, client.ListHistoryParams{
		Rack: &apply.Rack, Kind: new(client.HistoryKindRollback), Since: new(apply.CreatedAt.UTC().Format(time.RFC3339)),
	})
	for _, row := range rows.Items {
		if row.ApplyID != nil && *row.ApplyID == apply.ID {
			restored = append(restored, client.Change{Param: row.Param, Old: row.Old, New: row.New})
		}
	}
	return restored
}
