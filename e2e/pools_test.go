package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
	"github.com/rackd/rackd/internal/sandbox/kubetest"
)

const poolsParam = "additional_karpenter_nodepools_config"

// workloadSpec is the live spec of the workload pool or of its class, as JSON.
func (s scene) workloadSpec(kind rack.Kind) string {
	text, err := json.Marshal(s.object(kind, "workload").Spec)
	require.NoError(s.t, err)
	return string(text)
}

// runBatchPods starts a Deployment that selects the nodes labelled tier=batch, and waits for its pods.
func (s scene) runBatchPods() {
	require.NoError(s.t, s.Kube.PutWorkload(kubesim.Workload{Name: "jobs", Replicas: 2, NodeSelector: map[string]string{"tier": "batch"}}))
	racktest.Until(s.t, "the pods to run", func() bool {
		deployment, err := s.Kube.Deployment("default", "jobs")
		return err == nil && deployment.RolledOut
	})
}

func TestRenamingAPoolMovesItsPodsFirst(t *testing.T) {
	onBothServers(t, karpenterRack, func(t *testing.T, s scene) {
		s.Change(poolsParam + `=[{"name":"old","labels":"tier=batch"}]`)
		s.requireOrder("patch ec2nodeclasses old", "patch nodepools old")
		s.runBatchPods()
		theirs := s.object(rack.KindNodePool, "workload")
		require.NoError(t, s.Kube.PutObject(rack.Object{Kind: theirs.Kind, Name: "theirs", Spec: theirs.Spec}))

		rename := poolsParam + `=[{"name":"new","labels":"tier=batch"}]`
		_ = s.Refused(client.CodeConfirmationRequired, rename)
		s.Change(rename)

		s.requireOrder("patch nodepools new", "patch nodepools old", "patch nodes", "pods/eviction", "delete nodepools old", "delete ec2nodeclasses old")
		require.Equal(t, []string{"new", "theirs", "workload"}, s.objectNames(rack.KindNodePool))
		require.Equal(t, []string{"new", "workload"}, s.objectNames(rack.KindNodeClass))
		s.requireSound()
	})
}

func TestAFailedConditionRestoresTheObjects(t *testing.T) {
	onBothServers(t, karpenterRack, func(t *testing.T, s scene) {
		class, pool := s.workloadSpec(rack.KindNodeClass), s.workloadSpec(rack.KindNodePool)
		_, err := s.Kube.AddPoolNodes("workload", 3)
		require.NoError(t, err)
		s.Kube.AddJudge(func(object rack.Object) kubesim.Verdict {
			if text, _ := json.Marshal(object.Spec); strings.Contains(string(text), "v20200101") {
				return kubesim.NoAMIs
			}
			return kubesim.Verdict{}
		})
		change := []string{
			`karpenter_config={"ec2NodeClass":{"amiSelectorTerms":[{"alias":"al2023@v20200101"}],"tags":{"Team":"web"}}}`,
			poolsParam + `=[{"name":"batch"}]`,
		}
		require.Equal(t, 3, s.Plan(change...).NodesReplaced)

		require.Contains(t, s.rolledBack(s.Set(change...), rack.FailureNotReady), "AMISelector did not match any AMIs")

		require.JSONEq(t, class, s.workloadSpec(rack.KindNodeClass))
		require.JSONEq(t, pool, s.workloadSpec(rack.KindNodePool))
		require.Equal(t, []string{"workload"}, s.objectNames(rack.KindNodePool))
		require.Equal(t, []string{"workload"}, s.objectNames(rack.KindNodeClass))
		s.requireSound()
	})
}

func TestARollbackDrainsANewPoolBeforeItGoes(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	s.HoldJoins()
	apply := s.Set(poolsParam+`=[{"name":"batch","labels":"tier=batch"}]`, perZone(2))
	s.awaitEvent(apply, "raising node group")
	s.runBatchPods()

	s.env.Cancel(apply)
	s.awaitEvent(apply, "of Deployment default/jobs is Pending")
	require.Contains(t, s.objectNames(rack.KindNodePool), "batch")

	require.NoError(t, s.Kube.RemoveWorkload(kubesim.Workload{Name: "jobs"}))
	s.rolledBack(apply, rack.FailureCancelled)
	require.Equal(t, []string{"workload"}, s.objectNames(rack.KindNodePool))
	s.requireSound()
}

func TestAStaleReadyDoesNotCount(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	s.Kube.SetVerdict(rack.KindNodePool, "workload", kubesim.Verdict{Withhold: true})

	s.rolledBack(s.Set("karpenter_cpu_limit=200", "terraform_update_timeout=2s"), rack.FailureDeadline)

	s.requireSound()
}

func TestKubectlTakesTheManifests(t *testing.T) {
	t.Parallel()
	server := kubetest.Server(t)
	s := newScene(t, sandbox.Spec{Karpenter: true, Real: server, Values: rack.Values{overlaysParam: gpuOverlay}})
	manifests := s.env.Get(s.Path("/manifests"), "Accept: application/yaml")
	require.Equal(t, http.StatusOK, manifests.Status)

	home := t.TempDir()
	file := filepath.Join(home, "manifests.yaml")
	require.NoError(t, os.WriteFile(file, []byte(manifests.Body), 0o600))
	kubectl := exec.CommandContext(t.Context(), "kubectl", "--server", server.Host, "--token", server.BearerToken,
		"--insecure-skip-tls-verify", "apply", "--validate=strict", "-f", file)
	kubectl.Env = []string{"HOME=" + home}
	output, err := kubectl.CombinedOutput()

	require.NoError(t, err, string(output))
	require.Equal(t, 3, strings.Count(string(output), " configured\n"), string(output))
	s.requireSound()
}

func TestARollbackDoesNotWaitForPodsThatWerePendingBefore(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	require.NoError(t, s.Kube.PutWorkload(kubesim.Workload{Name: "jobs", Replicas: 2, NodeSelector: map[string]string{"tier": "batch"}}))
	s.HoldJoins()
	apply := s.Set(poolsParam+`=[{"name":"batch","labels":"tier=batch"}]`, perZone(2))
	s.awaitEvent(apply, "raising node group")
	s.runBatchPods()

	s.env.Cancel(apply)

	s.rolledBack(apply, rack.FailureCancelled)
	s.requireSound()
}
