package cloud

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
)

const (
	releaseLife = 10 * time.Minute

	amazonLinux  = "/aws/service/eks/optimized-ami/%s/amazon-linux-"
	bottlerocket = "/aws/service/bottlerocket/aws-k8s-%s"
)

// releaseParameters are the public SSM parameters that hold the newest release of each AMI type,
// with a place for the Kubernetes version. Windows and custom images have none.
var releaseParameters = map[types.AMITypes]string{
	types.AMITypesAl2023X8664Standard:         amazonLinux + "2023/x86_64/standard/recommended/release_version",
	types.AMITypesAl2023X8664Nvidia:           amazonLinux + "2023/x86_64/nvidia/recommended/release_version",
	types.AMITypesAl2023X8664Neuron:           amazonLinux + "2023/x86_64/neuron/recommended/release_version",
	types.AMITypesAl2023Arm64Standard:         amazonLinux + "2023/arm64/standard/recommended/release_version",
	types.AMITypesAl2023Arm64Nvidia:           amazonLinux + "2023/arm64/nvidia/recommended/release_version",
	types.AMITypesAl2X8664:                    amazonLinux + "2/recommended/release_version",
	types.AMITypesAl2X8664Gpu:                 amazonLinux + "2-gpu/recommended/release_version",
	types.AMITypesAl2Arm64:                    amazonLinux + "2-arm64/recommended/release_version",
	types.AMITypesBottlerocketX8664:           bottlerocket + "/x86_64/latest/image_version",
	types.AMITypesBottlerocketArm64:           bottlerocket + "/arm64/latest/image_version",
	types.AMITypesBottlerocketX8664Fips:       bottlerocket + "-fips/x86_64/latest/image_version",
	types.AMITypesBottlerocketArm64Fips:       bottlerocket + "-fips/arm64/latest/image_version",
	types.AMITypesBottlerocketX8664Nvidia:     bottlerocket + "-nvidia/x86_64/latest/image_version",
	types.AMITypesBottlerocketArm64Nvidia:     bottlerocket + "-nvidia/arm64/latest/image_version",
	types.AMITypesBottlerocketX8664NvidiaFips: bottlerocket + "-nvidia-fips/x86_64/latest/image_version",
	types.AMITypesBottlerocketArm64NvidiaFips: bottlerocket + "-nvidia-fips/arm64/latest/image_version",
}

type cachedRelease struct {
	release string
	expires time.Time
}

func (a *awsClient) LatestRelease(ctx context.Context, amiType, kubernetesVersion string) (string, error) {
	format := releaseParameters[types.AMITypes(amiType)]
	if format == "" || kubernetesVersion == "" {
		return "", nil
	}
	name := fmt.Sprintf(format, kubernetesVersion)
	if cached, ok := a.region.releases.Load(name); ok && time.Now().Before(cached.(cachedRelease).expires) {
		return cached.(cachedRelease).release, nil
	}
	out, err := a.ssm().GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	// The parameter is missing where AWS does not build the image for that version.
	if err := IgnoreMissing(a.failed("read SSM parameter "+name, err)); err != nil {
		return "", err
	}
	release := aws.ToString(valueOf(valueOf(out).Parameter).Value)
	a.region.releases.Store(name, cachedRelease{release, time.Now().Add(releaseLife)})
	return release, nil
}
