package exchange

import (
	"io"
	"net/http"
	"time"
)

// writePatience is how long a client may take over one write.
const writePatience = time.Minute

// AllowWriting moves the server's write deadline, which counts from the start of the request, to
// writePatience beyond a pause. A client that stops reading is still cut off.
func AllowWriting(w http.ResponseWriter, pause time.Duration) {
	// It fails only for a writer that has no deadline to move.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(pause + writePatience))
}

// Patient is a writer for responses that outlast the server's write timeout.
func Patient(w http.ResponseWriter) io.Writer { return patient{w} }

type patient struct{ w http.ResponseWriter }

func (p patient) Write(data []byte) (int, error) {
	AllowWriting(p.w, 0)
	return p.w.Write(data)
}
