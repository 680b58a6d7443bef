package karpenter

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/params/paramstest"
	"github.com/rackd/rackd/internal/rack"
)

func withConfig(text string) typed { return typed{params.KarpenterConfig.Name: text} }

func nodeSpec(members string) string { return `{"nodePool":{"template":{"spec":{` + members + `}}}}` }

func withSchedule(schedule string) string {
	return `{"nodePool":{"disruption":{"budgets":[{"nodes":"0","duration":"1h","schedule":` + encodeJSON(schedule) + `}]}}}`
}

func onlyProblem(t *testing.T, values typed) rack.Problem {
	t.Helper()
	_, problems := try(values)
	require.Len(t, problems, 1, values)
	return problems[0]
}

func TestConfigRefusals(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		// Pre-v1 forms get their v1 place.
		{`{"nodePool":{"ttlSecondsAfterEmpty":30}}`, "nodePool.ttlSecondsAfterEmpty", "nodePool.disruption.consolidateAfter"},
		{`{"ttlSecondsUntilExpired":30}`, "ttlSecondsUntilExpired", "nodePool.template.spec.expireAfter"},
		{`{"nodePool":{"consolidation":{"enabled":true}}}`, "nodePool.consolidation", "nodePool.disruption.consolidationPolicy"},
		{`{"nodePool":{"disruption":{"expireAfter":"1h"}}}`, "nodePool.disruption.expireAfter", "nodePool.template.spec.expireAfter"},
		{`{"nodePool":{"disruption":{"consolidationPolicy":"WhenUnderutilized"}}}`, "nodePool.disruption.consolidationPolicy", "use WhenEmptyOrUnderutilized"},
		{`{"nodePool":{"labels":{}}}`, "nodePool.labels", "nodePool.template.metadata.labels"},
		{`{"nodePool":{"requirements":[]}}`, "nodePool.requirements", "nodePool.template.spec.requirements"},
		{nodeSpec(`"kubelet":{}`), "nodePool.template.spec.kubelet", "ec2NodeClass.kubelet"},
		{`{"ec2NodeClass":{"kubelet":{"containerRuntime":"dockerd"}}}`, "ec2NodeClass.kubelet.containerRuntime", "containerd"},
		{`{"ec2NodeClass":{"amiFamily":"Ubuntu","amiSelectorTerms":[{"id":"ami-1"}]}}`, "ec2NodeClass.amiFamily", "before Karpenter v1"},
		{
			`{"nodePool":{"template":{"metadata":{"annotations":{"karpenter.sh/do-not-consolidate":"true"}}}}}`,
			`nodePool.template.metadata.annotations["karpenter.sh/do-not-consolidate"]`, "karpenter.sh/do-not-disrupt",
		},
		// No field is dropped silently.
		{`{"nodepool":{}}`, "nodepool", `did you mean "nodePool"`},
		{`{"nodePool":[]}`, "nodePool", "must be an object"},
		{`{"nodePool":{"spec":{}}}`, "nodePool.spec", "not a whole manifest"},
		{`{"nodePool":{"template":"x"}}`, "nodePool.template", "must be an object"},
		{`{"nodePool":{"wieght":null}}`, "nodePool.wieght", `did you mean "weight"`},
		{`{"nodePool":{"replicas":2}}`, "nodePool.replicas", "static"},
		{nodeSpec(`"nodeClassRef":{"name":"x"}`), "nodePool.template.spec.nodeClassRef", "protected"},
		{`{"nodePool":{"template":{"metadata":{"labels":{"convox.io/nodepool":"x"}}}}}`, `nodePool.template.metadata.labels["convox.io/nodepool"]`, "protected"},
		{`{"ec2NodeClass":{"instanceProfile":"x"}}`, "ec2NodeClass.instanceProfile", "protected"},
		{`{"ec2NodeClass":{"subnetSelectorTerms":null}}`, "ec2NodeClass.subnetSelectorTerms", "protected"},
		{`{"ec2NodeClass":{"tags":{"Rack":null}}}`, "ec2NodeClass.tags.Rack", "protected"},
		{nodeSpec(`"requirements":null`), "nodePool.template.spec.requirements", "is required"},
		// What would crash or stall Karpenter's code, or ours.
		{`{"ec2NodeClass":{"amiSelectorTerms":[{"alias":"al2023@@latest"}]}}`, "ec2NodeClass.amiSelectorTerms[0].alias", "exactly one @"},
		{nodeSpec(`"requirements":[{"key":"a","operator":"Gt"}]`), "nodePool.template.spec.requirements[0].values", "exactly one whole number"},
		{`{"nodePool":{"limits":{"cpu":"1e-999999999"}}}`, "nodePool.limits.cpu", "quantity"},
		{`{"nodePool":{"weight":1e999}}`, "", "cannot be read"},
		{`{"nodePool":{"disruption":{"budgets":[{"nodes":4294967296}]}}}`, "nodePool.disruption.budgets[0].nodes", "too large"},
		{`{"ec2NodeClass":{"tags":{` + repeat(49, `"t%d":""`) + `}}}`, "ec2NodeClass.tags", "51 entries in all, over the limit of 50"},
		// Schema and CEL problems point at the entry.
		{nodeSpec(`"requirements":[{"key":"a","operator":"Gt","values":[4]}]`), "nodePool.template.spec.requirements[0].values[0]", "put 4 in quotes"},
		{nodeSpec(`"taints":[{"key":"a"}]`), "nodePool.template.spec.taints[0].effect", "is required"},
		{
			nodeSpec(`"requirements":[{"key":"karpenter.k8s.aws/instance-famly","operator":"Exists"}]`),
			"nodePool.template.spec.requirements[0].key", `did you mean "karpenter.k8s.aws/instance-family"`,
		},
		{`{"nodePool":{"disruption":{"budgets":[` + repeat(51, `{"nodes":%d}`) + `]}}}`, "nodePool.disruption.budgets", "at most 50"},
		{`{"ec2NodeClass":{"amiFamily":"Custom","amiSelectorTerms":[]}}`, "ec2NodeClass.amiSelectorTerms", "must not be empty"},
		{`{"ec2NodeClass":{"tags":{"a":"b","karpenter.sh/nodeclaim":"x"}}}`, `ec2NodeClass.tags["karpenter.sh/nodeclaim"]`, "restricted tag"},
		{`{"ec2NodeClass":{"kubelet":{"maxPods":2147483648}}}`, "ec2NodeClass.kubelet.maxPods", "32 bits"},
		{`{"ec2NodeClass":{"kubelet":{"evictionSoft":{"memory.available":"5%"}}}}`, "ec2NodeClass.kubelet", "matching evictionSoftGracePeriod"},
	} {
		t.Run(c[1], func(t *testing.T) {
			t.Parallel()
			problem := onlyProblem(t, withConfig(c[0]))
			require.Equal(t, params.KarpenterConfig.Name, problem.Param)
			require.Equal(t, c[1], problem.Path)
			require.Contains(t, problem.Message, c[2])
		})
	}
}

func TestSchedulesGetASuggestion(t *testing.T) {
	t.Parallel()
	for schedule, meant := range map[string]string{
		"0 6 * * sat-sun":    "0 6 * * sat,sun",
		"0 6 * * FRI-MON":    "0 6 * * fri-sat,sun-mon",
		"0 22-2 * nov-feb *": "0 22-23,0-2 * nov-dec,jan-feb *",
		"0 6 * * 7":          "0 6 * * 0",
		"0 6 * * 6-7":        "0 6 * * 6,0",
		"0 6 * * 7-2":        "0 6 * * 0-2",
		"0 6 * * 0-7":        "0 6 * * 0-6",
	} {
		problem := onlyProblem(t, withConfig(withSchedule(schedule)))
		require.Equal(t, "nodePool.disruption.budgets[0].schedule", problem.Path)
		require.Contains(t, problem.Message, fmt.Sprintf("(did you mean %q?)", meant))
		valid(t, withConfig(withSchedule(meant)))
	}
}

func TestOtherBadSchedulesGetOnlyTheCause(t *testing.T) {
	t.Parallel()
	for schedule, cause := range map[string]string{
		"TZ=America/New_York 0 9 * * 1-5": "shift the hours to UTC",
		"TZ=Asia/Tokyo 0 9 * * 7":         "shift the hours to UTC",
		"CRON_TZ=America/Chicago @daily":  "shift the hours to UTC",
		"":                                "expected exactly 5 fields, found 0",
		"0 30 9 * * 1-5":                  "expected exactly 5 fields, found 6",
		"0 25 * * *":                      "above maximum (23)",
		"0 25 * * 7":                      "Sunday is 0, not 7",
		"0 0 L * *":                       "failed to parse int from L",
		"@reboot":                         "unrecognized descriptor",
		"@every 1h":                       "not @every",
	} {
		message := onlyProblem(t, withConfig(withSchedule(schedule))).Message
		require.Contains(t, message, cause)
		require.NotContains(t, message, "did you mean")
	}
}

func TestEveryProblemIsListed(t *testing.T) {
	t.Parallel()
	_, problems := try(typed{
		params.PoolLabels.Name:      "kubernetes.io/hostname=a",
		params.PoolTaints.Name:      "a:NoSchedule",
		params.BuildPoolLabels.Name: "karpenter.sh/x=a",
		params.ExtraPools.Name:      `[{"name":"Bad","labels":"karpenter.k8s.aws/x=a"}]`,
		params.Overlays.Name:        `[{"name":"a","weight":"1","price":"1","priceAdjustment":"+1","requirements":[{"key":"a","operator":"Gte","values":["1"]}]},7]`,
		params.KarpenterConfig.Name: `{"nodePool":{"weight":"high","template":{"spec":{"startupTaints":[{"key":"a","effect":"NoSchedule"}]}},
			"disruption":{"budgets":[{"nodes":"x"},{"schedule":"@daily"}]}},"ec2NodeClass":{"role":"x","amiFamily":"AL2"}}`,
	})
	var places []string
	for _, problem := range problems {
		places = append(places, strings.TrimSpace(problem.Param+" "+problem.Path))
	}
	require.Equal(t, []string{
		"additional_karpenter_nodepools_config [0].name",
		"additional_karpenter_nodepools_config [0].labels",
		"karpenter_build_node_labels",
		"karpenter_config ec2NodeClass.role",
		"karpenter_config nodePool.disruption.budgets[0].nodes",
		"karpenter_config nodePool.disruption.budgets[1]",
		"karpenter_config nodePool.template.spec.startupTaints[0]",
		"karpenter_config nodePool.weight",
		"karpenter_config ec2NodeClass",
		"karpenter_node_labels",
		"karpenter_node_overlays_config [0].requirements[0].operator",
		"karpenter_node_overlays_config [0].weight",
		"karpenter_node_overlays_config [0]",
		"karpenter_node_overlays_config [1]",
	}, places)
}

func TestProblemsAreCapped(t *testing.T) {
	t.Parallel()
	_, problems := try(withConfig(`{"nodePool":{` + repeat(2000, `"x%d":1`) + `}}`))
	require.Len(t, problems, params.MaxProblems+1)
	require.Contains(t, problems[params.MaxProblems].Message, "further problems")
}

func TestProvisionedVolumesNeedIOPS(t *testing.T) {
	t.Parallel()
	disk := func(more string) string {
		return `{"ec2NodeClass":{"blockDeviceMappings":[{"deviceName":"/dev/xvda","ebs":{"volumeSize":"50Gi","volumeType":"io2"` + more + `}}]}}`
	}
	require.Equal(t, params.PoolVolumeType.Name, onlyProblem(t, typed{params.PoolVolumeType.Name: "io1"}).Param)
	require.Equal(t, "[0].volume_type", onlyProblem(t, typed{params.ExtraPools.Name: `[{"name":"a","volume_type":"io2"}]`}).Path)
	require.Equal(t, "ec2NodeClass.blockDeviceMappings[0].ebs.iops", onlyProblem(t, withConfig(disk(""))).Path)

	v := valid(t, typed{
		params.PoolVolumeType.Name: "io2", params.BuildEnabled.Name: "true", params.KarpenterConfig.Name: disk(`,"iops":4000`),
		params.ExtraPools.Name: `[{"name":"a","volume_type":"io1","disk":80}]`,
	})
	for _, name := range PoolNames(v) {
		require.Equal(t, int64(4000), rootVolume(render(t, v)["EC2NodeClass/"+name].Spec)["iops"])
	}
	requireAdoptsItself(t, v)

	cleared, _ := params.Set(rack.Settings{Values: v}, withConfig(""))
	require.Len(t, Validate(current(v), current(cleared)), 2)
}

func TestWhatNeedsInstanceTypesIsLeftToThePlan(t *testing.T) {
	t.Parallel()
	valid(t, withConfig(nodeSpec(`"requirements":[{"key":"kubernetes.io/arch","operator":"In","values":["arm"]},
		{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["m7g"]}]`)))
	valid(t, withConfig(`{"nodePool":{"limits":{"memory":"64"}}}`))
}

func TestOtherChangesCostNothing(t *testing.T) { // not parallel: it counts allocations
	before := valid(t, largest())
	after, _ := params.Set(rack.Settings{Values: before}, typed{params.NodeDisk.Name: "50", params.NodeType.Name: "m7g.large"})
	require.Zero(t, testing.AllocsPerRun(3, func() { Validate(current(before), current(after)) }))
}

func TestCheckIsTheServersVerdict(t *testing.T) {
	t.Parallel()
	stored, _ := try(withConfig(withSchedule("0 6 * * sat-sun")))
	pool := render(t, stored)["NodePool/workload"]
	require.Empty(t, Check(pool))

	pool.Name, pool.Spec["weight"], pool.Spec["extra"] = "Bad_Name", 0.0, true
	require.Len(t, Check(pool), 3)
	require.NotEmpty(t, Check(rack.Object{Kind: rack.KindNodeOverlay, Name: "a"}))
	require.NotEmpty(t, Check(rack.Object{Kind: "Provisioner", Name: "a"}))
}

// FuzzValidate gives the text to each JSON parameter. What is accepted must pass the API server's
// checks, and survive the code that the controller runs on it.
func FuzzValidate(f *testing.F) {
	names := []string{params.KarpenterConfig.Name, params.Overlays.Name, params.ExtraPools.Name}
	for _, c := range paramstest.Cases(f) {
		for _, name := range names {
			if text := c.Set[name]; text != "" {
				f.Add(text)
			}
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range names {
			v, problems := try(typed{name: text})
			objects, _ := Render(cluster, current(v))
			for _, object := range objects {
				require.Empty(t, Diff(object, Defaulted(object)))
				Drifts(object, k8s.Node{})
				Pace(object)
				if problems == nil {
					require.Empty(t, Check(object))
					if object.Kind != rack.KindNodeOverlay {
						require.NotEmpty(t, driftHash(t, object))
					}
				}
			}
		}
	})
}

// FuzzSchedule checks that rackd refuses the schedules that Karpenter does.
func FuzzSchedule(f *testing.F) {
	for _, seed := range []string{"0 6 * * sat-sun", "TZ=UTC 0 0 22-2 ? jan 1-7 2030", "@daily", "*/5 1,2 3-4/2 * Friday"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, schedule string) {
		_, err := (&karpv1.Budget{Schedule: &schedule}).IsActive(clock.RealClock{})
		require.Equal(t, err == nil && !strings.HasPrefix(schedule, "@every"), scheduleProblem(schedule) == "", "Karpenter says: %v", err)
	})
}
