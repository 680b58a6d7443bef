package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/rackd/rackd/client"
)

// answerLimit is how long the server may take to begin an answer. A plan reads a whole cluster.
const answerLimit = 90 * time.Second

// connect prefers the environment, then the saved login, and then the identity of a job of GitHub Actions.
// The saved token goes only to the server that it was saved for.
func (c *cli) connect() error {
	given := login{URL: setting("RACKD_URL"), Token: setting("RACKD_TOKEN")}
	if given.URL != "" && given.Token != "" {
		return c.dial(given)
	}
	saved, err := loadLogin()
	if err != nil {
		return err
	}
	if given.URL = cmp.Or(given.URL, saved.URL); given.URL == "" {
		return errors.New("no server is set: run rackctl login URL, or set RACKD_URL and RACKD_TOKEN")
	}
	server, err := parseServer(given.URL)
	if err != nil {
		return err
	}
	if savedFor, err := parseServer(saved.URL); given.Token == "" && err == nil && savedFor.String() == server.String() {
		given.Token = saved.Token
	}
	switch {
	case given.Token != "", inGitHubActions():
		return c.dial(given)
	case saved.Token != "":
		return fmt.Errorf("RACKD_URL is %s, but the saved login is for %s: set RACKD_TOKEN, or run rackctl login", server, saved.URL)
	case setting("GITHUB_ACTIONS") == "true":
		return fmt.Errorf("there is no token for %s: give this job the permission id-token: write, or set RACKD_TOKEN", server)
	}
	return fmt.Errorf("there is no token for %s: set RACKD_TOKEN, or run rackctl login", server)
}

func setting(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// parseServer gives each server one spelling. A bare host means HTTPS.
func parseServer(text string) (*url.URL, error) {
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

func (c *cli) dial(l login) error {
	server, err := parseServer(l.URL)
	if err != nil {
		return err
	}
	if strings.ContainsFunc(l.Token, func(r rune) bool { return r < ' ' }) {
		return errors.New("the token holds a line break or a control character; copy it again")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = answerLimit
	c.server = server.String()
	var sender client.HttpRequestDoer = waitingReads{&http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if l.Token == "" && inGitHubActions() {
		sender = &jobSession{server: c.server, next: sender}
	}
	c.api, err = client.New(c.server, l.Token, client.WithHTTPClient(sender))
	return err
}
