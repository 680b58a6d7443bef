package bench

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/postgres"
	"github.com/rackd/rackd/internal/sandbox"
)

var binary = flag.String("rackd", "../bin/rackd", "the program to measure")

const (
	token = "token-of-the-benchmarks"
	// patience bounds every wait.
	patience = 10 * time.Minute
)

// A site is a durable Postgres and a sandbox, for one benchmark.
type site struct {
	b        *testing.B
	postgres *postgres.Server
	cloud    *sandbox.Sandbox
}

func newSite(b *testing.B) *site {
	b.Helper()
	s := &site{b: b}
	// Not TempDir, whose parent is closed to the account that runs Postgres for root.
	dir, err := os.MkdirTemp("", "rackd-bench-")
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, os.RemoveAll(dir)) })
	s.postgres, err = postgres.Start(b.Context(), postgres.Options{Dir: dir})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, s.postgres.Close()) })
	s.cloud, err = sandbox.Start(sandbox.Options{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, s.cloud.Close()) })

	var durable bool
	require.NoError(b, s.connect("postgres").QueryRow(b.Context(),
		`SELECT current_setting('fsync') = 'on' AND current_setting('synchronous_commit') = 'on'`).Scan(&durable))
	require.True(b, durable)
	return s
}

func (s *site) connect(database string) *pgx.Conn {
	conn, err := pgx.Connect(s.b.Context(), s.postgres.URL(database))
	require.NoError(s.b, err)
	s.b.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

// A replica is the real program, in a process of its own.
type replica struct {
	*client.ClientWithResponses
	b       *testing.B
	address string
	cmd     *exec.Cmd
}

// serve starts a replica. Every setting is the default, but for the limit on a token's requests.
func (s *site) serve(role string, settings ...string) *replica {
	b := s.b
	b.Helper()
	log, err := os.Create(filepath.Join(b.TempDir(), "log"))
	require.NoError(b, err)
	defer log.Close()
	r := &replica{b: b, cmd: exec.Command(*binary, "serve", "--role", role)}
	r.cmd.Stderr = log
	r.cmd.Env = slices.Concat(s.cloud.Env(), []string{
		"DATABASE_URL=" + s.postgres.URL("postgres"), "RACKD_LISTEN=127.0.0.1:0", "RACKD_BOOTSTRAP_TOKEN=" + token, "RACKD_RATE_LIMIT=0",
	}, settings)
	require.NoError(b, r.cmd.Start(), "run: make build")
	b.Cleanup(func() {
		r.kill()
		if text, _ := os.ReadFile(log.Name()); b.Failed() {
			b.Logf("the end of the server's log:\n%s", text[max(0, len(text)-2000):])
		}
	})

	var url string
	until(b, "the server to start", func() bool {
		url = startedAt(b, log.Name())
		return url != ""
	})
	r.address = strings.TrimPrefix(url, "http://")
	transport := &http.Transport{MaxIdleConnsPerHost: connections}
	b.Cleanup(transport.CloseIdleConnections)
	r.ClientWithResponses, err = client.New(url, token, client.WithHTTPClient(&http.Client{Transport: transport}))
	require.NoError(b, err)
	return r
}

// startedAt is the URL that the log announces, if it has yet.
func startedAt(b *testing.B, path string) string {
	log, err := os.Open(path)
	require.NoError(b, err)
	defer log.Close()
	for lines := bufio.NewScanner(log); lines.Scan(); {
		require.False(b, strings.HasPrefix(lines.Text(), "rackd:"), lines.Text())
		var line struct{ Msg, URL string }
		if json.Unmarshal(lines.Bytes(), &line) == nil && line.Msg == "started" {
			return line.URL
		}
	}
	return ""
}

// kill is kill -9. It returns once the process is gone, and may be called again.
func (r *replica) kill() {
	_ = r.cmd.Process.Kill()
	_ = r.cmd.Wait()
}

// peakMegabytes kills the replica, and returns the most memory that it ever had resident.
func (r *replica) peakMegabytes() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.cmd.Process.Pid))
	r.kill()
	if runtime.GOOS == "darwin" {
		return float64(r.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1e6
	}
	// Linux's rusage would count the memory of this process, from before the exec.
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err := fmt.Sscan(peak, &kibibytes)
	require.NoError(r.b, err)
	return kibibytes * 1024 / 1e6
}

func until(b *testing.B, what string, condition func() bool) {
	b.Helper()
	for giveUp := time.Now().Add(patience); !condition(); time.Sleep(20 * time.Millisecond) {
		require.True(b, time.Now().Before(giveUp), "gave up waiting for %s", what)
	}
}

// tool finds a baseline's program, on PATH or in the given places, or stops with how to get it.
func tool(b *testing.B, name, linuxInstall, macInstall string, places ...string) string {
	b.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	for _, place := range places {
		if found, _ := filepath.Glob(filepath.Join(place, name)); found != nil {
			return found[len(found)-1]
		}
	}
	install := linuxInstall
	if runtime.GOOS == "darwin" {
		install = macInstall
	}
	b.Fatalf("%s is missing. Run this, then try again:\n\n    %s\n", name, install)
	return ""
}
