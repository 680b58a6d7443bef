package steps

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

const terminateOp = "TerminateInstanceInAutoScalingGroup"

// trimRig trims one group, whose minimum is 1 and whose nodes each run a pod.
type trimRig struct {
	*rig
	group string
	aws   *scriptedAWS
}

// scriptedAWS lets a test stand between a trim and Auto Scaling.
type scriptedAWS struct {
	cloud.AWS
	terminate func(send func() error) error // for the next termination only
	stale     *rack.ScalingGroup            // what reads show
}

func (a *scriptedAWS) TerminateInstance(ctx context.Context, id string) error {
	send, script := func() error { return a.AWS.TerminateInstance(ctx, id) }, a.terminate
	if a.terminate = nil; script != nil {
		return script(send)
	}
	return send()
}

func (a *scriptedAWS) ScalingGroup(ctx context.Context, name string) (rack.ScalingGroup, error) {
	if a.stale != nil {
		return *a.stale, nil
	}
	return a.AWS.ScalingGroup(ctx, name)
}

var errNoAnswer = &cloud.Error{Fault: cloud.Transient, Message: "connection reset"}

func newTrimRig(t *testing.T, nodes int) trimRig {
	r := trimRig{rig: newRig(t, sandbox.Options{}, sandbox.Spec{Desired: nodes})}
	r.group, r.aws = r.cluster.Groups()[0].Name, &scriptedAWS{AWS: r.env.AWS}
	r.env.AWS, r.env.Rack = r.aws, "my-rack"
	require.NoError(t, r.cluster.Kube.PutWorkload(kubesim.Workload{Name: "web", Replicas: nodes}))
	return r
}

func (r trimRig) scaling() rack.ScalingGroup {
	scaling, _ := r.cluster.ScalingGroup(r.group)
	return scaling
}

func (r trimRig) kubeNodes() []k8s.Node {
	nodes, err := r.cluster.Kube.Nodes()
	require.NoError(r, err)
	return nodes
}

func (r trimRig) trimTo(target int, drain Drain) {
	scaling := r.scaling()
	members := MembersOf(r.group, scaling, r.kubeNodes())
	r.start(r.group, TrimGroups{
		Groups: []TrimGroup{{Name: r.group, ScalingGroup: scaling.Name, Target: target, Surplus: scaling.Sizes.Desired - target}},
		Chosen: members.Choose(len(members)-target, nil, nil), Drain: drain,
	})
	r.step.Successors = []rack.Successor{{Group: r.group, Nodes: target}}
}

func (r trimRig) state() TrimState { return StateOf[TrimState](r.step) }

// until takes turns until the condition holds, and retries what the engine would.
func (r trimRig) until(reached func() bool) {
	r.Helper()
	for turns := 0; !reached(); turns++ {
		over, err := r.turn(Advance)
		require.True(r, err == nil || cloud.Is(err, cloud.Transient) || cloud.Is(err, cloud.Busy) || cloud.Is(err, cloud.SizeConflict), "%v", err)
		require.False(r, over && !reached(), "the trim ended first")
		require.Less(r, turns, 5000, r.step.Detail)
	}
}

func (r trimRig) pass(turns int) {
	r.Helper()
	r.until(func() bool { turns--; return turns < 0 })
}

func (r trimRig) untilCordoned() {
	r.Helper()
	r.until(func() bool {
		return slices.ContainsFunc(r.kubeNodes(), func(node k8s.Node) bool { return node.Cordoned })
	})
}

func (r trimRig) terminations() int { return len(r.cluster.Writes(terminateOp)) }

// requireLeft checks that the group has that many nodes, all in service, after that many terminations of empty nodes.
func (r trimRig) requireLeft(nodes, terminations int) {
	r.Helper()
	require.Equal(r, nodes, r.scaling().Sizes.Desired)
	require.Len(r, r.kubeNodes(), nodes)
	for _, node := range r.kubeNodes() {
		require.True(r, node.Usable() && !node.Marked(), node.Name)
	}
	require.Equal(r, terminations, r.terminations())
	for _, write := range r.cluster.Writes(terminateOp) {
		require.Empty(r, write.Pods, write.Node)
	}
	require.Empty(r, r.cluster.Writes("UpdateNodegroupConfig"))
}

func TestATrimTaintsAllItsNodesAndMovesEachPodOnce(t *testing.T) {
	r := newTrimRig(t, 5)
	r.trimTo(2, Drain{})
	r.untilCordoned()
	tainted := slices.DeleteFunc(r.kubeNodes(), untainted)
	require.Len(t, tainted, 3)
	require.Len(t, slices.DeleteFunc(tainted, outsideWave), 1)

	require.NoError(t, r.finish(Advance))

	r.requireLeft(2, 3)
	require.Equal(t, &rack.Progress{Done: 3, Want: 3, Unit: rack.NodesRemoved}, r.step.Progress)
}

func TestOneNodeGoesForEachPlannedWhateverBecomesOfTheCall(t *testing.T) {
	for name, script := range map[string]func(r trimRig, send func() error) error{
		"the reply is lost":   func(_ trimRig, send func() error) error { return errors.Join(errNoAnswer, send()) },
		"the request is lost": func(trimRig, func() error) error { return errNoAnswer },
		"it is refused":       func(trimRig, func() error) error { return &cloud.Error{Fault: cloud.Busy} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newTrimRig(t, 4)
			r.cluster.Inject(sandbox.Fault{Kind: sandbox.HookHangs})
			r.aws.terminate = func(send func() error) error { return script(r, send) }
			r.trimTo(2, Drain{})
			r.until(func() bool { return r.step.Journal.Sent })
			r.box.ClearFaults()
			require.NoError(t, r.finish(Advance))
			r.requireLeft(2, 2)
			require.Len(t, r.state().Gone, 2)
		})
	}
}

func TestATrimOutwaitsATerminationThatArrivesLate(t *testing.T) {
	for name, move := range map[string]func(context.Context, *Turn) (bool, error){"forwards": Advance, "in its undo": Undo} {
		t.Run(name, func(t *testing.T) {
			r := newTrimRig(t, 3)
			var late func() error
			r.aws.terminate = func(send func() error) error { late = send; return errNoAnswer }
			r.trimTo(2, Drain{})
			r.until(func() bool { return late != nil })
			if name != "forwards" {
				r.step.Status = rack.StepFailed // which the journal does not count as in doubt
				BeginUndo(&r.step)
			}
			for range doubtPolls {
				over, err := r.turn(move)
				require.NoError(t, err)
				require.False(t, over)
			}
			require.NoError(t, late())

			require.NoError(t, r.finish(move))
			r.requireLeft(2, 1)
			require.Len(t, r.state().Gone, 1)
		})
	}
}

func TestATrimThatCrashesAfterItsCallDoesNotRepeatIt(t *testing.T) {
	r := newTrimRig(t, 3)
	r.cluster.Inject(sandbox.Fault{Kind: sandbox.HookHangs})
	var recorded rack.Step
	r.aws.terminate = func(send func() error) error { recorded = r.step; return send() }
	r.trimTo(2, Drain{})
	r.until(func() bool { return r.terminations() == 1 })

	r.step = recorded
	r.until(func() bool { return r.step.Journal.Sent })

	require.Equal(t, 1, r.terminations())
	require.Len(t, r.state().Gone, 1)
}

func TestATrimWaitsForReadsThatLag(t *testing.T) {
	r := newTrimRig(t, 4)
	before := r.scaling()
	r.trimTo(2, Drain{Percent: 100})

	r.aws.stale = &rack.ScalingGroup{Name: before.Name, Sizes: rack.Sizes{Min: 4, Desired: 4}, Instances: before.Instances}
	r.pass(60)
	require.Contains(t, r.step.Detail, "to show minimum 2")
	require.Empty(t, r.cluster.Writes())

	r.aws.stale = &before
	r.cluster.Inject(sandbox.Fault{Kind: sandbox.SizesLag})
	r.until(func() bool { return r.terminations() > 0 })
	r.pass(60)
	require.Equal(t, 1, r.terminations(), "a read that still shows the last instance is no ground for the next")

	r.aws.stale = nil
	r.until(func() bool { return r.step.Journal.Sent })
	r.pass(60)
	require.Contains(t, r.step.Detail, "EKS to show the lower desired sizes")
	r.box.ClearFaults()
	require.NoError(t, r.finish(Advance))
	r.requireLeft(2, 2)
}

func TestATrimFollowsWhatOthersDoToTheGroup(t *testing.T) {
	for name, c := range map[string]struct {
		meddle           func(r trimRig) error
		left, terminated int
	}{
		"the minimum rises":             {func(r trimRig) error { return r.cluster.Edit(r.group, rack.GroupUpdate{Min: new(4)}) }, 4, 1},
		"the minimum rises to the size": {func(r trimRig) error { return r.cluster.Edit(r.group, rack.GroupUpdate{Min: new(5)}) }, 5, 0},
		"the group shrinks":             {func(r trimRig) error { return r.cluster.Scale(r.group, 3) }, 2, 1},
		"the group grows":               {func(r trimRig) error { return r.cluster.Scale(r.group, 7) }, 4, 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := newTrimRig(t, 5)
			r.trimTo(2, Drain{LoadBalancers: true})
			r.untilCordoned()
			require.NoError(t, c.meddle(r))
			require.NoError(t, r.finish(Advance))
			r.requireLeft(c.left, c.terminated)
		})
	}
}

func TestATrimChoosesAgainWhenAWSReplacesItsNode(t *testing.T) {
	r := newTrimRig(t, 4)
	r.trimTo(2, Drain{LoadBalancers: true})
	r.until(func() bool { return r.state().Drain.Drained })
	lost := r.state().Chosen[0]
	require.NoError(t, r.aws.TerminateInstance(t.Context(), lost.Instance))
	require.NoError(t, r.cluster.Scale(r.group, 4))

	require.NoError(t, r.finish(Advance))

	r.requireLeft(2, 1+2)
	require.Len(t, r.state().Gone, 2)
	require.False(t, slices.ContainsFunc(r.state().Gone, lost.same))
}

func TestATrimWaitsForLoadBalancersInEachWave(t *testing.T) {
	r := newTrimRig(t, 3)
	r.trimTo(1, Drain{LoadBalancers: true})
	for wave := range 2 {
		r.untilCordoned()
		began := r.env.Now
		r.until(func() bool { return r.terminations() > wave })
		require.InDelta(t, time.Minute, r.env.Now.Sub(began), float64(10*time.Second))
		require.GreaterOrEqual(t, r.env.Now.Sub(began), time.Minute)
	}
}

func TestNoNodeGoesWhileOneThatStaysIsNotReady(t *testing.T) {
	r := newTrimRig(t, 2)
	r.trimTo(1, Drain{LoadBalancers: true})
	r.untilCordoned()
	staying := slices.DeleteFunc(r.kubeNodes(), k8s.Node.Closed)[0]
	staying.Ready = false
	require.NoError(t, r.cluster.Kube.PutNode(staying))

	r.pass(100)
	require.Zero(t, r.terminations())
	require.Contains(t, r.step.Detail, "would keep only 0 of 1 Ready node")
	r.until(func() bool { return slices.Contains(r.step.Journal.Emitted, r.step.Detail) })

	staying.Ready = true
	require.NoError(t, r.cluster.Kube.PutNode(staying))
	require.NoError(t, r.finish(Advance))
	r.requireLeft(1, 1)
}

func TestATrimRemovesWhatNeverBecameANode(t *testing.T) {
	for fault, want := range map[sandbox.FaultKind][]int{sandbox.NoCapacity: {1, 1}, sandbox.NeverJoin: {3, 0}} {
		t.Run(string(fault), func(t *testing.T) {
			r := newTrimRig(t, 2)
			r.cluster.Inject(sandbox.Fault{Kind: fault})
			require.NoError(t, r.cluster.Scale(r.group, 4))
			r.trimTo(1, Drain{})

			require.NoError(t, r.finish(Advance))

			r.requireLeft(1, want[0])
			calls := r.cluster.Writes("SetDesiredCapacity")
			require.Len(t, calls, want[1])
			for _, call := range calls {
				require.Equal(t, *call.Running, call.After.Desired)
			}
		})
	}
}

func TestAnUndoneTrimFreesTheRestAndCountsWhatWent(t *testing.T) {
	for gone := range 2 {
		t.Run("", func(t *testing.T) {
			r := newTrimRig(t, 4)
			r.trimTo(1, Drain{LoadBalancers: true})
			r.until(func() bool { return r.terminations() == gone })
			r.untilCordoned()

			BeginUndo(&r.step)
			require.NoError(t, r.finish(Undo))

			r.requireLeft(4-gone, gone)
			require.Equal(t, gone > 0, r.step.Journal.Kept)
			require.Len(t, r.step.Leftovers, gone)
			for _, left := range r.step.Leftovers {
				require.Contains(t, left.Message, "after 1 of 3 nodes went")
				require.Equal(t, "rackctl nodes trim -r my-rack", left.Command)
			}
		})
	}
}

func TestATrimDropsTheReasonForAWaitThatIsOver(t *testing.T) {
	r := newTrimRig(t, 3)
	r.trimTo(1, Drain{Percent: 100})
	r.until(func() bool { return r.step.Detail == "the chosen nodes are being tainted" })
	r.until(func() bool { return len(r.state().Gone) > 0 })
	require.Empty(t, r.step.Detail)
}
