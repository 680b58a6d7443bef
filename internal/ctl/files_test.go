package ctl_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func (s shell) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.home, name))
	require.NoError(s.t, err)
	return string(text)
}

func (s shell) edit(name, old, replacement string) {
	s.t.Helper()
	require.Contains(s.t, s.read(name), old)
	s.write(name, strings.Replace(s.read(name), old, replacement, 1))
}

// setUpFiles gives racks a and b, both with Karpenter on, and their files in the directory racks.
func setUpFiles(t *testing.T) (env *racktest.Env, a, b *racktest.Rack, sh shell) {
	env, a, sh = setUp(t, sandbox.Spec{Name: "a", Karpenter: true})
	b = env.AddRack(sandbox.Spec{Name: "b", Karpenter: true})
	a.Change("terraform_update_timeout=3h", "karpenter_cpu_limit=200")
	b.Change("terraform_update_timeout=3h")
	require.Contains(t, sh.ok("export", "-o", "yaml", "--all"), "Writing 2 racks to racks... OK")
	return env, a, b, sh
}

func TestAnExportedRackPlansNoChange(t *testing.T) {
	env, r, sh := setUp(t, sandbox.Spec{Karpenter: true})
	r.Change("karpenter_disruption_budget_nodes=5", "karpenter_node_labels=on=yes", "karpenter_consolidate_after=Never",
		"karpenter_disruption_block_schedule=0 9 * * MON-FRI", "karpenter_disruption_block_duration=8h",
		`karpenter_config={"ec2NodeClass":{"userData":"#!/bin/bash\necho '<a> & b: #c'\n","tags":{"x":"010","a":"true"}},"nodePool":{"weight":10}}`)
	file := sh.ok("export", "-o", "yaml")
	require.Contains(t, file, "rack: my-rack\nparams:\n")
	require.Contains(t, file, "      userData: |\n        #!/bin/bash\n")
	require.Contains(t, sh.piping(file).ok("plan", "-f", "-"), "No changes")

	viewer := sh.with("RACKD_TOKEN=" + env.As(client.RoleViewer).Token)
	require.Contains(t, viewer.piping(file).ok("plan", "-f", "-"), "No changes")
	require.Contains(t, viewer.fails("export", "-o", "yaml"), "holds user data")
}

func TestASavedPlanMakesTheFleetMatch(t *testing.T) {
	env, a, b, sh := setUpFiles(t)
	sh.edit("racks/a.yaml", "  karpenter_cpu_limit: 200\n", "")
	sh.edit("racks/a.yaml", "3h", `" 3h"`)
	sh.edit("racks/b.yaml", "params:\n", "params:\n  "+perZone+": 2\n")
	b.Update(`{"max_node_increase": 1}`)
	require.Contains(t, sh.fails("export", "-o", "yaml", "--all"), "would change racks/a.yaml, racks/b.yaml; --force")

	planner := sh.with("RACKD_TOKEN=" + env.As(client.RoleViewer).Token)
	shown := planner.run(2, "plan", "-f", "racks", "--out", "plan.json").String()
	require.Contains(t, shown, "200 -> (unset)")
	require.Contains(t, shown, "Needs confirmation")
	require.Contains(t, shown, "2 of 2 racks would change: a, b.")
	require.NotContains(t, sh.read("plan.json"), "terraform_update_timeout", "a respelled value is not sent")
	require.Contains(t, sh.run(2, "plan", "-f", "racks", "-r", "b").String(), "1 of 1 rack would change: b.")

	applies := asJSON[client.ApplyList](sh, 0, "apply", "plan.json", "--reason", "merged").Items
	require.Len(t, applies, 2)
	require.Equal(t, client.StatusSucceeded, applies[1].Status)
	require.NotContains(t, a.Params(), "karpenter_cpu_limit")
	require.Equal(t, "2", b.Params()[perZone])
	require.Equal(t, "merged", b.History()[0].Reason)

	require.Contains(t, sh.fails("apply", "plan.json"), "a has moved")
	require.Contains(t, sh.ok("plan", "-f", "racks", "--out", "plan.json"), "No changes")
	require.Contains(t, sh.ok("apply", "plan.json"), "changes nothing")
}

func TestApplyChangesNoRackIfOneHasMoved(t *testing.T) {
	for name, c := range map[string]struct {
		move func(*racktest.Env, *racktest.Rack)
		want string
	}{
		"a value": {func(_ *racktest.Env, b *racktest.Rack) { b.Change("karpenter_cpu_limit=300") }, "b has moved since this was planned: its values"},
		"a risk":  {func(_ *racktest.Env, b *racktest.Rack) { b.Update(`{"max_node_increase": 1}`) }, "the change now raises the rack's minimum"},
		"the cluster": {func(_ *racktest.Env, b *racktest.Rack) {
			require.NoError(t, b.Edit(b.Groups()[0].Name, rack.GroupUpdate{Min: new(2), Desired: new(2)}))
		}, "its cluster has changed"},
		"the policy": {func(_ *racktest.Env, b *racktest.Rack) { b.Update(`{"policy": {"require_reason": true}}`) }, "b: --reason is required"},
	} {
		t.Run(name, func(t *testing.T) {
			env, a, b, sh := setUpFiles(t)
			sh.edit("racks/a.yaml", "3h", "4h")
			sh.edit("racks/b.yaml", "params:\n", "params:\n  "+perZone+": 2\n")
			sh.run(2, "plan", "-f", "racks", "--out", "plan.json")
			c.move(env, b)
			refusal := sh.fails("apply", "plan.json")
			require.Contains(t, refusal, c.want)
			require.Contains(t, refusal, "no rack was changed")
			require.Equal(t, "3h", a.Params()["terraform_update_timeout"])
			require.NotContains(t, b.Params(), perZone)
		})
	}
}

func TestAPlanReportsDriftAndLeavesIt(t *testing.T) {
	_, a, _, sh := setUpFiles(t)
	a.Change(perZone + "=2")
	sh.ok("export", "-o", "yaml", "--all", "--force")
	require.NoError(t, a.Edit(a.Groups()[0].Name, rack.GroupUpdate{Min: new(1)}))
	require.Contains(t, sh.ok("plan", "-f", "racks"), "The cluster of a has drifted")

	sh.edit("racks/a.yaml", "karpenter_cpu_limit: 200", "karpenter_cpu_limit: 300")
	sh.edit("racks/a.yaml", perZone+": 2", perZone+`: " 2"`)
	sh.run(2, "plan", "-f", "racks", "--out", "plan.json")
	sh.ok("apply", "plan.json")
	require.Equal(t, 1, a.Groups()[0].Sizes.Min)
}

func TestAPlanCountsTheQueue(t *testing.T) {
	_, a, _, sh := setUpFiles(t)
	defer a.HoldJoins()()
	a.Set(perZone + "=2")
	a.Set("karpenter_cpu_limit=300", "karpenter_memory_limit_gb=500")
	shown := sh.run(2, "plan", "-f", "racks").String()
	require.Contains(t, shown, "300 -> 200")
	require.Contains(t, shown, "500 -> (unset)")
	require.Contains(t, sh.piping(sh.ok("export", "-o", "yaml")).ok("plan", "-f", "-"), "No changes")
}

func TestMistakesInRackFilesNameTheirLines(t *testing.T) {
	_, _, _, sh := setUpFiles(t)
	sh.write("racks/a.yaml", "rack: a\nparams:\n  karpenter_enabled: true\n  node_disk: 5\n  node_tipe: m5.large\n")
	sh.write("racks/c.yml", "# new\nrack: c\nparams: {}\n")
	refusal := sh.fails("plan", "-f", "racks", "--out", "plan.json")
	for _, want := range []string{
		`racks/a.yaml, line 4: node_disk must be an integer from 20 to 16384, not "5"`, "racks/a.yaml, line 5: unknown", "racks/a.yaml, line 1: karpenter_auth_mode cannot be unset", "racks/c.yml, line 2: ",
	} {
		require.Contains(t, refusal, want)
	}
	sh.write("nested.yaml", "rack: b\nparams:\n  karpenter_config:\n    nodePool:\n      disruption:\n        budgets:\n          - nodes: 1\n          - nodes: many\n  karpenter_node_overlays_config: o.yaml\n")
	sh.write("o.yaml", "- name: a\n  price: '1'\n  requirements:\n    - key: a\n      operator: Is\n")
	for _, command := range []string{"plan -f nested.yaml", "params set -f nested.yaml"} {
		refusal = sh.fails(strings.Fields(command)...)
		require.Contains(t, refusal, "nested.yaml, line 8: karpenter_config.nodePool.disruption.budgets[1].nodes")
		require.Contains(t, refusal, "o.yaml, line 5: karpenter_node_overlays_config[0].requirements[0].operator")
	}
	require.NoFileExists(t, filepath.Join(sh.home, "plan.json"))
	require.Contains(t, sh.fails("apply", "racks/b.yaml"), "not a whole saved plan")
	require.Contains(t, sh.fails("apply", "racks"), "not a whole saved plan")
}

func TestApplyStopsAtTheFirstRollback(t *testing.T) {
	_, a, b, sh := setUpFiles(t)
	for _, file := range []string{"racks/a.yaml", "racks/b.yaml"} {
		sh.edit(file, "params:\n", "params:\n  "+perZone+": 2\n")
	}
	sh.run(2, "plan", "-f", "racks", "--out", "plan.json")
	a.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota})
	failure := sh.fails("apply", "plan.json")
	require.Contains(t, failure, "VcpuLimitExceeded")
	require.Contains(t, failure, "not started: b")
	require.NotContains(t, b.Params(), perZone)
}

func TestApplyWaitsForApproval(t *testing.T) {
	env, a, _, sh := setUpFiles(t)
	author, approver := env.Person("author"), env.Person("approver")
	a.Update(`{"policy": {"require_approval": true}}`)
	sh = sh.with("RACKD_TOKEN=" + author.Token)
	sh.edit("racks/a.yaml", "3h", "4h")
	require.Contains(t, sh.run(2, "plan", "-f", "racks", "--out", "plan.json").String(), "A second person has to approve")
	applying := sh.start("apply", "plan.json")
	applying.shows("To approve it")
	approver.Approve(asJSON[client.ProposalList](sh, 0, "proposals").Items[0])
	require.Contains(t, applying.exits(0).String(), "Updating parameters... OK")
	require.Equal(t, "4h", a.Params()["terraform_update_timeout"])
}
