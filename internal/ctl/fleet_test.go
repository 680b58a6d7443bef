package ctl_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestARolloutIsPlannedFollowedAndControlled(t *testing.T) {
	env, _, sh := setUp(t, withKarpenter)
	racks := env.AddFleet("prod", 3)
	line := []string{"rollout", perZone + "=2", "--selector", "env=prod", "--canary", "prod-2", "--soak", "1s", "--max-parallel", "1"}
	require.Regexp(t, `(?s)1\. +prod-2 .*soak of 1s.*2\. +prod-1 .*3 to change, 1 at a time.*3 added`, sh.run(2, append(line, "--plan")...).String())
	for _, flags := range []string{"", "--selector=", "--all --canary=", "--all --soak=", "--all -r prod-1", "--all --selector env=prod"} {
		sh.fails(append([]string{"rollout", perZone + "=2"}, strings.Fields(flags)...)...)
	}
	require.Contains(t, sh.fails("rollout", "status"), "see rackctl rollouts --help")
	require.Contains(t, sh.fails("rollout", perZone+"=60", "--selector", "env=prod"), "add --yes")
	require.Equal(t, "confirmation_required", env.Audit("action=rollout.create")[0].Code)

	racks[0].Inject(sandbox.Fault{Kind: sandbox.VCPUQuota})
	p := sh.startOnTerminal(line...)
	p.shows(`Roll this out\?`)
	p.types("y\n")
	p.exits(1).shows(`(?s)Stage 1: prod-2 succeeded.*racks done.*the rollout is paused: prod-1 failed.*rackctl rollouts resume`)
	id := asJSON[client.RolloutList](sh, 0, "rollouts").Items[0].ID
	require.Regexp(t, `2 +prod-3 +waiting`, sh.ok("rollouts", "show", id))
	sh.ok("rollouts", "skip", id, "prod-1")
	require.Contains(t, sh.ok("rollouts", "watch", id), "Rolling out... OK")
	require.Regexp(t, `prod-1 +\S+ +rolled_back`, sh.ok("applies", "--selector", "env=prod", "--status", "rolled_back"))
	require.Contains(t, sh.ok("events", "-r", "prod-1"), "apply.rolled_back")

	require.Regexp(t, `(?s)Plan for 2 racks: undo.*2 removed`, sh.ok("rollouts", "undo", id, "--trim", "--yes"))
	require.Len(t, racks[2].Nodes(racks[2].Groups()[0].Name), 1)

	require.NoError(t, racks[1].Kube.EditObject(rack.KindNodePool, "workload", func(pool *rack.Object) { pool.Spec["limits"] = map[string]any{"cpu": "7"} }))
	require.Regexp(t, `prod-2 +\d fields? of NodePool/workload\nprod-3 +none`, sh.run(2, "drift", "--selector", "env=prod", "--exit-code").String())
}

func TestARolloutWaitsForItsApproval(t *testing.T) {
	env, r, admin := setUp(t, withKarpenter)
	author, approver := admin.with("RACKD_TOKEN="+env.Person("author").Token), admin.with("RACKD_TOKEN="+env.Person("approver").Token)
	r.Update(`{"policy": {"require_approval": true}}`)
	id := asJSON[client.Rollout](author, 3, "rollout", perZone+"=2", "--all").ID
	p := approver.startOnTerminal("rollouts", "approve", id)
	p.shows(`(?s)Changes on my-rack.*Approve this rollout\?`)
	p.types("y\n")
	p.exits(0)
	author.ok("rollouts", "watch", id)
}

func TestAWebhookIsCreatedAndTested(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings("RACKD_WEBHOOK_ALLOW=127.0.0.1"))
	sh := newShell(t, "RACKD_URL="+env.URL(), "RACKD_TOKEN="+racktest.AdminToken)
	receiver := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/good" {
			w.WriteHeader(http.StatusNotFound)
		}
	})
	require.Regexp(t, `^whsec_\S+\n$`, sh.piping(receiver+"/good\r\n").run(0, "webhooks", "create", "good").stdout.String())
	sh.ok("webhooks", "create", "bad", "--url", receiver+"/bad")
	require.Contains(t, sh.ok("webhooks", "test", "good"), "OK")
	require.Contains(t, sh.fails("webhooks", "test", "bad"), "answered 404")
	require.Regexp(t, `webhook.test +- +failed +1 `, sh.ok("webhooks", "deliveries", "bad"))

	for _, line := range []string{"webhooks", "webhooks test good", "webhooks redeliver good 1", "webhooks deliveries good", "webhooks delete good"} {
		require.NotEmpty(t, asJSON[map[string]any](sh, 0, strings.Fields(line)...), line)
	}
}
