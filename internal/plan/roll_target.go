package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

var kubernetesVersionPattern = regexp.MustCompile(`^1\.\d{1,3}(\.\d{1,3}(-eks-[0-9a-f]+)?)?$`)

// plainVersion drops what people type around a version or a release. It is "latest" for any word that means that.
func plainVersion(typed string) string {
	text := strings.ToLower(strings.TrimSpace(typed))
	switch {
	case text == "newest":
		return "latest"
	case strings.HasPrefix(text, "v1"):
		return text[1:]
	}
	return text
}

// releaseNamed is empty for a roll to the newest release.
func releaseNamed(roll rack.Roll) string {
	if release := plainVersion(roll.Release); release != "latest" {
		return release
	}
	return ""
}

// readRoll is the request's roll in EKS's spelling. It blocks what is wrong whatever the group.
func (p *planner) readRoll() (roll rack.Roll, ok bool) {
	typed, controlPlane := p.Request.Roll, p.cluster.KubernetesVersion
	roll = rack.Roll{Release: releaseNamed(typed), KubernetesVersion: plainVersion(typed.KubernetesVersion), Force: typed.Force}
	if roll.KubernetesVersion == "latest" {
		roll.KubernetesVersion = controlPlane
	}
	wellFormed := roll.KubernetesVersion == "" || kubernetesVersionPattern.MatchString(roll.KubernetesVersion)
	roll.KubernetesVersion = minorOf(roll.KubernetesVersion)

	switch {
	case !wellFormed:
		p.block(rack.Finding{
			Code: "invalid_kubernetes_version", Message: wording.Quote(typed.KubernetesVersion) + " is not a Kubernetes version",
			Remedy: "name one such as the control plane's, " + controlPlane,
		})
	case olderVersion(controlPlane, roll.KubernetesVersion):
		p.block(rack.Finding{
			Code:    "version_above_control_plane",
			Message: fmt.Sprintf("Kubernetes %s is above the control plane's version, %s, and nodes cannot run ahead of it", roll.KubernetesVersion, controlPlane),
			Remedy:  "upgrade the control plane first",
		})
	case roll.Release != "" && familyOfRelease(roll.Release) == nil:
		p.block(rack.Finding{
			Code: "invalid_release", Message: wording.Quote(typed.Release) + " is not an AMI release",
			Remedy: "name one in the form that rackctl nodes shows, such as " + imageFamilies[0].example + ", or name none to get the newest",
		})
	default:
		return roll, true
	}
	return roll, false
}

// rollTarget is where the roll takes a group. ok is false if the group is there already, or cannot go there.
func (p *planner) rollTarget(group rack.GroupView, roll rack.Roll) (to rack.GroupVersion, ok bool) {
	to = rack.GroupVersion{Kubernetes: cmp.Or(roll.KubernetesVersion, group.KubernetesVersion), Release: roll.Release, Force: roll.Force}
	upgrade, newest := to.Kubernetes != group.KubernetesVersion, group.LatestRelease
	if upgrade {
		newest = group.UpgradeRelease
	}
	blockers := len(p.plan.Blockers)
	if upgrade {
		p.checkUpgrade(group, to.Kubernetes)
	}
	switch {
	case len(p.plan.Blockers) > blockers:
	case to.Release != "":
		p.checkRelease(group, to, newest)
	case newest == "":
		p.blockUnknownRelease(group, to.Kubernetes)
	case !upgrade && olderRelease(newest, group.ReleaseVersion): // AWS has gone back to recommending an earlier one
		return to, false
	default:
		to.Release = newest
	}
	return to, len(p.plan.Blockers) == blockers && (upgrade || to.Release != group.ReleaseVersion)
}

func (p *planner) blockUnknownRelease(group rack.GroupView, kubernetes string) {
	finding := rack.Finding{
		Code: "newest_release_unknown", Resource: groupResource(group.Name), Remedy: "name a release",
		Message: fmt.Sprintf("AWS lists no newest release for the image of node group %s (%s, Kubernetes %s)", group.Name, group.AMIType, kubernetes),
	}
	if p.cluster.ReleasesDenied {
		finding.Resource, finding.Message = "", "rackd may not read the newest AMI releases from SSM"
		finding.Remedy = "allow it ssm:GetParameter on AWS's public parameters, or name a release"
	}
	p.block(finding)
}

// checkUpgrade blocks a move to a Kubernetes version that EKS would refuse. It takes no other than the
// control plane's, however many minor versions away that is.
func (p *planner) checkUpgrade(group rack.GroupView, to string) {
	switch controlPlane := p.cluster.KubernetesVersion; {
	case olderVersion(to, group.KubernetesVersion):
		p.block(rack.Finding{
			Code: "older_version", Resource: groupResource(group.Name),
			Message: fmt.Sprintf("node group %s runs Kubernetes %s, and EKS cannot take a group back to the older %s", group.Name, group.KubernetesVersion, to),
			Remedy:  "name no Kubernetes version, or the control plane's, " + controlPlane,
		})
	case to != controlPlane:
		p.block(rack.Finding{
			Code: "version_not_control_plane", Resource: groupResource(group.Name),
			Message: fmt.Sprintf("EKS upgrades node group %s from Kubernetes %s only to the control plane's version, and not to %s", group.Name, group.KubernetesVersion, to),
			Remedy:  "name Kubernetes version " + controlPlane,
		})
	default:
		p.checkImageExists(group.NodeGroup, rack.NodeGroup{AMIType: group.AMIType, KubernetesVersion: to})
	}
}

// checkRelease blocks a named release that the group cannot take. newest is empty if it is not known.
func (p *planner) checkRelease(group rack.GroupView, to rack.GroupVersion, newest string) {
	resource, family := groupResource(group.Name), familyOfRelease(to.Release)
	switch own, minor := familyOfImage(group.AMIType), minorOf(to.Release); {
	case own != nil && own != family:
		p.block(rack.Finding{
			Code: "release_mismatch", Resource: resource,
			Message: fmt.Sprintf("%s is a release of %s, and node group %s runs %s", to.Release, family.name, group.Name, own.name),
			Remedy:  fmt.Sprintf("name a release such as %s, or roll other groups by name", cmp.Or(newest, own.example)),
		})
	case family.dated && minor != to.Kubernetes:
		finding := rack.Finding{
			Code: "release_mismatch", Resource: resource, Remedy: "name a release for " + to.Kubernetes + ", or none to get the newest",
			Message: fmt.Sprintf("release %s is for Kubernetes %s, and node group %s is to run %s", to.Release, minor, group.Name, to.Kubernetes),
		}
		if minor == p.cluster.KubernetesVersion {
			finding.Remedy = "to upgrade the group, name Kubernetes version " + minor + " as well"
		}
		p.block(finding)
	case to.Kubernetes == group.KubernetesVersion && olderRelease(to.Release, group.ReleaseVersion):
		p.block(rack.Finding{
			Code: "older_release", Resource: resource,
			Message: fmt.Sprintf("node group %s runs release %s, and EKS cannot take a group back to the older %s", group.Name, group.ReleaseVersion, to.Release),
			Remedy:  "name a newer release, or none to get the newest",
		})
	case olderRelease(newest, to.Release) && to.Release != group.ReleaseVersion:
		p.warn(rack.Finding{
			Code: "release_not_listed", Resource: resource,
			Message: fmt.Sprintf("release %s is newer than %s, the newest that AWS lists for node group %s, so EKS may refuse it", to.Release, newest, group.Name),
		})
	}
}
