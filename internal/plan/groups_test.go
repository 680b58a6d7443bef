package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

func TestRaiseAddsOnlyTheMissingNodes(t *testing.T) {
	w := karpenterWorld(t)
	w.run(1, 5)
	w.cluster.Groups[2].Sizes.Max = 2

	p := w.set(perZone + "=3")

	require.Equal(t, []string{"update_node_group"}, outline(p))
	require.Equal(t, 4, p.NodesAdded)
	require.Equal(t, []rack.FieldDiff{{Path: "min_size", Old: "1", New: "3"}}, p.Steps[1].Diff)
	require.Equal(t, []rack.FieldDiff{
		{Path: "min_size", Old: "1", New: "3"}, {Path: "max_size", Old: "2", New: "100"}, {Path: "desired_size", Old: "1", New: "3"},
	}, p.Steps[2].Diff)
	require.InDelta(t, 4*0.0208, *p.Cost.Hourly, 1e-9)
}

func TestLoweringTouchesOnlyTheMinimum(t *testing.T) {
	w := karpenterWorld(t, perZone+"=3")
	w.cluster.Groups[0].Taints, w.cluster.Groups[0].Sizes.Max = nil, 7 // drift, which is not this change's business

	p := w.set(perZone + "=2")

	require.Equal(t, steps.UpdateGroup{Want: rack.GroupUpdate{Min: new(2)}}, *specOf[steps.UpdateGroup](t, p.Steps[0]))
	require.Contains(t, message(t, p.Warnings, "removes_no_node"), "removes no node")
}

func TestValuesThatAreNotInForceNeedNoCloud(t *testing.T) {
	for word, code := range map[string]string{
		perZone + "=4": "karpenter_off", "karpenter_cpu_limit=5": "karpenter_off", "karpenter_interruption_queue_enable=true": "karpenter_off",
		"min_on_demand_count=3": "not_mixed", "build_node_type=c5.large": "build_node_off",
	} {
		t.Run(word, func(t *testing.T) {
			w := classicWorld(t)
			require.Zero(t, plan.Scope(w.input(setting(word))))
			require.Equal(t, []string{code}, codes(w.set(word).Warnings))
		})
	}
}

func TestOnDemandCountsLandOnTheFirstGroup(t *testing.T) {
	w := classicWorld(t, "node_capacity_type=mixed")
	p := w.set("min_on_demand_count=4")
	require.Len(t, p.Steps, 1)
	require.Equal(t, w.cluster.Groups[0].Name, p.Steps[0].Target)

	w.run(0, 6)
	require.Contains(t, message(t, w.set("max_on_demand_count=5").Blockers, "max_below_running_size"),
		"desired capacity 6 can't be greater than max size 5")
}

func TestReplacementCopiesTheLiveGroup(t *testing.T) {
	w := karpenterWorld(t, perZone+"=2", "karpenter_node_disk=40") // or the pool's disk would follow node_disk
	w.run(0, 5)
	old := w.cluster.Groups[0]

	p := w.set("node_disk=50")

	require.Equal(t, []string{"create_node_group", "drain_nodes", "delete_node_group"}, outline(p))
	made := specOf[steps.CreateGroup](t, p.Steps[0]).Group
	require.Regexp(t, `^prod-us-east-2a-0[0-9a-f]{16}$`, made.Name)
	want := old
	want.Name, want.Status, want.Sizes.Desired = made.Name, "", 2
	want.Template = &rack.Template{Name: made.Name, InstanceType: "t3.small", Disk: 50}
	want.AutoScalingGroups = nil
	require.Equal(t, want, made)
	require.Equal(t, 20, w.cluster.Groups[0].Template.Disk, "the observed cluster must stay as it was")
	require.Equal(t, []int{9, 5}, []int{p.NodesReplaced, p.Waves})
	require.Contains(t, message(t, p.Warnings, "fewer_nodes"), "runs 5 nodes")
	require.Equal(t, rack.Final, p.Steps[len(p.Steps)-1].Reversibility)
	require.Equal(t, 3, w.set("node_disk=50", "node_max_unavailable_percentage=40").Waves)
}

func TestReplacementWithoutKarpenterKeepsTheRunningSize(t *testing.T) {
	w := classicWorld(t)
	w.run(1, 7)
	w.cluster.Groups[1].Template, w.cluster.Groups[1].InstanceTypes = nil, []string{"t3.small", "t3a.small"}

	p := w.set("node_capacity_type=mixed")

	require.Equal(t, 8, p.NodesReplaced, "the on-demand group stays")
	made := specOf[steps.CreateGroup](t, p.Steps[0]).Group
	require.Equal(t, rack.Sizes{Min: 1, Desired: 7, Max: 100}, made.Sizes)
	require.Equal(t, rack.Spot, made.CapacityType)
	require.Equal(t, []string{"t3.small", "t3a.small"}, made.InstanceTypes)
	require.Nil(t, made.Template)
}

func TestAMITypeFitsTheInstanceType(t *testing.T) {
	for _, c := range []struct{ from, instanceType, want string }{
		{"AL2023_x86_64_STANDARD", "t4g.large", "AL2023_ARM_64_STANDARD"},
		{"AL2023_x86_64_STANDARD", "g6f.large", "AL2023_x86_64_NVIDIA"},
		{"AL2023_x86_64_STANDARD", "inf2.xlarge", "AL2023_x86_64_NEURON"},
		{"AL2023_x86_64_NVIDIA", "m5.large", "AL2023_x86_64_STANDARD"},
		{"BOTTLEROCKET_x86_64_FIPS", "m7g.large", "BOTTLEROCKET_ARM_64_FIPS"},
		{"AL2_x86_64", "g5.xlarge", "AL2_x86_64_GPU"},
		{"CUSTOM", "m5.large", "CUSTOM"},
	} {
		t.Run(c.from+" "+c.instanceType, func(t *testing.T) {
			w := classicWorld(t, "high_availability=false")
			w.cluster.Groups[0].AMIType = c.from
			require.Equal(t, c.want, specOf[steps.CreateGroup](t, w.set("node_type=" + c.instanceType).Steps[0]).Group.AMIType)
		})
	}
}

func TestReplacementBlockers(t *testing.T) {
	for code, c := range map[string]struct {
		prepare func(*world)
		set     string
		says    string
	}{
		"unknown_instance_type": {func(*world) {}, "node_type=t3.larg", "t3.large"},
		"instance_type_not_offered": {func(w *world) {
			w.cluster.InstanceTypes = []rack.InstanceType{{Name: "m5.large", Arch: "amd64", Zones: []rack.Zone{{Name: "us-east-2a"}, {Name: "us-east-2c"}}}}
		}, "node_type=m5.large", "us-east-2b"},
		"architecture_mismatch": {func(*world) {}, "node_type=t4g.large", "c5.large is amd64"},
		"custom_ami":            {func(w *world) { w.cluster.Groups[0].Template.ImageID = "ami-1" }, "node_type=t4g.large", "cannot swap"},
		"ami_unavailable": {func(w *world) {
			w.cluster.Groups[0].AMIType, w.cluster.Groups[0].KubernetesVersion = "AL2_x86_64", "1.32"
		}, "node_disk=30", "Amazon Linux 2"},
		"group_quota":   {func(w *world) { w.cluster.GroupQuota = 7 }, "node_disk=30", "4 node groups and this change creates 4"},
		"group_missing": {func(w *world) { w.cluster.Groups = w.cluster.Groups[1:] }, "node_disk=30", "index 0"},
		"name_too_long": {func(w *world) {
			const longer = "-with-a-name-that-leaves-no-room"
			w.rack.Cluster += longer
			for i, group := range w.cluster.Groups {
				w.cluster.Groups[i].Name = "prod" + longer + group.Name[len("prod"):]
			}
		}, "node_disk=30", "EKS allows 63"},
		"unmanaged_pod": {func(w *world) {
			w.cluster.Pods = []k8s.Pod{
				{Namespace: "ops", Name: "debug", Node: "node-0-0"},
				{Namespace: "ops", Name: "static", Node: "node-0-0", Mirror: true},
				{Namespace: "ops", Name: "over", Node: "node-0-0", Finished: true},
			}
		}, "node_disk=30", "no controller: ops/debug; "},
	} {
		t.Run(code, func(t *testing.T) {
			w := classicWorld(t, "build_node_enabled=true", "build_node_type=c5.large")
			c.prepare(w)
			require.Contains(t, message(t, w.set(c.set).Blockers, code), c.says)
		})
	}
}

func TestNodeTypeReplacesTheBuildGroupOnlyWhileItFollows(t *testing.T) {
	for stored, created := range map[string]int{"node_disk=20": 4, "build_node_type=c5.large": 3} {
		t.Run(stored, func(t *testing.T) {
			p := classicWorld(t, "build_node_enabled=true", stored).set("node_type=m5.large")
			require.Len(t, p.Steps, 2*created+1)
		})
	}
}

func TestBuildGroupIsASystemGroupWithOtherLabelsAndTaints(t *testing.T) {
	made := specOf[steps.CreateGroup](t, karpenterWorld(t).set("build_node_enabled=true", "build_node_type=c5.xlarge").Steps[2]).Group

	require.Regexp(t, `^prod-build-us-east-2a-0[0-9a-f]{16}$`, made.Name)
	require.Equal(t, map[string]string{"team": "platform", "convox-build": "true"}, made.Labels)
	require.Equal(t, []k8s.Taint{{Key: "dedicated", Value: "build", Effect: "NoSchedule"}}, made.Taints)
	require.Equal(t, rack.Sizes{Max: 100}, made.Sizes)
	require.Equal(t, "c5.xlarge", made.InstanceType())
}

func TestDowngradeRemedyFitsTheRack(t *testing.T) {
	for name, c := range map[string]struct {
		stored        []string
		system, build int
		remedy        string
	}{
		"count too high": {[]string{perZone + "=11"}, 11, 0, "first set " + perZone + " to 10 or less with --trim"},
		"autoscaled":     {nil, 12, 0, "removes no node, so first run rackctl nodes trim -r prod"},
		"build nodes":    {nil, 1, 2, "run rackctl nodes trim -r prod"},
	} {
		t.Run(name, func(t *testing.T) {
			w := karpenterWorld(t, append(c.stored, "build_node_enabled=true")...)
			w.run(0, c.system)
			w.run(3, c.build)
			require.Contains(t, message(t, w.downgrade().Blockers, "version_group_limit"), c.remedy)
		})
	}
}

func TestDowngradeWithinTheOldLimits(t *testing.T) {
	p := karpenterWorld(t, perZone+"=10").downgrade()

	require.Empty(t, p.Blockers)
	require.Equal(t, rack.GroupUpdate{Min: new(1), Max: new(10)}, specOf[steps.UpdateGroup](t, p.Steps[0]).Want)
	require.Equal(t, rack.Change{Param: perZone, Old: new("10")}, p.Changes[1])
}

func TestARaiseThatCouldNeverEndIsBlocked(t *testing.T) {
	w := karpenterWorld(t)
	w.cluster.Nodes[0].Cordoned = true
	w.cluster.Groups[1].Issues = []rack.Issue{{Code: "IamNodeRoleNotFound"}}
	w.cluster.Groups[2].Issues = []rack.Issue{{Code: "AsgInstanceLaunchFailures"}}

	blockers := w.set(perZone + "=2").Blockers

	require.Equal(t, []string{"nodes_cordoned", "group_unusable"}, codes(blockers))
	require.Contains(t, blockers[0].Message, "node-0-0")
}

func TestANewGroupKeepsItsModelsImageOrShowsTheChange(t *testing.T) {
	const release = "1.34.1-20251002"
	latest := rack.FieldDiff{Path: "release_version", Old: release, New: "latest"}
	upgrade := rack.FieldDiff{Path: "kubernetes_version", Old: "1.34", New: "1.35"}
	for name, c := range map[string]struct {
		set, controlPlane, image string
		version, release         string
		shown                    []rack.FieldDiff
	}{
		"a replacement":                   {"node_disk=30", "1.34", "", "1.34", release, nil},
		"another type of the same AMI":    {"node_type=m5.large", "1.34", "", "1.34", release, nil},
		"a build group":                   {"build_node_enabled=true", "1.34", "", "1.34", release, nil},
		"another AMI type":                {"node_type=t4g.large", "1.34", "", "1.34", "", []rack.FieldDiff{latest}},
		"behind the control plane":        {"node_disk=30", "1.35", "", "1.35", "", []rack.FieldDiff{upgrade, latest}},
		"a build group of a lagging rack": {"build_node_enabled=true", "1.35", "", "1.35", "", []rack.FieldDiff{upgrade, latest}},
		"a custom image":                  {"node_disk=30", "1.35", "ami-1", "", "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := classicWorld(t, "high_availability=false")
			w.cluster.KubernetesVersion, w.cluster.Groups[0].Template.ImageID = c.controlPlane, c.image

			p := w.set(c.set)

			made := specOf[steps.CreateGroup](t, p.Steps[0]).Group
			require.Equal(t, []string{c.version, c.release}, []string{made.KubernetesVersion, made.ReleaseVersion})
			shown := slices.DeleteFunc(p.Steps[0].Diff, func(field rack.FieldDiff) bool { return !strings.HasSuffix(field.Path, "_version") })
			require.ElementsMatch(t, c.shown, shown)
			require.Equal(t, len(c.shown) > 0, slices.Contains(codes(p.Warnings), "upgrades_nodes"))
		})
	}
}

func TestPlansCountTheNodesThatRunWhenEKSsDesiredSizeLags(t *testing.T) {
	w := classicWorld(t, "node_capacity_type=mixed")
	w.run(0, 6)
	w.cluster.Groups[0].Sizes.Desired = 1

	for least, want := range map[int]struct{ desired, added int }{3: {6, 0}, 8: {8, 2}} {
		p := w.set(fmt.Sprint("min_on_demand_count=", least))
		require.Contains(t, p.Steps[0].Diff, rack.FieldDiff{Path: "desired_size", Old: "1", New: fmt.Sprint(want.desired)})
		require.Equal(t, want.added, p.NodesAdded)
	}
	require.Contains(t, message(t, w.set("max_on_demand_count=5").Blockers, "max_below_running_size"), "capacity 6")

	replacement := w.set("node_disk=30")
	require.Equal(t, 6, specOf[steps.CreateGroup](t, replacement.Steps[0]).Group.Sizes.Desired)
	require.Equal(t, []int{8, 0}, []int{replacement.NodesReplaced, replacement.NodesAdded})
}

func TestReconcileCreatesAMissingSystemGroupWithItsOwnSpec(t *testing.T) {
	w := classicWorld(t, "node_capacity_type=mixed", "min_on_demand_count=40", "max_on_demand_count=70", "build_node_enabled=true")
	w.rack.MaxNodeIncrease = 30
	lost, sibling := w.cluster.Groups[0], w.cluster.Groups[2]
	w.cluster.Groups = w.cluster.Groups[1:3]
	w.cluster.Groups[0].Issues, w.cluster.Groups[0].Role = []rack.Issue{{Code: "IamNodeRoleNotFound"}}, "gone"

	require.Contains(t, message(t, w.set("node_disk=30").Blockers, "group_missing"), "index 0; reconcile the rack")
	p := w.reconcile()

	require.Empty(t, p.Blockers)
	require.Len(t, p.Steps, 2)
	made, build := specOf[steps.CreateGroup](t, p.Steps[0]).Group, specOf[steps.CreateGroup](t, p.Steps[1]).Group
	require.Regexp(t, `^prod-us-east-2a-0[0-9a-f]{16}$`, made.Name)
	lost.Name, lost.Status, lost.AutoScalingGroups = made.Name, "", sibling.AutoScalingGroups
	lost.Template = &rack.Template{Name: made.Name, InstanceType: "t3.small", Disk: 20}
	lost.AutoScalingGroups = nil
	require.Equal(t, lost, made)
	require.Equal(t, []string{"node_increase"}, riskCodes(p.Risks))
	require.Regexp(t, `^prod-build-us-east-2c-0[0-9a-f]{16}$`, build.Name)
	require.Equal(t, sibling.Subnets, build.Subnets)
	require.Equal(t, rack.OnDemand, build.CapacityType)
}

func TestAMissingSystemGroupThatCannotBeCreatedIsABlocker(t *testing.T) {
	w := karpenterWorld(t)
	w.cluster.Groups = w.cluster.Groups[:2]
	require.Equal(t, []k8s.Taint{systemTaint}, specOf[steps.CreateGroup](t, w.reconcile().Steps[0]).Group.Taints)

	w.cluster.GroupQuota = 2
	require.Equal(t, []string{"group_quota"}, codes(w.reconcile().Blockers))

	w.rack.SystemZones = w.rack.SystemZones[:2]
	for _, p := range []plan.Plan{w.reconcile(), w.set(perZone + "=2")} {
		require.Contains(t, message(t, p.Blockers, "group_missing"), "no record of its subnets; create one")
	}

	w.cluster.Groups = nil
	require.Contains(t, message(t, w.reconcile().Blockers, "group_missing"), "no system group that rackd could copy; create one")
}
