package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	startTimeout = 2 * time.Minute
	// busyTimeout is how long a predecessor gets to let go of the data or the port.
	busyTimeout = 30 * time.Second
)

// watchdogScript stops the server when its standard input closes, which the kernel does when we die.
// Its arguments are the server's pid, the server's pid file, and a directory to remove, if any.
const watchdogScript = `
read -r _
kill -INT "$1"
[ -n "$3" ] || exit 0
tries=0
while [ -e "$2" ] && [ $((tries += 1)) -lt 300 ]; do sleep 0.1; done
rm -rf "$3"
`

var errBusy = errors.New("its data or its port is in use")

// process is one run of the server.
type process struct {
	server *os.Process
	exited chan struct{}
}

// launch starts the server, on a free port if anyPort is set.
func (s *Server) launch(ctx context.Context, anyPort bool) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for giveUp := time.Now().Add(busyTimeout); ; time.Sleep(200 * time.Millisecond) {
		if anyPort {
			port, err := freePort()
			if err != nil {
				return err
			}
			s.port = port
		}
		if err := s.spawn(); err != nil {
			return fmt.Errorf("starting Postgres: %w", err)
		}
		err := s.awaitReady(ctx)
		if err == nil {
			return nil
		}
		s.Crash()
		if !errors.Is(err, errBusy) || time.Now().After(giveUp) {
			return fmt.Errorf("starting Postgres in %s: %w", s.opts.Dir, err)
		}
	}
}

func (s *Server) spawn() error {
	log, err := os.OpenFile(s.path("postgres.log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	settings := []string{
		"listen_addresses=127.0.0.1", "port=" + strconv.Itoa(s.port), "unix_socket_directories=",
		"max_connections=400", "timezone=UTC0", "log_timezone=UTC0", "log_checkpoints=off",
	}
	remove := ""
	if s.opts.Disposable {
		settings = append(settings, "fsync=off", "full_page_writes=off", "wal_level=minimal", "max_wal_senders=0", "jit=off", "wal_init_zero=off")
		remove = s.opts.Dir
	}
	args := []string{"-D", s.childPath("data")}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	server := s.command(context.Background(), filepath.Join(s.bin, "postgres"), args...)
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		return err
	}

	watchdog := exec.Command("/bin/sh", "-c", watchdogScript, "rackd-postgres-watchdog",
		strconv.Itoa(server.Process.Pid), s.path("data/postmaster.pid"), remove)
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err = watchdog.StdinPipe(); err == nil { // open until watchdog.Wait
		err = watchdog.Start()
	}
	if err != nil {
		return errors.Join(err, server.Process.Kill(), server.Wait())
	}

	p := &process{server: server.Process, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = server.Wait() // the log says why it ended
		// The pid is free for reuse now, so the watchdog must never signal it.
		_ = watchdog.Process.Kill()
		_ = watchdog.Wait()
	}()
	s.process = p
	return nil
}

func (s *Server) awaitReady(ctx context.Context) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		conn, err := pgconn.Connect(attempt, s.URL("postgres"))
		cancel()
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-s.process.exited:
			return s.whyExited()
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (s *Server) whyExited() error {
	log, err := os.ReadFile(s.path("postgres.log"))
	if err != nil {
		return err
	}
	text := strings.TrimSpace(string(log))
	if strings.Contains(text, "already exists") || strings.Contains(text, " in use") {
		return fmt.Errorf("%w:\n%s", errBusy, text)
	}
	return fmt.Errorf("it exited:\n%s", text)
}

func (s *Server) halt(signal syscall.Signal) {
	if s.process == nil {
		return
	}
	_ = s.process.server.Signal(signal) // fails only if it has already exited
	<-s.process.exited
	s.process = nil
}

func freePort() (int, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port, nil
}
