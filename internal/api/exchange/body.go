package exchange

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// MaxBody is the most bytes that a request's body may have.
const MaxBody = 1 << 20

// ReadSmallBody reads the body of a request that needs no token.
func ReadSmallBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	var body bytes.Buffer
	if whole, err := readUpTo(&body, r, service.SmallSize); whole || err != nil {
		return body.Bytes(), err
	}
	return nil, leaveUnread(w, r, rack.Errorf(rack.CodeTooLarge, "the body is larger than the limit of %d KiB", service.SmallSize>>10))
}

// ReadBody reads the body of a request whose caller has been identified. One that is not small first waits for
// room, and one of more than MaxBody is refused.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	var body bytes.Buffer
	if whole, err := readUpTo(&body, r, service.SmallSize); whole || err != nil {
		return body.Bytes(), err
	}
	if rec := recordOf(r.Context()); rec.service != nil && r.ContentLength <= MaxBody {
		size := int(r.ContentLength)
		if size < 0 { // it comes in chunks
			size = MaxBody
		}
		if err := rec.service.HoldBody(r.Context(), rec.caller, size); err != nil {
			return nil, leaveUnread(w, r, err)
		}
	}
	if whole, err := readUpTo(&body, r, MaxBody); whole || err != nil {
		return body.Bytes(), err
	}
	return nil, leaveUnread(w, r, rack.Errorf(rack.CodeTooLarge, "the body is larger than the limit of 1 MiB"))
}

// readUpTo reads on until the body ends or has proved larger than most. It reads nothing of one that says so.
func readUpTo(body *bytes.Buffer, r *http.Request, most int) (whole bool, err error) {
	if r.ContentLength > int64(most) {
		return false, nil
	}
	if r.ContentLength > 0 {
		body.Grow(int(r.ContentLength) + bytes.MinRead) // or it would double on the way
	}
	if _, err := body.ReadFrom(io.LimitReader(r.Body, int64(most+1-body.Len()))); err != nil {
		return false, rack.Errorf(rack.CodeBadRequest, "the body did not arrive whole")
	}
	return body.Len() <= most, nil
}

// leaveUnread prepares for the refusal of a request whose body may still be coming, and returns it.
func leaveUnread(w http.ResponseWriter, r *http.Request, refusal error) error {
	// A client that is still sending when the connection closes gets a reset and not the answer,
	// so a body that is not far too large is first read to its end.
	const most, timeout = 16 * MaxBody, time.Second
	if r.ContentLength <= most && http.NewResponseController(w).SetReadDeadline(time.Now().Add(timeout)) == nil {
		_, _ = io.CopyN(io.Discard, r.Body, most)
	}
	// Otherwise net/http waits for more of the body before it sends the answer.
	w.Header().Set("Connection", "close")
	return refusal
}
