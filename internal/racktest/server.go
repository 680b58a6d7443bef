package racktest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/app"
)

// roleSetting stands for --role among the settings of Start and Spawn.
const roleSetting = "RACKTEST_ROLE"

// Settings for Start and Spawn.
const (
	APIOnly    = roleSetting + "=" + string(app.RoleAPI)
	WorkerOnly = roleSetting + "=" + string(app.RoleWorker)
)

// Settings that shorten the waits which no real setting changes, as in VerdictWait + "=2s".
const (
	UnschedulableWait = "RACKTEST_UNSCHEDULABLE_WAIT"
	VerdictWait       = "RACKTEST_VERDICT_WAIT"
	LoadBalancerWait  = "RACKTEST_LOAD_BALANCER_WAIT"
)

// Server is one replica.
type Server struct {
	// Session is the admin's, on this replica alone.
	*Session
	URL        string
	MetricsURL string // set with RACKD_METRICS_LISTEN
	Log        *Output

	servesAPI bool
	down      atomic.Bool
	stop      func() error
}

// Start runs one more replica, in this process. Settings are variables such as "RACKD_WORKERS=1".
func (e *Env) Start(settings ...string) *Server {
	e.t.Helper()
	config := e.config(settings)
	log := newOutput(e.t)
	ctx, cancel := context.WithCancel(context.Background())
	e.t.Cleanup(cancel)
	running, err := app.Start(ctx, config, e.Cloud.AWSConfig(), config.Logger(log))
	require.NoError(e.t, err)
	return e.add(config, &Server{URL: running.URL, MetricsURL: running.MetricsURL, Log: log, stop: func() error {
		cancel()
		return running.Wait()
	}})
}

// Stop shuts the replica down gracefully, and waits until it has.
func (s *Server) Stop() {
	s.t.Helper()
	s.down.Store(true)
	// A connection that was opened and never used would hold the shutdown up for five seconds.
	transport.CloseIdleConnections()
	require.NoError(s.t, s.stop())
}

func (e *Env) add(config app.Config, s *Server) *Server {
	s.Session = NewSession(e.t, func() string { return s.URL }, AdminToken)
	s.servesAPI, s.stop = config.Role != app.RoleWorker, sync.OnceValue(s.stop)
	e.t.Cleanup(s.Stop)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.servers = append(e.servers, s)
	return s
}

func (e *Env) config(settings []string) app.Config {
	e.t.Helper()
	variables := map[string]string{}
	for _, setting := range slices.Concat(e.settings, settings) {
		name, value, _ := strings.Cut(setting, "=")
		variables[name] = value
	}
	getenv := func(name string) string { return variables[name] }
	config := baseConfig(getenv)
	require.NoError(e.t, config.Load(getenv))
	return config
}

func baseConfig(getenv func(string) string) app.Config {
	config := app.DefaultConfig()
	config.Version = "test"
	if role := getenv(roleSetting); role != "" {
		config.Role = app.Role(role)
	}
	for name, wait := range map[string]*time.Duration{
		UnschedulableWait: &config.Waits.Unschedulable, VerdictWait: &config.Waits.Verdict, LoadBalancerWait: &config.Waits.LoadBalancers,
	} {
		if shorter, err := time.ParseDuration(getenv(name)); err == nil {
			*wait = shorter
		}
	}
	return config
}

// Output collects what a server or a program writes. It may be read while that goes on.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

// newOutput makes an Output whose end is shown if the test fails.
func newOutput(t testing.TB) *Output {
	const shown = 8 << 10
	o := &Output{}
	t.Cleanup(func() {
		if text := o.String(); t.Failed() && text != "" {
			t.Logf("the end of a process's output:\n%s", text[max(0, len(text)-shown):])
		}
	})
	return o
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
