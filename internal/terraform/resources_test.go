package terraform_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestARackIsRegisteredEditedAndForgotten(t *testing.T) {
	env, p := setUp(t)
	cluster := env.AddCluster(sandbox.Spec{Karpenter: true})
	access := cluster.Access()
	configure := func(settings string) {
		p.configure(`
			resource "rackd_rack" "main" {
				name = "my-rack"
				region = upper(%q)
				role_arn = %q
				external_id = %q
				%s
			}
			resource "rackd_params" "main" {
				rack = rackd_rack.main.name
				params = { karpenter_cpu_limit = 200, karpenter_memory_limit_gb = 10 * length(rackd_rack.main.cluster_arn) }
			}`, access.Region, access.RoleARN, access.ExternalID, settings)
	}
	configure("version = \"v3.25.6\"\n labels = { env = \"prod\" }\n max_monthly_increase = 99.9")
	p.apply()
	r := env.RackOf(cluster)
	require.Equal(t, client.Labels{"env": "prod"}, r.Registered.Labels)
	require.Equal(t, "200", r.Params()["karpenter_cpu_limit"])

	configure("version = \"3.25.7\"\n max_node_increase = 0")
	require.Contains(t, p.run(1, "apply", "-auto-approve"), "RACKD_REASON", "loosening a policy needs a reason")
	p.env = append(p.env, "RACKD_REASON=upgrade")
	require.Contains(t, p.apply(), "0 added, 1 changed, 0 destroyed")
	now := r.Info()
	require.Equal(t, "3.25.7", now.Version)
	require.Zero(t, now.Policy)
	require.Zero(t, now.MaxNodeIncrease)
	require.Empty(t, now.Labels)

	p.run(0, "state", "rm", "rackd_rack.main")
	p.run(0, "import", "rackd_rack.main", "my-rack")
	require.Contains(t, p.apply(), "0 destroyed")

	env.Cloud.ResetLog()
	p.run(0, "destroy", "-auto-approve")
	require.Empty(t, racktest.Decode[client.RackList](env.Get("/v1/racks"), http.StatusOK).Items)
	require.Empty(t, env.Cloud.Writes())
}

const fleetResources = `
	resource "rackd_freeze" "weekend" {
		name = "Weekend"
		reason = "nobody is on call"
		selector = "tier != edge, env = prod"
		schedule = "0  17 * * FRI"
		duration = "2d15h"
		time_zone = "europe/berlin"
	}
	resource "rackd_freeze" "launch" {
		name = "launch"
		reason = "launch day"
		from = "2999-12-24 18:00"
		until = "2999-12-26"
		time_zone = "Asia/Tokyo"
	}
	resource "rackd_webhook" "chat" {
		name = "chat"
		url = "http://127.0.0.1:1/hook"
		types = ["Apply.*"]
	}
	resource "rackd_token" "ci" {
		name = "ci"
		role = "Operator"
		racks = ["Staging-*"]
		expires_at = "2999-06-30"
	}
	output "secrets" {
		value = "${coalesce(rackd_token.ci.secret, "none")} ${coalesce(rackd_webhook.chat.secret, "none")}"
		sensitive = true
	}`

func TestFreezesWebhooksAndTokens(t *testing.T) {
	env, p := setUp(t)
	freezes := func() []client.Freeze {
		return racktest.Decode[client.FreezeList](env.Get("/v1/freezes"), http.StatusOK).Items
	}
	p.configure(fleetResources)
	p.apply()
	require.Len(t, freezes(), 2)
	token, secret, _ := strings.Cut(p.run(0, "output", "-raw", "secrets"), " ")
	require.Contains(t, secret, "whsec_")
	require.Equal(t, []string{"staging-*"}, racktest.Decode[client.Identity](env.WithToken(token).Get("/v1/whoami"), http.StatusOK).Racks)

	p.configure("%s", strings.NewReplacer("2d15h", "63h", "Operator", "operator", "Apply.*", "apply.*", "24 18:00", "24T09:00:00Z").Replace(fleetResources))
	p.plan(0)

	// An import replaces nothing, however the configuration spells it. Only the webhook's URL has to be taken on trust.
	p.configure(fleetResources)
	p.run(0, "state", "rm", "rackd_freeze.weekend", "rackd_freeze.launch", "rackd_webhook.chat", "rackd_token.ci")
	p.write("imports.tf", importsOf("rackd_freeze.weekend", "rackd_freeze.launch", "rackd_webhook.chat", "rackd_token.ci"))
	require.Contains(t, p.apply(), "4 imported, 0 added, 1 changed, 0 destroyed")
	p.write("imports.tf", "")

	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, "/v1/freezes/launch?reason=by+hand", "").Status)
	p.configure("%s", strings.NewReplacer("2d15h", "2d", "Staging-*", "prod-*", "/hook", "/other").Replace(fleetResources))
	require.Contains(t, p.apply(), "4 added, 0 changed, 3 destroyed")

	p.run(0, "destroy", "-auto-approve")
	require.Empty(t, freezes())
	require.Empty(t, racktest.Decode[client.WebhookList](env.Get("/v1/webhooks"), http.StatusOK).Items)
	for _, made := range racktest.Decode[client.TokenList](env.Get("/v1/tokens"), http.StatusOK).Items {
		require.Equal(t, made.Name == "ci", made.RevokedAt != nil, made.Name)
	}

	p.configure("%s", strings.Replace(fleetResources, `["Staging-*"]`, "[]", 1))
	require.Contains(t, p.plan(1), "The list of racks is empty")
}

// importsOf takes each resource's label as its id.
func importsOf(addresses ...string) (blocks string) {
	for _, address := range addresses {
		_, id, _ := strings.Cut(address, ".")
		blocks += "import {\n to = " + address + "\n id = \"" + id + "\"\n}\n"
	}
	return blocks
}

func TestAFreezeThatIsOverIsNotCreatedAgain(t *testing.T) {
	env, p := setUp(t)
	p.configure("resource \"rackd_freeze\" \"short\" {\n name = \"short\"\n reason = \"a moment\"\n until = %q\n}", time.Now().Add(15*time.Second).Format(time.RFC3339))
	p.run(0, "apply", "-auto-approve")
	racktest.Until(t, "the freeze to end", func() bool {
		return len(racktest.Decode[client.FreezeList](env.Get("/v1/freezes"), http.StatusOK).Items) == 0
	})
	p.plan(0)
	p.run(0, "destroy", "-auto-approve")
}
