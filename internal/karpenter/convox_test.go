package karpenter

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/karpenter/convoxmade"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func version(minor, patch int) rack.Version {
	return rack.Version{Major: 3, Minor: minor, Patch: patch}
}

// convoxObjects are those of a Convox rack, as its API server holds them.
func convoxObjects(t *testing.T, v rack.Version, values ...typed) []rack.Object {
	objects, err := convoxmade.Objects(convoxmade.Rack{Cluster: cluster, Version: v, Params: merged(values...)})
	require.NoError(t, err)
	for i, object := range objects {
		require.Empty(t, Check(object), object.ID())
		objects[i] = Defaulted(object)
	}
	return objects
}

// differences lists, by object, the paths in which the settings depart from the live objects.
func differences(t *testing.T, s, stored rack.Settings, live []rack.Object) map[string][]string {
	rendered, err := RenderOver(cluster, s, stored, live)
	require.NoError(t, err)
	found, existing := map[string][]string{}, byID(t, live)
	for _, want := range rendered {
		for _, diff := range Diff(existing[want.ID()], want) {
			found[want.ID()] = append(found[want.ID()], diff.Path)
		}
	}
	return found
}

var (
	withBuilds = typed{"build_node_enabled": "true"}
	hardened   = typed{"tags": "cost center=42,team=web", "imds_http_tokens": "required", "imds_http_hop_limit": "2", "ebs_volume_encryption_enabled": "true"}
	// notOurs are parameters of Convox's that reach the pools, and that rackd does not have.
	notOurs = typed{"build_node_minimal_role_enabled": "true", "fast_image_pull_enable": "true"}
	tuned   = typed{
		"karpenter_ami_alias": "al2023@v20260828", "karpenter_build_disruption_budget_nodes": "2",
		"karpenter_disruption_block_schedule": "0 9 * * MON-FRI", "karpenter_disruption_block_duration": "8h30m",
		"karpenter_build_imds_tokens": "required", "karpenter_build_imds_hop_limit": "1",
		"karpenter_node_volume_iops": "6000", "karpenter_node_volume_throughput": "600",
		params.ExtraPools.Name: `[{"name":"batch"},{"ami_id":"ami-0123456789abcdef0","dedicated":true,"disk":200,"name":"gpu"}]`,
	}
)

func TestAConvoxRackAdoptsIntoItsOwnParameters(t *testing.T) {
	t.Parallel()
	old, latest := version(24, 9), version(25, 7)
	for name, c := range map[string]struct {
		version            rack.Version
		groups, pools, not typed // what the node groups show, what only the pools do, and what rackd does not have
	}{
		"3.24.9":             {old, withBuilds, nil, nil},
		"3.25.7":             {latest, withBuilds, nil, nil},
		"3.24.9, hardened":   {old, merged(withBuilds, hardened), typed{params.ExtraPools.Name: `[{"name":"batch"}]`, "karpenter_node_expiry": "168h"}, nil},
		"3.25.7, everything": {latest, merged(withBuilds, hardened, typed{"imds_http_tokens": "optional"}), tuned, notOurs},
		"no build pool": {latest, nil, typed{
			"karpenter_ami_alias": "al2023@v20260828", "karpenter_disruption_block_schedule": "@weekly", "karpenter_disruption_block_duration": "100h",
		}, notOurs},
		"bottlerocket": {latest, hardened, typed{
			"karpenter_node_os": "bottlerocket", "karpenter_node_disk": "80", "karpenter_node_volume_iops": "4000",
			"karpenter_ami_alias": "al2023@v20260828", params.ExtraPools.Name: `[{"name":"batch"}]`,
		}, notOurs},
		"inherited expiry": {latest, nil, typed{"karpenter_node_expiry": "Never", params.ExtraPools.Name: `[{"name":"a"},{"name":"b","node_expiry":"720h"}]`}, nil},
		"each disk caps what it inherits": {latest, merged(withBuilds, typed{"node_volume_iops": "16000", "node_volume_throughput": "1000"}), typed{
			params.ExtraPools.Name: `[{"disk":200,"name":"big"},{"name":"old","volume_type":"gp2"},{"name":"own","volume_iops":3000,"volume_throughput":250},{"name":"slow","volume_iops":3000}]`,
		}, nil},
	} {
		live := convoxObjects(t, c.version, c.groups, c.pools, c.not)
		values, findings := Adopt(cluster, rack.Settings{Version: c.version, Values: c.groups}, live)
		require.Empty(t, findings, name)
		require.Equal(t, rack.Values(merged(c.groups, c.pools)), values, name)
		s := rack.Settings{Version: c.version, Values: values}
		require.Empty(t, params.Check(s, s), name)
		require.Empty(t, differences(t, s, s, live), name)
	}
}

func merged(values ...typed) typed {
	all := typed{}
	for _, some := range values {
		maps.Copy(all, some)
	}
	return all
}

func TestAdoptUsesOnlyWhatTheVersionHas(t *testing.T) {
	t.Parallel()
	s := rack.Settings{Version: version(24, 9), Values: withBuilds}
	values, findings := Adopt(cluster, s, convoxObjects(t, version(25, 7), withBuilds, tuned))
	s.Values = values
	require.Empty(t, params.Check(s, s))
	var partly []string
	for _, finding := range findings {
		partly = append(partly, finding.Resource)
	}
	require.Equal(t, []string{"EC2NodeClass/build", "NodePool/build"}, partly) // the others have overrides
}

func TestABuildPoolThatRackdMadeEarlierAdoptsAtALaterVersion(t *testing.T) {
	t.Parallel()
	live := convoxObjects(t, version(24, 9), withBuilds)
	values, findings := Adopt(cluster, current(withBuilds), live)
	require.Empty(t, findings)
	require.Equal(t, "10%", values[params.BuildPoolBudget.Name])
}

func TestAWindowOfOnePoolIsNotTheRacks(t *testing.T) {
	t.Parallel()
	config := `{"nodePool":{"disruption":{"budgets":[{"nodes":"10%"},{"duration":"8h","nodes":"0","reasons":["Drifted","Underutilized"],"schedule":"@daily"}]}}}`
	for _, others := range []typed{withBuilds, {params.ExtraPools.Name: `[{"name":"batch"}]`}} {
		v := valid(t, merged(others, withConfig(config)))
		require.Equal(t, v, requireAdoptsItself(t, v))
	}
}

// storedEarlier is a rack of the last release, which had none of these parameters.
func storedEarlier(v rack.Values) rack.Settings {
	s := current(v)
	s.Unmanaged = []string{
		"tags", "imds_http_tokens", "imds_http_hop_limit", "ebs_volume_encryption_enabled", "node_volume_iops", "node_volume_throughput",
		"karpenter_ami_alias", "karpenter_node_os", "karpenter_disruption_block_schedule", "karpenter_disruption_block_duration",
		"karpenter_build_disruption_budget_nodes", "karpenter_node_volume_iops", "karpenter_node_volume_throughput",
		"karpenter_build_imds_tokens", "karpenter_build_imds_hop_limit", params.PoolEntryDefaults,
	}
	return s
}

// released.yaml is what the released renderer made of released.json. Do not generate it again.
func TestARackStoredEarlierRendersAsItDid(t *testing.T) {
	t.Parallel()
	var values rack.Values
	stored, err := os.ReadFile("testdata/released.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(stored, &values))
	want, err := os.ReadFile("testdata/released.yaml")
	require.NoError(t, err)

	for _, v := range []rack.Version{version(24, 9), version(25, 3), version(25, 7)} {
		s := storedEarlier(values)
		s.Version = v
		objects, err := Render(cluster, s)
		require.NoError(t, err)
		got, err := YAML(objects)
		require.NoError(t, err)
		require.Equal(t, string(want), string(got), v)
		require.Empty(t, differences(t, s, s, asConvoxMade(byID(t, objects))), v)
	}
}

func TestUnmanagedSettingsAreKeptUntilTheyAreNamed(t *testing.T) {
	t.Parallel()
	live := convoxObjects(t, version(25, 7), withBuilds, hardened, tuned, notOurs)
	stored := storedEarlier(merged(withBuilds, typed{params.ExtraPools.Name: `[{"name":"batch"},{"dedicated":true,"disk":200,"name":"gpu"}]`}))
	require.Empty(t, differences(t, stored, stored, live))

	everyClass := func(path string) map[string][]string {
		return map[string][]string{"EC2NodeClass/workload": {path}, "EC2NodeClass/build": {path}, "EC2NodeClass/batch": {path}, "EC2NodeClass/gpu": {path}}
	}
	require.Equal(t, everyClass("spec.blockDeviceMappings"), differences(t, stored.Managing(params.EBSEncryption.Name), stored, live))
	require.Equal(t, everyClass("spec.tags.team"), differences(t, stored.With(rack.Change{Param: "tags", New: new("cost center=42")}), stored, live))
	require.Equal(t, map[string][]string{"NodePool/build": {"spec.disruption.budgets"}},
		differences(t, stored.Managing(params.BuildPoolBudget.Name), stored, live))

	larger, err := RenderOver(cluster, stored.With(rack.Change{Param: params.NodeDisk.Name, New: new("50")}), stored, live)
	require.NoError(t, err)
	require.Equal(t, fields{"volumeSize": "50Gi", "volumeType": "gp3", "encrypted": true, "iops": int64(6000), "throughput": int64(600)},
		rootVolume(byID(t, larger)["EC2NodeClass/build"].Spec))
}

func TestWhatAnOverrideSetGoesWithIt(t *testing.T) {
	t.Parallel()
	stored := storedEarlier(withConfig(`{"ec2NodeClass":{"userData":"echo","tags":{"team":"web"},"metadataOptions":{"httpTokens":"required","httpPutResponseHopLimit":3}}}`))
	live, err := Render(cluster, stored)
	require.NoError(t, err)
	require.Equal(t, map[string][]string{"EC2NodeClass/workload": {"spec.metadataOptions.httpTokens", "spec.tags.team", "spec.userData"}},
		differences(t, storedEarlier(nil), stored, live))
}

func TestUserDataIsKeptOnlyForTheSameFamilyOfImages(t *testing.T) {
	t.Parallel()
	live := convoxObjects(t, version(25, 7), notOurs)
	for _, c := range []struct {
		change typed
		kept   bool
	}{
		{typed{params.PoolAlias.Name: "al2023@v20260828"}, true},
		{typed{params.PoolOS.Name: params.OSBottlerocket}, false},
		{withConfig(`{"ec2NodeClass":{"userData":null}}`), false},
	} {
		paths := differences(t, current(valid(t, c.change)), current(nil), live)["EC2NodeClass/workload"]
		require.Equal(t, c.kept, !slices.Contains(paths, "spec.userData"), c.change)
	}
}

func TestAnAdditionalPoolTakesOverrides(t *testing.T) {
	t.Parallel()
	v := valid(t, merged(hardened, typed{params.ExtraPools.Name: `[{"name":"batch"},{"name":"gpu","labels":{"team":"ml"},
		"nodePool":{"limits":{"nvidia.com/gpu":8},"disruption":{"budgets":[{"nodes":0,"schedule":"@daily","duration":"8h"}]}},
		"ec2NodeClass":{"amiSelectorTerms":[{"alias":"al2023@v20250915"}],"tags":{"team":"ml"}}}]`}))
	objects := render(t, v)
	pool, class := objects["NodePool/gpu"].Spec, objects["EC2NodeClass/gpu"].Spec
	require.Equal(t, fields{"nvidia.com/gpu": int64(8)}, pool["limits"])
	require.JSONEq(t, `{"budgets":[{"nodes":"0","schedule":"@daily","duration":"8h"}],"consolidateAfter":"30s","consolidationPolicy":"WhenEmptyOrUnderutilized"}`,
		encodeJSON(pool["disruption"]))
	require.Equal(t, fields{"team": "ml", params.LabelPool: "gpu"}, document.At(pool, "template", "metadata", "labels"))
	require.Equal(t, fields{"team": "ml", "cost center": "42", "Name": "my-rack/karpenter/gpu", "Rack": "my-rack"}, class["tags"])
	require.Equal(t, "al2023@v20250915", reading{class: class}.alias())
	require.Equal(t, latestAlias, reading{class: objects["EC2NodeClass/batch"].Spec}.alias())
	require.NotContains(t, requireAdoptsItself(t, v), params.PoolAlias.Name)
}

func TestProblemsWithTheLaterSettings(t *testing.T) {
	t.Parallel()
	entry := func(text string) typed { return typed{params.ExtraPools.Name: `[{"name":"a",` + text + `}]`} }
	windowOf := func(schedule, duration string) typed {
		return typed{params.BlockSchedule.Name: schedule, params.BlockDuration.Name: duration}
	}
	for want, values := range map[string]typed{
		`config[0].nodePool.weight must be an integer from 1 to 100`:          entry(`"nodePool":{"weight":0}`),
		`config[0].ec2NodeClass.role is protected`:                            entry(`"ec2NodeClass":{"role":"x"}`),
		`config[0].nodePool must be an object`:                                entry(`"nodePool":"{}"`),
		`config cannot be read`:                                               entry(`"nodePool":{"weight":1e999}`),
		`config[0].labels has label "karpenter.sh/x"`:                         entry(`"labels":{"karpenter.sh/x":"y"},"nodePool":{"weight":1}`),
		`config[0].labels has value "b,c=d"`:                                  entry(`"labels":{"a":"b,c=d"}`),
		`config[0].labels has label "a", whose value must be a string`:        entry(`"labels":{"a":1}`),
		`config[0].volume_iops is only for gp3`:                               entry(`"volume_iops":3000,"volume_type":"gp2"`),
		`config[0].ami_id must be an image's id`:                              entry(`"ami_id":"ami-XYZ"`),
		`karpenter_node_volume_iops is only for gp3`:                          {params.PoolIOPS.Name: "3000", params.PoolVolumeType.Name: "gp2"},
		`karpenter_ami_alias must be al2023@latest or`:                        {params.PoolAlias.Name: "bottlerocket@latest"},
		`needs karpenter_disruption_block_duration`:                           windowOf("@daily", ""),
		`must be a schedule in UTC with one minute`:                           windowOf("*/5 9 * * *", "1m"),
		`Sunday is 0, not 7`:                                                  windowOf("0 9 * * 7", "1h"),
		`must be under 24h`:                                                   windowOf("0 9 * * 0,6", "24h"),
		`must be under 168h`:                                                  windowOf("0 13 * * SAT", "168h"),
		`must be a positive duration in hours and minutes`:                    windowOf("@daily", "30s"),
		`cannot be set while karpenter_config has nodePool.disruption.budget`: merged(windowOf("@daily", "1h"), withConfig(withSchedule("@daily"))),
		`tags has tag "kubernetes.io/cluster/x", which breaks a rule`: {
			"tags": "kubernetes.io/cluster/x=owned", params.KarpenterEnabled.Name: "true", params.AuthMode.Name: "true",
		},
	} {
		_, problems := try(values)
		require.Len(t, problems, 1, want)
		require.Contains(t, problems[0].Message, want)
	}
	valid(t, typed{"tags": "kubernetes.io/cluster/x=owned"}) // only Karpenter refuses it
	valid(t, entry(`"volume_type":"io1","ec2NodeClass":{"blockDeviceMappings":[]}`))

	_, problems := params.Set(rack.Settings{Version: version(25, 5)}, entry(`"ami_id":"ami-0123abcd","volume_iops":3000`))
	require.Len(t, problems, 1)
	require.Contains(t, problems[0].Message, "config[0].volume_iops requires rack version 3.25.7 or later")
}
