package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestWorkingBesideConvox(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Name: "prod", Convox: "3.25.7", Workloads: true, Values: rack.Values{
		"karpenter_auth_mode": "true", "karpenter_enabled": "true", "build_node_enabled": "true",
		"ebs_volume_encryption_enabled": "true", "tags": "team=platform",
		"additional_node_groups_config": `[{"id":0,"type":"m5.large","max_size":5,"label":"batch","dedicated":true}]`,
	}})
	require.Equal(t, client.OwnerConvox, s.Info().Owner)

	// The first has a step, and the second ends in the run that plans it.
	for _, change := range []string{"karpenter_cpu_limit=200", "terraform_update_timeout=3h"} {
		notices := s.env.Notices(s.Change(change))
		require.Len(t, notices, 1)
		require.Contains(t, notices[0], "convox rack params set "+change+" -r prod")
	}
	s.Change(`additional_node_groups_config=[{"type":"m5.large","max_size":8,"label":"batch","dedicated":true}]`)
	for _, change := range []string{"node_type=m5.large", "imds_http_tokens=required", "additional_node_groups_config=", "karpenter_enabled=false"} {
		require.Contains(t, s.blocked(change), "convox rack params set "+change+" -r prod")
	}

	// Convox applies a limit of its own.
	require.NoError(t, s.Kube.EditObject(rack.KindNodePool, "workload", func(pool *rack.Object) {
		pool.Spec["limits"] = map[string]any{"cpu": "300", "memory": "400Gi"}
	}))
	want, writes := s.Params(), len(s.Writes())
	want["karpenter_cpu_limit"] = "300"
	imported := s.env.Expect(racktest.Decode[client.Apply](s.env.Do(http.MethodPost, s.Path("/import"), `{}`), http.StatusAccepted), client.StatusSucceeded)
	require.Empty(t, imported.Steps)
	require.Empty(t, s.env.Notices(imported))
	require.Equal(t, want, s.Params())
	require.Len(t, s.Writes(), writes)
	s.requireSound()
}
