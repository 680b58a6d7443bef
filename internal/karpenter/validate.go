package karpenter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// anyCluster stands in for the cluster's name, on which no rule depends.
const anyCluster = "cluster"

// Validate lists what the API server or the controller would refuse in the objects that the values
// render, whether Karpenter is on or off. It takes before to be valid and checks only what differs
// from it; the defaults are valid, so nil checks everything. Both must come from package params.
func Validate[S settingsOrValues](from, to S) []rack.Problem {
	before, after := asSettings(from).Values, asSettings(to).Values
	if !slices.ContainsFunc(ownParams, func(name string) bool { return before[name] != after[name] }) {
		return nil
	}
	v := validator{before: before, after: after, valid: map[string]bool{}}
	oldConfig, _ := readConfig(before)
	for _, p := range allPools(before, oldConfig) {
		v.valid[p.poolKey()], v.valid[p.classKey()] = true, true
	}
	c, err := readConfig(after)
	if err != nil {
		v.add(params.KarpenterConfig.Name, "", "cannot be read: "+err.Error())
	}
	pools := allPools(after, c)
	problems := checkEach(pools, func(p pool) []problem {
		if v.valid[p.poolKey()] {
			return nil
		}
		return specProblems(rack.KindNodePool, p.spec())
	})
	v.checkPool(pools[0], problems[0], source{labels: params.PoolLabels.Name, taints: params.PoolTaints.Name, volumeType: params.PoolVolumeType.Name})
	v.checkPool(pools[1], problems[1], source{labels: params.BuildPoolLabels.Name})
	v.checkConfig(c, pools[0], workloadPool(before, oldConfig), problems[0])
	for i, p := range pools[2:] {
		v.checkPool(p, problems[2+i], source{params.FieldLabels.Name, params.FieldTaints.Name, params.FieldVolumeType.Name, indexStep(i)})
	}
	v.checkOverlays()
	return v.listed()
}

// checkEach returns the problems of each item, by index. It stops once there are too many to list.
func checkEach[T any](items []T, check func(T) []problem) [][]problem {
	problems, count := make([][]problem, len(items)), 0
	for i := 0; i < len(items) && count <= params.MaxProblems; i++ {
		problems[i] = check(items[i])
		count += len(problems[i])
	}
	return problems
}

// allPools lists the workload pool, the build pool (enabled or not, since its values are stored
// either way) and the additional ones.
func allPools(v rack.Values, c config) []pool {
	pools := []pool{workloadPool(v, c), buildPool(v, c)}
	for _, entry := range params.ExtraPools.Of(v) {
		// An entry's invalid name has been reported, and must not hide or cause other problems.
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

// checkPool reports the problems of a pool's NodePool without karpenter_config, and checks its class.
func (v *validator) checkPool(p pool, problems []problem, from source) {
	report := func(setting, text string) {
		if from.entry != "" {
			v.add(params.ExtraPools.Name, from.entry+"."+setting, text)
		} else if setting != "" {
			v.add(setting, "", text)
		}
	}
	for _, found := range problems {
		if step, ok := strings.CutPrefix(found.path, ".template.metadata.labels"); ok {
			report(from.labels, "has label "+wording.Quote(strings.Trim(step, `.[]"`))+", which "+found.text)
		} else if within(found.path, ".template.spec.taints") && slices.Contains(p.taints, dedicatedTaint(p.name)) {
			report(from.taints, found.text+" (dedicated adds a taint of its own)")
		} else {
			report(cmp.Or(from.taints, from.labels), found.text)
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
	for _, found := range specProblems(rack.KindNodeClass, p.classSpec(anyCluster)) {
		report(from.volumeType, found.text)
	}
}

// checkConfig checks the workload pool with karpenter_config over it. Problems that the pool has
// without the config belong to the flat parameters.
func (v *validator) checkConfig(c config, workload, was pool, flatProblems []problem) {
	name := params.KarpenterConfig.Name
	changed := v.before[name] != v.after[name]
	for _, found := range c.problems() {
		v.add(name, found.path, found.text)
	}
	if asObject(c[poolKey]) != nil && (changed || workload.poolKey() != was.poolKey()) {
		for _, found := range specProblems(rack.KindNodePool, c.over(poolKey, workload.spec())) {
			if !slices.Contains(flatProblems, found) {
				v.add(name, "."+poolKey+found.path, found.text)
			}
		}
	}
	if asObject(c[classKey]) != nil && changed {
		workload.disk.volumeType = params.PoolVolumeType.Default // checkPool has dealt with the flat disk
		for _, found := range specProblems(rack.KindNodeClass, c.over(classKey, workload.classSpec(anyCluster))) {
			v.add(name, "."+classKey+found.path, found.text)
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
	problems := checkEach(entries, func(entry any) []problem {
		if unchanged[encodeJSON(entry)] {
			return nil
		}
		return overlayProblems(entry)
	})
	first := map[string]int{}
	for i, entry := range entries {
		overlay := document.Text(entry, "name")
		if earlier, taken := first[overlay]; taken {
			v.add(name, indexStep(i)+".name", fmt.Sprintf("repeats %s, the name of entry %d", wording.Quote(overlay), earlier))
		} else if overlay != "" {
			first[overlay] = i
		}
		for _, found := range problems[i] {
			v.add(name, indexStep(i)+found.path, found.text)
		}
	}
}
