package exchange

import (
	"net/http"
	"sync"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

const (
	// stallCheck is how often a write that has not returned checks its caller's token.
	stallCheck = time.Second
	// buffered is how much of a reply net/http collects before it sends any, so that writing it cannot stall.
	buffered = 2048
)

// reply is the writer that handlers get. What a client has yet to read stays in memory, so each write counts
// against the caller until it returns. The status is held back until the first write, so that a reply for
// which there is no room can still become a refusal.
type reply struct {
	http.ResponseWriter
	request *http.Request
	record  *record
	refuse  func(http.ResponseWriter, *http.Request, error)

	status  int // not sent yet
	refused bool
}

// Unwrap is for http.ResponseController.
func (w *reply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *reply) WriteHeader(status int) { w.status = status }

func (w *reply) sendHeader() {
	if w.status != 0 && w.record.writer.Status() == 0 {
		w.ResponseWriter.WriteHeader(w.status)
	}
}

func (w *reply) Write(data []byte) (int, error) {
	if rec := w.record; rec.service != nil && !w.refused && rec.writer.BytesWritten()+len(data) > buffered {
		release, err := rec.service.HoldReply(w.request.Context(), rec.caller, len(data))
		if err != nil {
			w.replace(err)
		} else {
			defer release()
			defer w.watchToken()()
		}
	}
	if w.refused {
		return len(data), nil // the client has had its answer
	}
	w.sendHeader()
	return w.ResponseWriter.Write(data)
}

// FlushError is for http.ResponseController.
func (w *reply) FlushError() error {
	if w.record.service != nil {
		defer w.watchToken()()
	}
	w.sendHeader()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// replace sends a refusal in place of the reply. A change that was accepted must not read as refused,
// so its connection is broken, which tells the client that the outcome is unknown.
func (w *reply) replace(refusal error) {
	if w.status == http.StatusCreated || w.status == http.StatusAccepted {
		w.sendHeader() // after this, refuse breaks the connection
	}
	w.refused = true
	w.Header().Del("Content-Length")
	w.Header().Del("ETag")
	w.refuse(w.ResponseWriter, w.request, refusal)
}

// watchToken makes a write fail if the caller's token stops being valid before stop is called.
func (w *reply) watchToken() (stop func()) {
	var (
		mu    sync.Mutex
		timer *time.Timer // nil once stopped
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(stallCheck, func() {
		err := w.record.service.Recheck(w.request.Context(), w.record.caller)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case timer == nil:
		case rack.CodeOf(err) == rack.CodeUnauthorized:
			_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now()) // a writer that can stall has one
		default:
			timer.Reset(stallCheck)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}
