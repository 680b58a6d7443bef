package steps

import (
	"context"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// createGroup makes a node group and its launch template. Their name is fixed by the plan, so a
// repeated turn finds them and makes no second one.
type createGroup struct{}

func (createGroup) do(ctx context.Context, t *Turn) (bool, error) {
	spec := t.Step.NewGroup
	group := spec.Group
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
	return true, t.writeOnce(ctx, func(token string) (rack.Update, error) {
		return rack.Update{}, t.AWS.CreateGroup(ctx, group, token)
	})
}

func (createGroup) check(ctx context.Context, t *Turn) (bool, error) {
	name, want := t.Step.Target, t.Step.Progress.Want
	_, ready, err := t.countNodes(name)
	if err != nil {
		return false, err
	}
	t.Step.Progress.Done = min(ready, want)
	if ready < want && !t.mayLook() {
		return t.awaitNodes(name, ready, want, t.journal().Issues)
	}

	group, err := t.AWS.Group(ctx, name)
	if err != nil {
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

func (createGroup) undo(ctx context.Context, t *Turn) (bool, error) {
	if t.journal().Sent {
		return deleteGroup{}.check(ctx, t)
	}
	sent, err := deleteGroup{}.do(ctx, t)
	t.journal().Sent = sent && err == nil
	return false, err
}
