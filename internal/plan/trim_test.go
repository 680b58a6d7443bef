package plan_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

const discovering = "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled"

// running makes the first groups run that many nodes, and gives every group an Auto Scaling group to match.
func (w *world) running(nodes ...int) *world {
	for i, count := range nodes {
		w.run(i, count)
	}
	w.report()
	w.cluster.ScalingGroups = map[string]rack.ScalingGroup{}
	for _, group := range w.cluster.Groups {
		scaling := rack.ScalingGroup{Name: group.AutoScalingGroups[0], Sizes: group.Sizes}
		for i, node := range w.cluster.Nodes {
			if node.Group() == group.Name {
				w.cluster.Nodes[i].InstanceID = "i-" + node.Name
				scaling.Instances = append(scaling.Instances, rack.Instance{ID: "i-" + node.Name, Zone: node.Zone(), State: "InService"})
			}
		}
		w.cluster.ScalingGroups[group.Name] = scaling
	}
	return w
}

func (w *world) editScaling(i int, edit func(*rack.ScalingGroup)) {
	scaling := w.cluster.ScalingGroups[w.cluster.Groups[i].Name]
	edit(&scaling)
	w.cluster.ScalingGroups[w.cluster.Groups[i].Name] = scaling
}

func trimming(groups ...string) rack.Request {
	return rack.Request{Kind: rack.KindTrim, Groups: groups}
}

func withTrim(words ...string) rack.Request {
	request := setting(words...)
	request.Trim = true
	return request
}

func trimStep(t *testing.T, p plan.Plan) (rack.Step, *steps.TrimGroups) {
	t.Helper()
	i := slices.IndexFunc(p.Steps, func(step rack.Step) bool { return step.Kind == "trim_node_groups" })
	require.GreaterOrEqual(t, i, 0, "no trim in %v; blockers: %v", outline(p), p.Blockers)
	return p.Steps[i], specOf[steps.TrimGroups](t, p.Steps[i])
}

func chosenNodes(t *testing.T, p plan.Plan) []string {
	t.Helper()
	_, spec := trimStep(t, p)
	return steps.NodeNames(spec.Chosen)
}

func TestATrimGoesToTheLargerOfTheStoredAndLiveMinimums(t *testing.T) {
	w := karpenterWorld(t, perZone+"=2")
	w.cluster.Groups[0].Sizes.Min, w.cluster.Groups[1].Sizes.Min = 1, 4
	p := w.running(5, 5, 2).plan(trimming())

	require.Empty(t, p.Blockers)
	step, spec := trimStep(t, p)
	require.Len(t, p.Steps, 1)
	require.Equal(t, []int{2, 4}, []int{spec.Groups[0].Target, spec.Groups[1].Target})
	require.Equal(t, []int{0, 0, 4, 12, 4}, []int{p.NodesAdded, p.NodesReplaced, p.NodesRemoved, p.NodesPeak, p.Waves})
	require.InDelta(t, -4*0.0208*730, *p.Cost.Monthly, 0.01)
	require.Contains(t, step.Successors, rack.Successor{Group: w.cluster.Groups[1].Name, Nodes: 4})
	require.Contains(t, step.Successors, rack.Successor{Pool: "workload"})
}

func TestATrimChoosesNotReadyNodesAndThenTheEmptiest(t *testing.T) {
	w := classicWorld(t).running(5)
	w.cluster.Groups[0].Sizes.Min = 2
	w.cluster.Nodes[slices.IndexFunc(w.cluster.Nodes, func(node k8s.Node) bool { return node.Name == "node-0-4" })].Ready = false
	w.deploy("web", k8s.Needs{}, "node-0-0", "node-0-0", "node-0-1", "node-0-2", "node-0-2", "node-0-4", "node-0-4", "node-0-4")
	w.runDaemonSet(k8s.Needs{})

	p := w.plan(trimming())

	require.Equal(t, []string{"node-0-4", "node-0-3", "node-0-1"}, chosenNodes(t, p))
	require.Equal(t, []string{"shop/web-2", "shop/web-5", "shop/web-6", "shop/web-7"}, p.PodsMoved)
}

func TestATrimKeepsTheZonesOfAGroupEven(t *testing.T) {
	w := classicWorld(t, "node_max_unavailable_percentage=100").running(6)
	w.cluster.Groups[0].Sizes.Min = 2
	w.editScaling(0, func(scaling *rack.ScalingGroup) { scaling.Instances[0].Zone, scaling.Instances[1].Zone = "b", "b" })

	p := w.plan(trimming())

	require.Equal(t, []string{"node-0-2", "node-0-3", "node-0-0", "node-0-4"}, chosenNodes(t, p))
	require.Equal(t, 3, p.Waves)
}

func TestATrimsWavesShrinkWithTheGroup(t *testing.T) {
	w := classicWorld(t, "node_max_unavailable_percentage=50").running(10)
	_, spec := trimStep(t, w.plan(trimming()))
	var sizes []int
	for _, wave := range spec.Waves(w.cluster.Nodes) {
		sizes = append(sizes, len(wave))
	}
	require.Equal(t, []int{5, 2, 1, 1}, sizes)
}

func TestWhatATrimLeavesAloneOrRefuses(t *testing.T) {
	t.Run("nothing to trim", func(t *testing.T) {
		p := karpenterWorld(t).running().plan(trimming())
		require.Empty(t, slices.Concat(outline(p), codes(p.Blockers), codes(p.Warnings), riskCodes(p.Risks)))
	})
	t.Run("an autoscaler's groups", func(t *testing.T) {
		w := classicWorld(t).running(4)
		w.runAutoscaler(1, discovering)
		p := w.plan(trimming())
		require.Empty(t, p.Steps)
		require.Contains(t, message(t, p.Warnings, "autoscaler_manages"), w.cluster.Groups[0].Name)
		require.Equal(t, rack.LevelNotice, plan.LevelOf(p.Warnings[0]))
		require.False(t, plan.Drift(w.rack, w.cluster).Surplus[0].Trimmable)

		w.runAutoscaler(0, discovering)
		require.Equal(t, 3, w.plan(trimming()).NodesRemoved)
		require.True(t, plan.Drift(w.rack, w.cluster).Surplus[0].Trimmable)
	})
	t.Run("groups that are not named, or not the rack's", func(t *testing.T) {
		w := karpenterWorld(t)
		w.add(w.newGroup("theirs", "t3.small", 1))
		w.running(2, 3, 1, 5)
		require.Equal(t, 3, w.plan(trimming()).NodesRemoved)
		require.Equal(t, 2, w.plan(trimming(w.cluster.Groups[1].Name)).NodesRemoved)
		require.Equal(t, 4, w.plan(trimming("theirs")).NodesRemoved)
		require.Contains(t, message(t, w.plan(trimming("nope")).Blockers, "unknown_group"), w.cluster.Groups[2].Name)
	})
	t.Run("no permission", func(t *testing.T) {
		w := karpenterWorld(t).running(2)
		w.cluster.ScalingGroups, w.cluster.ScalingGroupsDenied = nil, true
		require.Contains(t, message(t, w.plan(trimming()).Blockers, "permission_missing"), "autoscaling:DescribeAutoScalingGroups")
	})
	t.Run("too few Ready nodes stay", func(t *testing.T) {
		w := karpenterWorld(t, perZone+"=2").running(2, 2, 3)
		w.cluster.Nodes[4].Ready, w.cluster.Nodes[5].Cordoned = false, true
		require.Contains(t, message(t, w.plan(trimming()).Blockers, "successor_not_ready"), "only 1 of 2")
	})
	t.Run("a pod with no controller", func(t *testing.T) {
		w := karpenterWorld(t, "build_node_enabled=true").running(1, 1, 1, 1)
		w.deploy("debug", k8s.Needs{}, "node-3-0")[0].Owner = k8s.Owner{}
		require.Equal(t, []string{"unmanaged_pod"}, codes(w.plan(trimming()).Blockers))
	})
}

func TestATrimGoesByTheAutoScalingGroup(t *testing.T) {
	w := karpenterWorld(t).running(4)
	w.editScaling(0, func(scaling *rack.ScalingGroup) {
		scaling.Sizes.Desired, scaling.Instances[0].State = 3, "Terminating:Wait"
	})
	w.editScaling(2, func(scaling *rack.ScalingGroup) {
		scaling.Sizes.Desired, scaling.Instances = 2, append(scaling.Instances, rack.Instance{ID: "i-aside", State: "Standby"})
	})
	w.editScaling(1, func(scaling *rack.ScalingGroup) { scaling.Sizes.Desired = 3 })

	p := w.plan(trimming())

	step, _ := trimStep(t, p)
	require.Equal(t, []string{"node-0-1", "node-0-2"}, chosenNodes(t, p))
	require.Equal(t, 2, p.NodesRemoved)
	require.Contains(t, step.Summary, "call off the launch of 3 nodes")
}

func TestAConfirmedTrimCoversNoLargerOne(t *testing.T) {
	w := karpenterWorld(t)
	risks := w.running(4).plan(trimming()).Risks
	require.Equal(t, []string{"removes_nodes"}, riskCodes(risks))
	require.Empty(t, plan.Unconfirmed(risks, w.running(3).plan(trimming()).Risks))
	larger := w.running(5).plan(trimming()).Risks
	require.Len(t, plan.Unconfirmed(risks, larger), 1)

	withValues := rack.Apply{Request: rack.Request{Kind: rack.KindSet, Trim: true, Confirm: true}, Risks: risks}
	require.Len(t, plan.UnconfirmedInPlan(withValues, larger), 1, "a bare confirm covers no larger trim either")
}

func TestATrimWithoutRoomSaysHowManyNodesCanGo(t *testing.T) {
	w := classicWorld(t).running(3, 3, 3)
	var nodes []string
	for _, node := range w.cluster.Nodes {
		nodes = append(nodes, node.Name)
	}
	w.deploy("web", requesting("cpu=900m"), nodes...) // two fit on a node, so five nodes have to stay

	p := w.plan(trimming())

	require.Equal(t, []string{"trim_no_room", "pod_no_room"}, codes(p.Blockers))
	require.Contains(t, p.Blockers[0].Message, "at most 4 of the 6 nodes can go, which leaves 1 in "+w.cluster.Groups[0].Name+", 2 in ")
}

func TestATrimAndAHardSpreadByHost(t *testing.T) {
	spread := spreading(byHost, corev1.NodeInclusionPolicyIgnore)
	t.Run("the node in hand still counts", func(t *testing.T) {
		w := classicWorld(t).running(2)
		w.deploy("web", spread, "node-0-0", "node-0-1", "node-1-0", "node-2-0")
		require.Contains(t, codes(w.plan(trimming()).Blockers), "pod_spread")
	})
	t.Run("one of an earlier wave does not", func(t *testing.T) {
		w := classicWorld(t).running(3)
		w.deploy("web", spread, "node-0-1", "node-0-2", "node-1-0", "node-2-0")
		w.deploy("other", k8s.Needs{}, "node-0-2")
		// A build that counts in the spread holds the node in hand at one pod while the replacement is placed.
		build := &w.deploy("build", k8s.Needs{}, "node-0-1")[0]
		build.Owner, build.Ends, build.Labels = k8s.Owner{}, true, pairs("app=web")
		p := w.plan(trimming())
		require.Equal(t, []string{"node-0-0", "node-0-1"}, chosenNodes(t, p))
		require.Empty(t, p.Blockers)
	})
}

func TestLoweringWithATrim(t *testing.T) {
	w := karpenterWorld(t, perZone+"=4").running()
	p := w.plan(withTrim(perZone+"=2", "node_max_unavailable_percentage=50"))

	require.Equal(t, []string{"update_node_group", "update_node_group", "trim_node_groups"}, outline(p))
	require.Empty(t, codes(p.Warnings))
	require.Equal(t, 6, p.NodesRemoved)
	step, _ := trimStep(t, p)
	require.Equal(t, []string{perZone}, step.KeepsParams)
	for _, step := range p.Steps[:6] {
		require.Equal(t, specOf[steps.UpdateGroup](t, step).Want.Min != nil, step.KeptWithNext, step.Summary)
	}

	without := w.set(perZone + "=2")
	require.Zero(t, without.NodesRemoved)
	require.Contains(t, without.Warnings[0].Remedy, "rackctl nodes trim -r prod")
}

func TestAMaximumBelowTheRunningSizeFollowsTheTrim(t *testing.T) {
	w := classicWorld(t, "node_capacity_type=mixed", "min_on_demand_count=5").running()
	lower := []string{"min_on_demand_count=2", "max_on_demand_count=3"}
	require.Contains(t, message(t, w.set(lower...).Blockers, "max_below_running_size"), "--trim")

	p := w.plan(withTrim(lower...))

	require.Empty(t, p.Blockers)
	require.Equal(t, []string{"update_node_group", "trim_node_groups", "update_node_group"}, outline(p))
	require.Equal(t, rack.GroupUpdate{Max: new(3)}, specOf[steps.UpdateGroup](t, p.Steps[2]).Want)
}

func TestATrimAlongWithOtherChanges(t *testing.T) {
	t.Run("a replacement starts at the minimum", func(t *testing.T) {
		p := classicWorld(t).running(4).plan(withTrim("node_disk=30"))
		require.Equal(t, []string{"create_node_group", "drain_nodes", "delete_node_group"}, outline(p))
		require.Equal(t, 1, specOf[steps.CreateGroup](t, p.Steps[0]).Group.Sizes.Desired)
		require.Equal(t, []int{3, 9}, []int{p.NodesRemoved, p.NodesPeak})
		require.Equal(t, []string{"removes_nodes"}, riskCodes(p.Risks))
	})
	t.Run("it comes before what cannot be cancelled", func(t *testing.T) {
		p := classicWorld(t, "build_node_enabled=true").running(4).plan(withTrim("build_node_type=c5.large"))
		require.Equal(t, []string{"create_node_group", "drain_nodes", "trim_node_groups", "delete_node_group"}, outline(p))
	})
	t.Run("Karpenter on takes the groups from the autoscaler", func(t *testing.T) {
		w := classicWorld(t, "karpenter_auth_mode=true", "build_node_enabled=true", "build_node_min_count=2").running(4)
		w.runAutoscaler(1, discovering)
		p := w.plan(withTrim("karpenter_enabled=true"))
		step, _ := trimStep(t, p)
		require.Equal(t, 3+2, p.NodesRemoved)
		require.Empty(t, step.KeepsParams)
		require.False(t, slices.ContainsFunc(p.Steps, func(step rack.Step) bool { return step.KeptWithNext }), "the old values ask for the build nodes")
	})
	t.Run("Karpenter off gives them back", func(t *testing.T) {
		w := karpenterWorld(t, perZone+"=3").running()
		w.runAutoscaler(0, discovering)
		p := w.plan(withTrim("karpenter_enabled=false"))
		require.NotContains(t, outline(p), "trim_node_groups")
		require.Contains(t, codes(p.Warnings), "autoscaler_manages")
	})
}

func TestPlansBehindAndAheadOfATrim(t *testing.T) {
	downgrade := rack.Request{Kind: rack.KindVersion, Version: rack.Version{Major: 3, Minor: 25, Patch: 6}}
	t.Run("behind it the nodes have gone", func(t *testing.T) {
		w := karpenterWorld(t, perZone+"=11").running()
		queue := w.queued(withTrim(perZone + "=2"))
		require.Empty(t, w.behind(queue, downgrade).Blockers)
		require.Empty(t, w.behind(queue, trimming()).Steps)
		require.Equal(t, 3, w.behind(queue, setting(perZone+"=3")).NodesAdded)
		require.Equal(t, 3, w.behind(queue, withTrim(perZone+"=1")).NodesRemoved)
	})
	t.Run("it sees the nodes that the queue adds", func(t *testing.T) {
		w := karpenterWorld(t).running()
		p := w.behind(w.queued(setting(perZone+"=3"), setting("node_disk=30"), setting(perZone+"=2")), trimming())
		require.Empty(t, p.Blockers)
		require.Equal(t, 3, p.NodesRemoved)
	})
	for name, c := range map[string]struct {
		gone      int
		surplus   int
		raiseAdds int
	}{"stopped before a node went": {0, 0, 0}, "stopped after one": {1, 5, 1}} {
		t.Run(name, func(t *testing.T) {
			w := karpenterWorld(t, perZone+"=3").running()
			queue := w.queued(withTrim(perZone + "=1"))
			planned := w.plan(queue.Live.Request)
			_, spec := trimStep(t, planned)
			queue.Live.Status, queue.Live.Steps = rack.StatusRollingBack, planned.Steps
			for i := range 3 {
				w.cluster.Groups[i].Sizes.Min = 1
				planned.Steps[i].State = asJSON(t, steps.UpdateState{Restore: rack.GroupUpdate{Min: new(3)}})
				planned.Steps[i].Status, planned.Steps[i].Journal.Intended = rack.StepDone, true
			}
			planned.Steps[3].Status, planned.Steps[3].Journal.Intended = rack.StepUndoing, true
			planned.Steps[3].State = asJSON(t, steps.TrimState{Begun: true, Gone: spec.Chosen[:c.gone], Chosen: spec.Chosen[c.gone:]})

			require.Equal(t, c.surplus, w.behind(queue, trimming()).NodesRemoved)
			require.Equal(t, c.raiseAdds, w.behind(queue, setting(perZone+"=3")).NodesAdded)
		})
	}
}

func asJSON[T any](t *testing.T, state T) json.RawMessage {
	text, err := json.Marshal(state)
	require.NoError(t, err)
	return text
}
