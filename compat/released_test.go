//go:build compat

// Package compat runs a released rackd beside the present one. `make compat` builds that binary, and runs these tests.
package compat

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

var binary = flag.String("released", "", "the path of a released rackd")

const releasedProgram = "released"

func TestMain(m *testing.M) {
	racktest.BeProgram(releasedProgram, func() {
		// The shell ends its own process group once the tests' pipe closes, however they end.
		const script = `(read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@"`
		panic(syscall.Exec("/bin/sh", append([]string{"sh", "-c", script, "sh"}, os.Args[1:]...), os.Environ()))
	})
	if flag.Parse(); *binary == "" {
		fmt.Fprintln(os.Stderr, "These tests need a released binary: run make compat.")
		os.Exit(2)
	}
	os.Exit(m.Run())
}

// runReleased starts the released binary on the Env's database and sandbox.
func runReleased(t *testing.T, env *racktest.Env, args ...string) *racktest.Program {
	t.Helper()
	return racktest.Run(t, releasedProgram, slices.Concat(overHTTP2(t, env.Cloud), []string{
		"DATABASE_URL=" + env.DatabaseURL, "RACKD_LISTEN=127.0.0.1:0", "RACKD_BOOTSTRAP_TOKEN=" + racktest.AdminToken,
		"RACKD_POLL_INTERVAL=50ms", "RACKD_DRIFT_INTERVAL=0", "RACKD_RATE_LIMIT=0", "RACKD_AWS_CALLS_PER_SECOND=10000",
	}), append([]string{*binary}, args...)...)
}

// oldReplica is the released binary, serving. Its client is no racktest.Session, which would hold
// the answers to the present openapi.yaml.
type oldReplica struct {
	*racktest.Program
	api *client.ClientWithResponses

	t   *testing.T
	env *racktest.Env
}

// startOld makes an installation that only the released binary has touched.
func startOld(t *testing.T) (*racktest.Env, oldReplica) {
	t.Helper()
	env := racktest.New(t, racktest.WithoutServer(), racktest.WithEmptyDatabase())
	program := runReleased(t, env, "serve")
	api, err := client.New(program.Find(program.Stderr, `"msg":"started","url":"([^"]+)"`)[0], racktest.AdminToken)
	require.NoError(t, err)
	return env, oldReplica{program, api, t, env}
}

func registration(cluster *sandbox.Cluster) client.RegisterRequest {
	return client.RegisterRequest{Name: cluster.Name(), Region: cluster.Access().Region, Version: racktest.Version}
}

func (old oldReplica) addRack(name string) *sandbox.Cluster {
	old.t.Helper()
	cluster := old.env.AddCluster(sandbox.Spec{Name: name, Zones: 1, Karpenter: true})
	_, err := old.api.RegisterRackWithResponse(old.t.Context(), nil, registration(cluster))
	require.NoError(old.t, err)
	return cluster
}

func (old oldReplica) set(cluster *sandbox.Cluster, param string) client.Apply {
	old.t.Helper()
	return old.setConfirmed(cluster, []string{param})
}

func (old oldReplica) setConfirmed(cluster *sandbox.Cluster, params []string) client.Apply {
	old.t.Helper()
	request := client.SetParamsRequest{Params: racktest.Values(params...), Confirm: true}
	accepted, err := old.api.SetParamsWithResponse(old.t.Context(), cluster.Name(), nil, request)
	require.NoError(old.t, err)
	return *accepted.JSON202
}

// awaitRefusal waits for a line of the log that matches the pattern and gives the database's refusal.
func (old oldReplica) awaitRefusal(pattern string) {
	old.t.Helper()
	old.Find(old.Stderr, pattern+`.*this replica is older than the schema`)
}
