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

func (a *awsClient) Template(ctx context.Context, ref rack.Template) (rack.Template, error) {
	version, err := a.templateVersion(ctx, ref)
	if err != nil {
		return rack.Template{}, err
	}
	data := launchData(valueOf(version.LaunchTemplateData))
	return data.describe(rack.Template{
		ID:      aws.ToString(version.LaunchTemplateId),
		Name:    aws.ToString(version.LaunchTemplateName),
		Version: strconv.FormatInt(aws.ToInt64(version.VersionNumber), 10),
		Device:  ref.Device,
	}), nil
}

func (a *awsClient) CopyTemplate(ctx context.Context, source, want rack.Template, token string) (rack.Template, error) {
	copied := rack.Template{Name: want.Name, Device: want.Device}
	if existing, err := a.Template(ctx, copied); !Is(err, NotFound) {
		return existing, err
	}
	var contents launchData
	if source.ID != "" || source.Name != "" {
		version, err := a.templateVersion(ctx, source)
		if err != nil {
			return rack.Template{}, err
		}
		contents = launchData(valueOf(version.LaunchTemplateData))
	}
	var err error
	if contents.UserData, err = a.userData(ctx, &contents, source, want); err != nil {
		return rack.Template{}, err
	}
	contents.edit(source, want)

	op := "create launch template " + want.Name
	data, err := contents.request()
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
	return contents.describe(copied), nil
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

// request goes through JSON: the SDK's two trees of types share their field names, so fields that
// it gains later are copied too.
func (d *launchData) request() (*types.RequestLaunchTemplateData, error) {
	encoded, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	var data types.RequestLaunchTemplateData
	return &data, json.Unmarshal(encoded, &data)
}
