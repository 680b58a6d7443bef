package exchange

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
)

// MaxBody is the most bytes that a request's body may have.
const MaxBody = 1 << 20

// ReadBody reads a request's body. One of more than MaxBody is refused.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > MaxBody {
		return nil, tooLarge(w, r)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge(w, r)
	}
	if err != nil {
		return nil, rack.Errorf(rack.CodeBadRequest, "the body did not arrive whole")
	}
	return body, nil
}

func tooLarge(w http.ResponseWriter, r *http.Request) error {
	// A client that is still sending when the connection closes gets a reset and not the answer,
	// so a body that is only somewhat too large is first read to its end.
	const most, timeout = 16 * MaxBody, time.Second
	if r.ContentLength <= most && http.NewResponseController(w).SetReadDeadline(time.Now().Add(timeout)) == nil {
		_, _ = io.CopyN(io.Discard, r.Body, most)
	}
	// Otherwise net/http waits for more of the body before it sends the answer.
	w.Header().Set("Connection", "close")
	return rack.Errorf(rack.CodeTooLarge, "the body is larger than the limit of 1 MiB")
}

// CheckText refuses text that the database cannot hold. The subject, such as "the path", is for the refusal.
func CheckText(subject, text string) error {
	if err := formats.CheckText(text); err != nil {
		return rack.Errorf(rack.CodeBadRequest, "%s %s", subject, err.Cause)
	}
	return nil
}

// ParseFields reads a query or a form. Unlike net/http, it refuses a broken field instead of dropping it.
func ParseFields(subject, encoded string) (url.Values, error) {
	fields, err := url.ParseQuery(encoded)
	if err != nil {
		return nil, rack.Errorf(rack.CodeBadRequest, "%s is malformed: %v", subject, err)
	}
	for _, values := range fields {
		if err := CheckText(subject, strings.Join(values, " ")); err != nil {
			return nil, err
		}
	}
	return fields, nil
}
