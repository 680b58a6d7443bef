package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestAnOverdueRollbackStillUndoesEachStep(t *testing.T) {
	s := onSandbox(t, busyRack)
	old := s.groupNames()
	apply := s.holdDrain()
	restore := s.Inject(sandbox.Fault{Kind: sandbox.ServerError, Op: "patch nodes"})
	s.env.Cancel(apply)
	s.awaitEvent(apply, "retrying until the deadline")
	s.env.Servers()[0].Stop()
	restore()
	s.releaseDrain()
	_, err := s.database().Exec(t.Context(), `UPDATE applies SET deadline = now() - interval '1 hour' WHERE finished_at IS NULL`)
	require.NoError(t, err)

	s.env.Start()

	s.rolledBack(apply, rack.FailureCancelled)
	require.Equal(t, old, s.groupNames())
	s.requireSound()
}

func TestAnUndoThatOutlastsItsOvertimeIsGivenUp(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{Karpenter: true, Zones: 1})
	s.HoldJoins()
	apply := s.Set(perZone(2))
	racktest.Until(t, "the raise", func() bool { return s.Sizes()[0].Min == 2 })
	s.Inject(sandbox.Fault{Kind: sandbox.ServerError, Op: updateGroup})
	s.env.Cancel(apply)
	s.awaitEvent(apply, "retrying until the deadline")

	db := s.database()
	racktest.Until(t, "the apply to end", func() bool {
		_, err := db.Exec(t.Context(), `UPDATE applies SET deadline = now() - interval '1 hour' WHERE finished_at IS NULL`)
		require.NoError(t, err)
		return s.env.Refresh(apply).Status.Ended()
	})

	require.Contains(t, s.env.Expect(apply, client.StatusNeedsAttention).Error.Message, "the rollback ran out of time")
}

func TestAReconcileThatOnlyDeletes(t *testing.T) {
	s := onSandbox(t, karpenterRack)
	leftover := s.object(rack.KindNodeClass, "workload")
	require.NoError(t, s.Kube.PutObject(rack.Object{Kind: leftover.Kind, Name: "leftover", Spec: leftover.Spec}))
	require.NoError(t, s.Kube.EditObject(leftover.Kind, "leftover", func(class *rack.Object) { class.Labels[k8s.LabelManagedBy] = k8s.Manager }))

	s.env.Expect(s.Reconcile(), client.StatusSucceeded)

	require.Equal(t, []string{"workload"}, s.objectNames(rack.KindNodeClass))
}

func TestALabelThatWasNotSetIsShownAsUndone(t *testing.T) {
	s := onSandbox(t, sandbox.Spec{})
	failing := s.groupNames()[1]
	s.Inject(sandbox.Fault{Kind: sandbox.UpdateFails, Group: failing})

	for _, step := range s.env.Expect(s.Set("karpenter_auth_mode=true"), client.StatusRolledBack).Steps[1:] {
		group, _ := s.Group(step.Target)
		_, labelled := group.Labels["convox.io/system-node"]
		require.Equal(t, step.Target != failing, labelled)
		require.Equal(t, map[bool]client.StepStatus{true: client.StepStatusDone, false: client.StepStatusUndone}[labelled], step.Status)
	}
}

func TestOneRefusedTokenFailsNoApply(t *testing.T) {
	t.Parallel()
	// With a life of a nanosecond, the API server takes even a new token for an expired one.
	setLife := func(s scene, life time.Duration) { s.env.Cloud.SetTiming(sandbox.Timing{TokenLife: life}) }
	start := func(t *testing.T) scene {
		return withSettings(t, sandbox.Spec{Karpenter: true, Zones: 1}, "RACKD_POLL_INTERVAL=2s")
	}
	t.Run("while planning", func(t *testing.T) {
		s := start(t)
		setLife(s, time.Nanosecond)
		apply := s.Set(perZone(2))
		s.awaitEvent(apply, "the token has expired")
		setLife(s, 0)
		s.env.Expect(apply, client.StatusSucceeded)
	})
	t.Run("in a step", func(t *testing.T) {
		s := start(t)
		s.afterEach(updateGroup, func(sandbox.Call) { setLife(s, time.Nanosecond) })
		apply := s.Set(perZone(2))
		racktest.Until(t, "the refusal", func() bool {
			steps := s.env.Refresh(apply).Steps
			return len(steps) > 0 && strings.Contains(steps[0].Detail, "the token has expired")
		})
		setLife(s, 0)
		s.env.Expect(apply, client.StatusSucceeded)
	})
}
