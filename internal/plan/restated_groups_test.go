package plan_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// driftEverywhere edits every attribute of every group by hand.
func (w *world) driftEverywhere() {
	for i := range w.cluster.Groups {
		group := &w.cluster.Groups[i]
		group.Sizes.Min, group.Sizes.Max, group.MaxUnavailable = 1, 77, 5
		group.Labels, group.Taints = nil, []k8s.Taint{systemTaint}
		if w.rack.Values["karpenter_enabled"] == "true" {
			group.Taints = nil
		}
		group.Template.InstanceType, group.Template.Disk = "m5.large", 99
		group.CapacityType = map[rack.CapacityType]rack.CapacityType{rack.Spot: rack.OnDemand, rack.OnDemand: rack.Spot}[group.CapacityType]
	}
}

// touched says which fields the plan changes in which group: 0, 1, 2, or b for the build group.
func (w *world) touched(p plan.Plan) map[string]string {
	fields := map[string]string{}
	for i, group := range w.cluster.Groups {
		for _, step := range p.Steps {
			if made, creates := steps.SpecOf(step).(*steps.CreateGroup); step.Target == group.Name || creates && made.Replaces == group.Name {
				for _, field := range step.Diff {
					path, _, _ := strings.Cut(field.Path, ".")
					fields[path] += "012b"[i : i+1]
				}
			}
		}
	}
	return fields
}

func TestARestatedValueIsBroughtIntoForceAndNoOther(t *testing.T) {
	karpenterOn := []string{"karpenter_enabled=true", "karpenter_auth_mode=true", "build_node_enabled=true", perZone + "=4"}
	mixed := []string{"node_capacity_type=mixed", "build_node_enabled=true", "min_on_demand_count=3", "build_node_min_count=2"}
	ownType := []string{"build_node_enabled=true", "build_node_type=c5.large"}
	for _, c := range []struct {
		stored []string
		set    string
		want   map[string]string
		risks  int
	}{
		{karpenterOn, perZone + "=4", pairs("min_size=012"), 0},
		{karpenterOn, "karpenter_auth_mode=true", pairs("labels=012"), 0},
		{karpenterOn, "karpenter_enabled=true", pairs("labels=012", "taints=012"), 0},
		{karpenterOn, "build_node_min_count=0", pairs(), 0},
		{karpenterOn, "max_on_demand_count=100", pairs(), 0},
		{mixed, perZone + "=1", pairs(), 0},
		{mixed, "karpenter_auth_mode=false", pairs(), 0},
		{mixed, "karpenter_enabled=false", pairs("taints=012"), 0},
		{mixed, "min_on_demand_count=3", pairs("min_size=0"), 0},
		{mixed, "max_on_demand_count=100", pairs("max_size=0"), 0},
		{mixed, "build_node_min_count=2", pairs("min_size=b"), 0},
		{mixed, "build_node_enabled=true", pairs("labels=b", "taints=b"), 0},
		{mixed, "node_max_unavailable_percentage=0", pairs("max_unavailable=012"), 0},
		{mixed, "node_disk=20", pairs("disk=012b"), 4},
		{mixed, "node_disk=21", pairs("disk=012b"), 0},
		{mixed, "node_capacity_type=mixed", pairs("capacity_type=012"), 3},
		{mixed, "node_type=t3.small", pairs("instance_type=012b"), 4},
		{mixed, "build_node_type=", pairs("instance_type=b"), 1},
		{ownType, "node_type=t3.small", pairs("instance_type=012"), 3},
		{ownType, "build_node_type=c5.large", pairs("instance_type=b"), 1},
	} {
		t.Run(c.set, func(t *testing.T) {
			w := worldOf(t, pairs(c.stored...))
			if c.set != "node_disk=21" {
				inStep := w.set(c.set)
				require.Empty(t, inStep.Steps)
				require.Empty(t, inStep.Blockers)
				require.Empty(t, inStep.Risks)
			}

			w.driftEverywhere()
			p := w.set(c.set)

			require.Empty(t, p.Blockers)
			require.Equal(t, c.want, w.touched(p))
			require.Len(t, p.Risks, c.risks)
			for _, risk := range p.Risks {
				require.Equal(t, "replaces_nodes", risk.Code)
			}
			if len(c.want) == 0 {
				require.Zero(t, plan.Scope(w.input(setting(c.set))))
			}
		})
	}
}

func TestARestatedCountWaitsOnlyForTheNodesThatItAdds(t *testing.T) {
	w := karpenterWorld(t, perZone+"=4")
	w.cluster.Nodes[0].Cordoned = true
	w.cluster.Groups[1].Sizes.Min = 2
	w.run(1, 2)

	in := w.input(setting(perZone + "=4"))
	in.Preview = false
	p := plan.Build(in, w.cluster)

	require.Equal(t, rack.Scope{Groups: true}, plan.Scope(in))
	require.Empty(t, p.Blockers)
	require.Equal(t, []string{w.cluster.Groups[1].Name}, targets(p, steps.UpdateGroup{}.Kind()))
	require.Equal(t, []int{4, 2}, []int{specOf[steps.UpdateGroup](t, p.Steps[0]).Nodes, p.NodesAdded})
}

func TestRestatingWhetherThereIsABuildGroup(t *testing.T) {
	w := classicWorld(t, "build_node_enabled=true")
	build, groups := w.cluster.Groups[3].Name, w.cluster.Groups

	w.cluster.Groups = groups[:3]
	require.Len(t, targets(w.set("build_node_enabled=true"), steps.CreateGroup{}.Kind()), 1)

	w.cluster.Groups, w.rack.Values = groups, pairs("build_node_enabled=false")
	p := w.set("build_node_enabled=false")
	require.Equal(t, []string{build}, targets(p, steps.DeleteGroup{}.Kind()))
	require.Equal(t, []string{"removes_group"}, riskCodes(p.Risks))
	require.Empty(t, w.set("node_disk=20").Steps)

	w.rack.Retiring = []string{build}
	p = w.set("build_node_enabled=false")
	require.Equal(t, []string{build}, targets(p, steps.DeleteGroup{}.Kind()))
	require.Empty(t, p.Risks)
}

func TestARestatedAuthenticationModeMovesTheCluster(t *testing.T) {
	w := classicWorld(t, "karpenter_auth_mode=true")
	w.cluster.AuthMode = rack.AuthConfigMap

	require.Len(t, targets(w.set("karpenter_auth_mode=true"), steps.SetAuthMode{}.Kind()), 1)
	require.Empty(t, w.set("node_disk=20").Steps)
}

func TestAVersionNamesTheMaximumsAndARevertWhatItChanges(t *testing.T) {
	w := karpenterWorld(t, "node_max_unavailable_percentage=0", "node_disk=20")
	w.driftEverywhere()

	require.Equal(t, pairs("max_size=012"), w.touched(w.plan(rack.Request{Kind: rack.KindVersion, Version: w.rack.Version})))

	target := rack.Settings{Version: w.rack.Version, Values: maps.Clone(w.rack.Values)}
	delete(target.Values, "node_max_unavailable_percentage")
	require.Equal(t, pairs("max_unavailable=012"), w.touched(w.plan(rack.Request{Kind: rack.KindRevert, Target: target})))
}

func TestARestatedTypeIsCheckedForItsArchitectureOnlyIfItCreatesAGroup(t *testing.T) {
	w := classicWorld(t, "build_node_enabled=true", "build_node_type=t4g.large")
	require.Empty(t, w.set("build_node_type=t4g.large").Blockers)

	w.cluster.Groups[3].Template.InstanceType = "c5.large"
	require.Equal(t, []string{"architecture_mismatch"}, codes(w.set("build_node_type=t4g.large").Blockers))
}
