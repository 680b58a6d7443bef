package realtest

import (
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/postgres/pgtest"
	"github.com/rackd/rackd/internal/sandbox"
)

// replaceUntilZoneC starts a replacement, and returns once only the last zone's group lacks its node.
func (s *scene) replaceUntilZoneC() (apply client.Apply, newInA string, proceed func()) {
	s.t.Helper()
	proceed = s.cluster.Inject(sandbox.Fault{Kind: sandbox.NeverJoin, Zone: "us-east-2c"})
	apply = s.rack.Set(newType)
	s.until("two new groups to stand", func() bool {
		apply = s.Refresh(apply)
		return len(apply.Steps) > 2 && apply.Steps[0].Status == client.StepStatusDone && apply.Steps[1].Status == client.StepStatusDone
	})
	return apply, apply.Steps[0].Target, proceed
}

func (s *scene) deleteByHand(group string) {
	s.t.Helper()
	conn := cloud.NewProvider(s.env.Cloud.AWSConfig(), cloud.Options{}).Connect(s.cluster.Access())
	require.NoError(s.t, conn.AWS.DeleteGroup(s.t.Context(), group))
	s.until(group+" to go", func() bool { return !slices.Contains(s.groupNames(), group) })
	s.env.Cloud.ResetLog() // so that it holds only rackd's writes
}

// requireSurvivor requires that the apply ends needs_attention, having kept that group and said so,
// and that a reconcile then leaves a sound group in each zone.
func (s *scene) requireSurvivor(apply client.Apply, group string) {
	s.t.Helper()
	require.Contains(s.t, s.Expect(apply, client.StatusNeedsAttention).Error.Message, group)
	require.Contains(s.t, s.groupNames(), group)
	require.False(s.t, s.nodes(k8s.LabelNodeGroup + "=" + group)[0].Spec.Unschedulable)
	s.awaitReady(controller, 2)

	s.Expect(s.rack.Reconcile(), client.StatusSucceeded)
	require.Len(s.t, s.cluster.Groups(), 3)
	s.requireDrainedFirst()
	s.requireClean()
}

func TestAnOldGroupStaysIfItsReplacementIsDeleted(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true})
	s.protect(s.deploy("router", 3, onSystemNodes))
	old := s.groupNames()
	apply, made, proceed := s.replaceUntilZoneC()
	s.deleteByHand(made)
	proceed()
	s.requireSurvivor(apply, old[0])
}

func TestANewGroupStaysThroughARollbackIfTheOldOneIsDeleted(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true})
	s.protect(s.deploy("router", 3, onSystemNodes, onePerNode))
	old := s.groupNames()
	apply, made, proceed := s.replaceUntilZoneC()
	s.deleteByHand(old[0])
	s.Cancel(apply)
	s.Wait(apply)
	proceed()
	s.requireSurvivor(apply, made)
}

func TestARestoredBackupTouchesNoGroupThatIsLeft(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true})
	s.protect(s.deploy("router", 3, onSystemNodes))
	apply, made, proceed := s.replaceUntilZoneC()
	s.env.Servers()[0].Stop()
	backup := pgtest.Copy(t, s.env.DatabaseURL)
	server := s.env.Start()
	proceed()
	s.Expect(apply, client.StatusSucceeded)
	server.Stop()

	conn, err := pgx.Connect(t.Context(), backup)
	require.NoError(t, err)
	_, err = conn.Exec(t.Context(), `UPDATE applies SET deadline = now() - interval '1 hour' WHERE id = $1`, apply.ID)
	require.NoError(t, err)
	require.NoError(t, conn.Close(t.Context()))
	s.env.Cloud.ResetLog()
	s.env.Start("DATABASE_URL=" + backup)

	s.Wait(apply)
	require.Empty(t, s.rack.Writes())
	s.requireSurvivor(apply, made)
}

func TestAReconcileCreatesAMissingSystemGroup(t *testing.T) {
	s := scenario(t, sandbox.Spec{Karpenter: true})
	router := s.protect(s.deploy("router", 3, onSystemNodes, onePerNode))
	s.deleteByHand(s.groupNames()[1])
	s.awaitReady(router, 2)

	s.Expect(s.rack.Reconcile(), client.StatusSucceeded)

	require.Len(t, s.nodes("topology.kubernetes.io/zone=us-east-2b,"+systemNode), 1)
	s.awaitReady(router, 3)
	s.requireClean()
}
