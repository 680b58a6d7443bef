package cloud

import (
	"cmp"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rackd/rackd/internal/rack"
)

// rootDevices are the names of a root disk: in EKS's Linux images, and in Ubuntu and Windows.
var rootDevices = []string{"/dev/xvda", "/dev/sda1"}

// launchData is the contents of a launch template.
type launchData types.ResponseLaunchTemplateData

// describe fills in the settings of a template that has these contents.
func (d *launchData) describe(t rack.Template) rack.Template {
	var disk types.LaunchTemplateEbsBlockDevice
	if i := d.diskIndex(t.Device); i >= 0 {
		disk = valueOf(d.BlockDeviceMappings[i].Ebs)
	}
	imds := valueOf(d.MetadataOptions)
	t.InstanceType, t.ImageID, t.KeyPair = string(d.InstanceType), aws.ToString(d.ImageId), aws.ToString(d.KeyName)
	t.Disk, t.VolumeType, t.Encrypted = toInt(disk.VolumeSize), string(disk.VolumeType), aws.ToBool(disk.Encrypted)
	t.IOPS, t.Throughput = toInt(disk.Iops), toInt(disk.Throughput)
	t.IMDSTokens, t.IMDSHopLimit = string(imds.HttpTokens), toInt(imds.HttpPutResponseHopLimit)
	t.IMDSTags = imds.InstanceMetadataTags == types.LaunchTemplateInstanceMetadataTagsStateEnabled
	t.Tags, t.HasUserData = d.tags(types.ResourceTypeInstance), aws.ToString(d.UserData) != ""
	t.HidesGroupName = t.ImageID != "" && hidesGroupName(aws.ToString(d.UserData))
	return t
}

// edit takes each setting in which want differs from source, but for user data. A setting in which
// the two agree stays as it is live, so one that a plan never read or stored is kept.
func (d *launchData) edit(source, want rack.Template) {
	d.InstanceType = cmp.Or(types.InstanceType(want.InstanceType), d.InstanceType)
	if want.ImageID != source.ImageID {
		d.ImageId = optional(want.ImageID)
	}
	if want.KeyPair != source.KeyPair {
		d.KeyName = optional(want.KeyPair)
	}
	d.editDisk(source, want)
	d.editIMDS(source, want)
	d.editTags(source.Tags, want.Tags)
}

// diskIndex is the index of a device's mapping, or -1. No device means the root disk.
func (d *launchData) diskIndex(device string) int {
	return slices.IndexFunc(d.BlockDeviceMappings, func(mapping types.LaunchTemplateBlockDeviceMapping) bool {
		name := aws.ToString(mapping.DeviceName)
		return name == device || device == "" && slices.Contains(rootDevices, name)
	})
}

// disk is a device's settings, to be edited. It adds the mapping if there is none.
func (d *launchData) disk(device string) *types.LaunchTemplateEbsBlockDevice {
	i := d.diskIndex(device)
	if i < 0 {
		i = len(d.BlockDeviceMappings)
		d.BlockDeviceMappings = append(d.BlockDeviceMappings, types.LaunchTemplateBlockDeviceMapping{DeviceName: new(cmp.Or(device, rootDevices[0]))})
	}
	mapping := &d.BlockDeviceMappings[i]
	if mapping.Ebs == nil {
		mapping.Ebs = &types.LaunchTemplateEbsBlockDevice{}
	}
	return mapping.Ebs
}

func (d *launchData) editDisk(source, want rack.Template) {
	if want.VolumeType != source.VolumeType {
		d.disk(want.Device).VolumeType = types.VolumeType(want.VolumeType)
	}
	if want.IOPS != source.IOPS {
		d.disk(want.Device).Iops = optional(int32(want.IOPS))
	}
	if want.Throughput != source.Throughput {
		d.disk(want.Device).Throughput = optional(int32(want.Throughput))
	}
	if want.Encrypted != source.Encrypted {
		for _, device := range []string{"", want.Device} { // the root disk too, where another holds the data
			disk := d.disk(device)
			if disk.Encrypted = &want.Encrypted; !want.Encrypted {
				disk.KmsKeyId = nil // which EC2 refuses on a disk that is not encrypted
			}
		}
	}
	if want.Disk > 0 {
		d.disk(want.Device).VolumeSize = toInt32(&want.Disk)
	}
}

func (d *launchData) editIMDS(source, want rack.Template) {
	options := func() *types.LaunchTemplateInstanceMetadataOptions {
		if d.MetadataOptions == nil {
			d.MetadataOptions = &types.LaunchTemplateInstanceMetadataOptions{HttpEndpoint: types.LaunchTemplateInstanceMetadataEndpointStateEnabled}
		}
		return d.MetadataOptions
	}
	if want.IMDSTokens != source.IMDSTokens {
		options().HttpTokens = types.LaunchTemplateHttpTokensState(want.IMDSTokens)
	}
	if want.IMDSHopLimit != source.IMDSHopLimit {
		options().HttpPutResponseHopLimit = optional(int32(want.IMDSHopLimit))
	}
	switch {
	case want.IMDSTags == source.IMDSTags:
	case want.IMDSTags:
		options().InstanceMetadataTags = types.LaunchTemplateInstanceMetadataTagsStateEnabled
	default:
		options().InstanceMetadataTags = types.LaunchTemplateInstanceMetadataTagsStateDisabled
	}
}

// tags are those for one type of resource, or nil.
func (d *launchData) tags(resource types.ResourceType) map[string]string {
	var tags map[string]string
	for _, specification := range d.TagSpecifications {
		if specification.ResourceType == resource && len(specification.Tags) > 0 {
			tags = map[string]string{}
			for _, tag := range specification.Tags {
				tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
		}
	}
	return tags
}

// editTags makes the same change for every type of resource that the template tags. Instances and
// volumes that had no tags get all the wanted ones.
func (d *launchData) editTags(source, want map[string]string) {
	if maps.Equal(source, want) {
		return
	}
	resources := []types.ResourceType{types.ResourceTypeInstance, types.ResourceTypeVolume}
	for _, specification := range d.TagSpecifications {
		if !slices.Contains(resources, specification.ResourceType) {
			resources = append(resources, specification.ResourceType)
		}
	}
	var edited []types.LaunchTemplateTagSpecification
	for _, resource := range resources {
		tags := d.tags(resource)
		if tags == nil {
			tags = maps.Clone(want)
		}
		for key := range source {
			if _, kept := want[key]; !kept {
				delete(tags, key)
			}
		}
		for key, value := range want {
			if old, had := source[key]; !had || old != value {
				tags[key] = value
			}
		}
		specification := types.LaunchTemplateTagSpecification{ResourceType: resource}
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			specification.Tags = append(specification.Tags, types.Tag{Key: &key, Value: new(tags[key])})
		}
		if len(tags) > 0 { // EC2 refuses an empty list
			edited = append(edited, specification)
		}
	}
	d.TagSpecifications = edited
}
