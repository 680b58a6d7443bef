package api

import (
	"context"
	"net/http"
	"time"
)

// writePatience is how long a client may take over one write.
const writePatience = time.Minute

// stream is a response that is written piece by piece. The generated ones copy from a reader, which
// would take a goroutine for each and could not refuse before the first byte.
type stream func(http.ResponseWriter) error

func (s stream) VisitListEventsResponse(w http.ResponseWriter) error  { return s(w) }
func (s stream) VisitListHistoryResponse(w http.ResponseWriter) error { return s(w) }

// allowWriting moves the server's write deadline, which counts from the start of the request, to
// writePatience beyond a pause. A client that stops reading is still cut off.
func allowWriting(w http.ResponseWriter, pause time.Duration) {
	// It fails only for a writer that has no deadline to move.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(pause + writePatience))
}

// patient is a writer for responses that outlast the server's write timeout.
type patient struct{ w http.ResponseWriter }

func (p patient) Write(data []byte) (int, error) {
	allowWriting(p.w, 0)
	return p.w.Write(data)
}

// untilClosing makes ctx end when the server begins to shut down.
func (s *server) untilClosing(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(s.closing, cancel)
	return ctx, func() {
		unhook()
		cancel()
	}
}
