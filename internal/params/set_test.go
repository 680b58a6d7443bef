package params

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

type typed = map[string]string

func current(values rack.Values) rack.Settings {
	return rack.Settings{Version: PerZoneCountSince, Values: values}
}

func messages(problems []rack.Problem) (texts []string) {
	for _, problem := range problems {
		texts = append(texts, problem.Message)
	}
	return texts
}

func requireStored(t *testing.T, name, text, want string) {
	t.Helper()
	values, problems := Set(current(nil), typed{name: text})
	require.Empty(t, problems, text)
	require.Equal(t, rack.Values{name: want}, values)
}

func requireRefused(t *testing.T, name, text, want string) {
	t.Helper()
	_, problems := Set(current(nil), typed{name: text})
	require.Len(t, problems, 1, "%.80q", text)
	require.Equal(t, name, problems[0].Param)
	require.Contains(t, problems[0].Message, want)
}

func TestPerZoneCountMessages(t *testing.T) {
	t.Parallel()
	const (
		name     = "karpenter_system_node_min_count_per_az"
		inRange  = "karpenter_system_node_min_count_per_az must be an integer from 1 to 100"
		explicit = "param 'karpenter_system_node_min_count_per_az' requires an explicit value (omit to keep current)"
	)
	for text, want := range map[string]string{
		"0": inRange, "101": inRange, "1.5": inRange, "abc": inRange, "-1": inRange, "99999999999999999999": inRange,
		"2\x00": inRange, "": explicit, "  \t": explicit,
	} {
		values, problems := Set(current(rack.Values{name: "3"}), typed{name: text})
		require.Equal(t, []rack.Problem{{Param: name, Message: want}}, problems)
		require.Equal(t, "3", values[name])
	}
}

func TestCanonicalForms(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{NodeDisk.Name, "\uFEFF 050\u00a0\r\n", "50"},
		{BuildEnabled.Name, "tRUE", "true"},
		{NodeCapacityType.Name, "On-Demand", "on_demand"},
		{NodeType.Name, "T3.Large, t3a.large,", "t3.large,t3a.large"},
		{PoolCapacityTypes.Name, ",SPOT,,on_demand,spot", "spot,on-demand"},
		{UpdateTimeout.Name, "1.5H", "1.5h"},
		{PoolExpiry.Name, "1H30M", "1h30m"},
		{PoolConsolidateAfter.Name, "0s", "0s"},
		{PoolBudget.Name, "007%", "7%"},
		{PoolLabels.Name, "Team = Data , empty=", "Team=Data,empty="},
		{PoolTaints.Name, "a = B : noschedule,a=:NOEXECUTE", "a=B:NoSchedule,a:NoExecute"},
	} {
		requireStored(t, c[0], c[1], c[2])
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{BuildEnabled.Name, "yes", "must be true or false"},
		{PoolArch.Name, "x86_64", `did you mean "amd64"`},
		{PoolArch.Name, "aarch64", `did you mean "arm64"`},
		{PoolCapacityTypes.Name, "ondemand", `did you mean "on-demand"`},
		{PoolCapacityTypes.Name, " , ", "requires an explicit value"},
		{PoolFamilies.Name, "c5 m5", "comma-separated"},
		{PoolFamilies.Name, strings.Repeat("a,", 501), "501 items, over the limit of 500"},
		{PoolExpiry.Name, "30d", `did you mean "720h"`},
		{PoolExpiry.Name, "2 weeks", `did you mean "336h"`},
		{PoolExpiry.Name, "1.5h", `did you mean "1h30m"`},
		{PoolExpiry.Name, "720", "add a unit"},
		{PoolExpiry.Name, "9999999h", "292 years"},
		{UpdateTimeout.Name, "5M", "months"},
		{UpdateTimeout.Name, "0", "positive duration"},
		{UpdateTimeout.Name, "-1h", "positive duration"},
		{PoolBudget.Name, "2147483648", "count of nodes"},
		{PoolDisk.Name, "19", "0 or an integer from 20 to 16384"},
		{PoolLabels.Name, "a/b/c=d", `has key "a/b/c"`},
		{PoolLabels.Name, strings.Repeat("a", 64<<10+1), "at most 64 KiB"},
		{BuildPoolLabels.Name, "convox.io/nodepool=x", "rackd sets itself"},
		{PoolTaints.Name, "a=b:NoSchedul", `did you mean "NoSchedule"`},
	} {
		requireRefused(t, c[0], c[1], c[2])
	}
}

func TestNames(t *testing.T) {
	t.Parallel()
	values, problems := Set(current(nil), typed{"  Node_Disk  ": "50", "node_disk": "050"})
	require.Empty(t, problems)
	require.Equal(t, rack.Values{"node_disk": "50"}, values)

	_, problems = Set(current(nil), typed{"NODE_DISK": "50", "node_disk": "60"})
	require.Equal(t, []string{`node_disk is given twice with different values, as "NODE_DISK" and "node_disk"`}, messages(problems))

	for name, meant := range map[string]string{
		"node-disk": "node_disk", "karpenter_system_node_min_count": SystemNodesPerZone.Name, "node_overlays_config": Overlays.Name,
	} {
		require.Equal(t, fmt.Sprintf("unknown parameter '%s' (did you mean '%s'?)", name, meant), Unknown(name).Message)
	}
	hostile := Unknown("a\x00\xff" + strings.Repeat("b", 1<<20))
	require.Less(t, len(hostile.Message), 200)
	require.NotContains(t, hostile.Param+hostile.Message, "\x00")

	flood := typed{}
	for i := range maxTyped + 1 {
		flood[fmt.Sprint(i)] = "1"
	}
	_, problems = Set(current(nil), flood)
	require.Len(t, problems, 1)
}

func TestEveryProblemIsListedInOrder(t *testing.T) {
	t.Parallel()
	before := rack.Values{"karpenter_arch": "arm64"}
	values, problems := Set(current(before), typed{
		"node_disk": "1", "karpenter_enabled": "true", "karpenter_capacity_types": "a,b", "build_node_min_count": "2", "karpenter_arch": "",
	})
	var named []string
	for _, problem := range problems {
		named = append(named, problem.Param)
	}
	require.Equal(t, []string{"karpenter_capacity_types", "karpenter_capacity_types", "node_disk", "karpenter_enabled"}, named)
	require.Equal(t, rack.Values{"karpenter_enabled": "true", "build_node_min_count": "2"}, values)
	require.Equal(t, rack.Values{"karpenter_arch": "arm64"}, before)
}

func TestRules(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before rack.Values
		set    typed
		want   string // empty: accepted
	}{
		"auth mode in the same change": {nil, typed{"karpenter_enabled": "true", "karpenter_auth_mode": "true"}, ""},
		"no auth mode":                 {nil, typed{"karpenter_enabled": "true"}, "needs karpenter_auth_mode=true"},
		"off and spot together": {
			rack.Values{"karpenter_enabled": "true", "karpenter_auth_mode": "true"},
			typed{"karpenter_enabled": "false", "node_capacity_type": "spot"}, "",
		},
		"fixed":                       {nil, typed{"high_availability": "false"}, "is fixed"},
		"auth mode restated as off":   {nil, typed{"karpenter_auth_mode": "false"}, ""},
		"a bad value breaks no rules": {nil, typed{"min_on_demand_count": "200", "max_on_demand_count": "lots"}, "must be an integer"},
		"ranges again when turned on": {
			rack.Values{"karpenter_auth_mode": "true", SystemNodesPerZone.Name: "300"},
			typed{"karpenter_enabled": "true"}, "must be an integer from 1 to 100",
		},
	} {
		_, problems := Set(current(c.before), c.set)
		if c.want == "" {
			require.Empty(t, problems, name)
			continue
		}
		require.Len(t, problems, 1, name)
		require.Contains(t, problems[0].Message, c.want, name)
	}
}

func TestRestatingAFixedValueIsNoChange(t *testing.T) {
	t.Parallel()
	for _, before := range []rack.Values{{}, {"high_availability": "true"}, {"high_availability": "false"}} {
		after, problems := Set(current(before), typed{"high_availability": HighAvailability.Text(before)})
		require.Empty(t, problems)
		require.Equal(t, before, after)
	}
}

func TestInitialHasNoTransitions(t *testing.T) {
	t.Parallel()
	found := current(rack.Values{"node_capacity_type": "spot"})
	values, problems := Initial(found, typed{
		"high_availability": "false", "node_capacity_type": "on_demand", "karpenter_enabled": "true", "karpenter_auth_mode": "true",
	})
	require.Empty(t, problems)
	require.False(t, HighAvailability.Of(values))

	_, problems = Initial(found, typed{"karpenter_enabled": "true"})
	require.Len(t, problems, 2)
}

func TestVersions(t *testing.T) {
	t.Parallel()
	old := rack.Settings{Version: rack.Version{Major: 3, Minor: 25, Patch: 6}}
	_, problems := Set(old, typed{SystemNodesPerZone.Name: "2"})
	require.Equal(t, []string{
		"karpenter_system_node_min_count_per_az requires rack version 3.25.7 or later, and this rack is at 3.25.6",
	}, messages(problems))

	now := current(rack.Values{SystemNodesPerZone.Name: "2", "node_disk": "50"})
	require.Equal(t, now.Values, ForVersion(now.Values, now.Version))
	old.Values = now.Values
	require.Len(t, Check(now, old), 1)
	old.Values = ForVersion(now.Values, old.Version)
	require.Equal(t, rack.Values{"node_disk": "50"}, old.Values)
	require.Empty(t, Check(now, old))
}

func TestDefaults(t *testing.T) {
	t.Parallel()
	for name, text := range Effective(nil) {
		canonical, problems := catalogue[name].Parse(text)
		require.Empty(t, problems)
		require.Equal(t, text, canonical)
	}
	require.Equal(t, 2*time.Hour, UpdateTimeout.Of(nil))
	require.Equal(t, []string{"build", "karpenter", "nodes", "scaling"}, Groups())

	effective := Effective(rack.Values{"node_type": "m7g.large,m6g.large", "karpenter_instance_sizes": "large"})
	require.Equal(t, "m7g.large", effective["build_node_type"])
	require.Equal(t, "arm64", effective["karpenter_arch"])
	require.Equal(t, "large", effective["karpenter_build_instance_sizes"])
	require.NotContains(t, effective, "karpenter_config")
}

func TestArch(t *testing.T) {
	t.Parallel()
	for arch, types := range map[string]string{
		"arm64": "a1.large t4g.small c7gn.large g5g.xlarge im4gn.large is4gen.large x2gd.metal hpc7g.4xlarge mac2.metal p6e-gb200.36xlarge",
		"amd64": "t3.small t3a.large g4dn.xlarge g6f.large gr6.4xlarge m7i-flex.large inf2.xlarge mac1.metal u-6tb1.metal p6-b200.48xlarge",
	} {
		for name := range strings.FieldsSeq(types) {
			require.Equal(t, arch, Arch(name), name)
		}
	}
}
