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

func TestAdoptingAndReconcilingWritesNothing(t *testing.T) {
	values := rack.Values{
		"karpenter_cpu_limit": "64", "karpenter_node_labels": "team=web", "karpenter_capacity_types": "on-demand,spot",
		poolsParam: `[{"name":"batch","instance_families":"c5","dedicated":true}]`, overlaysParam: gpuOverlay,
		"karpenter_config": `{"ec2NodeClass":{"tags":{"Team":"web"}}}`,
	}
	onBothServers(t, sandbox.Spec{Karpenter: true, Build: true, Min: 2, Disk: 40, Values: values}, func(t *testing.T, s scene) {
		require.Empty(t, s.Registered.Drift)
		require.Subset(t, s.Params(), client.Values{
			"karpenter_cpu_limit": "64", "karpenter_node_labels": "team=web", perZoneParam: "2", "node_disk": "40", "build_node_enabled": "true",
		})
		require.Contains(t, s.Params()[poolsParam], `"batch"`)
		require.Contains(t, s.Params()[overlaysParam], "nvidia.com/gpu")

		s.env.Expect(s.Reconcile(), client.StatusSucceeded)
		require.Empty(t, s.Writes())

		// Convox's field manager owns this label, and it must go all the same.
		s.Change("karpenter_node_labels=")
		require.NotContains(t, s.workloadSpec(rack.KindNodePool), `"team"`)
		s.requireSound()
	})
}

func TestAHandEditIsOverwrittenOnlyOnRequest(t *testing.T) {
	onBothServers(t, karpenterRack, func(t *testing.T, s scene) {
		edit := func() {
			require.NoError(t, s.Kube.EditObject(rack.KindNodePool, "workload", func(pool *rack.Object) { pool.Spec["weight"] = int64(7) }))
		}
		edit()
		require.Equal(t, []client.Difference{{Resource: "NodePool/workload", Field: "spec.weight", Want: "absent", Live: "7"}}, s.Drift().Differences)
		require.Contains(t, s.blocked("karpenter_cpu_limit=200"), "spec.weight is 7")

		s.Change(perZone(2))
		require.Contains(t, s.object(rack.KindNodePool, "workload").Spec, "weight", "an apply touches only what it affects")

		s.env.Expect(s.Submit(client.SetParamsRequest{Params: racktest.Values("karpenter_cpu_limit=200"), OverwriteDrift: true}), client.StatusSucceeded)
		s.requireSound()

		edit()
		refusal := racktest.Decode[client.Problem](s.env.Do(http.MethodPost, s.Path("/reconcile"), "{}"), http.StatusConflict)
		require.Equal(t, client.CodeConfirmationRequired, refusal.Code)
		s.env.Expect(s.Reconcile(), client.StatusSucceeded)
		s.requireSound()
	})
}

func TestReconcileMendsSizesAndLeavesSurplus(t *testing.T) {
	t.Parallel()
	env := racktest.New(t, racktest.WithSettings("RACKD_DRIFT_INTERVAL=1s"))
	s := scene{env.AddRack(karpenterRack, perZone(2)), t, env}
	require.Len(t, s.Registered.Drift, 3)
	require.NoError(t, s.Scale(s.groupNames()[0], 4))

	env.Expect(racktest.Decode[client.Apply](env.Do(http.MethodPost, s.Path("/reconcile"), "{}"), http.StatusAccepted), client.StatusSucceeded)

	require.Equal(t, []client.Surplus{{Group: s.groupNames()[0], Minimum: 2, Desired: 4, Running: new(4), Trimmable: true}}, s.Drift().Surplus)
	s.requireSound()

	require.NoError(t, s.Edit(s.groupNames()[1], rack.GroupUpdate{Max: new(9)}))
	racktest.Until(t, "the periodic check to notice", func() bool { return s.Info().LastCheck.Differences == 1 })
}

func TestAChangeCannotStartAFleetThroughDrift(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	s := scene{env.AddRack(karpenterRack, perZone(100)), t, env}
	require.True(t, s.Plan(perZone(99)).NeedsConfirmation)

	require.Contains(t, s.rolledBack(s.Set(perZone(99)), rack.FailureBlocked), "from 3 to 297 nodes")
	require.Empty(t, s.Writes())

	s.HoldJoins()
	confirmed := s.SetConfirmed(perZone(99))
	require.Empty(t, confirmed.Risks)
	s.awaitEvent(confirmed, "desired size to 99")
	require.Equal(t, 297, env.Refresh(confirmed).Risks[0].To, "a bare confirm covers it, and the apply records it")
}
