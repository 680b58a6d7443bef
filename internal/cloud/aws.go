package cloud

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/rackd/rackd/internal/awsname"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

const (
	// roleSession is the most that STS grants when one role assumes another.
	roleSession = time.Hour
	// roleRenewal is how long before their end credentials are replaced. A bearer token may outlive the
	// credentials that signed it, and is then refused once and signed again.
	roleRenewal      = 5 * time.Minute
	sessionNameLimit = 64
)

// awsClient implements AWS for one rack. Its service clients are made on first use, since most
// racks never need most of them.
type awsClient struct {
	Pacing
	access      rack.Access
	region      *region
	credentials aws.CredentialsProvider
	role        *aws.CredentialsCache // nil without a role

	eks     func() *eks.Client
	ec2     func() *ec2.Client
	scaling func() *autoscaling.Client
	ssm     func() *ssm.Client
	iam     func() *iam.Client
	sqs     func() *sqs.Client
	sts     func() *sts.Client
	events  func() *eventbridge.Client
	quotas  func() *servicequotas.Client
}

func newAWS(config aws.Config, access rack.Access, region *region, onCall func(string, string, bool)) *awsClient {
	config.Region = access.Region
	config.APIOptions = append(slices.Clip(config.APIOptions), region.pacer.paced(onCall))
	a := &awsClient{Pacing: region.pacer, access: access, region: region, sts: lazily(sts.NewFromConfig, config)}
	if access.RoleARN != "" {
		a.role = aws.NewCredentialsCache(aws.CredentialsProviderFunc(a.assumeRole),
			func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = roleRenewal })
		config.Credentials = a.role
	}
	a.credentials = config.Credentials
	a.eks = lazily(eks.NewFromConfig, config)
	a.ec2 = lazily(ec2.NewFromConfig, config)
	a.scaling = lazily(autoscaling.NewFromConfig, config)
	a.iam = lazily(iam.NewFromConfig, config)
	a.ssm = lazily(ssm.NewFromConfig, config)
	a.sqs = lazily(sqs.NewFromConfig, config)
	a.events = lazily(eventbridge.NewFromConfig, config)
	a.quotas = lazily(servicequotas.NewFromConfig, config)
	return a
}

func lazily[Client, Option any](build func(aws.Config, ...Option) Client, config aws.Config) func() Client {
	return sync.OnceValue(func() Client { return build(config) })
}

func (a *awsClient) assumeRole(ctx context.Context) (aws.Credentials, error) {
	credentials, err := stscreds.NewAssumeRoleProvider(a.sts(), a.access.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = awsname.Fit(k8s.Manager+"-"+a.access.Cluster, sessionNameLimit)
		o.Duration = roleSession
		o.ExternalID = optional(a.access.ExternalID)
	}).Retrieve(ctx)
	return credentials, a.failed("assume role "+a.access.RoleARN, err)
}

// optional is nil for the zero value, which the SDK then leaves out of the request.
func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func toInt(n *int32) int { return int(aws.ToInt32(n)) }

func toInt32(n *int) *int32 {
	if n == nil {
		return nil
	}
	return new(int32(*n))
}

// valueOf is the zero value for a part that the reply left out.
func valueOf[T any](part *T) (value T) {
	if part != nil {
		value = *part
	}
	return value
}
