package ctl_test

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func savedLogins(t *testing.T, sh shell) (paths []string) {
	require.NoError(t, filepath.WalkDir(sh.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestLogin(t *testing.T) {
	env, _, _ := setUp(t, sandbox.Spec{})
	sh := newShell(t)
	require.Contains(t, sh.fails("racks"), "rackctl login")
	require.Contains(t, sh.fails("login", env.URL(), "-t", "not-a-real-token-at-all"), "does not accept")
	require.Empty(t, savedLogins(t, sh))

	require.Contains(t, sh.piping(racktest.AdminToken+"\r\n").ok("login", env.URL()+"/"), "(admin)... OK")
	require.Contains(t, sh.ok("racks"), "my-rack")
	require.Contains(t, sh.with("RACKD_URL="+env.URL()).ok("whoami"), "admin")
	require.Contains(t, sh.with("RACKD_URL="+env.URL()+"/v1/").ok("whoami"), "admin")
	require.Contains(t, sh.with("RACKD_TOKEN="+env.As(client.RoleViewer).Token).ok("whoami"), "viewer")

	var calls atomic.Int64
	elsewhere := sh.with("RACKD_URL=" + serve(t, func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	require.Contains(t, elsewhere.fails("racks"), "the saved login is for "+env.URL())
	elsewhere.ok("__complete", "params", "-r", "")
	require.Zero(t, calls.Load())

	path := savedLogins(t, sh)[0]
	require.NoError(t, os.Chmod(path, 0o644))
	require.Contains(t, sh.fails("racks"), "chmod 600")
	p := sh.startOnTerminal("login", env.URL())
	p.shows("Token:")
	p.types(racktest.AdminToken + "\n")
	p.exits(0)
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o600), info.Mode())

	sh.ok("logout")
	require.Empty(t, savedLogins(t, sh))
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	target := serve(t, func(http.ResponseWriter, *http.Request) { calls.Add(1) })
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, target, http.StatusTemporaryRedirect)
	})
	require.Contains(t, newShell(t, "RACKD_URL="+server, "RACKD_TOKEN=secret").fails("racks"), "307")
	require.Zero(t, calls.Load())
}

func TestTokensAndAudit(t *testing.T) {
	_, _, sh := setUp(t, sandbox.Spec{})
	secret := sh.ok("tokens", "create", "ci-bot", "--role", "operator", "--racks", "staging-*", "--expires", "10d")
	bot := sh.with("RACKD_TOKEN=" + secret)
	require.Equal(t, []string{"staging-*"}, asJSON[client.Identity](bot, 0, "whoami").Racks)
	require.Equal(t, client.CodeNotFound, asJSON[client.Problem](bot, 1, "params").Code)
	require.Contains(t, bot.fails("tokens", "create", "more"), "admin")
	require.Regexp(t, `ci-bot +operator +staging-\* .* expires in 10d +just now\n`, sh.ok("tokens"))
	require.Contains(t, sh.fails("tokens", "create", "wide", "-r", "my-rack"), "--racks")
	require.Contains(t, sh.fails("tokens", "create", "wide", "--racks", ""), "--racks")

	require.Equal(t, "Revoking token ci-bot... OK\n", sh.ok("tokens", "revoke", "ci-bot"))
	racktest.Until(t, "the token to be refused", func() bool {
		p := bot.start("whoami")
		<-p.exited
		return strings.Contains(p.stderr.String(), "check RACKD_TOKEN")
	})
	require.NotContains(t, sh.ok("tokens"), "ci-bot")
	require.Contains(t, sh.ok("tokens", "--all"), "revoked")

	require.Regexp(t, `ci-bot +token.create +refused \(forbidden\)`, sh.ok("audit"))
	created := asJSON[client.AuditList](sh, 0, "audit", "--action", "token.create", "--outcome", "accepted", "--actor", "bootstrap").Items
	require.Len(t, created, 1)
	require.Equal(t, "ci-bot", created[0].Target)
	require.NotContains(t, sh.ok("audit", "-r", "my-rack"), "token")
}

func TestRacks(t *testing.T) {
	env, _, sh := setUp(t, sandbox.Spec{})
	access := env.AddCluster(sandbox.Spec{Name: "eks-prod", Disk: 50, ExternalID: "external-secret"}).Access()
	out := sh.ok("racks", "add", "prod", "min_on_demand_count=1", "node_disk=60", "--cluster", "eks-prod",
		"--region", access.Region, "--version", "3.25.7", "--role-arn", access.RoleARN, "--external-id", access.ExternalID)
	require.Regexp(t, `(?s)^Adding rack prod\.\.\. OK\n.*node_disk +60.* 60 +50.*rackctl reconcile --plan -r prod`, out)
	require.Regexp(t, `NAME +REGION +VERSION +STATUS .*\nmy-rack .*\nprod +us-east-2 +3.25.7 +running`, sh.ok("racks"))

	require.Equal(t, "Updating rack prod... OK\n", sh.ok("racks", "update", "prod", "--max-node-increase", "010"))
	require.Regexp(t, `(?s)with an external id.*Max node increase +10\n`, sh.ok("racks", "show", "prod"))
	require.Contains(t, sh.fails("racks", "update", "prod"), "--role-arn")

	require.Contains(t, sh.fails("racks", "remove", "--yes"), "RACKD_RACK is not enough")
	require.Contains(t, sh.fails("racks", "remove", "prod", "-r", "my-rack", "--yes"), "two racks")
	require.Contains(t, sh.fails("racks", "remove", "prod"), "--yes")
	require.Equal(t, "Removing rack prod... OK\n", sh.ok("racks", "remove", "prod", "--yes"))
	require.Len(t, asJSON[client.RackList](sh, 0, "racks").Items, 1)
}

func TestOnlyExactRackNames(t *testing.T) {
	_, r, sh := setUp(t, sandbox.Spec{})
	for _, name := range []string{"my", "rack", "MY-RACK", "", "..", "my-rack/params"} {
		sh.fails("params", "set", "node_disk=50", "-r", name)
		sh.fails("params", "-r", name)
	}
	require.Contains(t, sh.with("RACKD_RACK=").fails("params", "set", "node_disk=50"), "-r RACK, or set RACKD_RACK; the racks are my-rack")
	require.Empty(t, r.Applies())
}

func TestUsageErrorsNeedNoServer(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	require.Contains(t, sh.fails("histroy"), "history")
	require.Contains(t, sh.fails("params", "st", "a=b"), "did you mean rackctl params set?")
	require.Contains(t, sh.fails("cancel"), "ID is missing")
	require.Contains(t, sh.fails("diff", "1", "2", "3"), `unexpected argument "3"`)
	require.Contains(t, sh.fails("racks", "-o", "csv"), "text or json")
	require.NotContains(t, sh.with("RACKD_URL=https://ops:secret@localhost", "RACKD_TOKEN=x").fails("racks"), "secret")
	require.Contains(t, asJSON[client.Problem](sh, 1, "racks", "--nonesuch").Detail, "unknown flag")
	require.Contains(t, asJSON[client.Problem](sh, 1, "nonesuch").Detail, "unknown command")
	require.NotEmpty(t, asJSON[map[string]string](sh, 0, "version")["version"])
}

func TestAServerThatIsDown(t *testing.T) {
	env, _, sh := setUp(t, sandbox.Spec{})
	env.Servers()[0].Stop()
	require.Contains(t, sh.fails("racks"), "ERROR: cannot reach rackd at "+env.Servers()[0].URL)
	p := sh.start("params", "set", "node_disk=50")
	p.shows("trying again")
	require.NotContains(t, p.exits(1).String(), "may have been accepted")
}
