package karpenter

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func diffOf(t *testing.T, from, to typed) []rack.FieldDiff {
	t.Helper()
	before, after := render(t, valid(t, from)), render(t, valid(t, to))
	return append(Diff(before["NodePool/workload"], after["NodePool/workload"]), Diff(before["EC2NodeClass/workload"], after["EC2NodeClass/workload"])...)
}

func TestDiffIsByMeaning(t *testing.T) {
	t.Parallel()
	for _, pair := range [][2]typed{
		{nil, {params.PoolExpiry.Name: "43200m"}},
		{nil, withConfig(`{"nodePool":{"limits":{"cpu":100,"memory":"409600Mi"},"disruption":{"budgets":[{}]}}}`)},
		{withConfig(`{"nodePool":{"limits":{"cpu":"1k","memory":1073741824}}}`), withConfig(`{"nodePool":{"limits":{"cpu":"1000000m","memory":"1Gi"}}}`)},
		{withConfig(`{"nodePool":{"limits":{}}}`), withConfig(`{"nodePool":{"limits":null}}`)},
		{{params.PoolTaints.Name: "a:NoSchedule,b:NoExecute"}, {params.PoolTaints.Name: "b:NoExecute,a:NoSchedule"}},
		{{params.PoolFamilies.Name: "c5,m5"}, {params.PoolFamilies.Name: "m5,c5"}},
	} {
		require.Empty(t, diffOf(t, pair[0], pair[1]))
	}

	class := render(t, nil)["EC2NodeClass/workload"]
	var stored rack.Object // its numbers are float64
	require.NoError(t, json.Unmarshal([]byte(encodeJSON(class)), &stored))
	require.Empty(t, Diff(stored, class))
}

func TestDiffSaysWhatRolls(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		to   typed
		want rack.FieldDiff
	}{
		{typed{params.PoolExpiry.Name: "Never"}, rack.FieldDiff{Path: "spec.template.spec.expireAfter", Old: `"720h"`, New: `"Never"`, Rolls: true}},
		{typed{params.PoolLabels.Name: "a.io/b=c"}, rack.FieldDiff{Path: `spec.template.metadata.labels["a.io/b"]`, New: `"c"`, Rolls: true}},
		{typed{params.PoolCPULimit.Name: "8"}, rack.FieldDiff{Path: "spec.limits.cpu", Old: `"100"`, New: `"8"`}},
		{withConfig(`{"nodePool":{"disruption":{"budgets":[]}}}`), rack.FieldDiff{Path: "spec.disruption.budgets", Old: `[{"nodes":"10%"}]`, New: "[]"}},
		{withConfig(`{"ec2NodeClass":{"tags":{"a":"b"}}}`), rack.FieldDiff{Path: "spec.tags.a", New: `"b"`, Rolls: true}},
		{withConfig(`{"ec2NodeClass":{"detailedMonitoring":false}}`), rack.FieldDiff{Path: "spec.detailedMonitoring", New: "false", Rolls: true}},
		{withConfig(`{"ec2NodeClass":{"amiFamily":"AL2023"}}`), rack.FieldDiff{Path: "spec.amiFamily", New: `"AL2023"`}},
		{withConfig(`{"ec2NodeClass":{"amiFamily":"Custom"}}`), rack.FieldDiff{Path: "spec.amiFamily", New: `"Custom"`, Rolls: true}},
		{
			withConfig(`{"ec2NodeClass":{"amiSelectorTerms":[{"alias":"al2023@v1"}]}}`),
			rack.FieldDiff{Path: "spec.amiSelectorTerms", Old: `[{"alias":"al2023@latest"}]`, New: `[{"alias":"al2023@v1"}]`, Rolls: true},
		},
	} {
		require.Equal(t, []rack.FieldDiff{c.want}, diffOf(t, nil, c.to))
	}

	class := render(t, nil)["EC2NodeClass/workload"]
	wider := Defaulted(class)
	wider.Spec["subnetSelectorTerms"] = append(asList(wider.Spec["subnetSelectorTerms"]), fields{"id": "subnet-1"})
	require.False(t, Diff(class, wider)[0].Rolls)
	require.True(t, Diff(wider, class)[0].Rolls)

	created := Diff(rack.Object{}, class)
	require.Contains(t, created, rack.FieldDiff{Path: "spec.tags.Rack", New: `"my-rack"`})
}

func TestDrifts(t *testing.T) {
	t.Parallel()
	node := k8s.Node{Labels: map[string]string{
		"karpenter.sh/capacity-type": "on-demand", "kubernetes.io/arch": "amd64", labelFamily: "m5", "karpenter.k8s.aws/instance-cpu": "4",
	}}
	drifts := func(values typed) bool {
		v, _ := try(values)
		return Drifts(render(t, v)["NodePool/workload"], node)
	}
	cpu := func(rest string) typed {
		return withConfig(nodeSpec(`"requirements":[{"key":"karpenter.k8s.aws/instance-cpu",` + rest + `}]`))
	}
	require.False(t, drifts(typed{params.PoolFamilies.Name: "c5,m5", params.PoolCapacityTypes.Name: "spot,on-demand"}))
	require.True(t, drifts(typed{params.PoolFamilies.Name: "c5"}))
	require.True(t, drifts(cpu(`"operator":"Gt","values":["4"]`)))
	require.False(t, drifts(cpu(`"operator":"Gte","values":["4"]`)))
	require.False(t, drifts(cpu(`"operator":"Gt"`)))
}

func TestPace(t *testing.T) {
	t.Parallel()
	const freeze = `{"nodes":"0","schedule":"0 8 * * 1-5","duration":"10h"}`
	for budgets, want := range map[string]string{
		`null`:                                "at most 10% of the nodes at a time",
		`[{"nodes":1},` + freeze + `]`:        `at most 1 node at a time, and no nodes for 10h from each "0 8 * * 1-5" (UTC)`,
		`[` + freeze + `]`:                    `no nodes for 10h from each "0 8 * * 1-5" (UTC), with no cap at other times`,
		`[{"nodes":"0","reasons":["Empty"]}]`: "all at once, since no budget covers drift",
	} {
		v := valid(t, withConfig(`{"nodePool":{"disruption":{"budgets":`+budgets+`}}}`))
		require.Equal(t, want, Pace(render(t, v)["NodePool/workload"]))
	}
}

func TestWhatKarpentersHashIgnoresRollsNothing(t *testing.T) {
	t.Parallel()
	dns := func(servers string) typed {
		return withConfig(`{"ec2NodeClass":{"kubelet":{"clusterDNS":[` + servers + `]}}}`)
	}
	reordered := diffOf(t, dns(`"10.0.0.1","10.0.0.2"`), dns(`"10.0.0.2","10.0.0.1"`))
	require.Len(t, reordered, 1, "new nodes get the new order")
	require.False(t, reordered[0].Rolls)
	require.True(t, diffOf(t, dns(`"10.0.0.1","10.0.0.2"`), dns(`"10.0.0.1"`))[0].Rolls)
	require.False(t, diffOf(t, nil, withConfig(`{"ec2NodeClass":{"ipPrefixCount":2}}`))[0].Rolls)
	require.True(t, diffOf(t, nil, withConfig(`{"ec2NodeClass":{"kubelet":{}}}`))[0].Rolls)
	require.True(t, diffOf(t, nil, withConfig(nodeSpec(`"taints":[]`)))[0].Rolls)

	pool := func(template string) rack.Object {
		spec, err := decodeJSON(`{"template":` + template + `}`)
		require.NoError(t, err)
		return rack.Object{Kind: rack.KindNodePool, Spec: asObject(spec)}
	}
	require.False(t, Diff(pool(`{"spec":{}}`), pool(`{"metadata":{},"spec":{}}`))[0].Rolls)
	require.False(t, Diff(pool(`{"spec":{"taints":[{"key":"a"}]}}`), pool(`{"spec":{"taints":[{"key":"a","value":""}]}}`))[0].Rolls)
}
