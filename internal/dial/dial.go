// Package dial connects rackctl and the Terraform provider to a server.
package dial

import (
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/rackd/rackd/client"
)

// answerLimit is how long the server may take to begin an answer. A plan reads a whole cluster.
const answerLimit = 90 * time.Second

// Client also returns the server's URL as ParseServer spells it. With no token, a job of GitHub Actions signs in as itself.
func Client(address, token string) (api *client.ClientWithResponses, server string, err error) {
	parsed, err := ParseServer(address)
	if err != nil {
		return nil, "", err
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' }) {
		return nil, "", errors.New("the token holds a line break or a control character; copy it again")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = answerLimit
	server = parsed.String()
	var sender client.HttpRequestDoer = waitingReads{&http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if token == "" && InGitHubActions() {
		sender = &jobSession{server: server, next: sender}
	}
	api, err = client.New(server, token, client.WithHTTPClient(sender))
	return api, server, err
}

// Setting reads an environment variable without the space around it.
func Setting(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// ParseServer gives each server one spelling. A bare host means HTTPS.
func ParseServer(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery+u.Fragment != "" {
		// The text is not repeated, since it may hold a token.
		return nil, errors.New("the server must be a URL such as https://rackd.example.com, with no user, password or query")
	}
	u.Host = strings.ToLower(u.Host)
	u.Path = strings.TrimSuffix(u.Path, "/v1") // every route adds it
	return u, nil
}
