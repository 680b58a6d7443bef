package client

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 2 * time.Second
	// silenceLimit is three of the server's heartbeats. A connection that quiet is dead.
	silenceLimit = 45 * time.Second
)

// Accept asks for a media type other than JSON, such as text/csv for the history.
func Accept(mediaType string) RequestEditorFn {
	return func(_ context.Context, req *http.Request) error {
		req.Header.Set("Accept", mediaType)
		return nil
	}
}

// FollowOptions are all optional.
type FollowOptions struct {
	After   int64       // start after the event with this Seq
	OnEvent func(Event) // called once for each event, in order
	OnRetry func(error) // called with the cause before each reconnection
}

// Follow streams an apply's events until it ends, and returns it as it ended. It reconnects through
// lost connections and server restarts for as long as ctx lasts, missing and repeating nothing, and
// gives up only on a refusal that waiting cannot fix. The client must come from New.
func (c *ClientWithResponses) Follow(ctx context.Context, id string, options FollowOptions) (Apply, error) {
	pause := firstRetry
	for {
		before := options.After
		apply, err := c.followOnce(ctx, id, &options)
		if err == nil {
			return apply, nil
		}
		if ctx.Err() != nil {
			return Apply{}, ctx.Err()
		}
		if options.After > before {
			pause = firstRetry
		}
		wait := pause
		if refusal, ok := errors.AsType[*Error](err); ok {
			if !refusal.Temporary() {
				return Apply{}, err
			}
			wait = max(wait, refusal.RetryAfter)
		}
		if options.OnRetry != nil {
			options.OnRetry(err)
		}
		select {
		case <-ctx.Done():
			return Apply{}, ctx.Err()
		case <-time.After(wait):
		}
		pause = min(2*pause, lastRetry)
	}
}

// followOnce reads one connection's worth of events, moving options.After along.
func (c *ClientWithResponses) followOnce(ctx context.Context, id string, options *FollowOptions) (Apply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(silenceLimit, cancel)
	defer watchdog.Stop()

	resp, err := c.ListEvents(ctx, id, &ListEventsParams{LastEventID: &options.After}, Accept("text/event-stream"))
	if err != nil {
		return Apply{}, err
	}
	defer resp.Body.Close()

	var name, data string
	for lines := bufio.NewReader(resp.Body); ; {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return Apply{}, fmt.Errorf("read the event stream: %w", err)
		}
		watchdog.Reset(silenceLimit)

		switch field, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), ":"); {
		case field == "event":
			name = strings.TrimSpace(value)
		case field == "data":
			data += value
		case strings.TrimSpace(line) != "":
			// A comment, or the id, which the event repeats.
		case name == "end":
			var apply Apply
			err := json.Unmarshal([]byte(data), &apply)
			return apply, err
		case name == "" && data != "":
			var event Event
			if err := json.Unmarshal([]byte(data), &event); err != nil {
				return Apply{}, fmt.Errorf("read an event: %w", err)
			}
			options.After, data = event.Seq, ""
			if options.OnEvent != nil {
				options.OnEvent(event)
			}
		default:
			name, data = "", ""
		}
	}
}
