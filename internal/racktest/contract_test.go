package racktest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckResponse(t *testing.T) {
	t.Parallel()
	const params = `{"revision":1,"version":"3.25.7","params":{}}`
	for name, c := range map[string]struct {
		path, contentType, body string
		status                  int
		conforms                bool
	}{
		"a good answer":             {"/v1/racks/a/params", "application/json", params, 200, true},
		"a stream":                  {"/v1/applies/a/events", "text/event-stream", ": hello\n\n", 200, true},
		"a route of the convox CLI": {"/convox/racks", "application/json", `[]`, 200, true},
		"a missing field":           {"/v1/racks/a/params", "application/json", `{"revision":1}`, 200, false},
		"an undeclared status":      {"/v1/racks/a/params", "application/json", params, 201, false},
		"an error in plain text":    {"/v1/racks/a/params", "text/plain", "no", 400, false},
		"an undeclared route":       {"/v1/other", "application/json", `{}`, 200, false},
		"a problem without a code":  {"/v1/other", problemType, `{"detail":"no"}`, 404, false},
	} {
		resp := &http.Response{StatusCode: c.status, Header: http.Header{"Content-Type": {c.contentType}}, Body: io.NopCloser(strings.NewReader(c.body))}
		err := checkResponse(httptest.NewRequest(http.MethodGet, c.path, nil), resp)
		require.Equal(t, c.conforms, err == nil, "%s: %v", name, err)
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.Equal(t, c.body, string(body), name)
	}
}
