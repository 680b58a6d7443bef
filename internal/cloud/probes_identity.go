package cloud

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

func (a *awsClient) Identity(ctx context.Context) (string, error) {
	if a.role != nil {
		// Cached credentials would hide a changed trust policy for up to an hour.
		_, err := a.assumeRole(ctx)
		return a.access.RoleARN, err
	}
	out, err := a.sts().GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	return aws.ToString(valueOf(out).Arn), a.failed("find the server's own AWS identity", err)
}

func (a *awsClient) RoleARN(ctx context.Context, name string) (string, error) {
	op := "describe role " + name
	out, err := a.iam().GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	if missing, ok := errors.AsType[*iamtypes.NoSuchEntityException](err); ok {
		return "", &Error{Fault: NotFound, Op: op, Code: missing.ErrorCode(), Message: missing.ErrorMessage()}
	}
	return aws.ToString(valueOf(valueOf(out).Role).Arn), a.failed(op, err)
}

func (a *awsClient) AccessEntryType(ctx context.Context, principalARN string) (string, error) {
	out, err := a.eks().DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &a.access.Cluster, PrincipalArn: &principalARN})
	return aws.ToString(valueOf(valueOf(out).AccessEntry).Type), a.failed("describe the access entry of "+principalARN, err)
}
