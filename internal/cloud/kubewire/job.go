package kubewire

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/k8s"
)

// JobOf converts a Job.
func JobOf(j *batchv1.Job) k8s.Job {
	const defaultBackoffLimit = 6
	failed := int(j.Status.Failed)
	if uncounted := j.Status.UncountedTerminatedPods; uncounted != nil {
		failed += len(uncounted.Failed)
	}
	retries := max(0, int(ptr.Deref(j.Spec.BackoffLimit, defaultBackoffLimit))-failed)
	action := evictionAction(j.Spec.PodFailurePolicy)
	// A Job with a failed index runs the others, and then fails.
	if action == batchv1.PodFailurePolicyActionFailJob || action == batchv1.PodFailurePolicyActionFailIndex || ptr.Deref(j.Spec.BackoffLimitPerIndex, 1) == 0 {
		retries = 0
	}
	job := k8s.Job{Namespace: j.Namespace, Name: j.Name}
	if action != batchv1.PodFailurePolicyActionIgnore {
		job.Retries = &retries
	}
	return job
}

// evictionAction is that of the first rule to match an evicted pod, which is taken to die of SIGTERM.
func evictionAction(policy *batchv1.PodFailurePolicy) batchv1.PodFailurePolicyAction {
	const terminated = 143
	for _, rule := range ptr.Deref(policy, batchv1.PodFailurePolicy{}).Rules {
		codes := rule.OnExitCodes
		byCode := codes != nil && slices.Contains(codes.Values, terminated) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
		if byCode || slices.ContainsFunc(rule.OnPodConditions, func(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return pattern.Type == corev1.DisruptionTarget && (pattern.Status == "" || pattern.Status == corev1.ConditionTrue)
		}) {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}
