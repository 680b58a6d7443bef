package karpenter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// anyCluster stands in for the cluster's name, on which no rule depends.
const anyCluster = "cluster"

// Validate lists what the API server or the controller would refuse in the objects that the values
// render, whether Karpenter is on or off. It takes before to be valid and checks only what differs
// from it; the defaults are valid, so nil checks everything. Both must come from package params.
func Validate(before, after rack.Values) []rack.Problem {
	if !slices.ContainsFunc(ownParams, func(name string) bool { return before[name] != after[name] }) {
		return nil
	}
	v := validator{checker: checker{passed: map[leaf]bool{}}, before: before, after: after, valid: map[string]bool{}}
	oldConfig, _ := readConfig(before)
	for _, p := range allPools(before, oldConfig) {
		v.valid[p.poolKey()], v.valid[p.classKey()] = true, true
	}
	c, err := readConfig(after)
	if err != nil {
		v.add(params.KarpenterConfig.Name, "", "cannot be read: "+err.Error())
	}
	pools := allPools(after, c)
	faults := sideBySide(len(pools), func(c *checker, i int) []fault {
		switch {
		case v.valid[pools[i].poolKey()]:
			return nil
		case i < 2:
			return c.specFaults(rack.KindNodePool, pools[i].spec())
		}
		return c.freeFormFaults(pools[i].spec())
	})
	v.checkPool(pools[0], faults[0], source{labels: params.PoolLabels.Name, taints: params.PoolTaints.Name, volumeType: params.PoolVolumeType.Name})
	v.checkPool(pools[1], faults[1], source{labels: params.BuildPoolLabels.Name})
	v.checkConfig(c, pools[0], workloadPool(before, oldConfig), faults[0])
	for i, p := range pools[2:] {
		v.checkPool(p, faults[2+i], source{params.FieldLabels.Name, params.FieldTaints.Name, params.FieldVolumeType.Name, indexStep(i)})
	}
	v.checkOverlays()
	return v.listed()
}

// allPools lists the workload pool, the build pool (enabled or not, since its values are stored
// either way) and the additional ones.
func allPools(v rack.Values, c config) []pool {
	pools := []pool{workloadPool(v, c), buildPool(v, c)}
	for _, entry := range params.ExtraPools.Of(v) {
		// An entry's faulty name has been reported, and must not hide or cause other problems.
		entry[params.FieldName.Name] = cmp.Or(params.FieldName.Of(entry), "unnamed")
		pools = append(pools, extraPool(v, c, entry))
	}
	return pools
}

// poolKey is equal for pools that have the same NodePool spec.
func (p pool) poolKey() string {
	p.disk = disk{}
	return fmt.Sprint(p)
}

// classKey is equal for pools whose classes differ only in name and disk size, which params bounds.
func (p pool) classKey() string { return fmt.Sprint(p.disk.volumeType, p.disk.iops) }

type validator struct {
	checker
	before, after rack.Values
	valid         map[string]bool // by poolKey and classKey
	problems      []rack.Problem
}

func (v *validator) add(param, path, text string) {
	v.problems = append(v.problems, params.ProblemAt(param, path, text))
}

// listed orders the problems by parameter, and caps each parameter's.
func (v *validator) listed() (problems []rack.Problem) {
	byParam := map[string][]rack.Problem{}
	for _, problem := range v.problems {
		byParam[problem.Param] = append(byParam[problem.Param], problem)
	}
	for _, param := range sortedKeys(byParam) {
		problems = append(problems, params.Capped(byParam[param])...)
	}
	return problems
}

// A source names the settings of a pool that can parse and still be refused. They are parameters,
// or, if entry is set, fields of that entry of the additional pools.
type source struct{ labels, taints, volumeType, entry string }

// checkPool reports the faults of a pool's NodePool without karpenter_config, and checks its class.
func (v *validator) checkPool(p pool, faults []fault, from source) {
	report := func(setting, text string) {
		if from.entry != "" {
			v.add(params.ExtraPools.Name, from.entry+"."+setting, text)
		} else if setting != "" {
			v.add(setting, "", text)
		}
	}
	for _, f := range faults {
		if step, ok := strings.CutPrefix(f.path, ".template.metadata.labels"); ok {
			report(from.labels, "has label "+wording.Quote(strings.Trim(step, `.[]"`))+", which "+f.text)
		} else if within(f.path, ".template.spec.taints") && slices.Contains(p.taints, dedicatedTaint(p.name)) {
			report(from.taints, f.text+" (dedicated adds a taint of its own)")
		} else {
			report(cmp.Or(from.taints, from.labels), f.text)
		}
	}
	if v.valid[p.classKey()] {
		return
	}
	if needsIOPS(p.disk.volumeType) && p.disk.iops == 0 {
		report(from.volumeType, fmt.Sprintf("is %s, which needs IOPS: give the root disk (%s) an ebs.iops in %s.%s.blockDeviceMappings",
			p.disk.volumeType, rootDevice, params.KarpenterConfig.Name, classKey))
		return
	}
	v.valid[p.classKey()] = true
	for _, f := range v.specFaults(rack.KindNodeClass, p.classSpec(anyCluster)) {
		report(from.volumeType, f.text)
	}
}

// checkConfig checks the workload pool with karpenter_config over it. Faults that the pool has
// without the config belong to the flat parameters.
func (v *validator) checkConfig(c config, workload, was pool, flatFaults []fault) {
	name := params.KarpenterConfig.Name
	changed := v.before[name] != v.after[name]
	for _, f := range c.faults() {
		v.add(name, f.path, f.text)
	}
	if asObject(c[poolKey]) != nil && (changed || workload.poolKey() != was.poolKey()) {
		for _, f := range v.specFaults(rack.KindNodePool, c.over(poolKey, workload.spec())) {
			if !slices.Contains(flatFaults, f) {
				v.add(name, "."+poolKey+f.path, f.text)
			}
		}
	}
	if asObject(c[classKey]) != nil && changed {
		workload.disk.volumeType = params.PoolVolumeType.Default // checkPool has dealt with the flat disk
		for _, f := range v.specFaults(rack.KindNodeClass, c.over(classKey, workload.classSpec(anyCluster))) {
			v.add(name, "."+classKey+f.path, f.text)
		}
	}
}

func (v *validator) checkOverlays() {
	name := params.Overlays.Name
	if v.before[name] == v.after[name] {
		return
	}
	entries, err := readOverlays(v.after)
	if err != nil {
		v.add(name, "", "cannot be read: "+err.Error())
	}
	old, _ := readOverlays(v.before)
	unchanged := map[string]bool{}
	for _, entry := range old {
		unchanged[encodeJSON(entry)] = true
	}
	faults := sideBySide(len(entries), func(c *checker, i int) []fault {
		if len(old) > 0 && unchanged[encodeJSON(entries[i])] {
			return nil
		}
		return c.overlayFaults(entries[i])
	})
	first := map[string]int{}
	for i, entry := range entries {
		overlay := asString(dig(entry, "name"))
		if earlier, taken := first[overlay]; taken {
			v.add(name, indexStep(i)+".name", fmt.Sprintf("repeats %s, the name of entry %d", wording.Quote(overlay), earlier))
		} else if overlay != "" {
			first[overlay] = i
		}
		for _, f := range faults[i] {
			v.add(name, indexStep(i)+f.path, f.text)
		}
	}
}
