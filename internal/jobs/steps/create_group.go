package steps

import (
	"context"
	"strings"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// createGroup makes a node group and its launch template. Their name is fixed by the plan, so a
// repeated turn finds them and makes no second one.
type createGroup struct{}

func (createGroup) do(ctx context.Context, t *Turn) (bool, error) {
	spec := t.Step.NewGroup
	group := spec.Group
	if !t.Due(t.journal().Look) {
		return false, nil
	}
	_, err := t.AWS.Group(ctx, group.Name)
	switch {
	case err == nil && !t.journal().Intended:
		return false, fail(rack.FailureRefused, "node group %s was created by someone else since the plan was made", group.Name)
	case err == nil:
		t.journal().Token = ""
		return true, nil
	case !cloud.Is(err, cloud.NotFound):
		return false, err
	}

	if spec.Source != nil && group.Template.ID == "" {
		t.Step.Template = group.Template.Name
		err := t.writeOnce(ctx, func(token string) (rack.Update, error) {
			template, err := t.AWS.CopyTemplate(ctx, *spec.Source, *group.Template, token)
			if err == nil {
				*group.Template = template
			}
			return rack.Update{}, err
		})
		if err != nil {
			return false, err
		}
	}
	err = t.writeOnce(ctx, func(token string) (rack.Update, error) {
		return rack.Update{}, t.AWS.CreateGroup(ctx, group, token)
	})
	spec.Unseen = err == nil
	refused := cloud.Is(err, cloud.Refused) || cloud.Is(err, cloud.NotFound)
	if refused && spec.Source != nil && strings.Contains(err.Error(), group.Template.ID) && !t.lasted(lagPolls) {
		t.Defer(&t.journal().Look)
		return t.wait("waiting for EKS to see launch template %s", group.Template.Name)
	}
	return true, err
}

// lagPolls is how long AWS's reads may lag behind the write that made a template or a group.
const lagPolls = 30

// read describes the new group. It reports false, and no error, while EKS may just not show it yet.
func (createGroup) read(ctx context.Context, t *Turn) (group rack.NodeGroup, ok bool, err error) {
	spec := t.Step.NewGroup
	group, err = t.AWS.Group(ctx, t.Step.Target)
	if cloud.Is(err, cloud.NotFound) && spec.Unseen && !t.lasted(lagPolls) {
		ok, err = t.wait("waiting for EKS to show node group %s", t.Step.Target)
		return group, ok, err
	}
	if cloud.IgnoreMissing(err) == nil {
		spec.Unseen = false
	}
	return group, err == nil, err
}

func (c createGroup) check(ctx context.Context, t *Turn) (bool, error) {
	name, want := t.Step.Target, t.Step.Progress.Want
	_, ready, err := t.countNodes(name)
	if err != nil {
		return false, err
	}
	if !t.mayLookAfter(ready, want) {
		return t.awaitNodes(name, ready, want, t.journal().Issues)
	}

	group, ok, err := c.read(ctx, t)
	if old := t.Step.NewGroup.Replaces; old != "" && (cloud.Is(err, cloud.NotFound) || group.Status == rack.GroupDeleting) {
		return false, t.successorMissing(rack.Successor{Group: name, Of: old})
	}
	if !ok {
		return false, err
	}
	t.journal().Issues = group.Issues
	// An autoscaler may shrink the new group while it is still empty of pods.
	want = min(want, group.Sizes.Desired)
	t.Step.Progress = &rack.Progress{Done: min(ready, want), Want: want}
	if ready >= want && (group.Status == rack.GroupActive || group.Status == rack.GroupDegraded) {
		return true, nil
	}
	if err := t.judgeHealth(group, nil); err != nil {
		return false, err
	}
	return t.awaitNodes(name, ready, want, group.Issues)
}

func (c createGroup) undo(ctx context.Context, t *Turn) (bool, error) {
	if t.journal().Sent {
		return deleteGroup{}.check(ctx, t)
	}
	if t.Step.NewGroup.Unseen {
		if !t.mayLook() {
			return false, nil
		}
		if _, _, err := c.read(ctx, t); t.Step.NewGroup.Unseen {
			return false, err
		}
	}
	if drain := t.Step.Drain; drain.Cap && len(drain.Moving) > 0 {
		if err := t.capNow(ctx); err != nil {
			return false, err
		}
		drain.Cap = false
	}
	sent, err := deleteGroup{}.do(ctx, t)
	t.journal().Sent = sent && err == nil
	return false, err
}
