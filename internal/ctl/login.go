package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/ctl/input"
)

// answerLimit is how long the server may take to begin an answer. A plan reads a whole cluster.
const answerLimit = 90 * time.Second

// login is a server and the token for it, as the login file keeps them.
type login struct {
	URL   string `json:"url"`
	Token string `json:"token"`
}

// connect prefers the environment. The saved token goes only to the server that it was saved for.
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
	case given.Token != "":
		return c.dial(given)
	case saved.Token != "":
		return fmt.Errorf("RACKD_URL is %s, but the saved login is for %s: set RACKD_TOKEN, or run rackctl login", server, saved.URL)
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
	c.api, err = client.New(c.server, l.Token, client.WithHTTPClient(waitingReads{&http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}))
	return err
}

func loginPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "rackd", "login.json"), err
}

// loadLogin returns the zero login if none is saved.
func loadLogin() (saved login, err error) {
	path, err := loginPath()
	if err != nil {
		return login{}, nil //nolint:nilerr // with no home directory, nothing can have been saved
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return login{}, nil
	case err != nil:
		return login{}, err
	case info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows":
		return login{}, fmt.Errorf("%s holds a token, and other users have access to it: run chmod 600 on it", path)
	}
	file, err := input.ReadFile(path)
	if err == nil {
		err = json.Unmarshal([]byte(file.Text), &saved)
	}
	if err != nil {
		return login{}, fmt.Errorf("the saved login in %s is damaged (%w): run rackctl login again", path, err)
	}
	return saved, nil
}

// save replaces the file with one that was private from its first byte.
func (l login) save() error {
	path, err := loginPath()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "login-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := cmp.Or(json.NewEncoder(file).Encode(l), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (c *cli) loginCommand() *cobra.Command {
	var token string
	cmd := c.offline(&cobra.Command{
		Use:   "login [URL]",
		Short: "Check a token and save it",
		Long: `Check a token and save it, in a file that only you can read.

The token comes from --token, else from RACKD_TOKEN, else from a prompt or standard input.`,
		Example: "  rackctl login https://rackd.example.com",
	}, func(ctx context.Context, args []string) error {
		address := cmp.Or(append(args, setting("RACKD_URL"))...)
		if address == "" {
			return errors.New("name the server, as in: rackctl login https://rackd.example.com")
		}
		return c.logIn(ctx, address, cmp.Or(strings.TrimSpace(token), setting("RACKD_TOKEN")))
	})
	cmd.Flags().StringVarP(&token, "token", "t", "", "the token; other users of this machine may see it in the list of processes")
	return cmd
}

func (c *cli) logIn(ctx context.Context, address, token string) error {
	server, err := parseServer(address)
	if err != nil {
		return err
	}
	if host := server.Hostname(); server.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		c.stderr.Level(client.LevelWarning, "over http:// the token travels unencrypted")
	}
	if token == "" {
		if token, err = c.askSecret(ctx, "Token:"); err != nil {
			return err
		}
	}
	l := login{URL: server.String(), Token: token}
	if err := c.dial(l); err != nil {
		return err
	}
	who, err := c.api.GetIdentityWithResponse(ctx, nil)
	if refusedWith(err, client.CodeUnauthorized) {
		return fmt.Errorf("%s does not accept this token, so nothing was saved", server)
	} else if err != nil {
		return err
	}
	if err := l.save(); err != nil {
		return fmt.Errorf("save the login: %w", err)
	}
	return c.done(who.JSON200, fmt.Sprintf("Logging in to %s as %s (%s)", server, who.JSON200.Name, who.JSON200.Role))
}

func (c *cli) logoutCommand() *cobra.Command {
	return c.offline(&cobra.Command{Use: "logout", Short: "Delete the saved login"}, func(context.Context, []string) error {
		path, err := loginPath()
		if err == nil {
			err = os.Remove(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return c.done(map[string]bool{"removed": err == nil}, "Logging out")
	})
}

func (c *cli) whoamiCommand() *cobra.Command {
	return c.online(&cobra.Command{Use: "whoami", Short: "Show the server and the token in use"}, func(ctx context.Context, _ []string) error {
		resp, err := c.api.GetIdentityWithResponse(ctx, nil)
		if err != nil {
			return err
		}
		who := resp.JSON200
		return c.answer(who, func(p *display.Printer) {
			p.Table(nil, [][]string{{"Server", c.server}, {"Token", who.Name}, {"Role", roleOf(who.Role, who.Delegate)}, {"Racks", reachOf(who.Racks)}})
		})
	})
}
