package cloud_test

import (
	"reflect"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestATemplateCopyDiffersOnlyWhereAsked(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Disk: 30})
	group := a.group(groupA)
	require.Empty(t, group.InstanceType(), "EKS does not return a template's contents")
	source, err := a.AWS.Template(t.Context(), *group.Template)
	require.NoError(t, err)
	require.Equal(t, rack.Template{
		ID: group.Template.ID, Name: group.Template.Name, Version: "1", InstanceType: "t3.small", Disk: 30, VolumeType: "gp3",
		IMDSTokens: "optional", IMDSHopLimit: 3, Tags: map[string]string{"Rack": "my-rack"}, HasUserData: true,
	}, source)

	a.sandbox.Inject(sandbox.Fault{Kind: sandbox.LostReply, Op: "CreateLaunchTemplate", Times: 1})
	want := source
	want.Name, want.InstanceType, want.Disk = "my-rack-copy", "m5.large", 0
	copied, err := a.AWS.CopyTemplate(t.Context(), source, want, uuid.NewString())
	require.NoError(t, err)
	require.Equal(t, 30, copied.Disk)
	again, err := a.AWS.CopyTemplate(t.Context(), source, want, uuid.NewString())
	require.NoError(t, err)
	require.Equal(t, copied, again)
	contents := a.cluster.Templates()
	contents[source.Name]["InstanceType"] = "m5.large"
	require.Equal(t, contents[source.Name], contents[copied.Name])

	group.Name, group.Template = "copy", &copied
	group.Disk, group.InstanceTypes, group.RemoteAccess = 20, []string{"t3.small"}, &rack.RemoteAccess{SSHKey: "ops"}
	require.NoError(t, a.AWS.CreateGroup(t.Context(), group, uuid.NewString()))
	made, _ := a.cluster.Group("copy")
	require.Equal(t, "m5.large", made.InstanceType())

	for _, name := range []string{source.Name, copied.Name, copied.Name} {
		require.NoError(t, a.AWS.DeleteTemplate(t.Context(), name))
	}
	require.Contains(t, a.cluster.Templates(), source.Name)
	_, err = a.AWS.Template(t.Context(), copied)
	requireAWSFault(t, err, cloud.NotFound, "my-rack-copy")
}

func TestACustomTemplateIsCopiedWhole(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	_, err := ec2.NewFromConfig(a.sandbox.AWSConfig()).CreateLaunchTemplate(t.Context(), &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("custom"),
		LaunchTemplateData: &types.RequestLaunchTemplateData{
			ImageId: new("ami-1"), KeyName: new("ops"), EbsOptimized: new(false), SecurityGroupIds: []string{"sg-1", "sg-2"},
			BlockDeviceMappings: []types.LaunchTemplateBlockDeviceMappingRequest{{
				DeviceName: new("/dev/xvdb"), Ebs: &types.LaunchTemplateEbsBlockDeviceRequest{VolumeSize: new(int32(500)), KmsKeyId: new("key")},
			}},
			NetworkInterfaces:     []types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{{DeviceIndex: new(int32(0)), Groups: []string{"sg-3"}}},
			LicenseSpecifications: []types.LaunchTemplateLicenseConfigurationRequest{{LicenseConfigurationArn: new("arn")}},
			Monitoring:            &types.LaunchTemplatesMonitoringRequest{Enabled: new(true)},
		},
	})
	require.NoError(t, err)
	copied, err := a.AWS.CopyTemplate(t.Context(), rack.Template{Name: "custom"}, rack.Template{Name: "copy", Disk: 40}, uuid.NewString())
	require.NoError(t, err)
	contents := a.cluster.Templates()
	contents["custom"]["BlockDeviceMapping.2.DeviceName"], contents["custom"]["BlockDeviceMapping.2.Ebs.VolumeSize"] = "/dev/xvda", "40"
	require.Equal(t, contents["custom"], contents["copy"])

	group := a.group(groupA)
	group.Name, group.Template, group.InstanceTypes = "copy", &copied, []string{"c5.large"}
	require.NoError(t, a.AWS.CreateGroup(t.Context(), group, uuid.NewString()))
	made, _ := a.cluster.Group("copy")
	require.Equal(t, []any{"CUSTOM", "c5.large", 40}, []any{made.AMIType, made.InstanceType(), made.DiskSize()})
}

// The copy matches fields by name, so an SDK that names one differently would lose it.
func TestEveryTemplateFieldHasItsNameInARequest(t *testing.T) {
	t.Parallel()
	var lost []string
	var compare func(path string, response, request reflect.Type)
	compare = func(path string, response, request reflect.Type) {
		require.Equal(t, response.Kind(), request.Kind(), path)
		switch response.Kind() {
		case reflect.Pointer, reflect.Slice:
			compare(path, response.Elem(), request.Elem())
		case reflect.Struct:
			for field := range response.Fields() {
				if twin, found := request.FieldByName(field.Name); !found {
					lost = append(lost, path+"."+field.Name)
				} else if field.IsExported() {
					compare(path+"."+field.Name, field.Type, twin.Type)
				}
			}
		default:
		}
	}
	compare("", reflect.TypeFor[types.ResponseLaunchTemplateData](), reflect.TypeFor[types.RequestLaunchTemplateData]())
	onlyReported := []string{".MetadataOptions.State", ".NetworkInterfaces.Ipv6Addresses.IsPrimaryIpv6", ".Operator.Managed"}
	require.ElementsMatch(t, onlyReported, lost)
}

func TestABottlerocketGroupsDiskIsItsDataVolume(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Disk: 30})
	group := a.group(groupA)
	copied, err := a.AWS.CopyTemplate(t.Context(), *group.Template, rack.Template{Name: "my-rack-copy", Device: "/dev/xvdb", Disk: 80}, uuid.NewString())
	require.NoError(t, err)
	group.Name, group.Template, group.AMIType = "copy", &copied, "BOTTLEROCKET_x86_64"
	group.ReleaseVersion = "" // Bottlerocket has releases of its own
	require.NoError(t, a.AWS.CreateGroup(t.Context(), group, uuid.NewString()))

	data, err := a.AWS.Template(t.Context(), *a.group("copy").Template)
	require.NoError(t, err)
	root, err := a.AWS.Template(t.Context(), rack.Template{ID: copied.ID})
	require.NoError(t, err)
	require.Equal(t, []int{80, 30}, []int{data.Disk, root.Disk})
}
