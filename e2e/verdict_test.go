package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

func TestAClassThatKarpenterLeavesUnknownRollsBack(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings(racktest.VerdictWait+"=2s"))
	s := scene{env.AddRack(karpenterRack), t, env}
	class := s.workloadSpec(rack.KindNodeClass)
	s.Kube.AddJudge(func(object rack.Object) kubesim.Verdict {
		if text, _ := json.Marshal(object.Spec); strings.Contains(string(text), "v20250101") || object.ID() == "EC2NodeClass/batch" {
			return kubesim.UnknownAlias
		}
		return kubesim.Verdict{}
	})

	message := s.rolledBack(s.Set(`karpenter_config={"ec2NodeClass":{"amiSelectorTerms":[{"alias":"al2023@v20250101"}]}}`), rack.FailureNotReady)

	for _, part := range []string{"AMIsReady is stale (True at generation 1", "Ready is Unknown (ReconcilingDependents", "AMI alias", "kubectl logs"} {
		require.Contains(t, message, part)
	}
	require.JSONEq(t, class, s.workloadSpec(rack.KindNodeClass))
	require.Contains(t, s.rolledBack(s.Set(poolsParam+`=[{"name":"batch"}]`), rack.FailureNotReady), "AMIsReady is Unknown")

	s.Kube.SetVerdict(rack.KindNodePool, "workload", kubesim.Verdict{Withhold: true})
	require.Contains(t, s.rolledBack(s.Set("karpenter_cpu_limit=200"), rack.FailureNotReady), "Ready is stale")
	s.requireSound()
}

func TestAPoolThatCanLaunchNothingIsNoSuccess(t *testing.T) {
	pin := func(id string) string {
		return `karpenter_config={"ec2NodeClass":{"amiFamily":"AL2023","amiSelectorTerms":[{"id":"` + id + `"}]}}`
	}
	onBothServers(t, karpenterRack, func(t *testing.T, s scene) {
		const says = "NodePool/workload can launch no node: no image of EC2NodeClass/workload"
		require.Contains(t, s.rolledBack(s.Set(pin("ami-0arm64")), rack.FailureNotReady), says)
		require.Contains(t, s.rolledBack(s.SetConfirmed(pin("ami-0123"), "karpenter_arch=arm64"), rack.FailureNotReady), says)

		s.Change(pin("ami-0123"))
		racktest.Until(t, "the pool to be Ready", func() bool { return s.object(rack.KindNodePool, "workload").Ready() })
		require.Contains(t, s.blocked("karpenter_arch=arm64"), says)

		s.Change(pin("ami-0arm64"), "karpenter_arch=arm64")
		s.requireSound()
	})
}

func TestARestatedValueReachesKarpentersObjects(t *testing.T) {
	onBothServers(t, karpenterRack, func(t *testing.T, s scene) {
		const limit, batch = "karpenter_cpu_limit=200", poolsParam + `=[{"name":"batch"}]`
		s.Change(limit, batch)
		require.NoError(t, s.Kube.RemoveObject(rack.KindNodePool, "batch"))
		require.NoError(t, s.Kube.EditObject(rack.KindNodePool, "workload", func(pool *rack.Object) {
			pool.Spec["weight"], pool.Spec["limits"] = 7, map[string]any{"cpu": "8", "memory": "400Gi"}
		}))

		s.Change(batch, "karpenter_memory_limit_gb=400")
		require.Equal(t, []string{"batch", "workload"}, s.objectNames(rack.KindNodePool))

		require.Contains(t, s.blocked(limit), "spec.limits.cpu")
		s.env.Expect(s.Submit(client.SetParamsRequest{Params: racktest.Values(limit), OverwriteDrift: true}), client.StatusSucceeded)
		differences := s.Drift().Differences
		require.Len(t, differences, 1)
		require.Equal(t, "spec.weight", differences[0].Field)
	})
}
