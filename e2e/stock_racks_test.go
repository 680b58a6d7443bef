package e2e

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// These are parameters of Convox's, as they are typed to it.
var (
	convoxKarpenter = rack.Values{"karpenter_auth_mode": "true", "karpenter_enabled": "true"}
	convoxBuild     = rack.Values{"build_node_enabled": "true", "build_node_type": "c5.large"}
	convoxSleep     = rack.Values{"schedule_rack_scale_down": "0 20 * * *", "schedule_rack_scale_up": "0 6 * * *"}
	convoxHardened  = rack.Values{
		"tags": "cost=7,team=web", "imds_http_tokens": "required", "imds_http_hop_limit": "2", "imds_tags_enable": "true",
		"ebs_volume_encryption_enabled": "true", "key_pair_name": "ops", "node_disk": "40", "node_max_unavailable_percentage": "25",
	}
	convoxAdditional = rack.Values{
		"user_data": "echo hello",
		"additional_node_groups_config": `[{"id":2,"type":"m5.large","label":"batch","dedicated":true,"tags":"job=batch","max_size":5},
			{"id":7,"type":"m6g.large","label":"own-image","dedicated":true,"ami_id":"ami-0123456789abcdef0","disk":60,"capacity_type":"SPOT"}]`,
		"additional_build_groups_config": `[{"id":0,"type":"c5.xlarge"}]`,
	}
	convoxPool = rack.Values{"additional_karpenter_nodepools_config": `[{"name":"gpu","instance_families":"g5","dedicated":true}]`}
	// The rest came after 3.24.9.
	convoxFastDisks  = rack.Values{"node_volume_iops": "16000", "node_volume_throughput": "600"}
	convoxLaterPools = rack.Values{
		"karpenter_ami_alias": "al2023@" + sandbox.OlderRelease, "karpenter_build_disruption_budget_nodes": "50%",
		"karpenter_disruption_block_schedule": "0 8 * * *", "karpenter_disruption_block_duration": "10h",
		"karpenter_node_volume_iops": "6000", "karpenter_build_imds_hop_limit": "1",
	}
	convoxUnmanaged = rack.Values{"fast_image_pull_enable": "true", "build_node_minimal_role_enabled": "true"}
)

func convoxRack(version string, sets ...rack.Values) sandbox.Spec {
	spec := sandbox.Spec{Convox: version, Workloads: true, Values: rack.Values{}}
	for _, set := range sets {
		maps.Copy(spec.Values, set)
	}
	return spec
}

func TestStockConvoxRacksAdoptWhole(t *testing.T) {
	t.Parallel()
	racks := map[string]sandbox.Spec{
		"fast-disks": convoxRack("3.25.7", convoxBuild, convoxHardened, convoxFastDisks, convoxAdditional),
		"everything": convoxRack("3.25.7", convoxKarpenter, convoxBuild, convoxHardened, convoxAdditional, convoxPool, convoxFastDisks, convoxLaterPools, convoxUnmanaged),
		"rocket":     convoxRack("3.25.7", convoxKarpenter, convoxBuild, convoxHardened, rack.Values{"karpenter_node_os": "bottlerocket"}),
	}
	for _, version := range []string{"3.24.9", "3.25.7"} {
		for name, sets := range map[string][]rack.Values{
			"stock":    nil,
			"small":    {{"high_availability": "false"}, convoxAdditional},
			"mixed":    {{"node_capacity_type": "mixed", "min_on_demand_count": "2", "max_on_demand_count": "9"}, convoxBuild},
			"set":      {convoxBuild, convoxHardened, convoxAdditional, convoxSleep},
			"asleep":   {convoxSleep},
			"auth":     {{"karpenter_auth_mode": "true"}},
			"pools":    {convoxKarpenter, convoxBuild},
			"pools-up": {convoxKarpenter, convoxBuild, convoxHardened, convoxAdditional, convoxPool},
		} {
			racks[name+"-"+strings.ReplaceAll(version, ".", "")] = convoxRack(version, sets...)
		}
	}
	env := racktest.New(t)
	for name, spec := range racks {
		spec.Name = name
		cluster := env.AddCluster(spec)
		if strings.HasPrefix(name, "asleep") {
			require.NoError(t, cluster.RunSchedule("scaledown"))
		}
		r := env.Register(spec.Convox, cluster)
		drift, stored := r.Drift(), racktest.Decode[client.RackParams](env.Get(r.Path("/params")), http.StatusOK)
		groups := r.NodeGroups()
		t.Run(name, func(t *testing.T) {
			require.EqualValues(t, rack.OwnerConvox, r.Registered.Owner)
			require.Empty(t, drift.Differences)
			require.NotContains(t, racktest.Codes(r.Registered.Warnings), "partly_adopted", "%+v", r.Registered.Warnings)
			require.NotContains(t, racktest.Codes(r.Registered.Warnings), "not_adopted", "%+v", r.Registered.Warnings)
			require.Empty(t, stored.Unmanaged)
			require.NotContains(t, stored.Params, "karpenter_config")
			for _, set := range []rack.Values{convoxHardened, convoxFastDisks, convoxLaterPools} {
				for param := range set {
					require.Equal(t, spec.Values[param], stored.Params[param], param)
				}
			}
			for _, group := range groups {
				require.Equal(t, strings.Contains(group.Name, "-additional-"), string(group.Kind) == string(rack.RoleAdditional), group.Name)
			}
			require.Empty(t, cluster.Writes())
		})
	}
}

// Convox's API has to restart the autoscaler and each service of one replica, or the drain would never end.
func TestAReplacementOnAConvoxRackKeepsWhatRackdDoesNotManage(t *testing.T) {
	spec := convoxRack("3.25.7", convoxHardened, convoxFastDisks, convoxSleep, convoxAdditional)
	spec.Zones = 1
	s := onSandbox(t, spec)
	s.TakeOver()
	system := func() rack.NodeGroup {
		groups := s.Groups()
		return groups[slices.IndexFunc(groups, func(group rack.NodeGroup) bool { return strings.Contains(group.Name, "us-east-2a") })]
	}
	before := system()
	scaling, _ := s.ScalingGroup(before.Name)
	template := s.Templates()[before.Template.Name]

	s.Change("node_disk=20", "key_pair_name=security")

	s.requireSound()
	after := system()
	maps.Copy(template, map[string]string{"BlockDeviceMapping.1.Ebs.VolumeSize": "20", "BlockDeviceMapping.1.Ebs.Iops": "10000", "KeyName": "security"})
	require.Equal(t, template, s.Templates()[after.Template.Name])
	inherited, _ := s.ScalingGroup(after.Name)
	require.Equal(t, scaling.Schedules, inherited.Schedules)
	require.Equal(t, ownScalingTags(s, scaling), ownScalingTags(s, inherited))
	for _, group := range s.Groups() {
		require.Equal(t, "security", group.Template.KeyPair, group.Name)
		require.Len(t, s.Nodes(group.Name), group.Sizes.Desired, group.Name)
	}

	require.NoError(t, s.RunSchedule("scaledown"))
	require.Empty(t, s.Nodes(after.Name))
	require.Empty(t, s.Drift().Differences)
}

func ownScalingTags(s scene, scaling rack.ScalingGroup) []rack.ScalingTag {
	return slices.DeleteFunc(scaling.Tags, func(tag rack.ScalingTag) bool { return tag.SetByAWS(s.Name()) })
}

// scaledGroups are the autoscaler's --nodes flags, with each node group's name in place of its Auto Scaling group's.
func scaledGroups(s scene) (flags []string) {
	container := s.deployment(k8s.AutoscalerName).Container(k8s.AutoscalerName)
	for _, word := range slices.Concat(container.Command, container.Args) {
		if strings.HasPrefix(word, "--nodes=") {
			for _, group := range s.Groups() {
				word = strings.Replace(word, group.AutoScalingGroups[0], group.Name, 1)
			}
			flags = append(flags, word)
		}
	}
	return flags
}
