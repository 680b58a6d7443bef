package cloud

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/rackd/rackd/internal/rack"
)

func (a *awsClient) ScalingGroup(ctx context.Context, name string) (rack.ScalingGroup, error) {
	op := "describe Auto Scaling group " + name
	out, err := a.scaling().DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil {
		return rack.ScalingGroup{}, a.failed(op, err)
	}
	if len(out.AutoScalingGroups) == 0 {
		return rack.ScalingGroup{}, &Error{Fault: NotFound, Op: op, Message: "there is no such group"}
	}
	live := out.AutoScalingGroups[0]
	group := rack.ScalingGroup{Name: name, Sizes: rack.Sizes{Min: toInt(live.MinSize), Desired: toInt(live.DesiredCapacity), Max: toInt(live.MaxSize)}}
	for _, instance := range live.Instances {
		group.Instances = append(group.Instances, rack.Instance{
			ID: aws.ToString(instance.InstanceId), Zone: aws.ToString(instance.AvailabilityZone), State: string(instance.LifecycleState),
		})
	}
	slices.SortFunc(group.Instances, func(a, b rack.Instance) int { return cmp.Compare(a.ID, b.ID) })
	for _, tag := range live.Tags {
		group.Tags = append(group.Tags, rack.ScalingTag{Key: aws.ToString(tag.Key), Value: aws.ToString(tag.Value), Propagate: aws.ToBool(tag.PropagateAtLaunch)})
	}
	slices.SortFunc(group.Tags, func(a, b rack.ScalingTag) int { return cmp.Compare(a.Key, b.Key) })
	return group, nil
}

func (a *awsClient) TagScalingGroup(ctx context.Context, name string, tags []rack.ScalingTag) error {
	in := &autoscaling.CreateOrUpdateTagsInput{}
	for _, tag := range tags {
		wire := scalingTag(name, tag.Key)
		wire.Value, wire.PropagateAtLaunch = &tag.Value, &tag.Propagate
		in.Tags = append(in.Tags, wire)
	}
	_, err := a.scaling().CreateOrUpdateTags(ctx, in)
	return a.failed("tag Auto Scaling group "+name, err)
}

func (a *awsClient) UntagScalingGroup(ctx context.Context, name string, keys []string) error {
	in := &autoscaling.DeleteTagsInput{}
	for _, key := range keys {
		in.Tags = append(in.Tags, scalingTag(name, key))
	}
	_, err := a.scaling().DeleteTags(ctx, in)
	return a.failed("remove tags from Auto Scaling group "+name, err)
}

func scalingTag(group, key string) types.Tag {
	return types.Tag{ResourceType: new("auto-scaling-group"), ResourceId: &group, Key: &key}
}

func (a *awsClient) Schedules(ctx context.Context, name string) ([]rack.ScheduledAction, error) {
	var actions []rack.ScheduledAction
	pages := autoscaling.NewDescribeScheduledActionsPaginator(a.scaling(), &autoscaling.DescribeScheduledActionsInput{AutoScalingGroupName: &name})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, a.failed("describe the scheduled actions of Auto Scaling group "+name, err)
		}
		for _, live := range page.ScheduledUpdateGroupActions {
			actions = append(actions, rack.ScheduledAction{
				Name: aws.ToString(live.ScheduledActionName),
				Min:  fromInt32(live.MinSize), Desired: fromInt32(live.DesiredCapacity), Max: fromInt32(live.MaxSize),
				Recurrence: aws.ToString(live.Recurrence), TimeZone: aws.ToString(live.TimeZone),
				Start: aws.ToTime(live.StartTime), End: aws.ToTime(live.EndTime),
			})
		}
	}
	slices.SortFunc(actions, func(a, b rack.ScheduledAction) int { return cmp.Compare(a.Name, b.Name) })
	return actions, nil
}

func (a *awsClient) PutSchedule(ctx context.Context, name string, action rack.ScheduledAction) error {
	_, err := a.scaling().PutScheduledUpdateGroupAction(ctx, &autoscaling.PutScheduledUpdateGroupActionInput{
		AutoScalingGroupName: &name, ScheduledActionName: &action.Name,
		MinSize: toInt32(action.Min), DesiredCapacity: toInt32(action.Desired), MaxSize: toInt32(action.Max),
		Recurrence: optional(action.Recurrence), TimeZone: optional(action.TimeZone),
		StartTime: optional(action.Start), EndTime: optional(action.End),
	})
	return a.failed("put scheduled action "+action.Name+" on Auto Scaling group "+name, err)
}

func (a *awsClient) TerminateInstance(ctx context.Context, id string) error {
	_, err := a.scaling().TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &id, ShouldDecrementDesiredCapacity: new(true),
	}, withoutRetries)
	return a.failed("terminate instance "+id, err)
}

func (a *awsClient) SetDesiredCapacity(ctx context.Context, name string, desired int) error {
	_, err := a.scaling().SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{
		AutoScalingGroupName: &name, DesiredCapacity: toInt32(&desired),
	}, withoutRetries)
	return a.failed("set the desired size of Auto Scaling group "+name, err)
}

// withoutRetries is for writes that take no token, and are safe only just after a read.
func withoutRetries(o *autoscaling.Options) { o.Retryer = aws.NopRetryer{} }
