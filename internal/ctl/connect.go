package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/dial"
)

// connect prefers the environment, then the saved login, and then the identity of a job of GitHub Actions.
// The saved token goes only to the server that it was saved for.
func (c *cli) connect() error {
	given := login{URL: dial.Setting("RACKD_URL"), Token: dial.Setting("RACKD_TOKEN")}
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
	server, err := dial.ParseServer(given.URL)
	if err != nil {
		return err
	}
	if savedFor, err := dial.ParseServer(saved.URL); given.Token == "" && err == nil && savedFor.String() == server.String() {
		given.Token = saved.Token
	}
	switch {
	case given.Token != "", dial.InGitHubActions():
		return c.dial(given)
	case saved.Token != "":
		return fmt.Errorf("RACKD_URL is %s, but the saved login is for %s: set RACKD_TOKEN, or run rackctl login", server, saved.URL)
	case dial.Setting("GITHUB_ACTIONS") == "true":
		return fmt.Errorf("there is no token for %s: give this job the permission id-token: write, or set RACKD_TOKEN", server)
	}
	return fmt.Errorf("there is no token for %s: set RACKD_TOKEN, or run rackctl login", server)
}

func (c *cli) dial(l login) (err error) {
	c.api, c.server, err = dial.Client(l.URL, l.Token)
	return err
}

// retry is client.Retry with a notice.
func retry[T any](ctx context.Context, c *cli, limit time.Duration, call func() (T, error)) (T, error) {
	return client.Retry(ctx, limit, c.noteRetry, call)
}

func (c *cli) noteRetry(err error) { c.notice("%s; trying again", c.explain(err)) }
