package karpenter

import (
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func TestDefaultManifests(t *testing.T) {
	t.Parallel()
	objects, err := Render(cluster, current(nil))
	require.NoError(t, err)
	got, err := YAML(objects)
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/defaults.yaml")
	require.NoError(t, err)
	require.Equal(t, string(want), string(got))
	for _, object := range objects {
		require.Empty(t, Check(object))
	}
}

func TestConfigMergesOverFlatParameters(t *testing.T) {
	t.Parallel()
	objects := render(t, valid(t, typed{
		params.PoolLabels.Name: "a=flat,b=flat", params.PoolTaints.Name: "flat:NoSchedule", params.PoolConsolidateAfter.Name: "5m",
		params.KarpenterConfig.Name: `{
			"nodePool":{"limits":{"nvidia.com/gpu":4},"disruption":{"budgets":[{"nodes":1}]},
				"template":{"metadata":{"labels":{"b":"config"},"annotations":{"c":"d"}},"spec":{"taints":null}}},
			"ec2NodeClass":{"tags":{"team":"data"},"metadataOptions":{"httpTokens":"required"},"kubelet":{"maxPods":50}}}`,
	}))
	pool, class := objects["NodePool/workload"].Spec, objects["EC2NodeClass/workload"].Spec
	require.Equal(t, fields{"nvidia.com/gpu": int64(4)}, pool["limits"])
	require.JSONEq(t, `{"budgets":[{"nodes":"1"}],"consolidateAfter":"5m","consolidationPolicy":"WhenEmptyOrUnderutilized"}`, encodeJSON(pool["disruption"]))
	require.JSONEq(t, `{"labels":{"a":"flat","b":"config","convox.io/nodepool":"workload"},"annotations":{"c":"d"}}`, encodeJSON(document.At(pool, "template", "metadata")))
	require.NotContains(t, document.At(pool, "template", "spec"), "taints")
	require.Equal(t, fields{"team": "data", "Name": "my-rack/karpenter/workload", "Rack": "my-rack"}, class["tags"])
	require.Equal(t, fields{"httpTokens": "required"}, class["metadataOptions"])
	require.Equal(t, fields{"maxPods": int64(50)}, class["kubelet"])
}

func TestOtherPoolsAndOverlays(t *testing.T) {
	t.Parallel()
	v := valid(t, typed{
		params.NodeType.Name: "m7g.large", params.PoolDisk.Name: "80", params.PoolSizes.Name: "large", params.BuildEnabled.Name: "true",
		params.ExtraPools.Name: `[{"name":"gpu","dedicated":true,"taints":"nvidia.com/gpu:NoSchedule","weight":10}]`,
		params.Overlays.Name:   `[{"name":"cheap","price":"0.1","requirements":[{"key":"a","operator":"Exists"}]}]`,
	})
	objects := render(t, v)
	require.Equal(t, []string{"workload", "build", "gpu"}, PoolNames(v))

	build, gpu := reading{pool: objects["NodePool/build"].Spec}, reading{objects["NodePool/gpu"].Spec, objects["EC2NodeClass/gpu"].Spec}
	require.Equal(t, []string{"arm64", "large", "WhenEmpty", "32", "convox-build=true"},
		[]string{build.allowed("kubernetes.io/arch"), build.allowed(labelSize), build.disruption("consolidationPolicy"), build.cpu(), build.labels()})
	require.JSONEq(t, `[{"key":"dedicated","value":"build","effect":"NoSchedule"}]`, encodeJSON(build.node("taints")))
	require.Equal(t, []string{"amd64", "", "80"}, []string{gpu.allowed("kubernetes.io/arch"), gpu.allowed(labelSize), gpu.disk(0)})
	require.JSONEq(t, `[{"key":"dedicated-node","value":"gpu","effect":"NoSchedule"},{"key":"nvidia.com/gpu","effect":"NoSchedule"}]`, encodeJSON(gpu.node("taints")))
	require.Equal(t, int64(10), gpu.pool["weight"])
	require.JSONEq(t, `{"price":"0.1","requirements":[{"key":"a","operator":"Exists"}]}`, encodeJSON(objects["NodeOverlay/cheap"].Spec))
}

// A parameter that Affects lists must change an object, and no other parameter may.
func TestAffects(t *testing.T) {
	t.Parallel()
	for _, info := range params.Catalogue() {
		base := rack.Values{params.BuildEnabled.Name: "true", params.BlockSchedule.Name: "@daily", params.BlockDuration.Name: "1h"}
		delete(base, info.Name)
		changed := false
		// An instance type reaches a pool only through its architecture.
		for _, text := range []string{info.Example, "m7g.large"} {
			if after, problems := params.Initial(rack.Settings{Version: params.PerZoneCountSince, Values: base}, typed{info.Name: text}); problems == nil {
				changed = changed || !maps.EqualFunc(render(t, base), render(t, after), func(a, b rack.Object) bool { return Diff(a, b) == nil })
			}
		}
		require.Equal(t, changed, Affects([]rack.Change{{Param: info.Name}}), info.Name)
	}
}

func TestGate(t *testing.T) {
	t.Parallel()
	for off, on := range map[string]string{
		"ReservedCapacity=true, NodeOverlay=false, NodeRepair=true": "ReservedCapacity=true,NodeOverlay=true, NodeRepair=true",
		"nodeOverlay=true,": "nodeOverlay=true,NodeOverlay=true",
		"":                  "NodeOverlay=true",
	} {
		require.False(t, GateOn(off))
		require.Equal(t, off, WithGate(off, false))
		require.Equal(t, on, WithGate(off, true))
		require.Equal(t, strings.Replace(on, "NodeOverlay=true", "NodeOverlay=false", 1), WithGate(on, false))
	}
}

func FuzzGate(f *testing.F) {
	f.Add("A=true, NodeOverlay = 1,NodeOverlay,", true)
	f.Fuzz(func(t *testing.T, gates string, on bool) {
		require.Equal(t, on, GateOn(WithGate(gates, on)))
	})
}

func TestExamplesInTheManualAreValid(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/karpenter.md")
	require.NoError(t, err)
	examples := regexp.MustCompile("(?s)```json (\\w+)\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		valid(t, typed{example[1]: example[2]})
	}
}
