package sandbox

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/k8s"
)

const (
	maxUserData = 16 << 10
	maxHopLimit = 64

	gp3MinIOPS, gp3MaxIOPS, gp3IOPSPerGiB = 3000, 80000, 500
	gp3MinThroughput, gp3IOPSPerMiBps     = 125, 4

	// noGroup is no group's name.
	noGroup = "(none)"
)

var groupInUserData = regexp.MustCompile(regexp.QuoteMeta(k8s.LabelNodeGroup) + `=([\w-]+)`)

// checkTemplate has the rules that EC2 applies when a template is made.
func checkTemplate(data map[string]string) *refusal {
	invalid := func(format string, args ...any) *refusal {
		return refuse(http.StatusBadRequest, "InvalidParameterValue", format, args...)
	}
	userData, err := base64.StdEncoding.DecodeString(data["UserData"])
	switch hops := data["MetadataOptions.HttpPutResponseHopLimit"]; {
	case len(data) == 0:
		return refuse(http.StatusBadRequest, "MissingParameter", "The request must contain the parameter launchTemplateData")
	case err != nil || len(userData) > maxUserData:
		return refuse(http.StatusBadRequest, "InvalidUserData.Malformed", "User data must be base64, and is limited to %d bytes.", maxUserData)
	case !slices.Contains([]string{"", "optional", "required"}, data["MetadataOptions.HttpTokens"]):
		return invalid("HttpTokens must be optional or required.")
	case hops != "" && (atoi(hops) < 1 || atoi(hops) > maxHopLimit):
		return invalid("HttpPutResponseHopLimit must be from 1 to %d.", maxHopLimit)
	}
	for _, specification := range itemsOf(under(data, "TagSpecification")) {
		tags := tagsOf(under(specification, "Tag"))
		if len(tags) == 0 || len(tags) > maxTags {
			return invalid("A tag specification must have from 1 to %d tags.", maxTags)
		}
		for key, value := range tags {
			if !validTag(key, value) {
				return invalid("Tag %.140q is too long, or its key is empty or starts with aws:.", key)
			}
		}
	}
	return nil
}

// launchProblem has the rules that EC2 applies only when it launches. It is empty if all hold.
func (t *template) launchProblem() string {
	s := t.summary()
	gp3, iops := s.VolumeType == "gp3" || s.VolumeType == "", max(s.IOPS, gp3MinIOPS)
	switch {
	case s.VolumeType == "gp2" && s.IOPS > 0 || !gp3 && s.Throughput > 0:
		return "InvalidParameterCombination - IOPS or throughput is not supported for " + s.VolumeType + " volumes."
	case gp3 && s.IOPS > 0 && (s.IOPS < gp3MinIOPS || s.IOPS > min(gp3MaxIOPS, max(gp3MinIOPS, gp3IOPSPerGiB*max(s.Disk, imageGiB)))):
		return fmt.Sprintf("InvalidParameterValue - A gp3 volume of %d GiB cannot have %d IOPS.", s.Disk, s.IOPS)
	case s.Throughput > 0 && (s.Throughput < gp3MinThroughput || s.Throughput*gp3IOPSPerMiBps > iops):
		return fmt.Sprintf("InvalidParameterValue - A gp3 volume of %d IOPS cannot have a throughput of %d MiB/s.", iops, s.Throughput)
	case !s.Encrypted && t.rootDisk()["KmsKeyId"] != "":
		return "InvalidParameterDependency - The parameter KmsKeyId requires the parameter Encrypted to be set."
	}
	for key := range s.Tags {
		if s.IMDSTags && strings.ContainsAny(key, " /") {
			return fmt.Sprintf("InvalidParameterValue - '%s' is not a valid tag key while tags are in instance metadata.", key)
		}
	}
	return ""
}

// bootsInto names the group that a custom image's nodes join. It is empty if they join their own.
func (t *template) bootsInto() string {
	if t.Data["ImageId"] == "" {
		return ""
	}
	userData, _ := base64.StdEncoding.DecodeString(t.Data["UserData"]) // checked when the template was made
	if len(userData) == 0 {
		return noGroup
	}
	if named := groupInUserData.FindSubmatch(userData); named != nil {
		return string(named[1])
	}
	return ""
}
