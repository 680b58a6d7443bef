package steps

import (
	"context"
	"errors"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// CapGroup lowers a retiring group's maximum to its running size. Otherwise an autoscaler could
// answer each Pending pod with another node that the drain then has to close.
type CapGroup struct{}

func init() { Register[CapGroup, UpdateState]() }

// Kind names the step.
func (CapGroup) Kind() rack.StepKind { return "cap_node_group" }

func (CapGroup) countsNodes() {}

func (CapGroup) Do(ctx context.Context, t *Turn, state *UpdateState) (bool, error) {
	group, ok, err := UpdateGroup{}.read(ctx, t)
	if !ok {
		return t.withoutCap(false, err)
	}
	nodes, _, err := t.countNodes(group.Name)
	if err != nil {
		return false, err
	}
	capped := UpdateGroup{Want: rack.GroupUpdate{Max: new(group.Cap(nodes))}}
	return t.withoutCap(true, capped.update(ctx, t, state, group))
}

func (CapGroup) Check(ctx context.Context, t *Turn, state *UpdateState) (bool, error) {
	return t.withoutCap(UpdateGroup{}.Check(ctx, t, state))
}

func (CapGroup) Undo(ctx context.Context, t *Turn, state *UpdateState) (bool, error) {
	done, err := UpdateGroup{}.Undo(ctx, t, state)
	if err == nil {
		return done, nil
	}
	if gone, _ := t.groupGone(ctx, t.Step.Target); gone {
		return true, nil
	}
	return false, err
}

// capNow is the cap of a group that an undo deletes, which nothing has to wait for or take back.
func (t *Turn) capNow(ctx context.Context) error {
	nodes, _, err := t.countNodes(t.Step.Target)
	if err != nil {
		return err
	}
	group, err := t.AWS.Group(ctx, t.Step.Target)
	if limit := group.Cap(nodes); err == nil && group.Status == rack.GroupActive && limit < group.Sizes.Max {
		err = t.writeOnce(ctx, func(token string) (rack.Update, error) {
			return t.AWS.UpdateGroup(ctx, group.Name, rack.GroupUpdate{Max: &limit}, token)
		})
		t.journal().Token = "" // a repeat reads the sizes again, and may have another body
	}
	_, err = t.withoutCap(true, err)
	return err
}

// withoutCap lets the apply go on if EKS will not cap the group: a broken group has to be replaceable.
func (t *Turn) withoutCap(done bool, err error) (bool, error) {
	_, failed := errors.AsType[*rack.Failure](err)
	switch {
	case cloud.Is(err, cloud.NotFound):
	case failed || cloud.Is(err, cloud.Refused) || cloud.Is(err, cloud.Denied):
		t.Emit("uncapped", rack.LevelWarning, "an autoscaler may grow node group %s during its drain: %v", t.Step.Target, err)
	default:
		return done, err
	}
	return true, nil
}
