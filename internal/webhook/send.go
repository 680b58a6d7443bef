// Package webhook sends events to receivers, and decides what follows from each answer. It stores nothing.
//
// A receiver's URL is a secret, so nothing that this package returns holds any part of it.
package webhook

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"time"

	"code.dny.dev/ssrf"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/rackd/rackd/internal/rack"
)

const (
	// Timeout is how long a receiver may take to answer.
	Timeout = 15 * time.Second

	firstRetry   = 5 * time.Second
	longestRetry = 6 * time.Hour
	retriedFor   = 72 * time.Hour
	longestPause = time.Hour
	// slackPace is the time between two messages that Slack asks for.
	slackPace = time.Second
)

// NewSecret makes a secret in the form that the libraries of Standard Webhooks take.
func NewSecret() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}

// Sender is safe for concurrent use.
type Sender struct{ client *http.Client }

// guard refuses the addresses that are not public, unless they are allowed.
func guard(allowed []netip.Prefix) *ssrf.Guardian {
	var v4, v6 []netip.Prefix
	for _, prefix := range allowed {
		if prefix.Addr().Is4() {
			v4 = append(v4, prefix)
		} else {
			v6 = append(v6, prefix)
		}
	}
	return ssrf.New(ssrf.WithAnyPort(), ssrf.WithAllowedV4Prefixes(v4...), ssrf.WithAllowedV6Prefixes(v6...))
}

// NewSender reaches public addresses, and those in the allowed ranges. It checks an address as it dials it,
// and so uses no proxy, whose address alone it would see.
func NewSender(allowed []netip.Prefix) *Sender {
	dialer := &net.Dialer{Control: guard(allowed).Safe}
	return &Sender{&http.Client{
		Timeout:       Timeout,
		Transport:     &http.Transport{DialContext: dialer.DialContext, IdleConnTimeout: 30 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Send makes one attempt at a delivery.
func (s *Sender) Send(ctx context.Context, w rack.Webhook, d rack.Delivery) (a rack.Attempt) {
	retry := true
	if resp, err := s.post(ctx, w, d.Event); err != nil {
		a.Error = describe(err)
	} else {
		defer resp.Body.Close()
		_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // so that the connection can be used again
		a, retry = judge(w.Format, resp)
	}
	if w.Format == rack.FormatSlack {
		a.Pause = max(a.Pause, slackPace)
	}
	if a.Error != "" && retry && d.Event.Type != rack.EventTest && time.Since(d.CreatedAt) < retriedFor {
		a.RetryIn = backoff(d.Attempts)
	}
	return a
}

func (s *Sender) post(ctx context.Context, w rack.Webhook, e rack.FleetEvent) (*http.Response, error) {
	body, err := bodyOf(w, e)
	if err != nil {
		return nil, err
	}
	signer, err := standardwebhooks.NewWebhook(w.Secret)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(e.ID, now, body)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "rackd")
	req.Header.Set(standardwebhooks.HeaderWebhookID, e.ID)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return s.client.Do(req)
}

// judge reads an answer, and reports whether trying again could help.
func judge(format rack.WebhookFormat, resp *http.Response) (a rack.Attempt, retry bool) {
	status := resp.StatusCode
	if a.Response = status; status/100 == 2 {
		return a, false
	}
	a.Error = fmt.Sprintf("the receiver answered %d %s", status, http.StatusText(status))
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31); err == nil {
		a.Pause = min(time.Duration(seconds)*time.Second, longestPause)
	}
	switch {
	case status == http.StatusGone:
		a.Gone = true
		a.Error += ", so the webhook is disabled until a test succeeds"
		return a, false
	case status/100 == 3:
		a.Error += ", and rackd follows no redirect"
	case status/100 == 4 && status != http.StatusTooManyRequests && format == rack.FormatSlack:
		return a, false
	}
	return a, true
}

// backoff grows fourfold with each attempt, and varies so that retries do not come all at once.
func backoff(attempts int) time.Duration {
	wait := min(firstRetry<<(2*min(attempts, 10)), longestRetry)
	return wait - mathrand.N(wait/5)
}

// describe leaves the error's own text out, since that quotes the URL or its host.
func describe(err error) string {
	_, lookup := errors.AsType[*net.DNSError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, ssrf.ErrProhibitedIP):
		return "the receiver's address is private, and RACKD_WEBHOOK_ALLOW does not list its range"
	case lookup:
		return "the receiver's name could not be resolved"
	case certificate:
		return "the receiver's certificate is not valid"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "the receiver refused the connection"
	case os.IsTimeout(err):
		return fmt.Sprint("the receiver did not answer within ", Timeout)
	}
	return "the connection to the receiver failed"
}
