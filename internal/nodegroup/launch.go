package nodegroup

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// This file has the rows of the launch settings, which only a replacement can change.

// launchSetting is the row of a launch setting that has the value of a parameter.
func launchSetting[T comparable](name Attribute, param params.Param[T], get func(rack.NodeGroup) T, set func(*rack.NodeGroup, T)) row {
	text := func(group rack.NodeGroup) string { return fmt.Sprint(get(group)) }
	return row{
		name: name, text: text, param: param.Info, adopt: text,
		render: func(group *rack.NodeGroup, values rack.Values) { set(group, param.Of(values)) },
		copy:   func(to *rack.NodeGroup, from Spec) { set(to, get(from.NodeGroup)) },
	}
}

// templateSetting is the row of a launch setting that is one field of the launch template.
func templateSetting[T comparable](name Attribute, param params.Param[T], field func(*rack.Template) *T) row {
	r := launchSetting(name, param,
		func(group rack.NodeGroup) T { return *field(new(templateOf(group))) },
		func(group *rack.NodeGroup, value T) { *field(ownTemplate(group)) = value })
	r.optional = true
	return r
}

// metadataSetting is a templateSetting that EKS chooses if the template does not.
func metadataSetting[T comparable](name Attribute, param params.Param[T], field func(*rack.Template) *T) row {
	r := templateSetting(name, param, field)
	written, zero := r.text, fmt.Sprint(*new(T))
	r.text = func(group rack.NodeGroup) string {
		if written(group) == zero {
			return ""
		}
		return written(group)
	}
	r.adopt = func(group rack.NodeGroup) string { return cmp.Or(r.text(group), param.Default) }
	r.eksChooses = true
	return r
}

// templateOf is the group's launch template, or one that would launch the same nodes.
func templateOf(group rack.NodeGroup) rack.Template {
	if group.Template != nil {
		return *group.Template
	}
	template := rack.Template{Disk: group.DiskSize()}
	if group.RemoteAccess != nil {
		template.KeyPair = group.RemoteAccess.SSHKey
	}
	if strings.HasPrefix(group.AMIType, "BOTTLEROCKET") {
		template.Device = rack.BottlerocketDataDevice
	}
	return template
}

// ownTemplate gives the group a launch template if it has none. EKS takes neither a disk size nor remote access beside one.
func ownTemplate(group *rack.NodeGroup) *rack.Template {
	if group.Template == nil {
		group.Template, group.Disk, group.RemoteAccess = new(templateOf(*group)), 0, nil
	}
	return group.Template
}

// setInstanceType writes the type where the group keeps it: in its launch template, or in the group itself.
func setInstanceType(group *rack.NodeGroup, name string) {
	if group.Template != nil && group.Template.InstanceType != "" {
		group.Template.InstanceType, group.InstanceTypes = name, nil
	} else {
		group.InstanceTypes = []string{name}
	}
}

func setDisk(group *rack.NodeGroup, size int) {
	if group.Template != nil {
		group.Template.Disk = size
	} else {
		group.Disk = size
	}
}

var capacityRow = row{
	name: CapacityType, param: params.NodeCapacityType.Info,
	text:  func(group rack.NodeGroup) string { return string(group.CapacityType) },
	adopt: func(group rack.NodeGroup) string { return strings.ToLower(string(group.CapacityType)) },
	render: func(group *rack.NodeGroup, values rack.Values) {
		group.CapacityType = rack.Spot
		if params.NodeCapacityType.Of(values) == params.CapacityOnDemand {
			group.CapacityType = rack.OnDemand
		}
	},
	copy: func(to *rack.NodeGroup, from Spec) { to.CapacityType = from.CapacityType },
}

// DefaultAMIType is the image of a group that has no other to follow. The planner fits it to the instance type.
const DefaultAMIType = "AL2023_x86_64_STANDARD"

// imageRow is managed only for additional groups.
var imageRow = row{
	name: Image,
	text: func(group rack.NodeGroup) string { return templateOf(group).ImageID },
	copy: func(to *rack.NodeGroup, from Spec) {
		template := ownTemplate(to)
		template.ImageID, to.AMIType = templateOf(from.NodeGroup).ImageID, "CUSTOM"
		if template.ImageID == "" { // a custom image joins the cluster through its user data, which EKS's own must not run
			template.HasUserData, to.AMIType = false, DefaultAMIType
		}
	},
}

const gp3 = "gp3"

// provisionedIOPSPerGiB is the most IOPS that the other types of volume may have for their size.
var provisionedIOPSPerGiB = map[string]int{"io1": 50, "io2": 1000}

// volumeSetting is the row of a gp3 volume's IOPS or throughput. Another type of volume has none, and becomes gp3 to get one.
func volumeSetting(name Attribute, param params.Param[int], field func(*rack.Template) *int) row {
	get := func(group rack.NodeGroup) int {
		if template := templateOf(group); cmp.Or(template.VolumeType, gp3) == gp3 {
			return *field(&template)
		}
		return 0
	}
	r := launchSetting(name, param, get, func(group *rack.NodeGroup, value int) {
		template := ownTemplate(group)
		if cmp.Or(template.VolumeType, gp3) != gp3 {
			template.IOPS = 0
		}
		template.VolumeType, *field(template) = gp3, value
	})
	r.optional = true
	return r
}

// limitVolume lowers IOPS and throughput to what EC2 allows the volume. EC2 accepts a template with more, and then launches nothing.
func limitVolume(template *rack.Template) {
	size := cmp.Or(template.Disk, math.MaxInt16) // an image's own size is not known, and so limits nothing
	if perGiB, provisioned := provisionedIOPSPerGiB[template.VolumeType]; provisioned {
		template.IOPS = min(template.IOPS, perGiB*size)
	} else {
		template.IOPS, template.Throughput = params.GP3(size, template.IOPS, template.Throughput)
	}
}

// NameTags are the tags that name the rack on its instances. They are not among the values of the tags parameter.
func NameTags(cluster string) map[string]string {
	return map[string]string{"Name": cluster, "Rack": cluster}
}

func reservedTag(key string) bool {
	_, names := NameTags("")[key]
	return names || strings.HasPrefix(key, "aws:")
}

// TagsOf returns a copy of the tags that parameters give to the group's instances.
func TagsOf(group rack.NodeGroup) map[string]string {
	tags := map[string]string{}
	for key, value := range templateOf(group).Tags {
		if !reservedTag(key) {
			tags[key] = value
		}
	}
	return tags
}

func tagsText(group rack.NodeGroup) string { return params.EncodeTags(TagsOf(group)) }

var tagsRow = row{
	name: Tags, param: params.Tags.Info, optional: true, text: tagsText, adopt: tagsText,
	render: func(group *rack.NodeGroup, values rack.Values) { group.Template.Tags = params.Tags.Of(values) },
	copy: func(to *rack.NodeGroup, from Spec) {
		old, want := TagsOf(*to), TagsOf(from.NodeGroup)
		if from.keepsOtherTags {
			for key, value := range old {
				if _, decided := want[key]; !decided && !from.droppedTags[key] {
					want[key] = value
				}
			}
		}
		if !maps.Equal(old, want) {
			template := ownTemplate(to)
			template.Tags, to.Tags = retagged(template.Tags, old, want), retagged(to.Tags, old, want)
		}
	},
}

// retagged returns a copy of tags that has want in the place of old.
func retagged(tags, old, want map[string]string) map[string]string {
	next := map[string]string{}
	maps.Copy(next, tags)
	maps.DeleteFunc(next, func(key, _ string) bool { _, had := old[key]; return had })
	maps.Copy(next, want)
	return next
}
