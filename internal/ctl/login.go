package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/ctl/input"
	"github.com/rackd/rackd/internal/dial"
)

// login is a server and the token for it, as the login file keeps them.
type login struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	// Session means that the token is that of a session, which logging out ends.
	Session bool `json:"session,omitempty"`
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
		Short: "Log in with a code or a token",
		Long: `Log in, and save the login in a file that only you can read.

A token comes from --token, else from RACKD_TOKEN, else from standard input. Without one it shows
a code for you to confirm in the console, and on a terminal also takes a token that you paste.`,
		Example: "  rackctl login https://rackd.example.com",
	}, func(ctx context.Context, args []string) error {
		address := cmp.Or(append(args, dial.Setting("RACKD_URL"))...)
		if address == "" {
			return errors.New("name the server, as in: rackctl login https://rackd.example.com")
		}
		return c.logIn(ctx, address, cmp.Or(strings.TrimSpace(token), dial.Setting("RACKD_TOKEN")))
	})
	cmd.Flags().StringVarP(&token, "token", "t", "", "the token; other users of this machine may see it in the list of processes")
	return cmd
}

func (c *cli) logIn(ctx context.Context, address, token string) error {
	server, err := dial.ParseServer(address)
	if err != nil {
		return err
	}
	if host := server.Hostname(); server.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		c.stderr.Level(client.LevelWarning, "over http:// the token travels unencrypted")
	}
	l := login{URL: server.String(), Token: token}
	if token == "" {
		if l, err = c.askLogin(ctx, l.URL); err != nil {
			return err
		}
	}
	if err := c.dial(l); err != nil {
		return err
	}
	who, err := c.api.GetIdentityWithResponse(ctx, nil)
	if client.RefusedWith(err, client.CodeUnauthorized) {
		return fmt.Errorf("%s does not accept this token, so nothing was saved", server)
	} else if err != nil {
		return err
	}
	if err := l.save(); err != nil {
		return fmt.Errorf("save the login: %w", err)
	}
	return c.done(who.JSON200, fmt.Sprintf("Logging in to %s as %s (%s)", server, who.JSON200.Name, who.JSON200.Role))
}

// askLogin takes a token from standard input, or else the session of a code that someone confirms, whichever comes first.
func (c *cli) askLogin(ctx context.Context, server string) (login, error) {
	pasted := login{URL: server}
	var err error
	if !stdinIsTerminal() {
		if pasted.Token, err = c.askSecret(ctx, ""); !errors.Is(err, input.ErrEmpty) || dial.Setting("CI") != "" { // where nobody would confirm a code
			return pasted, err
		}
	}
	if err := c.dial(login{URL: server, Token: "none"}); err != nil {
		return pasted, err
	}
	begun, err := c.api.BeginLoginWithResponse(ctx)
	if err != nil && stdinIsTerminal() {
		c.notice("there is no code to confirm: %s", c.explain(err))
		pasted.Token, err = c.askSecret(ctx, "Token:")
	}
	if err != nil || begun == nil {
		return pasted, err
	}
	session := login{URL: server, Token: begun.JSON201.Token, Session: true}
	if err := c.dial(session); err != nil {
		return pasted, err
	}
	c.stderr.Line("Open %s/login/code and type this code: %s", server, begun.JSON201.Code)

	waiting, stop := context.WithCancel(ctx)
	var prompt sync.WaitGroup
	if stdinIsTerminal() {
		c.stderr.Line("Or paste a token here.")
		prompt.Go(func() {
			if pasted.Token, _ = c.askSecret(waiting, "Token:"); pasted.Token != "" { // after an empty line the code still counts
				stop()
			}
		})
	}
	err = c.awaitConfirmation(waiting, begun.JSON201.ExpiresAt)
	stop()
	prompt.Wait()
	if pasted.Token != "" {
		return pasted, nil
	}
	return session, err
}

// awaitConfirmation returns once the token in use works.
func (c *cli) awaitConfirmation(ctx context.Context, expiry time.Time) error {
	const period = 2 * time.Second
	for giveUp := time.Now().Add(max(time.Until(expiry), time.Minute) + period); time.Now().Before(giveUp); { // the two clocks may differ
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(period):
		}
		if _, err := c.api.GetIdentityWithResponse(ctx, nil); err == nil {
			return nil
		}
	}
	return errors.New("nobody confirmed the code in time, so nothing was saved")
}

// endSession ends a saved session on its server. A failure there does not keep the login on this machine.
func (c *cli) endSession(ctx context.Context) {
	saved, err := loadLogin()
	if err != nil || !saved.Session {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, client.ShortRetry)
	defer cancel()
	if err = c.dial(saved); err == nil {
		_, err = c.api.EndSessionWithResponse(ctx)
	}
	if err != nil && !client.RefusedWith(err, client.CodeUnauthorized) {
		c.stderr.Level(client.LevelWarning, "the session stays valid until it expires: "+c.explain(err))
	}
}

func (c *cli) logoutCommand() *cobra.Command {
	return c.offline(&cobra.Command{Use: "logout", Short: "Delete the saved login, and end its session"}, func(ctx context.Context, _ []string) error {
		c.endSession(ctx)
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
	return c.online(&cobra.Command{Use: "whoami", Short: "Show the server, and who it takes you for"}, func(ctx context.Context, _ []string) error {
		resp, err := c.api.GetIdentityWithResponse(ctx, nil)
		if err != nil {
			return err
		}
		who := resp.JSON200
		return c.answer(who, func(p *display.Printer) {
			kind := cmp.Or(map[string]string{"user": "User", "job": "Job"}[who.Kind], "Token")
			p.Table(nil, [][]string{{"Server", c.server}, {kind, who.Name}, {"Role", roleOf(who.Role, who.Delegate)}, {"Racks", reachOf(who.Racks)}})
		})
	})
}
