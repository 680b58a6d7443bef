package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

func additionalEntry(instanceType, label string, minimum, maximum int) string {
	return fmt.Sprintf(`additional_node_groups_config=[{"id":2,"type":%q,"label":%q,"dedicated":true,"min_size":%d,"max_size":%d}]`,
		instanceType, label, minimum, maximum)
}

// requireAutoscaled requires one additional group, which the running autoscaler has, alone, at its limits.
func (s scene) requireAutoscaled() rack.NodeGroup {
	s.t.Helper()
	groups := slices.DeleteFunc(s.Groups(), func(group rack.NodeGroup) bool { return !strings.Contains(group.Name, "-additional-2-") })
	require.Len(s.t, groups, 1)
	group, autoscaler := groups[0], s.deployment(k8s.AutoscalerName)
	container := autoscaler.Container(k8s.AutoscalerName)
	flags := slices.DeleteFunc(slices.Concat(container.Command, container.Args), func(word string) bool { return !strings.HasPrefix(word, "--node") })
	require.Equal(s.t, []string{fmt.Sprintf("--nodes=%d:%d:%s", group.Sizes.Min, group.Sizes.Max, group.AutoScalingGroups[0])}, flags)
	require.Equal(s.t, 1, autoscaler.Replicas)
	s.requireSound()
	return group
}

func (s scene) scalingTag(group, key string) string {
	scaling, _ := s.ScalingGroup(group)
	for _, tag := range scaling.Tags {
		if tag.Key == key {
			return tag.Value
		}
	}
	return ""
}

func TestTheLifeOfAnAdditionalGroupUnderKarpenter(t *testing.T) {
	if testing.Short() {
		t.Skip("runs five applies")
	}
	const labelTag = "k8s.io/cluster-autoscaler/node-template/label/convox.io/label"
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Autoscaler: true, Zones: 1})

	s.Change(additionalEntry("m5.large", "batch", 1, 4))
	first := s.requireAutoscaled()
	require.Equal(t, "batch", s.scalingTag(first.Name, labelTag))
	require.True(t, slices.ContainsFunc(s.NodeGroups(), func(group client.NodeGroup) bool { return group.Kind == "additional" && group.Ready == 1 }))

	require.NoError(t, s.Scale(first.Name, 2))
	s.Change(additionalEntry("m5.large", "jobs", 0, 6))
	edited := s.requireAutoscaled()
	require.Equal(t, []any{first.Name, rack.Sizes{Desired: 2, Max: 6}, "jobs"}, []any{edited.Name, edited.Sizes, edited.Taints[0].Value})
	require.Equal(t, "jobs", s.scalingTag(first.Name, labelTag))

	// The drain of the old group fails, after the autoscaler has been given the new one.
	stop := s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "patch nodes", Times: 1})
	s.env.Expect(s.Set(additionalEntry("m5.xlarge", "jobs", 0, 6)), client.StatusRolledBack)
	stop()
	require.Equal(t, first.Name, s.requireAutoscaled().Name)

	s.Change(additionalEntry("m5.xlarge", "jobs", 0, 6))
	replaced := s.requireAutoscaled()
	require.Equal(t, []any{"m5.xlarge", edited.Sizes}, []any{replaced.InstanceType(), replaced.Sizes})
	require.Equal(t, "jobs", s.scalingTag(replaced.Name, labelTag))

	_ = s.Refused(client.CodeConfirmationRequired, "additional_node_groups_config=")
	s.Change("additional_node_groups_config=")
	require.Len(t, s.Groups(), 1)
	require.Zero(t, s.deployment(k8s.AutoscalerName).Replicas)
	s.requireSound()
}
