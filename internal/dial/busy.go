package dial

import (
	"net/http"
	"strconv"
	"time"

	"github.com/rackd/rackd/client"
)

// busyRetry is how long a read goes on waiting for a server that asks it to.
const busyRetry = 30 * time.Second

// waitingReads repeats a GET after the time that its Retry-After header names. Other requests use client.Retry.
type waitingReads struct{ next client.HttpRequestDoer }

func (w waitingReads) Do(req *http.Request) (*http.Response, error) {
	for giveUp := time.Now().Add(busyRetry); ; {
		resp, err := w.next.Do(req)
		if err != nil || req.Method != http.MethodGet || resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
			return resp, err
		}
		seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After")) // 0 if it has none
		if seconds <= 0 || float64(seconds) > time.Until(giveUp).Seconds() {
			return resp, nil
		}
		_ = resp.Body.Close()
		select {
		case <-req.Context().Done():
			return nil, req.Context().Err()
		case <-time.After(time.Duration(seconds) * time.Second):
		}
	}
}
