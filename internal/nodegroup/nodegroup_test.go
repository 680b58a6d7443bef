package nodegroup_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func render(values rack.Values) nodegroup.Specs {
	return nodegroup.Render(rack.Settings{Version: params.PerZoneCountSince, Values: values})
}

func TestRenderGivesEachGroupItsKeyAndSizes(t *testing.T) {
	t.Parallel()
	specs := render(rack.Values{"node_capacity_type": "mixed", "min_on_demand_count": "4", "build_node_enabled": "true", "build_node_type": "c5.large"})
	var groups []string
	for _, spec := range specs {
		groups = append(groups, strings.Join([]string{spec.Key.String(), spec.InstanceType(), string(spec.CapacityType)}, " "))
	}
	require.Equal(t, []string{"system 0 t3.small ON_DEMAND", "system 1 t3.small SPOT", "system 2 t3.small SPOT", "build c5.large ON_DEMAND"}, groups)
	require.Equal(t, 6, specs.MinimumNodes())
}

func TestAGroupThatIsNoLongerRenderedIsRemoved(t *testing.T) {
	t.Parallel()
	gone := nodegroup.Key{Role: rack.RoleSystem, Index: 7}
	var removed []nodegroup.Key
	for _, change := range nodegroup.Compare(append(render(nil), nodegroup.Spec{Key: gone}), render(nil), nil) {
		if change.Removes() {
			removed = append(removed, change.Key)
		} else {
			require.Empty(t, change.Enforced, change.Key)
		}
	}
	require.Equal(t, []nodegroup.Key{gone}, removed)
}

// A parameter that changes an attribute has to enforce it too when a request only restates the parameter.
func TestAParameterDecidesTheAttributesThatItChanges(t *testing.T) {
	t.Parallel()
	for _, info := range params.Catalogue() {
		if info.Fixed || info.Name == params.KarpenterEnabled.Name { // it changes which other parameters are in force
			continue
		}
		values := rack.Values{params.BuildEnabled.Name: "true"}
		for _, condition := range info.InForce {
			values[condition.Param] = condition.Value
		}
		before := render(values)
		values[info.Name] = info.Example
		after := render(values)

		restated := nodegroup.Compare(after, after, []string{info.Name})
		for i, change := range nodegroup.Compare(before, after, nil) {
			if change.Changed[nodegroup.Exists] { // a new group takes its other attributes from other parameters
				change.Changed = nodegroup.Set{nodegroup.Exists: true}
			}
			for attribute := range change.Changed {
				require.True(t, restated[i].Enforced[attribute], "%s changes %s of %s", info.Name, attribute, change.Key)
			}
		}
	}
}

func TestSharedParametersAreReadBackFromTheGroupsThatTheyRender(t *testing.T) {
	t.Parallel()
	for _, param := range nodegroup.SharedParams() {
		require.Equal(t, param.Example, param.Read(render(rack.Values{param.Name: param.Example})[0].NodeGroup), param.Name)
	}
}

func TestOnlyTheSelectedLaunchSettingsAreChanged(t *testing.T) {
	t.Parallel()
	live := rack.NodeGroup{CapacityType: rack.Spot, Template: &rack.Template{InstanceType: "m5.large", Disk: 99}}
	group := render(nil)[0].WithLaunchSettings(live, nodegroup.Set{nodegroup.InstanceType: true})
	require.Equal(t, []rack.FieldDiff{{Path: "instance_type", Old: "m5.large", New: "t3.small"}}, nodegroup.LaunchDiff(live, group))
	require.Equal(t, rack.Template{InstanceType: "t3.small", Disk: 99}, *group.Template)
}

func TestANewNameParsesAndAvoidsThoseThatAreTaken(t *testing.T) {
	t.Parallel()
	r := rack.Rack{Access: rack.Access{Cluster: "prod", Region: "us-east-2"}}
	for _, spec := range render(rack.Values{"build_node_enabled": "true"}) {
		nameOtherThan := func(taken string) string {
			return nodegroup.NewName(r.Cluster, spec.Key, "us-east-2b", rack.NodeGroup{}, spec.NodeGroup, func(name string) bool { return name == taken })
		}
		name := nameOtherThan("")
		require.NotEqual(t, name, nameOtherThan(name))
		key, zone := nodegroup.ParseName(r, name)
		require.Equal(t, spec.Key, key)
		require.Equal(t, "us-east-2b", zone)
	}
}
