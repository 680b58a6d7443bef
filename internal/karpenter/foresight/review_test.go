package foresight

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params/paramstest"
	"github.com/rackd/rackd/internal/rack"
)

const (
	freeze   = `{"nodes":"0","schedule":"0 8 * * 1-5","duration":"10h"}`
	familyIn = `{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":`
	archIn   = `{"key":"kubernetes.io/arch","operator":"In","values":`
	onDemand = `{"key":"karpenter.sh/capacity-type","operator":"In","values":["on-demand"]}`
)

type traits int

const (
	blocks     traits = 1 << iota
	fixable           // it comes with a change that ends it
	needsTypes        // it cannot be found without the region's instance types
)

var harmful = []struct {
	change     change
	code, says string
	traits     traits
}{
	{budgets(`{"nodes":"25%","schedule":"0 2 * * tue","duration":"3h"}`), "budget_uncapped", "165 of 168 hours have no cap", fixable},
	{budgets(`{"nodes":"1","schedule":"@daily","duration":"90m"}`), "budget_uncapped", "157.5 of 168", fixable},
	{budgets(`{"nodes":"1","schedule":"0 0 1 * *","duration":"480h"}`), "budget_uncapped", "168 of 168", fixable},
	{budgets(``), "budget_uncapped", "168 of 168", fixable},
	{budgets(`{"nodes":"1","reasons":["Empty","Underutilized"]}`), "budget_uncapped", "that are Drifted at once", fixable},
	{change{"karpenter_disruption_budget_nodes": "100%"}, "budget_uncapped", "168 of 168", fixable},
	{change{"karpenter_disruption_budget_nodes": "0"}, "budget_blocks_forever", "Empty, Underutilized or Drifted", 0},
	{pools(`{"name":"batch","disruption_budget_nodes":"0%"}`), "budget_blocks_forever", "batch", 0},
	{budgets(`{"nodes":"10%"},{"nodes":"0","schedule":"@daily","duration":"24h","reasons":["Drifted"]}`), "budget_blocks_forever", "are Drifted are never", 0},
	{budgets(`{"nodes":"0","schedule":"0 0 * * *","duration":"12h"},{"nodes":"0","schedule":"0 12 * * *","duration":"12h"}`), "budget_blocks_forever", "at all times", 0},
	{budgets(`{"nodes":"10%"},{"nodes":"0","schedule":"0 0 30 2 *","duration":"1h"}`), "budget_date_never_occurs", "0 0 30 2 *", 0},
	{budgets(`{"nodes":"5","reasons":[]}`), "budget_never_applies", "empty list of reasons", fixable},
	{budgets(`{"nodes":"5"},{"nodes":"0","schedule":"@daily","duration":"0h"}`), "budget_never_applies", "duration is zero", 0},
	{config(`{"nodePool":{"template":{"spec":{"expireAfter":"96h"}},"disruption":{"budgets":[{"nodes":"10%"},` + freeze + `]}}}`),
		"freeze_ignores_expiry", "the freeze does not hold back expiry", fixable},
	{budgets(`{"nodes":"10%"},` + freeze), "freeze_ignores_expiry", "720h", fixable},
	{change{"karpenter_consolidate_after": "0s"}, "consolidation_too_eager", "0s", fixable},
	{config(`{"nodePool":{"disruption":{"consolidateAfter":"5s"}}}`), "consolidation_too_eager", "5s", fixable},
	{pools(`{"name":"batch","cpu_limit":64}`), "consolidation_too_eager", "batch", fixable},
	{pools(`{"name":"batch"}`), "ami_latest_no_freeze", "al2023@latest", fixable},
	{change{"karpenter_node_expiry": "30m"}, "expiry_too_short", "30m", fixable},
	{config(`{"nodePool":{"template":{"spec":{"terminationGracePeriod":"0s"}}}}`), "grace_period_too_short", "0s", fixable},

	{requirements(archIn + `["arm"]},` + familyIn + `["m7g"]}`), "pool_matches_nothing", `[arm] (did you mean "arm64"?)`, blocks | fixable},
	{requirements(archIn + `["x86_64"]}`), "pool_matches_nothing", `"amd64"`, blocks | fixable},
	{requirements(archIn + `["amd64"]},` + archIn + `["arm64"]}`), "pool_matches_nothing", "[amd64] and kubernetes.io/arch In [arm64]", blocks},
	{requirements(`{"key":"karpenter.k8s.aws/instance-cpu","operator":"Gt","values":["8"]},{"key":"karpenter.k8s.aws/instance-cpu","operator":"Lt","values":["4"]}`),
		"pool_matches_nothing", "Gt [8] and", blocks},
	{change{"karpenter_instance_sizes": "2xl"}, "pool_matches_nothing", `"2xlarge"`, blocks | fixable | needsTypes},
	{pools(`{"name":"batch","instance_sizes":"xl"}`), "pool_matches_nothing", `"xlarge"`, blocks | fixable | needsTypes},
	{change{"karpenter_instance_families": "m7g,c7g"}, "pool_matches_nothing",
		"meets kubernetes.io/arch In [amd64] and karpenter.k8s.aws/instance-family In [", blocks | fixable | needsTypes},
	{requirements(familyIn + `["M5"]}`), "pool_matches_nothing", `"m5"`, blocks | fixable | needsTypes},
	{requirements(`{"key":"topology.kubernetes.io/zone","operator":"In","values":["us-east-1c"]}`), "pool_matches_nothing", `"us-east-2c"`, blocks | needsTypes},
	{requirements(`{"key":"topology.kubernetes.io/zone","operator":"In","values":["us-east-2c"]},` + familyIn + `["p5"]}`),
		"pool_matches_nothing", "together", blocks | needsTypes},
	{requirements(`{"key":"kubernetes.io/os","operator":"In","values":["windows"]}`), "pool_matches_nothing", "windows", blocks | needsTypes},
	{requirements(`{"key":"karpenter.sh/capacity-type","operator":"In","values":["reserved"]}`), "pool_matches_nothing", "reserved", blocks | needsTypes},
	{requirements(archIn + `["amd64"]},` + familyIn + `["m5","m7g"],"minValues":2}`), "min_values_not_met", "have 1", blocks | needsTypes},
	{change{"karpenter_instance_sizes": "large,2xl"}, "requirement_unknown_value", `"2xlarge"`, fixable | needsTypes},
	{requirements(archIn + `["amd64","arm"]}`), "requirement_unknown_value", `"arm64"`, fixable},
	{change{"karpenter_instance_families": "m5,m7g"}, "requirement_value_unused", "m7g", needsTypes},
	{requirements(`{"key":"instance-family","operator":"In","values":["m5"]}`), "requirement_unknown_label", "karpenter.k8s.aws/instance-family", 0},
	{change{"karpenter_instance_families": "g6f"}, "fractional_gpu_needs_overlay", "GPU pods will stay Pending", fixable | needsTypes},
	{requirements(familyIn + `["m5","gr6f"]}`), "fractional_gpu_needs_overlay", "gr6f.4xlarge", fixable | needsTypes},
	{requirements(`{"key":"karpenter.k8s.aws/instance-gpu-name","operator":"In","values":["l4"]}`), "fractional_gpu_needs_overlay", "g6f.large", fixable | needsTypes},

	{requirements(familyIn + `["m5"]}`), "requirement_defaults_dropped", "Spot or either architecture", fixable},
	{config(`{"nodePool":{"limits":{"memory":"64"}}}`), "limit_too_low", "that is 64 bytes, so no node fits", fixable},
	{config(`{"nodePool":{"limits":{"memory":64}}}`), "limit_too_low", "64 bytes", fixable},
	{config(`{"nodePool":{"limits":{"memory":"400Mi"}}}`), "limit_too_low", "400Mi", 0},
	{config(`{"nodePool":{"limits":{"cpu":"100m"}}}`), "limit_too_low", "100m", 0},
	{change{"karpenter_cpu_limit": "8", "karpenter_instance_sizes": "4xlarge"}, "limit_too_low", "at least 16", needsTypes},
	{config(`{"nodePool":{"limits":{"cpus":"64"}}}`), "limit_unknown_resource", `"cpu"`, 0},
	{config(`{"nodePool":{"limits":{"cpu":"64"}}}`), "limit_dropped", "no memory limit", fixable},
	{change{"karpenter_cpu_limit": "8", "karpenter_config": `{"nodePool":{"limits":{"cpu":"64"}}}`}, "parameter_overridden", "karpenter_cpu_limit=8", 0},
	{config(`{"ec2NodeClass":{"metadataOptions":{"httpTokens":"required"}}}`), "metadata_defaults_dropped", "hop limit", fixable},
	{config(`{"ec2NodeClass":{"blockDeviceMappings":[{"deviceName":"/dev/xvdb","ebs":{"volumeSize":"100Gi"}}]}}`), "root_disk_dropped", "/dev/xvda", 0},
	{config(`{"ec2NodeClass":{"blockDeviceMappings":[{"deviceName":"/dev/xvda","ebs":{"volumeSize":"8Gi"}}]}}`), "root_disk_too_small", "8Gi", blocks},
	{config(`{"ec2NodeClass":{"amiFamily":"AL2023","amiSelectorTerms":[{"id":"ami-0123"}],` +
		`"blockDeviceMappings":[{"deviceName":"/dev/xvda","ebs":{"volumeSize":"9Gi"}}]}}`), "root_disk_too_small", "9Gi", 0},
	{config(`{"ec2NodeClass":{"kubelet":{"maxPods":0}}}`), "no_room_for_pods", "0 pods", 0},
	{config(`{"ec2NodeClass":{"kubelet":{"kubeReserved":{"cpu":"500"}}}}`), "no_room_for_pods", "reserve all", needsTypes},
	{config(`{"ec2NodeClass":{"amiSelectorTerms":[{"alias":"al2@v20240807"}]}}`), "ami_family_retired", "Amazon Linux 2", 0},

	{overlays(overlayOn("a", "m5", `"price":"1"`) + "," + overlayOn("b", "m5", `"priceAdjustment":"+5%"`)), "overlay_conflict", "drops all of a", blocks | fixable},
	{overlays(overlayOn("a", "m5", `"capacity":{"a.io/b":"1"},"weight":10000`) + `,{"name":"b","weight":10000,"capacity":{"a.io/b":"1"},` +
		`"requirements":[{"key":"karpenter.k8s.aws/instance-size","operator":"In","values":["large"]}]}`), "overlay_conflict", "a.io/b", blocks | fixable | needsTypes},
	{overlays(overlayOn("a", "G6F", `"price":"1"`)), "overlay_matches_nothing", `"g6f"`, fixable | needsTypes},
	{overlays(overlayOn("a", "m7g", `"price":"1"`)), "overlay_matches_nothing", "no pool may launch", needsTypes},
	{overlays(`{"name":"a","price":"1","requirements":[{"key":"karpenter.sh/nodepool","operator":"In","values":["gpu"]}]}`), "overlay_matches_nothing", "no pool has", 0},
	{overlays(`{"name":"a","price":"1","requirements":[{"key":"karpenter.sh/capacity-type","operator":"In","values":["spot","ondemand"]}]}`),
		"requirement_unknown_value", `"on-demand"`, fixable},
	{overlays(overlayOn("a", "m5", `"priceAdjustment":"-30"`)), "overlay_price_zero", "not percent", fixable},
	{overlays(overlayOn("a", "m5", `"price":"0"`)), "overlay_price_zero", "free", 0},
	{overlays(overlayOn("a", "m5", `"priceAdjustment":"+30"`)), "overlay_price_in_dollars", "not percent", fixable | needsTypes},
	{overlays(overlayOn("a", "g6f", `"capacity":{"nvidia.com/gpu":"0.25"}`)), "overlay_capacity_unusable", "0.25", fixable},
	{overlays(overlayOn("a", "g6f", `"capacity":{"nvidia.com/gpu":"-1"}`)), "overlay_capacity_unusable", "-1", fixable},
	{overlays(overlayOn("a", "g6f", `"capacity":{"gpu":"1"}`)), "overlay_resource_unknown", "nvidia.com/gpu", 0},
	{overlays(overlayOn("a", "g6f", `"capacity":{"nvidia.com/gpus":"1"}`)), "overlay_resource_unknown", `"nvidia.com/gpu"`, 0},
	{overlays(overlayOn("a", "m5", `"capacity":{"nvidia.com/gpu":"1"}`)), "overlay_gpu_absent", "m5.", needsTypes},
}

func TestReviewFindsHarm(t *testing.T) {
	t.Parallel()
	for _, c := range harmful {
		t.Run(c.code+" "+c.says, func(t *testing.T) {
			t.Parallel()
			before := given(t)
			after := with(t, before, c.change)
			found, blockers := Review(before, after)
			if c.traits&blocks != 0 {
				found = blockers
			} else {
				require.Empty(t, blockers)
			}
			finding := find(t, found, c.code)
			require.Contains(t, finding.Message, c.says)
			require.NotEmpty(t, finding.Remedy)
			require.Contains(t, Advise(after), finding)

			if c.traits&needsTypes == 0 {
				warnings, blockers := Review(offline(before), offline(after))
				find(t, append(warnings, blockers...), c.code)
			}

			require.Equal(t, c.traits&fixable != 0, finding.Params != nil)
			if finding.Params != nil {
				fixed := with(t, after, finding.Params)
				require.False(t, slices.ContainsFunc(Advise(fixed), func(left rack.Finding) bool {
					return left.Code == c.code && left.Resource == finding.Resource
				}), "%v did not fix it", finding.Params)
				_, blockers = Review(after, fixed)
				require.Empty(t, blockers)
			}

			warnings, blockers := Review(after, with(t, after, change{"karpenter_node_labels": "team=web"}))
			require.Empty(t, append(warnings, blockers...), "an old problem stands in the way of an unrelated change")
		})
	}
}

func TestReviewPassesSoundChanges(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]change{
		"a calmer timer":           {"karpenter_consolidate_after": "45s"},
		"a pinned image":           config(`{"ec2NodeClass":{"amiSelectorTerms":[{"alias":"al2023@v20240807"}]}}`),
		"complete requirements":    requirements(onDemand + "," + archIn + `["arm64"]},` + familyIn + `["m7g"]}`),
		"a label of one's own":     requirements(onDemand + "," + archIn + `["amd64"]},{"key":"example.com/team","operator":"Exists"}`),
		"a limit on GPUs":          config(`{"nodePool":{"limits":{"cpu":64,"memory":"1Ti","nvidia.com/gpu":0}}}`),
		"different weights":        overlays(overlayOn("a", "m5", `"price":"1","weight":1`) + "," + overlayOn("b", "m5", `"price":"2"`)),
		"different families":       overlays(overlayOn("a", "m5", `"price":"1"`) + "," + overlayOn("b", "c5", `"price":"2"`)),
		"a price and a capacity":   overlays(overlayOn("a", "m5", `"price":"1"`) + "," + overlayOn("b", "m5", `"capacity":{"hugepages-2Mi":"512Mi"}`)),
		"another NVIDIA resource":  overlays(overlayOn("a", "g6", `"capacity":{"nvidia.com/gpu.shared":"4"}`)),
		"a window for one purpose": budgets(`{"nodes":"10%"},{"nodes":"2","schedule":"@daily","duration":"2h"}`),
		"a holiday freeze": {"karpenter_node_expiry": "Never",
			"karpenter_config": budgets(`{"nodes":"10%"},{"nodes":"0","schedule":"0 0 20 12 *","duration":"600h"}`)["karpenter_config"]},
		"different offerings": {"karpenter_capacity_types": "spot,on-demand", "karpenter_node_overlays_config": `[` +
			`{"name":"a","price":"1","requirements":[` + onDemand + `]},` +
			`{"name":"b","price":"2","requirements":[{"key":"karpenter.sh/capacity-type","operator":"NotIn","values":["on-demand"]}]}]`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			warnings, blockers := Review(given(t), given(t, c))
			require.Empty(t, append(warnings, blockers...))
		})
	}
}

func TestReviewReportsWhatGetsWorse(t *testing.T) {
	t.Parallel()
	short := given(t, budgets(`{"nodes":"1","schedule":"@daily","duration":"2h"}`))
	long := given(t, budgets(`{"nodes":"1","schedule":"@daily","duration":"20h"}`))
	worse, _ := Review(long, short)
	require.Equal(t, []string{"budget_uncapped"}, codes(worse))
	better, _ := Review(short, long)
	require.Empty(t, better)
}

func TestTurningKarpenterOnIntroducesEverything(t *testing.T) {
	t.Parallel()
	after := given(t, change{"karpenter_instance_sizes": "2xl"})
	before := after
	before.Objects = nil
	warnings, blockers := Review(before, after)
	require.Equal(t, []string{"pool_matches_nothing"}, codes(blockers))
	require.Equal(t, []string{"ami_latest_no_freeze", "consolidation_too_eager"}, codes(warnings))
}

func TestWhatRackdCannotSeeDoesNotBlock(t *testing.T) {
	t.Parallel()
	solo := given(t)
	solo.Zones = zones[:1]
	warnings, blockers := Review(solo, with(t, solo, change{"karpenter_instance_families": "trn1"}))
	require.Empty(t, blockers)
	require.Contains(t, find(t, warnings, "pool_outside_zones").Message, "none in us-east-2a")

	warnings, blockers = Review(given(t), given(t, config(`{"ec2NodeClass":{"capacityReservationSelectorTerms":[{"id":"cr-123"}]},`+
		`"nodePool":{"template":{"spec":{"requirements":[{"key":"karpenter.sh/capacity-type","operator":"In","values":["reserved"]}]}}}}`)))
	require.Empty(t, blockers)
	find(t, warnings, "pool_needs_reservation")
}

func TestSharedCases(t *testing.T) {
	t.Parallel()
	for _, c := range paramstest.Cases(t) {
		aboutGroups := c.Set["node_type"]+c.Set["build_node_type"] != ""
		if c.Invalid() || c.Needs != "" && aboutGroups {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			before := given(t)
			before.Values = c.Stored
			before = rendered(t, before)
			warnings, blockers := Review(before, with(t, before, c.Set))
			switch c.Expect {
			case paramstest.Accept:
				require.Empty(t, blockers)
			case paramstest.Flag:
				require.NotEmpty(t, append(warnings, blockers...), c.Why)
			default:
				require.NotEmpty(t, blockers, c.Why)
			}
		})
	}
}

func TestStartingPointKeepsTheRestOfTheConfig(t *testing.T) {
	t.Parallel()
	in := given(t, config(`{"ec2NodeClass":{"userData":"#!/bin/sh\na && b > c"},"nodePool":{"weight":7,"limits":{"cpu":9007199254740993,"memory":"1Ti"}}}`))
	offer := find(t, Advise(in), "production_starting_point")
	for _, kept := range []string{`a && b > c"`, `"weight":7`, "9007199254740993"} {
		require.Contains(t, offer.Params["karpenter_config"], kept)
	}
	require.Equal(t, []string{"freeze_ignores_expiry"}, codes(Advise(with(t, in, offer.Params))))

	freezeIt := find(t, Advise(in), "ami_latest_no_freeze")
	require.NotContains(t, codes(Advise(with(t, in, freezeIt.Params))), "ami_latest_no_freeze")

	full := given(t, config(`{"nodePool":{"template":{"metadata":{"annotations":{"note":"`+strings.Repeat("x", 65465)+`"}}}}}`))
	require.Nil(t, find(t, Advise(full), "production_starting_point").Params, "the change would be too large to accept")
}
