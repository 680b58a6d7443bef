package karpenter

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// twoValues gives each parameter that Render reads two values that render differently.
var twoValues = map[string][2]string{
	"karpenter_config": {`{"nodePool":{"weight":5,"limits":{"cpu":"8"}}}`, `{"nodePool":{"weight":6,"limits":{"memory":"8Gi"}}}`},
	"additional_karpenter_nodepools_config": {`[{"name":"batch"}]`, `[{"name":"batch","instance_families":"m7g","instance_sizes":"large",` +
		`"capacity_types":"spot","arch":"arm64","cpu_limit":1,"memory_limit_gb":2,"consolidation_policy":"WhenEmpty","consolidate_after":"1h",` +
		`"node_expiry":"9h","disruption_budget_nodes":"3","disk":90,"volume_type":"gp2","weight":4,"labels":"a=b","taints":"c:NoExecute","dedicated":true,` +
		`"ami_id":"ami-0123abcd"}]`},
	"karpenter_node_overlays_config": {
		`[{"name":"a","requirements":[{"key":"kubernetes.io/arch","operator":"Exists"}],"price":"1"}]`,
		`[{"name":"a","requirements":[{"key":"kubernetes.io/os","operator":"Exists"}],"priceAdjustment":"+1"}]`,
	},
	"karpenter_arch": {"", "arm64"}, "karpenter_capacity_types": {"on-demand", "spot"},
	"karpenter_instance_families": {"", "m5"}, "karpenter_instance_sizes": {"", "large"},
	"karpenter_cpu_limit": {"100", "8"}, "karpenter_memory_limit_gb": {"400", "8"},
	"karpenter_consolidation_enabled": {"true", "false"}, "karpenter_consolidate_after": {"30s", "Never"},
	"karpenter_node_expiry": {"720h", "Never"}, "karpenter_disruption_budget_nodes": {"10%", "1"},
	"karpenter_node_disk": {"0", "50"}, "karpenter_node_volume_type": {"gp3", "gp2"},
	"karpenter_node_labels": {"", "a=b"}, "karpenter_node_taints": {"", "a:NoSchedule"},
	"karpenter_build_instance_families": {"", "c5"}, "karpenter_build_instance_sizes": {"", "large"},
	"karpenter_build_capacity_types": {"on-demand", "spot"}, "karpenter_build_cpu_limit": {"32", "8"},
	"karpenter_build_memory_limit_gb": {"256", "8"}, "karpenter_build_consolidate_after": {"60s", "Never"},
	"karpenter_build_node_labels": {"", "a=b"}, "build_node_enabled": {"true", "false"},
	"node_type": {"t3.small", "m7g.large"}, "node_disk": {"20", "50"}, "build_node_type": {"c5.large", "c7g.large"},
	"tags": {"", "a=b"}, "imds_http_tokens": {"optional", "required"}, "imds_http_hop_limit": {"3", "1"},
	"ebs_volume_encryption_enabled": {"false", "true"}, "node_volume_iops": {"0", "16000"}, "node_volume_throughput": {"0", "1000"},
	"karpenter_node_volume_iops": {"16000", "3000"}, "karpenter_node_volume_throughput": {"1000", "0"},
	"karpenter_node_os": {"al2023", "bottlerocket"}, "karpenter_ami_alias": {"", "al2023@v20260828"},
	"karpenter_disruption_block_schedule": {"", "@weekly"}, "karpenter_disruption_block_duration": {"1h", "2h"},
	"karpenter_build_disruption_budget_nodes": {"100%", "1"}, "karpenter_build_imds_tokens": {"", "required"}, "karpenter_build_imds_hop_limit": {"0", "1"},
}

func TestAParameterGovernsAllThatItChangesAndNothingElse(t *testing.T) {
	t.Parallel()
	require.ElementsMatch(t, slices.Concat(ownParams, borrowedParams), slices.Collect(maps.Keys(twoValues)))
	// handEdit changes what no parameter under test decides, also within lists that they share.
	handEdit := func(object rack.Object) rack.Object {
		object = Defaulted(object)
		switch object.Kind {
		case rack.KindNodePool:
			node, disruption := asObject(document.At(object.Spec, "template", "spec")), asObject(object.Spec["disruption"])
			node["requirements"] = append(asList(node["requirements"]), fields{"key": "example.com/a", "operator": "Exists"})
			disruption["budgets"] = append(asList(disruption["budgets"]), fields{"nodes": "0", "schedule": "@daily", "duration": "1h"})
		case rack.KindNodeClass:
			rootVolume(object.Spec)["deleteOnTermination"] = false
			asObject(object.Spec["metadataOptions"])["httpProtocolIPv6"] = "enabled"
		case rack.KindNodeOverlay: // one parameter decides all of it
		}
		return object
	}
	for name, pair := range twoValues {
		valuesWith := func(text string) rack.Values {
			v := rack.Values{params.BuildEnabled.Name: "true", name: text}
			maps.DeleteFunc(v, func(_, text string) bool { return text == "" })
			return v
		}
		for _, texts := range [][2]string{pair, {pair[1], pair[0]}} {
			stored, cluster := render(t, valuesWith(texts[0])), render(t, valuesWith(texts[1]))
			require.NotEqual(t, stored, cluster, name)
			governed := Govern("my-rack", current(valuesWith(texts[0])), []string{name})
			for id, want := range stored {
				live, exists := cluster[id]
				if !exists || len(Diff(live, want)) > 0 {
					require.True(t, governed.Requires(want), "%s: %s", name, id)
				}
				if exists {
					require.Empty(t, Diff(handEdit(want), governed.Over(handEdit(live), want)), "%s=%s: %s", name, texts[0], id)
				}
			}
			for id, live := range cluster {
				if _, wanted := stored[id]; !wanted {
					require.True(t, governed.Excludes(live), "%s: %s", name, id)
				}
			}
		}
	}
}

func TestAParameterThatIsOverriddenGovernsNothing(t *testing.T) {
	t.Parallel()
	v := valid(t, typed{params.PoolDisk.Name: "50", params.KarpenterConfig.Name: `{"nodePool":{"limits":{"cpu":"100"}}}`})
	governed := Govern(cluster, current(v), []string{params.NodeDisk.Name, params.PoolCPULimit.Name})
	for _, want := range render(t, v) {
		require.False(t, governed.Requires(want), want.ID())
	}
}

func TestTheProbePoolSetsEveryField(t *testing.T) {
	t.Parallel()
	for field, value := range reflect.ValueOf(probePool(pool{name: "batch", emptyBudget: "1", window: window{schedule: "@daily"}, launch: rackLaunch(nil)})).Fields() {
		require.False(t, value.IsZero(), field.Name)
	}
}
