package kubewire

import (
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"
)

func TestAJobsRetries(t *testing.T) {
	const disruption = `onPodConditions: [{type: DisruptionTarget}]`
	rules := func(list string) string { return `spec: {backoffLimit: 2, podFailurePolicy: {rules: [` + list + `]}}` }
	for document, want := range map[string]*int{
		`spec: {}`:                new(6),
		`spec: {backoffLimit: 0}`: new(0),
		`{spec: {backoffLimit: 4}, status: {failed: 2, uncountedTerminatedPods: {failed: [a]}}}`:                       new(1),
		`spec: {backoffLimit: 1000, backoffLimitPerIndex: 0}`:                                                          new(0),
		rules(`{action: Ignore, ` + disruption + `}`):                                                                  nil,
		rules(`{action: FailJob, ` + disruption + `}`):                                                                 new(0),
		rules(`{action: Ignore, onPodConditions: [{type: Other}]}`):                                                    new(2),
		rules(`{action: FailJob, onExitCodes: {operator: In, values: [42]}}, {action: Ignore, ` + disruption + `}`):    nil,
		rules(`{action: FailJob, onExitCodes: {operator: NotIn, values: [42]}}, {action: Ignore, ` + disruption + `}`): new(0),
	} {
		var job batchv1.Job
		require.NoError(t, yaml.UnmarshalStrict([]byte(document), &job))
		require.Equal(t, want, JobOf(&job).Retries, document)
	}
}
