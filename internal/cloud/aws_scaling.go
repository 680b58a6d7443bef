package cloud

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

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
	return group, nil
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
