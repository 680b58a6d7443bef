package cloud_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

const terminate = "TerminateInstanceInAutoScalingGroup"

func (a account) scalingGroupA() rack.ScalingGroup {
	a.Helper()
	group, err := a.AWS.ScalingGroup(a.Context(), a.group(groupA).AutoScalingGroups[0])
	require.NoError(a, err)
	return group
}

func (a account) observe(scope rack.Scope) rack.Cluster {
	a.Helper()
	seen, err := cloud.Observe(a.Context(), a.Conn, scope)
	require.NoError(a, err)
	return seen
}

func TestATerminatedInstanceWaitsInItsHookAndEKSLags(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Zones: 1, Desired: 3})
	require.NoError(t, a.cluster.Kube.PutWorkload(kubesim.Workload{Name: "web", Replicas: 3}))
	endLag, endHook := a.cluster.Inject(sandbox.Fault{Kind: sandbox.SizesLag}), a.cluster.Inject(sandbox.Fault{Kind: sandbox.HookHangs})
	node := a.nodes(groupA)[0]

	require.NoError(t, a.AWS.TerminateInstance(t.Context(), node.InstanceID))

	scaling := a.scalingGroupA()
	require.Equal(t, rack.Sizes{Min: 1, Desired: 2, Max: 100}, scaling.Sizes)
	require.Contains(t, scaling.Instances, rack.Instance{ID: node.InstanceID, Zone: "us-east-2a", State: "Terminating:Wait"})
	require.Equal(t, 3, a.group(groupA).Sizes.Desired)
	require.Len(t, a.nodes(groupA), 3)
	write := a.cluster.Writes(terminate)[0]
	require.Equal(t, []any{groupA, node.Name, 1, 3, 2}, []any{write.Target, write.Node, len(write.Pods), write.Before.Desired, write.After.Desired})

	endLag()
	endHook()
	require.Equal(t, 2, a.group(groupA).Sizes.Desired)
	require.Len(t, a.nodes(groupA), 2)
	require.False(t, slices.ContainsFunc(a.scalingGroupA().Instances, rack.Instance.Terminating))
	requireAWSFault(t, a.AWS.TerminateInstance(t.Context(), node.InstanceID), cloud.NotFound, "Instance Id not found")
}

func TestATerminateIsSentOnceBecauseARepeatDecrementsTwice(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Zones: 1, Desired: 3})
	a.cluster.Inject(sandbox.Fault{Kind: sandbox.HookHangs})
	a.cluster.Inject(sandbox.Fault{Kind: sandbox.LostReply, Op: terminate, Times: 1})
	id := a.nodes(groupA)[0].InstanceID

	require.True(t, cloud.Is(a.AWS.TerminateInstance(t.Context(), id), cloud.Transient))
	require.Len(t, a.cluster.Writes(terminate), 1)
	require.Equal(t, 2, a.scalingGroupA().Sizes.Desired)

	require.NoError(t, a.AWS.TerminateInstance(t.Context(), id))
	require.Equal(t, 1, a.scalingGroupA().Sizes.Desired)
	require.True(t, a.cluster.Writes(terminate)[1].Repeat)
	require.Len(t, a.nodes(groupA), 2, "the group removed a node of its own choice")
}

func TestATerminateIsRefusedUntilTheScalingGroupShowsTheLowerMinimum(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Zones: 1, Min: 2})
	id := a.nodes(groupA)[0].InstanceID
	endLag := a.cluster.Inject(sandbox.Fault{Kind: sandbox.SizesLag})
	a.update(groupA, rack.GroupUpdate{Min: new(1)})
	require.Equal(t, 2, a.scalingGroupA().Sizes.Min)
	requireAWSFault(t, a.AWS.TerminateInstance(t.Context(), id), cloud.SizeConflict, "min size constraint")

	endLag()
	a.cluster.Inject(sandbox.Fault{Kind: sandbox.Busy, Times: 1})
	requireAWSFault(t, a.AWS.TerminateInstance(t.Context(), id), cloud.Busy, "ScalingActivityInProgress")
	require.NoError(t, a.AWS.TerminateInstance(t.Context(), id))
	require.Len(t, a.nodes(groupA), 1)
}

func TestLaunchesAreCalledOff(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Zones: 1})
	a.cluster.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota})
	a.update(groupA, rack.GroupUpdate{Desired: new(5)})
	name := a.scalingGroupA().Name

	requireAWSFault(t, a.AWS.SetDesiredCapacity(t.Context(), name, 0), cloud.SizeConflict, "below min value 1")
	requireAWSFault(t, a.AWS.SetDesiredCapacity(t.Context(), "absent", 1), cloud.NotFound, "name not found")
	_, err := a.AWS.ScalingGroup(t.Context(), "absent")
	requireAWSFault(t, err, cloud.NotFound, "no such group")
	require.NoError(t, a.AWS.SetDesiredCapacity(t.Context(), name, 1))
	require.Equal(t, rack.GroupActive, a.group(groupA).Status)
	require.Len(t, a.nodes(groupA), 1)
}

func TestDeniedReadsLeaveTheRestOfAnObservation(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Karpenter: true})
	_, err := a.cluster.Lag(groupA, "1.33")
	require.NoError(t, err)
	added, err := a.cluster.Kube.AddPoolNodes("workload", 1)
	require.NoError(t, err)
	require.NoError(t, a.cluster.Kube.DriftNode(added[0]))
	scope := rack.Scope{ScalingGroups: true, ReleasesRequired: true, Claims: true}
	for _, fault := range []sandbox.Fault{{Service: "autoscaling"}, {Service: "ssm"}, {Op: "list nodeclaims"}} {
		fault.Kind = sandbox.AccessDenied
		a.sandbox.Inject(fault)
	}
	seen := a.observe(scope)
	require.True(t, seen.ScalingGroupsDenied && seen.ReleasesDenied && seen.ClaimsDenied)
	require.Len(t, seen.Groups, 3)
	require.Empty(t, seen.Groups[0].LatestRelease)

	a.sandbox.ClearFaults()
	a.sandbox.Inject(sandbox.Fault{Kind: sandbox.ServerError, Service: "ssm"})
	require.Empty(t, a.observe(rack.Scope{Releases: true}).Groups[0].LatestRelease)
	_, err = cloud.Observe(t.Context(), a.Conn, scope)
	require.True(t, cloud.Is(err, cloud.Transient))

	a.sandbox.ClearFaults()
	a.sandbox.ResetLog()
	seen = a.observe(scope)
	require.False(t, seen.ScalingGroupsDenied || seen.ReleasesDenied || seen.ClaimsDenied)
	require.Equal(t, []string{"1.33.2-20251120", "1.34.2-20251120"}, []string{seen.Groups[0].LatestRelease, seen.Groups[0].UpgradeRelease})
	require.Equal(t, 2, a.sandbox.Calls()["ssm:GetParameter"])
	require.Equal(t, a.nodes(groupB)[0].InstanceID, seen.ScalingGroups[groupB].Instances[0].ID)
	require.Equal(t, []k8s.NodeClaim{{Pool: "workload", Drifted: true}}, seen.Claims)
}

func TestTheNodesOfAReleasedSandboxStateCanBeTerminated(t *testing.T) {
	t.Parallel()
	saved, err := os.ReadFile("../../e2e/testdata/dumps/v0.1.0/sandbox.json")
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "state.json")
	require.NoError(t, os.WriteFile(file, saved, 0o600))
	a := account{T: t, sandbox: sandboxtest.Start(t, sandbox.Options{StateFile: file})}
	terminated := 0
	for _, a.cluster = range a.sandbox.Clusters() {
		a.Conn = a.provider(cloud.Options{CallsPerSecond: 1e6}).Connect(a.cluster.Access())
		for _, group := range a.cluster.Groups() {
			if group.Status != rack.GroupActive || len(a.nodes(group.Name)) == 0 {
				continue
			}
			node := a.nodes(group.Name)[0]
			require.NotEmpty(t, node.Image())
			require.NoError(t, a.cluster.Edit(group.Name, rack.GroupUpdate{Min: new(0)}))
			require.NoError(t, a.AWS.TerminateInstance(t.Context(), node.InstanceID))
			require.NotContains(t, a.cluster.Nodes(""), node.Name)
			terminated++
		}
	}
	require.Positive(t, terminated)
}
