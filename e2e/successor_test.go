package e2e

import (
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

// deleteByHand deletes a group as a person would, and waits until it has gone.
func (s scene) deleteByHand(group string) {
	conn := cloud.NewProvider(s.env.Cloud.AWSConfig(), cloud.Options{}).Connect(s.Access())
	require.NoError(s.t, conn.AWS.DeleteGroup(s.t.Context(), group))
	racktest.Until(s.t, group+" to go", func() bool { return !slices.Contains(s.groupNames(), group) })
}

func (s scene) database() *pgx.Conn {
	conn, err := pgx.Connect(s.t.Context(), s.env.DatabaseURL)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close(s.t.Context()) })
	return conn
}

// replaceUntilZoneC starts a replacement, and returns once only the last zone's group lacks its node.
func (s scene) replaceUntilZoneC() (apply client.Apply, newInA string, proceed func()) {
	proceed = s.Inject(sandbox.Fault{Kind: sandbox.NeverJoin, Zone: "us-east-2c"})
	apply = s.Set("node_disk=30")
	racktest.Until(s.t, "two new groups to stand", func() bool {
		steps := s.env.Refresh(apply).Steps
		return len(steps) > 2 && steps[0].Status == client.StepStatusDone && steps[1].Status == client.StepStatusDone
	})
	return apply, s.env.Refresh(apply).Steps[0].Target, proceed
}

// requireRecovers holds if the rack needs attention with no node closed, and a reconcile puts it right.
func (s scene) requireRecovers() {
	s.t.Helper()
	require.Equal(s.t, client.RackStatusNeedsAttention, s.Info().Status)
	require.Empty(s.t, s.nodes(k8s.Node.Closed))
	s.env.Cloud.ResetLog() // of the deletions by hand
	s.env.Expect(s.Reconcile(), client.StatusSucceeded)
	require.Len(s.t, s.Groups(), 3)
	require.Empty(s.t, s.Info().RetiringGroups)
	s.requireSound()
}

func TestAnOldGroupStaysIfItsReplacementIsDeleted(t *testing.T) {
	s := onSandbox(t, busyRack)
	old := s.groupNames()
	apply, made, proceed := s.replaceUntilZoneC()
	s.deleteByHand(made)
	proceed()

	failure := s.env.Expect(apply, client.StatusNeedsAttention).Error
	require.EqualValues(t, rack.FailureSuccessorMissing, failure.Code)
	require.Contains(t, failure.Message, "node group "+made+" has gone, so node group "+old[0]+" stays in its place")
	require.Equal(t, old, s.groupNames())
	s.requireRecovers()
}

func TestANewGroupStaysThroughARollbackIfTheOldOneIsDeleted(t *testing.T) {
	s := onSandbox(t, busyRack)
	old := s.groupNames()
	apply, made, proceed := s.replaceUntilZoneC()
	s.deleteByHand(old[0])
	s.env.Cancel(apply)

	require.Contains(t, s.env.Expect(apply, client.StatusNeedsAttention).Error.Message, "node group "+old[0]+" has gone, so node group "+made+" stays in its place")
	require.Equal(t, []string{made, old[1], old[2]}, s.groupNames())
	require.Empty(t, s.Info().RetiringGroups)
	proceed()
	s.requireRecovers()
}

func TestADrainedGroupGoesBackIntoServiceIfItsReplacementIsDeleted(t *testing.T) {
	s := withSettings(t, busyRack, racktest.LoadBalancerWait+"=5s")
	old := s.groupNames()
	require.NoError(t, s.Kube.AddLoadBalancer("router"))
	// On a busy machine the drain outlasts the wait for load balancers, and the old group would go first.
	allowDeletion := s.Inject(sandbox.Fault{Kind: sandbox.Throttle, Op: "DeleteNodegroup", Group: old[0]})
	apply := s.Set("node_disk=30")
	s.awaitEvent(apply, "from here the apply only goes forward")
	s.deleteByHand(s.env.Refresh(apply).Steps[0].Target)

	failure := s.env.Expect(apply, client.StatusNeedsAttention).Error
	require.EqualValues(t, rack.FailureSuccessorMissing, failure.Code)
	require.Contains(t, failure.Message, "the new values stand")
	require.Contains(t, s.groupNames(), old[0])
	require.NotContains(t, s.Info().RetiringGroups, old[0])
	require.Len(t, s.nodes(func(node k8s.Node) bool { return node.Group() == old[0] && node.Usable() }), 1)
	allowDeletion()
	s.env.Cloud.ResetLog()
	s.env.Expect(s.Reconcile(), client.StatusSucceeded)
	s.requireSound()
}

// backUp returns a function that puts the apply back as it is now, past its deadline, as the
// restore of an old backup would.
func (s scene) backUp(apply client.Apply) (restore func()) {
	db := s.database()
	var steps string
	require.NoError(s.t, db.QueryRow(s.t.Context(), `SELECT steps::text FROM applies WHERE id = $1`, apply.ID).Scan(&steps))
	return func() {
		s.env.Cloud.ResetLog()
		_, err := db.Exec(s.t.Context(), `SET session_replication_role = replica`) // or the ended apply could not change
		require.NoError(s.t, err)
		_, err = db.Exec(s.t.Context(), `WITH rack AS (UPDATE racks SET live_apply = $1)
			UPDATE applies SET status = 'running', steps = $2::json, forward_only = false, finished_at = NULL, job_id = NULL,
				deadline = now() - interval '1 hour', lease_until = now() - interval '1 hour' WHERE id = $1`, apply.ID, steps)
		require.NoError(s.t, err)
	}
}

func TestARestoredReplacementTouchesNoGroupThatIsLeft(t *testing.T) {
	t.Parallel()
	for name, hold := range map[string]func(s scene) (client.Apply, func()){
		"while the groups join": func(s scene) (client.Apply, func()) {
			apply, _, proceed := s.replaceUntilZoneC()
			return apply, proceed
		},
		"during the drain": func(s scene) (client.Apply, func()) { return s.holdDrain(), s.releaseDrain },
	} {
		t.Run(name, func(t *testing.T) {
			s := onSandbox(t, sandbox.Spec{Workloads: true, Autoscaler: true})
			apply, proceed := hold(s)
			restore := s.backUp(apply)
			proceed()
			s.env.Expect(apply, client.StatusSucceeded)
			groups := s.groupNames()

			restore()

			require.Contains(t, s.env.Expect(apply, client.StatusNeedsAttention).Error.Message, "so node group "+groups[0]+" stays in its place")
			require.Empty(t, s.Writes())
			s.requireRecovers()
		})
	}
}

func TestARestoredSwitchOffLeavesPodsTheSystemNodes(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Autoscaler: true})
	proceed := s.Inject(sandbox.Fault{Kind: sandbox.ServerError, Op: "DescribeUpdate"})
	apply := s.SetConfirmed("karpenter_enabled=false")
	s.awaitEvent(apply, "retrying until the deadline")
	restore := s.backUp(apply)
	proceed()
	s.env.Expect(apply, client.StatusSucceeded)

	restore()

	require.Contains(t, s.env.Expect(apply, client.StatusNeedsAttention).Error.Message, "NodePool/workload has gone")
	require.Empty(t, s.Writes())
}
