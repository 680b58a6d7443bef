package cloud

import (
	"errors"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// kubeRefusal sorts an answer of the API server. answered is false if err is not one.
func kubeRefusal(op string, err error) (refusal *Error, answered bool) {
	failed, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return nil, false
	}
	status := failed.Status()
	refusal = &Error{Fault: kubeFault(status), Op: op, Code: string(status.Reason), Message: status.Message}
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		refusal.Fault = Busy
		refusal.Message += " " + cause.Message // this part names the budget
	}
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		refusal.Fault = Busy // the pod is about to go with its namespace
	}
	return refusal, true
}

// kubeMisleading lists the answers whose HTTP status points the wrong way, by words in their message.
var kubeMisleading = []struct {
	code  int32
	words string
	fault Fault
}{
	{http.StatusInternalServerError, "failed to create typed patch object", Refused}, // server-side apply met an unknown field
	{http.StatusInternalServerError, "more than one PodDisruptionBudget", Busy},
	{http.StatusForbidden, "pdb disruptions allowed is negative", Busy},
	{http.StatusForbidden, "DisruptedPods map too big", Busy},
	{http.StatusForbidden, "denied the request", Refused}, // an admission webhook, not our permissions
	{http.StatusForbidden, "denied request", Refused},     // an admission policy
}

func kubeFault(status metav1.Status) Fault {
	for _, answer := range kubeMisleading {
		if status.Code == answer.code && strings.Contains(status.Message, answer.words) {
			return answer.fault
		}
	}
	switch status.Code {
	case http.StatusUnauthorized, http.StatusForbidden:
		return Denied
	case http.StatusNotFound:
		return NotFound
	case http.StatusConflict:
		return Busy
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusGone: // Gone: a list's page token expired
		return Transient
	}
	if status.Code >= http.StatusInternalServerError {
		return Transient
	}
	return Refused
}

// Unauthenticated reports whether the API server did not accept a token. EKS checks each new one
// with STS, so that may be a passing failure of theirs.
func Unauthenticated(err error) bool {
	failed, ok := errors.AsType[*Error](err)
	return ok && failed.Code == string(metav1.StatusReasonUnauthorized)
}
