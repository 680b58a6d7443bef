package plan_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

const (
	overlays   = "karpenter_node_overlays_config="
	oneOverlay = overlays + `[{"name":"cheap","requirements":[{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["m5"]}],"priceAdjustment":"-10%"}]`
	pools      = "additional_karpenter_nodepools_config="
)

func (w *world) addAutoscaler(command ...string) {
	w.cluster.Autoscaler = &rack.Workload{Replicas: 1, Containers: []rack.Container{{Name: "cluster-autoscaler", Command: command}}}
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
	require.Equal(t, rack.GroupUpdate{Min: new(2), SetTaints: []rack.Taint{systemTaint}}, p.Steps[len(p.Steps)-1].Group.Want)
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

	steps := w.set("karpenter_enabled=true").Steps
	change := steps[slices.IndexFunc(steps, func(step rack.Step) bool { return step.Target == rack.AutoscalerName })].Deployment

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

func TestTheRestartWaitsForEveryClass(t *testing.T) {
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
		w.cluster.Controller.Containers[0].Env[rack.EnvInterruptionQueue] = "prod"
		require.Equal(t, []string{"edit_deployment karpenter", "delete_queue"}, outline(w.set("karpenter_interruption_queue_enable=false")))
	})
	t.Run("the controller's own is left alone", func(t *testing.T) {
		w := karpenterWorld(t)
		w.cluster.Controller.Containers[0].Env[rack.EnvInterruptionQueue] = "theirs"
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
	require.Equal(t, p.Steps[0].Object.Object, *p.Steps[2].Object.Previous)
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
	w.cluster.Controller.Containers[0].Env[rack.EnvInterruptionQueue] = "prod"
	require.Equal(t, []string{"edit_deployment karpenter", "delete_queue"}, outline(w.reconcile()))

	values, _, err := plan.Adopt(w.rack, nil, w.cluster)
	require.NoError(t, err)
	require.Equal(t, "true", values["karpenter_interruption_queue_enable"])
}

func TestSettingsFromAConfigMapAreLeftAlone(t *testing.T) {
	w := karpenterWorld(t)
	w.cluster.Controller.Containers[0] = rack.Container{Name: "controller", Indirect: []string{rack.EnvFeatureGates, rack.EnvInterruptionQueue}}

	p := w.set(oneOverlay, "karpenter_interruption_queue_enable=true")

	require.Equal(t, []string{"apply_object NodeOverlay/cheap"}, outline(p))
	require.Contains(t, message(t, p.Warnings, "controller_setting_left_alone"), rack.EnvFeatureGates)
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
