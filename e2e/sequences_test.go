package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/sandbox"
)

// After any sequence of changes, faults, cancels and autoscaling, no desired size was lowered, no
// group went while it had pods, and the cloud matches the stored values.
func TestRandomSequencesKeepThePromises(t *testing.T) {
	t.Parallel()
	changes := [][]string{
		{perZone(1), perZone(2), perZone(3)},
		{"node_disk=20", "node_disk=30", "node_disk=40"},
		{"node_type=t3.small", "node_type=m5.large"},
		{"build_node_enabled=true", "build_node_enabled=false"},
		{"build_node_min_count=0", "build_node_min_count=2"},
		{"build_node_type=c5.large", "build_node_type="},
		{"karpenter_enabled=true", "karpenter_enabled=false"},
		{"node_max_unavailable_percentage=0", "node_max_unavailable_percentage=60"},
	}
	faults := []sandbox.Fault{
		{Kind: sandbox.VCPUQuota, Zone: "us-east-2b"},
		{Kind: sandbox.VCPUQuotaReverted, Zone: "us-east-2a"},
		{Kind: sandbox.CreateFails, Zone: "us-east-2c"},
		{Kind: sandbox.LostReply, Probability: 0.1},
		{Kind: sandbox.Autoscale, Times: 1},
	}
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := onSandbox(t, sandbox.Spec{KarpenterInstalled: true, AuthMode: true, Autoscaler: true, Workloads: true})
			random := rand.New(rand.NewPCG(seed, 7))
			for range 6 {
				var params []string
				for _, i := range random.Perm(len(changes))[:3] {
					params = append(params, changes[i][random.IntN(len(changes[i]))])
				}
				if group := s.Groups()[random.IntN(3)]; random.IntN(3) == 0 {
					require.NoError(t, s.Scale(group.Name, group.Sizes.Desired+1))
				}
				if i := random.IntN(2 * len(faults)); i < len(faults) {
					s.Inject(faults[i])
				}
				apply := s.SetConfirmed(params...)
				if random.IntN(5) == 0 {
					s.env.Do(http.MethodPost, "/v1/applies/"+apply.ID+"/cancel", "") // too late is fine
				}

				ended := s.env.Wait(apply)

				s.env.Cloud.ClearFaults()
				require.Contains(t, []client.Status{client.StatusSucceeded, client.StatusRolledBack}, ended.Status, "%v\n%s", params, s.env.Story(apply))
				s.requireSound()
			}
		})
	}
}
