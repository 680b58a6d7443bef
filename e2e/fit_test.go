package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

// runWeb starts Deployment default/web, and waits for its pods.
func (s scene) runWeb(replicas int, customize func(*corev1.PodSpec)) {
	require.NoError(s.t, s.Kube.PutWorkload(kubesim.Workload{Name: "web", Replicas: replicas, Customize: customize}))
	racktest.Until(s.t, "the pods to run", func() bool {
		deployment, err := s.Kube.Deployment("default", "web")
		return err == nil && deployment.RolledOut
	})
}

func (s scene) warningOf(planned client.Plan, code string) string {
	s.t.Helper()
	i := slices.Index(racktest.Codes(planned.Warnings), code)
	require.GreaterOrEqual(s.t, i, 0, "no %s among %v", code, planned.Warnings)
	return planned.Warnings[i].Message
}

func TestAPodThatOutgrowsTheNewNodesBlocksTheChange(t *testing.T) {
	onBothServers(t, sandbox.Spec{InstanceType: "m5.large"}, func(t *testing.T, s scene) {
		s.runWeb(1, func(spec *corev1.PodSpec) {
			spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("4Gi")}
		})

		require.Contains(t, s.blocked("node_type=t3.small"), "Deployment web: it needs 4Gi of memory")

		planned := s.Plan("node_type=m5.xlarge")
		require.Empty(t, planned.Blockers)
		require.NotContains(t, racktest.Codes(planned.Warnings), "pod_may_not_fit")
		require.Contains(t, s.warningOf(planned, "workload_down"), "Deployment default/web")
	})
}

func TestAHardSpreadByHostBlocksAReplacementUntilItHonorsTaints(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{})
	spread := func(policy *corev1.NodeInclusionPolicy) func(*corev1.PodSpec) {
		return func(spec *corev1.PodSpec) {
			spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, NodeTaintsPolicy: policy,
				LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
			}}
		}
	}
	s.runWeb(6, spread(nil))
	require.Contains(t, s.blocked("node_disk=50"), "nodeTaintsPolicy: Honor")

	s.runWeb(6, spread(new(corev1.NodeInclusionPolicyHonor)))
	s.Change("node_disk=50")
}

func TestThePlanWarnsOfBuildsAndJobs(t *testing.T) {
	onBothServers(t, sandbox.Spec{}, func(t *testing.T, s scene) {
		nodes, err := s.Kube.Nodes()
		require.NoError(t, err)
		require.NoError(t, s.Kube.AddPod(kubesim.Pod{Name: "build", Node: nodes[0].Name, Ends: true}))
		for job, backoffLimit := range map[string]int32{"migrate": 0, "report": 3} {
			require.NoError(t, s.Kube.AddJob("", job, backoffLimit))
			require.NoError(t, s.Kube.AddPod(kubesim.Pod{Name: job, Node: nodes[0].Name, Job: job}))
		}

		planned := s.Plan("node_disk=50")
		require.Empty(t, planned.Blockers)
		require.Contains(t, s.warningOf(planned, "waits_for_pod"), "default/build")
		require.Regexp(t, ": Job default/migrate$", s.warningOf(planned, "job_fails"))

		s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Service: sandbox.Kubernetes, Op: "list jobs"})
		require.Regexp(t, ": Job default/migrate, Job default/report$", s.warningOf(s.Plan("node_disk=50"), "job_fails"))
	})
}
