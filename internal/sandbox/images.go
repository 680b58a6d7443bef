package sandbox

import (
	"fmt"
	"net/http"
	"time"
)

// The releases of Amazon Linux 2023 that the sandbox has images of.
const (
	OlderRelease  = "v20250915"
	LatestRelease = "v20251103"
)

// imageGiB is the size of every image's snapshot, which no root disk can be below.
const imageGiB = 20

// Image is an EKS image of Amazon Linux 2023.
type Image struct {
	Arch    string // x86_64 or arm64
	Variant string // standard, nvidia or neuron
	Release string
}

// ID is the image's id, the same in every region.
func (i Image) ID() string { return "ami-0" + digest(i.name()) }

func (i Image) name() string {
	return fmt.Sprintf("amazon-eks-node-al2023-%s-%s-%s-%s", i.Arch, i.Variant, kubernetesVersion, i.Release)
}

// parameter is the name under which SSM has the id, where version is the image's name or "recommended".
func (i Image) parameter(version string) string {
	return fmt.Sprintf("/aws/service/eks/optimized-ami/%s/amazon-linux-2023/%s/%s/%s/image_id", kubernetesVersion, i.Arch, i.Variant, version)
}

func images() (all []Image) {
	for _, release := range []string{OlderRelease, LatestRelease} {
		all = append(all,
			Image{"x86_64", "standard", release}, Image{"x86_64", "nvidia", release}, Image{"x86_64", "neuron", release},
			Image{"arm64", "standard", release}, Image{"arm64", "nvidia", release})
	}
	return all
}

func (*Sandbox) getParameter(call *rpc) (reply, *refusal) {
	name := call.input.Name
	value := releaseParameter(name)
	for _, image := range images() {
		if name == image.parameter(image.name()) || image.Release == LatestRelease && name == image.parameter("recommended") {
			value = image.ID()
		}
	}
	if value == "" {
		return nil, refuse(http.StatusBadRequest, "ParameterNotFound", "Parameter %s not found.", name)
	}
	return object{"Parameter": object{"Name": name, "Type": "String", "Value": value}}, nil
}

func (*Sandbox) describeImages(call *rpc) (reply, *refusal) {
	list := parent("imagesSet")
	for _, image := range images() {
		if call.selects(map[string]string{"image-id": image.ID(), "name": image.name(), "state": "available"}, nil) {
			created, _ := time.Parse("v20060102", image.Release) // a constant
			list.Children = append(list.Children, parent("item", leaf("imageId", image.ID()), leaf("name", image.name()),
				leaf("architecture", image.Arch), leaf("imageState", "available"), leaf("creationDate", created.Format(time.RFC3339))))
		}
	}
	return []element{list}, nil
}
