package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
)

const eventStream = "text/event-stream"

func (s *server) ListEvents(ctx context.Context, req wire.ListEventsRequestObject) (wire.ListEventsResponseObject, error) {
	after := req.Params.LastEventID
	if after < 0 {
		return nil, rack.Errorf(rack.CodeBadRequest, "Last-Event-ID must be the seq of an event, not %d", after)
	}
	if preferred(ctx, eventStream) == eventStream {
		return stream(func(w http.ResponseWriter) error { return s.streamEvents(ctx, w, req.ID, after) }), nil
	}
	paging, err := pagingOf(req.Params.Limit, req.Params.Cursor)
	if err != nil {
		return nil, err
	}
	page, err := s.service.Events(ctx, callerOf(ctx), req.ID, after, paging)
	if err != nil {
		return nil, err
	}
	return wire.ListEvents200JSONResponse{Items: each(page.Items, eventOf), NextCursor: page.NextCursor}, nil
}

func (s *server) streamEvents(ctx context.Context, w http.ResponseWriter, id string, after int64) error {
	ctx, stop := s.untilClosing(ctx)
	defer stop()
	out := &eventWriter{w: w}
	ended, err := s.service.Follow(ctx, callerOf(ctx), id, after, out.events)
	if err == nil {
		err = out.message("event: end", applyOf(ended))
	}
	switch {
	case err == nil:
	case out.begun:
		// Without the last message the client reconnects, and that request gets the refusal.
		exchange.Note(ctx, "cut_short", err.Error())
	case s.closing.Err() != nil:
		return errClosing()
	default:
		return err
	}
	return nil
}

// eventWriter writes server-sent events. It sends no header until its first write.
type eventWriter struct {
	w     http.ResponseWriter
	begun bool
}

// events sends the events, or a heartbeat if there are none.
func (e *eventWriter) events(events []rack.Event) error {
	if !e.begun {
		e.begun = true
		e.w.Header().Set("Content-Type", eventStream)
		e.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	}
	if len(events) == 0 {
		if _, err := fmt.Fprint(exchange.Streaming(e.w), ": waiting\n\n"); err != nil {
			return err
		}
	}
	for _, event := range events {
		if err := e.message(fmt.Sprint("id: ", event.Seq), eventOf(event)); err != nil {
			return err
		}
	}
	return http.NewResponseController(e.w).Flush()
}

func (e *eventWriter) message(heading string, value any) error {
	var data strings.Builder
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // people read "1 -> 2" in a terminal
	err := encoder.Encode(value) // which ends the line
	if err == nil {
		_, err = fmt.Fprintf(exchange.Streaming(e.w), "%s\ndata: %s\n", heading, data.String())
	}
	return err
}

func eventOf(e rack.Event) wire.Event {
	return wire.Event{Seq: e.Seq, Time: e.Time.UTC(), Level: wire.Level(e.Level), Message: e.Message}
}
