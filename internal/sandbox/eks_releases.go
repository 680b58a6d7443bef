package sandbox

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

// releases names the two releases that the sandbox has of a group's image.
func releases(g rack.NodeGroup) (older, latest string) {
	if strings.HasPrefix(g.AMIType, "BOTTLEROCKET") {
		return "1.47.0-0a1b2c3d", "1.51.0-4e5f6071"
	}
	return g.KubernetesVersion + ".1-20251002", g.KubernetesVersion + ".2-20251120"
}

// releaseOf is the release that EKS reports. A stored group names its own only while it lags.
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

// Lag puts a group on an AMI release that is not the latest, and returns that release. With a
// Kubernetes version, such as 1.33, the group also lags behind the control plane.
func (c *Cluster) Lag(groupName, version string) (release string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.state.Groups[groupName]
	if g == nil {
		return "", fmt.Errorf("cluster %s has no node group %q", c.key.name, groupName)
	}
	g.KubernetesVersion = cmp.Or(version, kubernetesVersion)
	g.ReleaseVersion, _ = releases(g.NodeGroup)
	c.sandbox.changed()
	return g.ReleaseVersion, nil
}
