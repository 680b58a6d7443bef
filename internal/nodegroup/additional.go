package nodegroup

import (
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// EntryLabel is the label by which services and builds choose an additional group.
const EntryLabel = "convox.io/label"

func dedicatedTaint(label string) k8s.Taint {
	return k8s.Taint{Key: "dedicated-node", Value: label, Effect: "NoSchedule"}
}

// List is a parameter whose entries are additional groups.
type List struct {
	params.Param[[]params.AdditionalGroup]
	Build bool
}

// Lists are the two lists of additional groups.
var Lists = []List{{params.AdditionalNodeGroups, false}, {params.AdditionalBuildGroups, true}}

// Key is the key of the list's entry with that id.
func (l List) Key(id int) Key { return Key{Role: rack.RoleAdditional, Index: id, Build: l.Build} }

// Holds reports whether the key is that of an entry of the list, or could be.
func (l List) Holds(key Key) bool { return key == l.Key(key.Index) }

func listOf(key Key) List {
	return Lists[slices.IndexFunc(Lists, func(list List) bool { return list.Holds(key) })]
}

func additionalGroup(settings rack.Settings, list List, entry params.AdditionalGroup) Spec {
	s := newSpec(list.Key(entry.ID), settings)
	setInstanceType(&s.NodeGroup, entry.Type)
	s.CapacityType, s.Template.ImageID = rack.CapacityType(entry.CapacityType), entry.AMI
	s.Sizes = rack.Sizes{Min: entry.MinSize, Desired: entry.MinSize, Max: entry.MaxSize}
	s.Labels = map[string]string{EntryLabel: entry.Label}
	for _, attribute := range []Attribute{InstanceType, CapacityType, Image, MinSize, MaxSize, Labels, Taints} {
		s.decide(attribute, list.Name)
	}
	if s.decide(Disk, list.Name, params.NodeDisk.Name); entry.Disk > 0 {
		s.Template.Disk = entry.Disk
		s.decide(Disk, list.Name)
	}

	s.keepsOtherTags = s.unmanaged[Tags]
	maps.Copy(s.Template.Tags, entry.Tags)
	s.decide(Tags, list.Name, params.Tags.Name)

	switch {
	case list.Build:
		s.Labels[params.LabelBuild], s.Taints = "true", []k8s.Taint{buildTaint}
		s.leavePaceAlone()
	case entry.Dedicated:
		s.Taints = []k8s.Taint{dedicatedTaint(entry.Label)}
	default:
		s.AbsentTaints = []k8s.Taint{dedicatedTaint(entry.Label)}
	}
	return s
}

// EntryOf is the entry that describes a live additional group, on a rack whose system groups are like that one.
func EntryOf(group rack.GroupView, system rack.NodeGroup) params.AdditionalGroup {
	entry := params.AdditionalGroup{
		ID: group.Index, Type: group.InstanceType(), CapacityType: string(group.CapacityType), AMI: templateOf(group.NodeGroup).ImageID,
		MinSize: group.Sizes.Min, MaxSize: group.Sizes.Max, Label: group.Labels[EntryLabel],
		Dedicated: !group.AdditionalBuild && slices.ContainsFunc(group.Taints, dedicatedTaint("").Overwrites),
	}
	if group.DiskSize() != system.DiskSize() {
		entry.Disk = group.DiskSize()
	}
	shared, own := TagsOf(system), TagsOf(group.NodeGroup)
	maps.DeleteFunc(own, func(key, value string) bool { common, found := shared[key]; return found && common == value })
	if len(own) > 0 {
		entry.Tags = own
	}
	return entry
}
