package nodegroup

import (
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// SystemLabel marks the system nodes once the cluster is prepared for Karpenter.
const SystemLabel = "convox.io/system-node"

// SystemTaint keeps workloads off the system nodes while Karpenter is on.
var SystemTaint = k8s.Taint{Key: SystemLabel, Value: "true", Effect: "NoSchedule"}

// The maximum sizes of groups. The old ones apply under Karpenter before params.PerZoneCountSince.
const (
	defaultMax   = 100
	OldSystemMax = 10
	OldBuildMax  = 1
)

var (
	buildKey   = Key{Role: rack.RoleBuild}
	buildTaint = k8s.Taint{Key: "dedicated", Value: "build", Effect: "NoSchedule"}
)

// optionalGroups lists the groups that a parameter turns on and off.
var optionalGroups = []struct {
	key   Key
	param string
}{{buildKey, params.BuildEnabled.Name}}

// EnabledBy returns the parameter that turns the group on and off, or "" if there is none.
func EnabledBy(key Key) string {
	if key.Additional() {
		return listOf(key).Name
	}
	for _, optional := range optionalGroups {
		if optional.key == key {
			return optional.param
		}
	}
	return ""
}

// Optional reports whether a parameter turns the group on and off.
func Optional(key Key) bool { return EnabledBy(key) != "" }

// Render returns the groups that the settings ask for, the system groups first.
func Render(settings rack.Settings) Specs {
	specs := Specs{systemGroup(settings, 0)}
	if params.HighAvailability.Of(settings.Values) {
		specs = append(specs, systemGroup(settings, 1), systemGroup(settings, 2))
	}
	if params.BuildEnabled.Of(settings.Values) {
		specs = append(specs, buildGroup(settings))
	}
	for _, list := range Lists {
		for _, entry := range list.Of(settings.Values) {
			specs = append(specs, additionalGroup(settings, list, entry))
		}
	}
	for _, s := range specs {
		if !s.unmanaged[IOPS] { // or else only the live group shows what limits the throughput
			limitVolume(s.Template)
		}
	}
	return specs
}

// Manages reports whether the rack holds its groups to the parameter. It cannot if its version lacks the parameter.
func Manages(settings rack.Settings, param params.Info) bool {
	return settings.Manages(param.Name) && (param.MinVersion == nil || !settings.Version.Before(*param.MinVersion))
}

// newSpec returns a group of one node, with the attributes that a parameter sets on every group.
func newSpec(key Key, settings rack.Settings) Spec {
	s := Spec{Key: key, decidedBy: make(map[Attribute][]string, len(attributes)), unmanaged: Set{Image: true}, byDefault: make(Set, len(attributes))}
	s.Template, s.Sizes = &rack.Template{}, rack.Sizes{Min: 1, Desired: 1, Max: defaultMax}
	for _, row := range attributes {
		if row.render == nil {
			continue
		}
		row.render(&s.NodeGroup, settings.Values)
		s.decide(row.name, row.param.Name)
		if row.optional && !Manages(settings, row.param) {
			s.unmanaged[row.name] = true
		}
		if _, stored := settings.Values[row.param.Name]; !stored {
			s.byDefault[row.name] = true
		}
	}
	return s
}

// decide records which parameters decide an attribute, in place of any that did before.
func (s *Spec) decide(attribute Attribute, names ...string) {
	s.decidedBy[attribute] = names
	delete(s.unmanaged, attribute)
}

// leavePaceAlone is for build groups, which Convox gives no pace. A new one gets EKS's default.
func (s *Spec) leavePaceAlone() {
	s.MaxUnavailablePercent, s.decidedBy[maxUnavailable], s.unmanaged[maxUnavailable] = 0, nil, true
}

func (s *Spec) setMin(size int, decidedBy ...string) {
	s.Sizes.Min, s.Sizes.Desired = size, size
	s.decide(MinSize, decidedBy...)
}

// limitByVersion gives a group the maximum that the rack's version allows under Karpenter.
func (s *Spec) limitByVersion(version rack.Version, oldMax int) {
	if version.Before(params.PerZoneCountSince) {
		s.Sizes.Max = oldMax
	}
	s.decide(MaxSize, rack.VersionParam)
}

func systemGroup(settings rack.Settings, index int) Spec {
	values := settings.Values
	s := newSpec(Key{Role: rack.RoleSystem, Index: index}, settings)
	if params.AuthMode.Of(values) {
		s.Labels = map[string]string{SystemLabel: "true"}
		s.decide(Labels, params.AuthMode.Name)
	}
	s.decide(Taints, params.KarpenterEnabled.Name)

	if params.KarpenterEnabled.Of(values) {
		s.CapacityType, s.Taints = rack.OnDemand, []k8s.Taint{SystemTaint}
		s.limitByVersion(settings.Version, OldSystemMax)
		if !settings.Version.Before(params.PerZoneCountSince) {
			s.setMin(params.SystemNodesPerZone.Of(values), params.SystemNodesPerZone.Name)
		}
		return s
	}
	s.AbsentTaints = []k8s.Taint{SystemTaint}
	if params.NodeCapacityType.Of(values) == params.CapacityMixed && index == 0 {
		s.CapacityType, s.Sizes.Max = rack.OnDemand, params.MaxOnDemand.Of(values)
		s.decide(MaxSize, params.MaxOnDemand.Name)
		s.setMin(params.MinOnDemand.Of(values), params.MinOnDemand.Name)
	}
	return s
}

func buildGroup(settings rack.Settings) Spec {
	values := settings.Values
	s := newSpec(buildKey, settings)
	s.leavePaceAlone()
	s.Labels = map[string]string{params.LabelBuild: "true"}
	s.Taints = []k8s.Taint{buildTaint}
	s.decide(Labels, params.BuildEnabled.Name)
	s.decide(Taints, params.BuildEnabled.Name)

	s.CapacityType = rack.OnDemand
	s.decide(CapacityType)

	setInstanceType(&s.NodeGroup, params.BuildType.Of(values))
	s.decide(InstanceType, params.BuildType.Name, params.NodeType.Name)
	if _, own := values[params.BuildType.Name]; own {
		s.decide(InstanceType, params.BuildType.Name)
	}

	if params.KarpenterEnabled.Of(values) {
		s.setMin(0)
		s.limitByVersion(settings.Version, OldBuildMax)
	} else {
		s.setMin(params.BuildMinCount.Of(values), params.BuildMinCount.Name)
	}
	return s
}
