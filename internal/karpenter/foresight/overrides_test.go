package foresight

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func adviceOn(in Input, pool string) []rack.Finding {
	return slices.DeleteFunc(Advise(in), func(found rack.Finding) bool { return found.Resource != "NodePool/"+pool })
}

func TestTheFixForAnAdditionalPoolGoesIntoItsOverrides(t *testing.T) {
	t.Parallel()
	for code, overrides := range map[string]string{
		"limit_dropped":                `"nodePool":{"limits":{"nvidia.com/gpu":8}}`,
		"limit_too_low":                `"nodePool":{"limits":{"cpu":8,"memory":"64"}}`,
		"requirement_defaults_dropped": `"nodePool":{"template":{"spec":{"requirements":[{"key":"kubernetes.io/os","operator":"Exists"}]}}}`,
		"metadata_defaults_dropped":    `"ec2NodeClass":{"metadataOptions":{"httpTokens":"required"}}`,
		"grace_period_too_short":       `"nodePool":{"template":{"spec":{"terminationGracePeriod":"1s"}}}`,
		"consolidation_too_eager":      `"nodePool":{"disruption":{"consolidateAfter":"1s"}}`,
		"budget_uncapped":              `"nodePool":{"disruption":{"budgets":[]}}`,
		"ami_latest_no_freeze":         `"nodePool":{"disruption":{"budgets":[{"nodes":"20%"}]}}`,
	} {
		in := given(t, pools(`{"name":"gpu",`+overrides+`}`))
		fix := find(t, adviceOn(in, "gpu"), code).Params
		require.Len(t, fix, 1, code)
		require.Contains(t, fix, "additional_karpenter_nodepools_config", code)
		require.NotContains(t, codes(adviceOn(with(t, in, fix), "gpu")), code)
	}
}

func TestAdviceNamesWhatAnOverrideReplaces(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]change{
		"cpu_limit=8 has no effect on pool gpu, because pool gpu's override sets nodePool.limits.": nil,
		"ebs_volume_encryption_enabled=true has no effect on pool gpu": {
			"ebs_volume_encryption_enabled": "true", "additional_karpenter_nodepools_config": `[{"name":"gpu","ec2NodeClass":{"blockDeviceMappings":[]}}]`,
		},
	} {
		in := given(t, pools(`{"name":"gpu","cpu_limit":8,"nodePool":{"limits":{"cpu":4}}}`), c)
		require.Contains(t, find(t, adviceOn(in, "gpu"), "parameter_overridden").Message, want)
	}
}

func TestTheBuildPoolsOwnBudget(t *testing.T) {
	t.Parallel()
	in := given(t, change{"build_node_enabled": "true"})
	require.Equal(t, []string{"ami_latest_no_freeze"}, codes(adviceOn(in, "build")))
	require.Empty(t, adviceOn(with(t, in, change{"karpenter_ami_alias": "al2023@v20250915"}), "build"))

	in = with(t, in, change{"karpenter_build_disruption_budget_nodes": "0"})
	require.Nil(t, find(t, adviceOn(in, "build"), "budget_blocks_forever").Params, "any fix would lift a freeze that the user set")
}

func TestEveryFixIsValidBesideTheRacksWindow(t *testing.T) {
	t.Parallel()
	in := given(t, pools(`{"name":"batch"}`), change{
		"karpenter_disruption_block_schedule": "0 9 * * MON-FRI", "karpenter_disruption_block_duration": "8h",
		"karpenter_disruption_budget_nodes": "100%", "karpenter_node_os": "bottlerocket", "build_node_enabled": "true",
	})
	advice := Advise(in)
	require.Subset(t, codes(advice), []string{"budget_uncapped", "freeze_ignores_expiry"})
	require.NotContains(t, codes(advice), "ami_latest_no_freeze")
	require.NotContains(t, codes(advice), "root_disk_too_small")
	for _, found := range advice {
		with(t, in, found.Params)
	}
}
