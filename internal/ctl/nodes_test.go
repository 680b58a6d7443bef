package ctl_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func desiredSizes(r *racktest.Rack) (desired []int) {
	for _, group := range r.NodeGroups() {
		desired = append(desired, group.Desired)
	}
	return desired
}

func TestTrimFromDriftToDone(t *testing.T) {
	_, r, sh := setUp(t, sandbox.Spec{Karpenter: true, Workloads: true})
	r.Change(perZone + "=2")
	sh.ok("params", "unset", perZone)
	require.Contains(t, sh.ok("drift"), "rackctl nodes trim --plan -r my-rack")
	require.Regexp(t, `0 added, 0 replaced, 3 removed.*\n +Peak +\d+ nodes at once\n +Cost +-\$`, sh.run(2, "nodes", "trim", "--plan").String())

	groups := completions(sh, "nodes", "trim", "")
	require.Len(t, groups, 3)
	require.Equal(t, groups[1:], completions(sh, "nodes", "trim", groups[0], ""))
	require.Contains(t, sh.fails("nodes", "trim", "no-such-group", "--yes"), "no-such-group")
	require.Contains(t, sh.ok("nodes", "trim", groups[0], "--yes"), "Trimming nodes... OK")
	require.Equal(t, []int{1, 2, 2}, desiredSizes(r))

	apply := asJSON[client.Apply](sh, 0, "nodes", "trim", "--yes", "--reason", "the sale is over")
	require.Equal(t, []string{"trim", "succeeded", "the sale is over"}, []string{string(apply.Kind), string(apply.Status), apply.Reason})
	require.Contains(t, sh.ok("nodes", "trim", "--plan"), "No changes.")
	require.Contains(t, sh.run(0, "nodes", "trim").String(), "no node to remove")
	require.NotContains(t, sh.ok("drift"), "trim")
	require.Regexp(t, apply.ID+` .* trim\n`, sh.ok("applies"))
}

func TestSetUnsetAndRevertTakeTrim(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	for _, args := range [][]string{{"params", "set", perZone + "=1"}, {"params", "unset", perZone}, {"revert", "1"}} {
		r.Change(perZone + "=2")
		sh.ok(append(args, "--trim", "--yes")...)
		require.Equal(t, []int{1, 1, 1}, desiredSizes(r), args)
	}
}

func TestRollAsksFirst(t *testing.T) {
	_, r, sh := setUp(t, sandbox.Spec{OlderRelease: 1})
	behind := r.NodeGroups()[0]
	require.Regexp(t, behind.KubernetesVersion+" +"+behind.ReleaseVersion+" +"+behind.LatestRelease+"\n", sh.ok("nodes"))
	require.Equal(t, []string{behind.LatestRelease}, completions(sh, "nodes", "roll", "--release", ""))
	require.Contains(t, sh.fails("nodes", "roll"), "--yes")
	require.Contains(t, sh.fails("nodes", "roll", "--release", "", "--yes"), "must not be empty")
	require.Contains(t, sh.fails("nodes", "roll", "--kubernetes-version", "1.99", "--yes"), "control plane")
	require.Empty(t, r.Applies())

	plan := asJSON[client.Plan](sh, 2, "nodes", "roll", "--force", "--plan")
	p := sh.startOnTerminal("nodes", "roll", behind.Name, "--force", "--release", behind.LatestRelease)
	p.shows(`Apply this to my-rack\?`)
	p.types("y\n")
	p.exits(0)
	require.Equal(t, plan.Risks, r.Applies()[0].Risks)
	require.Equal(t, behind.LatestRelease, r.NodeGroups()[0].ReleaseVersion)
}

func TestUnsetTakesNames(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	r.Change("karpenter_cpu_limit=50", "terraform_update_timeout=1h")
	require.Contains(t, sh.fails("params", "unset"), "KEY... is missing")
	require.Contains(t, sh.fails("params", "unset", "karpenter_cpu_limit=50"), "names without values")
	require.Contains(t, sh.fails("params", "unset", "high_availability"), "cannot be unset")
	require.Empty(t, completions(sh, "params", "unset", "high_"))
	require.Contains(t, sh.run(2, "params", "unset", "karpenter_cpu_limit", "--plan").String(), "50 -> (unset)")
	sh.ok("params", "unset", "Karpenter_CPU_Limit", "terraform_update_timeout")
	require.NotContains(t, r.Params(), "karpenter_cpu_limit")
	require.NotContains(t, r.Params(), "terraform_update_timeout")
}

func TestPools(t *testing.T) {
	env, r, sh := setUp(t, withKarpenter)
	r.Change("karpenter_cpu_limit=200")
	nodes, err := r.Kube.AddPoolNodes("workload", 3)
	require.NoError(t, err)
	require.NoError(t, r.Kube.DriftNode(nodes[0]))
	require.Regexp(t, `workload +ready +3/3 +1 of 3 +cpu \d+/200 \(\d+%\)`, sh.ok("pools"))

	env.AddRack(sandbox.Spec{Name: "classic"})
	require.Contains(t, sh.run(0, "pools", "-r", "classic").String(), "has no Karpenter pools")
}

func TestACostThatLeavesSomethingOutIsNotNoChange(t *testing.T) {
	_, _, sh := setUp(t, sandbox.Spec{Workloads: true})
	plan := sh.run(2, "params", "set", "node_disk=5000", "--plan").String()
	require.Regexp(t, `Cost +not estimated\n.*\n +leaves out disks`, plan)
	require.Contains(t, plan, "Pods that move")
	require.NotContains(t, plan, "no change")
}
