package kubesim

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rackd/rackd/internal/cloud/kubewire"
	"github.com/rackd/rackd/internal/k8s"
)

// runBudgets keeps the status of each PodDisruptionBudget.
func (p *pass) runBudgets() {
	for _, budget := range all[*policyv1.PodDisruptionBudget](p, budgets) {
		if status := p.budgetStatus(budget); !equality.Semantic.DeepEqual(status, budget.Status) {
			budget = clone(budget)
			budget.Status = status
			p.updateStatus(budgets, budget)
		}
	}
}

func (p *pass) budgetStatus(budget *policyv1.PodDisruptionBudget) policyv1.PodDisruptionBudgetStatus {
	rule := kubewire.BudgetOf(budget)
	expected, healthy := 0, 0
	counted := map[k8s.Owner]bool{}
	for _, o := range all[*corev1.Pod](p, pods) {
		if !rule.Covers(o.Namespace, o.Labels) {
			continue
		}
		pod := kubewire.PodOf(o)
		if pod.Ready && !pod.Deleting {
			healthy++
		}
		// A workload's pods count as many as it wants, however many it has.
		if owner, ok := p.workload(pod.Namespace, pod.Owner); !ok {
			expected++
		} else if !counted[pod.Owner] {
			counted[pod.Owner] = true
			expected += owner.Replicas
		}
	}
	share := func(of *intstr.IntOrString) int {
		n, err := intstr.GetScaledValueFromIntOrPercent(of, expected, true)
		p.fail(err)
		return n
	}
	desired := 0
	if budget.Spec.MaxUnavailable != nil {
		desired = max(0, expected-share(budget.Spec.MaxUnavailable))
	} else if budget.Spec.MinAvailable != nil {
		desired = share(budget.Spec.MinAvailable)
	}
	return policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation, ExpectedPods: int32(expected), CurrentHealthy: int32(healthy),
		DesiredHealthy: int32(desired), DisruptionsAllowed: int32(max(0, healthy-desired)),
	}
}

// evict is the Eviction API.
func (m *memory) evict(t target, body []byte) error {
	var eviction policyv1.Eviction
	if err := json.Unmarshal(body, &eviction); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	live, err := m.get(pods, t.namespace, t.name)
	if err != nil {
		return err
	}
	pod := live.(*corev1.Pod)
	if !deleting(pod) && pod.Status.Phase == corev1.PodRunning {
		if err := m.spendBudget(pod); err != nil {
			return err
		}
	}
	if options := eviction.DeleteOptions; options != nil && options.Preconditions != nil {
		if uid := options.Preconditions.UID; uid != nil && *uid != pod.UID {
			return apierrors.NewConflict(pods.groupResource(), pod.Name, errors.New("the UID in the precondition does not match the UID in record"))
		}
	}
	return m.remove(pods, pod, true)
}

func (m *memory) spendBudget(pod *corev1.Pod) error {
	var budget *policyv1.PodDisruptionBudget
	for _, o := range m.objects[budgets] {
		candidate := o.(*policyv1.PodDisruptionBudget)
		if !kubewire.BudgetOf(candidate).Covers(pod.Namespace, pod.Labels) {
			continue
		}
		if budget != nil {
			return &apierrors.StatusError{ErrStatus: metav1.Status{
				Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
				Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
			}}
		}
		budget = clone(candidate)
	}
	if budget == nil {
		return nil
	}
	status := &budget.Status
	if !kubewire.PodOf(pod).Ready && status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy {
		return nil // it is not among the pods that the budget relies on
	}
	if status.DisruptionsAllowed == 0 {
		refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
			Type:    policyv1.DisruptionBudgetCause,
			Message: fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently", budget.Name, status.DesiredHealthy, status.CurrentHealthy),
		}}
		return refusal
	}
	status.DisruptionsAllowed--
	m.store(budgets, budget)
	return nil
}
