package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// TrimGroups removes the surplus nodes of some groups, a wave at a time: it drains the nodes, and
// terminates their instances with a decrement of the desired size.
type TrimGroups struct {
	Groups []TrimGroup `json:"groups"`
	// Chosen is the plan's choice. The step keeps to it unless the groups change.
	Chosen []SurplusNode `json:"chosen,omitempty"`
	// Drain names no nodes: each wave fills in its own.
	Drain Drain `json:"drain"`
}

// TrimGroup is one group's part in a trim.
type TrimGroup struct {
	Name         string `json:"name"`
	ScalingGroup string `json:"scaling_group"`
	// Target is the size to reach, unless someone raises the minimum above it.
	Target int `json:"target"`
	// Surplus is how far the desired size was above Target, and so the most instances that may go.
	Surplus int `json:"surplus"`
}

// TrimState is how far a trim has come.
type TrimState struct {
	Drain DrainState `json:"drain,omitzero"` // of the present wave
	// Chosen are the nodes that are still to go, and that may have the marks of a drain.
	Chosen []SurplusNode `json:"chosen,omitempty"`
	Gone   []SurplusNode `json:"gone,omitempty"`

	// Begun means that every Auto Scaling group has shown its lower minimum, so that a higher one is someone's raise.
	Begun bool `json:"begun,omitempty"`
	// Clear means that the last read of the groups found nothing to wait for, and Reread spaces out those reads.
	Clear  bool         `json:"clear,omitempty"`
	Reread rack.Backoff `json:"reread,omitzero"`
	// Short has, for each group with fewer instances than it wants, since when it has had no new one.
	Short map[string]Shortfall `json:"short,omitempty"`

	// Unanswered is recorded before each call to Auto Scaling, which takes no token, and cleared by the answer.
	Unanswered      bool      `json:"unanswered,omitempty"`
	UnansweredSince time.Time `json:"unanswered_since,omitzero"`
}

// Shortfall is a group's wait for launches.
type Shortfall struct {
	Instances int       `json:"instances"`
	Since     time.Time `json:"since"`
}

func init() { Register[TrimGroups, TrimState]() }

// Kind names the step.
func (TrimGroups) Kind() rack.StepKind { return "trim_node_groups" }

func (g TrimGroups) groupNames() (names []string) {
	for _, group := range g.Groups {
		names = append(names, group.Name)
	}
	return names
}

// trimmer runs a trim during one turn.
type trimmer struct {
	*Turn
	spec TrimGroups
	*TrimState
}

func (g TrimGroups) Do(ctx context.Context, t *Turn, state *TrimState) (bool, error) {
	tr := trimmer{t, g, state}
	defer tr.showProgress()
	if tr.awaitsLateCall() {
		return false, nil
	}
	if t.Due(state.Reread) {
		if err := tr.reviewGroups(ctx); err != nil {
			return false, err
		}
	}
	switch {
	case !state.Clear:
		return false, nil
	case len(state.Chosen) == 0:
		t.journal().EKSPoll = rack.Backoff{}
		t.resetClock()
		return true, nil
	}
	if empty, err := tr.drainWave(ctx); !empty {
		return false, err
	}
	for _, node := range tr.wave() {
		if gone, err := tr.terminate(ctx, node); !gone {
			return false, err
		}
	}
	state.Reread = rack.Backoff{}
	return false, nil
}

func (tr trimmer) wave() []SurplusNode {
	return slices.DeleteFunc(slices.Clone(tr.Chosen), func(node SurplusNode) bool { return !node.InWave })
}

// drainWave starts a wave if none is under way, and reports whether its nodes may be terminated.
func (tr trimmer) drainWave(ctx context.Context) (bool, error) {
	nodes, err := tr.nodes()
	if err != nil {
		return false, err
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node k8s.Node) bool { return slices.Contains(NodeNames(tr.Gone), node.Name) })
	if len(tr.wave()) == 0 {
		wave := tr.spec.nextWave(tr.Chosen, nodes)
		for i, node := range tr.Chosen {
			tr.Chosen[i].InWave = slices.ContainsFunc(wave, node.same)
		}
		tr.Drain = DrainState{}
	}
	drain := tr.spec.Drain
	drain.Nodes, drain.Percent = NodeNames(tr.wave()), 100
	// A node that someone has put back into service has to be drained again.
	tr.Drain.Emptied = slices.DeleteFunc(tr.Drain.Emptied, func(name string) bool {
		return slices.ContainsFunc(nodes, func(node k8s.Node) bool { return node.Name == name && outsideWave(node) })
	})
	return drainer{tr.Turn, drain, &tr.Drain}.drainToDelete(ctx, func() error { return nil }) // the undo frees the other nodes
}

// terminate ends a drained node's instance, if a fresh read still calls for that. It reports whether the node has gone.
func (tr trimmer) terminate(ctx context.Context, node SurplusNode) (bool, error) {
	group := tr.spec.Groups[slices.Index(tr.spec.groupNames(), node.Group)]
	waiting, err := tr.reviewGroup(ctx, group)
	at := slices.IndexFunc(tr.Chosen, node.same)
	if err != nil || waiting != "" || at < 0 {
		tr.Reread = rack.Backoff{}
		return false, err
	}
	node = tr.Chosen[at]
	if empty, err := tr.stillEmpty(ctx, node); !empty {
		return false, err
	}

	tr.Chosen[at].Asked = true
	err = tr.callOnce(ctx, func() error { return tr.AWS.TerminateInstance(ctx, node.Instance) })
	switch {
	case err == nil:
		tr.recordGone(node)
		return true, nil
	case !tr.Unanswered: // it was refused
		tr.Chosen[at].Asked = node.Asked
	}
	// The next read shows why an instance is missing.
	tr.Reread = rack.Backoff{}
	return false, cloud.IgnoreMissing(err)
}

// stillEmpty is the last check for pods. An instance that had no node must still have none.
func (tr trimmer) stillEmpty(ctx context.Context, chosen SurplusNode) (bool, error) {
	if chosen.Node == "" {
		nodes, err := tr.Kube.Nodes(ctx, "")
		return err == nil && !slices.ContainsFunc(nodes, func(node k8s.Node) bool { return node.InstanceID == chosen.Instance }), err
	}
	nodes, err := drainer{Turn: tr.Turn, Drain: Drain{Nodes: []string{chosen.Node}}}.ownNodes()
	if err != nil {
		return false, err
	}
	pods, err := tr.podsToMove(ctx, nodes)
	return err == nil && len(pods) == 0, err
}

// callOnce is write for a call that is not safe to repeat. Unless it is answered, the trim waits for it to arrive.
func (tr trimmer) callOnce(ctx context.Context, call func() error) error {
	tr.Unanswered = true
	err := tr.write(ctx, call)
	refusal, failed := errors.AsType[*cloud.Error](err)
	tr.Unanswered = err != nil && (!failed || refusal.Fault == cloud.Transient)
	return err
}

// awaitsLateCall gives a call that had no answer time to arrive. The time counts from the turn after the call's,
// which may itself have lasted long.
func (tr trimmer) awaitsLateCall() bool {
	if !tr.Unanswered {
		return false
	}
	if tr.UnansweredSince.IsZero() {
		tr.UnansweredSince = tr.Now
	}
	if tr.Now.Sub(tr.UnansweredSince) < doubtPolls*tr.Poll {
		tr.Step.Detail = "waiting to see whether an unanswered call took effect"
		return true
	}
	tr.Unanswered, tr.UnansweredSince, tr.Reread = false, time.Time{}, rack.Backoff{}
	return false
}

func (tr trimmer) recordGone(node SurplusNode) {
	tr.Chosen = slices.DeleteFunc(tr.Chosen, node.same)
	node.InWave, node.Asked = false, false
	tr.Gone, tr.Step.Detail = append(tr.Gone, node), ""
	// The state keeps this from being repeated, so it needs no key in the journal.
	tr.Events = append(tr.Events, rack.Event{Level: rack.LevelInfo, Message: fmt.Sprintf("terminated %s of node group %s", node, node.Group)})
}

// planned is how many nodes are to go. Launches that succeed after the plan may add some.
func (tr trimmer) planned() int { return max(len(tr.spec.Chosen), len(tr.Gone)+len(tr.Chosen)) }

func (tr trimmer) showProgress() {
	tr.Step.Progress = nil
	if tr.planned() > 0 {
		tr.Step.Progress = &rack.Progress{Done: len(tr.Gone), Want: tr.planned(), Unit: rack.NodesRemoved}
	}
}

// hookPolls is a little more than the half hour for which EKS's lifecycle hook can hold an instance.
const hookPolls = 2100

// Check waits until Kubernetes and EKS show the smaller groups. Until then a later step, or a later apply,
// would take the old size for the running one, and might send it to EKS.
func (g TrimGroups) Check(ctx context.Context, t *Turn, state *TrimState) (bool, error) {
	waiting, err := g.awaitSmaller(ctx, t, state)
	switch {
	case err != nil:
		return false, err
	case waiting != "" && !t.lasted(hookPolls):
		return t.wait("%s", waiting)
	case waiting != "":
		t.Emit("lingering", rack.LevelWarning, "the trim has stopped %s", waiting)
	}
	if len(state.Gone) < len(g.Chosen) {
		t.Emit("fewer", rack.LevelNotice, "the trim removed %d of %s, since the groups' sizes or minimums changed while it ran",
			len(state.Gone), wording.Count(len(g.Chosen), "node"))
	}
	return true, nil
}

func (g TrimGroups) awaitSmaller(ctx context.Context, t *Turn, state *TrimState) (waiting string, err error) {
	lingering, err := drainer{Turn: t, Drain: Drain{Nodes: NodeNames(state.Gone)}}.ownNodes()
	if err != nil || len(lingering) > 0 {
		return "waiting for AWS to finish terminating " + wording.Some(namesOf(lingering)), err
	}
	waiting = "waiting for EKS to show the lower desired sizes"
	if !t.eksPollDue() {
		return waiting, nil
	}
	for _, trimmed := range g.Groups {
		group, scaling, err := t.readScaling(ctx, trimmed)
		if err = cloud.IgnoreMissing(err); err != nil || scaling.Name != "" && group.Sizes.Desired > scaling.Sizes.Desired {
			return waiting, err
		}
	}
	return "", nil
}

// Undo brings no node back. It finds out whether the node in hand has gone, and frees the others.
func (g TrimGroups) Undo(ctx context.Context, t *Turn, state *TrimState) (bool, error) {
	tr := trimmer{t, g, state}
	defer tr.showProgress()
	if tr.awaitsLateCall() {
		return false, nil
	}
	// These go first, so that they are free even if Auto Scaling cannot be read.
	if err := tr.release(ctx, func(node SurplusNode) bool { return !node.Asked }); err != nil {
		return false, err
	}
	for _, group := range g.Groups {
		if len(ofGroup(state.Chosen, group.Name)) == 0 {
			continue
		}
		scaling, err := t.AWS.ScalingGroup(ctx, group.ScalingGroup)
		if err = cloud.IgnoreMissing(err); err != nil {
			return false, err
		}
		tr.dropMissing(group.Name, MembersOf(group.Name, scaling, nil))
	}
	if err := tr.release(ctx, func(SurplusNode) bool { return true }); err != nil {
		return false, err
	}

	t.journal().Kept = len(state.Gone) > 0
	switch left := tr.planned() - len(state.Gone); {
	case len(state.Gone) == 0:
		t.Emit("stopped", rack.LevelNotice, "the trim stopped before any node went")
	case left == 0:
		t.Emit("stopped", rack.LevelNotice, "the trim had already removed its %s", wording.Count(len(state.Gone), "node"))
	default:
		t.Step.Leftovers = []rack.Leftover{{
			Kind: "nodes", Resource: "nodegroup/" + t.Step.Target, Nodes: left, Command: TrimCommand(t.Rack),
			Message: fmt.Sprintf("the trim stopped after %d of %s went, and the rest are back in service", len(state.Gone), wording.Count(tr.planned(), "node")),
		}}
	}
	return true, nil
}

// TrimCommand is the command that removes a rack's surplus nodes.
func TrimCommand(rackName string) string { return "rackctl nodes trim -r " + rackName }
