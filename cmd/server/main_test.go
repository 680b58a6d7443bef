package main

import (
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/postgres/pgtest"
	"github.com/rackd/rackd/internal/racktest"
)

func TestMain(m *testing.M) {
	racktest.BeProgram("rackd", main)
	m.Run()
}

func rackd(t *testing.T, variables []string, args ...string) *racktest.Program {
	t.Helper()
	return racktest.Run(t, "rackd", variables, args...)
}

// succeeds runs a command to its end, and returns what it printed.
func succeeds(t *testing.T, variables []string, args ...string) string {
	t.Helper()
	p := rackd(t, variables, args...)
	require.Zero(t, p.ExitCode(), p.Stderr.String())
	return p.Stdout.String()
}

// fails runs a command that must fail, and returns its complaint.
func fails(t *testing.T, variables []string, args ...string) string {
	t.Helper()
	p := rackd(t, variables, args...)
	require.Equal(t, 1, p.ExitCode(), "rackd %s", args)
	return p.Stderr.String()
}

func TestVersion(t *testing.T) {
	t.Parallel()
	require.Regexp(t, `^rackd \S+\n$`, succeeds(t, nil, "version"))
}

func TestStartUpStopsWithTheNameOfABadSetting(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	database, anyPort := "DATABASE_URL="+pgtest.URL(t), "RACKD_LISTEN=127.0.0.1:0"
	wrongUser := strings.Replace(database, "://", "://hunter", 1)

	for _, c := range []struct {
		name, args string
		variables  []string
	}{
		{"DATABASE_URL", "serve", nil},
		{"DATABASE_URL", "serve", []string{"DATABASE_URL=postgres://ops:hunter2@127.0.0.1:port/rackd"}},
		{"DATABASE_URL", "serve", []string{wrongUser, anyPort}},
		{"DATABASE_URL", "token list", nil},
		{"RACKD_BOOTSTRAP_TOKEN", "serve", []string{database, "RACKD_BOOTSTRAP_TOKEN=hunter2"}},
		{"RACKD_LISTEN", "serve", []string{database, "RACKD_LISTEN=" + taken.Addr().String()}},
		{"RACKD_METRICS_LISTEN", "serve", []string{database, anyPort, "RACKD_METRICS_LISTEN=" + taken.Addr().String()}},
		{"AWS_PROFILE", "serve", []string{database, "AWS_PROFILE=missing"}},
		{"--role", "serve --role both", []string{database}},
		{"--token", "dev --token hunter2", nil},
		{"loopback", "dev --listen :0", nil},
		{"loopback", "sandbox --listen :0", nil},
		{"unknown command", "token revok ci-bot", []string{database}},
	} {
		complaint := fails(t, c.variables, strings.Fields(c.args)...)
		require.Contains(t, complaint, c.name)
		require.NotContains(t, complaint, "hunter2")
	}
}

// This is the arrangement of docker-compose.yml.
func TestServeReachesTheSandboxThroughTheAWSSettings(t *testing.T) {
	t.Parallel()
	cloud := rackd(t, nil, "sandbox", "--listen", "127.0.0.1:0")
	variables := strings.Fields(cloud.Find(cloud.Stdout, `export (.*)\n`)[0])
	server := rackd(t, append(variables, "DATABASE_URL="+pgtest.URL(t), "RACKD_LISTEN=127.0.0.1:0", "RACKD_BOOTSTRAP_TOKEN="+racktest.AdminToken), "serve")
	url := server.Find(server.Stderr, `"msg":"started","url":"([^"]+)"`)[0]

	admin := racktest.NewSession(t, func() string { return url }, racktest.AdminToken)
	registered := admin.Do(http.MethodPost, "/v1/racks", `{"name":"solo-rack","region":"us-east-2","version":"3.25.7"}`)
	require.Equal(t, "false", racktest.Decode[client.Rack](registered, http.StatusCreated).Params["high_availability"])
	for _, p := range []*racktest.Program{server, cloud} {
		p.Signal(syscall.SIGTERM)
		require.Zero(t, p.ExitCode())
	}
}

func TestTokenCommands(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	database := []string{"DATABASE_URL=" + env.DatabaseURL}
	secret := strings.TrimSpace(succeeds(t, database,
		"token", "create", "ci-bot", "--role", "operator", "--racks", "staging-*, qa", "--delegate", "--expires-at", "2999-01-31"))
	bot := env.WithToken(secret)
	identity := racktest.Decode[client.Identity](bot.Get("/v1/whoami"), http.StatusOK)
	require.NotEmpty(t, identity.Person)
	require.Equal(t, client.Identity{
		Name: "ci-bot", Kind: "token", Person: identity.Person, Role: client.RoleOperator, Racks: []string{"staging-*", "qa"}, Delegate: true,
	}, identity)

	require.Contains(t, fails(t, database, "token", "create", "ci-bot"), "exists")
	require.Contains(t, fails(t, database, "token", "create", "other", "--racks", ""), "--racks")
	require.Contains(t, fails(t, database, "token", "create", "other", "--expires-at", "soon"), "--expires-at")
	require.NotContains(t, fails(t, database, "token", "revoke", secret), secret)

	require.Equal(t, "Revoked ci-bot\n", succeeds(t, database, "token", "revoke", "ci-bot"))
	racktest.Until(t, "the revocation to hold", func() bool { return bot.Get("/v1/whoami").Status == http.StatusUnauthorized })
	list := succeeds(t, database, "token", "list")
	require.Regexp(t, `(?m)^bootstrap +admin +\* +false +never +active +never$`, list)
	require.Regexp(t, `(?m)^ci-bot +operator +staging-\*,qa +true +2999-01-31T23:59:59Z +revoked +\d{4}-\S+Z$`, list)
}
