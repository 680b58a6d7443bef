// Package postgres runs a private PostgreSQL server from installed binaries, for dev mode and tests.
//
// The server listens on 127.0.0.1 only, has no Unix socket, and wants a random password that is kept
// in its directory. It stops when the program that started it ends, however that program ends.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

const superuser = "rackd"

// ErrInUse means that another running program holds the directory.
var ErrInUse = errors.New("in use by another running rackd")

// Options say where a server keeps its data and what that data is worth.
type Options struct {
	// Dir holds the data, the password and the log. It is created if it is missing.
	Dir string
	// Disposable trades durability for speed, and removes Dir when the server is closed or its parent ends.
	Disposable bool
}

// Server is a private Postgres. URL may be called at any time; the other methods, one at a time.
type Server struct {
	opts     Options
	bin      string
	account  *syscall.Credential // nil: our own
	dir      *os.File            // holds the lock
	shared   *os.File            // the directory again, for children, who must not inherit the lock
	password string
	port     int
	process  *process // nil while stopped
}

// Start creates the database cluster if need be, and returns once the server accepts connections.
func Start(ctx context.Context, opts Options) (*Server, error) {
	account, err := unprivileged()
	if err != nil {
		return nil, err
	}
	if opts.Dir, err = filepath.Abs(opts.Dir); err != nil {
		return nil, err
	}
	s := &Server{opts: opts, account: account}
	if err := s.lock(); err != nil {
		return nil, err
	}
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// URL is the connection string of a database, password included. Database "postgres" always exists.
func (s *Server) URL(database string) string {
	u := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(superuser, s.password),
		Host:     net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)),
		Path:     database,
		RawQuery: "sslmode=disable",
	}
	return u.String()
}

// Stop shuts the server down cleanly, ending its sessions. It keeps the directory for Resume.
func (s *Server) Stop() { s.halt(syscall.SIGINT) }

// Crash stops the server without a checkpoint, so that Resume goes through crash recovery.
func (s *Server) Crash() { s.halt(syscall.SIGQUIT) }

// Resume starts a stopped server again, at the same URL.
func (s *Server) Resume(ctx context.Context) error {
	if s.process != nil {
		return nil
	}
	return s.launch(ctx, false)
}

// Close stops the server and releases its directory.
func (s *Server) Close() error {
	if !s.opts.Disposable {
		s.Stop()
		return errors.Join(s.shared.Close(), s.dir.Close())
	}
	s.Crash()
	return errors.Join(os.RemoveAll(s.opts.Dir), s.shared.Close(), s.dir.Close())
}

func (s *Server) path(name string) string { return filepath.Join(s.opts.Dir, name) }

// lock takes the directory. The kernel drops the lock with our process, so it is never stale.
func (s *Server) lock() error {
	if err := os.MkdirAll(s.opts.Dir, 0o700); err != nil {
		return err
	}
	dir, err := os.Open(s.opts.Dir)
	if err != nil {
		return err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		dir.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrInUse
		}
		return fmt.Errorf("directory %s: %w", s.opts.Dir, err)
	}
	if s.shared, err = os.Open(s.opts.Dir); err != nil {
		dir.Close()
		return err
	}
	s.dir = dir
	return nil
}

func (s *Server) open(ctx context.Context) error {
	if s.account != nil {
		// The account may pass through; everything inside is closed to others.
		if err := s.dir.Chmod(0o711); err != nil {
			return err
		}
	}
	// Data can be opened only by the major version that wrote it.
	version, err := os.ReadFile(s.path("data/PG_VERSION"))
	fresh := errors.Is(err, fs.ErrNotExist)
	if err != nil && !fresh {
		return err
	}
	if s.bin, err = s.findBinaries(ctx, string(version)); err != nil {
		return err
	}
	if fresh {
		if err := s.initialise(ctx); err != nil {
			return fmt.Errorf("creating the database in %s: %w", s.opts.Dir, err)
		}
	}
	password, err := os.ReadFile(s.path("password"))
	if err != nil {
		return err
	}
	s.password = string(password)
	return s.launch(ctx, true)
}

// initialise builds the cluster under another name first, so that an interrupted run leaves no half-made one.
func (s *Server) initialise(ctx context.Context) error {
	const draft = "data.new"
	if err := errors.Join(
		os.RemoveAll(s.path(draft)),
		os.Mkdir(s.path(draft), 0o700),
		os.WriteFile(s.path("password"), []byte(rand.Text()), 0o600),
		s.handOver(draft),
		s.handOver("password"),
	); err != nil {
		return err
	}
	args := []string{
		"--pgdata", s.childPath(draft), "--username", superuser, "--pwfile", s.childPath("password"),
		"--encoding", "UTF8", "--locale", "C",
	}
	if s.opts.Disposable {
		// SCRAM's key stretching would cost tests milliseconds per connection, and adds nothing to a random password.
		args = append(args, "--auth", "md5", "--no-sync")
	} else {
		args = append(args, "--auth", "scram-sha-256")
	}
	if out, err := s.command(ctx, filepath.Join(s.bin, "initdb"), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return os.Rename(s.path(draft), s.path("data"))
}
