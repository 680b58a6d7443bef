package ctl_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const perZone = "karpenter_system_node_min_count_per_az"

var (
	binDir string
	build  = sync.OnceValues(func() ([]byte, error) {
		return exec.Command("go", "build", "-buildvcs=false", "-o", binDir, "../../cmd/rackctl").CombinedOutput()
	})
)

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "rackctl-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// shell runs the built rackctl in a home directory of its own.
type shell struct {
	t     *testing.T
	home  string
	env   []string
	stdin string
}

func newShell(t *testing.T, env ...string) shell {
	t.Helper()
	output, err := build()
	require.NoError(t, err, "%s", output)
	home := t.TempDir()
	return shell{t: t, home: home, env: append([]string{"HOME=" + home, "TZ=UTC", "TERM=xterm"}, env...)}
}

// setUp gives a server with one rack, my-rack, and a shell with the admin's token and that rack.
func setUp(t *testing.T, spec sandbox.Spec) (*racktest.Env, *racktest.Rack, shell) {
	t.Helper()
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(spec)
	return env, r, newShell(t, "RACKD_URL="+env.URL(), "RACKD_TOKEN="+racktest.AdminToken, "RACKD_RACK="+r.Name())
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) piping(stdin string) shell {
	s.stdin = stdin
	return s
}

func (s shell) write(name, text string) {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.home, name), []byte(text), 0o600))
}

// process is a rackctl that has been started.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr racktest.Output // on a terminal, stdout has both
	keyboard       io.Writer
	exited         chan struct{}
}

func (s shell) command(args []string) *process {
	p := &process{t: s.t, cmd: exec.CommandContext(s.t.Context(), filepath.Join(binDir, "rackctl"), args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = s.home, s.env
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("rackctl %s\n%s", strings.Join(args, " "), p)
		}
	})
	return p
}

func (s shell) start(args ...string) *process {
	s.t.Helper()
	p := s.command(args)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(s.stdin), &p.stdout, &p.stderr
	require.NoError(s.t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // the exit code says it all
	}()
	return p
}

func (s shell) startOnTerminal(args ...string) *process {
	s.t.Helper()
	p := s.command(args)
	terminal, err := pty.StartWithSize(p.cmd, &pty.Winsize{Rows: 40, Cols: 160})
	require.NoError(s.t, err)
	p.keyboard = terminal
	go func() {
		defer close(p.exited)
		defer terminal.Close()
		_, _ = io.Copy(&p.stdout, terminal) // it ends in EIO when the process does
		_ = p.cmd.Wait()
	}()
	return p
}

// run requires the exit code.
func (s shell) run(code int, args ...string) *process {
	s.t.Helper()
	return s.start(args...).exits(code)
}

// ok is the standard output of a command that succeeds.
func (s shell) ok(args ...string) string {
	s.t.Helper()
	return s.run(0, args...).stdout.String()
}

// fails is the standard error of a command that exits 1.
func (s shell) fails(args ...string) string {
	s.t.Helper()
	p := s.run(1, args...)
	require.NotContains(s.t, p.stdout.String(), "... OK")
	return p.stderr.String()
}

// asJSON adds -o json, and requires that standard output is one document and nothing else.
func asJSON[T any](s shell, code int, args ...string) (value T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.run(code, append(args, "-o", "json")...).stdout.String()), &value))
	return value
}

func (p *process) String() string { return p.stdout.String() + p.stderr.String() }

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) exits(code int) *process {
	p.t.Helper()
	racktest.Until(p.t, "rackctl to exit", p.hasExited)
	require.Equal(p.t, code, p.cmd.ProcessState.ExitCode(), "%s\n%s", p.cmd.Args[1:], p)
	return p
}

// shows waits for a pattern in either output.
func (p *process) shows(pattern string) {
	p.t.Helper()
	compiled := regexp.MustCompile(pattern)
	racktest.Until(p.t, "rackctl to print "+pattern, func() bool { return p.hasExited() || compiled.MatchString(p.String()) })
	require.Regexp(p.t, compiled, p.String())
}

func (p *process) types(keys string) {
	p.t.Helper()
	_, err := fmt.Fprint(p.keyboard, keys)
	require.NoError(p.t, err)
}

func (p *process) interrupt() { require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGINT)) }

// front is a load balancer with one address for whichever replica is up. around sees each request.
func front(t *testing.T, env *racktest.Env, around func(w http.ResponseWriter, r *http.Request, pass http.Handler)) (setting string) {
	pass := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			target, _ := url.Parse(env.URL())
			r.SetURL(target)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	return "RACKD_URL=" + serve(t, func(w http.ResponseWriter, r *http.Request) { around(w, r, pass) })
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}
