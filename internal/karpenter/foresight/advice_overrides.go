package foresight

import (
	"maps"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// overriddenPool is a pool with overrides, and what its flat settings say.
type overriddenPool struct {
	*pool
	source                           string // where its overrides are, in words
	capacityTypes, arch, cpu, memory string
	values                           rack.Values // the rack's, or its entry
	replaced                         func(karpenter.Replacement) []string
}

func (f *fleet) overriddenPools() (found []overriddenPool) {
	var entries []rack.Values
	for _, p := range f.pools {
		switch {
		case !f.configured(p, params.FieldNodePool.Name) && !f.configured(p, params.FieldNodeClass.Name):
		case p.name == karpenter.WorkloadPool:
			v := f.Values
			found = append(found, overriddenPool{
				p, params.KarpenterConfig.Name,
				params.PoolCapacityTypes.Text(v), params.PoolArch.Text(v), params.PoolCPULimit.Text(v), params.PoolMemoryLimit.Text(v),
				v, func(r karpenter.Replacement) []string { return r.Workload },
			})
		default:
			if entries == nil {
				entries = params.ExtraPools.Of(f.Values)
			}
			v := entries[slices.IndexFunc(entries, func(entry rack.Values) bool { return params.FieldName.Of(entry) == p.name })]
			found = append(found, overriddenPool{
				p, "pool " + p.name + "'s override",
				params.FieldCapacityTypes.Text(v), params.FieldArch.Text(v), params.FieldCPULimit.Text(v), params.FieldMemoryLimit.Text(v),
				v, func(r karpenter.Replacement) []string { return r.Fields },
			})
		}
	}
	return found
}

// overrideFindings are what pools lose because their overrides replace fields whole.
func (f *fleet) overrideFindings() (findings []finding) {
	for _, o := range f.overriddenPools() {
		findings = slices.Concat(findings, f.overriddenSettings(o), f.droppedRequirements(o), f.droppedLimits(o), f.droppedFromClass(o))
	}
	return findings
}

func (f *fleet) overriddenSettings(o overriddenPool) (findings []finding) {
	for _, r := range karpenter.Replacements {
		if !f.configured(o.pool, r.Path) {
			continue
		}
		report := func(values rack.Values, names []string) {
			for _, name := range names {
				if value, set := values[name]; set {
					findings = append(findings, newFinding("parameter_overridden", o.id(),
						"%s=%s has no effect on pool %s, because %s sets %s.", name, value, o.name, o.source, r.Path).
						about(name+"="+value).withFix("Make the change in "+o.source+", or remove that part of it.", nil))
				}
			}
		}
		report(o.values, o.replaced(r))
		report(f.Values, r.Rack)
	}
	return findings
}

func (f *fleet) droppedRequirements(o overriddenPool) []finding {
	if !f.configured(o.pool, requirementsPath) {
		return nil
	}
	var lost []written
	var effects []string
	for _, usual := range []struct{ key, values, effect string }{
		{karpv1.CapacityTypeLabelKey, o.capacityTypes, "Spot"},
		{corev1.LabelArchStable, o.arch, "either architecture"},
	} {
		r := written{Key: usual.key, Operator: corev1.NodeSelectorOpIn, Values: strings.Split(usual.values, ",")}
		if !o.requirements.Has(r.Key) && len(r.Values) == 1 {
			if r.Values[0] == karpv1.CapacityTypeSpot {
				usual.effect = "on-demand"
			}
			lost, effects = append(lost, r), append(effects, usual.effect)
		}
	}
	if len(lost) == 0 {
		return nil
	}
	var change map[string]string
	if restored := slices.Concat(o.Template.Spec.Requirements, lost); catalogueFor(f.Cluster.InstanceTypes, o.class).culprits(restored, f.Zones) == nil {
		change = f.override(o.pool, requirementsPath, restored)
	}
	return []finding{newFinding("requirement_defaults_dropped", o.id(),
		"%s replaces the requirements whole and leaves out %s, so nothing keeps the pool from %s.", o.subject(), describeRequirements(lost), list(effects, "or")).
		reaching(len(lost)).withFix("State the capacity type and the architecture among the requirements.", change)}
}

// subject is the source at the start of a sentence.
func (o overriddenPool) subject() string { return strings.Replace(o.source, "pool ", "Pool ", 1) }

func (f *fleet) droppedLimits(o overriddenPool) []finding {
	limits, configured := f.overrideAt(o.pool, limitsPath).(document.Map)
	restored := document.Map{"cpu": o.cpu, "memory": o.memory + "Gi"}
	lost := slices.DeleteFunc(slices.Sorted(maps.Keys(restored)), func(name string) bool { return limits[name] != nil })
	if !configured || len(lost) == 0 {
		return nil
	}
	maps.Copy(restored, limits)
	return []finding{newFinding("limit_dropped", o.id(), "%s replaces the limits whole, so the pool has no %s limit.", o.subject(), list(lost, "or")).
		reaching(len(lost)).withFix("State both cpu and memory among the limits.", f.override(o.pool, limitsPath, restored))}
}

func (f *fleet) droppedFromClass(o overriddenPool) (findings []finding) {
	const metadataPath = "ec2NodeClass.metadataOptions"
	options, hops := o.class.MetadataOptions, params.IMDSHopLimit.Of(f.Values)
	if f.configured(o.pool, metadataPath) && options != nil && options.HTTPPutResponseHopLimit == nil && hops > 1 {
		findings = append(findings, newFinding("metadata_defaults_dropped", o.id(),
			"%s replaces metadataOptions whole, so the hop limit falls from %d to 1 and pods cannot reach instance metadata.", o.subject(), hops).
			withFix("State the hop limit that you want.", f.override(o.pool, metadataPath+".httpPutResponseHopLimit", hops)))
	}
	if f.configured(o.pool, disksPath) && strings.HasPrefix(o.family(), awsv1.AMIFamilyAL2) &&
		!slices.ContainsFunc(o.class.BlockDeviceMappings, func(disk *awsv1.BlockDeviceMapping) bool {
			return disk != nil && disk.DeviceName != nil && *disk.DeviceName == "/dev/xvda"
		}) {
		findings = append(findings, newFinding("root_disk_dropped", o.id(),
			"%s replaces the disks whole and has no /dev/xvda, so the root disk falls back to the AMI's 20 GiB.", o.subject()).
			withFix("Add the root disk to blockDeviceMappings.", nil))
	}
	return findings
}
