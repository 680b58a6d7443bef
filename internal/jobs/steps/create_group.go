package steps

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// CreateGroup makes a node group and its launch template. Their name is fixed by the plan, so a
// repeated turn finds them and makes no second one.
type CreateGroup struct {
	Group rack.NodeGroup `json:"group"`
	// Source is the launch template that Group.Template is to be a copy of: the copy takes each
	// setting in which the two differ. Without a Source, Group.Template is made from nothing.
	Source *rack.Template `json:"source,omitempty"`
	// Replaces names the group whose Auto Scaling tags and scheduled actions the new one inherits.
	Replaces string `json:"replaces,omitempty"`
	// SchedulesOf names the group whose scheduled actions a group that replaces none inherits.
	SchedulesOf string `json:"schedules_of,omitempty"`
	// ScalingTags go on the new Auto Scaling group, over those that it inherits. It does not inherit DropScalingTags.
	ScalingTags     map[string]string `json:"scaling_tags,omitempty"`
	DropScalingTags []string          `json:"drop_scaling_tags,omitempty"`
	// Drain is for the undo. Cap means that an autoscaler could grow the group meanwhile.
	Drain Drain `json:"drain"`
	Cap   bool  `json:"cap,omitempty"`
}

// CreateState is what the creation of a node group remembers.
type CreateState struct {
	Copied *rack.Template `json:"copied,omitempty"` // the group's launch template, once it exists
	// Unseen means that EKS has accepted the group, and no read has shown it yet.
	Unseen bool `json:"unseen,omitempty"`
	// Fewer is how many of the planned nodes an autoscaler has taken back, while they had no pods yet.
	Fewer  int          `json:"fewer,omitempty"`
	Issues []rack.Issue `json:"issues,omitempty"` // those at the last read
	Capped bool         `json:"capped,omitempty"`
	Drain  DrainState   `json:"drain,omitzero"`
}

func init() { Register[CreateGroup, CreateState]() }

// Kind names the step.
func (CreateGroup) Kind() rack.StepKind { return "create_node_group" }

func (c CreateGroup) drain() *Drain { return &c.Drain }

func (c CreateGroup) makesTemplate() bool {
	return c.Group.Template != nil && c.Group.Template.ID == ""
}

func (c CreateGroup) Do(ctx context.Context, t *Turn, state *CreateState) (bool, error) {
	group := c.Group
	group.Template = cmp.Or(state.Copied, group.Template)
	if !t.Due(t.journal().EKSPoll) {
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

	if c.makesTemplate() && state.Copied == nil {
		err := t.writeOnce(ctx, func(token string) (rack.Update, error) {
			template, err := t.AWS.CopyTemplate(ctx, ptr.Deref(c.Source, rack.Template{}), *group.Template, token)
			if err == nil {
				state.Copied, group.Template = &template, &template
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
	state.Unseen = err == nil
	refused := cloud.Is(err, cloud.Refused) || cloud.Is(err, cloud.NotFound)
	if refused && c.makesTemplate() && strings.Contains(err.Error(), group.Template.ID) && !t.lasted(lagPolls) {
		t.BackOff(&t.journal().EKSPoll)
		return t.wait("waiting for EKS to see launch template %s", group.Template.Name)
	}
	return true, err
}

// lagPolls is how long AWS's reads may lag behind the write that made a template or a group.
const lagPolls = 30

// read describes the new group. It reports false, and no error, while EKS may just not show it yet.
func (CreateGroup) read(ctx context.Context, t *Turn, state *CreateState) (group rack.NodeGroup, ok bool, err error) {
	group, err = t.AWS.Group(ctx, t.Step.Target)
	if cloud.Is(err, cloud.NotFound) && state.Unseen && !t.lasted(lagPolls) {
		ok, err = t.wait("waiting for EKS to show node group %s", t.Step.Target)
		return group, ok, err
	}
	if cloud.IgnoreMissing(err) == nil {
		state.Unseen = false
	}
	return group, err == nil, err
}

func (c CreateGroup) Check(ctx context.Context, t *Turn, state *CreateState) (bool, error) {
	name, want := t.Step.Target, c.Group.Sizes.Desired-state.Fewer
	_, ready, err := t.countNodes(name)
	if err != nil {
		return false, err
	}
	if !t.eksPollDueAfter(ready, want) {
		return t.awaitNodes(name, ready, want, state.Issues)
	}

	group, ok, err := c.read(ctx, t, state)
	if old := c.Replaces; old != "" && (cloud.Is(err, cloud.NotFound) || group.Status == rack.GroupDeleting) {
		return false, t.successorMissing(rack.Successor{Group: name, Of: old})
	}
	if !ok {
		return false, err
	}
	state.Issues = group.Issues
	want = min(want, group.Sizes.Desired)
	state.Fewer = c.Group.Sizes.Desired - want
	t.Step.Progress = &rack.Progress{Done: min(ready, want), Want: want, Unit: rack.NodesReady}
	if ready >= want && (group.Status == rack.GroupActive || group.Status == rack.GroupDegraded) {
		return c.equip(ctx, t, group)
	}
	if err := t.checkHealth(group, nil); err != nil {
		return false, err
	}
	return t.awaitNodes(name, ready, want, group.Issues)
}

func (c CreateGroup) Undo(ctx context.Context, t *Turn, state *CreateState) (bool, error) {
	deletion := DeleteGroup{Drain: c.Drain}
	// Not makesTemplate: a step of the first release stored the ID of its copy in the spec.
	if c.Group.Template != nil {
		deletion.Template = c.Group.Template.Name
	}
	if t.journal().Sent {
		return deletion.awaitGone(ctx, t)
	}
	if state.Unseen {
		if !t.eksPollDue() {
			return false, nil
		}
		if _, _, err := c.read(ctx, t, state); state.Unseen {
			return false, err
		}
	}
	if c.Cap && !state.Capped && len(state.Drain.Moving) > 0 {
		if err := t.capNow(ctx); err != nil {
			return false, err
		}
		state.Capped = true
	}
	sent, err := deletion.delete(ctx, t, &state.Drain)
	t.journal().Sent = sent && err == nil
	return false, err
}
