package sandbox

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// This file follows Convox's Terraform, and reads parameters by Convox's names. It shares no code
// with the planner, so that a test which adopts one of these racks compares two readings.

const (
	groupLabelKey = "convox.io/label"
	buildLabelKey = "convox-build"
	// labelHint, followed by a label's key, is the tag from which Cluster Autoscaler learns that label.
	labelHint = "k8s.io/cluster-autoscaler/node-template/label/"
)

var (
	buildTaint = k8s.Taint{Key: "dedicated", Value: "build", Effect: "NoSchedule"}
	// perZoneCountSince is the release that lifted the limits on a Karpenter rack's groups.
	perZoneCountSince = rack.Version{Major: 3, Minor: 25, Patch: 7}
)

// convoxParams are values as they are typed to `convox rack params set`.
type convoxParams rack.Values

func (p convoxParams) on(name string) bool { return p[name] == "true" }

func (p convoxParams) number(name string, fallback int) int {
	if n, err := strconv.Atoi(p[name]); err == nil {
		return n
	}
	return fallback
}

// additionalGroup is an entry of additional_node_groups_config or additional_build_groups_config.
type additionalGroup struct {
	ID           *int
	Type         string
	Disk         int
	CapacityType rack.CapacityType `json:"capacity_type"`
	Min          *int              `json:"min_size"`
	Max          int               `json:"max_size"`
	Label        string
	Dedicated    bool
	Image        string `json:"ami_id"`
	Tags         string
}

func (p convoxParams) additionalGroups(name string) (entries []additionalGroup, _ error) {
	text := []byte(cmp.Or(p[name], "[]"))
	if decoded, err := base64.StdEncoding.DecodeString(string(text)); err == nil {
		text = decoded
	}
	if err := json.Unmarshal(text, &entries); err != nil {
		return nil, fmt.Errorf("%s must be a JSON array of groups: %w", name, err)
	}
	return entries, nil
}

func parseTags(text string) map[string]string {
	tags := map[string]string{}
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			value = "novalue"
		}
		tags[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return tags
}

func merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, each := range all {
		maps.Copy(result, each)
	}
	return result
}

// withConvoxDefaults takes from the parameters what the other fields would say.
func (spec Spec) withConvoxDefaults() Spec {
	p := convoxParams(spec.Values)
	if p["high_availability"] == "false" {
		spec.Zones = cmp.Or(spec.Zones, 1)
	}
	spec.Karpenter = spec.Karpenter || p.on("karpenter_enabled")
	spec.AuthMode = spec.AuthMode || p.on("karpenter_auth_mode")
	spec.BuildMin = cmp.Or(spec.BuildMin, p.number("build_node_min_count", 0))
	if spec.Karpenter {
		spec.Capacity, spec.BuildMin = "on_demand", 0
		spec.Min = cmp.Or(spec.Min, p.number("karpenter_system_node_min_count_per_az", 1))
	}
	spec.Version, _ = rack.ParseVersion(spec.Convox) // check refuses what is no version
	spec.OldLimits, spec.Autoscaler = spec.Version.Before(perZoneCountSince), true
	return spec
}

// convoxBuilder turns the groups of a spec into those that Convox's Terraform makes.
type convoxBuilder struct {
	*Cluster
	spec   Spec
	params convoxParams
	tags   map[string]string // the rack's
}

// convoxGroups starts from the system groups, and the build group if it follows them.
func (c *Cluster) convoxGroups(spec Spec, groups []*group) ([]*group, error) {
	b := convoxBuilder{Cluster: c, spec: spec, params: convoxParams(spec.Values)}
	b.tags = merged(parseTags(b.params["tags"]), map[string]string{"Name": spec.Name, "Rack": spec.Name})
	for i, g := range groups {
		if i >= spec.Zones {
			b.buildGroup(g)
		} else if refused := b.systemGroup(g, i); refused != nil {
			return nil, refused
		}
	}
	for name, build := range map[string]bool{"additional_node_groups_config": false, "additional_build_groups_config": true} {
		entries, err := b.params.additionalGroups(name)
		if err != nil {
			return nil, err
		}
		for position, entry := range entries {
			entry.ID = cmp.Or(entry.ID, &position)
			groups = append(groups, b.additionalGroup(entry, build))
		}
	}
	slices.SortFunc(groups[spec.Zones:], func(a, b *group) int { return cmp.Compare(a.Name, b.Name) })
	return groups, nil
}

func (b convoxBuilder) systemGroup(g *group, index int) *refusal {
	if b.spec.Capacity == "mixed" && index == 0 {
		count := b.params.number("min_on_demand_count", b.spec.Min)
		g.Sizes = rack.Sizes{Min: count, Desired: max(count, b.spec.Desired), Max: b.params.number("max_on_demand_count", 100)}
	}
	instanceType, _, _ := strings.Cut(b.spec.InstanceType, ",")
	g.AMIType, g.Tags, g.ScalingTags = convoxAMIType(instanceType), b.tags, scalingTagsOf(b.tags)
	b.pace(g)
	// The system groups share one template.
	b.useTemplate(g, b.spec.Name, rack.Template{InstanceType: instanceType, Disk: b.spec.Disk, Tags: b.tags}, b.userData(true))
	if b.spec.Karpenter {
		return nil
	}
	for direction, sizes := range map[string]rack.Sizes{"down": {}, "up": {Min: 1, Desired: 1, Max: 100}} {
		action := rack.ScheduledAction{
			Name: fmt.Sprint("scale", direction, index), Min: &sizes.Min, Desired: &sizes.Desired, Max: &sizes.Max,
			Recurrence: b.params["schedule_rack_scale_"+direction], TimeZone: "UTC",
		}
		if action.Recurrence == "" {
			continue
		}
		if refused := g.putSchedule(action); refused != nil {
			return refused
		}
	}
	return nil
}

// buildGroup has its instance types on the group, and not in its template.
func (b convoxBuilder) buildGroup(g *group) {
	g.InstanceTypes = strings.Split(b.spec.BuildType, ",")
	g.AMIType, g.Tags = convoxAMIType(g.InstanceTypes[0]), b.tags
	g.ScalingTags = scalingTagsOf(merged(b.tags, map[string]string{labelHint + buildLabelKey: "true"}))
	b.useTemplate(g, g.Name, rack.Template{Disk: b.spec.Disk, Tags: b.tags}, b.userData(false))
}

func (b convoxBuilder) additionalGroup(entry additionalGroup, build bool) *group {
	kind, label, minimum := "additional", cmp.Or(entry.Label, "custom"), 1
	if build {
		kind, label, minimum = "build-additional", cmp.Or(entry.Label, "custom-build"), 0
	}
	minimum = *cmp.Or(entry.Min, &minimum)
	g := b.newBuiltGroup(fmt.Sprintf("%s-%s-%d-%s", b.spec.Name, kind, *entry.ID, groupHex), b.key.Region+zoneLetters[:1])
	// A rack without high availability has two private subnets.
	g.Subnets = b.Subnets()[:max(2, b.spec.Zones)]
	g.Sizes = rack.Sizes{Min: minimum, Desired: minimum, Max: cmp.Or(entry.Max, 100)}
	g.CapacityType, g.AMIType = cmp.Or(entry.CapacityType, rack.OnDemand), convoxAMIType(entry.Type)
	g.Labels, g.Tags = map[string]string{groupLabelKey: label}, merged(b.tags, parseTags(entry.Tags))
	if build {
		g.Labels[buildLabelKey], g.Taints = "true", []k8s.Taint{buildTaint}
		if b.spec.Karpenter && b.params.on("build_node_minimal_role_enabled") {
			g.Role = b.roleARN("-build-nodes")
		}
	} else {
		b.pace(g)
		if entry.Dedicated {
			g.Taints = []k8s.Taint{{Key: "dedicated-node", Value: label, Effect: "NoSchedule"}}
		}
	}
	scalingTags := parseTags(entry.Tags)
	for key, value := range g.Labels {
		scalingTags[labelHint+key] = value
	}
	g.ScalingTags = scalingTagsOf(scalingTags)

	userData := b.userData(!build && entry.Image != "")
	if entry.Image != "" {
		g.AMIType = "CUSTOM"
		userData = append([]mimePart{nodeConfigPart(fmt.Sprintf("  cluster: {name: %s}\n  kubelet: {flags: [\"--node-labels=%s=%s\"]}",
			b.spec.Name, k8s.LabelNodeGroup, g.Name))}, userData...)
	}
	b.useTemplate(g, g.Name, rack.Template{InstanceType: entry.Type, Disk: cmp.Or(entry.Disk, b.spec.Disk), ImageID: entry.Image, Tags: g.Tags}, userData)
	return g
}

func (b convoxBuilder) pace(g *group) {
	if percent := b.params.number("node_max_unavailable_percentage", 0); percent > 0 {
		g.MaxUnavailable, g.MaxUnavailablePercent = 0, percent
	}
}

func convoxAMIType(instanceType string) string {
	if slices.ContainsFunc([]string{"g", "p", "inf", "trn"}, func(prefix string) bool { return strings.HasPrefix(instanceType, prefix) }) {
		return "AL2023_x86_64_NVIDIA"
	}
	return standardAMIType(instanceType)
}

func scalingTagsOf(values map[string]string) []rack.ScalingTag {
	var tags []rack.ScalingTag
	for key, value := range values {
		tags = append(tags, rack.ScalingTag{Key: key, Value: value, Propagate: true})
	}
	return withTags(nil, tags)
}

type mimePart struct{ contentType, body string }

func nodeConfigPart(spec string) mimePart {
	return mimePart{"application/node.eks.aws", "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n" + spec}
}

// userData has the parts that every template gets, and then the rack's own script if that is wanted.
func (b convoxBuilder) userData(script bool) (parts []mimePart) {
	if b.params.on("fast_image_pull_enable") {
		parts = append(parts, nodeConfigPart("  featureGates: {FastImagePull: true}"))
	}
	if text := b.params["user_data"]; script && text != "" {
		parts = append(parts, mimePart{"text/x-shellscript", "#!/bin/bash\n" + text})
	}
	return parts
}

// useTemplate gives the group a template with the rack's launch settings, and those of t.
func (b convoxBuilder) useTemplate(g *group, name string, t rack.Template, userData []mimePart) {
	const disk = "BlockDeviceMapping.1."
	data := map[string]string{
		"InstanceType": t.InstanceType, "ImageId": t.ImageID, "KeyName": b.params["key_pair_name"],
		disk + "DeviceName": rootDevice, disk + "Ebs.VolumeType": "gp3", disk + "Ebs.VolumeSize": strconv.Itoa(t.Disk),
		disk + "Ebs.Encrypted":                    strconv.FormatBool(b.params.on("ebs_volume_encryption_enabled")),
		"MetadataOptions.HttpEndpoint":            "enabled",
		"MetadataOptions.HttpTokens":              cmp.Or(b.params["imds_http_tokens"], "optional"),
		"MetadataOptions.HttpPutResponseHopLimit": cmp.Or(b.params["imds_http_hop_limit"], "3"),
		"MetadataOptions.InstanceMetadataTags":    "disabled",
	}
	if b.params.on("imds_tags_enable") {
		data["MetadataOptions.InstanceMetadataTags"] = "enabled"
	}
	iops := gp3MinIOPS
	if asked := b.params.number("node_volume_iops", 0); asked > 0 {
		iops = max(gp3MinIOPS, min(asked, t.Disk*gp3IOPSPerGiB))
		data[disk+"Ebs.Iops"] = strconv.Itoa(iops)
	}
	if asked := b.params.number("node_volume_throughput", 0); asked > 0 {
		data[disk+"Ebs.Throughput"] = strconv.Itoa(max(gp3MinThroughput, min(asked, iops/gp3IOPSPerMiBps)))
	}
	if len(userData) > 0 {
		text := "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n"
		for _, part := range userData {
			text += "--//\nContent-Type: " + part.contentType + "\n\n" + part.body + "\n"
		}
		data["UserData"] = base64.StdEncoding.EncodeToString([]byte(text + "--//--\n"))
	}
	maps.DeleteFunc(data, func(_, value string) bool { return value == "" })
	for i, resource := range []string{"instance", "network-interface", "spot-instances-request", "volume"} {
		specification := fmt.Sprintf("TagSpecification.%d.", i+1)
		data[specification+"ResourceType"] = resource
		for j, key := range slices.Sorted(maps.Keys(t.Tags)) {
			tag := fmt.Sprintf("%sTag.%d.", specification, j+1)
			data[tag+"Key"], data[tag+"Value"] = key, t.Tags[key]
		}
	}
	g.useTemplate("terraform-"+name, data)
}
