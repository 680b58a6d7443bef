package karpenter

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// repeat joins n copies of the format, each given its index.
func repeat(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(items, ",")
}

func manyOverlays(n int) string {
	return "[" + repeat(n, `{"name":"overlay-%[1]d","weight":%[1]d,"priceAdjustment":"+%[1]d%%","capacity":{"example.com/part-%[1]d":"%[1]d"},`+
		`"requirements":[{"key":"node.kubernetes.io/instance-type","operator":"In","values":["g%[1]d.large","g%[1]d.xlarge","g%[1]d.2xlarge"]},`+
		`{"key":"karpenter.k8s.aws/instance-cpu","operator":"Gt","values":["%[1]d"]}]}`) + "]"
}

func manyPools(n int) string {
	return "[" + repeat(n, `{"name":"pool-%[1]d","instance_families":"c%[1]d,m%[1]d","instance_sizes":"large,xlarge","cpu_limit":%[1]d,`+
		`"disk":10%[1]d,"weight":%[1]d,"labels":"team=t%[1]d,tier=web","taints":"team=t%[1]d:NoSchedule","dedicated":true}`) + "]"
}

// fullConfig fills every counted list to its limit, and pads the rest of the 64 KiB with user data and an annotation.
func fullConfig() string {
	config := `{"nodePool":{"disruption":{"budgets":[` + repeat(50, `{"nodes":"%[1]d","schedule":"%[1]d 8 * * 1-5","duration":"%[1]dh","reasons":["Drifted"]}`) +
		`]},"template":{"metadata":{"annotations":{"note":"PADDING"},"labels":{` + repeat(99, `"example.com/label-%[1]d":"value-%[1]d"`) +
		`}},"spec":{"requirements":[` + repeat(100, `{"key":"example.com/key-%[1]d","operator":"In","values":["a%[1]d","b%[1]d","c%[1]d"]}`) +
		`],"taints":[` + repeat(100, `{"key":"example.com/taint-%[1]d","value":"v%[1]d","effect":"NoSchedule"}`) +
		`]}}},"ec2NodeClass":{"tags":{` + repeat(44, `"tag-%[1]d":"value-%[1]d"`) +
		`},"blockDeviceMappings":[` + repeat(50, `{"deviceName":"/dev/xvd%[1]d","ebs":{"volumeSize":"%[1]dGi"}}`) + `],"userData":"` + strings.Repeat("x", 12000) + `"}}`
	return strings.Replace(config, "PADDING", strings.Repeat("x", params.MaxDocumentBytes-len(config)+len("PADDING")), 1)
}

// denseConfig fills the 64 KiB with the smallest entries that the format makes.
func denseConfig(around, format string) string {
	size := len(fmt.Sprintf(format, 10000)) + 1
	return fmt.Sprintf(around, repeat((params.MaxDocumentBytes-len(around))/size, format))
}

// denseList is n entries with as many items each as the 64 KiB hold, up to most. No two items are
// alike.
func denseList(n, most int, entry, item string) string {
	for each := most; ; each-- {
		entries := make([]string, n)
		for i := range entries {
			items := make([]string, each)
			for j := range items {
				items[j] = fmt.Sprintf(item, strconv.FormatInt(int64(i*each+j), 36))
			}
			entries[i] = fmt.Sprintf(entry, i, strings.Join(items, ","))
		}
		if list := "[" + strings.Join(entries, ",") + "]"; len(list) <= params.MaxDocumentBytes {
			return list
		}
	}
}

// densest are the values of each JSON parameter that are slowest to validate.
func densest() map[string]typed {
	overlays := func(n int, entry, item string) typed {
		return typed{params.Overlays.Name: denseList(n, 100, `{"name":"o%d","price":"1",`+entry+`}`, item)}
	}
	pools := func(most int, entry, item string) typed {
		return typed{params.ExtraPools.Name: denseList(params.MaxExtraPools, most, `{"name":"p%d",`+entry+`}`, item)}
	}
	config := func(around, item string) typed { return typed{params.KarpenterConfig.Name: denseConfig(around, item)} }
	return map[string]typed{
		"overlays=requirements":     overlays(params.MaxOverlays, `"requirements":[%s]`, `{"key":"%s","operator":"Exists"}`),
		"overlays=100-requirements": overlays(19, `"requirements":[%s]`, `{"key":"%s","operator":"Exists"}`),
		"overlays=values":           overlays(params.MaxOverlays, `"requirements":[{"key":"k","operator":"In","values":[%s]}]`, `"%s"`),
		"overlays=capacity":         overlays(72, `"requirements":[{"key":"k","operator":"Exists"}],"capacity":{%s}`, `"r%s":1`),
		"pools=labels-and-taints":   pools(99, `"labels":"%s","taints":"`+repeat(45, "t%d:NoExecute")+`"`, `%s=v`),
		"pools=families":            pools(500, `"instance_families":"%s"`, `c%s`),
		"pools=overrides":           pools(100, `"ec2NodeClass":{"context":"c%[1]d"},"nodePool":{"template":{"spec":{"requirements":[%[2]s]}}}`, `{"key":"%s","operator":"Exists"}`),
		"pools=override-values":     pools(500, `"ec2NodeClass":{"context":"c%[1]d"},"nodePool":{"template":{"spec":{"requirements":[{"key":"k","operator":"In","values":[%[2]s]}]}}}`, `"%s"`),
		"pools=override-tags":       pools(44, `"labels":"`+repeat(99, "l%d=v")+`","ec2NodeClass":{"tags":{%s}}`, `"%s":""`),
		"config=full":               {params.KarpenterConfig.Name: fullConfig()},
		"config=annotations":        config(`{"nodePool":{"template":{"metadata":{"annotations":{%s}}}}}`, `"%d":""`),
		"config=values":             config(`{"nodePool":{"template":{"spec":{"requirements":[{"key":"k","operator":"In","values":[%s]}]}}}}`, `"%d"`),
	}
}

func largest() typed {
	return typed{
		params.Overlays.Name:        manyOverlays(params.MaxOverlays),
		params.ExtraPools.Name:      manyPools(params.MaxExtraPools),
		params.KarpenterConfig.Name: fullConfig(),
	}
}

func TestLargestValuesAreValid(t *testing.T) {
	t.Parallel()
	require.Len(t, render(t, valid(t, largest())), 2*(1+params.MaxExtraPools)+params.MaxOverlays)
	for name, values := range densest() {
		t.Run(name, func(t *testing.T) { valid(t, values) })
	}
}

// BenchmarkValidate times all the work of a request, parsing included, once the CRDs are compiled.
func BenchmarkValidate(b *testing.B) {
	run := func(name string, values typed) {
		b.Run(name, func(b *testing.B) {
			valid(b, values)
			for b.Loop() {
				try(values)
			}
		})
	}
	run("largest", largest())
	for _, n := range []int{25, 50, 100} {
		run(fmt.Sprintf("overlays=%d", n), typed{params.Overlays.Name: manyOverlays(n)})
	}
	for _, n := range []int{12, 25, 50} {
		run(fmt.Sprintf("pools=%d", n), typed{params.ExtraPools.Name: manyPools(n)})
	}
	for name, values := range densest() {
		run(name, values)
	}
}

// BenchmarkValidateTogether times one request that fills all three JSON parameters with their slowest values.
func BenchmarkValidateTogether(b *testing.B) {
	values, all := typed{}, densest()
	for _, name := range []string{"overlays=requirements", "pools=labels-and-taints", "config=values"} {
		maps.Copy(values, all[name])
	}
	valid(b, values)
	for b.Loop() {
		try(values)
	}
}

// BenchmarkValidateChange times one small change on a rack that holds the largest values.
func BenchmarkValidateChange(b *testing.B) {
	before := valid(b, largest())
	for _, param := range []string{params.NodeDisk.Name, params.PoolCPULimit.Name} {
		b.Run(param, func(b *testing.B) {
			after := maps.Clone(before)
			maps.Copy(after, rack.Values{param: "64"})
			for b.Loop() {
				Validate(current(before), current(after))
			}
		})
	}
}
