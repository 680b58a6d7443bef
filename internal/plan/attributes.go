package plan

import (
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// attributes is a set of the parts of a shape.
type attributes uint

const (
	attrExists attributes = 1 << iota
	attrInstanceType
	attrDisk
	attrCapacity
	attrMin
	attrMax
	attrPace
	attrLabel
	attrTaint

	attrAll     = attrTaint<<1 - 1
	attrMachine = attrInstanceType | attrDisk | attrCapacity
)

// has reports whether any of the given attributes is in the set.
func (a attributes) has(given attributes) bool { return a&given != 0 }

// when is the set if the condition holds, and otherwise empty.
func (a attributes) when(condition bool) attributes {
	if condition {
		return a
	}
	return 0
}

// enforced is what the plan brings into force in a slot. Drift in other attributes is left alone.
func (in Input) enforced(at slot) attributes {
	if in.reconciling() {
		return attrAll
	}
	set := in.changed(at)
	for _, name := range in.named() {
		set |= decidedBy(name, in.After, at)
	}
	return set
}

// changed is where the slot's shape differs between the values before and after.
func (in Input) changed(at slot) attributes {
	was, is := shapeOf(in.Rack.Settings, at), shapeOf(in.After, at)
	return attrAll.when(was.exists() != is.exists()) |
		attrInstanceType.when(was.instanceType != is.instanceType) |
		attrDisk.when(was.disk != is.disk) |
		attrCapacity.when(was.capacity != is.capacity) |
		attrMin.when(was.min != is.min) |
		attrMax.when(was.max != is.max) |
		attrPace.when(was.pace != is.pace) |
		attrLabel.when(was.labelled != is.labelled) |
		attrTaint.when(was.tainted != is.tainted)
}

// named lists the parameters that the request names. A revert names those that it changes.
func (in Input) named() []string {
	names := in.restated()
	for _, change := range in.Rack.Diff(in.After) {
		names = append(names, change.Param)
	}
	if in.Request.Kind == rack.KindVersion {
		names = append(names, rack.VersionParam)
	}
	return names
}

// decidedBy is the part of a slot's shape that a parameter decides under these settings. It is empty
// while the parameter is not in force. It has to agree with shapeOf.
func decidedBy(name string, settings rack.Settings, at slot) attributes {
	values, build := settings.Values, at == buildSlot
	on := params.KarpenterEnabled.Of(values)
	if !shapeOf(settings, at).exists() {
		return attrExists.when(name == params.BuildEnabled.Name)
	}
	onDemandGroup := !on && !build && at.index == 0 && params.NodeCapacityType.Of(values) == params.CapacityMixed
	switch name {
	case params.NodeType.Name:
		_, ownBuildType := values[params.BuildType.Name]
		return attrInstanceType.when(!build || !ownBuildType)
	case params.NodeDisk.Name:
		return attrDisk
	case params.NodeCapacityType.Name:
		return attrCapacity.when(!build)
	case params.MaxUnavailablePercent.Name:
		return attrPace
	case params.SystemNodesPerZone.Name:
		return attrMin.when(on && !build && !settings.Version.Before(params.PerZoneCountSince))
	case params.MinOnDemand.Name:
		return attrMin.when(onDemandGroup)
	case params.MaxOnDemand.Name:
		return attrMax.when(onDemandGroup)
	case params.AuthMode.Name:
		return attrLabel.when(!build && params.AuthMode.Of(values))
	case params.KarpenterEnabled.Name:
		return attrTaint.when(!build)
	case params.BuildEnabled.Name:
		return (attrExists | attrLabel | attrTaint).when(build)
	case params.BuildType.Name:
		return attrInstanceType.when(build)
	case params.BuildMinCount.Name:
		return attrMin.when(build && !on)
	case rack.VersionParam:
		return attrMax.when(on)
	}
	return 0
}
