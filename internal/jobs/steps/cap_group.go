package steps

import (
	"context"
	"errors"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// capGroup lowers a retiring group's maximum to its running size. Otherwise an autoscaler could
// answer each Pending pod with another node that the drain then has to close.
type capGroup struct{ updateGroup }

func (c capGroup) do(ctx context.Context, t *Turn) (bool, error) {
	group, ok, err := c.read(ctx, t)
	if !ok {
		return t.withoutCap(false, err)
	}
	nodes, _, err := t.countNodes(group.Name)
	if err != nil {
		return false, err
	}
	t.Step.Group.Want.Max = new(group.Cap(nodes))
	return t.withoutCap(true, c.update(ctx, t, group))
}

func (c capGroup) check(ctx context.Context, t *Turn) (bool, error) {
	return t.withoutCap(c.updateGroup.check(ctx, t))
}

func (c capGroup) undo(ctx context.Context, t *Turn) (bool, error) {
	done, err := c.updateGroup.undo(ctx, t)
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
		t.Tell("uncapped", rack.LevelWarning, "an autoscaler may grow node group %s during its drain: %v", t.Step.Target, err)
	default:
		return done, err
	}
	return true, nil
}
