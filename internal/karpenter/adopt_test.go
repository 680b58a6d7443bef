package karpenter

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func TestAdoptFindsTheSimplestValues(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ made, want typed }{
		"defaults spelled out": {typed{params.PoolExpiry.Name: "43200m", params.PoolDisk.Name: "20", params.PoolArch.Name: "amd64"}, typed{}},
		"flat where it can be": {
			withConfig(`{"nodePool":{"limits":{"cpu":8,"memory":"1Ti"},"weight":5,"template":{"metadata":{"labels":{"a":"b"}}}}}`),
			typed{params.PoolCPULimit.Name: "8", params.PoolMemoryLimit.Name: "1024", params.PoolLabels.Name: "a=b", params.KarpenterConfig.Name: `{"nodePool":{"weight":5}}`},
		},
		"no overridden value": {
			typed{params.PoolCPULimit.Name: "8", params.KarpenterConfig.Name: `{"nodePool":{"limits":{"cpu":"64"}}}`},
			withConfig(`{"nodePool":{"limits":{"cpu":"64"}}}`),
		},
		"build inherits": {
			typed{params.BuildEnabled.Name: "true", params.PoolFamilies.Name: "c5,m5", params.BuildPoolFamilies.Name: "m5,c5"},
			typed{params.BuildEnabled.Name: "true", params.PoolFamilies.Name: "c5,m5"},
		},
		"additional pool": {
			typed{params.ExtraPools.Name: `[{"name":"gpu","cpu_limit":100,"disk":200,"taints":"dedicated-node=gpu:NoSchedule"}]`},
			typed{params.ExtraPools.Name: `[{"dedicated":true,"disk":200,"name":"gpu"}]`},
		},
	} {
		require.Equal(t, rack.Values(c.want), requireAdoptsItself(t, valid(t, c.made)), name)
	}
}

func TestAdoptLeavesOthersObjectsAlone(t *testing.T) {
	t.Parallel()
	objects := render(t, valid(t, typed{params.ExtraPools.Name: manyPools(3), params.Overlays.Name: manyOverlays(1)}))
	delete(asObject(document.At(objects["NodePool/pool-1"].Spec, "template", "metadata", "labels")), params.LabelPool)
	live := asConvoxMade(objects)
	for i, object := range live {
		switch object.ID() {
		case "NodePool/pool-2", "NodeOverlay/overlay-1":
			live[i].Labels = map[string]string{k8s.LabelManagedBy: "Helm"}
		case "NodePool/pool-3":
			live[i].Deleting = true
		}
	}
	base := rack.Values{params.PoolCPULimit.Name: "7"}
	values, findings := Adopt(cluster, current(base), live)
	require.Empty(t, findings)
	require.Equal(t, base, values)
}

func TestAdoptLeavesWhatWouldNotFit(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 50)
	for param, entry := range map[string]string{
		params.Overlays.Name: `[{"name":"NAME","price":"1","requirements":[{"key":"k","operator":"In","values":[` + repeat(600, `"`+long+`%d"`) + `]}]}]`,
		params.ExtraPools.Name: `[{"name":"NAME","labels":"` + repeat(99, strings.Repeat(long+".", 4)+"com/"+long+"%[1]d="+long+"%[1]d") +
			`","taints":"` + repeat(99, long+"%d:NoSchedule") + `"}]`,
	} {
		objects := render(t, valid(t, typed{param: strings.Replace(entry, "NAME", "first", 1)}))
		maps.Copy(objects, render(t, valid(t, typed{param: strings.Replace(entry, "NAME", "second", 1)})))
		values, findings := Adopt(cluster, current(nil), asConvoxMade(objects))
		require.Equal(t, values, valid(t, values))
		require.Contains(t, values, param)
		require.NotEmpty(t, findings)
		require.Contains(t, findings[0].Message, "over its limit of 64 KiB")
	}
}

func TestAdoptReportsWhatItCannotExpress(t *testing.T) {
	t.Parallel()
	made, _ := try(typed{
		params.BuildEnabled.Name:    "true",
		params.KarpenterConfig.Name: `{"nodePool":{"weight":5,"disruption":{"budgets":[{"nodes":"0","duration":"1h","schedule":"0 0 * * 7"}]}}}`,
		params.ExtraPools.Name:      `[{"name":"batch"},{"name":"io","volume_type":"io1"}]`,
		params.Overlays.Name:        `[{"name":"idle","requirements":[{"key":"a","operator":"Exists"}]}]`,
	})
	objects := render(t, made)
	objects["EC2NodeClass/workload"].Spec["role"] = "another"
	objects["EC2NodeClass/batch"].Spec["amiSelectorTerms"] = []any{fields{"alias": "al2023@@latest"}}
	objects["NodePool/default"] = rack.Object{Kind: rack.KindNodePool, Name: "default", Spec: pool{name: "default"}.spec()}

	values, findings := Adopt(cluster, current(nil), asConvoxMade(objects))
	require.Equal(t, rack.Values{
		params.KarpenterConfig.Name: `{"nodePool":{"weight":5}}`, params.ExtraPools.Name: `[{"name":"batch"},{"name":"io"}]`,
	}, values)
	want := map[string][2]string{
		"NodePool/build":        {CodeNotAdopted, "no build node group"},
		"NodePool/default":      {CodeNotAdopted, "reserved"},
		"NodeOverlay/idle":      {CodeNotAdopted, "must set at least one of"},
		"NodePool/workload":     {CodePartlyAdopted, "spec.disruption.budgets"},
		"EC2NodeClass/workload": {CodePartlyAdopted, "spec.role"},
		"EC2NodeClass/batch":    {CodePartlyAdopted, "replaces every node"},
		"EC2NodeClass/io":       {CodePartlyAdopted, "spec.blockDeviceMappings"},
	}
	require.Len(t, findings, len(want))
	for _, finding := range findings {
		require.Equal(t, want[finding.Resource][0], finding.Code)
		require.Contains(t, finding.Message, want[finding.Resource][1])
	}
}
