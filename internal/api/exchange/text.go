package exchange

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/rackd/rackd/internal/rack"
)

// MaxBody is the most bytes that a request's body may have.
const MaxBody = 1 << 20

// ReadBody reads a request's body. One that declares more than MaxBody is refused unread.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > MaxBody {
		return nil, tooLarge(w)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge(w)
	}
	if err != nil {
		return nil, rack.Errorf(rack.CodeBadRequest, "the body did not arrive whole")
	}
	return body, nil
}

func tooLarge(w http.ResponseWriter) error {
	// Otherwise net/http waits for more of the body before it sends the answer.
	w.Header().Set("Connection", "close")
	return rack.Errorf(rack.CodeTooLarge, "the body is larger than the limit of 1 MiB")
}

// CheckText refuses text that the database cannot hold. The subject, such as "the path", is for the refusal.
func CheckText(subject, text string) error {
	switch {
	case !utf8.ValidString(text):
		return rack.Errorf(rack.CodeBadRequest, "%s is not valid UTF-8", subject)
	case strings.Contains(text, "\x00"):
		return rack.Errorf(rack.CodeBadRequest, "%s contains a NUL character", subject)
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
