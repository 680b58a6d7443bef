package sandbox

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/rackd/rackd/internal/rack"
)

// releases names the two releases that the sandbox has of a group's image.
func releases(g rack.NodeGroup) (older, latest string) {
	if strings.HasPrefix(g.AMIType, "BOTTLEROCKET") {
		return "1.47.0-0a1b2c3d", "1.51.0-4e5f6071"
	}
	return g.KubernetesVersion + ".1-20251002", g.KubernetesVersion + ".2-20251120"
}

// releaseOf is the release that EKS reports. A stored group that names none has the latest.
func releaseOf(g rack.NodeGroup) string {
	if g.Template != nil && g.Template.ImageID != "" {
		return g.Template.ImageID
	}
	_, latest := releases(g)
	return cmp.Or(g.ReleaseVersion, latest)
}

// chooseRelease checks the image that a new group asks for.
func (g *group) chooseRelease() *refusal {
	older, latest := releases(g.NodeGroup)
	switch {
	case strings.HasPrefix(g.AMIType, "AL2_"):
		return invalidParameter("AMI Type %s is only supported for kubernetes versions 1.32 or earlier", g.AMIType)
	case g.ReleaseVersion == latest:
		g.ReleaseVersion = ""
	case g.ReleaseVersion != "" && g.ReleaseVersion != older:
		return invalidParameter("Requested release version %s is not valid for kubernetes version %s.", g.ReleaseVersion, g.KubernetesVersion)
	}
	return nil
}

// chooseVersion checks a version update, and fills in what it leaves out. Without a Kubernetes
// version it takes the control plane's, which is the worse of the two documented readings.
func chooseVersion(g rack.NodeGroup, to rack.GroupVersion) (rack.GroupVersion, *refusal) {
	if g.CustomImage() {
		return to, invalidParameter("You cannot specify a Kubernetes version or a release version when the launch template has an image id")
	}
	current, target := releaseOf(g), g
	to.Kubernetes = cmp.Or(to.Kubernetes, kubernetesVersion)
	target.KubernetesVersion = to.Kubernetes
	older, latest := releases(target)
	to.Release = cmp.Or(to.Release, latest)
	switch {
	case !between(g.KubernetesVersion, to.Kubernetes, kubernetesVersion):
		return to, invalidParameter("Requested Nodegroup Kubernetes version %s must be from the node group's version %s to the cluster's version %s",
			to.Kubernetes, g.KubernetesVersion, kubernetesVersion)
	case to.Release != older && to.Release != latest:
		return to, invalidParameter("Requested release version %s is not valid for kubernetes version %s.", to.Release, to.Kubernetes)
	case to.Release == older && current == latest:
		return to, invalidParameter("Requested release version %s is older than the node group's release version %s.", to.Release, current)
	}
	return to, nil
}

// between reports whether the middle one is a Kubernetes version from lowest to highest.
func between(lowest, middle, highest string) bool {
	parsed, err := version.ParseMajorMinor(middle)
	return err == nil && parsed.AtLeast(version.MustParseMajorMinor(lowest)) && version.MustParseMajorMinor(highest).AtLeast(parsed)
}

var (
	amazonLinuxRelease  = regexp.MustCompile(`^/aws/service/eks/optimized-ami/(1\.\d+)/amazon-linux-2023/(?:x86_64|arm64)/(?:standard|nvidia|neuron)/recommended/release_version$`)
	bottlerocketRelease = regexp.MustCompile(`^/aws/service/bottlerocket/aws-k8s-(1\.\d+)(?:-nvidia)?(?:-fips)?/(?:x86_64|arm64)/latest/image_version$`)
)

// releaseParameter is the value of an SSM parameter that holds a newest release, or empty.
func releaseParameter(name string) (latest string) {
	for amiType, pattern := range map[string]*regexp.Regexp{"AL2023": amazonLinuxRelease, "BOTTLEROCKET": bottlerocketRelease} {
		if match := pattern.FindStringSubmatch(name); match != nil && between("1.23", match[1], kubernetesVersion) {
			_, latest = releases(rack.NodeGroup{AMIType: amiType, KubernetesVersion: match[1]})
		}
	}
	return latest
}

func (i instance) image(amiType string) string {
	if strings.HasPrefix(i.Release, "ami-") {
		return i.Release
	}
	return "ami-0" + digest(amiType+i.Kubernetes+i.Release)
}

func (i instance) kubeletVersion() string {
	patched, _, _ := strings.Cut(i.Release, "-")
	if !strings.HasPrefix(patched, i.Kubernetes+".") { // only Amazon Linux names its releases after the kubelet
		patched = i.Kubernetes + ".1"
	}
	return "v" + patched + "-eks-113cf36"
}

// Lag puts a group and its nodes on an AMI release that is not the latest, and returns that release. With a
// Kubernetes version, such as 1.33, the group also lags behind the control plane.
func (c *Cluster) Lag(groupName, kubernetes string) (release string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.state.Groups[groupName]
	if g == nil {
		return "", fmt.Errorf("cluster %s has no node group %q", c.key.name, groupName)
	}
	g.KubernetesVersion = cmp.Or(kubernetes, kubernetesVersion)
	g.ReleaseVersion, _ = releases(g.NodeGroup)
	for i := range g.Instances {
		c.identifyInstance(g, &g.Instances[i])
	}
	c.relabel(g)
	c.sandbox.changed()
	return g.ReleaseVersion, nil
}
