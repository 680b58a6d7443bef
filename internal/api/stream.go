package api

import (
	"context"
	"net/http"
)

// stream is a response that is written piece by piece. The generated ones copy from a reader, which
// would take a goroutine for each and could not refuse before the first byte.
type stream func(http.ResponseWriter) error

func (s stream) VisitListEventsResponse(w http.ResponseWriter) error  { return s(w) }
func (s stream) VisitListHistoryResponse(w http.ResponseWriter) error { return s(w) }
func (s stream) VisitListAuditResponse(w http.ResponseWriter) error   { return s(w) }

// untilClosing makes ctx end when the server begins to shut down.
func (s *server) untilClosing(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(s.closing, cancel)
	return ctx, func() {
		unhook()
		cancel()
	}
}
