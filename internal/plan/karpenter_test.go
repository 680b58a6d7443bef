package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

const (
	overlays   = "karpenter_node_overlays_config="
	oneOverlay = overlays + `[{"name":"cheap","requirements":[{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["m5"]}],"priceAdjustment":"-10%"}]`
	pools      = "additional_karpenter_nodepools_config="
)

func (w *world) addAutoscaler(command ...string) {
	w.cluster.Autoscaler = &k8s.Workload{Replicas: 1, Containers: []k8s.Container{{Name: "cluster-autoscaler", Command: command}}}
}

func TestTurningKarpenterOnGoesInOrder(t *testing.T) {
	w := classicWorld(t, perZone+"=2")
	w.addAutoscaler("./cluster-autoscaler", "--node-group-auto-discovery=asg:tag=x")

	p := w.set("karpenter_enabled=true", "karpenter_auth_mode=true", oneOverlay)

	require.Empty(t, p.Blockers)
	require.Equal(t, []string{
		"set_auth_mode", "update_node_group", "apply_object EC2NodeClass/workload", "apply_object NodePool/workload",
		"edit_deployment karpenter", "apply_object NodeOverlay/cheap", "edit_deployment cluster-autoscaler", "update_node_group",
	}, outline(p))
	require.Equal(t, rack.GroupUpdate{Min: new(2), SetTaints: []k8s.Taint{systemTaint}}, specOf[steps.UpdateGroup](t, p.Steps[len(p.Steps)-1]).Want)
}

func TestTurningKarpenterOffGoesInOrder(t *testing.T) {
	w := karpenterWorld(t, oneOverlay)
	w.addAutoscaler()
	w.cluster.Autoscaler.Replicas = 0

	p := w.set("karpenter_enabled=false")

	require.Equal(t, []string{
		"update_node_group", "delete_object NodeOverlay/cheap", "edit_deployment karpenter", "edit_deployment cluster-autoscaler",
		"apply_object NodePool/workload", "drain_nodes NodePool/workload", "delete_object NodePool/workload", "delete_object EC2NodeClass/workload",
	}, outline(p))
	require.Equal(t, []string{"removes_pool"}, riskCodes(p.Risks))
}

func TestAutoscalerKeepsTheOtherGroups(t *testing.T) {
	w := classicWorld(t, "karpenter_auth_mode=true")
	w.add(w.newGroup("prod-additional-gpu", "g5.xlarge", 2))
	w.addAutoscaler("./cluster-autoscaler", "--node-group-auto-discovery", "asg:tag=x", "--v=4", "--nodes=1:100:asg-"+w.cluster.Groups[0].Name)

	planned := w.set("karpenter_enabled=true").Steps
	change := specOf[steps.EditDeployment](t, planned[slices.IndexFunc(planned, func(step rack.Step) bool { return step.Target == k8s.AutoscalerName })])

	require.Nil(t, change.Edit.Replicas)
	require.Equal(t, []string{"./cluster-autoscaler", "--v=4"}, *change.Edit.Command)
	require.Equal(t, []string{"--nodes=2:100:asg-prod-additional-gpu"}, *change.Edit.Args)
	require.Equal(t, w.cluster.Autoscaler.Containers[0].Command, *change.Restore.Command)
}

func TestTurningKarpenterOnBlockers(t *testing.T) {
	for code, c := range map[string]struct {
		prepare func(*world)
		says    string
	}{
		"karpenter_crds_missing":       {func(w *world) { w.cluster.KarpenterKinds = nil }, "helm upgrade --install karpenter-crd"},
		"karpenter_controller_missing": {func(w *world) { w.cluster.Controller = nil }, "settings.clusterName=prod"},
		"controller_intolerant":        {func(w *world) { w.cluster.Controller.Tolerations = nil }, "convox.io/system-node=true:NoSchedule"},
		"version_group_limit": {func(w *world) {
			w.rack.Version.Patch = 6
			w.run(2, 11)
		}, "desired capacity 11 can't be greater than max size 10"},
	} {
		t.Run(code, func(t *testing.T) {
			w := classicWorld(t, "karpenter_auth_mode=true")
			c.prepare(w)
			require.Contains(t, message(t, w.set("karpenter_enabled=true").Blockers, code), c.says)
		})
	}
}

func TestRollingEditsComeLateAndAreCounted(t *testing.T) {
	w := karpenterWorld(t, "karpenter_arch=amd64,arm64")
	w.addPoolNodes("workload", 4, "kubernetes.io/arch=amd64", "karpenter.sh/capacity-type=on-demand", "kubernetes.io/os=linux")

	p := w.set("karpenter_node_labels=team=a", perZone+"=2")
	require.Equal(t, []string{"update_node_group", "apply_object NodePool/workload"}, outline(p))
	require.Equal(t, 4, p.NodesReplaced)
	require.Regexp(t, `every node of pool workload \(4 nodes now\).*labels.*10%`, message(t, p.Warnings, "rolls_nodes"))

	p = w.set("karpenter_cpu_limit=200", perZone+"=2")
	require.Equal(t, []string{"apply_object NodePool/workload", "update_node_group"}, outline(p))
	require.Zero(t, p.NodesReplaced)

	require.Zero(t, w.set("karpenter_arch=amd64").NodesReplaced)
	p = w.set("karpenter_arch=arm64")
	require.Equal(t, 4, p.NodesReplaced)
	require.Equal(t, []string{"architecture_change"}, riskCodes(p.Risks))
}

func TestRenamingAPoolCreatesBeforeItDeletes(t *testing.T) {
	p := karpenterWorld(t, pools+`[{"name":"old"}]`).set(pools + `[{"name":"new"}]`)

	require.Equal(t, []string{
		"apply_object EC2NodeClass/new", "apply_object NodePool/new", "apply_object NodePool/old", "drain_nodes NodePool/old",
		"delete_object NodePool/old", "delete_object EC2NodeClass/old",
	}, outline(p))
}

func TestAHandEditStopsOnlyTheChangesThatWouldOverwriteIt(t *testing.T) {
	w := karpenterWorld(t)
	w.object("NodePool/workload").Spec["weight"] = int64(7)

	require.Contains(t, message(t, w.set("karpenter_cpu_limit=200").Blockers, "drift"), "weight is 7")
	require.Empty(t, w.set("karpenter_node_disk=80").Blockers)
	request := setting("karpenter_cpu_limit=200")
	request.OverwriteDrift = true
	require.Empty(t, w.plan(request).Blockers)
	require.Equal(t, []string{"overwrites_edit"}, riskCodes(w.reconcile().Risks))
}

func TestTheGateStaysOnForSomeoneElsesOverlay(t *testing.T) {
	w := karpenterWorld(t, oneOverlay)
	require.Equal(t, []string{"delete_object NodeOverlay/cheap", "edit_deployment karpenter"}, outline(w.set(overlays)))

	foreign := *w.object("NodeOverlay/cheap")
	foreign.Name = "theirs"
	w.cluster.Objects = append(w.cluster.Objects, foreign)
	require.Equal(t, []string{"delete_object NodeOverlay/cheap"}, outline(w.set(overlays)))
}

func TestTheRestartWaitsForEveryClassToHaveSubnets(t *testing.T) {
	w := karpenterWorld(t)
	require.Contains(t, message(t, w.set(oneOverlay).Warnings, "controller_restart"), "restarts")

	w.object("EC2NodeClass/workload").Conditions = nil
	require.Contains(t, message(t, w.set(oneOverlay).Blockers, "class_not_ready"), "EC2NodeClass/workload")
}

func TestInterruptionQueue(t *testing.T) {
	const enable = "karpenter_interruption_queue_enable=true"
	t.Run("created before the controller is pointed at it", func(t *testing.T) {
		require.Equal(t, []string{"create_queue", "edit_deployment karpenter"}, outline(karpenterWorld(t).set(enable)))
	})
	t.Run("deleted after the controller lets go", func(t *testing.T) {
		w := karpenterWorld(t, enable)
		w.cluster.Queue = rack.Queue{Exists: true, Ours: true, Complete: true}
		w.cluster.Controller.Containers[0].Env[k8s.EnvInterruptionQueue] = "prod"
		require.Equal(t, []string{"edit_deployment karpenter", "delete_queue"}, outline(w.set("karpenter_interruption_queue_enable=false")))
	})
	t.Run("the controller's own is left alone", func(t *testing.T) {
		w := karpenterWorld(t)
		w.cluster.Controller.Containers[0].Env[k8s.EnvInterruptionQueue] = "theirs"
		p := w.set(enable)
		require.Empty(t, p.Steps)
		require.Contains(t, message(t, p.Warnings, "queue_left_alone"), "theirs")
	})
}

func TestNewBudgetsAreInForceBeforeAClassRollsThePool(t *testing.T) {
	w := karpenterWorld(t, "karpenter_disruption_budget_nodes=100%")

	p := w.set("karpenter_node_disk=80", "karpenter_disruption_budget_nodes=1", "karpenter_node_labels=team=a")

	require.Equal(t, []string{"apply_object NodePool/workload", "apply_object EC2NodeClass/workload", "apply_object NodePool/workload"}, outline(p))
	require.Equal(t, []rack.FieldDiff{{Path: "spec.disruption.budgets", Old: `[{"nodes":"100%"}]`, New: `[{"nodes":"1"}]`}}, p.Steps[0].Diff)
	require.Equal(t, specOf[steps.ApplyObject](t, p.Steps[0]).Object, *specOf[steps.ApplyObject](t, p.Steps[2]).Previous)
	require.Len(t, w.set("karpenter_node_disk=80", "karpenter_disruption_budget_nodes=1").Steps, 2)
}

func TestSomeoneElsesQueueIsNeverHandedToKarpenter(t *testing.T) {
	w := karpenterWorld(t)
	w.cluster.Queue = rack.Queue{Exists: true}
	require.Equal(t, []string{"queue_name_taken"}, codes(w.set("karpenter_interruption_queue_enable=true").Blockers))
}

func TestAQueueLeftByAFailedUndoIsDrift(t *testing.T) {
	w := karpenterWorld(t)
	w.cluster.Queue = rack.Queue{Exists: true, Ours: true, Complete: true}
	w.cluster.Controller.Containers[0].Env[k8s.EnvInterruptionQueue] = "prod"
	require.Equal(t, []string{"edit_deployment karpenter", "delete_queue"}, outline(w.reconcile()))

	found, _, err := plan.AdoptSettings(w.rack, nil, w.cluster)
	require.NoError(t, err)
	require.Equal(t, "true", found.Values["karpenter_interruption_queue_enable"])
}

func TestSettingsFromAConfigMapAreLeftAlone(t *testing.T) {
	w := karpenterWorld(t)
	w.cluster.Controller.Containers[0] = k8s.Container{Name: "controller", Indirect: []string{k8s.EnvFeatureGates, k8s.EnvInterruptionQueue}}

	p := w.set(oneOverlay, "karpenter_interruption_queue_enable=true")

	require.Equal(t, []string{"apply_object NodeOverlay/cheap"}, outline(p))
	require.Contains(t, message(t, p.Warnings, "controller_setting_left_alone"), k8s.EnvFeatureGates)
}

func TestThePaceOfARollIsTheLivePools(t *testing.T) {
	w := karpenterWorld(t)
	w.object("NodePool/workload").Spec["disruption"] = map[string]any{"consolidateAfter": "30s", "budgets": []any{map[string]any{"nodes": "100%"}}}
	require.Contains(t, message(t, w.set("karpenter_node_disk=50").Warnings, "rolls_nodes"), "100%")
}

func TestAStoppedControllerBlocksWhatWouldWaitForIt(t *testing.T) {
	w := karpenterWorld(t)
	w.cluster.Controller.Available = 0
	require.Equal(t, []string{"controller_unavailable"}, codes(w.set("karpenter_cpu_limit=200").Blockers))
	require.Empty(t, w.set(perZone+"=2").Blockers)
}

func TestGroupsToReplaceAreLabelledForTheController(t *testing.T) {
	w := classicWorld(t)
	w.cluster.Controller.Available = 0 // it selects the label

	p := w.set("karpenter_enabled=true", "karpenter_auth_mode=true", "node_disk=30")

	require.Empty(t, p.Blockers)
	require.Equal(t, []string{"set_auth_mode", "update_node_group", "apply_object EC2NodeClass/workload"}, outline(p)[:3])
}

func TestOnlyAClassWithoutSubnetsStopsOverlays(t *testing.T) {
	w := karpenterWorld(t, oneOverlay)
	w.editAsIf(pools + `[{"name":"theirs"}]`)
	w.object("NodePool/theirs").Labels = nil
	class := w.object("EC2NodeClass/theirs")
	class.Labels, class.Conditions = nil, nil
	w.cluster.Pods = []k8s.Pod{{Namespace: k8s.SystemNamespace, Name: "karpenter-1", Node: "node-0-0", Owner: k8s.Owner{Kind: "Deployment", Name: "karpenter"}}}
	harmed := map[string]string{
		"node_disk=30":                             "the drain restarts the controller",
		pools + `[{"name":"batch"}]`:               "the new NodePool/batch could launch no node",
		strings.Replace(oneOverlay, "10", "20", 1): "NodeOverlay/cheap would not take effect",
		"karpenter_interruption_queue_enable=true": "once the controller has restarted",
	}
	requireNoneBlocked := func() {
		t.Helper()
		for change := range harmed {
			require.NotContains(t, codes(w.set(change).Blockers), "class_not_ready", change)
		}
	}

	for change, harm := range harmed {
		require.Contains(t, message(t, w.set(change).Blockers, "class_not_ready"), harm)
	}
	require.Contains(t, codes(w.set("node_type=m5.large").Blockers), "class_not_ready")
	require.Empty(t, w.set("karpenter_cpu_limit=200").Blockers)
	require.Empty(t, w.set(overlays).Blockers, "the gate goes off")

	class.Zones = []rack.Zone{{Name: "us-east-2a"}}
	requireNoneBlocked()
	class.Zones, class.Deleting = nil, true
	requireNoneBlocked()
	w.deleteObjects(class.ID())
	requireNoneBlocked()
}

func TestAPoolMustSuitItsImagesAndSubnets(t *testing.T) {
	const pinned = `karpenter_config={"ec2NodeClass":{"amiFamily":"AL2023","amiSelectorTerms":[{"id":"ami-0123"}]}}`
	w := karpenterWorld(t, pinned)
	class := w.object("EC2NodeClass/workload")
	class.Zones = []rack.Zone{{Name: "us-east-2c"}}
	class.Images = []rack.Image{{ID: "ami-0123", Requirements: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelArchStable, Operator: "In", Values: []string{"amd64"}},
		{Key: "karpenter.k8s.aws/instance-gpu-count", Operator: "DoesNotExist"},
	}}}

	for change, says := range map[string]string{
		"karpenter_arch=arm64":                              "ami-0123 needs kubernetes.io/arch In [amd64]",
		"karpenter_instance_families=g5":                    "no image of EC2NodeClass/workload",
		pools + `[{"name":"big","instance_families":"p5"}]`: "EC2NodeClass/big has subnets only in us-east-2c",
	} {
		require.Contains(t, message(t, w.set(change).Blockers, "pool_cannot_launch"), says)
	}
	both := w.set("karpenter_arch=amd64,arm64")
	require.Empty(t, both.Blockers)
	require.Contains(t, message(t, both.Warnings, "architecture_without_image"), "allows arm64")

	// The new image is not known yet, and the pool is judged only once both objects are written.
	p := w.set("karpenter_arch=arm64", strings.Replace(pinned, "0123", "0456", 1))
	require.Empty(t, p.Blockers)
	require.Empty(t, specOf[steps.ApplyObject](t, p.Steps[0]).Launching)
	require.Equal(t, []string{"workload"}, specOf[steps.ApplyObject](t, p.Steps[1]).Launching)

	class.Images[0].Requirements[0].Values = []string{"arm64"}
	p = w.set("karpenter_cpu_limit=200")
	require.Empty(t, p.Blockers)
	require.Contains(t, codes(p.Warnings), "pool_cannot_launch")
	require.Empty(t, specOf[steps.ApplyObject](t, p.Steps[0]).Launching)
}

func TestAControllerEditNeedsRoomToRollOut(t *testing.T) {
	noPool := &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: k8s.LabelNodePool, Operator: "DoesNotExist"}},
	}}}}
	for name, c := range map[string]struct {
		nodes, replicas, minAvailable int
		prepare                       func(*world)
		blocked, warned               bool
	}{
		"the chart on one node":      {nodes: 1, replicas: 2, minAvailable: 1, blocked: true},
		"the chart on two nodes":     {nodes: 2, replicas: 2, minAvailable: 1},
		"one replica that may stop":  {nodes: 1, replicas: 1},
		"two replicas that may stop": {nodes: 1, replicas: 2},
		"one that must stay":         {nodes: 1, replicas: 1, minAvailable: 1, blocked: true},
		"a pool could add a node": {nodes: 1, replicas: 1, minAvailable: 1, warned: true,
			prepare: func(w *world) { w.cluster.Controller.Exclusion.NodeAffinity = nil }},
		"the spare node is cordoned": {nodes: 2, replicas: 1, minAvailable: 1, blocked: true,
			prepare: func(w *world) { w.cluster.Nodes[1].Cordoned = true }},
		"paused": {nodes: 2, replicas: 2, minAvailable: 1, blocked: true, prepare: func(w *world) { w.cluster.Controller.Paused = true }},
	} {
		t.Run(name, func(t *testing.T) {
			w := karpenterWorld(t, "high_availability=false")
			w.run(0, c.nodes)
			controller := w.cluster.Controller
			controller.Replicas, controller.Available = c.replicas, min(c.replicas, c.nodes)
			controller.Exclusion = &k8s.Exclusion{TopologyKeys: []string{corev1.LabelHostname}, NodeAffinity: noPool}
			controller.MinAvailable = c.minAvailable
			if c.prepare != nil {
				c.prepare(w)
			}
			if !c.warned {
				w.addPoolNodes("workload", 2)
			}
			for _, change := range []string{oneOverlay, "karpenter_interruption_queue_enable=true"} {
				p := w.set(change)
				require.Equal(t, c.blocked, slices.Contains(codes(p.Blockers), "controller_rollout_stuck"))
				require.Equal(t, c.warned, slices.Contains(codes(p.Warnings), "controller_rollout_stuck"))
			}
			require.Empty(t, w.set("karpenter_cpu_limit=200").Blockers)
		})
	}
}

func TestAPriceOverlayMayReplaceNodes(t *testing.T) {
	w := karpenterWorld(t, oneOverlay, pools+`[{"name":"calm","consolidation_policy":"WhenEmpty"},{"name":"idle"}]`)
	w.addPoolNodes("workload", 3)
	w.addPoolNodes("calm", 1)
	repriced := func(change string) (found []string) {
		for _, warning := range w.set(change).Warnings {
			if warning.Code == "reprices_nodes" {
				found = append(found, warning.Resource)
			}
		}
		return found
	}

	require.Equal(t, []string{"NodePool/workload"}, repriced(strings.Replace(oneOverlay, "-10%", "+50%", 1)))
	require.Equal(t, []string{"NodePool/workload"}, repriced(overlays))
	require.Empty(t, repriced(strings.Replace(oneOverlay, `"-10%"`, `"-10%","capacity":{"a.io/b":"1"}`, 1)))
}

func TestTurningKarpenterOffLeavesAnAutoscalerThatFindsTheGroups(t *testing.T) {
	const (
		program   = "./cluster-autoscaler"
		discovery = "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/prod"
		balance   = "--balance-similar-node-groups"
	)
	for name, c := range map[string]struct {
		replicas      int
		saved         string
		command, want []string
	}{
		"stopped by Convox":         {0, "", []string{program}, []string{program, discovery, balance}},
		"confined by Convox":        {1, "", []string{program, "--nodes=1:5:asg-gpu", "--nodes=0:2:self-managed"}, []string{program, "--nodes=0:2:self-managed", discovery, balance}},
		"stopped by rackd":          {0, `{"replicas":2}`, []string{program, discovery}, []string{program, discovery}},
		"rewritten since by Convox": {0, `{"replicas":1}`, []string{program}, []string{program, discovery, balance}},
		"confined, then stopped":    {0, `{"container":"cluster-autoscaler","command":["` + program + `","` + discovery + `"]}`, []string{program}, []string{program, discovery}},
		"a damaged annotation":      {0, `{`, []string{program, balance}, []string{program, balance, discovery}},
	} {
		t.Run(name, func(t *testing.T) {
			w := karpenterWorld(t)
			w.add(w.newGroup("gpu", "g5.xlarge", 1))
			w.addAutoscaler(c.command...)
			if w.cluster.Autoscaler.Replicas = c.replicas; c.saved != "" {
				w.cluster.Autoscaler.Annotations = map[string]string{"rackd/before-karpenter": c.saved}
			}

			planned := w.set("karpenter_enabled=false").Steps
			change := specOf[steps.EditDeployment](t, planned[slices.IndexFunc(planned, func(step rack.Step) bool { return step.Target == k8s.AutoscalerName })])

			require.Positive(t, ptr.Deref(change.Edit.Replicas, c.replicas))
			require.Equal(t, c.want, ptr.Deref(change.Edit.Command, c.command))
			require.Equal(t, c.command, ptr.Deref(change.Restore.Command, c.want))
		})
	}
}

func TestTheDrainOfAPoolIsWordedForItsNodes(t *testing.T) {
	w := karpenterWorld(t)
	summaries := func() (all []string) {
		for _, step := range w.set("karpenter_enabled=false").Steps {
			all = append(all, step.Summary)
		}
		return all
	}
	require.Contains(t, summaries(), "make sure that no node is left in pool workload")
	w.addPoolNodes("workload", 1)
	require.Contains(t, summaries(), "cordon and drain 1 node of pool workload in 1 wave")
}
