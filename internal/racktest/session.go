package racktest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
)

// transport uses no proxy.
var transport = &http.Transport{MaxIdleConnsPerHost: 32, ResponseHeaderTimeout: Patience}

// placeholder is the host of a Session's requests, until they are sent.
const placeholder = "rackd.invalid"

// Session makes requests with one token.
type Session struct {
	// Client is the generated client. It returns refusals as errors (see Refusal), and is safe in any goroutine.
	Client *client.ClientWithResponses
	Token  string

	t    testing.TB
	base func() string
}

// NewSession is for a server that the Env did not start. base is asked for its URL at each request.
func NewSession(t testing.TB, base func() string, token string) *Session {
	t.Helper()
	s := &Session{Token: token, t: t, base: base}
	var err error
	s.Client, err = client.New("http://"+placeholder, token, client.WithHTTPClient(sender{s}))
	require.NoError(t, err)
	return s
}

// As creates a token of that role, limited to the rack patterns if there are any.
func (e *Env) As(role client.Role, racks ...string) *Session {
	e.t.Helper()
	return e.NewToken(client.CreateTokenRequest{Name: fmt.Sprintf("%s-%d", role, e.tokens.Add(1)), Role: role, Racks: racks})
}

// NewToken creates a token, and returns a session that uses it.
func (s *Session) NewToken(request client.CreateTokenRequest) *Session {
	s.t.Helper()
	created, err := s.Client.CreateTokenWithResponse(s.t.Context(), nil, request)
	require.NoError(s.t, err)
	return s.WithToken(created.JSON201.Token)
}

// WithToken is the session with another token. If it is empty, Do sends no Authorization header.
func (s *Session) WithToken(token string) *Session { return NewSession(s.t, s.base, token) }

// Response is a whole answer.
type Response struct {
	Status int
	Header http.Header
	Body   string

	t testing.TB
}

// Do sends a request exactly as given, and follows no redirect. Headers are spelled as for curl: "If-Match: x".
func (s *Session) Do(method, path, body string, headers ...string) Response {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+placeholder+path, strings.NewReader(body))
	require.NoError(s.t, err)
	if s.Token != "" {
		req.Header.Set("Authorization", "Bearer "+s.Token)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		req.Header.Set(name, strings.TrimSpace(value))
	}
	resp, err := sender{s}.Do(req)
	require.NoError(s.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	return Response{Status: resp.StatusCode, Header: resp.Header, Body: string(text), t: s.t}
}

// Get is Do without a body.
func (s *Session) Get(path string, headers ...string) Response {
	s.t.Helper()
	return s.Do(http.MethodGet, path, "", headers...)
}

// Decode requires that status, and reads the body as a T, such as client.Apply or client.Problem.
func Decode[T any](r Response, status int) (value T) {
	r.t.Helper()
	require.Equal(r.t, status, r.Status, r.Body)
	require.NoError(r.t, json.Unmarshal([]byte(r.Body), &value), r.Body)
	return value
}

// Refusal requires that err, from the generated client, is a refusal with that code.
func Refusal(t testing.TB, err error, code client.Code) *client.Error {
	t.Helper()
	refusal, ok := errors.AsType[*client.Error](err)
	require.True(t, ok, "want refusal %s, got error %v", code, err)
	require.Equal(t, code, refusal.Code, refusal.Detail)
	return refusal
}

// sender addresses a session's request to its server, and checks the response.
type sender struct{ *Session }

func (s sender) Do(req *http.Request) (*http.Response, error) {
	base, err := url.Parse(s.base())
	if err != nil || base.Host == "" {
		return nil, errors.New("no server is up")
	}
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host, req.Host = base.Scheme, base.Host, base.Host
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if err := checkResponse(req, resp); err != nil {
		s.t.Errorf("the %d answer to %s %s breaks openapi.yaml: %v", resp.StatusCode, req.Method, req.URL.Path, err)
	}
	return resp, nil
}
