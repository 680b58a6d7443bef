package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// unreadySuccessor says which of the step's successors is not Ready, or is empty if they all are.
// One that has gone is a failure. With confirm it asks EKS even about groups that have their nodes,
// which a deleted group keeps for a while.
func (t *Turn) unreadySuccessor(ctx context.Context, confirm bool) (unready string, err error) {
	successors := t.Step.Successors
	if t.undoing() {
		successors = t.Step.UndoSuccessors
	}
	confirm, t.successorsRead = confirm && !t.successorsRead, confirm || t.successorsRead
	for _, successor := range successors {
		state := t.groupState
		if successor.Pool != "" {
			state = t.poolState
		}
		gone, lacks, err := state(ctx, successor, confirm)
		switch {
		case err != nil:
			return "", err
		case gone:
			return "", t.successorMissing(successor)
		case lacks != "":
			unready = cmp.Or(unready, fmt.Sprintf("%s, which is to take the pods, %s", successor, lacks))
		}
	}
	return unready, nil
}

func (t *Turn) groupState(ctx context.Context, successor rack.Successor, confirm bool) (gone bool, lacks string, err error) {
	_, usable, err := t.countNodes(successor.Group)
	if err != nil {
		return false, "", err
	}
	if usable < successor.Nodes {
		lacks = fmt.Sprintf("has %d of %s", usable, wording.Count(successor.Nodes, "Ready node"))
	}
	if confirm {
		gone, err = t.groupGone(ctx, successor.Group, rack.GroupDeleteFailed)
	}
	return gone, lacks, err
}

func (t *Turn) poolState(_ context.Context, successor rack.Successor, _ bool) (gone bool, lacks string, err error) {
	pools, err := t.objects[rack.KindNodePool]()
	if err = cloud.IgnoreMissing(err); err != nil {
		return false, "", err
	}
	i := slices.IndexFunc(pools, func(pool rack.Object) bool { return pool.Name == successor.Pool && !pool.Deleting })
	if i >= 0 && !pools[i].Ready() {
		lacks = "is not Ready"
	}
	return i < 0, lacks, nil
}

// groupGone reports whether the group does not exist, is being deleted, or has one of the other statuses.
func (t *Turn) groupGone(ctx context.Context, name string, others ...rack.GroupStatus) (bool, error) {
	group, err := t.AWS.Group(ctx, name)
	if cloud.Is(err, cloud.NotFound) {
		return true, nil
	}
	return group.Status == rack.GroupDeleting || slices.Contains(others, group.Status), err
}

func (t *Turn) successorMissing(successor rack.Successor) error {
	switch {
	case successor.Of != "":
		return fail(rack.FailureSuccessorMissing, "%s has gone, so node group %s stays in its place", successor, successor.Of)
	case DrainOf(SpecOf(*t.Step)) == nil:
		return fail(rack.FailureSuccessorMissing, "%s has gone, and the rack's pods would have nowhere else to go", successor)
	}
	return fail(rack.FailureSuccessorMissing, "%s, which was to take the pods, has gone, so %s stays", successor, t.Step.Target)
}
