package nodegroup

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// Attribute is something that rackd manages of a group. Its value is its path in diffs and drift reports.
type Attribute string

// The attributes that code outside the table refers to. Any other needs no constant.
const (
	Exists       Attribute = "exists" // it has no row, since it is the group itself
	InstanceType Attribute = "instance_type"
	Disk         Attribute = "disk"
	CapacityType Attribute = "capacity_type"
	Image        Attribute = "ami_id"
	IOPS         Attribute = "volume_iops"
	Tags         Attribute = "tags"
	MinSize      Attribute = "min_size"
	MaxSize      Attribute = "max_size"
	Labels       Attribute = "labels"
	Taints       Attribute = "taints"
)

// attributes is the table of all that rackd manages of a group, in the order of diffs.
var attributes = []row{
	launchSetting(InstanceType, params.NodeType, rack.NodeGroup.InstanceType, setInstanceType),
	launchSetting(Disk, params.NodeDisk, rack.NodeGroup.DiskSize, setDisk),
	capacityRow,
	imageRow,
	templateSetting("encrypted", params.EBSEncryption, func(t *rack.Template) *bool { return &t.Encrypted }),
	volumeSetting(IOPS, params.NodeVolumeIOPS, func(t *rack.Template) *int { return &t.IOPS }),
	volumeSetting("volume_throughput", params.NodeVolumeThroughput, func(t *rack.Template) *int { return &t.Throughput }),
	metadataSetting("imds_http_tokens", params.IMDSTokens, func(t *rack.Template) *string { return &t.IMDSTokens }),
	metadataSetting("imds_http_hop_limit", params.IMDSHopLimit, func(t *rack.Template) *int { return &t.IMDSHopLimit }),
	templateSetting("imds_tags", params.IMDSTags, func(t *rack.Template) *bool { return &t.IMDSTags }),
	templateSetting("key_pair", params.KeyPair, func(t *rack.Template) *string { return &t.KeyPair }),
	tagsRow,
	sizeRow(MinSize, func(s rack.Sizes) int { return s.Min }, func(u *rack.GroupUpdate) **int { return &u.Min }),
	sizeRow(MaxSize, func(s rack.Sizes) int { return s.Max }, func(u *rack.GroupUpdate) **int { return &u.Max }),
	paceRow,
	labelsRow,
	taintsRow,
}

// row says how to read and change one attribute.
type row struct {
	name Attribute
	// text is the attribute's value in a live group or a spec. Equal values have equal text.
	text func(rack.NodeGroup) string

	// These are set if one parameter gives the attribute to every group, unless the group's role overrides it.
	param  params.Info
	render func(*rack.NodeGroup, rack.Values)
	adopt  func(rack.NodeGroup) string // the value of param that describes a live group
	// optional means that a rack may leave param unmanaged.
	optional bool
	// eksChooses means that an empty text leaves the value to EKS. That passes for param's default, but for no stored value.
	eksChooses bool

	// copy is set for a launch setting. EKS fixes those when it creates a group, so a change replaces the group.
	copy func(to *rack.NodeGroup, from Spec)

	// These are set for an attribute that EKS changes in place.
	goal func(*rack.GroupUpdate, Spec)
	diff func(live rack.NodeGroup, goal rack.GroupUpdate) []rack.FieldDiff
}

func (r row) replaces() bool { return r.copy != nil }

func sizeRow(name Attribute, get func(rack.Sizes) int, field func(*rack.GroupUpdate) **int) row {
	return row{
		name: name,
		text: func(group rack.NodeGroup) string { return strconv.Itoa(get(group.Sizes)) },
		goal: func(goal *rack.GroupUpdate, s Spec) { *field(goal) = new(get(s.Sizes)) },
		diff: func(live rack.NodeGroup, goal rack.GroupUpdate) []rack.FieldDiff {
			if old, size := get(live.Sizes), *field(&goal); size != nil && *size != old {
				return []rack.FieldDiff{{Path: string(name), Old: strconv.Itoa(old), New: strconv.Itoa(*size)}}
			}
			return nil
		},
	}
}

const maxUnavailable Attribute = "max_unavailable"

var paceRow = row{
	name: maxUnavailable, param: params.MaxUnavailablePercent.Info,
	text:  func(group rack.NodeGroup) string { return paceText(group.Pace()) },
	adopt: func(group rack.NodeGroup) string { return strconv.Itoa(group.MaxUnavailablePercent) },
	render: func(group *rack.NodeGroup, values rack.Values) {
		group.MaxUnavailablePercent = params.MaxUnavailablePercent.Of(values)
	},
	goal: func(goal *rack.GroupUpdate, s Spec) { goal.Pace = new(s.Pace()) },
	diff: func(live rack.NodeGroup, goal rack.GroupUpdate) []rack.FieldDiff {
		if pace := live.Toward(goal).Pace; pace != nil {
			return []rack.FieldDiff{{Path: string(maxUnavailable), Old: paceText(live.Pace()), New: paceText(*pace)}}
		}
		return nil
	},
}

func paceText(pace rack.Pace) string {
	if pace.Percent > 0 {
		return fmt.Sprintf("%d%%", pace.Percent)
	}
	return strconv.Itoa(pace.Nodes)
}

var labelsRow = row{
	name: Labels,
	text: func(group rack.NodeGroup) string { return fmt.Sprint(group.Labels) },
	goal: func(goal *rack.GroupUpdate, s Spec) { goal.SetLabels = s.Labels },
	diff: func(live rack.NodeGroup, goal rack.GroupUpdate) (diff []rack.FieldDiff) {
		labels := live.Toward(goal).SetLabels
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			diff = append(diff, rack.FieldDiff{Path: string(Labels) + "." + key, Old: live.Labels[key], New: labels[key]})
		}
		return diff
	},
}

var taintsRow = row{
	name: Taints,
	text: func(group rack.NodeGroup) string { return fmt.Sprint(group.Taints) },
	goal: func(goal *rack.GroupUpdate, s Spec) { goal.SetTaints, goal.RemoveTaints = s.Taints, s.AbsentTaints },
	diff: func(live rack.NodeGroup, goal rack.GroupUpdate) (diff []rack.FieldDiff) {
		call := live.Toward(goal)
		for _, taint := range call.SetTaints {
			diff = append(diff, rack.FieldDiff{Path: string(Taints), New: taint.String()})
		}
		for _, taint := range call.RemoveTaints {
			diff = append(diff, rack.FieldDiff{Path: string(Taints), Old: taint.String()})
		}
		return diff
	},
}

// SharedParam is a parameter that sets one attribute on all system groups, and so can be read back from them.
type SharedParam struct {
	params.Info
	// Read returns the parameter's value that describes a live group.
	Read func(rack.NodeGroup) string
	// Optional means that a rack may leave it unmanaged.
	Optional bool
}

// SharedParams lists the parameters that adoption reads from the system groups.
func SharedParams() (shared []SharedParam) {
	for _, row := range attributes {
		if row.adopt != nil {
			shared = append(shared, SharedParam{row.param, row.adopt, row.optional})
		}
	}
	return shared
}
