package kubesim

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

const (
	classFinalizer = "karpenter.k8s.aws/termination"
	featureGates   = "FEATURE_GATES"

	conditionReady      = "Ready"
	conditionValid      = "ValidationSucceeded"
	conditionClassReady = "NodeClassReady"
)

// readyNeeds are the conditions that together make an object Ready.
var readyNeeds = map[*resource][]string{
	classes:  {"AMIsReady", "SubnetsReady", "SecurityGroupsReady", "InstanceProfileReady", conditionValid},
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
		if o.Namespace != rack.SystemNamespace {
			continue
		}
		if pod := kubewire.PodOf(o); pod.Ready && !pod.Deleting && pod.Owner == (rack.Owner{Kind: deployments.kind, Name: rack.ControllerName}) {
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
	case ready.Status != metav1.ConditionTrue:
		return Verdict{Condition: conditionClassReady, Reason: ready.Reason, Message: ready.Message}
	}
	return Verdict{}
}

// setConditions makes every condition True but for those that the verdict, or a judge's, fails.
func (p *pass) setConditions(r *resource, o *unstructured.Unstructured, own Verdict) {
	verdicts := []Verdict{own}
	for _, judge := range p.judges {
		verdicts = append(verdicts, (*judge)(p.readObject(o)))
	}
	conditions := conditionsOf(o)
	seen := len(conditions) > 0 && conditions[0].ObservedGeneration == o.GetGeneration()
	if slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Withhold }) || !seen && !p.due("status", o) {
		return
	}

	changed := false
	set := func(kind string, failure Verdict) {
		condition := metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind, ObservedGeneration: o.GetGeneration()}
		if failure.Reason != "" {
			condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, failure.Reason, failure.Message
		}
		changed = meta.SetStatusCondition(&conditions, condition) || changed
	}
	var failed []string
	for _, kind := range readyNeeds[r] {
		var failure Verdict
		if i := slices.IndexFunc(verdicts, func(v Verdict) bool { return v.Condition == kind }); i >= 0 {
			failure, failed = verdicts[i], append(failed, kind+"=False")
		}
		set(kind, failure)
	}
	if len(failed) > 0 {
		set(conditionReady, Verdict{Reason: "UnhealthyDependents", Message: strings.Join(failed, ", ")})
	} else {
		set(conditionReady, Verdict{})
	}
	if changed {
		var status map[string]any
		p.fail(recode(map[string][]metav1.Condition{"conditions": conditions}, &status))
		o = clone(o)
		o.Object["status"] = status
		p.updateStatus(r, o)
	}
}

func (p *pass) readObject(o object) rack.Object {
	var wire kubewire.Object
	p.fail(recode(o, &wire))
	return kubewire.ObjectOf(&wire)
}
