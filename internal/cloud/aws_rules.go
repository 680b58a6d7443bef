package cloud

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge/types"

	"github.com/rackd/rackd/internal/awsname"
	"github.com/rackd/rackd/internal/k8s"
)

const (
	ruleNameLimit = 64
	// ruleDescription is how rackd knows its own rules, so it must never change.
	ruleDescription = "Sends interruption events to Karpenter. Managed by rackd."
	ruleTarget      = "karpenter-interruption-queue"
)

// interruption is a kind of event that Karpenter acts on. Each has a rule of its own.
type interruption struct{ short, source, detailType string }

var interruptions = []interruption{
	{"health", "aws.health", "AWS Health Event"},
	{"spot", "aws.ec2", "EC2 Spot Instance Interruption Warning"},
	{"rebalance", "aws.ec2", "EC2 Instance Rebalance Recommendation"},
	{"state", "aws.ec2", "EC2 Instance State-change Notification"},
	{"reservation", "aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"},
}

func (i interruption) ruleName(cluster string) string {
	return awsname.Fit(k8s.Manager+"-"+i.short+"-"+cluster, ruleNameLimit)
}

// missingRules lists the events that no enabled rule, ours or not, sends to the queue.
func (a *awsClient) missingRules(ctx context.Context, queueARN string) ([]interruption, error) {
	missing := slices.Clone(interruptions)
	in := &eventbridge.ListRuleNamesByTargetInput{TargetArn: &queueARN}
	for {
		page, err := a.events().ListRuleNamesByTarget(ctx, in)
		if err != nil {
			return nil, a.failed("list the rules of queue "+awsname.Queue(a.access.Cluster), err)
		}
		for _, name := range page.RuleNames {
			rule, err := a.rule(ctx, name)
			if err != nil {
				return nil, err
			}
			if rule != nil && rule.State != types.RuleStateDisabled {
				missing = slices.DeleteFunc(missing, func(event interruption) bool {
					return strings.Contains(aws.ToString(rule.EventPattern), strconv.Quote(event.detailType))
				})
			}
		}
		if in.NextToken = page.NextToken; aws.ToString(in.NextToken) == "" {
			return missing, nil
		}
	}
}

func (a *awsClient) ensureRules(ctx context.Context, queueARN string) error {
	missing, err := a.missingRules(ctx, queueARN)
	if err != nil {
		return err
	}
	for _, event := range missing {
		if err := a.putRule(ctx, event, queueARN); err != nil {
			return err
		}
	}
	return nil
}

func (a *awsClient) putRule(ctx context.Context, event interruption, queueARN string) error {
	name := event.ruleName(a.access.Cluster)
	op := "set up rule " + name
	rule, err := a.rule(ctx, name)
	if err != nil {
		return err
	}
	if rule != nil && aws.ToString(rule.Description) != ruleDescription {
		return &Error{Fault: Refused, Op: op, Message: "a rule of that name exists, and rackd did not make it: delete it first"}
	}
	if _, err := a.events().PutRule(ctx, &eventbridge.PutRuleInput{
		Name:         &name,
		Description:  new(ruleDescription),
		EventPattern: new(fmt.Sprintf(`{"source":[%q],"detail-type":[%q]}`, event.source, event.detailType)),
		State:        types.RuleStateEnabled,
	}); err != nil {
		return a.failed(op, err)
	}
	out, err := a.events().PutTargets(ctx, &eventbridge.PutTargetsInput{
		Rule: &name, Targets: []types.Target{{Id: new(ruleTarget), Arn: &queueARN}},
	})
	if err == nil && len(out.FailedEntries) > 0 {
		return failedEntry(op, out.FailedEntries[0].ErrorCode, out.FailedEntries[0].ErrorMessage)
	}
	return a.failed(op, err)
}

func (a *awsClient) deleteRules(ctx context.Context) error {
	for _, event := range interruptions {
		if err := IgnoreMissing(a.deleteRule(ctx, event.ruleName(a.access.Cluster))); err != nil {
			return err
		}
	}
	return nil
}

func (a *awsClient) deleteRule(ctx context.Context, name string) error {
	op := "delete rule " + name
	rule, err := a.rule(ctx, name)
	if rule == nil || aws.ToString(rule.Description) != ruleDescription {
		return err
	}
	out, err := a.events().RemoveTargets(ctx, &eventbridge.RemoveTargetsInput{Rule: &name, Ids: []string{ruleTarget}})
	if err != nil {
		return a.failed(op, err)
	}
	if len(out.FailedEntries) > 0 {
		return failedEntry(op, out.FailedEntries[0].ErrorCode, out.FailedEntries[0].ErrorMessage)
	}
	_, err = a.events().DeleteRule(ctx, &eventbridge.DeleteRuleInput{Name: &name})
	return a.failed(op, err)
}

// rule is nil if there is none of that name.
func (a *awsClient) rule(ctx context.Context, name string) (*eventbridge.DescribeRuleOutput, error) {
	out, err := a.events().DescribeRule(ctx, &eventbridge.DescribeRuleInput{Name: &name})
	return out, IgnoreMissing(a.failed("describe rule "+name, err))
}

// failedEntry is a failure that EventBridge reports inside a reply of 200.
func failedEntry(op string, code, message *string) error {
	failure := &Error{Op: op, Code: aws.ToString(code), Message: aws.ToString(message)}
	failure.Fault = faultOfAnswer(failure.Code, failure.Message, 0)
	return failure
}
