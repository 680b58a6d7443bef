package steps

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

// rig runs one step against the sandbox, on a clock that moves a poll with each turn.
type rig struct {
	*testing.T
	box     *sandbox.Sandbox
	cluster *sandbox.Cluster
	env     Env
	step    rack.Step
}

func newRig(t *testing.T, options sandbox.Options, spec sandbox.Spec) *rig {
	t.Parallel()
	box := sandboxtest.Start(t, options)
	spec.Name, spec.Zones = "my-rack", 1
	cluster := sandboxtest.Cluster(t, box, spec)
	conn := cloud.NewProvider(box.AWSConfig(), cloud.Options{CallsPerSecond: 10000}).Connect(cluster.Access())
	return &rig{T: t, box: box, cluster: cluster, env: Env{Conn: conn, Now: time.Now(), Poll: time.Second, Waits: DefaultWaits}}
}

func (r *rig) start(target string, spec Spec) {
	r.step = WithSpec(rack.Step{Target: target, Status: rack.StepRunning}, spec)
}

func (r *rig) turn(move func(context.Context, *Turn) (bool, error)) (bool, error) {
	r.env.Now = r.env.Now.Add(r.env.Poll)
	r.env.Share(r.Context(), []rack.Step{r.step})
	return move(r.Context(), &Turn{Env: &r.env, Step: &r.step, Record: func(context.Context) error { return nil }})
}

// finish takes turns until the step is over or has failed.
func (r *rig) finish(move func(context.Context, *Turn) (bool, error)) error {
	for range 10_000 {
		if over, err := r.turn(move); over || err != nil && !cloud.Is(err, cloud.Busy) {
			return err
		}
	}
	r.Fatalf("the step does not end: %s", r.step.Detail)
	return nil
}

// laggingAWS does not show a new group for some reads, nor a new template for some creations.
type laggingAWS struct {
	cloud.AWS
	reads, creations int
	created          bool
}

func (a *laggingAWS) CreateGroup(ctx context.Context, group rack.NodeGroup, token string) error {
	if a.creations--; a.creations >= 0 {
		return &cloud.Error{Fault: cloud.Refused, Message: "Launch template could not be found: " + group.Template.ID}
	}
	a.created = true
	return a.AWS.CreateGroup(ctx, group, token)
}

func (a *laggingAWS) Group(ctx context.Context, name string) (rack.NodeGroup, error) {
	if a.created && a.reads > 0 {
		a.reads--
		return rack.NodeGroup{}, &cloud.Error{Fault: cloud.NotFound, Message: "No node group found"}
	}
	return a.AWS.Group(ctx, name)
}

func creating(t *testing.T, lag laggingAWS) *rig {
	r := newRig(t, sandbox.Options{}, sandbox.Spec{})
	lag.AWS, r.env.AWS = r.env.AWS, &lag
	group := r.cluster.Groups()[0]
	source := group.Template
	group.Name, group.Template = "new", &rack.Template{Name: "new"}
	r.start(group.Name, CreateGroup{Group: group, Source: source, Drain: Drain{Groups: []string{group.Name}}})
	return r
}

func TestACreationOutwaitsReadsThatLag(t *testing.T) {
	r := creating(t, laggingAWS{reads: 3, creations: 2})
	require.NoError(t, r.finish(Advance))
	require.Len(t, r.cluster.Nodes("new"), 1)
}

func TestACreationThatNeverShowsFails(t *testing.T) {
	r := creating(t, laggingAWS{reads: 1000})
	require.True(t, cloud.Is(r.finish(Advance), cloud.NotFound))
}

func TestAnUndoDeletesAGroupThatShowsLate(t *testing.T) {
	r := creating(t, laggingAWS{reads: 3})
	_, err := r.turn(Advance)
	require.NoError(t, err)

	BeginUndo(&r.step)

	require.NoError(t, r.finish(Undo))
	require.False(t, slices.ContainsFunc(r.cluster.Groups(), func(group rack.NodeGroup) bool { return group.Name == "new" }))
}

func TestAWaitThatNeedsNoNodeAsksEKSLessAndLessOften(t *testing.T) {
	r := newRig(t, sandbox.Options{Timing: sandbox.Timing{Update: time.Hour}}, sandbox.Spec{})
	r.start(r.cluster.Groups()[0].Name, UpdateGroup{Want: rack.GroupUpdate{Pace: &rack.Pace{Percent: 50}}})
	for range 61 {
		over, err := r.turn(Advance)
		require.NoError(t, err)
		require.False(t, over)
	}
	require.Equal(t, 7, r.box.Calls()["eks:DescribeUpdate"], "after 0, 1, 3, 7, 15, 30 and 45 seconds")
}

// halfWriting is refused at the last of the calls that write an object.
type halfWriting struct{ cloud.Kube }

func (k halfWriting) ApplyObject(ctx context.Context, object rack.Object) (rack.Object, error) {
	if _, err := k.Kube.ApplyObject(ctx, object); err != nil {
		return rack.Object{}, err
	}
	return rack.Object{}, &cloud.Error{Fault: cloud.Refused, Message: "denied the request"}
}

func TestARefusedWriteOfAnObjectIsUndone(t *testing.T) {
	r := newRig(t, sandbox.Options{}, sandbox.Spec{Karpenter: true})
	kube := r.env.Kube
	before, err := kube.Object(t.Context(), rack.KindNodePool, "workload")
	require.NoError(t, err)
	r.start(before.ID(), ApplyObject{Object: before.Closed(), Previous: before.Restorable()})
	r.env.Kube = halfWriting{kube}
	require.Error(t, r.finish(Advance))
	require.True(t, r.step.Journal.Intended)

	r.env.Kube = kube
	BeginUndo(&r.step)
	require.NoError(t, r.finish(Undo))

	after, err := kube.Object(t.Context(), rack.KindNodePool, "workload")
	require.NoError(t, err)
	require.True(t, sameSpec(before, after))
}

func TestAStepListsOnlyTheNodesOfItsPlan(t *testing.T) {
	r := newRig(t, sandbox.Options{}, sandbox.Spec{Karpenter: true, ExtraGroups: []string{"other"}})
	_, err := r.cluster.Kube.AddPoolNodes("workload", 5)
	require.NoError(t, err)
	group := r.cluster.Groups()[0].Name
	r.env.Share(t.Context(), []rack.Step{WithSpec(rack.Step{Target: group}, UpdateGroup{})})

	nodes, err := r.env.nodes()

	require.NoError(t, err)
	require.Equal(t, r.cluster.Nodes(group), namesOf(nodes))
}
