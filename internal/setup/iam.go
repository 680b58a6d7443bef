package setup

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/awsname"
)

// Statement is one statement of the IAM policy of a rack's role.
type Statement struct {
	Sid       string
	Actions   []string
	Resources []string
	// TagKey and TagValue, if set, limit it to the resources with that tag.
	TagKey, TagValue string
	// NeededFor completes the sentence "rackd needs it for".
	NeededFor string
	// ForChecks means that only a rack's checks use it.
	ForChecks bool
}

// Statements lists the policy's statements, for their actions and purposes. Their resources name no rack.
func Statements() []Statement { return view{}.Statements() }

// Statements lists the policy's statements.
func (v view) Statements() []Statement {
	everything := []string{"*"}
	cluster, groups := v.ARN("eks", "cluster/"+v.Cluster), v.ARN("eks", "nodegroup/"+v.Cluster+"/*")
	scalingGroups := []string{v.ARN("autoscaling", "autoScalingGroup:*:autoScalingGroupName/eks-*")}
	publicParameters := fmt.Sprintf("arn:%s:ssm:%s::parameter/aws/service/", v.Partition, v.Region)
	var nodeRoles []string
	for _, role := range slices.Sorted(slices.Values(v.NodeRoleARNs)) {
		if forms := v.roleAtAnyPath(identity(role).Name()); !slices.Contains(nodeRoles, forms[0]) {
			nodeRoles = append(nodeRoles, forms...)
		}
	}
	return []Statement{{
		Sid: "Resize", NeededFor: "every rack",
		Actions:   []string{"eks:DescribeCluster", "eks:DescribeNodegroup", "eks:DescribeUpdate", "eks:ListNodegroups", "eks:UpdateNodegroupConfig"},
		Resources: []string{cluster, groups},
	}, {
		Sid: "Read", NeededFor: "planning changes",
		Actions: []string{
			"ec2:DescribeAvailabilityZones", "ec2:DescribeInstanceTypeOfferings", "ec2:DescribeInstanceTypes",
			"ec2:DescribeLaunchTemplateVersions", "ec2:DescribeLaunchTemplates", "ec2:DescribeSubnets",
			"events:DescribeRule", "events:ListRuleNamesByTarget", "servicequotas:GetServiceQuota",
		},
		Resources: everything,
	}, {
		Sid: "ReplaceGroups", NeededFor: "creating, replacing and deleting node groups",
		Actions:   []string{"eks:CreateNodegroup", "eks:DeleteNodegroup", "eks:TagResource"},
		Resources: []string{cluster, groups},
	}, {
		Sid: "PassNodeRole", NeededFor: "creating and replacing node groups",
		Actions:   []string{"iam:GetRole", "iam:ListAttachedRolePolicies", "iam:PassRole"},
		Resources: append(nodeRoles, v.role("aws-service-role/eks-nodegroup.amazonaws.com/*")),
	}, {
		Sid: "CopyTemplates", NeededFor: "creating, replacing and rolling node groups that have launch templates",
		Actions:   []string{"ec2:CreateLaunchTemplate", "ec2:CreateTags", "ec2:RunInstances"},
		Resources: everything,
	}, {
		Sid: "DeleteOwnTemplates", NeededFor: "deleting the launch templates that it made",
		Actions:   []string{"ec2:DeleteLaunchTemplate"},
		Resources: everything, TagKey: "app.kubernetes.io/managed-by", TagValue: "rackd",
	}, {
		Sid: "AuthenticationMode", NeededFor: "setting karpenter_auth_mode",
		Actions:   []string{"eks:UpdateClusterConfig"},
		Resources: []string{cluster},
	}, {
		Sid: "InterruptionQueue", NeededFor: "setting karpenter_interruption_queue_enable",
		Actions: []string{
			"sqs:CreateQueue", "sqs:DeleteQueue", "sqs:GetQueueAttributes", "sqs:GetQueueUrl",
			"sqs:ListQueueTags", "sqs:SetQueueAttributes", "sqs:TagQueue",
			"events:DeleteRule", "events:PutRule", "events:PutTargets", "events:RemoveTargets",
		},
		Resources: []string{v.ARN("sqs", v.QueueName()), v.ARN("events", "rule/rackd-*")},
	}, {
		Sid: "ReadScalingGroups", NeededFor: "trims, and for reading the tags and scheduled actions of Auto Scaling groups",
		Actions:   []string{"autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeScheduledActions"},
		Resources: everything,
	}, {
		Sid: "Trim", NeededFor: "trims",
		Actions:   []string{"autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"},
		Resources: scalingGroups, TagKey: "eks:cluster-name", TagValue: v.Cluster,
	}, {
		Sid: "KeepScalingSettings", NeededFor: "keeping an Auto Scaling group's tags and scheduled actions through a change",
		Actions:   []string{"autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags", "autoscaling:PutScheduledUpdateGroupAction"},
		Resources: scalingGroups, TagKey: "eks:cluster-name", TagValue: v.Cluster,
	}, {
		Sid: "ReadReleases", NeededFor: "finding the newest release of a node image",
		Actions:   []string{"ssm:GetParameter"},
		Resources: []string{publicParameters + "eks/optimized-ami/*", publicParameters + "bottlerocket/*"},
	}, {
		Sid: "Roll", NeededFor: "rolls",
		Actions:   []string{"eks:UpdateNodegroupVersion"},
		Resources: []string{groups},
	}, {
		Sid: "CheckKarpenterRole", NeededFor: "checking Karpenter's node role and its access entry", ForChecks: true,
		Actions:   []string{"eks:DescribeAccessEntry", "iam:GetRole"},
		Resources: append(v.roleAtAnyPath(awsname.KarpenterNodeRole(v.Cluster)), v.ARN("eks", "access-entry/"+v.Cluster+"/*")),
	}, {
		Sid: "CheckKarpenterTags", NeededFor: "checking Karpenter's discovery tags", ForChecks: true,
		Actions:   []string{"ec2:DescribeSecurityGroups"},
		Resources: everything,
	}}
}

// roleAtAnyPath names one role, since a name is unique in an account whatever its path. Both forms are
// needed: a node group may carry the ARN without the path, and PassRole is judged on the ARN as it is sent.
func (v view) roleAtAnyPath(name string) []string {
	return []string{v.role(name), v.role("*/" + name)}
}
