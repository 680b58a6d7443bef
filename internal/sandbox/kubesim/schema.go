package kubesim

import (
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

// admit defaults and validates a Karpenter object as its CRD would. live is nil for a new one.
func admit(r *resource, live object, next *unstructured.Unstructured) error {
	if r == claims || live != nil && equality.Semantic.DeepEqual(specOf(live), specOf(next)) {
		return nil
	}
	spec, _ := next.Object["spec"].(map[string]any)
	wanted := rack.Object{Kind: rack.Kind(r.kind), Name: next.GetName(), Labels: next.GetLabels(), Spec: spec}
	problems := karpenter.Check(wanted)
	if len(problems) == 0 {
		var defaulted map[string]any
		if err := recode(karpenter.Defaulted(wanted).Spec, &defaulted); err != nil {
			return err
		}
		next.Object["spec"] = defaulted
	}
	if r == pools && live != nil {
		problems = append(problems, forbiddenPoolEdits(live.(*unstructured.Unstructured), next)...)
	}
	if len(problems) == 0 {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
		Message: fmt.Sprintf("%s %q is invalid: %v", r.gvk().GroupKind(), next.GetName(), utilerrors.NewAggregate(problems)),
	}}
}

// forbiddenPoolEdits are the NodePool CRD's rules that compare with the old object.
func forbiddenPoolEdits(live, next *unstructured.Unstructured) []error {
	var problems []error
	for _, field := range []string{"group", "kind"} {
		if text(live, "spec", "template", "spec", "nodeClassRef", field) != text(next, "spec", "template", "spec", "nodeClassRef", field) {
			problems = append(problems, fmt.Errorf("spec.template.spec.nodeClassRef: nodeClassRef.%s is immutable", field))
		}
	}
	_, wasStatic, _ := unstructured.NestedFieldNoCopy(live.Object, "spec", "replicas")
	if _, static, _ := unstructured.NestedFieldNoCopy(next.Object, "spec", "replicas"); static != wasStatic {
		problems = append(problems, fmt.Errorf("spec: cannot transition NodePool %s between static and dynamic provisioning modes", next.GetName()))
	}
	return problems
}
