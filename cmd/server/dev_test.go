package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/wording"
)

func runDevIn(t *testing.T, dir string, variables []string, args ...string) *racktest.Program {
	t.Helper()
	// The child runs outside the checkout, where it would not find a Postgres that make fetched.
	fetched, err := filepath.Abs("../../.tools/postgres/bin")
	require.NoError(t, err)
	variables = append(variables, "PATH="+os.Getenv("PATH")+":"+fetched)
	return rackd(t, variables, append([]string{"dev", "--listen", "127.0.0.1:0", "--data-dir", dir}, args...)...)
}

// signIn uses the link that dev mode prints.
func signIn(t *testing.T, p *racktest.Program) *racktest.Session {
	t.Helper()
	link := p.Find(p.Stdout, `(http://\S+)/login\?token=(\S+)\n`)
	return racktest.NewSession(t, func() string { return link[0] }, link[1])
}

func rackNames(s *racktest.Session) (names []string) {
	for _, r := range racktest.Decode[client.RackList](s.Get("/v1/racks"), http.StatusOK).Items {
		names = append(names, r.Name)
	}
	return names
}

func postgresRuns(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "postgres", "data", "postmaster.pid"))
	return err == nil
}

func TestDevKeepsItsDataThroughAKill(t *testing.T) {
	t.Parallel()
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("dev mode followed the user's AWS settings: %s %s", r.Method, r.URL)
	}))
	defer elsewhere.Close()
	usersOwn := []string{
		"AWS_PROFILE=production", "AWS_ENDPOINT_URL=" + elsewhere.URL, "AWS_ENDPOINT_URL_EKS=" + elsewhere.URL,
		"AWS_EC2_METADATA_DISABLED=false", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + elsewhere.URL,
		"DATABASE_URL=not a database", "RACKD_BOOTSTRAP_TOKEN=the-token-of-production",
	}
	dir := t.TempDir()
	first := runDevIn(t, dir, usersOwn)
	admin := signIn(t, first)
	require.NotEqual(t, "the-token-of-production", admin.Token)
	require.ElementsMatch(t, []string{"my-rack", "solo-rack", "classic-rack", "convox-rack"}, rackNames(admin))
	require.Contains(t, first.Stdout.String(), "export TOKEN="+admin.Token+"\n")

	require.Contains(t, first.Stdout.String(), "subnet-us-east-2a,subnet-us-east-2b,subnet-us-east-2c\n  Node role  arn:aws:iam::123456789012:role/plain-cluster-nodes\n")

	rival := runDevIn(t, dir, nil, "--token", "the-token-of-a-rival")
	require.Equal(t, 1, rival.ExitCode())
	require.Contains(t, rival.Stderr.String(), "in use")

	require.Equal(t, http.StatusNoContent, admin.Do(http.MethodDelete, "/v1/racks/solo-rack", "").Status)
	suggested := first.Find(first.Stdout, `curl -X (\w+) .* http://[^/]+(/\S+) \\\n +-d '(.*)'`)
	apply := racktest.Decode[client.Apply](admin.Do(suggested[0], suggested[1], suggested[2]), http.StatusAccepted)
	racktest.Until(t, "the apply to begin", func() bool { return len(admin.Notices(apply)) > 0 })
	require.True(t, postgresRuns(dir))
	first.Kill()
	racktest.Until(t, "Postgres to stop with its parent", func() bool { return !postgresRuns(dir) })

	second := runDevIn(t, dir, usersOwn)
	again := signIn(t, second)
	require.Equal(t, admin.Token, again.Token)
	require.ElementsMatch(t, []string{"my-rack", "classic-rack", "convox-rack"}, rackNames(again))
	again.Expect(apply, client.StatusSucceeded)
	require.Len(t, again.Notices(apply), 3)
	second.Signal(os.Interrupt)
	require.Zero(t, second.ExitCode())
	require.False(t, postgresRuns(dir))

	third := runDevIn(t, dir, nil, "--token", "a-token-of-my-own")
	renamed := signIn(t, third)
	require.Equal(t, "a-token-of-my-own", renamed.Token)
	require.Equal(t, http.StatusUnauthorized, renamed.WithToken(admin.Token).Get("/v1/racks").Status)
	groups := racktest.Decode[client.NodeGroupList](renamed.Get("/v1/racks/my-rack/node-groups"), http.StatusOK).Items
	require.Len(t, groups, 3)
	for _, group := range groups {
		require.Equal(t, 2, group.Ready)
	}
	third.Signal(os.Interrupt)
	require.Zero(t, third.ExitCode())
}

func TestShellWordSurvivesTheShell(t *testing.T) {
	t.Parallel()
	for _, token := range []string{"plain-token_1.0", `it's$HOME;"a"\b`, "~/x", "~", "*"} {
		printed, err := exec.Command("sh", "-c", "TOKEN="+wording.ShellWord(token)+`; printf %s "$TOKEN"`).Output()
		require.NoError(t, err)
		require.Equal(t, token, string(printed))
	}
}
