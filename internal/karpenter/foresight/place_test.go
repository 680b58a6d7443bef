package foresight

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

func place(t testing.TB, in Input, document string) Placement {
	t.Helper()
	placement, err := Place(in, document)
	require.NoError(t, err)
	return placement
}

func names(p PoolPlacement) (names []string) {
	for _, c := range p.InstanceTypes {
		names = append(names, c.Name)
	}
	return names
}

func limited(resource, quantity string) string {
	return fmt.Sprintf("spec:\n  template:\n    spec:\n      containers:\n      - resources:\n          limits:\n            %s: %s\n", resource, quantity)
}

func affinity(terms ...string) string {
	return `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [` +
		strings.Join(terms, `]}, {matchExpressions: [`) + `]}]}}}`
}

var wideOpen = change{
	"karpenter_arch": "amd64,arm64", "karpenter_capacity_types": "on-demand,spot", "karpenter_cpu_limit": "1000", "karpenter_memory_limit_gb": "10000",
}

func TestFractionalGPUsNeedAnOverlay(t *testing.T) {
	t.Parallel()
	in, pod := given(t, change{"karpenter_instance_families": "g6f,gr6f"}), limited("nvidia.com/gpu", `"1"`)
	answer := place(t, in, pod).Pools[0]
	require.Empty(t, answer.InstanceTypes)
	require.Equal(t, "fractional_gpu_needs_overlay", answer.RuledOutBy.Code)
	require.Contains(t, answer.RuledOutBy.Message, "GPU count of zero for g6f and gr6f")

	in = with(t, in, answer.RuledOutBy.Params)
	placement := place(t, in, pod)
	require.Equal(t, []string{"g6f.large", "g6f.xlarge", "g6f.2xlarge", "g6f.4xlarge", "gr6f.4xlarge"}, names(placement.Pools[0]))
	require.Equal(t, []string{"fractional-gpu-100"}, placement.Pools[0].InstanceTypes[0].Overlays)
	require.Equal(t, []string{"simulated_capacity"}, codes(placement.Warnings))
	require.Equal(t, "insufficient_resources", place(t, in, limited("nvidia.com/gpu", "2")).Pools[0].RuledOutBy.Code)
}

func TestPlaceByLabel(t *testing.T) {
	t.Parallel()
	in := given(t, wideOpen)
	const aws = "karpenter.k8s.aws/instance-"
	for selector, want := range map[string][2]string{ // a type that has the label, and one that does not
		"node.kubernetes.io/instance-type: m5.large": {"m5.large", "m5.xlarge"},
		"beta.kubernetes.io/instance-type: m5.large": {"m5.large", "m5.xlarge"},
		"kubernetes.io/arch: arm64":                  {"m7g.large", "m5.large"},
		"kubernetes.io/os: linux":                    {"m5.large"},
		"topology.kubernetes.io/region: us-east-2":   {"m5.large"},
		"topology.kubernetes.io/zone: us-east-2c":    {"trn1.2xlarge", "m7a.large"},
		"topology.k8s.aws/zone-id: use2-az1":         {"m7a.large", "trn1.2xlarge"},
		"karpenter.sh/nodepool: workload":            {"m5.large"},
		"convox.io/nodepool: workload":               {"m5.large"},

		aws + "category: inf":                         {"inf2.xlarge", "m5.large"},
		aws + "family: m7i-flex":                      {"m7i-flex.large", "m7i.large"},
		aws + "generation: 7":                         {"m7i-flex.large", "m6i.large"},
		aws + "size: metal":                           {"m5.metal", "m5.large"},
		aws + "cpu: 4":                                {"m5.xlarge", "m5.large"},
		aws + "cpu-manufacturer: amd":                 {"m6a.large", "m6i.large"},
		aws + "cpu-sustained-clock-speed-mhz: 2950":   {"m5.large", "m6i.large"},
		aws + "memory: 8192":                          {"m5.large", "c5.large"},
		aws + "hypervisor: nitro":                     {"m5.large", "m5.metal"},
		aws + "local-nvme: 75":                        {"m5d.large", "m5.large"},
		aws + "ebs-bandwidth: 4750":                   {"m5.large", "m5.24xlarge"},
		aws + "network-bandwidth: 750":                {"m5.large", "m5.xlarge"},
		aws + "encryption-in-transit-supported: true": {"m6i.large", "m5.large"},
		aws + "capability-flex: true":                 {"c7i-flex.large", "c7i.large"},
		aws + "tenancy: dedicated":                    {"m5.large"},
		aws + "gpu-name: radeon-pro-v520":             {"g4ad.xlarge", "g4dn.xlarge"},
		aws + "gpu-manufacturer: nvidia":              {"g6f.large", "g4ad.xlarge"},
		aws + "gpu-count: 4":                          {"g5.12xlarge", "g5.xlarge"},
		aws + "gpu-memory: 16384":                     {"g4dn.xlarge", "g5.xlarge"},
		aws + "accelerator-name: inferentia2":         {"inf2.xlarge", "inf1.xlarge"},
		aws + "accelerator-manufacturer: aws":         {"trn1.2xlarge", "g5.xlarge"},
		aws + "accelerator-count: 6":                  {"inf2.24xlarge", "inf2.xlarge"},
	} {
		got := names(place(t, in, "nodeSelector:\n  "+selector).Pools[0])
		require.Contains(t, got, want[0], selector)
		require.NotContains(t, got, want[1], selector)
	}
}

func TestPlaceByResource(t *testing.T) {
	t.Parallel()
	in := given(t, wideOpen)
	for _, c := range []struct{ pod, has, lacks string }{
		{limited("nvidia.com/gpu", "1"), "g5.xlarge", "g6f.large"},
		{limited("amd.com/gpu", "2"), "g4ad.8xlarge", "g4ad.xlarge"},
		{limited("aws.amazon.com/neuron", "1"), "inf1.xlarge", "g5.xlarge"},
		{limited("aws.amazon.com/neuroncore", "4"), "inf1.xlarge", "inf2.xlarge"},
		{limited("vpc.amazonaws.com/efa", "1"), "m5.24xlarge", "m5.large"},
		{limited("example.com/absent", "0"), "m5.large", ""},
		{limited("cpu", "1930m"), "m5.large", "m7g.medium"},
		{limited("cpu", "1931m"), "m5.xlarge", "m5.large"},
		{limited("memory", "6903Mi"), "m5.large", "m7g.large"},
		{limited("memory", "6904Mi"), "r5.large", "m5.large"},
		{limited("ephemeral-storage", "17Gi"), "m5.large", ""},
		{`containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 8}}}]`, "m5.large", "m7g.medium"},
		{`containers: [{resources: {requests: {cpu: 1}}}, {resources: {requests: {cpu: 1}}}]`, "m5.xlarge", "m5.large"},
		{`{containers: [{resources: {requests: {cpu: 1}}}], initContainers: [{resources: {limits: {cpu: 3.5}}}]}`, "m5.xlarge", "m5.large"},
		{`{containers: [{resources: {requests: {cpu: 1}}}], initContainers: [{restartPolicy: Always, resources: {limits: {cpu: 1}}}]}`, "m5.xlarge", "m5.large"},
		{`{containers: [{name: a}], resources: {limits: {cpu: 3}}}`, "m5.xlarge", "m5.large"},
		{`resources: {limits: {nvidia.com/gpu: 1}}`, "g5.xlarge", "m5.large"},
	} {
		got := names(place(t, in, c.pod).Pools[0])
		require.Contains(t, got, c.has, c.pod)
		require.NotContains(t, got, c.lacks, c.pod)
	}
}

func TestPlaceJoinsAffinityTerms(t *testing.T) {
	t.Parallel()
	const instance = `{key: node.kubernetes.io/instance-type, operator: In, values: [%s]}, {key: topology.kubernetes.io/zone, operator: %s, values: [us-east-2a]}`
	answer := place(t, given(t, wideOpen), "nodeSelector: {karpenter.sh/capacity-type: spot}\n"+affinity(
		`{key: team, operator: Exists}`, fmt.Sprintf(instance, "m5.large", "In"), fmt.Sprintf(instance, "c5.large", "NotIn"))).Pools[0]
	require.Equal(t, []Candidate{
		{Name: "c5.large", Zones: zones[1:], CapacityTypes: []string{"spot"}, Price: new(0.085)},
		{Name: "m5.large", Zones: zones[:1], CapacityTypes: []string{"spot"}, Price: new(0.096)},
	}, answer.InstanceTypes)
}

func TestPlaceNamesWhatRulesAPoolOut(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		change          change
		pod, code, says string
	}{
		{change{"karpenter_node_taints": "team=web:NoSchedule"}, `tolerations: [{key: team, value: api}]`, "taint_not_tolerated", "team=web:NoSchedule"},
		{nil, `nodeSelector: {kubernetes.io/arch: arm64}`, "requirement_not_met", "have amd64"},
		{nil, `nodeSelector: {kubernetes.io/arch: x86_64}`, "requirement_not_met", `did you mean "amd64"`},
		{nil, `nodeSelector: {karpenter.sh/capacity-type: spot}`, "requirement_not_met", "have on-demand"},
		{nil, `nodeSelector: {kubernetes.io/os: windows}`, "requirement_not_met", "have linux"},
		{nil, `nodeSelector: {karpenter.sh/nodepool: gpu}`, "requirement_not_met", "In [workload]"},
		{nil, `nodeSelector: {karpenter.k8s.aws/capacity-reservation-id: cr-1}`, "requirement_not_met", "no such label"},
		{nil, `nodeSelector: {instance-type: m5.large}`, "requirement_not_met", "node.kubernetes.io/instance-type"},
		{nil, affinity(`{key: a, operator: In, values: [b]}, {key: a, operator: In, values: [c]}`), "requirement_not_met", "no node can meet"},
		{nil, affinity(``), "requirement_not_met", "empty term"},
		{nil, affinity(`{key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: [999]}`), "requirement_not_met", "Gt [999]"},
		{change{"karpenter_instance_sizes": "large"}, limited("cpu", "2"), "insufficient_resources", "1.93 after overhead"},
		{nil, limited("ephemeral-storage", "18Gi"), "insufficient_resources", "17408Mi"},
		{nil, limited("memory", "9E"), "insufficient_resources", "9E of memory"},
		{nil, limited("gpu", "1"), "insufficient_resources", `"nvidia.com/gpu"`},
		{change{"karpenter_cpu_limit": "8"}, limited("cpu", "8"), "pool_limit", "cpu limit is 8"},
		{change{"karpenter_instance_sizes": "2xl"}, limited("cpu", "1"), "pool_matches_nothing", "2xlarge"},
		{requirements(familyIn + `["m5","c5"],"minValues":2}`), `nodeSelector: {karpenter.k8s.aws/instance-category: m}`, "min_values_not_met", "leaves 1"},
	} {
		in := given(t)
		if c.change != nil {
			in = with(t, in, c.change)
		}
		answer := place(t, in, c.pod).Pools[0]
		require.Empty(t, answer.InstanceTypes, c.pod)
		require.Equal(t, c.code, answer.RuledOutBy.Code, c.pod)
		require.Contains(t, answer.RuledOutBy.Message, c.says)
	}
}

func TestPlaceFollowsEachPoolsSettings(t *testing.T) {
	t.Parallel()
	in := given(t, pools(`{"name":"big","weight":10,"disk":200,"dedicated":true},{"name":"soft","taints":"a:PreferNoSchedule"}`),
		config(`{"ec2NodeClass":{"instanceStorePolicy":"RAID0"}}`))
	answers := place(t, in, `{tolerations: [{key: dedicated-node, operator: Exists}], resources: {requests: {ephemeral-storage: 50Gi}}}`).Pools
	require.Equal(t, []string{"big", "workload", "soft"}, []string{answers[0].Pool, answers[1].Pool, answers[2].Pool})
	require.Contains(t, names(answers[0]), "m5.large")
	require.Contains(t, names(answers[1]), "m5d.large")
	require.NotContains(t, names(answers[1]), "m5.large")
	require.Equal(t, "insufficient_resources", answers[2].RuledOutBy.Code)

	in.Cluster.Nodes = []k8s.Node{{Labels: map[string]string{k8s.LabelNodePool: "workload", "node.kubernetes.io/instance-type": "m5.24xlarge"}}}
	require.Contains(t, place(t, in, limited("cpu", "4")).Pools[1].RuledOutBy.Message, "96 in use")
}

func TestPlacePricesByOverlayWeight(t *testing.T) {
	t.Parallel()
	in := given(t, change{"karpenter_instance_families": "c5,m5,r5", "karpenter_instance_sizes": "large"}, overlays(strings.Join([]string{
		overlayOn("light", "m5", `"price":"9","weight":1`), overlayOn("plan", "m5", `"priceAdjustment":"-50%","weight":2`),
		overlayOn("a-loser", "c5", `"price":"0.01"`), overlayOn("z-winner", "c5", `"priceAdjustment":"+1"`),
	}, ",")))
	placement := place(t, in, limited("cpu", "1"))
	var got []string
	for _, c := range placement.Pools[0].InstanceTypes {
		got = append(got, fmt.Sprint(c.Name, " ", *c.Price, c.Overlays))
	}
	require.Equal(t, []string{"m5.large 0.048 [plan]", "r5.large 0.126 []", "c5.large 1.085 [z-winner]"}, got)
	require.Equal(t, []string{"overlay_conflict"}, codes(placement.Warnings))

	novel := instanceTypes[slices.IndexFunc(instanceTypes, func(t rack.InstanceType) bool { return t.Name == "m5.large" })]
	novel.Name = "m99.large"
	in = given(t, overlays(overlayOn("a", "m99", `"priceAdjustment":"-100%"`)))
	in.Cluster.InstanceTypes = []rack.InstanceType{novel}
	require.Nil(t, place(t, in, limited("cpu", "1")).Pools[0].InstanceTypes[0].Price)
}

func BenchmarkPlace(b *testing.B) {
	var entries []string
	for i := range 49 {
		entries = append(entries, fmt.Sprintf(`{"name":"p%d","arch":"amd64,arm64","cpu_limit":999,"memory_limit_gb":9999,"disk":%d}`, i, 20+i))
	}
	in := given(b, wideOpen, pools(strings.Join(entries, ",")),
		overlays(overlayOn("plan", "m5", `"priceAdjustment":"-30%"`)+","+overlayOn("gpu", "g6f", `"capacity":{"nvidia.com/gpu":"1"}`)))
	in.Cluster.InstanceTypes = slices.Clone(instanceTypes)
	for i := 0; len(in.Cluster.InstanceTypes) < 1000; i++ {
		t := in.Cluster.InstanceTypes[i]
		t.Name = "x" + t.Name
		in.Cluster.InstanceTypes = append(in.Cluster.InstanceTypes, t)
	}
	pod := "resources: {requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 1Gi}}\n" + affinity(`{key: karpenter.k8s.aws/instance-generation, operator: Gt, values: [2]}`)
	require.Greater(b, len(place(b, in, pod).Pools[49].InstanceTypes), 800)
	b.Run("1000 types, 50 pools", func(b *testing.B) {
		for b.Loop() {
			place(b, in, pod)
		}
	})
	b.Run("first use of the types", func(b *testing.B) {
		for b.Loop() {
			in.Cluster.InstanceTypes = slices.Clone(in.Cluster.InstanceTypes)
			place(b, in, pod)
		}
	})
}
