package cloud_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

const olderRelease = "1.34.1-20251002"

var newest = rack.GroupVersion{Kubernetes: "1.34", Release: "1.34.2-20251120"}

func (a account) startRoll(to rack.GroupVersion) rack.Update {
	a.Helper()
	update, err := a.AWS.RollGroup(a.Context(), groupA, to, uuid.NewString())
	require.NoError(a, err)
	return update
}

func (a account) ended(update rack.Update) rack.Update {
	a.Helper()
	a.until(func() bool {
		var err error
		update, err = a.AWS.Update(a.Context(), groupA, update.ID)
		require.NoError(a, err)
		return update.Status != rack.UpdateInProgress
	})
	return update
}

// requireSettled requires that the group is ACTIVE on that release, with no surge and no cordon left.
func (a account) requireSettled(release string, nodes int) {
	a.Helper()
	group := a.group(groupA)
	require.Equal(a, []any{rack.GroupActive, release, rack.Sizes{Min: 1, Desired: nodes, Max: 100}}, []any{group.Status, group.ReleaseVersion, group.Sizes})
	require.Len(a, a.nodes(groupA), nodes)
	require.False(a, slices.ContainsFunc(a.nodes(groupA), k8s.Node.Closed))
}

func TestEachAMITypeHasItsNewestRelease(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	for _, amiType := range types.AMITypes("").Values() {
		family, _, _ := strings.Cut(string(amiType), "_")
		release, err := a.AWS.LatestRelease(t.Context(), string(amiType), "1.34")
		require.NoError(t, err)
		// Amazon Linux 2 ended with Kubernetes 1.32.
		require.Equal(t, map[string]string{"AL2023": newest.Release, "BOTTLEROCKET": "1.51.0-4e5f6071"}[family], release, amiType)
	}
}

func TestARollSurgesAndReplacesEveryNode(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Zones: 1, Desired: 3, OlderRelease: 1, Workloads: true})
	old := a.nodes(groupA)[0]
	require.Equal(t, "v1.34.1-eks-113cf36", old.KubeletVersion)
	release, token := a.cluster.HoldJoins(), uuid.NewString()
	update, err := a.AWS.RollGroup(t.Context(), groupA, newest, token)
	require.NoError(t, err)
	replayed, err := a.AWS.RollGroup(t.Context(), groupA, newest, token)
	require.NoError(t, err)
	require.Equal(t, update.ID, replayed.ID)
	_, err = a.AWS.RollGroup(t.Context(), groupA, newest, uuid.NewString())
	requireAWSFault(t, err, cloud.Busy, "not in Active State")
	require.Len(t, a.scalingGroupA().Instances, 5)
	require.False(t, slices.ContainsFunc(a.nodes(groupA), k8s.Node.Closed))
	release()

	require.Equal(t, rack.UpdateSuccessful, a.ended(update).Status)
	a.requireSettled(newest.Release, 3)
	for _, node := range a.nodes(groupA) {
		require.Equal(t, "v1.34.2-eks-113cf36", node.KubeletVersion)
		require.NotEqual(t, old.Image(), node.Image())
	}
	for text, to := range map[string]rack.GroupVersion{
		"is older than":           {Kubernetes: "1.34", Release: olderRelease},
		"version 1.33 must be":    {Kubernetes: "1.33"},
		"version 1.35 must be":    {Kubernetes: "1.35"},
		"1.34.9 is not valid for": {Release: "1.34.9"},
	} {
		_, err := a.AWS.RollGroup(t.Context(), groupA, to, uuid.NewString())
		requireAWSFault(t, err, cloud.Refused, text)
	}
}

func TestABudgetFailsARollUnlessItIsForced(t *testing.T) {
	a := newAccount(t, sandbox.Options{Timing: sandbox.Timing{DrainTimeout: time.Millisecond}}, sandbox.Spec{Zones: 1, OlderRelease: 1})
	require.NoError(t, a.cluster.Kube.PutWorkload(kubesim.Workload{Name: "web", Replicas: 1}))
	require.NoError(t, a.cluster.Kube.PutBudget(kubesim.Budget{Name: "web", MaxUnavailable: "0"}))
	node := a.nodes(groupA)[0].Name

	failure := a.ended(a.startRoll(newest)).Errors[0]
	require.Equal(t, "PodEvictionFailure", failure.Code)
	require.Contains(t, failure.Message, node)
	a.requireSettled(olderRelease, 1)
	require.Len(t, a.cluster.Kube.EvictablePods(node), 1)

	forced := newest
	forced.Force = true
	require.Equal(t, rack.UpdateSuccessful, a.ended(a.startRoll(forced)).Status)
	a.requireSettled(newest.Release, 1)
	require.NotContains(t, a.cluster.Nodes(""), node)
}

func TestARollFailsIfItsNodesDoNotCome(t *testing.T) {
	a := newAccount(t, sandbox.Options{Timing: sandbox.Timing{JoinTimeout: time.Millisecond}}, sandbox.Spec{Zones: 1, OlderRelease: 1})
	nodes := a.cluster.Nodes("")
	for kind, text := range map[sandbox.FaultKind]string{sandbox.VCPUQuota: "VcpuLimitExceeded", sandbox.NeverJoin: "failed to join"} {
		remove := a.cluster.Inject(sandbox.Fault{Kind: kind})
		failure := a.ended(a.startRoll(newest)).Errors[0]
		remove()
		require.Equal(t, "NodeCreationFailure", failure.Code)
		require.Contains(t, failure.Message, text)
		a.requireSettled(olderRelease, 1)
		require.Equal(t, nodes, a.cluster.Nodes(""))
	}
}
