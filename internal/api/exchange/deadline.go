package exchange

import (
	"io"
	"net/http"
	"time"
)

// writeAllowance is how long a client may take over one write.
const writeAllowance = time.Minute

// AllowWriting moves the server's write deadline, which counts from the start of the request, to
// writeAllowance beyond a pause. A client that stops reading is still cut off.
func AllowWriting(w http.ResponseWriter, pause time.Duration) {
	// It fails only for a writer that has no deadline to move.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(pause + writeAllowance))
}

// Streaming is a writer for responses that outlast the server's write timeout.
func Streaming(w http.ResponseWriter) io.Writer { return streamingWriter{w} }

type streamingWriter struct{ w http.ResponseWriter }

func (s streamingWriter) Write(data []byte) (int, error) {
	AllowWriting(s.w, 0)
	return s.w.Write(data)
}
