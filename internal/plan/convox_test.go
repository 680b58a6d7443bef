package plan_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

func ownedByConvox(w *world) *world {
	w.rack.Owner = rack.OwnerConvox
	return w
}

func TestAChangeInPlaceOnAConvoxRackGivesTheCommandThatKeepsIt(t *testing.T) {
	w := ownedByConvox(karpenterWorld(t, "karpenter_node_labels=team=a", "karpenter_memory_limit_gb=800"))
	for command, request := range map[string]rack.Request{
		"convox rack params set karpenter_cpu_limit=200 -r prod":                              setting("karpenter_cpu_limit=0200"),
		"convox rack params set " + perZone + "=2 --force -r prod":                            setting(perZone + "=2"),
		"convox rack params set terraform_update_timeout=3h -r prod":                          setting("terraform_update_timeout=3h", "high_availability=true"),
		"convox rack params set karpenter_memory_limit_gb=400 karpenter_node_labels= -r prod": {Kind: rack.KindSet, Unset: []string{"karpenter_node_labels", "karpenter_memory_limit_gb"}},
		"convox rack update 3.25.8 -r prod":                                                   {Kind: rack.KindVersion, Version: rack.Version{Major: 3, Minor: 25, Patch: 8}},
	} {
		p := w.plan(request)
		require.Empty(t, p.Blockers, command)
		warning := message(t, p.Warnings, "convox_out_of_step")
		require.True(t, strings.HasSuffix(warning, "run: "+command), warning)
		require.Equal(t, []string{warning}, plan.ClosingNotices(p.Warnings))

		resolved, err := plan.Resolve(w.rack, request)
		require.NoError(t, err)
		require.Equal(t, warning, message(t, resolved.Warnings, "convox_out_of_step"))
	}
	require.Empty(t, w.set("karpenter_memory_limit_gb=800").Warnings, "nothing changes")
	require.Empty(t, w.reconcile().Warnings)

	w.rack.Owner = rack.OwnerRackd
	require.Empty(t, w.set("karpenter_cpu_limit=200").Warnings)
}

func TestWhatConvoxCannotHoldIsAppliedWithAWarning(t *testing.T) {
	w := ownedByConvox(karpenterWorld(t))
	p := w.set(`karpenter_config={"nodePool":{"weight":5},"ec2NodeClass":{"kubelet":{"maxPods":50}}}`)
	require.Empty(t, p.Blockers)
	require.NotEmpty(t, p.Steps)
	require.Contains(t, message(t, p.Warnings, "convox_will_revert"), "karpenter_config.ec2NodeClass.kubelet")
	require.Contains(t, message(t, p.Warnings, "convox_out_of_step"), `'karpenter_config={"ec2NodeClass":{},"nodePool":{"weight":5}}'`)

	require.Equal(t, []string{"convox_will_revert"}, codes(w.set("karpenter_consolidate_after=Never").Warnings))
}

func TestOnlyConvoxChangesWhichGroupsExist(t *testing.T) {
	for name, c := range map[string]struct {
		stored  []string
		set     string
		command string
	}{
		"replace": {nil, "node_type=m6i.large", "node_type=m6i.large"},
		"create":  {nil, "build_node_enabled=true", "build_node_enabled=true"},
		"delete":  {[]string{"build_node_enabled=true"}, "build_node_enabled=false", "build_node_enabled=false"},
		"on":      {[]string{"karpenter_auth_mode=true"}, "karpenter_enabled=true", "karpenter_auth_mode=true karpenter_enabled=true"},
		"off":     {[]string{"karpenter_auth_mode=true", "karpenter_enabled=true"}, "karpenter_enabled=false", "karpenter_enabled=false"},
	} {
		t.Run(name, func(t *testing.T) {
			w := ownedByConvox(classicWorld(t, c.stored...))
			if name == "on" {
				w.cluster.Controller, w.cluster.KarpenterKinds = nil, nil
			}
			p := w.set(c.set)
			require.Equal(t, []string{"convox_owns"}, codes(p.Blockers))
			require.Contains(t, p.Blockers[0].Message, "rackctl import -r prod")
			require.True(t, strings.HasSuffix(p.Blockers[0].Message, "convox rack params set "+c.command+" -r prod"), p.Blockers[0].Message)
			require.NotContains(t, codes(p.Warnings), "convox_out_of_step")
		})
	}
}

func TestAReconcileOfAConvoxRack(t *testing.T) {
	t.Run("replaces no group", func(t *testing.T) {
		w := ownedByConvox(classicWorld(t, "node_type=m6i.large"))
		w.rack.Values = rack.Values{}
		require.Contains(t, message(t, w.reconcile().Blockers, "convox_owns"), "convox rack params set node_type=t3.small -r prod")
		require.Empty(t, w.set("node_type=m6i.large").Blockers, "Convox has done that already")
	})
	t.Run("creates no group", func(t *testing.T) {
		w := ownedByConvox(classicWorld(t))
		w.cluster.Groups = w.cluster.Groups[:2]
		require.Contains(t, message(t, w.reconcile().Blockers, "convox_owns"), "convox rack params set terraform_update_timeout=2h -r prod")
	})
	t.Run("does not turn off what Convox turned on", func(t *testing.T) {
		w := ownedByConvox(karpenterWorld(t))
		w.rack.Values = rack.Values{}
		require.Contains(t, message(t, w.reconcile().Blockers, "convox_owns"), "turn Karpenter off")
	})
	t.Run("restores what Convox undid", func(t *testing.T) {
		w := ownedByConvox(karpenterWorld(t))
		w.rack.Values["karpenter_cpu_limit"] = "200"
		p := w.reconcile()
		require.Empty(t, p.Blockers)
		require.Contains(t, message(t, p.Warnings, "convox_out_of_step"), "set karpenter_cpu_limit=200 -r prod")
	})
	t.Run("puts back a deleted pool", func(t *testing.T) {
		w := ownedByConvox(karpenterWorld(t))
		w.cluster.Objects = slices.DeleteFunc(w.cluster.Objects, func(o rack.Object) bool { return o.Kind == rack.KindNodePool })
		p := w.reconcile()
		require.Empty(t, p.Blockers)
		require.Equal(t, []string{"apply_object NodePool/workload"}, outline(p))
	})
}

func TestTrimsOfAConvoxRack(t *testing.T) {
	w := ownedByConvox(karpenterWorld(t, perZone+"=4")).running(5, 5, 5)
	p := w.plan(withTrim(perZone + "=2"))
	require.Empty(t, p.Blockers)
	require.Equal(t, []string{"removes_nodes", "convox_minimum"}, riskCodes(p.Risks))
	require.Contains(t, p.Risks[1].Message, "first run: convox rack params set "+perZone+"=2")

	p = w.plan(trimming())
	require.Empty(t, p.Blockers)
	require.Empty(t, p.Warnings)
	require.Equal(t, []string{"removes_nodes"}, riskCodes(p.Risks))
	require.Empty(t, w.set(perZone+"=2").Risks)
}

func TestAConvoxRackRollsOnlyWithinItsKubernetesVersion(t *testing.T) {
	w := ownedByConvox(behind(t))
	p := w.roll(rack.Roll{})
	require.Empty(t, p.Blockers)
	require.NotEmpty(t, p.Steps)
	require.NotContains(t, codes(p.Warnings), "convox_out_of_step")

	w.lagTo("1.33")
	require.Contains(t, message(t, w.roll(rack.Roll{KubernetesVersion: "1.34"}).Blockers, "convox_owns"), "convox rack update")
}

func TestTheConvoxCommandSurvivesTheShell(t *testing.T) {
	t.Parallel()
	const tags = "note=it's $HOME `id` $(id) \"a\" \\ ; * ! é"
	r := rack.Rack{Access: rack.Access{Cluster: "prod"}, Owner: rack.OwnerRackd}
	r.Settings = rack.Settings{Version: params.PerZoneCountSince, Values: rack.Values{"tags": tags, "high_availability": "false"}}
	command, cannotHold := plan.ConvoxCommand(r)
	require.Empty(t, cannotHold)

	out, err := exec.CommandContext(t.Context(), "sh", "-c", `convox() { printf '%s\n' "$@"; }; `+command).Output()
	require.NoError(t, err)
	words := strings.Split(strings.TrimSpace(string(out)), "\n")
	require.Subset(t, words, []string{"tags=" + tags, "node_type=t3.small", "additional_node_groups_config="})
	require.Equal(t, []string{"-r", "prod"}, words[len(words)-2:])
	require.NotContains(t, command, "high_availability", "Convox takes it only at installation")
	require.NotContains(t, command, "karpenter_cpu_limit", "it is neither stored nor in force")

	r.Values["karpenter_enabled"] = "true"
	command, _ = plan.ConvoxCommand(r)
	require.Contains(t, command, " karpenter_node_labels= ")
	require.NotContains(t, command, "karpenter_ami_alias", "the CLI of 3.24.9 would refuse it empty")
	delete(r.Values, "karpenter_enabled")

	r.Owner, r.Values["node_type"], r.Unmanaged = rack.OwnerConvox, "m6i.large", []string{"node_max_unavailable_percentage"}
	command, _ = plan.ConvoxCommand(r)
	for _, name := range []string{"node_type", "node_disk", "karpenter_enabled", "node_max_unavailable_percentage"} {
		require.NotContains(t, command, " "+name+"=")
	}
}

func TestTurningKarpenterOnNeedsANodeForDNS(t *testing.T) {
	w := classicWorld(t, "karpenter_auth_mode=true")
	blockers := func() []rack.Finding { return w.set("karpenter_enabled=true").Blockers }
	w.cluster.Workloads = []k8s.Workload{{Kind: "Deployment", Namespace: "kube-system", Name: "coredns", Replicas: 2}}
	require.Regexp(t, `kube-system/coredns; run rackctl setup -r prod`, message(t, blockers(), "system_pods_intolerant"))

	w.addPoolNodes("theirs", 1)
	other := w.newGroup("legacy", "m6i.large", 1)
	w.add(other)
	require.Empty(t, blockers(), "a group that rackd leaves alone can run it")
	w.cluster.Nodes[len(w.cluster.Nodes)-1].Taints = []k8s.Taint{{Key: "gpu", Effect: "NoSchedule"}}
	require.NotEmpty(t, blockers())

	w.cluster.Workloads[0].Tolerations = []k8s.Toleration{{Key: systemTaint.Key, Operator: "Exists"}}
	require.Empty(t, blockers())

	w.cluster.Workloads = append(w.cluster.Workloads, k8s.Workload{
		Kind: "Deployment", Namespace: "prod-system", Name: "api", Replicas: 2, PodLabels: pairs("system=convox"),
	})
	require.Regexp(t, `prod-system/api; have Convox do the first enabling.*karpenter_auth_mode=true karpenter_enabled=true -r prod$`,
		message(t, blockers(), "system_pods_intolerant"))
}

func TestConvoxKeepsItsInterruptionQueue(t *testing.T) {
	w := ownedByConvox(karpenterWorld(t))
	w.cluster.Controller.Containers[0].Env[k8s.EnvInterruptionQueue] = "prod-karpenter"
	p := w.set("karpenter_interruption_queue_enable=true")
	require.Empty(t, p.Steps)
	require.Equal(t, []string{"queue_left_alone", "convox_will_revert"}, codes(p.Warnings))
	require.Contains(t, p.Warnings[0].Message, "it is Convox's")
}

func TestNameAndRackInTagsAreOnlyStored(t *testing.T) {
	w := ownedByConvox(karpenterWorld(t, "build_node_enabled=true"))
	request := setting("tags=Name=shop,Rack=east")
	p := w.plan(request)
	require.Empty(t, p.Blockers)
	require.Empty(t, p.Steps)
	require.Contains(t, message(t, p.Warnings, "convox_out_of_step"), "set tags=Name=shop,Rack=east -r prod")
	require.Contains(t, message(t, p.Warnings, "tags_ignored"), "Name, Rack")

	w.rack.Settings = w.input(request).After
	require.Empty(t, plan.Drift(w.rack, w.cluster).Differences)
	require.Empty(t, w.rack.Diff(w.imported()))
}
