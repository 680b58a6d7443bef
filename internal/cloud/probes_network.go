package cloud

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rackd/rackd/internal/awsname"
	"github.com/rackd/rackd/internal/rack"
)

func (a *awsClient) Subnets(ctx context.Context, ids []string) ([]rack.Subnet, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	// With a filter in place of SubnetIds, a malformed id is just one more that is missing.
	found, err := a.subnets(ctx, types.Filter{Name: new("subnet-id"), Values: ids})
	if err != nil {
		return nil, err
	}
	var subnets []rack.Subnet
	var missing []string
	for _, id := range ids {
		if i := slices.IndexFunc(found, func(subnet rack.Subnet) bool { return subnet.ID == id }); i >= 0 {
			subnets = append(subnets, found[i])
		} else {
			missing = append(missing, id)
		}
	}
	if missing != nil {
		return nil, &Error{Fault: NotFound, Op: "describe subnets", Message: a.access.Region + " has no " + strings.Join(missing, ", ")}
	}
	return subnets, nil
}

func (a *awsClient) subnets(ctx context.Context, filter types.Filter) ([]rack.Subnet, error) {
	var subnets []rack.Subnet
	for pages := ec2.NewDescribeSubnetsPaginator(a.ec2(), &ec2.DescribeSubnetsInput{Filters: []types.Filter{filter}}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, a.failed("describe subnets", err)
		}
		for _, subnet := range page.Subnets {
			tags := map[string]string{}
			for _, tag := range subnet.Tags {
				tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
			subnets = append(subnets, rack.Subnet{
				ID: aws.ToString(subnet.SubnetId), Zone: aws.ToString(subnet.AvailabilityZone), VPC: aws.ToString(subnet.VpcId), Tags: tags,
			})
		}
	}
	return subnets, nil
}

func (a *awsClient) discoveryFilter() types.Filter {
	return types.Filter{Name: new("tag:" + awsname.DiscoveryTag), Values: []string{a.access.Cluster}}
}

func (a *awsClient) DiscoverySubnets(ctx context.Context) (ids []string, err error) {
	subnets, err := a.subnets(ctx, a.discoveryFilter())
	for _, subnet := range subnets {
		ids = append(ids, subnet.ID)
	}
	return ids, err
}

func (a *awsClient) DiscoverySecurityGroups(ctx context.Context) (ids []string, err error) {
	in := &ec2.DescribeSecurityGroupsInput{Filters: []types.Filter{a.discoveryFilter()}}
	for pages := ec2.NewDescribeSecurityGroupsPaginator(a.ec2(), in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, a.failed("describe security groups", err)
		}
		for _, group := range page.SecurityGroups {
			ids = append(ids, aws.ToString(group.GroupId))
		}
	}
	return ids, nil
}
