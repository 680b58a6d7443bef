package terraform_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const perZone = "karpenter_system_node_min_count_per_az"

func TestParamsFollowTheConfiguration(t *testing.T) {
	env, p := setUp(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true})
	spelled := []string{`TERRAFORM_UPDATE_TIMEOUT = " 3h"`, `high_availability = true`, `tags = ""`, `key_pair_name = null`,
		`karpenter_config = "{ \"nodePool\": {\"weight\": 10, \"limits\": {\"cpu\": 50}} }"`}
	p.params(append(spelled, perZone+" = 2")...)
	shown := p.apply()
	require.Contains(t, shown, "Nodes: 3 added")
	require.Contains(t, shown, "These stay as they are: karpenter_auth_mode")
	require.Len(t, r.Nodes(r.Groups()[0].Name), 2, "the apply waits for the nodes")
	require.Subset(t, r.Params(), client.Values{"terraform_update_timeout": "3h", "karpenter_enabled": "true"})

	spelled[0], spelled[4] = `terraform_update_timeout = "3h"`, `karpenter_config = jsonencode({ nodePool = { weight = 10, limits = { cpu = 50 } } })`
	p.params(append(spelled, perZone+` = " 2"`)...)
	p.plan(0)

	// A value that someone else has changed is put back. The cluster's drift is reported, and left.
	r.Change("terraform_update_timeout=1h")
	require.NoError(t, r.Edit(r.Groups()[0].Name, rack.GroupUpdate{Min: new(1)}))
	shown = p.apply()
	require.Contains(t, shown, "its cluster has drifted")
	require.Equal(t, "3h", r.Params()["terraform_update_timeout"])
	require.Equal(t, 1, r.Groups()[0].Sizes.Min)

	p.params(perZone + " = 2")
	p.apply()
	require.NotContains(t, r.Params(), "terraform_update_timeout")
	require.NotContains(t, r.Params(), "karpenter_config")

	values := r.Params()
	env.Cloud.ResetLog()
	p.run(0, "destroy", "-auto-approve")
	require.Equal(t, values, r.Params())
	require.Empty(t, env.Cloud.Writes())

	p.params(perZone+" = 2", "karpenter_enabled = true", "karpenter_auth_mode = true")
	p.run(0, "import", "rackd_params.main", "my-rack")
	p.plan(0)
}

func TestAPlanFailsOnBlockersAndAnApplyOnARollback(t *testing.T) {
	env, p := setUp(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true})
	p.params("node_disk = 5")
	require.Contains(t, p.plan(1), "node_disk must be")
	p.params(`node_type = "m99.large"`)
	require.Contains(t, p.plan(1), "my-rack: blocked by")

	p.params(perZone + " = 2")
	lift := r.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota})
	failure := p.run(1, "apply", "-auto-approve")
	require.Contains(t, failure, "rolled_back")
	require.Contains(t, failure, "VcpuLimitExceeded")
	lift()
	require.Contains(t, p.apply(), "1 added, 0 changed, 0 destroyed")
}

func TestASavedPlanConfirmsOnlyWhatItShowed(t *testing.T) {
	env, p := setUp(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true})
	p.params(`karpenter_cpu_limit = 200`)
	p.apply()

	p.params(`karpenter_cpu_limit = 200`, perZone+" = 2")
	p.plan(2, "-out", "saved")
	r.Update(`{"max_node_increase": 1}`)
	require.Contains(t, p.run(1, "apply", "saved"), "node_increase")

	require.Contains(t, p.plan(2, "-out", "saved"), "raises the rack's minimum from 3 to 6")
	r.Change("karpenter_memory_limit_gb=500")
	require.Contains(t, p.run(1, "apply", "saved"), "my-rack has moved")
	require.NotContains(t, r.Params(), perZone)

	p.apply()
	require.Equal(t, "2", r.Params()[perZone])
}

func TestAnApplyWaitsForApproval(t *testing.T) {
	env, p := setUp(t)
	r := env.AddRack(sandbox.Spec{Karpenter: true})
	author, approver := env.Person("author"), env.Person("approver")
	r.Update(`{"policy": {"require_approval": true, "require_reason": true}}`)
	p.env = append(p.env, "RACKD_TOKEN="+author.Token)
	p.params(`karpenter_cpu_limit = 200`)
	require.Contains(t, p.plan(1), "RACKD_REASON")
	p.env = append(p.env, "RACKD_REASON=more room")
	filed := func() (open client.Proposal) {
		racktest.Until(t, "a proposal", func() bool {
			all := racktest.Decode[client.ProposalList](env.Get("/v1/proposals?status=open"), 200).Items
			if len(all) > 0 {
				open = all[0]
			}
			return len(all) > 0
		})
		return open
	}

	process, exits := p.start("apply", "-auto-approve")
	abandoned := filed()
	require.NoError(t, process.Signal(os.Interrupt))
	require.Contains(t, exits(1), "was withdrawn")
	env.Closes(abandoned, client.ProposalStatusWithdrawn)

	_, exits = p.start("apply", "-auto-approve")
	approver.Approve(filed())
	require.Contains(t, exits(0), "a second person has to approve")
	require.Equal(t, "more room", r.History()[0].Reason)
	require.Equal(t, "200", r.Params()["karpenter_cpu_limit"])
}
