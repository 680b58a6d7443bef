// Package racktest is the kit for end-to-end tests: a real rackd, on real Postgres, in front of the sandbox.
//
//	env := racktest.New(t)
//	r := env.AddRack(sandbox.Spec{Karpenter: true})
//	apply := r.Set("karpenter_system_node_min_count_per_az=2")
//	env.Expect(apply, client.StatusSucceeded)
//	require.Len(t, env.Notices(apply), 3)
//
// Helpers fail the test on anything unexpected, so call them from the test's goroutine; in a
// subtest, call New again. Every response that they see is checked against openapi.yaml.
// Everything is stopped when the test ends, and a failed test prints the servers' logs.
package racktest

import (
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/postgres"
	"github.com/rackd/rackd/internal/postgres/pgtest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/store/storetest"
)

// AdminToken is every server's bootstrap token.
const AdminToken = "racktest-admin-token"

// Patience bounds every wait. It is long because only a failing test waits that long.
const Patience = 2 * time.Minute

// Env is one installation of rackd: a database, a sandbox and any number of replicas.
type Env struct {
	// Session is the admin's. Its requests go to the oldest server that is up and serves the API.
	*Session
	Cloud       *sandbox.Sandbox
	DatabaseURL string
	// Postgres is set by WithPrivatePostgres.
	Postgres *postgres.Server

	settings []string
	tokens   atomic.Int64

	mu      sync.Mutex
	servers []*Server
}

// Option changes how New sets up.
type Option func(*setup)

type setup struct {
	cloud                    sandbox.Options
	settings                 []string
	noServer, private, empty bool
}

// WithSettings gives every server these variables, such as "RACKD_RATE_LIMIT=5".
func WithSettings(settings ...string) Option {
	return func(s *setup) { s.settings = append(s.settings, settings...) }
}

// WithSandbox replaces the sandbox's options. By default, things take a few tens of milliseconds.
func WithSandbox(options sandbox.Options) Option { return func(s *setup) { s.cloud = options } }

// WithoutServer leaves it to the test to call Start or Spawn.
func WithoutServer() Option { return func(s *setup) { s.noServer = true } }

// WithEmptyDatabase leaves the database without a schema, for a test that restores or migrates one.
func WithEmptyDatabase() Option { return func(s *setup) { s.empty = true } }

// WithPrivatePostgres gives the test a Postgres that it may stop, crash and resume.
func WithPrivatePostgres() Option { return func(s *setup) { s.private = true } }

// New starts a sandbox, a database and one server in this process.
func New(t testing.TB, options ...Option) *Env {
	t.Helper()
	s := setup{cloud: sandbox.Options{Timing: sandbox.Timing{Update: 20 * time.Millisecond, Join: 40 * time.Millisecond}}}
	for _, option := range options {
		option(&s)
	}
	t.Cleanup(takeSlot())

	e := &Env{}
	e.Session = NewSession(t, e.URL, AdminToken)
	switch {
	case s.private:
		e.Postgres = pgtest.Private(t)
		e.DatabaseURL = e.Postgres.URL("postgres")
	case s.empty:
		e.DatabaseURL = pgtest.URL(t)
	default:
		e.DatabaseURL = storetest.URL(t)
	}
	var err error
	e.Cloud, err = sandbox.Start(s.cloud)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Cloud.Close()) })

	e.settings = append([]string{
		"DATABASE_URL=" + withSmallPool(t, e.DatabaseURL), "RACKD_LISTEN=127.0.0.1:0", "RACKD_BOOTSTRAP_TOKEN=" + AdminToken,
		"RACKD_POLL_INTERVAL=50ms", "RACKD_DRIFT_INTERVAL=0", "RACKD_RATE_LIMIT=0", "RACKD_AWS_CALLS_PER_SECOND=10000",
	}, s.settings...)
	if !s.noServer {
		e.Start()
	}
	return e
}

// URL is that of the oldest server that is up and serves the API, or empty if there is none.
func (e *Env) URL() string {
	for _, server := range e.Servers() {
		if server.servesAPI && !server.down.Load() {
			return server.URL
		}
	}
	return ""
}

// Servers lists every server that was started, oldest first.
func (e *Env) Servers() []*Server {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.servers)
}

// Until waits for a condition, which it checks on the caller's goroutine. what ends "waiting for".
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(Patience); !condition(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func withSmallPool(t testing.TB, databaseURL string) string {
	u, err := url.Parse(databaseURL)
	require.NoError(t, err)
	query := u.Query()
	query.Set("pool_max_conns", "10")
	u.RawQuery = query.Encode()
	return u.String()
}

// slots cap the Envs of one process, so that Postgres' connections suffice however many cores there are.
var (
	slots         = make(chan struct{}, 12)
	slotsReleased atomic.Int64
)

// takeSlot goes ahead without one if none is released for a while: their holders may be waiting
// for parallel subtests, which in turn wait for this test to end.
func takeSlot() (release func()) {
	for {
		before := slotsReleased.Load()
		select {
		case slots <- struct{}{}:
			return func() {
				slotsReleased.Add(1)
				<-slots
			}
		case <-time.After(15 * time.Second):
			if slotsReleased.Load() == before {
				return func() {}
			}
		}
	}
}
