package cloud

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/rackd/rackd/internal/awsname"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// queuePolicy, given the queue's ARN, admits EventBridge and refuses connections without TLS.
const queuePolicy = `{"Version":"2012-10-17","Statement":[` +
	`{"Sid":"AllowEvents","Effect":"Allow","Principal":{"Service":["events.amazonaws.com","sqs.amazonaws.com"]},"Action":"sqs:SendMessage","Resource":%[1]q},` +
	`{"Sid":"RequireTLS","Effect":"Deny","Principal":"*","Action":"sqs:*","Resource":%[1]q,"Condition":{"Bool":{"aws:SecureTransport":"false"}}}]}`

type liveQueue struct {
	url, arn     string
	ours         bool
	admitsEvents bool
}

func (a *awsClient) Queue(ctx context.Context) (rack.Queue, error) {
	queue, err := a.findQueue(ctx)
	if err != nil {
		return rack.Queue{}, IgnoreMissing(err)
	}
	missing, err := a.missingRules(ctx, queue.arn)
	if err != nil {
		return rack.Queue{}, err
	}
	return rack.Queue{Exists: true, Ours: queue.ours, Complete: queue.admitsEvents && len(missing) == 0}, nil
}

func (a *awsClient) EnsureQueue(ctx context.Context) error {
	name := awsname.Queue(a.access.Cluster)
	op := "set up queue " + name
	queue, err := a.findQueue(ctx)
	if Is(err, NotFound) {
		queue, err = a.createQueue(ctx, name)
	}
	switch {
	case err != nil:
		return err
	case !queue.ours:
		return &Error{Fault: Refused, Op: op, Message: "a queue of that name exists, and rackd did not make it"}
	case !queue.admitsEvents:
		if _, err := a.sqs().SetQueueAttributes(ctx, &sqs.SetQueueAttributesInput{
			QueueUrl: &queue.url, Attributes: map[string]string{"Policy": fmt.Sprintf(queuePolicy, queue.arn)},
		}); err != nil {
			return a.failed(op, err)
		}
	}
	return a.ensureRules(ctx, queue.arn)
}

func (a *awsClient) DeleteQueue(ctx context.Context) error {
	// The rules go first: while the queue stands, a half-done removal still shows.
	if err := a.deleteRules(ctx); err != nil {
		return err
	}
	queue, err := a.findQueue(ctx)
	if err != nil || !queue.ours {
		return IgnoreMissing(err)
	}
	_, err = a.sqs().DeleteQueue(ctx, &sqs.DeleteQueueInput{QueueUrl: &queue.url})
	return IgnoreMissing(a.failed("delete queue "+awsname.Queue(a.access.Cluster), err))
}

func (a *awsClient) createQueue(ctx context.Context, name string) (liveQueue, error) {
	op := "create queue " + name
	out, err := a.sqs().CreateQueue(ctx, &sqs.CreateQueueInput{
		QueueName:  &name,
		Attributes: map[string]string{"MessageRetentionPeriod": "300", "SqsManagedSseEnabled": "true"},
		Tags:       map[string]string{k8s.LabelManagedBy: k8s.Manager},
	})
	if err != nil {
		return liveQueue{}, a.failed(op, err)
	}
	// CreateQueue also succeeds on a like queue that someone has just made, so read whose it is.
	queue, err := a.readQueue(ctx, valueOf(out.QueueUrl))
	if Is(err, NotFound) {
		err = &Error{Fault: Transient, Op: op, Message: "it exists, but cannot be read yet"}
	}
	return queue, err
}

func (a *awsClient) findQueue(ctx context.Context) (liveQueue, error) {
	name := awsname.Queue(a.access.Cluster)
	out, err := a.sqs().GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &name})
	if err != nil {
		return liveQueue{}, a.failed("find queue "+name, err)
	}
	return a.readQueue(ctx, valueOf(out.QueueUrl))
}

func (a *awsClient) readQueue(ctx context.Context, url string) (liveQueue, error) {
	op := "read queue " + awsname.Queue(a.access.Cluster)
	attributes, err := a.sqs().GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
		QueueUrl: &url, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameQueueArn, types.QueueAttributeNamePolicy},
	})
	if err != nil {
		return liveQueue{}, a.failed(op, err)
	}
	tags, err := a.sqs().ListQueueTags(ctx, &sqs.ListQueueTagsInput{QueueUrl: &url})
	if err != nil {
		return liveQueue{}, a.failed(op, err)
	}
	return liveQueue{
		url:          url,
		arn:          attributes.Attributes["QueueArn"],
		ours:         tags.Tags[k8s.LabelManagedBy] == k8s.Manager,
		admitsEvents: strings.Contains(attributes.Attributes["Policy"], "events.amazonaws.com"),
	}, nil
}
