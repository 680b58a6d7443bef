package cloud_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/awsname"
	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

func (a account) queue() rack.Queue {
	a.Helper()
	queue, err := a.AWS.Queue(a.Context())
	require.NoError(a, err)
	return queue
}

func TestAQueueIsFinishedAfterAFailureAtAnyWrite(t *testing.T) {
	for _, op := range []string{"CreateQueue", "SetQueueAttributes", "PutRule", "PutTargets"} {
		t.Run(op, func(t *testing.T) {
			a := newAccount(t, sandbox.Options{PageSize: 2}, sandbox.Spec{Name: strings.Repeat("n", 100), NoTemplates: true})
			require.Zero(t, a.queue())
			a.sandbox.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: op, Times: 1})
			requireAWSFault(t, a.AWS.EnsureQueue(t.Context()), cloud.Denied, op)
			require.False(t, a.queue().Complete)

			require.NoError(t, a.AWS.EnsureQueue(t.Context()))
			require.Equal(t, rack.Queue{Exists: true, Ours: true, Complete: true}, a.queue())
			require.Equal(t, []string{awsname.Queue(a.cluster.Name())}, a.cluster.Queues())
			require.Len(t, a.cluster.Rules(), 5)

			a.sandbox.ResetLog()
			require.NoError(t, a.AWS.EnsureQueue(t.Context()))
			require.Empty(t, a.sandbox.Writes())
			for range 2 {
				require.NoError(t, a.AWS.DeleteQueue(t.Context()))
			}
			require.Empty(t, append(a.cluster.Queues(), a.cluster.Rules()...))
		})
	}
}

func TestTheQueueAdmitsEventBridgeOverTLSOnly(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	require.NoError(t, a.AWS.EnsureQueue(t.Context()))
	var set struct{ Attributes struct{ Policy string } }
	require.NoError(t, json.Unmarshal([]byte(a.cluster.Writes("SetQueueAttributes")[0].Body), &set))
	var policy struct {
		Statement []struct{ Effect, Action, Resource string }
	}
	require.NoError(t, json.Unmarshal([]byte(set.Attributes.Policy), &policy))
	const arn = "arn:aws:sqs:us-east-2:123456789012:my-rack"
	require.Equal(t, []struct{ Effect, Action, Resource string }{{"Allow", "sqs:SendMessage", arn}, {"Deny", "sqs:*", arn}}, policy.Statement)
}

func TestSomeoneElsesQueueIsNeverChanged(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	_, err := sqs.NewFromConfig(a.sandbox.AWSConfig()).CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("my-rack")})
	require.NoError(t, err)
	a.sandbox.ResetLog()
	requireAWSFault(t, a.AWS.EnsureQueue(t.Context()), cloud.Refused, "rackd did not make it")
	require.NoError(t, a.AWS.DeleteQueue(t.Context()))
	require.Equal(t, rack.Queue{Exists: true}, a.queue())
	require.Empty(t, a.sandbox.Writes())
}

func TestSomeoneElsesRuleIsNeverChanged(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	const name = "rackd-spot-my-rack"
	_, err := eventbridge.NewFromConfig(a.sandbox.AWSConfig()).PutRule(t.Context(), &eventbridge.PutRuleInput{Name: new(name)})
	require.NoError(t, err)
	requireAWSFault(t, a.AWS.EnsureQueue(t.Context()), cloud.Refused, name)
	require.NoError(t, a.AWS.DeleteQueue(t.Context()))
	require.Equal(t, []string{name}, a.cluster.Rules())
}
