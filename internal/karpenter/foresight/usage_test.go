package foresight

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

func TestPoolUsageCountsEveryNodeOfAPool(t *testing.T) {
	t.Parallel()
	in := given(t, change{"karpenter_cpu_limit": "16", "karpenter_memory_limit_gb": "100"}, pools(`{"name":"theirs"}`))
	var cluster rack.Cluster
	cluster.Objects, cluster.Nodes = in.Objects, []k8s.Node{{Labels: map[string]string{k8s.LabelNodeGroup: "system"}, Ready: true}}
	workload := slices.IndexFunc(cluster.Objects, func(o rack.Object) bool { return o.ID() == "NodePool/workload" })
	cluster.Objects[workload].Conditions = []rack.Condition{{Type: "Ready", Status: "True"}}
	for i, pool := range []string{"workload", "workload", "workload", "gone"} {
		cluster.Nodes = append(cluster.Nodes, k8s.Node{
			Labels: map[string]string{k8s.LabelNodePool: pool}, Ready: i > 0,
			Capacity: corev1.ResourceList{"cpu": resource.MustParse("2"), "memory": resource.MustParse("7577Mi")},
		})
		cluster.Claims = append(cluster.Claims, k8s.NodeClaim{Pool: pool, Drifted: i < 2})
	}

	usage := PoolUsage(cluster)

	require.Len(t, usage, 3)
	require.Equal(t, PoolUse{Name: "gone", Nodes: 1, ReadyNodes: 1}, usage[0])
	require.Equal(t, "theirs", usage[1].Name)
	require.Zero(t, usage[1].Nodes)
	require.Equal(t, PoolUse{Name: "workload", Ready: true, Nodes: 3, ReadyNodes: 2, ToReplace: 2, Limits: []LimitUse{
		{Resource: "cpu", Used: "6", Limit: "16", Percent: 37},
		{Resource: "memory", Used: "22.2Gi", Limit: "100Gi", Percent: 22},
	}}, usage[2])
}
