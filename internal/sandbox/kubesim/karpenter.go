package kubesim

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

const (
	classFinalizer = "karpenter.k8s.aws/termination"
	featureGates   = "FEATURE_GATES"

	conditionReady      = "Ready"
	conditionValid      = "ValidationSucceeded"
	conditionClassReady = "NodeClassReady"
	conditionImages     = "AMIsReady"
	conditionSubnets    = "SubnetsReady"
)

// readyNeeds are the conditions that together make an object Ready.
var readyNeeds = map[*resource][]string{
	classes:  {conditionImages, conditionSubnets, "SecurityGroupsReady", "InstanceProfileReady", conditionValid},
	pools:    {conditionValid, conditionClassReady},
	overlays: {conditionValid},
}

func text(o *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(o.Object, path...)
	return value
}

// conditionsOf is much cheaper than decoding the whole object, which every pass would pay for.
func conditionsOf(o *unstructured.Unstructured) []metav1.Condition {
	var conditions []metav1.Condition
	raw, _, _ := unstructured.NestedFieldNoCopy(o.Object, "status", "conditions")
	if recode(raw, &conditions) != nil {
		return nil
	}
	return conditions
}

func objectReady(o *unstructured.Unstructured) bool {
	return !deleting(o) && meta.IsStatusConditionTrue(conditionsOf(o), conditionReady)
}

// controllerState reports whether Karpenter has a running pod, and whether every such pod has
// the overlay gate on: during a rollout the old one is still the leader.
func (p *pass) controllerState() (running, overlayGate bool) {
	overlayGate = true
	for _, o := range all[*corev1.Pod](p, pods) {
		if o.Namespace != k8s.SystemNamespace {
			continue
		}
		if pod := kubewire.PodOf(o); pod.Ready && !pod.Deleting && pod.Owner == (k8s.Owner{Kind: deployments.kind, Name: k8s.ControllerName}) {
			running = true
			overlayGate = overlayGate && slices.ContainsFunc(o.Spec.Containers[0].Env, func(v corev1.EnvVar) bool {
				return v.Name == featureGates && karpenter.GateOn(v.Value)
			})
		}
	}
	return running, overlayGate
}

func (p *pass) runKarpenter() {
	p.collectClaims()
	running, overlayGate := p.controllerState()
	if !running {
		return
	}
	for _, class := range all[*unstructured.Unstructured](p, classes) {
		p.runClass(class)
	}
	for _, pool := range all[*unstructured.Unstructured](p, pools) {
		p.setConditions(pools, pool, p.classVerdict(pool))
	}
	if overlayGate {
		for _, overlay := range all[*unstructured.Unstructured](p, overlays) {
			p.setConditions(overlays, overlay, Verdict{})
		}
	}
	p.provision()
	p.runClaims()
}

func (p *pass) runClass(class *unstructured.Unstructured) {
	held := slices.Contains(class.GetFinalizers(), classFinalizer)
	switch {
	case !deleting(class) && !held:
		p.setFinalizers(classes, class, classFinalizer)
	case !deleting(class):
		p.setConditions(classes, class, Verdict{})
	case held && !slices.ContainsFunc(all[*unstructured.Unstructured](p, claims), func(claim *unstructured.Unstructured) bool {
		return text(claim, "spec", "nodeClassRef", "name") == class.GetName()
	}):
		p.setFinalizers(classes, class)
	}
}

func (p *pass) setFinalizers(r *resource, o object, finalizers ...string) {
	o = clone(o)
	o.SetFinalizers(finalizers)
	p.update(r, o, controllerManager)
}

// classVerdict is what a pool's class does to the pool's status.
func (p *pass) classVerdict(pool *unstructured.Unstructured) Verdict {
	class, exists := find[*unstructured.Unstructured](p, classes, "", text(pool, "spec", "template", "spec", "nodeClassRef", "name"))
	if !exists {
		return Verdict{Condition: conditionClassReady, Reason: "NodeClassNotFound", Message: "NodeClass not found on cluster"}
	}
	switch ready := meta.FindStatusCondition(conditionsOf(class), conditionReady); {
	case deleting(class):
		return Verdict{Condition: conditionClassReady, Reason: "NodeClassTerminating", Message: "NodeClass is Terminating"}
	case ready == nil:
		return Verdict{Withhold: true}
	case ready.Status == metav1.ConditionUnknown:
		return Verdict{Condition: conditionClassReady, Reason: "NodeClassReadinessUnknown", Message: "Node Class Readiness Unknown"}
	case ready.Status != metav1.ConditionTrue:
		return Verdict{Condition: conditionClassReady, Reason: ready.Reason, Message: ready.Message}
	}
	return Verdict{}
}

// setConditions makes every condition True but for those that the verdict, or a judge's, fails or leaves undecided.
func (p *pass) setConditions(r *resource, o *unstructured.Unstructured, own Verdict) {
	verdicts := []Verdict{own}
	for _, judge := range p.judges {
		verdicts = append(verdicts, (*judge)(p.readObject(o)))
	}
	conditions := conditionsOf(o)
	seen := slices.ContainsFunc(conditions, func(c metav1.Condition) bool { return c.ObservedGeneration == o.GetGeneration() })
	if slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Withhold }) || !seen && !p.due("status", o) {
		return
	}

	changed := false
	set := func(kind string, status metav1.ConditionStatus, reason, message string) {
		condition := metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: o.GetGeneration()}
		changed = meta.SetStatusCondition(&conditions, condition) || changed
	}
	var failed, undecided []string
	for _, kind := range readyNeeds[r] {
		switch i := slices.IndexFunc(verdicts, func(v Verdict) bool { return v.Condition == kind }); {
		case i < 0:
			set(kind, metav1.ConditionTrue, kind, "")
		case !verdicts[i].Undecided:
			set(kind, metav1.ConditionFalse, verdicts[i].Reason, verdicts[i].Message)
			failed = append(failed, kind+"=False")
		case meta.FindStatusCondition(conditions, kind) == nil:
			set(kind, metav1.ConditionUnknown, "AwaitingReconciliation", "object is awaiting reconciliation")
			fallthrough
		default:
			if old := meta.FindStatusCondition(conditions, kind); old.Status != metav1.ConditionTrue || old.ObservedGeneration != o.GetGeneration() {
				undecided = append(undecided, kind+"="+string(old.Status))
			}
		}
	}
	switch {
	case len(failed) > 0:
		set(conditionReady, metav1.ConditionFalse, "UnhealthyDependents", strings.Join(failed, ", "))
	case len(undecided) > 0:
		set(conditionReady, metav1.ConditionUnknown, "ReconcilingDependents", strings.Join(undecided, ", "))
	default:
		set(conditionReady, metav1.ConditionTrue, conditionReady, "")
	}
	if !changed {
		return
	}
	status := objectStatus{Conditions: conditions}
	if r == classes {
		p.resolveClass(o, &status)
	}
	var encoded map[string]any
	p.fail(recode(status, &encoded))
	o = clone(o)
	o.Object["status"] = encoded
	p.updateStatus(r, o)
}

func (p *pass) readObject(o object) rack.Object {
	var wire kubewire.Object
	p.fail(recode(o, &wire))
	return kubewire.ObjectOf(&wire)
}
