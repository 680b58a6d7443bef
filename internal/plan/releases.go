package plan

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/rackd/rackd/internal/rack"
)

// imageFamily is the form in which the releases of one operating system are named.
type imageFamily struct {
	amiPrefix, name, example string
	pattern                  *regexp.Regexp
	// dated releases start with their Kubernetes version, and end in a date. The others end in a commit.
	dated bool
}

var imageFamilies = []imageFamily{
	{"AL2", "Amazon Linux", "1.32.9-20250920", regexp.MustCompile(`^1\.\d{1,3}\.\d{1,3}-20\d{6}$`), true},
	{"WINDOWS", "Windows", "1.32-2025.09.13", regexp.MustCompile(`^1\.\d{1,3}-20\d\d\.\d\d\.\d\d$`), true},
	{"BOTTLEROCKET", "Bottlerocket", "1.47.0-6154605b", regexp.MustCompile(`^\d{1,3}\.\d{1,3}\.\d{1,3}-[0-9a-f]{7,12}$`), false},
}

// familyOfImage is nil for an AMI type that rackd does not know.
func familyOfImage(amiType string) *imageFamily {
	for i, family := range imageFamilies {
		if strings.HasPrefix(amiType, family.amiPrefix) {
			return &imageFamilies[i]
		}
	}
	return nil
}

// familyOfRelease is nil for text that has the form of no known release.
func familyOfRelease(release string) *imageFamily {
	for i, family := range imageFamilies {
		if family.pattern.MatchString(release) {
			return &imageFamilies[i]
		}
	}
	return nil
}

// olderRelease reports whether a is known to be older than b. Both are for one Kubernetes version.
func olderRelease(a, b string) bool {
	family := familyOfRelease(a)
	if family == nil || family != familyOfRelease(b) {
		return false
	}
	numberA, dateA, _ := strings.Cut(a, "-")
	numberB, dateB, _ := strings.Cut(b, "-")
	if numberA == numberB {
		return family.dated && dateA < dateB
	}
	return olderVersion(numberA, numberB)
}

// olderVersion reports whether a, such as 1.9, is known to be older than b.
func olderVersion(a, b string) bool {
	first, errA := version.ParseGeneric(a)
	second, errB := version.ParseGeneric(b)
	return cmp.Or(errA, errB) == nil && first.LessThan(second)
}

// minorOf is the Kubernetes version, such as 1.34, with which the text starts. It is empty if there is none.
func minorOf(text string) string {
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%d.%d", parsed.Major(), parsed.Minor())
}

// ReleaseAdvice says which of the rack's groups are behind the control plane or their newest AMI release.
// It needs Groups, Templates, Version and Releases of the cluster.
func ReleaseAdvice(r rack.Rack, cluster rack.Cluster) []rack.Finding {
	var advice []rack.Finding
	for _, group := range groupsInUse(r, cluster) {
		finding := rack.Finding{Resource: groupResource(group.Name)}
		command := "rackctl nodes roll --rack " + r.Name
		switch {
		case group.CustomImage(): // EKS knows neither its version nor its releases
			continue
		case olderVersion(group.KubernetesVersion, cluster.KubernetesVersion):
			finding.Code = "kubernetes_behind"
			finding.Message = fmt.Sprintf("Node group %s runs Kubernetes %s, and the control plane runs %s.", group.Name, group.KubernetesVersion, cluster.KubernetesVersion)
			finding.Remedy = fmt.Sprintf("Upgrade it: %s --kubernetes-version %s", command, cluster.KubernetesVersion)
		case olderRelease(group.ReleaseVersion, group.LatestRelease):
			finding.Code = "release_behind"
			finding.Message = fmt.Sprintf("Node group %s runs AMI release %s, and the newest is %s.", group.Name, group.ReleaseVersion, group.LatestRelease)
			finding.Remedy = "Patch it: " + command
		default:
			continue
		}
		advice = append(advice, finding)
	}
	return advice
}

// groupsInUse are the rack's system groups and then its build group, without any that are on their way out.
func groupsInUse(r rack.Rack, cluster rack.Cluster) []rack.GroupView {
	groups := slices.Collect(maps.Values(layoutOf(r, cluster).byKey))
	slices.SortFunc(groups, func(a, b rack.GroupView) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Name, b.Name))
	})
	return groups
}
