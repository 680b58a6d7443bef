package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// rootDevices are the names of a root disk: in EKS's Linux images, and in Ubuntu and Windows.
var rootDevices = []string{"/dev/xvda", "/dev/sda1"}

func (a *awsClient) Template(ctx context.Context, ref rack.Template) (rack.Template, error) {
	version, err := a.templateVersion(ctx, ref)
	if err != nil {
		return rack.Template{}, err
	}
	data := valueOf(version.LaunchTemplateData)
	return rack.Template{
		ID:           aws.ToString(version.LaunchTemplateId),
		Name:         aws.ToString(version.LaunchTemplateName),
		Version:      strconv.FormatInt(aws.ToInt64(version.VersionNumber), 10),
		InstanceType: string(data.InstanceType),
		Disk:         diskSize(data, ref.Device),
		Device:       ref.Device,
		ImageID:      aws.ToString(data.ImageId),
	}, nil
}

func (a *awsClient) CopyTemplate(ctx context.Context, source, want rack.Template, token string) (rack.Template, error) {
	copied := rack.Template{Name: want.Name, Device: want.Device}
	if existing, err := a.Template(ctx, copied); !Is(err, NotFound) {
		return existing, err
	}
	version, err := a.templateVersion(ctx, source)
	if err != nil {
		return rack.Template{}, err
	}
	op := "create launch template " + want.Name
	contents := valueOf(version.LaunchTemplateData)
	data, err := templateRequest(contents, want)
	if err != nil {
		return rack.Template{}, &Error{Fault: Refused, Op: op, Message: err.Error()}
	}
	out, err := a.ec2().CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: &want.Name,
		LaunchTemplateData: data,
		ClientToken:        optional(token),
		TagSpecifications: []types.TagSpecification{{
			ResourceType: types.ResourceTypeLaunchTemplate,
			Tags:         []types.Tag{{Key: new(k8s.LabelManagedBy), Value: new(k8s.Manager)}},
		}},
	})
	if err != nil {
		return rack.Template{}, a.failed(op, err)
	}
	made := valueOf(out.LaunchTemplate)
	copied.ID = aws.ToString(made.LaunchTemplateId)
	copied.Version = strconv.FormatInt(aws.ToInt64(made.DefaultVersionNumber), 10)
	copied.InstanceType, copied.ImageID = string(data.InstanceType), aws.ToString(data.ImageId)
	copied.Disk = cmp.Or(want.Disk, diskSize(contents, want.Device))
	return copied, nil
}

func (a *awsClient) DeleteTemplate(ctx context.Context, name string) error {
	op := "delete launch template " + name
	out, err := a.ec2().DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{LaunchTemplateNames: []string{name}})
	if err != nil {
		return IgnoreMissing(a.failed(op, err))
	}
	for _, template := range out.LaunchTemplates {
		if slices.ContainsFunc(template.Tags, func(tag types.Tag) bool {
			return aws.ToString(tag.Key) == k8s.LabelManagedBy && aws.ToString(tag.Value) == k8s.Manager
		}) {
			_, err = a.ec2().DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: template.LaunchTemplateId})
		}
	}
	return IgnoreMissing(a.failed(op, err))
}

func (a *awsClient) templateVersion(ctx context.Context, ref rack.Template) (types.LaunchTemplateVersion, error) {
	op := "describe launch template " + cmp.Or(ref.Name, ref.ID)
	in := &ec2.DescribeLaunchTemplateVersionsInput{Versions: []string{cmp.Or(ref.Version, "$Default")}}
	in.LaunchTemplateId, in.LaunchTemplateName = idOrName(ref)
	out, err := a.ec2().DescribeLaunchTemplateVersions(ctx, in)
	if err != nil {
		return types.LaunchTemplateVersion{}, a.failed(op, err)
	}
	if len(out.LaunchTemplateVersions) == 0 {
		return types.LaunchTemplateVersion{}, &Error{Fault: NotFound, Op: op, Message: "it has no version " + in.Versions[0]}
	}
	return out.LaunchTemplateVersions[0], nil
}

// idOrName gives one of the two, since AWS refuses both together.
func idOrName(template rack.Template) (id, name *string) {
	if template.ID != "" {
		return &template.ID, nil
	}
	return nil, &template.Name
}

// diskIndex is the index of a device's mapping, or -1. No device means the root disk.
func diskIndex(data types.ResponseLaunchTemplateData, device string) int {
	return slices.IndexFunc(data.BlockDeviceMappings, func(mapping types.LaunchTemplateBlockDeviceMapping) bool {
		name := aws.ToString(mapping.DeviceName)
		return name == device || device == "" && slices.Contains(rootDevices, name)
	})
}

func diskSize(data types.ResponseLaunchTemplateData, device string) int {
	if i := diskIndex(data, device); i >= 0 {
		return toInt(valueOf(data.BlockDeviceMappings[i].Ebs).VolumeSize)
	}
	return 0
}

// templateRequest goes through JSON: the SDK's two trees of types share their field names, so
// fields that it gains later are copied too.
func templateRequest(source types.ResponseLaunchTemplateData, want rack.Template) (*types.RequestLaunchTemplateData, error) {
	encoded, err := json.Marshal(source)
	if err != nil {
		return nil, err
	}
	var data types.RequestLaunchTemplateData
	if err := json.Unmarshal(encoded, &data); err != nil {
		return nil, err
	}
	if want.InstanceType != "" {
		data.InstanceType = types.InstanceType(want.InstanceType)
	}
	if want.Disk > 0 {
		i := diskIndex(source, want.Device)
		if i < 0 {
			i = len(data.BlockDeviceMappings)
			device := cmp.Or(want.Device, rootDevices[0])
			data.BlockDeviceMappings = append(data.BlockDeviceMappings, types.LaunchTemplateBlockDeviceMappingRequest{DeviceName: &device})
		}
		root := &data.BlockDeviceMappings[i]
		root.Ebs = new(valueOf(root.Ebs))
		root.Ebs.VolumeSize = toInt32(&want.Disk)
	}
	return &data, nil
}
