package cloud

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

const describesAtOnce = 8

var eksEffects = map[string]types.TaintEffect{
	"NoSchedule":       types.TaintEffectNoSchedule,
	"NoExecute":        types.TaintEffectNoExecute,
	"PreferNoSchedule": types.TaintEffectPreferNoSchedule,
}

func (a *awsClient) Groups(ctx context.Context) ([]rack.NodeGroup, error) {
	var names []string
	pages := eks.NewListNodegroupsPaginator(a.eks(), &eks.ListNodegroupsInput{ClusterName: &a.access.Cluster})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, a.failed("list the node groups of cluster "+a.access.Cluster, err)
		}
		names = append(names, page.Nodegroups...)
	}
	slices.Sort(names)
	names = slices.Compact(names)

	groups := make([]rack.NodeGroup, len(names))
	describes, ctx := errgroup.WithContext(ctx)
	describes.SetLimit(describesAtOnce)
	for i, name := range names {
		describes.Go(func() (err error) {
			groups[i], err = a.Group(ctx, name)
			return IgnoreMissing(err) // deleted since it was listed
		})
	}
	if err := describes.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(groups, func(group rack.NodeGroup) bool { return group.Name == "" }), nil
}

func (a *awsClient) Group(ctx context.Context, name string) (rack.NodeGroup, error) {
	out, err := a.eks().DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &a.access.Cluster, NodegroupName: &name})
	if err != nil {
		return rack.NodeGroup{}, a.failed("describe node group "+name, err)
	}
	return groupFromEKS(valueOf(out.Nodegroup)), nil
}

func (a *awsClient) UpdateGroup(ctx context.Context, name string, update rack.GroupUpdate, token string) (rack.Update, error) {
	in := &eks.UpdateNodegroupConfigInput{ClusterName: &a.access.Cluster, NodegroupName: &name, ClientRequestToken: optional(token)}
	// EKS refuses an empty block.
	if update.Min != nil || update.Desired != nil || update.Max != nil {
		in.ScalingConfig = scalingToEKS(update.Min, update.Desired, update.Max)
	}
	if len(update.SetLabels)+len(update.RemoveLabels) > 0 {
		in.Labels = &types.UpdateLabelsPayload{AddOrUpdateLabels: update.SetLabels, RemoveLabels: update.RemoveLabels}
	}
	if len(update.SetTaints)+len(update.RemoveTaints) > 0 {
		in.Taints = &types.UpdateTaintsPayload{AddOrUpdateTaints: taintsToEKS(update.SetTaints), RemoveTaints: taintsToEKS(update.RemoveTaints)}
	}
	if update.Pace != nil {
		in.UpdateConfig = paceToEKS(*update.Pace, update.UpdateStrategy)
	}
	out, err := a.eks().UpdateNodegroupConfig(ctx, in)
	if err != nil {
		return rack.Update{}, a.failed("update node group "+name, err)
	}
	return updateFromEKS(valueOf(out.Update)), nil
}

func (a *awsClient) RollGroup(ctx context.Context, name string, to rack.GroupVersion, token string) (rack.Update, error) {
	out, err := a.eks().UpdateNodegroupVersion(ctx, &eks.UpdateNodegroupVersionInput{
		ClusterName: &a.access.Cluster, NodegroupName: &name, ClientRequestToken: optional(token),
		Version: optional(to.Kubernetes), ReleaseVersion: optional(to.Release), Force: to.Force,
	})
	if err != nil {
		return rack.Update{}, a.failed("update the version of node group "+name, err)
	}
	return updateFromEKS(valueOf(out.Update)), nil
}

func (a *awsClient) CreateGroup(ctx context.Context, group rack.NodeGroup, token string) error {
	in := &eks.CreateNodegroupInput{
		ClusterName:        &a.access.Cluster,
		NodegroupName:      &group.Name,
		ClientRequestToken: optional(token),
		NodeRole:           &group.Role,
		Subnets:            group.Subnets,
		ScalingConfig:      scalingToEKS(&group.Sizes.Min, &group.Sizes.Desired, &group.Sizes.Max),
		CapacityType:       types.CapacityTypes(group.CapacityType),
		Labels:             group.Labels,
		Taints:             taintsToEKS(group.Taints),
		Tags:               maps.Clone(group.Tags),
		UpdateConfig:       paceToEKS(rack.Pace{Nodes: group.MaxUnavailable, Percent: group.MaxUnavailablePercent}, group.UpdateStrategy),
		NodeRepairConfig:   repairToEKS(group),
		WarmPoolConfig:     warmPoolToEKS(group.WarmPool),
	}
	// Only AWS itself may set these, as CloudFormation does on the groups that it makes.
	maps.DeleteFunc(in.Tags, func(key, _ string) bool { return strings.HasPrefix(key, "aws:") })

	template := valueOf(group.Template)
	if template.InstanceType == "" {
		in.InstanceTypes = group.InstanceTypes
	}
	if !group.CustomImage() {
		in.AmiType, in.Version, in.ReleaseVersion = types.AMITypes(group.AMIType), optional(group.KubernetesVersion), optional(group.ReleaseVersion)
	}
	if group.Template != nil {
		in.LaunchTemplate = &types.LaunchTemplateSpecification{Version: optional(template.Version)}
		in.LaunchTemplate.Id, in.LaunchTemplate.Name = idOrName(template)
	} else {
		in.DiskSize = optional(int32(group.Disk))
		if access := group.RemoteAccess; access != nil {
			in.RemoteAccess = &types.RemoteAccessConfig{Ec2SshKey: optional(access.SSHKey), SourceSecurityGroups: access.SecurityGroups}
		}
	}
	_, err := a.eks().CreateNodegroup(ctx, in)
	return a.failed("create node group "+group.Name, err)
}

func (a *awsClient) DeleteGroup(ctx context.Context, name string) error {
	_, err := a.eks().DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &a.access.Cluster, NodegroupName: &name})
	return a.failed("delete node group "+name, err)
}

func scalingToEKS(minimum, desired, maximum *int) *types.NodegroupScalingConfig {
	return &types.NodegroupScalingConfig{MinSize: toInt32(minimum), DesiredSize: toInt32(desired), MaxSize: toInt32(maximum)}
}

// paceToEKS converts the zero Pace to EKS's default, one node at a time.
func paceToEKS(pace rack.Pace, strategy string) *types.NodegroupUpdateConfig {
	config := &types.NodegroupUpdateConfig{UpdateStrategy: types.NodegroupUpdateStrategies(strategy)}
	if pace.Percent > 0 {
		config.MaxUnavailablePercentage = toInt32(&pace.Percent)
	} else {
		config.MaxUnavailable = new(int32(max(pace.Nodes, 1)))
	}
	return config
}

func taintsToEKS(taints []k8s.Taint) []types.Taint {
	var result []types.Taint
	for _, taint := range taints {
		result = append(result, types.Taint{Key: &taint.Key, Value: optional(taint.Value), Effect: eksEffects[taint.Effect]})
	}
	return result
}

func taintFromEKS(taint types.Taint) k8s.Taint {
	result := k8s.Taint{Key: aws.ToString(taint.Key), Value: aws.ToString(taint.Value)}
	for effect, spelling := range eksEffects {
		if spelling == taint.Effect {
			result.Effect = effect
		}
	}
	return result
}

func groupFromEKS(live types.Nodegroup) rack.NodeGroup {
	scaling, pace := valueOf(live.ScalingConfig), valueOf(live.UpdateConfig)
	group := rack.NodeGroup{
		Name:                  aws.ToString(live.NodegroupName),
		Status:                rack.GroupStatus(live.Status),
		Sizes:                 rack.Sizes{Min: toInt(scaling.MinSize), Desired: toInt(scaling.DesiredSize), Max: toInt(scaling.MaxSize)},
		CapacityType:          rack.CapacityType(live.CapacityType),
		AMIType:               string(live.AmiType),
		InstanceTypes:         live.InstanceTypes,
		Disk:                  toInt(live.DiskSize),
		Role:                  aws.ToString(live.NodeRole),
		Subnets:               live.Subnets,
		Labels:                live.Labels,
		Tags:                  live.Tags,
		MaxUnavailable:        toInt(pace.MaxUnavailable),
		MaxUnavailablePercent: toInt(pace.MaxUnavailablePercentage),
		UpdateStrategy:        string(pace.UpdateStrategy),
		NodeRepair:            aws.ToBool(valueOf(live.NodeRepairConfig).Enabled),
		RepairConfig:          repairFromEKS(valueOf(live.NodeRepairConfig)),
		WarmPool:              warmPoolFromEKS(valueOf(live.WarmPoolConfig)),
		KubernetesVersion:     aws.ToString(live.Version),
		ReleaseVersion:        aws.ToString(live.ReleaseVersion),
	}
	if template := live.LaunchTemplate; template != nil {
		group.Template = &rack.Template{ID: aws.ToString(template.Id), Name: aws.ToString(template.Name), Version: aws.ToString(template.Version)}
		if strings.HasPrefix(group.AMIType, "BOTTLEROCKET") { // whose root disk holds only the system
			group.Template.Device = rack.BottlerocketDataDevice
		}
	}
	if access := live.RemoteAccess; access != nil {
		group.RemoteAccess = &rack.RemoteAccess{SSHKey: aws.ToString(access.Ec2SshKey), SecurityGroups: access.SourceSecurityGroups}
	}
	for _, taint := range live.Taints {
		group.Taints = append(group.Taints, taintFromEKS(taint))
	}
	for _, scaled := range valueOf(live.Resources).AutoScalingGroups {
		group.AutoScalingGroups = append(group.AutoScalingGroups, aws.ToString(scaled.Name))
	}
	for _, issue := range valueOf(live.Health).Issues {
		group.Issues = append(group.Issues, rack.Issue{Code: string(issue.Code), Message: aws.ToString(issue.Message)})
	}
	return group
}
