// Package client is the Go client of rackd's API. Its types and calls are generated from openapi.yaml.
//
//	c, err := client.New("https://rackd.example.com", token)
//	accepted, err := c.SetParamsWithResponse(ctx, "my-rack", nil, client.SetParamsRequest{
//		Params: client.TypedValues{"node_disk": 50},
//	})
//	apply, err := c.Follow(ctx, accepted.JSON202.ID, client.FollowOptions{OnEvent: show})
//
// Submit does more than the bare call: it plans, has risks confirmed, retries safely, and files a proposal where one is needed.
package client

//go:generate oapi-codegen -config oapi-codegen.yaml ../openapi.yaml

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// New makes a client that sends the bearer token and returns every refusal as an *Error. A call
// that returns no error therefore holds its successful body, such as JSON200.
func New(server, token string, options ...ClientOption) (*ClientWithResponses, error) {
	if u, err := url.Parse(server); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, fmt.Errorf("server %q is not a URL such as https://rackd.example.com", server)
	}
	// A followed 301 or 302 turns a write into a read, which would then look like success.
	direct := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	c, err := NewClient(server, append([]ClientOption{WithHTTPClient(direct)}, options...)...)
	if err != nil {
		return nil, err
	}
	c.Client = doer{next: c.Client, token: token}
	return &ClientWithResponses{c}, nil
}

// Error is an answer other than success. If it came from a proxy and not from rackd, Code is empty.
type Error struct {
	Problem
	RetryAfter time.Duration // zero unless the server named a time
}

func (e *Error) Error() string { return e.Detail }

// Temporary reports whether the same request may succeed later.
func (e *Error) Temporary() bool {
	return e.Status == http.StatusTooManyRequests || e.Status >= http.StatusInternalServerError
}

var mediaTypes = []string{"application/json", "application/jsonl", "application/yaml", "text/csv", "text/event-stream"}

type doer struct {
	next  HttpRequestDoer
	token string
}

func (d doer) Do(req *http.Request) (*http.Response, error) {
	req.Header.Set("Authorization", "Bearer "+d.token)
	resp, err := d.next.Do(req)
	if err != nil {
		return nil, err
	}
	// A success of another type is a proxy's sign-in page, or the wrong server.
	mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	if resp.StatusCode == http.StatusNoContent || resp.StatusCode < http.StatusMultipleChoices && slices.Contains(mediaTypes, mediaType) {
		return resp, nil
	}
	defer resp.Body.Close()

	const maxProblem = 8 << 20
	refusal := &Error{}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxProblem)).Decode(&refusal.Problem); err != nil || refusal.Code == "" {
		refusal.Problem = Problem{Detail: fmt.Sprintf("%s %s: the answer (%s) is not rackd's", req.Method, req.URL.Redacted(), resp.Status)}
	}
	refusal.Status = resp.StatusCode
	if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil {
		refusal.RetryAfter = time.Duration(seconds) * time.Second
	}
	return nil, refusal
}

// ForWrite marks a plan as made for a write, so that whatever stops it goes in the audit log. That includes
// risks, unless the caller can confirm them.
func ForWrite(canConfirm bool) RequestEditorFn {
	intent := "unconfirmed-write"
	if canConfirm {
		intent = "write"
	}
	return func(_ context.Context, req *http.Request) error {
		req.Header.Set("X-Rackd-Intent", intent)
		return nil
	}
}

// Open reports whether the proposal may still start.
func (s ProposalStatus) Open() bool { return s == ProposalStatusPending || s == ProposalStatusApproved }

// Ended reports whether the status is final.
func (s Status) Ended() bool {
	return s != StatusQueued && s != StatusRunning && s != StatusRollingBack
}

// Ended reports whether the status is final.
func (s RolloutStatus) Ended() bool {
	return s == RolloutStatusSucceeded || s == RolloutStatusCancelled
}

// RefusedWith reports whether err is the server's refusal with that code.
func RefusedWith(err error, code Code) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code == code
}

// HasChanges reports whether applying the plan would alter a value or the cluster.
func (p Plan) HasChanges() bool { return len(p.Changes)+len(p.Steps) > 0 }
