package plan_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

var launchParams = []string{
	"tags", "imds_http_tokens", "imds_http_hop_limit", "imds_tags_enable", "ebs_volume_encryption_enabled", "key_pair_name",
	"node_volume_iops", "node_volume_throughput",
}

func creations(t *testing.T, p plan.Plan) (made []*steps.CreateGroup) {
	t.Helper()
	require.Empty(t, p.Blockers)
	for _, step := range p.Steps {
		if spec, ok := steps.SpecOf(step).(*steps.CreateGroup); ok {
			made = append(made, spec)
		}
	}
	return made
}

func (w *world) editTemplates(edit func(*rack.Template)) {
	for _, group := range w.cluster.Groups {
		edit(group.Template)
	}
}

func (w *world) drifted() (fields []string) {
	for _, difference := range plan.Drift(w.rack, w.cluster).Differences {
		fields = append(fields, difference.Field)
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

// adopt registers the cluster anew, and returns the findings' codes.
func (w *world) adopt(typed ...string) []string {
	w.t.Helper()
	w.rack.Values = nil
	settings, findings, err := plan.AdoptSettings(w.rack, pairs(typed...), w.cluster)
	require.NoError(w.t, err)
	w.rack.Settings = settings
	return codes(findings)
}

func hardened(template *rack.Template) {
	template.VolumeType, template.Encrypted, template.IOPS, template.Throughput = "gp3", true, 8000, 1000
	template.IMDSTokens, template.IMDSHopLimit, template.IMDSTags, template.KeyPair = "required", 1, true, "ops"
	template.Tags, template.HasUserData = pairs("Name=prod", "Rack=prod", "team=a"), true
}

func TestEachLaunchSettingIsPlannedAdoptedAndDrifts(t *testing.T) {
	for word, want := range map[string]struct {
		field string
		edit  func(*rack.Template)
	}{
		"tags=cost=1,team=a":                 {"tags", func(l *rack.Template) { l.Tags = pairs("cost=1", "team=a") }},
		"imds_http_tokens=required":          {"imds_http_tokens", func(l *rack.Template) { l.IMDSTokens = "required" }},
		"imds_http_hop_limit=1":              {"imds_http_hop_limit", func(l *rack.Template) { l.IMDSHopLimit = 1 }},
		"imds_tags_enable=true":              {"imds_tags", func(l *rack.Template) { l.IMDSTags = true }},
		"ebs_volume_encryption_enabled=true": {"encrypted", func(l *rack.Template) { l.Encrypted = true }},
		"key_pair_name=ops":                  {"key_pair", func(l *rack.Template) { l.KeyPair = "ops" }},
		"node_volume_iops=4000":              {"volume_iops", func(l *rack.Template) { l.VolumeType, l.IOPS = "gp3", 4000 }},
		"node_volume_throughput=250":         {"volume_throughput", func(l *rack.Template) { l.VolumeType, l.Throughput = "gp3", 250 }},
	} {
		t.Run(word, func(t *testing.T) {
			w := withAdditional(classicWorld(t, "build_node_enabled=true"), batchEntry, buildEntry)
			p := w.set(word)
			require.Empty(t, p.Risks)
			made := creations(t, p)
			require.Len(t, made, len(w.cluster.Groups))
			for _, each := range made {
				template := *each.Source
				want.edit(&template)
				template.ID, template.Name, template.Version = "", each.Group.Name, ""
				require.Equal(t, template, *each.Group.Template)
			}

			w.editTemplates(want.edit)
			require.Equal(t, []string{want.field}, w.drifted())
			require.Contains(t, riskCodes(w.reconcile().Risks), "replaces_nodes")

			require.Empty(t, w.adopt())
			require.Subset(t, w.rack.Values, pairs(word))
			require.Empty(t, w.drifted())
		})
	}
}

func TestUnmanagedLaunchSettingsAreNoDriftAndSurviveAReplacement(t *testing.T) {
	w := classicWorld(t, "node_disk=100")
	w.rack.Unmanaged = launchParams
	w.editTemplates(hardened)
	require.Empty(t, w.drifted())
	require.Empty(t, w.reconcile().Steps)

	made := creations(t, w.set("node_type=m5.large"))[0]
	want := *made.Source
	want.ID, want.Name, want.Version, want.InstanceType = "", made.Group.Name, "", "m5.large"
	require.Equal(t, want, *made.Group.Template)

	// Naming one brings it into force, and no other.
	p := w.plan(rack.Request{Kind: rack.KindSet, Unset: []string{"key_pair_name"}})
	require.Equal(t, []rack.FieldDiff{{Path: "key_pair", Old: "ops"}}, p.Steps[0].Diff)
	require.Contains(t, riskCodes(p.Risks), "replaces_nodes")
	require.Empty(t, w.set("node_volume_throughput=1000").Steps, "the live IOPS allow that much")
}

func TestAVersionWithoutAParameterDoesNotManageIt(t *testing.T) {
	w := classicWorld(t)
	w.rack.Version = rack.Version{Major: 3, Minor: 24, Patch: 9}
	w.editTemplates(func(template *rack.Template) { template.IOPS = 4000 })
	require.Empty(t, w.drifted())
	require.Equal(t, []string{"not_adopted"}, w.adopt())
	require.Equal(t, []string{"node_volume_iops"}, w.rack.Unmanaged)
}

func TestIOPSAndThroughputAreClampedToEachDisk(t *testing.T) {
	for name, c := range map[string]struct {
		live    rack.Template
		request []string
		want    [2]int
	}{
		"by the disk":            {rack.Template{}, []string{"node_disk=20", "node_volume_iops=80000"}, [2]int{10000, 0}},
		"by the baseline":        {rack.Template{}, []string{"node_volume_throughput=1000"}, [2]int{0, 750}},
		"by the IOPS":            {rack.Template{}, []string{"node_volume_iops=3200", "node_volume_throughput=1000"}, [2]int{3200, 800}},
		"an unmanaged gp3 value": {rack.Template{VolumeType: "gp3", IOPS: 80000, Throughput: 1000}, []string{"node_disk=50"}, [2]int{25000, 1000}},
		"an io1 disk":            {rack.Template{VolumeType: "io1", IOPS: 10000}, []string{"node_disk=50"}, [2]int{2500, 0}},
		"io1 becomes gp3":        {rack.Template{VolumeType: "io1", IOPS: 100}, []string{"node_volume_throughput=200"}, [2]int{0, 200}},
	} {
		t.Run(name, func(t *testing.T) {
			w := classicWorld(t, "node_disk=200")
			w.rack.Unmanaged = launchParams
			w.editTemplates(func(l *rack.Template) {
				l.VolumeType, l.IOPS, l.Throughput = c.live.VolumeType, c.live.IOPS, c.live.Throughput
			})
			template := creations(t, w.set(c.request...))[0].Group.Template
			require.Equal(t, c.want, [2]int{template.IOPS, template.Throughput})
		})
	}
}

func TestAdoptionSeesThroughTheClampOfASmallDisk(t *testing.T) {
	w := withAdditional(classicWorld(t), `{"id":0,"type":"m5.large","disk":200}`)
	w.editTemplates(func(template *rack.Template) { template.IOPS = min(16000, 500*template.Disk) })
	require.Empty(t, w.adopt())
	require.Equal(t, "16000", w.rack.Values["node_volume_iops"])
	require.Empty(t, w.drifted())
}

func TestASettingThatNoValueDescribesStaysUnmanaged(t *testing.T) {
	for name, c := range map[string]struct {
		edit  func(w *world)
		param string
	}{
		"the groups disagree": {func(w *world) { w.cluster.Groups[1].Template.Encrypted = true }, "ebs_volume_encryption_enabled"},
		"a tag has a comma":   {func(w *world) { w.editTemplates(func(l *rack.Template) { l.Tags = pairs("a=b,c=d") }) }, "tags"},
		"out of range":        {func(w *world) { w.editTemplates(func(l *rack.Template) { l.Throughput = 2000 }) }, "node_volume_throughput"},
	} {
		t.Run(name, func(t *testing.T) {
			w := classicWorld(t)
			c.edit(w)
			require.Equal(t, []string{"not_adopted"}, w.adopt())
			require.Equal(t, rack.Settings{Version: w.rack.Version, Values: rack.Values{}, Unmanaged: []string{c.param}}, w.rack.Settings)
			require.Empty(t, w.reconcile().Steps)
		})
	}
}

func TestATemplateWithoutMetadataOptionsPassesOnlyForTheDefault(t *testing.T) {
	w := classicWorld(t)
	require.Empty(t, w.drifted())
	require.Equal(t, 3, creations(t, w.set("imds_http_hop_limit=3"))[0].Group.Template.IMDSHopLimit)
}

func TestAGroupWithoutATemplateGetsOneForASettingThatNeedsIt(t *testing.T) {
	w := classicWorld(t, "high_availability=false", "key_pair_name=ops")
	group := &w.cluster.Groups[0]
	group.Template, group.InstanceTypes, group.Disk, group.RemoteAccess = nil, []string{"t3.small"}, 20, &rack.RemoteAccess{SSHKey: "ops"}
	require.Empty(t, w.drifted())
	require.Nil(t, creations(t, w.set("node_disk=30"))[0].Group.Template)

	p := w.set("ebs_volume_encryption_enabled=true")
	made := creations(t, p)[0]
	require.Nil(t, made.Source)
	require.Nil(t, made.Group.RemoteAccess)
	require.Equal(t, &rack.Template{Name: made.Group.Name, Disk: 20, Encrypted: true, KeyPair: "ops"}, made.Group.Template)
	require.Contains(t, codes(p.Warnings), "remote_access_lost")
}

func TestTagsReachTheGroupAndItsAutoScalingGroupAndKeepTheRacksName(t *testing.T) {
	w := classicWorld(t, "tags=old=1,same=1")
	w.editTemplates(func(template *rack.Template) { template.Tags = pairs("Name=prod", "old=1", "same=1") })
	w.cluster.Groups[0].Tags = pairs("Rack=prod", "old=1", "same=1")
	made := creations(t, w.set("tags=new=1,same=1"))[0]
	require.Equal(t, pairs("Name=prod", "new=1", "same=1"), made.Group.Template.Tags)
	require.Equal(t, pairs("Rack=prod", "new=1", "same=1"), made.Group.Tags)
	require.Equal(t, pairs("new=1"), made.ScalingTags)
	require.Equal(t, []string{"old"}, made.DropScalingTags)
}

func TestANewBuildGroupHasNeitherThePaceNorTheUserDataOfTheSystemGroups(t *testing.T) {
	w := classicWorld(t, "node_max_unavailable_percentage=25")
	for i := range w.cluster.Groups {
		group := &w.cluster.Groups[i]
		group.MaxUnavailable, group.MaxUnavailablePercent, group.Template.HasUserData = 0, 25, true
	}
	made := creations(t, w.set("build_node_enabled=true"))[0]
	require.Equal(t, rack.Pace{Nodes: 1}, made.Group.Pace())
	require.Equal(t, []bool{true, false}, []bool{made.Source.HasUserData, made.Group.Template.HasUserData})

	w.editTemplates(func(template *rack.Template) { template.ImageID = "ami-1" })
	require.True(t, creations(t, w.set("build_node_enabled=true"))[0].Group.Template.HasUserData, "a custom image joins through it")
}

func TestTheBuildGroupsPaceIsNoDrift(t *testing.T) {
	w := classicWorld(t, "build_node_enabled=true")
	w.cluster.Groups[3].MaxUnavailablePercent = 25
	require.Empty(t, w.drifted())
}

func TestAccessEntriesAloneAreNotKarpenterAuthMode(t *testing.T) {
	w := classicWorld(t, "karpenter_auth_mode=true")
	w.adopt()
	require.Equal(t, rack.Values{"karpenter_auth_mode": "true"}, w.rack.Values)

	for _, group := range w.cluster.Groups {
		delete(group.Labels, systemTaint.Key)
	}
	w.adopt()
	require.Empty(t, w.rack.Values)
}
