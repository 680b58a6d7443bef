package sandbox

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

const (
	maxGroupNodes = 450
	maxTaints     = 50
	maxLabelText  = 63
)

var (
	groupNamePattern = regexp.MustCompile(`^[0-9A-Za-z][\w-]{0,62}$`)
	reservedPrefixes = []string{"kubernetes.io/", "k8s.io/", "eks.amazonaws.com/"}
)

func (w wireChange) check() *refusal {
	switch {
	case w == wireChange{}:
		return invalidParameter("At least one of labels, taints, scalingConfig or updateConfig must be provided")
	case w.Scaling != nil && *w.Scaling == wireScaling{}:
		return invalidParameter("Either all or at least one of minSize, maxSize, desiredSize must be provided")
	case w.Labels != nil && len(w.Labels.Set)+len(w.Labels.Remove) == 0:
		return invalidParameter("Both or either addOrUpdateLabels or removeLabels must not be empty")
	case w.Taints != nil && len(w.Taints.Set)+len(w.Taints.Remove) == 0:
		return invalidParameter("Both or either addOrUpdateTaints or removeTaints must not be empty")
	case w.Pace != nil:
		return w.Pace.check()
	}
	return nil
}

func (w wirePace) check() *refusal {
	if w.Nodes != nil && w.Percent != nil {
		return invalidParameter("Only one of maxUnavailable and maxUnavailablePercentage may be provided")
	}
	if given := cmp.Or(w.Nodes, w.Percent); given != nil && (*given < 1 || *given > 100) {
		return invalidParameter("maxUnavailable and maxUnavailablePercentage must be from 1 to 100")
	}
	return nil
}

func (w wireGroup) check() *refusal {
	switch sizes := w.Scaling; {
	case !groupNamePattern.MatchString(w.Name):
		return invalidParameter("The nodegroup name parameter must be at most 63 characters and match ^[0-9A-Za-z][A-Za-z0-9\\-_]*")
	case w.Role == "" || len(w.Subnets) == 0:
		return invalidParameter("nodeRole and subnets are required")
	case sizes != wireScaling{} && (sizes.Min == nil || sizes.Desired == nil || sizes.Max == nil):
		return invalidParameter("Either all or none of minSize, maxSize, desiredSize must be provided")
	case w.Version != "" && w.Version != kubernetesVersion:
		return invalidParameter("Requested Nodegroup Kubernetes version %s is different from the cluster's version %s", w.Version, kubernetesVersion)
	case min(w.Repair.MaxUnhealthyCount, w.Repair.MaxUnhealthyPercent) > 0 || min(w.Repair.MaxParallelCount, w.Repair.MaxParallelPercent) > 0:
		return invalidParameter("A limit on node repair is either a count or a percentage")
	case len(w.Tags) > maxTags:
		return invalidParameter("A node group may have at most %d tags", maxTags)
	}
	for key, value := range w.Tags {
		if !validTag(key, value) {
			return invalidParameter("Tag keys may not start with aws:, and have 1 to %d characters; values have at most %d", maxTagKey, maxTagValue)
		}
	}
	return w.Pace.check()
}

// checkSettings judges a group as it would be after a creation or an update.
func checkSettings(g rack.NodeGroup) *refusal {
	switch sizes := g.Sizes; {
	case sizes.Min < 0 || sizes.Desired < 0 || sizes.Max < 1:
		return invalidParameter("minSize and desiredSize must be 0 or more, and maxSize 1 or more")
	case sizes.Min > sizes.Desired:
		return invalidParameter("Minimum capacity %d can't be greater than desired size %d", sizes.Min, sizes.Desired)
	case sizes.Desired > sizes.Max:
		return invalidParameter("desired capacity %d can't be greater than max size %d", sizes.Desired, sizes.Max)
	case sizes.Max > maxGroupNodes:
		return invalidParameter("maxSize must be %d or less", maxGroupNodes)
	case g.MaxUnavailable > sizes.Max:
		return invalidParameter("max-unavailable must be within the range 1 and max size of the node group")
	case len(g.Taints) > maxTaints:
		return invalidParameter("A node group may have at most %d taints", maxTaints)
	case slices.ContainsFunc(g.Taints, func(t k8s.Taint) bool { return t.Key == "" || t.Effect == "" || len(t.Value) > maxLabelText }):
		return invalidParameter("A taint needs a key, a value of at most 63 characters, and one of the effects NO_SCHEDULE, NO_EXECUTE, PREFER_NO_SCHEDULE")
	}
	for key, value := range g.Labels {
		if slices.ContainsFunc(reservedPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			return invalidParameter("Label cannot contain reserved prefixes [%s]", strings.Join(reservedPrefixes, ", "))
		}
		if min(len(key), len(value)) < 1 || max(len(key), len(value)) > maxLabelText {
			return invalidParameter("Label keys and values must be from 1 to 63 characters")
		}
	}
	return nil
}

func checkBesideTemplate(g rack.NodeGroup) *refusal {
	switch {
	case g.Disk != 0:
		return invalidParameter("Disk size must be specified within the launch template.")
	case g.RemoteAccess != nil:
		return invalidParameter("Remote access configuration cannot be specified with a launch template.")
	case g.Template.InstanceType != "" && len(g.InstanceTypes) > 0:
		return invalidParameter("Cannot specify instance types in launch template and API request")
	case g.Template.ImageID != "" && (g.KubernetesVersion != "" || g.ReleaseVersion != "" || g.AMIType != "" && g.AMIType != "CUSTOM"):
		return invalidParameter("You cannot specify an AMI type, a Kubernetes version or a release version when the launch template has an image id")
	}
	return nil
}

func checkInstanceTypes(g rack.NodeGroup) *refusal {
	for _, name := range append([]string{g.InstanceType()}, g.InstanceTypes...) {
		t, known := typeTable()[name]
		if !known {
			return invalidParameter("The following supplied instance types do not exist: [%s]", name)
		}
		if g.AMIType != "CUSTOM" && (t.Arch == "arm64") != strings.Contains(g.AMIType, "ARM_64") {
			return invalidParameter("[%s] is not a valid instance type for requested amiType %s", name, g.AMIType)
		}
	}
	return nil
}
