package params

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestAParameterOfConvoxGetsNoSpellingGuess(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"user_data", " K8S_Version", "schedule_rack_scale_down", "fast_image_pull_enable"} {
		require.Contains(t, Unknown(name).Message, "rackd does not manage this")
		require.NotContains(t, Unknown(name).Message, "did you mean")
	}
	require.Equal(t, "unknown parameter 'banana'", Unknown("banana").Message)
	for _, name := range convoxOnly {
		require.NotContains(t, catalogue, name)
	}
}

func TestForConvox(t *testing.T) {
	t.Parallel()
	const none = "(none)"
	for _, c := range []struct{ name, stored, want, lost string }{
		{HighAvailability.Name, "false", none, ""},
		{PoolArch.Name, "", "amd64", ""},
		{BuildType.Name, "", "", ""},
		{Overlays.Name, "", "[]", ""},
		{InterruptionQueue.Name, "", none, ""},
		{InterruptionQueue.Name, "true", none, "a queue of its own"},
		{PoolConsolidateAfter.Name, "1h30m", "5400s", ""},
		{BuildPoolConsolidateAfter.Name, Never, none, "=Never"},
		{PoolExpiry.Name, "24h0m", "24h", ""},
		{PoolExpiry.Name, "90m", none, "whole hours"},
		{PoolTaints.Name, "a=b:NoSchedule,c:NoExecute", "a=b:NoSchedule", "taint c:NoExecute"},
		{Tags.Name, "a=b=c", "a=b=c", `tag "a"`},
		{AdditionalNodeGroups.Name, `[{"id":1,"type":"m5.large","tags":""}]`, `[{"id":1,"type":"m5.large"}]`, ""},
		{
			ExtraPools.Name, `[{"name":"a","arch":["arm64"],"labels":{"k":"v"},"cpu_limit":"8","nodePool":{"weight":1}}]`,
			`[{"arch":"arm64","cpu_limit":8,"labels":"k=v","name":"a"}]`, "the nodePool of pool a",
		},
		{
			KarpenterConfig.Name, `{"nodePool":{"disruption":{"budgets":[{"nodes":2}]},"template":{"spec":{"startupTaints":[]}}},"ec2NodeClass":null}`,
			`{"nodePool":{"disruption":{"budgets":[{"nodes":"2"}]},"template":{"spec":{}}}}`, "karpenter_config.nodePool.template.spec.startupTaints",
		},
	} {
		values := rack.Values{}
		if c.stored != "" {
			values[c.name] = c.stored
		}
		value, ok := ForConvox(current(values), c.name)
		if !ok {
			value.Text = none
		}
		require.Equal(t, c.want, value.Text, c.name)
		require.Equal(t, c.lost == "", value.Lost == nil, c.name)
		require.Contains(t, strings.Join(value.Lost, "\n"), c.lost)
	}
}

// TestTheConvoxCLITakesEveryValue holds each default and example to what the CLI of 3.24.9 checks before it sends a change.
func TestTheConvoxCLITakesEveryValue(t *testing.T) {
	t.Parallel()
	known := strings.Fields(`
		additional_build_groups_config additional_karpenter_nodepools_config additional_node_groups_config build_node_enabled
		build_node_min_count build_node_type ebs_volume_encryption_enabled imds_http_hop_limit imds_http_tokens imds_tags_enable
		karpenter_arch karpenter_auth_mode karpenter_build_capacity_types karpenter_build_consolidate_after karpenter_build_cpu_limit
		karpenter_build_instance_families karpenter_build_instance_sizes karpenter_build_memory_limit_gb karpenter_build_node_labels
		karpenter_capacity_types karpenter_config karpenter_consolidate_after karpenter_consolidation_enabled karpenter_cpu_limit
		karpenter_disruption_budget_nodes karpenter_enabled karpenter_instance_families karpenter_instance_sizes
		karpenter_memory_limit_gb karpenter_node_disk karpenter_node_expiry karpenter_node_labels karpenter_node_taints
		karpenter_node_volume_type key_pair_name max_on_demand_count min_on_demand_count node_capacity_type node_disk
		node_max_unavailable_percentage node_type tags terraform_update_timeout`)
	clearable := strings.Fields(`
		additional_build_groups_config additional_karpenter_nodepools_config additional_node_groups_config build_node_type
		karpenter_build_instance_families karpenter_build_instance_sizes karpenter_build_node_labels karpenter_config
		karpenter_instance_families karpenter_instance_sizes karpenter_node_labels karpenter_node_taints key_pair_name tags`)
	forms := map[string]string{
		PoolConsolidateAfter.Name: `^\d+[smh]$`, BuildPoolConsolidateAfter.Name: `^\d+[smh]$`, PoolExpiry.Name: `^(\d+h|Never)$`,
		PoolBudget.Name: `^\d+%?$`, IMDSTokens.Name: `^(optional|required)$`, KarpenterEnabled.Name: `^(true|false)$`,
	}
	for _, info := range Catalogue() {
		for _, values := range []rack.Values{{}, {info.Name: info.Example}} {
			value, ok := ForConvox(current(values), info.Name)
			if !ok {
				require.Contains(t, []string{HighAvailability.Name, InterruptionQueue.Name}, info.Name)
				continue
			}
			require.Empty(t, value.Lost, info.Name)
			require.Regexp(t, forms[info.Name], value.Text)
			switch {
			case value.NeedsForce:
				require.NotContains(t, known, info.Name)
				continue
			case value.Text == "":
				require.Contains(t, clearable, info.Name)
			case info.Type == TypeJSON:
				require.True(t, json.Valid([]byte(value.Text)), info.Name)
			}
			require.Contains(t, known, info.Name)
		}
	}
}
