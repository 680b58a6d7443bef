package ctl_test

import (
	"encoding/base64"
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/signin/signintest"
)

func TestAChangeThatNeedsApprovalIsProposed(t *testing.T) {
	env, r, admin := setUp(t, withKarpenter)
	require.Contains(t, admin.run(0, "racks", "update", "--require-approval", "--require-reason", "--max-monthly-increase", "$1,000").String(), "nobody_can_approve")
	admin.ok("racks", "update", "--label", "env=prod,tier=web", "--confirm-replacement")
	admin.ok("racks", "update", "--label", "tier-")
	require.Regexp(t, `Labels +env=prod\nPolicy +needs a reason; needs approval; confirms replacing nodes; confirms adding over \$1,000 a month`, admin.ok("racks", "show"))
	require.Contains(t, admin.fails("racks", "update", "--require-approval=false"), "--reason is required to loosen the policy")

	author, approver := admin.with("RACKD_TOKEN="+env.Person("author").Token), admin.with("RACKD_TOKEN="+env.Person("approver").Token)
	require.Contains(t, author.fails("params", "set", perZone+"=2"), "--reason is required by the policy")
	filed := author.run(3, "params", "set", perZone+"=2", "--reason", "launch").stdout.String()
	id := regexp.MustCompile(`To approve it: +rackctl proposals approve (\S+)`).FindStringSubmatch(filed)[1]
	require.Contains(t, filed, "rackctl proposals watch "+id)
	require.Empty(t, r.Applies())

	watching := author.start("proposals", "watch", id)
	watching.shows("waits for a second person")
	require.Contains(t, approver.ok("proposals"), id)
	require.Contains(t, approver.fails("proposals", "approve", id), "--digest")
	asked := approver.startOnTerminal("proposals", "approve", id)
	asked.shows(`(?s)launch.*3 added.*Approve this for my-rack\?`)
	asked.types("y\n")
	asked.exits(0).shows("It has started")
	watching.exits(0).shows(`Updating parameters\.\.\. OK`)
	require.Contains(t, admin.ok("history"), "author, approved by approver")

	waiting := author.start("params", "set", "node_disk=50", "--reason", "images", "--wait")
	waiting.shows("To approve it")
	approver.ok("proposals", "reject", asJSON[client.ProposalList](approver, 0, "proposals").Items[0].ID, "--reason", "not today")
	waiting.exits(1).shows("is rejected, so nothing was changed: rejected by approver: not today")
}

func TestFreezesAndScheduledChanges(t *testing.T) {
	env, r, admin := setUp(t, withKarpenter)
	ops := admin.with("RACKD_TOKEN=" + env.Person("ops").Token)
	require.Contains(t, admin.fails("freezes", "create", "a", "--until", "1h", "--reason", "why", "--selector", ""), "--selector")
	require.Contains(t, admin.run(0, "freezes", "create", "year-end", "--selector", "env=prod", "--from", "2998-12-21", "--until", "2999-01-03",
		"--time-zone", "europe/berlin", "--reason", "holidays").String(), "in force from 2998-12-20 23:00:00 until 2999-01-03 23:00:00")
	require.Contains(t, admin.ok("freezes", "create", "incident", "--until", "1h", "--reason", "failing over"), "It selects my-rack")
	require.Regexp(t, `Freeze +incident, in force until .*: failing over`, ops.ok("racks", "show"))

	require.Regexp(t, `frozen until .* by incident \(failing over\).*--override-freeze`, ops.fails("params", "set", perZone+"=2"))
	require.Contains(t, ops.fails("params", "set", perZone+"=2", "--not-before", ""), "--not-before must be a date")
	require.Contains(t, ops.ok("params", "set", "karpenter_cpu_limit=50", "--not-before", "2h"), "it waits for its time, and starts no earlier than")
	admin.ok("params", "set", "karpenter_memory_limit_gb=50", "--override-freeze", "--reason", "the site is down")

	waiting := ops.start("params", "set", perZone+"=2", "--not-after", "2h", "--wait")
	waiting.shows("it waits while the rack is frozen")
	require.Contains(t, admin.fails("freezes", "delete", "incident"), "--reason is required")
	admin.ok("freezes", "delete", "incident", "--reason", "it is over")
	waiting.exits(0)
	require.Equal(t, "2", r.Params()[perZone])
	require.Contains(t, admin.ok("audit", "--action", "guard.loosen", "-o", "csv"), "it is over")
	require.Regexp(t, `proposal +\S+ +my-rack +set +approved +goes on`, admin.ok("tokens", "revoke", "ops"))
	require.Regexp(t, `withdrawn +stopped`, admin.ok("tokens", "revoke", "ops", "--cancel"))
}

func TestATerminalAsksBeforeNodesAreReplacedOrTheCostJumps(t *testing.T) {
	_, r, sh := setUp(t, sandbox.Spec{Karpenter: true, Zones: 1, InstanceType: "m5.4xlarge"})
	for change, says := range map[string]string{"node_disk=50": "1 replaced", perZone + "=3": `adds about \$1,121`} {
		p := sh.startOnTerminal("params", "set", change)
		p.shows(`(?s)` + says + `.*Apply this to my-rack\?`)
		p.types("n\n")
		p.exits(1)
	}
	require.Empty(t, r.Applies())
	sh.startOnTerminal("params", "set", perZone+"=2").exits(0)
	sh.ok("params", "set", "node_disk=50") // a script is not asked
}

func TestAWriteThatItsPlanStopsIsAudited(t *testing.T) {
	env, r, sh := setUp(t, withKarpenter)
	r.SetGroupQuota(3)
	viewer := sh.with("RACKD_TOKEN=" + env.As(client.RoleViewer).Token)
	for i, test := range []struct {
		as           shell
		change, code string
	}{{sh, perZone + "=many", "invalid"}, {sh, "node_disk=50", "blocked"}, {sh, perZone + "=30", "confirmation_required"}, {viewer, perZone + "=2", "forbidden"}} {
		test.as.start("params", "set", test.change, "--plan").shows("Plan for|ERROR")
		require.Len(t, env.Audit("outcome=refused"), i, "a preview is no write")
		test.as.fails("params", "set", test.change, "--reason", "why")
		entries := env.Audit("outcome=refused")
		require.Len(t, entries, i+1)
		require.Equal(t, []string{"params.set", test.code, "my-rack", "why"}, []string{entries[0].Action, entries[0].Code, entries[0].Rack, entries[0].Reason})
	}
}

func TestLoginByCode(t *testing.T) {
	env, _, _ := setUp(t, sandbox.Spec{})
	cookie := "Cookie: rackd_session=" + base64.RawURLEncoding.EncodeToString([]byte(env.Person("ops").Token))
	sh := newShell(t)
	require.Contains(t, sh.with("CI=true").fails("login", env.URL()), "it is empty")
	for _, start := range []func(...string) *process{sh.start, sh.startOnTerminal} {
		p := start("login", env.URL())
		p.shows("/login/code and type this code: [A-Z]{4}-[A-Z]{4}")
		code := regexp.MustCompile(`[A-Z]{4}-[A-Z]{4}`).FindString(p.String())
		require.Equal(t, http.StatusOK, env.WithToken("").Do(http.MethodPost, "/login/code", "code="+code, cookie).Status)
		p.exits(0).shows(`as ops \(operator\)`)
		require.Contains(t, sh.ok("racks"), "my-rack")
		sh.ok("logout")
	}
	require.Len(t, env.Audit("action=session.end"), 2)
}

func TestAJobOfGitHubActionsNeedsNoSecret(t *testing.T) {
	t.Parallel()
	github := signintest.NewGitHub(t)
	env := racktest.New(t, racktest.WithoutServer())
	server := front(t, env, func(w http.ResponseWriter, r *http.Request, pass http.Handler) { pass.ServeHTTP(w, r) })
	env.Start(signintest.Settings(t, "url: "+server[len("RACKD_URL="):]+"\ngithub:\n  issuer: "+github.URL+"\n  rules: [{claims: {repository_id: 42}, role: operator}]")...)
	r := env.AddRack(withKarpenter)

	require.Contains(t, newShell(t, server, "GITHUB_ACTIONS=true").fails("racks"), "id-token: write")
	job := newShell(t, server).with(github.JobVariables()...)
	job.ok("params", "set", perZone+"=2", "-r", r.Name())
	require.Equal(t, "github:example/infra", r.History()[0].Actor)
	require.Len(t, env.Audit("action=session.start"), 1)
	require.Empty(t, savedLogins(t, job))
	require.Contains(t, job.with("RACKD_AUDIENCE=another").fails("racks"), "expected audience")
	require.Contains(t, job.with("RACKD_TOKEN="+racktest.AdminToken).ok("whoami"), "bootstrap")
}
