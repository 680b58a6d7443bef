package plan_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// editAsIf gives the cluster the objects that other values render to, with rackd's label.
func (w *world) editAsIf(words ...string) {
	objects, err := karpenter.Render("prod", w.input(setting(words...)).After)
	require.NoError(w.t, err)
	w.cluster.Objects = nil
	for _, object := range objects {
		object = karpenter.Defaulted(object)
		object.Conditions = []rack.Condition{{Type: "Ready", Status: "True"}}
		w.cluster.Objects = append(w.cluster.Objects, object)
	}
}

func (w *world) deleteObjects(ids ...string) {
	w.cluster.Objects = slices.DeleteFunc(w.cluster.Objects, func(object rack.Object) bool { return slices.Contains(ids, object.ID()) })
}

func (w *world) overwrite(words ...string) plan.Plan {
	request := setting(words...)
	request.OverwriteDrift = true
	return w.plan(request)
}

func TestRestatingKarpentersValuesOnAClusterWithoutDriftDoesNothing(t *testing.T) {
	w := karpenterWorld(t, oneOverlay, pools+`[{"name":"batch"}]`, "build_node_enabled=true", `karpenter_config={"ec2NodeClass":{"tags":{"a":"b"}}}`)
	w.object("NodePool/workload").Spec["weight"] = int64(7)
	w.object("EC2NodeClass/batch").Spec["detailedMonitoring"] = true
	for _, group := range w.cluster.Groups {
		group.Template.IMDSTokens, group.Template.IMDSHopLimit = params.IMDSTokens.Default, params.IMDSHopLimit.Of(nil)
	}

	effective := params.Effective(w.rack.Values)
	for _, info := range params.Catalogue() {
		if slices.Contains(info.Groups, "karpenter") || karpenter.Reads(info.Name) {
			p := w.set(info.Name + "=" + effective[info.Name])
			require.Empty(t, p.Steps, info.Name)
			require.Empty(t, p.Blockers, info.Name)
			require.Empty(t, p.Risks, info.Name)
		}
	}
}

func TestANamedValueOverwritesOnlyItsOwnFields(t *testing.T) {
	w := karpenterWorld(t, "karpenter_cpu_limit=200")
	w.editAsIf("karpenter_cpu_limit=8", "karpenter_memory_limit_gb=64", "karpenter_node_expiry=24h")

	blocker := message(t, w.set("karpenter_cpu_limit=200").Blockers, "drift")
	require.Contains(t, blocker, "spec.limits.cpu")
	require.NotContains(t, blocker, "memory")
	p := w.overwrite("karpenter_cpu_limit=200")
	require.Empty(t, p.Blockers)
	require.Empty(t, p.Risks)
	require.Equal(t, []rack.FieldDiff{{Path: "spec.limits.cpu", Old: `"8"`, New: `"200"`}}, p.Steps[0].Diff)
	require.Equal(t, p.Steps[0].Diff, karpenter.Diff(*w.object("NodePool/workload"), specOf[steps.ApplyObject](t, p.Steps[0]).Object))

	// The stored value changes here, and the rendering does not.
	require.Contains(t, message(t, w.set("karpenter_node_expiry=43200m").Blockers, "drift"), "expireAfter")
}

func TestARestatedValueThatReplacesPoolNodesIsARisk(t *testing.T) {
	w := karpenterWorld(t, "node_disk=40", "node_type=m5.large")
	w.editAsIf("karpenter_node_disk=80", "karpenter_arch=arm64")
	w.addPoolNodes("workload", 2, "kubernetes.io/arch=arm64", "karpenter.sh/capacity-type=on-demand")

	for restated, object := range map[string]string{"node_disk=40": "EC2NodeClass/workload", "node_type=m5.large": "NodePool/workload"} {
		require.Equal(t, []string{"drift"}, codes(w.set(restated).Blockers))
		p := w.overwrite(restated)
		require.Equal(t, []string{"apply_object " + object}, outline(p))
		require.Equal(t, 2, p.NodesReplaced)
		require.Equal(t, []string{"overwrites_edit"}, riskCodes(p.Risks))
	}
}

func TestRestatingCreatesWhatIsMissing(t *testing.T) {
	w := karpenterWorld(t, pools+`[{"name":"batch"}]`, oneOverlay)
	w.deleteObjects("NodePool/workload", "EC2NodeClass/workload", "NodePool/batch", "NodeOverlay/cheap")

	require.Equal(t, []string{"apply_object EC2NodeClass/workload", "apply_object NodePool/workload"}, outline(w.set("karpenter_cpu_limit=100")))
	require.Equal(t, []string{"apply_object NodePool/batch"}, outline(w.set(pools+`[{"name":"batch"}]`)))
	require.Equal(t, []string{"apply_object NodeOverlay/cheap"}, outline(w.set(oneOverlay)))
	p := w.set("karpenter_enabled=true")
	require.Len(t, p.Steps, 4)
	require.Empty(t, p.Blockers)
}

func TestRestatingRemovesWhatTheValueExcludes(t *testing.T) {
	w := karpenterWorld(t)
	w.editAsIf(pools+`[{"name":"stray"}]`, oneOverlay)

	require.Empty(t, w.set("karpenter_cpu_limit=100", "karpenter_enabled=true").Steps)
	require.Equal(t, []string{"delete_object NodeOverlay/cheap"}, outline(w.set(overlays)))
	for _, value := range []string{"", `[{"name":"other"}]`} {
		p := w.set(pools + value)
		require.Contains(t, outline(p), "delete_object NodePool/stray")
		require.Equal(t, []string{"removes_pool"}, riskCodes(p.Risks))
	}

	w.object("NodePool/stray").Labels, w.object("EC2NodeClass/stray").Labels = nil, nil
	require.Empty(t, w.set(pools).Steps, "it is someone else's")
}

func TestRestatingThatKarpenterIsOff(t *testing.T) {
	w := classicWorld(t, "karpenter_auth_mode=true")
	w.addAutoscaler("./cluster-autoscaler", "--node-group-auto-discovery=asg:tag=x")
	require.Empty(t, w.set("karpenter_enabled=false").Steps)
	require.False(t, plan.Scope(w.input(setting("karpenter_enabled=false"))).Queue)

	w.editAsIf("karpenter_enabled=true")
	w.cluster.Autoscaler.Replicas = 0
	require.Empty(t, w.set("karpenter_cpu_limit=100").Steps)
	p := w.set("karpenter_enabled=false")
	require.Subset(t, outline(p), []string{"edit_deployment cluster-autoscaler", "delete_object NodePool/workload", "delete_object EC2NodeClass/workload"})
	require.Equal(t, []string{"removes_pool"}, riskCodes(p.Risks))
}

func TestRestatingSetsTheControllerAndTheAutoscaler(t *testing.T) {
	const queue = "karpenter_interruption_queue_enable="
	t.Run("lost", func(t *testing.T) {
		w := karpenterWorld(t, oneOverlay, queue+"true")
		w.cluster.Controller.Containers[0].Env[k8s.EnvFeatureGates] = "NodeOverlay=false"
		w.addAutoscaler("./cluster-autoscaler", "--node-group-auto-discovery=asg:tag=x")

		require.Empty(t, w.set("karpenter_cpu_limit=100").Steps)
		require.Equal(t, []string{"edit_deployment karpenter"}, outline(w.set(oneOverlay)))
		require.Equal(t, []string{"create_queue", "edit_deployment karpenter"}, outline(w.set(queue+"true")))
		require.Equal(t, []string{"edit_deployment cluster-autoscaler"}, outline(w.set("karpenter_enabled=true")))
	})
	t.Run("left over", func(t *testing.T) {
		w := karpenterWorld(t)
		w.cluster.Queue = rack.Queue{Exists: true, Ours: true, Complete: true}
		w.cluster.Controller.Containers[0].Env[k8s.EnvInterruptionQueue] = "prod"
		require.Equal(t, []string{"edit_deployment karpenter", "delete_queue"}, outline(w.set(queue+"false")))
		require.False(t, plan.Scope(w.input(setting(queue+"false"))).Queue)
	})
}
