package karpenter

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// TestMain seeds the property tests. Flags on the command line still win.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "20260131", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// A generator writes values that lie on either side of Karpenter's borders. It writes JSON as text,
// so that it can also be of the wrong type.
type generator struct {
	t        *rapid.T
	mistakes bool
}

func (g generator) oneIn(n int) bool {
	return rapid.Uint64().Draw(g.t, "dice")%uint64(n) == uint64(n)-1
}

// pick chooses among options separated by " | ". Those after " ! " are mistakes, or nearly so.
func (g generator) pick(options string) string {
	good, bad, hasBad := strings.Cut(options, " ! ")
	if hasBad && g.mistakes && g.oneIn(12) {
		good = bad
	}
	return rapid.SampledFrom(strings.Split(good, " | ")).Draw(g.t, "option")
}

// object has all the required members and about half of the optional ones.
func (g generator) object(required []string, optional ...string) string {
	for _, member := range optional {
		if g.oneIn(2) {
			required = append(required, member)
		}
	}
	if g.mistakes && g.oneIn(60) {
		required = append(required, `"surprise":1`)
	}
	return "{" + strings.Join(required, ",") + "}"
}

func (g generator) list(least int, item func(i int) string) string {
	items := make([]string, rapid.IntRange(least, 3).Draw(g.t, "length"))
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func (g generator) member(key, options string) string { return `"` + key + `":` + g.pick(options) }

var (
	longest    = strings.Repeat("a", 63)
	durations  = `"0s" | "30s" | "1h30m" | "43200m" | "720h" | "Never" | "2562047h" ! "1d" | "1.5h" | "never" | "" | 30 | "2562048h" | "1ms" | null`
	quantities = `4 | "4" | "500m" | "1Gi" | "1024Mi" | "1e3" | "+1" | ".5" | 2.0 ! 0.5 | "1GB" | "1e1.5" | "" | "Gi" | true | null | 1e30 | "1e-999999999"`
	labelKeys  = `"team" | "example.com/team" | "A_b.c" | "node.kubernetes.io/x" | "` + longest + `" ! "karpenter.sh/x" | "notkarpenter.sh/x" | ` +
		`"kubernetes.io/hostname" | "karpenter.k8s.aws/x" | "a b" | "a/b/c" | "" | "a` + longest + `"`
	labelValues = `"a" | "" | "A-b_c.d" | "` + longest + `" ! "a b" | "-a" | "a/b" | 1 | null | "a` + longest + `"`
)

func (g generator) requirement(int) string {
	return g.object([]string{g.pick(`"key":"kubernetes.io/arch","operator":"In","values":["amd64","arm64"] | ` +
		`"key":"karpenter.sh/capacity-type","operator":"In","values":["spot","other"] | ` +
		`"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["m5","c5"] | ` +
		`"key":"karpenter.k8s.aws/instance-cpu","operator":` + g.pick(`"Gt" | "Lt" ! "Gte" | "Lte" | "gt"`) + `,"values":` +
		g.pick(`["0"] | ["8"] | ["007"] ! [] | ["-1"] | ["+1"] | ["1","2"] | [1] | ["1.5"] | ["9223372036854775808"] | null`) + ` | ` +
		`"key":` + g.pick(labelKeys) + `,"operator":` + g.pick(`"In" | "NotIn" ! "Exists" | ""`) + `,"values":[` + g.pick(labelValues) + `] | ` +
		`"key":"a","operator":` + g.pick(`"Exists" | "DoesNotExist" ! "In" | "NotIn" | "Gt"`) +
		` ! "key":"karpenter.sh/nodepool","operator":"Exists" | "key":"karpenter.k8s.aws/instance-tenancy","operator":"Exists" | ` +
		`"key":"a","operator":"In","values":["a"],"minValues":` + g.pick(`0 | 1 | 2 | 51`) + ` | "key":"a"`)})
}

func (g generator) taints(prefix string) string {
	return g.list(0, func(i int) string {
		return g.object(
			[]string{g.member("key", `"`+prefix+string(rune('a'+i))+`" ! "a" | "" | "a b"`), g.member("effect", `"NoSchedule" | "NoExecute" | "PreferNoSchedule" ! "" | "Never"`)},
			g.member("value", `"v" | "a/b" | "`+longest+`" ! "" | "a b" | true`),
		)
	})
}

func (g generator) budget(int) string {
	schedule := g.member("schedule", `"@daily" | "0 8 * * 1-5" | "*/5 * ? jan MON" | "0 0 30 2 *" ! "0 0 * * 7" | "@every 1h" | " @daily" | "@DAILY" | "0\n8 * * *" | "* * * *"`)
	duration := g.member("duration", `"10h" | "90m" | "1h30m0s" | "0m" ! "30s" | "1m1h" | "9999999h" | null`)
	return g.object(nil,
		g.member("nodes", `"0" | 1 | "100%" | "07%" | "2147483647" ! "101%" | -1 | 1.5 | "" | "2147483648"`),
		schedule+","+duration,
		g.member("reasons", `[] | ["Drifted"] | ["Empty","Underutilized"] | ["Empty","Empty"] ! ["Expired"] | "Empty" | [null]`))
}

func (g generator) nodePool() string {
	metadata := g.object(nil, `"labels":{`+g.pick(labelKeys)+":"+g.pick(labelValues)+"}", `"annotations":{`+g.pick(labelKeys)+`:"<any> text"}`)
	node := g.object(nil,
		`"requirements":`+g.list(1, g.requirement), `"taints":`+g.taints("t"), `"startupTaints":`+g.taints("s"),
		g.member("expireAfter", durations), g.member("terminationGracePeriod", `"0s" | "48h" ! "Never" | "2d"`))
	return g.object(nil,
		`"template":`+g.object(nil, `"metadata":`+metadata, `"spec":`+node),
		`"disruption":`+g.object(nil, `"budgets":`+g.list(0, g.budget), g.member("consolidateAfter", durations),
			g.member("consolidationPolicy", `"WhenEmpty" | "WhenEmptyOrUnderutilized" | null ! "WhenUnderutilized" | "Balanced"`)),
		`"limits":`+g.pick(`null | `+g.object(nil, g.member("cpu", quantities), g.member("memory", quantities), g.member("nvidia.com/gpu", quantities))),
		g.member("weight", `1 | 100 | 5.0 ! 0 | 101 | "5" | 4294967297`))
}

func (g generator) nodeClass() string {
	ebs := g.object([]string{g.member("volumeSize", `"20Gi" | "1024Gi" | "1Ti" | "59000Gi" | "64T" ! "2Gi" | "59001Gi" | "Ti" | "20" | 20 | "0Gi" | null`)},
		g.pick(`"volumeType":"gp3" | "volumeType":"gp3","throughput":125 | "volumeType":"io2","iops":3000 ! "volumeType":"io1" | "volumeType":"gp4" | "iops":"1" | `+
			`"throughput":1.5 | "throughput":1e19 | "volumeType":"gp2","throughput":125 | "volumeType":"io1","iops":5000`),
		g.member("encrypted", `true | false ! "true"`))
	kubelet := g.object(nil, g.member("maxPods", `0 | 110 ! -1 | 2147483648`), g.member("clusterDNS", `["10.0.0.2","10.0.0.1"] | [] ! "x"`),
		g.member("kubeReserved", `{"cpu":"100m"} | {} ! {"gpu":"1"} | {"cpu":"-1"} | {"cpu":1}`),
		g.pick(`"evictionSoft":{"memory.available":"5%"},"evictionSoftGracePeriod":{"memory.available":"1m"} ! `+
			`"evictionSoft":{"memory.available":"5%"} | "evictionSoftGracePeriod":{"memory.available":"soon"}`),
		`"evictionHard":{`+g.member(g.pick("memory.available | nodefs.available | pid.available"), `"5%" | "100%" | "200Mi" ! "" | "%" | "Gi" | "1e-999999999" | "+" | "." | "5.5.5%"`)+"}",
		g.member("systemReserved", `{"memory":"1Gi","pid":"100"} ! {"memory":""} | {"cpu":"m"}`), g.member("podsPerCore", `0 | 2147483647`),
		g.member("imageGCHighThresholdPercent", `85 | 100 ! 10 | 101`), g.member("imageGCLowThresholdPercent", `0 | 80 ! 85`))
	return g.object(nil,
		g.pick(`"amiSelectorTerms":[{"alias":"al2023@v20250915"}] | "amiSelectorTerms":[{"alias":"al2@latest"}] | "amiSelectorTerms":[{"alias":"windows2022@latest"}] | "amiSelectorTerms":[{"alias":"bottlerocket@latest"}] | "amiFamily":"AL2023" | `+
			`"amiFamily":"Custom","amiSelectorTerms":[{"id":"ami-1"},{"name":"n","owner":"self"}] ! "amiFamily":"AL2" | "amiSelectorTerms":[] | `+
			`"amiSelectorTerms":[{"id":"ami-1"}] | "amiSelectorTerms":[{"alias":"al2023@@latest"}] | "amiSelectorTerms":[{"alias":"windows2022@v1"}] | "amiSelectorTerms":[{}]`),
		`"blockDeviceMappings":`+g.list(0, func(i int) string {
			device := `"deviceName":"/dev/xvd` + string(rune('a'+i)) + `"`
			return g.object([]string{g.pick(device + `,"ebs":` + ebs + " ! " + device + ` | "ebs":` + ebs + " | " + device + `,"ebs":null`)}, g.member("rootVolume", `false ! true`))
		}),
		`"kubelet":`+kubelet,
		g.member("metadataOptions", `{} | null | {"httpTokens":"required","httpPutResponseHopLimit":64} ! {"httpPutResponseHopLimit":65} | {"httpTokens":"on"}`),
		g.member("tags", `{} | {"cost center":"4 2"} ! {"":"x"} | {"kubernetes.io/cluster/x":"owned"} | {"karpenter.sh/nodepool":"x"} | {"a":1}`),
		g.member("userData", `"" | "#!/bin/sh\n# <é>" ! 1 | "#!/bin/sh\necho" | "[settings.kubernetes]\nmax-pods = \"x\"" | "settings = 1" | "[settings]\nkubernetes = 1" | `+
			`"MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=X\n--X" | "Content-Type: text/plain\n\nx" | "Content-Type: multipart/mixed\n\nx"`), g.member("detailedMonitoring", `true | false`),
		g.member("ipPrefixCount", `0 | 2 ! -1`), g.member("instanceStorePolicy", `"RAID0" ! "raid0"`))
}

func (g generator) overlay(i int) string {
	return g.object([]string{
		g.member("name", `"overlay-`+string(rune('a'+i))+`" ! "`+longest+`" | "a-" | "a.b" | "a`+longest+`"`),
		`"requirements":` + g.list(1, g.requirement),
		g.pick(g.member("price", `"0" | "0.25" ! ".5" | "-1" | 1 | "1."`) + " | " +
			g.member("priceAdjustment", `"+5" | "-.5" | "-100%" | "+250%" | "-99.9%" ! "-100.0%" | "-.5%" | "5" | "-101%"`) + " | " +
			`"capacity":{` + g.member(g.pick(`nvidia.com/gpu | hugepages-2Mi ! cpu | vpc.amazonaws.com/efa`), quantities) + `} ! "price":"1","priceAdjustment":"+1"`),
	}, g.member("weight", `1 | 10000 ! 0 | 10001`))
}

func (g generator) flatLabels() string {
	return strings.ReplaceAll(g.pick(labelKeys)+"="+g.pick(labelValues), `"`, "")
}

func (g generator) extraPool(i int) string {
	class := g.nodeClass()
	return g.object([]string{g.member("name", `"pool-`+string(rune('a'+i))+`" ! "`+longest+`" | "build" | "a-"`)},
		g.member("instance_families", `"g5, g6" | ["m7i-flex"] | "`+longest+`" ! "a-" | "m5.large"`), g.member("instance_sizes", `"metal-24xl,2xlarge" | "" ! "-"`),
		g.member("capacity_types", `"spot" | "spot,on-demand" ! "SPOT"`), g.member("arch", `"arm64" | "amd64,arm64"`),
		g.member("cpu_limit", `1 | "64" | 2147483647 ! 0`), g.member("memory_limit_gb", `1024 | 2147483647 ! 1.5`),
		g.member("consolidation_policy", `"WhenEmpty" ! "whenempty"`), g.member("consolidate_after", durations),
		g.member("node_expiry", `"Never" | "1s" | "43200m" ! "0s"`), g.member("disruption_budget_nodes", `0 | "007%" | "2147483647" ! "101%"`),
		g.member("disk", `0 | 20 | 16384 ! 19`), g.member("volume_type", `"gp2" | "gp3" ! "io1"`), g.member("weight", `0 | 1 | 100 ! 101`),
		g.member("volume_iops", `0 ! 3000 | 80000 | 1`), g.member("volume_throughput", `0 ! 125 | 1000`),
		`"nodePool":`+g.nodePool(), g.pick(`"ami_id":"ami-0123abcd" | "ec2NodeClass":`+class+` ! "ami_id":"ami-1" | "ami_id":"ami-0123abcd","ec2NodeClass":`+class),
		`"labels":"`+g.flatLabels()+`"`, g.member("dedicated", `true | false`),
		g.member("taints", `"a=b:NoSchedule,a:NoExecute" | "example.com/a=`+longest+`:PreferNoSchedule" ! "dedicated-node:NoSchedule" | "a=b/c:NoSchedule"`))
}

// draw makes values as a user might type them.
func draw(t *rapid.T, mistakes bool) typed {
	g := generator{t, mistakes}
	values := typed{}
	for _, option := range [][2]string{
		{params.NodeType.Name, "t3.small | m7g.large"}, {params.NodeDisk.Name, "20 | 50 | 16384"},
		{params.BuildEnabled.Name, "true"}, {params.BuildType.Name, "c5.large | c7g.large"},
		{params.PoolArch.Name, "amd64 | arm64,amd64"}, {params.PoolCapacityTypes.Name, "Spot | on_demand,spot"},
		{params.PoolFamilies.Name, "c5,m5 | m7i-flex ! a-"}, {params.PoolSizes.Name, "large | metal-24xl,xlarge"},
		{params.PoolCPULimit.Name, "1 | 100 | 2147483647"}, {params.PoolMemoryLimit.Name, "1024 | 2147483647"},
		{params.PoolConsolidation.Name, "false"}, {params.PoolConsolidateAfter.Name, "0s | never | 1H30M ! 1.5h"},
		{params.PoolExpiry.Name, "Never | 43200m | 1s ! 2562048h"}, {params.PoolBudget.Name, "0 | 100% | +5 ! 101%"},
		{params.PoolDisk.Name, "0 | 20 | 16384"}, {params.PoolVolumeType.Name, "gp2 ! io1 | io2"},
		{params.PoolLabels.Name, g.flatLabels()}, {params.PoolTaints.Name, "a:noschedule | a=b:NoExecute,c=:NoSchedule ! sa:NoSchedule"},
		{params.BuildPoolFamilies.Name, "m5,c5 | c6i"}, {params.BuildPoolSizes.Name, "large"}, {params.BuildPoolCapacityTypes.Name, "spot"},
		{params.BuildPoolCPULimit.Name, "64"}, {params.BuildPoolMemoryLimit.Name, "1"}, {params.BuildPoolConsolidateAfter.Name, "1m | Never"},
		{params.BuildPoolLabels.Name, g.flatLabels()}, {params.BuildPoolBudget.Name, "0 | 10% | 100%"},
		{params.BuildPoolIMDSTokens.Name, "optional | required"}, {params.BuildPoolIMDSHopLimit.Name, "0 | 1 | 3"},
		{params.Tags.Name, "team=a | cost center=1,b="}, {params.IMDSTokens.Name, "required"}, {params.IMDSHopLimit.Name, "1 | 64"},
		{params.EBSEncryption.Name, "true"}, {params.NodeVolumeIOPS.Name, "3000 | 16000"}, {params.NodeVolumeThroughput.Name, "125 | 1000"},
		{params.PoolIOPS.Name, "0 ! 4000 | 80000"}, {params.PoolThroughput.Name, "0 ! 600 | 1000"},
		{params.PoolAlias.Name, "al2023@latest | al2023@v20260828"}, {params.PoolOS.Name, "al2023 ! bottlerocket"},
	} {
		if g.oneIn(2) {
			values[option[0]] = g.pick(option[1])
		}
	}
	values[params.KarpenterConfig.Name] = g.object(nil, `"nodePool":`+g.nodePool(), `"ec2NodeClass":`+g.nodeClass())
	if !strings.Contains(values[params.KarpenterConfig.Name], `"budgets"`) && g.oneIn(2) {
		values[params.BlockSchedule.Name], values[params.BlockDuration.Name] = g.pick("@daily | 0 9 * * MON-FRI ! 0 9 * * 7"), g.pick("90m | 8h ! 24h")
	}
	values[params.ExtraPools.Name] = g.list(0, g.extraPool)
	values[params.Overlays.Name] = g.list(0, g.overlay)
	return values
}

// drawAccepted draws values with mistakes, and keeps the parameters that validation lets through.
func drawAccepted(t *rapid.T) rack.Values {
	values := draw(t, true)
	for {
		after, problems := try(values)
		if problems == nil {
			return after
		}
		count := len(values)
		for _, problem := range problems {
			delete(values, problem.Param)
		}
		if len(values) == count {
			t.Fatalf("problems name no parameter that was set: %v", problems)
		}
	}
}
