package plan

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// This file reads the parameters that a rack may leave unmanaged. One that no value describes stays
// unmanaged, since its default would have a reconcile replace or remove groups that work.

// readOptional reads a launch setting that all the groups share.
func (a *adoption) readOptional(param nodegroup.SharedParam) {
	value, disagreement := a.common(param.Read)
	tags := nodegroup.TagsOf(a.system[0].NodeGroup)
	switch {
	case disagreement != "":
		a.leaveUnmanaged(param.Info, "the system node groups disagree on it ("+disagreement+")")
	case param.Name == params.Tags.Name && !maps.Equal(tags, params.Tags.Of(rack.Values{param.Name: value})):
		a.leaveUnmanaged(param.Info, "a tag has a comma, or its key an equals sign")
	case param.Name == params.NodeVolumeIOPS.Name || param.Name == params.NodeVolumeThroughput.Name:
		a.storeOptional(param.Info, a.unclamped(param, value))
	default:
		a.storeOptional(param.Info, value)
	}
}

// unclamped is the highest value on any group that the system groups' disks would bring down to theirs.
func (a *adoption) unclamped(param nodegroup.SharedParam, value string) string {
	highest, _ := strconv.Atoi(value)
	for _, group := range a.additional {
		own := param.Read(group.NodeGroup)
		tried := a.settings().With(rack.Change{Param: param.Name, New: &own})
		if number, _ := strconv.Atoi(own); number > highest && param.Read(nodegroup.Render(tried)[0].NodeGroup) == value {
			highest = number
		}
	}
	return strconv.Itoa(highest)
}

// readList reads the additional groups of one list.
func (a *adoption) readList(list nodegroup.List) {
	var entries []params.AdditionalGroup
	for _, group := range a.additional {
		if !list.Holds(nodegroup.KeyOf(group)) {
			continue
		}
		var system rack.NodeGroup
		if len(a.system) > 0 {
			system = a.system[0].NodeGroup
		}
		entry := nodegroup.EntryOf(group, system)
		if len(a.system) == 0 || system.DiskSize() != params.NodeDisk.Of(a.values) {
			entry.Disk = group.DiskSize()
		}
		var why string
		switch written := params.EncodeGroups([]params.AdditionalGroup{entry}, list.Build); {
		case slices.ContainsFunc(entries, func(other params.AdditionalGroup) bool { return other.ID == entry.ID }):
			why = "has the id of another"
		case len(group.InstanceTypes) > 1:
			why = "has several instance types"
		case entry.Label == "":
			why = "has no label " + nodegroup.EntryLabel
		case !maps.Equal(entry.Tags, list.Of(rack.Values{list.Name: written})[0].Tags):
			why = "has a tag with a comma, or a key with an equals sign"
		}
		if why != "" {
			a.leaveUnmanaged(list.Info, "node group "+group.Name+" "+why)
			return
		}
		entries = append(entries, entry)
	}
	a.storeOptional(list.Info, params.EncodeGroups(entries, list.Build))
}

// storeOptional keeps a value that is not the default, if the rules allow it beside those that were found before it.
func (a *adoption) storeOptional(param params.Info, value string) {
	if value == param.Default {
		return
	}
	found := a.settings()
	_, known := params.Initial(found, nil)
	parsed, problems := params.Initial(found, map[string]string{param.Name: value})
	if i := slices.IndexFunc(problems, func(problem rack.Problem) bool { return !slices.Contains(known, problem) }); i >= 0 {
		a.leaveUnmanaged(param, problems[i].Message)
		return
	}
	a.values[param.Name] = parsed[param.Name]
}

// leaveUnmanaged is for a parameter that cannot be read. A value that the request gives, or that the rack has stored, stands.
func (a *adoption) leaveUnmanaged(param params.Info, why string) {
	if _, decided := a.stated[param.Name]; decided {
		return
	}
	outcome := "the rack keeps its value"
	if !a.keepStored(param) {
		outcome, a.unmanaged = "rackd leaves it as it is until a request names it", append(a.unmanaged, param.Name)
	}
	a.findings = append(a.findings, rack.Finding{
		Code: karpenter.CodeNotAdopted, Message: fmt.Sprintf("%s was not adopted, and %s: %s", param.Name, outcome, why),
	})
}
