package dial

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/rackd/rackd/client"
)

// GitHub sets these for a job that has the permission id-token: write.
const (
	jobTokenURL    = "ACTIONS_ID_TOKEN_REQUEST_URL"
	jobTokenSecret = "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
)

// InGitHubActions reports whether this process can sign in as a job of GitHub Actions.
func InGitHubActions() bool { return Setting(jobTokenURL) != "" && Setting(jobTokenSecret) != "" }

// jobSession sends each request with a token that it has exchanged the job's identity for. It gets
// another in time, since a job may wait for an approval or an apply for hours.
type jobSession struct {
	server string
	next   client.HttpRequestDoer

	mu      sync.Mutex
	token   string
	renewAt time.Time
}

func (j *jobSession) Do(req *http.Request) (*http.Response, error) {
	token, err := j.current(req.Context())
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	return j.next.Do(req)
}

func (j *jobSession) current(ctx context.Context) (string, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if time.Now().Before(j.renewAt) {
		return j.token, nil
	}
	identity, err := j.askGitHub(ctx)
	if err != nil {
		return "", fmt.Errorf("GitHub gave this job no identity token: %v", err) //nolint:errorlint // it must not read as a failure to reach rackd
	}
	api, err := client.New(j.server, "none", client.WithHTTPClient(j.next))
	if err != nil {
		return "", err
	}
	resp, err := api.ExchangeTokenWithResponse(ctx, client.ExchangeRequest{Token: identity})
	if err != nil {
		return "", err
	}
	j.token, j.renewAt = resp.JSON201.Token, time.Now().Add(time.Until(resp.JSON201.ExpiresAt)/2)
	return j.token, nil
}

// askGitHub chooses the audience itself. A server that could name one would get the job's tokens for other services.
func (j *jobSession) askGitHub(ctx context.Context) (string, error) {
	address, err := url.Parse(Setting(jobTokenURL))
	if err != nil {
		return "", err
	}
	query := address.Query()
	query.Set("audience", cmp.Or(Setting("RACKD_AUDIENCE"), j.server))
	address.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+Setting(jobTokenSecret))
	resp, err := j.next.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var answer struct{ Value string }
	if resp.StatusCode != http.StatusOK || json.NewDecoder(resp.Body).Decode(&answer) != nil || answer.Value == "" {
		return "", fmt.Errorf("it answered %s", resp.Status)
	}
	return answer.Value, nil
}
