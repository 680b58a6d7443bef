package steps

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

const rollCall = "UpdateNodegroupVersion"

var (
	olderImage = rack.GroupVersion{Kubernetes: "1.34", Release: "1.34.1-20251002"}
	newerImage = rack.GroupVersion{Kubernetes: "1.34", Release: "1.34.2-20251120"}
)

// rolling is a rig whose step rolls a group of two nodes.
func rolling(t *testing.T, timing sandbox.Timing) *rig {
	r := newRig(t, sandbox.Options{Timing: timing}, sandbox.Spec{Desired: 2, OlderRelease: 1})
	r.start(r.cluster.Groups()[0].Name, RollGroup{From: olderImage, To: newerImage})
	return r
}

// finishRoll is finish without a limit on the turns, since the sandbox rolls nodes by the wall clock.
func (r *rig) finishRoll(move func(context.Context, *Turn) (bool, error)) error {
	r.Helper()
	for giveUp := time.Now().Add(time.Minute); time.Now().Before(giveUp); {
		if over, err := r.turn(move); over || err != nil {
			return err
		}
	}
	r.Fatalf("the step does not end: %s", r.step.Detail)
	return nil
}

func (r *rig) keepRolling(turns int) {
	r.Helper()
	for range turns {
		over, err := r.turn(Advance)
		require.NoError(r, err)
		require.False(r, over)
	}
}

func (r *rig) requireRolledOnce() {
	r.Helper()
	require.Equal(r, newerImage.Release, r.cluster.Groups()[0].ReleaseVersion)
	require.Equal(r, &rack.Progress{Done: 2, Want: 2, Unit: rack.NodesReplaced}, r.step.Progress)
	effective := 0
	for _, write := range r.cluster.Writes(rollCall) {
		if require.Equal(r, newerImage, *write.Version); write.Effective {
			effective++
		}
	}
	require.Equal(r, 1, effective)
}

// holdWeb runs a workload under a budget that allows no eviction.
func (r *rig) holdWeb() {
	require.NoError(r, r.cluster.Kube.PutWorkload(kubesim.Workload{Namespace: "shop", Name: "web", Replicas: 2}))
	require.NoError(r, r.cluster.Kube.PutBudget(kubesim.Budget{Namespace: "shop", Name: "web", MaxUnavailable: "0"}))
}

func TestARollWhoseReplyIsLostIsMadeOnce(t *testing.T) {
	r := rolling(t, sandbox.Timing{})
	remove := r.cluster.Inject(sandbox.Fault{Kind: sandbox.LostReply, Op: rollCall})
	_, err := r.turn(Advance)
	require.True(t, cloud.Is(err, cloud.Transient), err)
	remove()

	require.NoError(t, r.finishRoll(Advance))
	r.requireRolledOnce()
}

func TestARollEndsOnlyOnceItsExtraNodesHaveLeft(t *testing.T) {
	r := rolling(t, sandbox.Timing{})
	r.keepRolling(1)
	require.NoError(t, r.cluster.Kube.PutNode(k8s.Node{Name: "terminating", Labels: map[string]string{k8s.LabelNodeGroup: r.step.Target}}))
	require.NoError(t, r.finishRoll(func(ctx context.Context, turn *Turn) (bool, error) {
		over, err := Advance(ctx, turn)
		require.False(t, over)
		return StateOf[RollState](*turn.Step).Moved, err
	}))
	r.keepRolling(50)
	require.Contains(t, r.step.Detail, "extra nodes")

	require.NoError(t, r.cluster.Kube.RemoveNode("terminating"))
	require.NoError(t, r.finishRoll(Advance))
	r.requireRolledOnce()
}

func TestARollWhoseReplyIsLostStillHearsOfItsFailure(t *testing.T) {
	r := rolling(t, sandbox.Timing{})
	r.cluster.Inject(sandbox.Fault{Kind: sandbox.UpdateFails, Times: 1})
	remove := r.cluster.Inject(sandbox.Fault{Kind: sandbox.LostReply, Op: rollCall})
	_, err := r.turn(Advance)
	require.Error(t, err)
	remove()

	require.ErrorContains(t, r.finishRoll(Advance), "ended Failed")
	require.True(t, r.step.Journal.Kept, "there is nothing to undo")
	require.Equal(t, "partly_rolled", r.step.Leftovers[0].Kind)
}

func TestTheUndoOfAnUnansweredRollNeverRepeatsTheCall(t *testing.T) {
	t.Parallel()
	for fault, moved := range map[sandbox.FaultKind]bool{sandbox.LostReply: true, sandbox.ServerError: false} {
		t.Run(string(fault), func(t *testing.T) {
			r := rolling(t, sandbox.Timing{})
			remove := r.cluster.Inject(sandbox.Fault{Kind: fault, Op: rollCall})
			_, err := r.turn(Advance)
			require.Error(t, err)
			remove()
			calls := r.box.Calls()["eks:"+rollCall]

			BeginUndo(&r.step)

			require.NoError(t, r.finishRoll(Undo))
			require.Equal(t, moved, r.step.Journal.Kept)
			require.Equal(t, moved, r.cluster.Groups()[0].ReleaseVersion == newerImage.Release)
			require.Equal(t, calls, r.box.Calls()["eks:"+rollCall])
		})
	}
}

func TestARollShowsTheNodesAndAsksEKSLessAndLessOften(t *testing.T) {
	r := rolling(t, sandbox.Timing{Join: time.Hour})
	r.keepRolling(61)
	require.Equal(t, &rack.Progress{Want: 2, Unit: rack.NodesReplaced}, r.step.Progress)
	require.Contains(t, r.step.Detail, "0 new nodes Ready, 2 old nodes left")
	require.Equal(t, 7, r.box.Calls()["eks:DescribeUpdate"])
}

func TestAStalledRollNamesTheBudgetWhileThereIsTime(t *testing.T) {
	r := rolling(t, sandbox.Timing{Join: time.Hour})
	r.keepRolling(1)
	r.holdWeb()
	r.keepRolling(stalledPolls - 1)
	require.Empty(t, r.step.Journal.Emitted)
	r.keepRolling(20)
	require.Equal(t, []string{"held drain_held"}, r.step.Journal.Emitted)
}

func TestAGroupThatWasBusyIsCheckedAgain(t *testing.T) {
	r := rolling(t, sandbox.Timing{})
	remove := r.cluster.Inject(sandbox.Fault{Kind: sandbox.Busy})
	_, err := r.turn(Advance)
	require.True(t, cloud.Is(err, cloud.Busy), err)
	remove()
	r.holdWeb()

	require.ErrorContains(t, r.finishRoll(Advance), "shop/web")
	require.Len(t, r.cluster.Writes(rollCall), 1)

	BeginUndo(&r.step)
	require.NoError(t, r.finishRoll(Undo))
	require.Equal(t, "not_rolled", r.step.Leftovers[0].Kind)
}

func TestARollWaitsForABuild(t *testing.T) {
	r := rolling(t, sandbox.Timing{})
	require.NoError(t, r.cluster.Kube.AddPod(kubesim.Pod{Name: "build", Ends: true, Node: r.cluster.Nodes("")[0]}))
	r.keepRolling(settlingPolls + 20)
	require.Contains(t, r.step.Detail, "default/build")
	require.Empty(t, r.cluster.Writes(rollCall))

	require.NoError(t, r.cluster.Kube.RemovePod("default", "build"))
	require.NoError(t, r.finishRoll(Advance))
	r.requireRolledOnce()
}

func TestARollWaitsOnlySoLongForABudgetsPods(t *testing.T) {
	r := rolling(t, sandbox.Timing{})
	require.NoError(t, r.cluster.Kube.PutWorkload(kubesim.Workload{
		Name: "stuck", Replicas: 1, Labels: map[string]string{"tier": "front"}, NodeSelector: map[string]string{"no": "node"},
	}))
	require.NoError(t, r.cluster.Kube.PutWorkload(kubesim.Workload{Name: "api", Replicas: 1, Labels: map[string]string{"tier": "front"}}))
	require.NoError(t, r.cluster.Kube.PutBudget(kubesim.Budget{Name: "front", Selector: map[string]string{"tier": "front"}, MinAvailable: "1"}))
	r.keepRolling(settlingPolls)
	require.Contains(t, r.step.Detail, "default/front")

	require.ErrorContains(t, r.finishRoll(Advance), "some of its pods are not Ready")
	require.False(t, r.step.Journal.Intended)
}

func TestAGroupThatSomeoneElseRolledIsLeftAlone(t *testing.T) {
	r := newRig(t, sandbox.Options{}, sandbox.Spec{})
	name := r.cluster.Groups()[0].Name
	r.start(name, RollGroup{From: olderImage, To: newerImage})
	require.NoError(t, r.finishRoll(Advance))

	r.start(name, RollGroup{From: rack.GroupVersion{Kubernetes: "1.34", Release: "1.34.0-20250901"}, To: olderImage})
	require.ErrorContains(t, r.finishRoll(Advance), "has moved to release "+newerImage.Release)
	require.Empty(t, r.cluster.Writes())
}

func TestOnlyPodsThatEKSMustEvictAreObstacles(t *testing.T) {
	t.Parallel()
	tolerant := k8s.Pod{Name: "agent", Node: "a", IgnoresCordon: true, Owner: k8s.Owner{Kind: "DaemonSet"}}
	pods := []k8s.Pod{tolerant, {Name: "done", Node: "a", Finished: true}, {Name: "leaving", Node: "a", Deleting: true}, {Name: "elsewhere", Node: "b"}}
	everything := k8s.DisruptionBudget{Selects: func(map[string]string) bool { return true }}
	require.Empty(t, RollGroup{}.Obstacles([]k8s.Node{{Name: "a"}}, pods, []k8s.DisruptionBudget{everything}))
}
