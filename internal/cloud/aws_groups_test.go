package cloud_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestGroupsReadsEveryPageAndSkipsAVanishedGroup(t *testing.T) {
	a := newAccount(t, sandbox.Options{PageSize: 2}, sandbox.Spec{NoTemplates: true, Capacity: "mixed", Build: true, ExtraGroups: []string{"zebra"}})
	groups, err := a.AWS.Groups(t.Context())
	require.NoError(t, err)
	require.Len(t, groups, 5)
	want := a.cluster.Groups()
	for i := range want {
		want[i].ReleaseVersion = "1.34.2-20251120" // the latest, which the sandbox does not store
	}
	require.Equal(t, want, groups)
	require.Equal(t, 3, a.sandbox.Calls()["eks:ListNodegroups"])

	a.sandbox.AddHook(sandbox.Hook{Before: func(call sandbox.Call) {
		if call.Op == "DescribeNodegroup" && call.Target == "zebra" {
			_ = a.AWS.DeleteGroup(t.Context(), "zebra")
		}
	}})
	fewer, err := a.AWS.Groups(t.Context())
	require.NoError(t, err)
	require.Equal(t, groups[:4], fewer)
}

func TestARaiseJoinsNodesAndIsLogged(t *testing.T) {
	a := newAccount(t, sandbox.Options{Timing: sandbox.Timing{Update: 20 * time.Millisecond, Join: 20 * time.Millisecond}}, sandbox.Spec{})
	release := a.cluster.HoldJoins()
	a.group(groupA)
	require.Equal(t, rack.UpdateSuccessful, a.update(groupA, raiseTo(3)).Status)
	require.Equal(t, rack.Sizes{Min: 3, Desired: 3, Max: 100}, a.group(groupA).Sizes)
	require.Len(t, a.nodes(groupA), 1)
	release()
	a.until(func() bool { return len(a.nodes(groupA)) == 3 })
	require.Equal(t, "us-east-2a", a.nodes(groupA)[2].Labels["topology.kubernetes.io/zone"])

	writes := a.cluster.Writes()
	require.Len(t, writes, 1)
	require.True(t, writes[0].Effective)
	require.Equal(t, raiseTo(3), *writes[0].Update)
	require.Equal(t, []int{1, 1, 3}, []int{*writes[0].Served, writes[0].Before.Desired, writes[0].After.Desired})
}

func TestLabelsTaintsAndPaceReachTheGroupAndItsNodes(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	taints := []k8s.Taint{{Key: "a", Value: "1", Effect: "NoSchedule"}, {Key: "b", Effect: "PreferNoSchedule"}, {Key: "c", Effect: "NoExecute"}}
	a.update(groupA, rack.GroupUpdate{SetLabels: map[string]string{"team": "ops"}, SetTaints: taints, Pace: &rack.Pace{Percent: 25}})
	group, node := a.group(groupA), a.nodes(groupA)[0]
	require.Equal(t, taints, group.Taints)
	require.Equal(t, []int{0, 25}, []int{group.MaxUnavailable, group.MaxUnavailablePercent})
	require.ElementsMatch(t, taints, node.Taints)
	require.Equal(t, "ops", node.Labels["team"])

	a.update(groupA, rack.GroupUpdate{RemoveLabels: []string{"team"}, RemoveTaints: taints[1:], Pace: &rack.Pace{}})
	group, node = a.group(groupA), a.nodes(groupA)[0]
	require.Equal(t, []int{1, 0}, []int{group.MaxUnavailable, group.MaxUnavailablePercent})
	require.Equal(t, taints[:1], node.Taints)
	require.NotContains(t, node.Labels, "team")
}

func TestUpdatesThatEKSRefuses(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Karpenter: true, OldLimits: true})
	before := a.group(groupA)
	for _, c := range []struct {
		change rack.GroupUpdate
		fault  cloud.Fault
		text   string
	}{
		{rack.GroupUpdate{Min: new(2)}, cloud.SizeConflict, "InvalidParameterException: Minimum capacity 2 can't be greater than desired size 1"},
		{raiseTo(11), cloud.SizeConflict, "desired capacity 11 can't be greater than max size 10"},
		{rack.GroupUpdate{Max: new(451)}, cloud.Refused, "450"},
		{rack.GroupUpdate{Pace: &rack.Pace{Nodes: 11}}, cloud.Refused, "max-unavailable must be within the range 1 and max size of the node group"},
		{rack.GroupUpdate{SetLabels: map[string]string{"k8s.io/x": "y"}}, cloud.Refused, "Label cannot contain reserved prefixes [kubernetes.io/, k8s.io/, eks.amazonaws.com/]"},
		{rack.GroupUpdate{SetTaints: []k8s.Taint{{Key: "k", Effect: "Never"}}}, cloud.Refused, "NO_SCHEDULE"},
		{rack.GroupUpdate{}, cloud.Refused, "At least one"},
	} {
		_, err := a.send(groupA, c.change)
		requireAWSFault(t, err, c.fault, c.text)
	}
	_, err := a.AWS.UpdateGroup(t.Context(), groupA, raiseTo(2), strings.Repeat("a", 32))
	requireAWSFault(t, err, cloud.Refused, "must be between 33 and 126 characters")
	_, err = a.send("absent", raiseTo(2))
	requireAWSFault(t, err, cloud.NotFound, "No node group found for name: absent.")
	_, err = a.send("", raiseTo(2))
	requireAWSFault(t, err, cloud.Refused, "update node group")
	require.Equal(t, before, a.group(groupA))
	for _, write := range a.cluster.Writes() {
		require.False(t, write.Effective)
	}
}

func TestALostReplyIsReplayedWhileTheGroupIsBusy(t *testing.T) {
	a := newAccount(t, sandbox.Options{Timing: sandbox.Timing{Update: time.Hour}}, sandbox.Spec{})
	token := uuid.NewString()
	a.cluster.Inject(sandbox.Fault{Kind: sandbox.LostReply, Op: "UpdateNodegroupConfig", Times: 2})
	_, err := a.AWS.UpdateGroup(t.Context(), groupA, raiseTo(2), token)
	requireAWSFault(t, err, cloud.Transient, "update node group "+groupA)
	update, err := a.AWS.UpdateGroup(t.Context(), groupA, raiseTo(2), token)
	require.NoError(t, err)
	require.Equal(t, rack.GroupUpdating, a.group(groupA).Status)
	var effective []bool
	for _, write := range a.cluster.Writes() {
		effective = append(effective, write.Effective)
	}
	require.Equal(t, []bool{true, false, false}, effective)

	_, err = a.AWS.UpdateGroup(t.Context(), groupA, raiseTo(3), token)
	requireAWSFault(t, err, cloud.Refused, "different parameters")
	_, err = a.send(groupA, raiseTo(3))
	requireAWSFault(t, err, cloud.Busy, "Nodegroup cannot be updated as it is currently not in Active State")
	requireAWSFault(t, a.AWS.DeleteGroup(t.Context(), groupA), cloud.Busy, "ResourceInUseException")
	_, err = a.AWS.Update(t.Context(), "", update.ID)
	requireAWSFault(t, err, cloud.NotFound, update.ID)
	_, err = a.send(groupB, raiseTo(2))
	require.NoError(t, err)
}

func TestAnAutoscalerCanMoveBetweenAReadAndAWrite(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Desired: 3})
	a.sandbox.AddHook(sandbox.Hook{After: func(call sandbox.Call) {
		if call.Op == "DescribeNodegroup" {
			_ = a.cluster.Scale(groupA, 1)
		}
	}})
	require.Equal(t, 3, a.group(groupA).Sizes.Desired)
	_, err := a.send(groupA, rack.GroupUpdate{Min: new(2)})
	requireAWSFault(t, err, cloud.SizeConflict, "than desired size 1")
	require.Len(t, a.nodes(groupA), 1)

	a.cluster.Inject(sandbox.Fault{Kind: sandbox.Autoscale, Times: 1})
	require.Equal(t, rack.UpdateSuccessful, a.update(groupA, rack.GroupUpdate{Min: new(2)}).Status)
}

func TestLaunchFailuresDegradeOneZoneUntilTheyEnd(t *testing.T) {
	for kind, text := range map[sandbox.FaultKind]string{
		sandbox.VCPUQuota:  "Could not launch On-Demand Instances. VcpuLimitExceeded - ",
		sandbox.NoCapacity: "Could not launch On-Demand Instances. InsufficientInstanceCapacity - ",
	} {
		t.Run(string(kind), func(t *testing.T) {
			a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
			remove := a.cluster.Inject(sandbox.Fault{Kind: kind, Zone: "us-east-2b"})
			a.update(groupA, raiseTo(2))
			require.Equal(t, rack.UpdateSuccessful, a.update(groupB, raiseTo(2)).Status)
			group := a.group(groupB)
			require.Equal(t, rack.GroupDegraded, group.Status)
			require.Equal(t, "AsgInstanceLaunchFailures", group.Issues[0].Code)
			require.Contains(t, group.Issues[0].Message, text)
			a.until(func() bool { return len(a.nodes(groupA)) == 2 })
			require.Len(t, a.nodes(groupB), 1)

			require.Equal(t, rack.UpdateSuccessful, a.update(groupB, rack.GroupUpdate{Min: new(1)}).Status)
			heal := a.cluster.Inject(sandbox.Fault{Kind: sandbox.StaysDegraded, Group: groupB})
			remove()
			a.until(func() bool { return len(a.nodes(groupB)) == 2 })
			require.Equal(t, rack.GroupDegraded, a.group(groupB).Status)
			heal()
			require.Equal(t, rack.GroupActive, a.group(groupB).Status)
		})
	}
}

func TestAFailedUpdatePutsTheSizesBack(t *testing.T) {
	for kind, text := range map[sandbox.FaultKind]string{sandbox.UpdateFails: "internal error", sandbox.VCPUQuotaReverted: "VcpuLimitExceeded"} {
		t.Run(string(kind), func(t *testing.T) {
			a := newAccount(t, sandbox.Options{Timing: sandbox.Timing{Update: 20 * time.Millisecond}}, sandbox.Spec{})
			before := a.group(groupA)
			a.cluster.Inject(sandbox.Fault{Kind: kind, Group: groupA})
			update := a.update(groupA, raiseTo(2))
			require.Equal(t, rack.UpdateFailed, update.Status)
			require.Contains(t, update.Errors[0].Message, text)
			require.Equal(t, before, a.group(groupA))
			require.Len(t, a.nodes(groupA), 1)
		})
	}
}

func TestLateSizesShowOnlyWhenTheUpdateEnds(t *testing.T) {
	a := newAccount(t, sandbox.Options{Timing: sandbox.Timing{LateSizes: true}}, sandbox.Spec{})
	a.update(groupA, raiseTo(2))
	require.Equal(t, 2, a.group(groupA).Sizes.Min)
	a.sandbox.SetTiming(sandbox.Timing{LateSizes: true, Update: time.Hour})
	_, err := a.send(groupA, raiseTo(3))
	require.NoError(t, err)
	require.Equal(t, 2, a.group(groupA).Sizes.Min)
}

func TestAGroupIsCreatedWholeAndDeletedWithItsPods(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Zones: 1, NoTemplates: true, Workloads: true})
	release, err := a.cluster.Lag(groupA, "")
	require.NoError(t, err)
	want := a.group(groupA)
	require.Equal(t, release, want.ReleaseVersion)
	want.Name, want.Disk, want.CapacityType = "copy", 50, rack.Spot
	want.InstanceTypes, want.AMIType = []string{"m7g.large", "m6g.large"}, "AL2023_ARM_64_STANDARD"
	want.Labels, want.Taints = map[string]string{"a": "b"}, []k8s.Taint{{Key: "k", Effect: "NoSchedule"}}
	want.MaxUnavailable, want.MaxUnavailablePercent, want.UpdateStrategy, want.NodeRepair = 0, 10, "MINIMAL", true
	want.RemoteAccess = &rack.RemoteAccess{SSHKey: "ops", SecurityGroups: []string{"sg-1"}}
	want.Tags["aws:cloudformation:stack-name"] = "stack"
	token := uuid.NewString()
	require.NoError(t, a.AWS.CreateGroup(t.Context(), want, token))
	require.NoError(t, a.AWS.CreateGroup(t.Context(), want, token))
	requireAWSFault(t, a.AWS.CreateGroup(t.Context(), want, uuid.NewString()), cloud.Busy, "already exists")

	a.until(func() bool { return a.group("copy").Status == rack.GroupActive })
	got := a.group("copy")
	delete(want.Tags, "aws:cloudformation:stack-name")
	want.AutoScalingGroups = got.AutoScalingGroups
	require.Equal(t, want, got)
	require.Equal(t, "arm64", a.nodes("copy")[0].Labels["kubernetes.io/arch"])

	a.until(func() bool { return len(a.cluster.Kube.EvictablePods(a.cluster.Nodes(groupA)[0])) > 0 })
	require.NoError(t, a.AWS.DeleteGroup(t.Context(), groupA))
	require.NotEmpty(t, a.cluster.Writes("DeleteNodegroup")[0].Pods)
	require.Empty(t, a.nodes(groupA))
	requireAWSFault(t, a.AWS.DeleteGroup(t.Context(), groupA), cloud.NotFound, "No node group found")
}

func TestCreationsThatEKSRefuses(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{NoTemplates: true})
	create := func(edit func(*rack.NodeGroup)) error {
		group := a.group(groupA)
		group.Name = "copy"
		edit(&group)
		return a.AWS.CreateGroup(t.Context(), group, uuid.NewString())
	}
	for text, edit := range map[string]func(*rack.NodeGroup){
		"at most 63 characters":            func(g *rack.NodeGroup) { g.Name = strings.Repeat("n", 64) },
		"do not exist: [t9.huge]":          func(g *rack.NodeGroup) { g.InstanceTypes = []string{"t9.huge"} },
		"'net-1' does not exist":           func(g *rack.NodeGroup) { g.Subnets = []string{"net-1"} },
		"different from the cluster's":     func(g *rack.NodeGroup) { g.KubernetesVersion = "1.20" },
		"not valid for kubernetes version": func(g *rack.NodeGroup) { g.ReleaseVersion = "1.33.1-20251002" },
		"versions 1.32 or earlier":         func(g *rack.NodeGroup) { g.AMIType = "AL2_x86_64" },
		"template could not be found: no":  func(g *rack.NodeGroup) { g.Template = &rack.Template{Name: "no"} },
		"[t4g.small] is not a valid instance type for requested amiType AL2023_x86_64_STANDARD": func(g *rack.NodeGroup) {
			g.InstanceTypes = []string{"t4g.small"}
		},
	} {
		requireAWSFault(t, create(edit), cloud.Refused, text)
	}
	a.cluster.Inject(sandbox.Fault{Kind: sandbox.GroupQuota, Times: 1})
	requireAWSFault(t, create(func(*rack.NodeGroup) {}), cloud.Exhausted, "ResourceLimitExceededException")
	a.cluster.SetGroupQuota(3)
	requireAWSFault(t, create(func(*rack.NodeGroup) {}), cloud.Exhausted, "limit of 3")
	require.Len(t, a.cluster.Groups(), 3)
}

func TestAFailedCreationNeverHeals(t *testing.T) {
	for kind, text := range map[sandbox.FaultKind]string{
		sandbox.CreateFails:       "Instances failed to join the kubernetes cluster",
		sandbox.NeverJoin:         "Instances failed to join the kubernetes cluster",
		sandbox.VCPUQuota:         "VcpuLimitExceeded",
		sandbox.VCPUQuotaReverted: "VcpuLimitExceeded",
	} {
		t.Run(string(kind), func(t *testing.T) {
			timing := sandbox.Timing{Update: 20 * time.Millisecond, JoinTimeout: 20 * time.Millisecond}
			a := newAccount(t, sandbox.Options{Timing: timing}, sandbox.Spec{NoTemplates: true})
			remove := a.cluster.Inject(sandbox.Fault{Kind: kind})
			group := a.group(groupA)
			group.Name = "copy"
			require.NoError(t, a.AWS.CreateGroup(t.Context(), group, uuid.NewString()))
			a.until(func() bool { return a.group("copy").Status == rack.GroupCreateFailed })
			remove()
			require.Contains(t, a.group("copy").Issues[0].Message, text)
			require.Empty(t, a.nodes("copy"))
			_, err := a.send("copy", raiseTo(2))
			requireAWSFault(t, err, cloud.Busy, "not in Active State")
			require.NoError(t, a.AWS.DeleteGroup(t.Context(), "copy"))
		})
	}
}
