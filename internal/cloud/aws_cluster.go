package cloud

import (
	"cmp"
	"context"
	"encoding/base64"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"

	"github.com/rackd/rackd/internal/rack"
)

const (
	groupQuotaCode    = "L-6D54EA21" // managed node groups per cluster
	defaultGroupQuota = 30
)

func (a *awsClient) ClusterName() string { return a.access.Cluster }

func (a *awsClient) Cluster(ctx context.Context) (ClusterInfo, error) {
	op := "describe cluster " + a.access.Cluster
	out, err := a.eks().DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &a.access.Cluster})
	if err != nil {
		return ClusterInfo{}, a.failed(op, err)
	}
	cluster := valueOf(out.Cluster)
	info := ClusterInfo{
		ARN:      aws.ToString(cluster.Arn),
		VPC:      aws.ToString(valueOf(cluster.ResourcesVpcConfig).VpcId),
		Status:   string(cluster.Status),
		Version:  aws.ToString(cluster.Version),
		AuthMode: rack.AuthConfigMap, // clusters from before access entries report no mode
		Endpoint: aws.ToString(cluster.Endpoint),
	}
	network := valueOf(cluster.KubernetesNetworkConfig)
	info.ServiceCIDR = aws.ToString(cmp.Or(network.ServiceIpv4Cidr, network.ServiceIpv6Cidr))
	if mode := valueOf(cluster.AccessConfig).AuthenticationMode; mode != "" {
		info.AuthMode = rack.AuthMode(mode)
	}
	info.CA, err = base64.StdEncoding.DecodeString(aws.ToString(valueOf(cluster.CertificateAuthority).Data))
	return info, a.failed(op, err)
}

func (a *awsClient) SetAuthMode(ctx context.Context, mode rack.AuthMode, token string) (rack.Update, error) {
	out, err := a.eks().UpdateClusterConfig(ctx, &eks.UpdateClusterConfigInput{
		Name:               &a.access.Cluster,
		AccessConfig:       &types.UpdateAccessConfigRequest{AuthenticationMode: types.AuthenticationMode(mode)},
		ClientRequestToken: optional(token),
	})
	if err != nil {
		return rack.Update{}, a.failed("set the authentication mode of cluster "+a.access.Cluster, err)
	}
	return updateFromEKS(valueOf(out.Update)), nil
}

func (a *awsClient) Update(ctx context.Context, group, id string) (rack.Update, error) {
	out, err := a.eks().DescribeUpdate(ctx, &eks.DescribeUpdateInput{
		Name: &a.access.Cluster, NodegroupName: optional(group), UpdateId: &id,
	})
	if err != nil {
		return rack.Update{}, a.failed("describe update "+id, err)
	}
	return updateFromEKS(valueOf(out.Update)), nil
}

func (a *awsClient) GroupQuota(ctx context.Context) (int, error) {
	out, err := a.quotas().GetServiceQuota(ctx, &servicequotas.GetServiceQuotaInput{
		ServiceCode: new("eks"), QuotaCode: new(groupQuotaCode),
	})
	// A passing failure is returned: the default could block a cluster whose quota was raised.
	if err = a.failed("read the quota of node groups", err); Is(err, Transient) {
		return 0, err
	}
	if quota := valueOf(valueOf(out).Quota).Value; quota != nil {
		return int(*quota), nil
	}
	return defaultGroupQuota, nil
}

func updateFromEKS(update types.Update) rack.Update {
	result := rack.Update{ID: aws.ToString(update.Id), Status: rack.UpdateStatus(update.Status)}
	for _, problem := range update.Errors {
		issue := rack.Issue{Code: string(problem.ErrorCode), Message: aws.ToString(problem.ErrorMessage)}
		if len(problem.ResourceIds) > 0 { // EKS names the nodes or instances only here
			issue.Message += " (" + strings.Join(problem.ResourceIds, ", ") + ")"
		}
		result.Errors = append(result.Errors, issue)
	}
	return result
}
