package steps

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

// equip gives the new group's Auto Scaling group its tags and scheduled actions, of which EKS knows
// nothing. It can be repeated: each write overwrites by name, and the old group stands until it is over.
func (c CreateGroup) equip(ctx context.Context, t *Turn, group rack.NodeGroup) (bool, error) {
	model := cmp.Or(c.Replaces, c.SchedulesOf)
	if model == "" && len(c.ScalingTags) == 0 {
		return true, nil
	}
	if len(group.AutoScalingGroups) == 0 {
		return t.wait("waiting for EKS to show the Auto Scaling group of node group %s", group.Name)
	}
	from, to := "", group.AutoScalingGroups[0]
	if model != "" {
		old, err := t.AWS.Group(ctx, model)
		if cloud.IgnoreMissing(err) != nil {
			return false, err
		}
		if len(old.AutoScalingGroups) > 0 {
			from = old.AutoScalingGroups[0]
		}
	}
	err := t.unlessDenied(c.copyTags(ctx, t, from, to),
		fmt.Sprintf("the Auto Scaling group of node group %s may lack tags", group.Name),
		"autoscaling:DescribeAutoScalingGroups and autoscaling:CreateOrUpdateTags")
	if err == nil && from != "" {
		err = t.unlessDenied(c.copySchedules(ctx, t, from, to),
			fmt.Sprintf("if node group %s has scheduled actions, the new group %s lacks them", model, group.Name),
			"autoscaling:DescribeScheduledActions and autoscaling:PutScheduledUpdateGroupAction")
	}
	return err == nil, err
}

// copyTags gives one Auto Scaling group the planned tags, and those of the one that it replaces.
func (c CreateGroup) copyTags(ctx context.Context, t *Turn, from, to string) error {
	tags := scalingTags(c.ScalingTags)
	if c.Replaces != "" && from != "" {
		old, err := t.AWS.ScalingGroup(ctx, from)
		if cloud.IgnoreMissing(err) != nil {
			return err
		}
		for _, tag := range old.Tags {
			if _, planned := c.ScalingTags[tag.Key]; !planned && !tag.SetByAWS(t.Access.Cluster) && !slices.Contains(c.DropScalingTags, tag.Key) {
				tags = append(tags, tag)
			}
		}
	}
	if len(tags) == 0 {
		return nil
	}
	return t.write(ctx, func() error { return t.AWS.TagScalingGroup(ctx, to, tags) })
}

// startMargin is how far ahead a scheduled action's start must be to reach AWS, which refuses one in the past.
const startMargin = time.Minute

func (c CreateGroup) copySchedules(ctx context.Context, t *Turn, from, to string) error {
	actions, err := t.AWS.Schedules(ctx, from)
	if err != nil {
		return cloud.IgnoreMissing(err)
	}
	over := func(at time.Time) bool { return !at.IsZero() && at.Before(t.Now.Add(startMargin)) }
	for _, action := range actions {
		if over(action.End) || action.Recurrence == "" && over(action.Start) {
			continue
		}
		if over(action.Start) {
			action.Start = time.Time{}
		}
		err := t.write(ctx, func() error { return t.AWS.PutSchedule(ctx, to, action) })
		if cloud.Is(err, cloud.Denied) && c.Group.Sizes.Desired == 0 {
			return fail(rack.FailureAccessDenied, "node group %s has no nodes, and would never wake without its scheduled actions: "+
				"rackd's role needs autoscaling:PutScheduledUpdateGroupAction (%v)", c.Group.Name, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// retag gives the group's Auto Scaling group the wanted tags, and removes those that are only in former.
func (t *Turn) retag(ctx context.Context, group rack.NodeGroup, want, former map[string]string) error {
	if len(group.AutoScalingGroups) == 0 {
		return nil
	}
	name := group.AutoScalingGroups[0]
	dropped := slices.DeleteFunc(slices.Sorted(maps.Keys(former)), func(key string) bool { _, kept := want[key]; return kept })
	var err error
	if len(want) > 0 {
		err = t.write(ctx, func() error { return t.AWS.TagScalingGroup(ctx, name, scalingTags(want)) })
	}
	if err == nil && len(dropped) > 0 {
		err = t.write(ctx, func() error { return t.AWS.UntagScalingGroup(ctx, name, dropped) })
	}
	return t.unlessDenied(err, fmt.Sprintf("the tags of node group %s's Auto Scaling group may be out of date", group.Name),
		"autoscaling:CreateOrUpdateTags and autoscaling:DeleteTags")
}

func scalingTags(values map[string]string) []rack.ScalingTag {
	var tags []rack.ScalingTag
	for _, key := range slices.Sorted(maps.Keys(values)) {
		tags = append(tags, rack.ScalingTag{Key: key, Value: values[key], Propagate: true})
	}
	return tags
}

// unlessDenied turns a denial into a warning, for work that a role with an older policy cannot do.
func (t *Turn) unlessDenied(err error, consequence, permissions string) error {
	if !cloud.Is(err, cloud.Denied) {
		return err
	}
	t.Emit("denied "+permissions, rack.LevelWarning, "%s: rackd's role needs %s (%v)", consequence, permissions, err)
	return nil
}
