package racktest

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/app"
)

// childSetting names the program that the test binary runs in place of its tests.
const childSetting = "RACKTEST_PROGRAM"

const serveProgram = "serve"

func init() {
	BeProgram(serveProgram, func() {
		if err := app.Serve(app.UntilSignalled(), baseConfig(os.Getenv), os.Stderr); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	})
}

// BeProgram runs main and exits, if Run started this process as the named program. Running the test
// binary again spares a link and keeps the race detector on. Call it first in TestMain.
func BeProgram(name string, main func()) {
	if os.Getenv(childSetting) != name {
		return
	}
	go func() {
		// The pipe closes when the tests end, however they end.
		_, _ = io.Copy(io.Discard, os.NewFile(3, "lifeline"))
		os.Exit(1)
	}()
	main()
	os.Exit(0)
}

// Program is a child process. It is killed when the test ends.
type Program struct {
	Stdout, Stderr *Output

	t       testing.TB
	process *os.Process
	exited  chan struct{}
	code    int
}

// Run starts the program that BeProgram knows by that name, in an empty directory. It gets the given
// variables and none of the user's settings for rackd or AWS.
func Run(t testing.TB, name string, variables []string, args ...string) *Program {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	lifeline, held, err := os.Pipe()
	require.NoError(t, err)
	defer lifeline.Close()
	t.Cleanup(func() { held.Close() })

	p := &Program{Stdout: newOutput(t), Stderr: newOutput(t), t: t, exited: make(chan struct{})}
	cmd := exec.Command(self, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = t.TempDir(), p.Stdout, p.Stderr, []*os.File{lifeline}
	cmd.Env = slices.Concat([]string{
		childSetting + "=" + name, "PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir,
		"AWS_EC2_METADATA_DISABLED=true", "GORACE=halt_on_error=1 atexit_sleep_ms=0",
	}, variables)
	// In a group of its own, the kernel ends it if we die while it is paused.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second // for its own children, which may hold its output open
	require.NoError(t, cmd.Start())
	p.process = cmd.Process
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the exit code says it all
		p.code = cmd.ProcessState.ExitCode()
	}()
	t.Cleanup(func() {
		p.Kill()
		require.NotContains(t, p.Stderr.String(), "WARNING: DATA RACE")
	})
	return p
}

// Signal sends a signal, unless the process has exited.
func (p *Program) Signal(signal os.Signal) { _ = p.process.Signal(signal) }

// Kill is kill -9. It returns once the process is gone.
func (p *Program) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

// Exited reports whether the process has ended.
func (p *Program) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// ExitCode waits for the process to end. It is -1 if a signal ended it.
func (p *Program) ExitCode() int {
	p.t.Helper()
	Until(p.t, "the process to exit", p.Exited)
	return p.code
}

// Find waits for the pattern to show in one of the process's outputs, and returns its groups.
func (p *Program) Find(in *Output, pattern string) (groups []string) {
	p.t.Helper()
	compiled := regexp.MustCompile(pattern)
	Until(p.t, "the process to print "+pattern, func() bool {
		exited := p.Exited()
		groups = compiled.FindStringSubmatch(in.String())
		require.False(p.t, groups == nil && exited, "the process exited without printing %s", pattern)
		return groups != nil
	})
	return groups[1:]
}

// Process is a replica in a process of its own.
type Process struct {
	*Server
	program *Program
	killed  bool
}

// Spawn is Start in a child process, which the test can kill and pause.
func (e *Env) Spawn(settings ...string) *Process {
	e.t.Helper()
	config := e.config(settings)
	// The line that gives the address must be written, and in this form.
	variables := slices.Concat(e.Cloud.Env(), e.settings, settings, []string{"RACKD_LOG_FORMAT=json"})
	require.LessOrEqual(e.t, int(config.LogLevel), 0, "Spawn needs RACKD_LOG_LEVEL to be info or debug")
	p := &Process{program: Run(e.t, serveProgram, variables)}
	urls := p.program.Find(p.program.Stderr, `"msg":"started","url":"([^"]+)","metrics_url":"([^"]*)"`)
	p.Server = e.add(config, &Server{URL: urls[0], MetricsURL: urls[1], Log: p.program.Stderr, stop: p.terminate})
	return p
}

// Kill is kill -9.
func (p *Process) Kill() {
	p.killed = true
	p.down.Store(true)
	p.program.Kill()
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool { return p.program.Exited() }

// Pause is SIGSTOP. The Env's requests go to another replica meanwhile.
func (p *Process) Pause() {
	p.down.Store(true)
	p.program.Signal(syscall.SIGSTOP)
}

// Resume is SIGCONT.
func (p *Process) Resume() {
	p.program.Signal(syscall.SIGCONT)
	p.down.Store(false)
}

func (p *Process) terminate() error {
	if p.killed {
		return nil
	}
	p.program.Signal(syscall.SIGCONT)
	p.program.Signal(syscall.SIGTERM)
	if code := p.program.ExitCode(); code != 0 {
		return fmt.Errorf("the server exited with code %d", code)
	}
	return nil
}
