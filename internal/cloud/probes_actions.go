package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/smithy-go"
	"github.com/google/uuid"

	"github.com/rackd/rackd/internal/awsname"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// Samples are things that exist, for Try to make its calls on. Any may be empty.
type Samples struct {
	Cluster ClusterInfo
	// Group is a node group like those that rackd would create: their role, subnets and launch template.
	Group rack.NodeGroup
}

// Untried says why a permission could not be tried.
type Untried string

func (u Untried) Error() string { return string(u) }

const (
	noDryRun Untried = "AWS has no read or dry run that tests this, so only a real change can"
	noGroup  Untried = "rackd sees no node group to try this on"
	noQueue  Untried = "rackd sees no interruption queue to try this on"
)

func (a *awsClient) Try(ctx context.Context, action string, on Samples) error {
	err := a.try(ctx, action, on)
	if untried, ok := errors.AsType[Untried](err); ok {
		return untried
	}
	if answer, ok := errors.AsType[smithy.APIError](err); ok && answer.ErrorCode() == "DryRunOperation" {
		return nil
	}
	return a.failed("try "+action, err)
}

// try goes past every cache. Each call here must be a read, or have DryRun set.
func (a *awsClient) try(ctx context.Context, action string, on Samples) error {
	cluster, dryRun := &a.access.Cluster, new(true)
	// AWS authorises these before it looks for their target, so a missing one shows the permission too.
	evenIfMissing := func(_ any, err error) error { return IgnoreMissing(a.failed("try "+action, err)) }
	switch action {
	case "eks:DescribeCluster":
		return errorOf(a.eks().DescribeCluster(ctx, &eks.DescribeClusterInput{Name: cluster}))
	case "eks:ListNodegroups":
		return errorOf(a.eks().ListNodegroups(ctx, &eks.ListNodegroupsInput{ClusterName: cluster}))
	case "eks:DescribeNodegroup":
		out, err := a.eks().ListNodegroups(ctx, &eks.ListNodegroupsInput{ClusterName: cluster})
		if err != nil || len(out.Nodegroups) == 0 {
			return noGroup
		}
		return errorOf(a.Group(ctx, out.Nodegroups[0]))
	case "eks:DescribeUpdate":
		return evenIfMissing(a.Update(ctx, on.Group.Name, uuid.NewString()))

	case "ec2:DescribeAvailabilityZones":
		return errorOf(a.ec2().DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{DryRun: dryRun}))
	case "ec2:DescribeInstanceTypeOfferings":
		return errorOf(a.ec2().DescribeInstanceTypeOfferings(ctx, &ec2.DescribeInstanceTypeOfferingsInput{DryRun: dryRun}))
	case "ec2:DescribeInstanceTypes":
		return errorOf(a.ec2().DescribeInstanceTypes(ctx, &ec2.DescribeInstanceTypesInput{DryRun: dryRun}))
	case "ec2:DescribeLaunchTemplates":
		return errorOf(a.ec2().DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{DryRun: dryRun}))
	case "ec2:DescribeLaunchTemplateVersions":
		return errorOf(a.ec2().DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{DryRun: dryRun, Versions: []string{"$Default"}}))
	case "ec2:DescribeSubnets":
		return errorOf(a.ec2().DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{DryRun: dryRun}))
	case "ec2:CreateLaunchTemplate":
		return a.tryCreateTemplate(ctx, nil)
	case "ec2:CreateTags":
		if a.Try(ctx, "ec2:CreateLaunchTemplate", on) != nil {
			return Untried("this is tried while creating a launch template, and that dry run did not pass")
		}
		return a.tryCreateTemplate(ctx, []types.TagSpecification{{
			ResourceType: types.ResourceTypeLaunchTemplate, Tags: []types.Tag{{Key: new(k8s.LabelManagedBy), Value: new(k8s.Manager)}},
		}})
	case "ec2:DeleteLaunchTemplate":
		return a.tryDeleteTemplate(ctx)
	case "ec2:RunInstances":
		return a.tryLaunch(ctx, on)

	case "iam:GetRole", "iam:ListAttachedRolePolicies":
		if on.Group.Role == "" {
			return noGroup
		}
		name := new(path.Base(on.Group.Role))
		if action == "iam:GetRole" {
			return errorOf(a.RoleARN(ctx, *name))
		}
		return errorOf(a.iam().ListAttachedRolePolicies(ctx, &iam.ListAttachedRolePoliciesInput{RoleName: name}))

	case "autoscaling:DescribeAutoScalingGroups":
		return errorOf(a.scaling().DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{
			AutoScalingGroupNames: on.Group.AutoScalingGroups, MaxRecords: new(int32(1)),
		}))
	case "autoscaling:DescribeScheduledActions":
		if len(on.Group.AutoScalingGroups) == 0 {
			return noGroup
		}
		return errorOf(a.scaling().DescribeScheduledActions(ctx, &autoscaling.DescribeScheduledActionsInput{AutoScalingGroupName: &on.Group.AutoScalingGroups[0]}))

	case "sqs:GetQueueUrl", "sqs:GetQueueAttributes", "sqs:ListQueueTags":
		return a.tryQueue(ctx, action)
	case "events:DescribeRule":
		return errorOf(a.rule(ctx, interruptions[0].ruleName(*cluster)))
	case "events:ListRuleNamesByTarget":
		queue, err := arn.Parse(on.Cluster.ARN)
		if err != nil {
			return Untried("this needs the cluster's ARN, which rackd could not read")
		}
		queue.Service, queue.Resource = "sqs", awsname.Queue(*cluster)
		return errorOf(a.events().ListRuleNamesByTarget(ctx, &eventbridge.ListRuleNamesByTargetInput{TargetArn: new(queue.String())}))

	case "servicequotas:GetServiceQuota":
		return evenIfMissing(a.quotas().GetServiceQuota(ctx, &servicequotas.GetServiceQuotaInput{ServiceCode: new("eks"), QuotaCode: new(groupQuotaCode)}))
	case "ssm:GetParameter":
		return evenIfMissing(a.standardImage(ctx, on))
	}
	return noDryRun
}

func errorOf[T any](_ T, err error) error { return err }

func (a *awsClient) tryCreateTemplate(ctx context.Context, tags []types.TagSpecification) error {
	return errorOf(a.ec2().CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		DryRun: new(true), LaunchTemplateName: new(k8s.Manager + "-dry-run-" + a.access.Cluster), TagSpecifications: tags,
		LaunchTemplateData: &types.RequestLaunchTemplateData{InstanceType: types.InstanceTypeT3Small},
	}))
}

// tryDeleteTemplate needs one of rackd's own, since the policy allows no other.
func (a *awsClient) tryDeleteTemplate(ctx context.Context) error {
	out, err := a.ec2().DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{
		Filters: []types.Filter{{Name: new("tag:" + k8s.LabelManagedBy), Values: []string{k8s.Manager}}},
	})
	if err != nil || len(out.LaunchTemplates) == 0 {
		return Untried("rackd sees no launch template of its own to try this on")
	}
	return errorOf(a.ec2().DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{DryRun: new(true), LaunchTemplateId: out.LaunchTemplates[0].LaunchTemplateId}))
}

// tryLaunch uses a group's own template and subnet, as EKS does, so that policies about disks or instance
// metadata judge the settings that a new node would have.
func (a *awsClient) tryLaunch(ctx context.Context, on Samples) error {
	if on.Group.Template == nil || len(on.Group.Subnets) == 0 {
		return Untried("rackd sees no node group with a launch template to try this on")
	}
	template, err := a.Template(ctx, *on.Group.Template)
	if err != nil {
		return Untried("this needs a node group's launch template, which rackd could not read")
	}
	in := &ec2.RunInstancesInput{
		DryRun: new(true), MinCount: new(int32(1)), MaxCount: new(int32(1)), SubnetId: &on.Group.Subnets[0],
		LaunchTemplate: &types.LaunchTemplateSpecification{LaunchTemplateName: &template.Name, Version: &template.Version},
		InstanceType:   types.InstanceType(on.Group.InstanceType()),
	}
	if template.ImageID == "" {
		if in.ImageId, err = a.standardImage(ctx, on); err != nil {
			return Untried("this needs the id of a node image, which rackd could not read from SSM")
		}
	}
	return errorOf(a.ec2().RunInstances(ctx, in))
}

// standardImage is the id of EKS's newest image for the cluster's version and the group's architecture.
func (a *awsClient) standardImage(ctx context.Context, on Samples) (*string, error) {
	arch := "x86_64"
	if slices.Contains(strings.Split(on.Group.AMIType, "_"), "ARM") {
		arch = "arm64"
	}
	name := fmt.Sprintf(amazonLinux+"2023/%s/standard/recommended/image_id", cmp.Or(on.Cluster.Version, "unknown"), arch)
	out, err := a.ssm().GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	return valueOf(valueOf(out).Parameter).Value, err
}

// tryQueue needs the queue, since SQS also calls a queue missing that the caller may not see.
func (a *awsClient) tryQueue(ctx context.Context, action string) error {
	out, err := a.sqs().GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: new(awsname.Queue(a.access.Cluster))})
	switch err = a.failed("try "+action, err); {
	case action == "sqs:GetQueueUrl" && !Is(err, NotFound):
		return err
	case err != nil:
		return noQueue
	case action == "sqs:ListQueueTags":
		return errorOf(a.sqs().ListQueueTags(ctx, &sqs.ListQueueTagsInput{QueueUrl: out.QueueUrl}))
	}
	return errorOf(a.sqs().GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
		QueueUrl: out.QueueUrl, AttributeNames: []sqstypes.QueueAttributeName{sqstypes.QueueAttributeNameQueueArn},
	}))
}
