package karpenter

import (
	"encoding/base64"
	"strings"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/operator/options"
	"github.com/aws/karpenter-provider-aws/pkg/providers/amifamily"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	"github.com/aws/karpenter-provider-aws/pkg/providers/launchtemplate"
	"github.com/aws/karpenter-provider-aws/pkg/utils"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

var anInstanceType = ec2types.InstanceTypeInfo{
	InstanceType:  "m5.large",
	VCpuInfo:      &ec2types.VCpuInfo{DefaultVCpus: new(int32(2))},
	MemoryInfo:    &ec2types.MemoryInfo{SizeInMiB: new(int64(8192))},
	ProcessorInfo: &ec2types.ProcessorInfo{SupportedArchitectures: []ec2types.ArchitectureType{"x86_64"}},
	NetworkInfo: &ec2types.NetworkInfo{
		DefaultNetworkCardIndex: new(int32(0)), Ipv4AddressesPerInterface: new(int32(10)),
		NetworkCards: []ec2types.NetworkCardInfo{{MaximumNetworkInterfaces: new(int32(3))}},
	},
}

// requireLaunches takes a class through the controller's own code, from instance type to the request for a launch template.
func requireLaunches(t require.TestingT, object rack.Object) {
	ctx := coreoptions.ToContext(options.ToContext(quiet(), &options.Options{}), &coreoptions.Options{})
	class := &awsv1.EC2NodeClass{Status: awsv1.EC2NodeClassStatus{AMIs: []awsv1.AMI{{ID: "ami-1"}}}}
	require.NoError(t, decodeInto(Defaulted(object).Spec, &class.Spec))
	machine := instancetype.NewDefaultResolver("us-east-2").Resolve(ctx, anInstanceType, nil, class)
	require.NotNil(t, machine.Allocatable())

	claim := &karpv1.NodeClaim{}
	tags, err := utils.GetTags(class, claim, cluster)
	require.NoError(t, err)
	require.LessOrEqual(t, len(tags), 50)
	templates, err := amifamily.NewDefaultResolver("us-east-2").Resolve(class, claim, []*cloudprovider.InstanceType{machine}, karpv1.CapacityTypeOnDemand, "default",
		&amifamily.Options{ClusterName: cluster, ClusterCIDR: new("10.0.0.0/16"), Tags: tags, InstanceStorePolicy: class.Spec.InstanceStorePolicy, AMISelectorTerms: class.Spec.AMISelectorTerms})
	require.NoError(t, err)
	script, err := templates[0].UserData.Script(ctx)
	require.NoError(t, err)
	require.LessOrEqual(t, base64.StdEncoding.DecodedLen(len(script)), MaxUserData)
	for _, disk := range launchtemplate.NewCreateLaunchTemplateInputBuilder(templates[0], corev1.IPv4Protocol, script).Build(ctx).LaunchTemplateData.BlockDeviceMappings {
		require.NotNil(t, disk.DeviceName)
	}
}

// Each class is drawn alone, and has its mistakes often, since a whole rack's values are seldom accepted with one.
func TestKarpenterLaunchesFromEveryClassThatIsAccepted(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			if values, problems := try(typed{params.KarpenterConfig.Name: `{"ec2NodeClass":` + generator{t, true}.nodeClass() + "}"}); problems == nil {
				requireLaunches(t, render(t, values)["EC2NodeClass/workload"])
			}
		}
	})
}

func TestClassesThatCouldLaunchNothingAreRefused(t *testing.T) {
	t.Parallel()
	disk := func(ebs string) string {
		return `"blockDeviceMappings":[{"deviceName":"/dev/xvda","ebs":{` + ebs + `}}]`
	}
	bottlerocket := `"amiSelectorTerms":[{"alias":"bottlerocket@latest"}],`
	for class, want := range map[string]string{
		`"blockDeviceMappings":[{"ebs":{"volumeSize":"20Gi"}}]`:                    "[0].deviceName is required",
		`"kubelet":{"evictionHard":{"nodefs.available":"1e-999999999"}}`:           "must be a percentage or",
		disk(`"volumeSize":"20Gi","volumeType":"gp2","iops":3000`):                 "iops is only for gp3, io1 and io2",
		disk(`"volumeSize":"20Gi","volumeType":"gp3","iops":100`):                  "iops must be from 3000 to 10000",
		disk(`"volumeSize":"20Gi","volumeType":"gp3","throughput":1000`):           "from 125 to 750 MiB/s",
		disk(`"volumeSize":"20Gi","volumeType":"st1"`):                             "volumeSize must be from 125Gi",
		disk(`"volumeSize":"20Ti","volumeType":"gp2"`):                             "to 16384Gi for gp2",
		disk(`"volumeSize":"20Gi","kmsKeyID":"alias/nodes"`):                       "encrypted must be true",
		`"tags":{"a":"` + strings.Repeat("v", 257) + `"}`:                          "tags.a is too long",
		bottlerocket + `"userData":"[settings.kubernetes]\nmax-pods = \"SECRET\""`: "must be TOML",
		`"userData":"Content-Type: multipart/mixed; boundary=X\n\n--X\n\nSECRET"`:  "MIME archive",
	} {
		_, problems := try(typed{params.KarpenterConfig.Name: `{"ec2NodeClass":{` + class + `}}`})
		require.Len(t, problems, 1, class)
		require.Contains(t, problems[0].Message, want)
		require.NotContains(t, problems[0].Message, "SECRET")
	}
	// Karpenter drops TOML's comments, so they do not count.
	valid(t, typed{params.KarpenterConfig.Name: `{"ec2NodeClass":{` + bottlerocket + `"userData":"#` + strings.Repeat("c", 2*MaxUserData) + `"}}`})
}

func TestAnInheritedDiskHasToSuitItsIOPSOnceAPoolUsesIt(t *testing.T) {
	t.Parallel()
	before := current(valid(t, typed{
		params.PoolVolumeType.Name:  "io1",
		params.KarpenterConfig.Name: `{"ec2NodeClass":{"blockDeviceMappings":[{"deviceName":"/dev/xvda","ebs":{"volumeSize":"200Gi","volumeType":"io1","iops":5000}}]}}`,
	}))
	building := before.With(rack.Change{Param: params.BuildEnabled.Name, New: new("true")})
	problems := Validate(before, building)
	require.Len(t, problems, 1)
	require.Contains(t, problems[0].Message, "is io1, for a disk whose iops must be from 100 to 1000 for 20 GiB")
	require.Empty(t, Validate(before, building.With(rack.Change{Param: params.NodeDisk.Name, New: new("100")})))
}
