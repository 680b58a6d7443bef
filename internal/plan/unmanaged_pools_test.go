package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

func TestUserDataAndTheBuildRoleSurviveAnEdit(t *testing.T) {
	w := karpenterWorld(t, "build_node_enabled=true")
	class := w.object("EC2NodeClass/build").Spec
	class["userData"], class["role"] = "echo", "prod-build-nodes"
	require.Empty(t, plan.Drift(w.rack, w.cluster).Differences)

	p := w.set("karpenter_build_imds_tokens=required")
	require.Empty(t, p.Blockers)
	require.Equal(t, []string{"apply_object EC2NodeClass/build"}, outline(p))
	written := specOf[steps.ApplyObject](t, p.Steps[0]).Object.Spec
	require.Equal(t, []any{"echo", "prod-build-nodes"}, []any{written["userData"], written["role"]})
}

func TestAVersionChangesThePoolsAsConvoxDoes(t *testing.T) {
	w := karpenterWorld(t, "build_node_enabled=true", "karpenter_node_expiry=168h", pools+`[{"name":"batch"}]`)
	to := func(patch int) plan.Plan {
		p := w.plan(rack.Request{Kind: rack.KindVersion, Version: rack.Version{Major: 3, Minor: 25, Patch: patch}})
		require.Empty(t, p.Blockers)
		return p
	}
	require.Equal(t, []string{"update_node_group"}, outline(to(6)))
	p := to(2)
	require.Subset(t, outline(p), []string{"apply_object NodePool/build", "apply_object NodePool/batch"})
	require.Contains(t, message(t, p.Warnings, "rolls_nodes"), "pool batch")

	w.rack.Unmanaged = []string{params.BuildPoolBudget.Name, params.PoolEntryDefaults}
	w.editAsIf("karpenter_node_expiry=168h")
	require.Equal(t, []string{"update_node_group"}, outline(to(2)))
	require.False(t, karpenter.FollowsVersion(w.rack.Settings, rack.Version{Major: 3}))
}

func TestNamingTheBuildBudgetBringsItIntoForce(t *testing.T) {
	w := karpenterWorld(t, "build_node_enabled=true")
	want := karpenter.Defaulted(*w.object("NodePool/build"))
	disruption, _ := w.object("NodePool/build").Spec["disruption"].(map[string]any)
	disruption["budgets"] = []any{map[string]any{"nodes": "10%"}}

	p := w.overwrite(params.BuildPoolBudget.Name + "=100%")
	require.Empty(t, karpenter.Diff(want, specOf[steps.ApplyObject](t, p.Steps[0]).Object))

	// On a rack stored earlier it is no drift, and a change that needs no overwrite.
	w.rack.Unmanaged = []string{params.BuildPoolBudget.Name}
	require.Empty(t, plan.Drift(w.rack, w.cluster).Differences)
	p = w.plan(rack.Request{Kind: rack.KindSet, Unset: []string{params.BuildPoolBudget.Name}})
	require.Empty(t, p.Blockers)
	require.Empty(t, karpenter.Diff(want, specOf[steps.ApplyObject](t, p.Steps[0]).Object))
}

func TestANewPoolIsWarnedOfWhatItDoesNotInherit(t *testing.T) {
	w := karpenterWorld(t)
	w.rack.Unmanaged = []string{params.EBSEncryption.Name, params.IMDSTokens.Name}
	require.NotContains(t, codes(w.set(pools+`[{"name":"batch"}]`).Warnings), "unmanaged_settings")

	for _, group := range w.cluster.Groups {
		group.Template.Encrypted = true
	}
	require.Contains(t, message(t, w.set(pools+`[{"name":"batch"}]`).Warnings, "unmanaged_settings"),
		"pool batch does not get the system nodes' ebs_volume_encryption_enabled,")
}
