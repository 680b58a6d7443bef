package karpenter

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// take stores the text as the parameter's value, if it parses and does not mean the default.
func take[T any](values rack.Values, p params.Param[T], text string) {
	canonical, problems := p.Parse(text)
	if problems != nil || canonical == "" {
		return
	}
	delete(values, p.Name)
	if spelling(p.Info, canonical) != spelling(p.Info, p.Text(values)) {
		values[p.Name] = canonical
	}
}

// spelling is equal for values that mean the same.
func spelling(info params.Info, canonical string) string {
	if duration, err := time.ParseDuration(canonical); err == nil && info.Type == params.TypeDuration {
		return duration.String()
	}
	return strings.Join(slices.Sorted(strings.SplitSeq(canonical, ",")), ",")
}

// takeAt is take for a parameter that some versions lack.
func takeAt[T any](version rack.Version, values rack.Values, p params.Param[T], text string) {
	if exists(p.Info, version) {
		take(values, p, text)
	}
}

// readEntry reads an additional pool into the fields of an entry, but for its overrides.
func (a *adoption) readEntry(name string) rack.Values {
	r, entry := a.read(name), rack.Values{params.FieldName.Name: name}
	taints, dedicated := r.taints(dedicatedTaint(name))
	take(entry, params.FieldCapacityTypes, r.allowed(karpv1.CapacityTypeLabelKey))
	take(entry, params.FieldArch, r.allowed(corev1.LabelArchStable))
	take(entry, params.FieldFamilies, r.allowed(labelFamily))
	take(entry, params.FieldSizes, r.allowed(labelSize))
	take(entry, params.FieldCPULimit, r.cpu())
	take(entry, params.FieldMemoryLimit, r.memory())
	take(entry, params.FieldPolicy, r.disruption("consolidationPolicy"))
	take(entry, params.FieldConsolidateAfter, r.disruption("consolidateAfter"))
	expiry := params.FieldExpiry
	expiry.Default = inheritedExpiry(a.Settings)
	take(entry, expiry, asString(r.node("expireAfter")))
	take(entry, params.FieldBudget, r.budget())
	take(entry, params.FieldDisk, r.disk(disk{}.inherit(a.Values, nil).gib))
	take(entry, params.FieldVolumeType, r.volumeType())
	a.readTuning(r, entry, params.FieldIOPS, params.FieldThroughput, func() disk { return extraPool(a.Settings, nil, entry).disk })
	takeAt(a.Version, entry, params.FieldAMI, r.ami())
	take(entry, params.FieldWeight, scalarText(r.pool["weight"]))
	take(entry, params.FieldLabels, r.labels())
	take(entry, params.FieldTaints, taints)
	take(entry, params.FieldDedicated, strconv.FormatBool(dedicated))
	return entry
}

// readTuning stores a gp3 disk's IOPS and throughput, where they are not what it would inherit.
func (a *adoption) readTuning(r reading, values rack.Values, iops, throughput params.Param[int], rendered func() disk) {
	delete(values, iops.Name)
	delete(values, throughput.Name)
	if r.volumeType() != params.VolumeGP3 {
		return
	}
	if live := asInt(r.volume()["iops"]); live != rendered().iops {
		takeAt(a.Version, values, iops, strconv.Itoa(live))
	}
	if live := asInt(r.volume()["throughput"]); live != rendered().throughput {
		takeAt(a.Version, values, throughput, strconv.Itoa(live))
	}
}

// readOwnPools reads the workload and build pools together. They share flat parameters, and only
// the workload pool has karpenter_config to depart from them, so the build pool's needs win.
// The additional pools decide whether a setting of the workload pool is its own or the whole rack's.
func (a *adoption) readOwnPools(extra []reading) {
	workload, build := a.read(WorkloadPool), a.read(BuildPool)
	a.readAlias(workload, build, extra)
	if workload.pool != nil {
		a.readWorkloadPool(workload)
		for field, name := range map[string]string{"iops": params.PoolIOPS.Name, "throughput": params.PoolThroughput.Name} {
			if slices.ContainsFunc(extra, func(r reading) bool { return r.volumeType() == params.VolumeGP3 && r.volume()[field] == nil }) {
				delete(a.Values, name)
			}
		}
		a.readWindow(workload, build, extra)
		a.dropOverridden(workload)
	}
	if build.pool != nil {
		a.readBuildPool(build)
	}
	if workload.pool != nil {
		a.readConfig(workload)
	}
	if c, _ := readConfig(a.Values); needsIOPS(params.PoolVolumeType.Of(a.Values)) && workloadPool(a.Values, c).disk.iops == 0 {
		delete(a.Values, params.PoolVolumeType.Name)
	}
}

// readAlias trusts first the pools that Convox lets choose no alias of their own. But a workload pool
// on the latest image shows that the rack has no pin.
func (a *adoption) readAlias(workload, build reading, extra []reading) {
	alias := build.alias()
	if workload.alias() != latestAlias {
		for _, r := range append(slices.Clip(extra), workload) {
			alias = cmp.Or(alias, r.alias())
		}
	}
	if alias != latestAlias {
		takeAt(a.Version, a.Values, params.PoolAlias, alias)
	}
}

// readWindow takes the workload pool's window for the rack's if the other pools have it too.
func (a *adoption) readWindow(workload, build reading, extra []reading) {
	w, shared := workload.window(), !slices.ContainsFunc(extra, func(r reading) bool { return len(r.budgets()) == 1 })
	if build.pool != nil {
		shared = build.window() == w
	}
	if !shared || w == (window{}) || scheduleProblem(w.schedule) != "" {
		return
	}
	typed := map[string]string{params.BlockSchedule.Name: w.schedule, params.BlockDuration.Name: w.duration}
	values, problems := params.Initial(rack.Settings{Version: a.Version}, typed)
	if problems != nil {
		return
	}
	p := workloadPool(a.Values, nil)
	// The rack's window excludes budgets in karpenter_config, so the flat ones must be all of the pool's.
	if p.window = rackWindow(values); same(p.budgets(), workload.budgets(), ".disruption.budgets") {
		maps.Copy(a.Values, values)
	}
}

func (a *adoption) readWorkloadPool(r reading) {
	v := a.Values
	taints, _ := r.taints(k8s.Taint{})
	take(v, params.PoolCapacityTypes, r.allowed(karpv1.CapacityTypeLabelKey))
	take(v, params.PoolArch, r.allowed(corev1.LabelArchStable))
	take(v, params.PoolFamilies, r.allowed(labelFamily))
	take(v, params.PoolSizes, r.allowed(labelSize))
	take(v, params.PoolCPULimit, r.cpu())
	take(v, params.PoolMemoryLimit, r.memory())
	take(v, params.PoolConsolidation, strconv.FormatBool(r.disruption("consolidationPolicy") != params.WhenEmpty))
	take(v, params.PoolConsolidateAfter, r.disruption("consolidateAfter"))
	take(v, params.PoolBudget, r.budget())
	take(v, params.PoolLabels, r.labels())
	take(v, params.PoolTaints, taints)
	if r.bottlerocket() {
		takeAt(a.Version, v, params.PoolOS, params.OSBottlerocket)
	}
	a.readShared(r)
}

// readShared reads the parameters that the workload and build pools both use.
func (a *adoption) readShared(r reading) {
	take(a.Values, params.PoolExpiry, asString(r.node("expireAfter")))
	if r.class != nil {
		delete(a.Values, params.PoolDisk.Name)
		take(a.Values, params.PoolDisk, r.disk(params.NodeDisk.Of(a.Values)))
		take(a.Values, params.PoolVolumeType, r.volumeType())
		a.readTuning(r, a.Values, params.PoolIOPS, params.PoolThroughput, func() disk { return workloadPool(a.Values, nil).disk })
	}
}

func (a *adoption) readBuildPool(r reading) {
	v := a.Values
	// The build pool can allow any family or size only by inheriting that.
	if r.allowed(labelFamily) == "" {
		delete(v, params.PoolFamilies.Name)
	}
	if r.allowed(labelSize) == "" {
		delete(v, params.PoolSizes.Name)
	}
	if workload := a.read(WorkloadPool); workload.pool != nil {
		a.dropOverridden(reading{pool: workload.pool})
	}
	take(v, params.BuildPoolCapacityTypes, r.allowed(karpv1.CapacityTypeLabelKey))
	take(v, params.BuildPoolFamilies, r.allowed(labelFamily))
	take(v, params.BuildPoolSizes, r.allowed(labelSize))
	take(v, params.BuildPoolCPULimit, r.cpu())
	take(v, params.BuildPoolMemoryLimit, r.memory())
	take(v, params.BuildPoolConsolidateAfter, r.disruption("consolidateAfter"))
	take(v, params.BuildPoolLabels, r.labels(params.LabelBuild))
	takeAt(a.Version, v, params.BuildPoolBudget, cmp.Or(r.emptyBudget(), r.budget()))
	if r.tokens() != params.IMDSTokens.Of(v) {
		takeAt(a.Version, v, params.BuildPoolIMDSTokens, r.tokens())
	}
	if r.hopLimit() != params.IMDSHopLimit.Of(v) {
		takeAt(a.Version, v, params.BuildPoolIMDSHopLimit, strconv.Itoa(r.hopLimit()))
	}
	a.readShared(r)
}
