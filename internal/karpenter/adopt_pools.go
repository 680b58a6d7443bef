package karpenter

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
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

// A reading is a live pool and its class in the syntax of the flat parameters. Its methods return
// "" for what is absent or has no such form.
type reading struct{ pool, class fields }

func (a *adoption) read(name string) reading {
	pool, class := a.specs(name)
	return reading{pool, class}
}

func (r reading) node(key string) any          { return document.At(r.pool, "template", "spec", key) }
func (r reading) disruption(key string) string { return document.Text(r.pool, "disruption", key) }
func (r reading) cpu() string                  { return inUnits(document.At(r.pool, "limits", "cpu"), 1) }
func (r reading) memory() string               { return inUnits(document.At(r.pool, "limits", "memory"), 1<<30) }
func (r reading) volumeType() string           { return asString(rootVolume(r.class)["volumeType"]) }

func inUnits(value any, unit int64) string {
	quantity, ok := parseQuantity(scalarText(value))
	if n := quantity.Value(); ok && quantity.CmpInt64(n) == 0 && n%unit == 0 {
		return strconv.FormatInt(n/unit, 10)
	}
	return ""
}

// disk is the root disk's size, or "" if that is the size which the pool would inherit.
func (r reading) disk(inherited int) string {
	if gib := inUnits(rootVolume(r.class)["volumeSize"], 1<<30); gib != strconv.Itoa(inherited) {
		return gib
	}
	return ""
}

func (r reading) allowed(key string) string {
	var values []string
	for _, requirement := range asList(r.node("requirements")) {
		if document.At(requirement, "key") == key && document.At(requirement, "operator") == "In" {
			for _, value := range asList(document.At(requirement, "values")) {
				values = append(values, asString(value))
			}
		}
	}
	return strings.Join(values, ",")
}

// budget is the pool's budget that holds at all times and for every reason.
func (r reading) budget() string {
	for _, budget := range asList(document.At(r.pool, "disruption", "budgets")) {
		if len(asObject(budget)) == 1 {
			return document.Text(budget, "nodes")
		}
	}
	return ""
}

func (r reading) labels(except ...string) string {
	labels := asObject(document.At(r.pool, "template", "metadata", "labels"))
	var pairs []string
	for _, key := range sortedKeys(labels) {
		if key != params.LabelPool && !slices.Contains(except, key) && poolLabelProblem(key) == "" {
			pairs = append(pairs, key+"="+asString(labels[key]))
		}
	}
	return strings.Join(pairs, ",")
}

// taints also reports whether the pool has the one taint that is to be left out.
func (r reading) taints(except k8s.Taint) (list string, excepted bool) {
	var written []string
	for _, item := range asList(r.node("taints")) {
		if taint := readTaint(item); taint == except {
			excepted = true
		} else {
			written = append(written, taint.String())
		}
	}
	return strings.Join(written, ","), excepted
}

func (a *adoption) readExtraPool(name string) rack.Values {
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
	take(entry, params.FieldExpiry, asString(r.node("expireAfter")))
	take(entry, params.FieldBudget, r.budget())
	take(entry, params.FieldDisk, r.disk(rootDisk(a.values, nil, 0, "").gib))
	take(entry, params.FieldVolumeType, r.volumeType())
	take(entry, params.FieldWeight, scalarText(r.pool["weight"]))
	take(entry, params.FieldLabels, r.labels())
	take(entry, params.FieldTaints, taints)
	take(entry, params.FieldDedicated, strconv.FormatBool(dedicated))
	return entry
}

// readOwnPools reads the workload and build pools together. They share flat parameters, and only
// the workload pool has karpenter_config to depart from them, so the build pool's needs win.
func (a *adoption) readOwnPools() {
	workload, build := a.read(WorkloadPool), a.read(BuildPool)
	if workload.pool != nil {
		a.readWorkloadPool(workload)
		a.dropOverridden(workload)
	}
	if build.pool != nil {
		a.readBuildPool(build)
	}
	if workload.pool != nil {
		a.readConfig(workload)
	}
	if c, _ := readConfig(a.values); needsIOPS(params.PoolVolumeType.Of(a.values)) && workloadPool(a.values, c).disk.iops == 0 {
		delete(a.values, params.PoolVolumeType.Name)
	}
}

func (a *adoption) readWorkloadPool(r reading) {
	v := a.values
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
	a.readShared(r)
}

// readShared reads the parameters that the workload and build pools both use.
func (a *adoption) readShared(r reading) {
	take(a.values, params.PoolExpiry, asString(r.node("expireAfter")))
	if r.class != nil {
		delete(a.values, params.PoolDisk.Name)
		take(a.values, params.PoolDisk, r.disk(params.NodeDisk.Of(a.values)))
		take(a.values, params.PoolVolumeType, r.volumeType())
	}
}

func (a *adoption) readBuildPool(r reading) {
	v := a.values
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
	a.readShared(r)
}

// An override is one field that karpenter_config has to set. A nil value unsets the field.
type override struct {
	keys  []string
	path  string
	value any
}

// overrides lists where the live workload pool departs from what the flat parameters render.
func (a *adoption) overrides(r reading) (found []override) {
	var compare func(live, flat fields, keys []string, path, place string)
	compare = func(live, flat fields, keys []string, path, place string) {
		both := maps.Clone(flat)
		maps.Copy(both, live)
		for _, key := range sortedKeys(both) {
			o := override{append(slices.Clip(keys), key), path + wording.PathStep(key), live[key]}
			switch {
			case protectedPaths[o.path] != "":
			case slices.Contains(mergedPaths, o.path):
				compare(asObject(live[key]), asObject(flat[key]), o.keys, o.path, childPlace(place, key))
			case !same(live[key], flat[key], childPlace(place, key)):
				found = append(found, o)
			}
		}
	}
	p := workloadPool(a.values, nil)
	compare(r.pool, Defaulted(rack.Object{Kind: rack.KindNodePool, Spec: p.spec()}).Spec, []string{poolKey}, "."+poolKey, "")
	if r.class != nil {
		compare(r.class, Defaulted(rack.Object{Kind: rack.KindNodeClass, Spec: p.classSpec(a.cluster)}).Spec, []string{classKey}, "."+classKey, "")
	}
	return found
}

// overridden lists the flat parameters that a field of karpenter_config leaves without effect on
// the workload pool.
var overridden = map[string][]string{
	".nodePool.template.spec.requirements": {params.PoolCapacityTypes.Name, params.PoolArch.Name, params.PoolFamilies.Name, params.PoolSizes.Name},
	".nodePool.template.spec.taints":       {params.PoolTaints.Name},
	".nodePool.limits":                     {params.PoolCPULimit.Name, params.PoolMemoryLimit.Name},
	".nodePool.disruption.budgets":         {params.PoolBudget.Name},
	".ec2NodeClass.blockDeviceMappings":    {params.PoolDisk.Name, params.PoolVolumeType.Name},
}

func (a *adoption) dropOverridden(r reading) {
	for _, o := range a.overrides(r) {
		for _, name := range overridden[o.path] {
			delete(a.values, name)
		}
	}
}

// readConfig stores the overrides, less those that would not pass validation.
func (a *adoption) readConfig(r reading) {
	for overrides := a.overrides(r); len(overrides) > 0; {
		decoded := fields{}
		for _, o := range overrides {
			parent := decoded
			for _, key := range o.keys[:len(o.keys)-1] {
				if parent[key] == nil {
					parent[key] = fields{}
				}
				parent = asObject(parent[key])
			}
			parent[o.keys[len(o.keys)-1]] = o.value
		}
		canonical, problems := params.KarpenterConfig.Parse(encodeJSON(decoded))
		if problems == nil {
			problems = slices.DeleteFunc(a.problemsWith(params.KarpenterConfig.Name, canonical),
				func(p rack.Problem) bool { return p.Param != params.KarpenterConfig.Name })
		}
		if len(problems) == 0 {
			a.values[params.KarpenterConfig.Name] = canonical
			return
		}
		// A problem that lies within no single override takes all of them with it.
		count := len(overrides)
		overrides = slices.DeleteFunc(overrides, func(o override) bool {
			return slices.ContainsFunc(problems, func(p rack.Problem) bool { return within("."+p.Path, o.path) })
		})
		if len(overrides) == count {
			return
		}
	}
}
