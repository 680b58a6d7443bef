package cloud

import (
	"encoding/json"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

// with is a copy of the object with one field of its spec set. Its numbers are floats, as after storage.
func (r *kubeRig) with(object rack.Object, value any, path ...string) (changed rack.Object) {
	stored, err := json.Marshal(object)
	r.ok(err)
	r.ok(json.Unmarshal(stored, &changed))
	r.ok(unstructured.SetNestedField(changed.Spec, value, path...))
	return changed
}

func (r *kubeRig) live(object rack.Object) rack.Object {
	r.Helper()
	live, err := r.kube.Object(r.ctx, object.Kind, object.Name)
	r.ok(err)
	return live
}

// applyExactly checks that the dry run writes nothing, and that the apply leaves just this spec.
func (r *kubeRig) applyExactly(object rack.Object) rack.Object {
	r.Helper()
	r.writes.Store(0)
	r.ok(r.kube.DryRunObject(r.ctx, object))
	require.Zero(r, r.writes.Load())
	applied, err := r.kube.ApplyObject(r.ctx, object)
	r.ok(err)
	want, err := json.Marshal(karpenter.Defaulted(object).Spec)
	r.ok(err)
	got, err := json.Marshal(applied.Spec)
	r.ok(err)
	require.JSONEq(r, string(want), string(got))
	return applied
}

func (r *kubeRig) awaitCondition(object rack.Object, kind, status, reason string) {
	r.Helper()
	r.await(object.ID()+" has "+kind+"="+status, func() bool {
		live := r.live(object)
		return slices.ContainsFunc(live.Conditions, func(c rack.Condition) bool {
			return c.Type == kind && c.Status == status && c.Reason == reason && c.Generation == live.Generation
		})
	})
}

func (r *kubeRig) claims(pool string) int {
	claims, err := r.kube.NodeClaims(r.ctx, pool)
	r.ok(err)
	return len(claims)
}

func TestKubeWithoutKarpenter(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		_, pool := r.workloadPool()
		_, err := r.kube.Objects(r.ctx, pool.Kind)
		r.fails(err, NotFound, "list nodepools")
		_, err = r.kube.ApplyObject(r.ctx, pool)
		r.fails(err, NotFound, "apply NodePool/workload")
		r.fails(r.kube.DryRunObject(r.ctx, pool), NotFound, "check NodePool/workload")
		r.ok(r.kube.DeleteObject(r.ctx, pool.Kind, pool.Name))
		require.Zero(r, r.claims(pool.Name))
	})
}

func TestKubeApplyObject(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		r.ok(r.sim.InstallKarpenter(nil))
		class, pool := r.workloadPool()
		r.ok(r.kube.DryRunObject(r.ctx, pool))
		_, err := r.kube.Object(r.ctx, pool.Kind, pool.Name)
		r.fails(err, NotFound, "workload")

		created := r.applyExactly(pool)
		require.True(r, created.Ours())
		require.EqualValues(r, 1, created.Generation)
		r.awaitCondition(pool, "NodeClassReady", "False", "NodeClassNotFound")
		r.applyExactly(class)
		r.awaitCondition(pool, "Ready", "True", "Ready")
		require.EqualValues(r, 1, r.applyExactly(pool).Generation)
		require.EqualValues(r, 1, r.writes.Load(), "an object that is ours needs no takeover")

		require.EqualValues(r, 2, r.applyExactly(r.with(pool, 7.0, "weight")).Generation)
		r.awaitCondition(pool, "Ready", "True", "Ready")
		r.applyExactly(r.with(pool, map[string]any{}, "limits"))
		r.applyExactly(r.with(pool, map[string]any{}, "template", "metadata", "labels"))
		r.applyExactly(r.with(pool, map[string]any{"consolidateAfter": "1m"}, "disruption"))
		unlabelled := r.with(pool, 1.0, "weight")
		unstructured.RemoveNestedField(unlabelled.Spec, "template", "metadata")
		r.applyExactly(unlabelled)
		for range 2 {
			r.applyExactly(r.with(class, map[string]any{}, "metadataOptions"))
		}
		last := r.applyExactly(pool)

		for words, bad := range map[string]rack.Object{
			"field not declared in schema": r.with(pool, "1h", "ttl"),
			"spec.weight":                  r.with(pool, 101.0, "weight"),
			"immutable":                    r.with(pool, "Other", "template", "spec", "nodeClassRef", "kind"),
		} {
			r.fails(r.kube.DryRunObject(r.ctx, bad), Refused, words)
			_, err := r.kube.ApplyObject(r.ctx, bad)
			r.fails(err, Refused, words)
		}
		require.Equal(r, last.Generation, r.live(pool).Generation)
		r.fails(r.kube.DeleteObject(r.ctx, pool.Kind, ""), Refused, "name may not be empty")
	})
}

func TestKubeApplyObjectTakesOverOtherManagersFields(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		class, pool := r.workloadPool()
		// A class may not have both a role and a profile, so a mixture of the two specs is refused.
		theirClass := r.with(class, "nodes", "instanceProfile")
		delete(theirClass.Spec, "role")
		r.ok(r.sim.InstallKarpenter([]rack.Object{theirClass, r.with(pool, 5.0, "weight")}))
		handEdit := func(o *rack.Object) {
			o.Labels["team"] = "ops"
			o.Spec = r.with(r.with(*o, "4", "limits", "nvidia.com/gpu"), "x", "template", "metadata", "annotations", "note").Spec
		}
		r.ok(r.sim.EditObject(pool.Kind, pool.Name, handEdit))
		before := r.live(pool)
		require.False(r, before.Ours())

		r.fails(r.kube.DryRunObject(r.ctx, r.with(pool, "1h", "ttl")), Refused, "ttl")
		r.fails(r.kube.DryRunObject(r.ctx, r.with(pool, 101.0, "weight")), Refused, "spec.weight")
		r.ok(r.kube.DryRunObject(r.ctx, pool))
		require.Equal(r, before, r.live(pool))

		applied := r.applyExactly(pool)
		require.True(r, applied.Ours())
		require.Equal(r, "ops", applied.Labels["team"])
		require.Equal(r, before.Generation+1, applied.Generation)
		require.Equal(r, before.Conditions, applied.Conditions)

		r.ok(r.sim.EditObject(pool.Kind, pool.Name, handEdit))
		r.applyExactly(pool)
		require.False(r, r.applyExactly(before).Ours(), "a rollback gives the object back as it was")

		r.applyExactly(class)
		raw, err := r.kube.(*kube).object(r.ctx, class.Kind, class.Name)
		r.ok(err)
		require.Equal(r, []string{"karpenter.k8s.aws/termination"}, raw.Metadata.Finalizers)

		// One empty entry clears the managed fields, as a restore from a backup does.
		r.ok(r.kube.(*kube).do(r.ctx, kubeCall{
			verb: http.MethodPatch, path: objectPath(pool.Kind, pool.Name), patch: types.MergePatchType,
			body: map[string]metav1.ObjectMeta{"metadata": {ManagedFields: []metav1.ManagedFieldsEntry{{}}}},
		}, nil))
		r.applyExactly(pool)
	})
}

func TestKubeSeesKarpentersVerdicts(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		class, pool := r.workloadPool()
		r.ok(r.sim.InstallKarpenter([]rack.Object{class, pool}))
		remove := r.sim.AddJudge(func(o rack.Object) kubesim.Verdict {
			if o.Spec["userData"] == "broken" {
				return kubesim.NoAMIs
			}
			return kubesim.Verdict{}
		})
		r.applyExactly(r.with(class, "broken", "userData"))
		r.awaitCondition(class, "AMIsReady", "False", "AMINotFound")
		r.awaitCondition(pool, "Ready", "False", "UnhealthyDependents")
		remove()
		r.awaitCondition(pool, "Ready", "True", "Ready")

		overlay := rack.Object{Kind: rack.KindNodeOverlay, Name: "discount", Spec: map[string]any{
			"priceAdjustment": "-10%", "requirements": []any{map[string]any{"key": "kubernetes.io/arch", "operator": "In", "values": []any{"arm64"}}},
		}}
		r.ok(r.sim.PutObject(overlay))
		require.Empty(r, r.live(overlay).Conditions, "the gate is off")
		r.sim.SetVerdict(overlay.Kind, overlay.Name, kubesim.Conflict)
		r.ok(r.kube.EditDeployment(r.ctx, k8s.SystemNamespace, k8s.ControllerName, k8s.DeploymentEdit{
			Container: "controller", Env: map[string]*string{"FEATURE_GATES": new("NodeOverlay=true")},
		}))
		r.awaitCondition(overlay, "ValidationSucceeded", "False", "Conflict")
	})
}

func TestKubeDeleteObjectWaitsForClaims(t *testing.T) {
	onBothServers(t, func(r *kubeRig) {
		class, pool := r.workloadPool()
		r.ok(r.sim.InstallKarpenter([]rack.Object{class, pool}))
		r.ok(r.sim.PutWorkload(kubesim.Workload{Name: "web", Replicas: 1, NodeSelector: map[string]string{k8s.LabelNodePool: pool.Name}}))
		web := r.pods()[0]
		require.True(r, web.Ready, "the pool launched a node for it")
		_, err := r.sim.AddPoolNodes(pool.Name, 2)
		r.ok(err)
		require.Equal(r, 3, r.claims(pool.Name))
		require.Zero(r, r.claims("other"))
		nodes, err := r.kube.Nodes(r.ctx, k8s.LabelNodePool)
		r.ok(err)
		require.Len(r, nodes, 3)
		require.False(r, karpenter.Drifts(pool, nodes[0]))

		r.sim.SetDelay(time.Hour)
		r.ok(r.kube.DeleteObject(r.ctx, class.Kind, class.Name))
		r.ok(r.kube.DeleteObject(r.ctx, pool.Kind, pool.Name))
		r.ok(r.kube.DeleteObject(r.ctx, pool.Kind, pool.Name))
		r.await("the claims are being deleted", func() bool { return len(r.sim.PoolDeletions()) == 3 })
		require.Contains(r, r.sim.PoolDeletions(), kubesim.PoolDeletion{Pool: pool.Name, Node: web.Node, Pods: []string{web.ID()}})
		require.Equal(r, 3, r.claims(pool.Name))
		require.True(r, r.live(class).Deleting)

		r.sim.SetDelay(0)
		r.await("the class is gone", func() bool {
			classes, err := r.kube.Objects(r.ctx, class.Kind)
			return err == nil && len(classes) == 0
		})
		require.Zero(r, r.claims(pool.Name))
		nodes, err = r.kube.Nodes(r.ctx, k8s.LabelNodePool)
		r.ok(err)
		require.Empty(r, nodes)
	})
}
