package plan

import (
	"strconv"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// The marks of the system and build groups.
var (
	systemTaint = k8s.Taint{Key: systemLabel, Value: "true", Effect: "NoSchedule"}
	buildTaint  = k8s.Taint{Key: "dedicated", Value: "build", Effect: "NoSchedule"}
)

const systemLabel = "convox.io/system-node"

// Group maximums. The old ones hold under Karpenter before params.PerZoneCountSince.
const (
	groupMax     = 100
	oldSystemMax = 10
	oldBuildMax  = 1
)

// slot is a place for one node group in a rack.
type slot struct {
	role  rack.GroupRole
	index int
}

var buildSlot = slot{role: rack.RoleBuild}

func (s slot) String() string {
	if s == buildSlot {
		return "build"
	}
	return "system " + strconv.Itoa(s.index)
}

// slots lists the system slots and then the build slot, whether or not that is in use.
func slots(values rack.Values) []slot {
	if params.HighAvailability.Of(values) {
		return []slot{{rack.RoleSystem, 0}, {rack.RoleSystem, 1}, {rack.RoleSystem, 2}, buildSlot}
	}
	return []slot{{rack.RoleSystem, 0}, buildSlot}
}

// machine is what EKS fixes when it creates a group, so that changing it takes a new group.
type machine struct {
	instanceType string
	disk         int
	capacity     rack.CapacityType
}

func machineOf(group rack.NodeGroup) machine {
	return machine{group.InstanceType(), group.DiskSize(), group.CapacityType}
}

// with is the machine with the given attributes taken from another.
func (m machine) with(taken attributes, from machine) machine {
	if taken.has(attrInstanceType) {
		m.instanceType = from.instanceType
	}
	if taken.has(attrDisk) {
		m.disk = from.disk
	}
	if taken.has(attrCapacity) {
		m.capacity = from.capacity
	}
	return m
}

// shape is what a rack's settings ask of the group in one slot. The zero shape is no group.
type shape struct {
	machine
	min, max          int
	pace              rack.Pace
	labelled, tainted bool // with the marks of its role
}

func (s shape) exists() bool { return s != shape{} }

func (s shape) startingSizes() rack.Sizes { return rack.Sizes{Min: s.min, Desired: s.min, Max: s.max} }

func shapeOf(settings rack.Settings, at slot) shape {
	values := settings.Values
	on, old := params.KarpenterEnabled.Of(values), settings.Version.Before(params.PerZoneCountSince)
	s := shape{
		machine: machine{params.NodeType.Of(values), params.NodeDisk.Of(values), rack.OnDemand},
		min:     1, max: groupMax, pace: rack.Pace{Nodes: 1},
	}
	if percent := params.MaxUnavailablePercent.Of(values); percent > 0 {
		s.pace = rack.Pace{Percent: percent}
	}

	if at == buildSlot {
		if !params.BuildEnabled.Of(values) {
			return shape{}
		}
		s.instanceType, s.min, s.labelled, s.tainted = params.BuildType.Of(values), params.BuildMinCount.Of(values), true, true
		if on {
			s.min = 0
		}
		if on && old {
			s.max = oldBuildMax
		}
		return s
	}

	s.labelled, s.tainted = params.AuthMode.Of(values), on
	switch capacity := params.NodeCapacityType.Of(values); {
	case on && old:
		s.max = oldSystemMax
	case on:
		s.min = params.SystemNodesPerZone.Of(values)
	case capacity == params.CapacityMixed && at.index == 0:
		s.min, s.max = params.MinOnDemand.Of(values), params.MaxOnDemand.Of(values)
	case capacity != params.CapacityOnDemand:
		s.capacity = rack.Spot
	}
	return s
}

// marks are the label and the taint that a role's groups carry.
func (s slot) marks() (label string, taint k8s.Taint) {
	if s == buildSlot {
		return params.LabelBuild, buildTaint
	}
	return systemLabel, systemTaint
}

// minimumNodes is how many nodes the settings keep running, whatever the load.
func minimumNodes(settings rack.Settings) int {
	total := 0
	for _, at := range slots(settings.Values) {
		total += shapeOf(settings, at).min
	}
	return total
}

func wantsQueue(values rack.Values) bool {
	return params.KarpenterEnabled.Of(values) && params.InterruptionQueue.Of(values)
}
