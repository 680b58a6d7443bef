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

// Validate lists what the API server or the controller would refuse in the objects that the settings
// render, whether Karpenter is on or off. It takes before to be valid and checks only what differs
// from it; the defaults are valid, so zero settings check everything. Both must come from package params.
func Validate(before, after rack.Settings) []rack.Problem {
	changed := func(name string) bool { return before.Values[name] != after.Values[name] }
	// A disk that takes its IOPS from karpenter_config may become too small for them, or come into use.
	disksChange := (changed(params.NodeDisk.Name) || changed(params.BuildEnabled.Name)) && mayBorrowIOPS(after.Values)
	if !slices.ContainsFunc(ownParams, changed) && !disksChange && classTags(before.Values) == classTags(after.Values) {
		return nil
	}
	v := validator{before: before.Values, after: after.Values, valid: map[string]bool{}}
	oldConfig, _ := readConfig(before.Values)
	old, _ := allPools(before, oldConfig)
	for _, p := range old {
		v.valid[p.poolKey()], v.valid[p.diskKey()], v.valid[p.classKey()] = true, true, true
	}
	c, err := readConfig(after.Values)
	if err != nil {
		v.add(params.KarpenterConfig.Name, "", "cannot be read: "+err.Error())
	}
	pools, err := allPools(after, c)
	if err != nil {
		v.add(params.ExtraPools.Name, "", "cannot be read: "+err.Error())
	}
	v.checkWindow()
	if !v.checkTags() {
		for i := range pools {
			pools[i].tags = nil
		}
	}
	v.checkPool(pools[0], source{labels: params.PoolLabels.Name, taints: params.PoolTaints.Name, volumeType: params.PoolVolumeType.Name})
	v.checkPool(pools[1], source{labels: params.BuildPoolLabels.Name})
	most := len(v.problems) + params.MaxProblems
	for i, p := range pools[2:] {
		if len(v.problems) <= most {
			v.checkPool(p, source{params.FieldLabels.Name, params.FieldTaints.Name, params.FieldVolumeType.Name, indexStep(i)})
		}
	}
	v.checkOverlays()
	return v.listed()
}

// mayBorrowIOPS reports, without parsing anything, whether a pool may have a volume type that needs IOPS.
func mayBorrowIOPS(v rack.Values) bool {
	pools := v[params.ExtraPools.Name]
	return needsIOPS(v[params.PoolVolumeType.Name]) || strings.Contains(pools, `"io1"`) || strings.Contains(pools, `"io2"`)
}

// classTags are the rack's tags while Karpenter is on. A rack without it may have tags that only Karpenter refuses.
func classTags(v rack.Values) string {
	if !params.KarpenterEnabled.Of(v) {
		return ""
	}
	return params.Tags.Text(v)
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
// either way) and the additional ones. They lack what is checked once for all of them.
func allPools(s rack.Settings, c config) ([]pool, error) {
	extra, err := extraPools(s, c)
	pools := append([]pool{workloadPool(s.Values, c), buildPool(s, c)}, extra...)
	for i := range pools {
		p := &pools[i]
		// An entry's invalid name has been reported, and must not hide or cause other problems.
		if p.name == "" {
			if len(p.taints) > 0 && p.taints[0] == dedicatedTaint("") {
				p.taints[0] = dedicatedTaint("unnamed")
			}
			p.name = "unnamed"
		}
		p.window, p.emptyBudget = window{}, ""
		if i < 2 && !params.BuildEnabled.Of(s.Values) && p.disk.iops != 0 { // no pool has this disk yet, so its size limits nothing
			p.disk.gib = volumeLimits["io1"].mostGiB
		}
		if classTags(s.Values) == "" || p.overrides.within(classKey, "tags") == nil { // together they may be too many
			p.tags = nil
		}
	}
	return pools, err
}

// poolKey is equal for pools that have the same NodePool spec, with and without overrides.
func (p pool) poolKey() string {
	overrides := encodeJSON(p.overrides[poolKey])
	p.disk, p.ami, p.overrides, p.launch = disk{}, "", nil, launch{}
	return fmt.Sprint(p, overrides)
}

// diskKey is equal for pools that have the same disk. It is empty if the disk needs no check.
func (p pool) diskKey() string {
	if !needsIOPS(p.disk.volumeType) || p.name != WorkloadPool && p.overrides.sets(disksPath) {
		return ""
	}
	return fmt.Sprint(p.disk)
}

// classKey is equal for pools whose classes have the same overrides, over the same of all that those could clash with.
func (p pool) classKey() string {
	return fmt.Sprint(encodeJSON(p.overrides[classKey]), p.bottlerocket, p.ami != "", p.tags)
}

type validator struct {
	before, after rack.Values
	valid         map[string]bool // by poolKey, diskKey and classKey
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

func (v *validator) checkWindow() {
	if schedule := params.BlockSchedule.Of(v.after); schedule != "" {
		if wrong := scheduleProblem(schedule); wrong != "" {
			v.add(params.BlockSchedule.Name, "", wrong)
		}
	}
}

// checkTags reports whether a class takes the rack's tags.
func (v *validator) checkTags() bool {
	if tags := classTags(v.after); tags == "" || tags == classTags(v.before) {
		return true
	}
	problems := specProblems(rack.KindNodeClass, workloadPool(rack.Values{params.Tags.Name: classTags(v.after)}, nil).classSpec(anyCluster))
	for _, found := range problems {
		key := strings.Trim(strings.TrimPrefix(found.path, ".tags"), `.[]"`)
		v.add(params.Tags.Name, "", "has tag "+wording.Quote(key)+", which "+found.text)
	}
	return problems == nil
}

// A source names the settings of a pool that can parse and still be refused. They are parameters,
// or, if entry is set, fields of that entry of the additional pools.
type source struct{ labels, taints, volumeType, entry string }

func (v *validator) addToSetting(from source, setting, text string) {
	if from.entry != "" {
		v.add(params.ExtraPools.Name, from.entry+"."+setting, text)
	} else if setting != "" {
		v.add(setting, "", text)
	}
}

func (v *validator) addToOverrides(from source, path, text string) {
	if from.entry != "" {
		v.add(params.ExtraPools.Name, from.entry+path, text)
	} else {
		v.add(params.KarpenterConfig.Name, path, text)
	}
}

func (v *validator) checkPool(p pool, from source) {
	for _, found := range p.overrides.problems() {
		v.addToOverrides(from, found.path, found.text)
	}
	if !v.valid[p.poolKey()] {
		v.checkNodePool(p, from)
	}
	if key := p.diskKey(); key != "" && !v.valid[key] {
		v.checkDisk(p, from)
	}
	if key := p.classKey(); p.overrides.within(classKey) != nil && !v.valid[key] {
		// checkDisk has dealt with the flat disk, and the more is as it is by default, the less there is to check.
		p.name, p.disk = WorkloadPool, disk{volumeType: params.VolumeGP3}.inherit(nil, nil)
		problems := specProblems(rack.KindNodeClass, p.overrides.over(classKey, p.classSpec(anyCluster)))
		for _, found := range problems {
			v.addToOverrides(from, "."+classKey+found.path, found.text)
		}
		v.valid[key] = problems == nil
	}
}

// checkNodePool gives the problems that the pool has without its overrides to the flat settings, and
// the others to the overrides.
func (v *validator) checkNodePool(p pool, from source) {
	problems := specProblems(rack.KindNodePool, p.overrides.over(poolKey, p.spec()))
	flat := problems
	// An entry's fields are judged with its overrides, but the workload pool's parameters outlive karpenter_config.
	if p.overrides.within(poolKey) != nil && (problems != nil || from.entry == "") {
		flat = specProblems(rack.KindNodePool, p.spec())
	}
	for _, found := range flat {
		if step, ok := strings.CutPrefix(found.path, ".template.metadata.labels"); ok {
			v.addToSetting(from, from.labels, "has label "+wording.Quote(strings.Trim(step, `.[]"`))+", which "+found.text)
		} else if within(found.path, ".template.spec.taints") && slices.Contains(p.taints, dedicatedTaint(p.name)) {
			v.addToSetting(from, from.taints, found.text+" (dedicated adds a taint of its own)")
		} else {
			v.addToSetting(from, cmp.Or(from.taints, from.labels), found.text)
		}
	}
	for _, found := range problems {
		if !slices.Contains(flat, found) {
			v.addToOverrides(from, "."+poolKey+found.path, found.text)
		}
	}
}

// checkDisk checks a disk that takes its IOPS from karpenter_config.
func (v *validator) checkDisk(p pool, from source) {
	if p.disk.iops == 0 {
		v.addToSetting(from, from.volumeType, fmt.Sprintf("is %s, which needs IOPS: give the root disk (%s) an ebs.iops in %s.%s.blockDeviceMappings",
			p.disk.volumeType, rootDevice, params.KarpenterConfig.Name, classKey))
		return
	}
	v.valid[p.diskKey()] = true
	for _, found := range specProblems(rack.KindNodeClass, p.classSpec(anyCluster)) {
		v.addToSetting(from, from.volumeType, fmt.Sprintf("is %s, for a disk whose %s %s", p.disk.volumeType, found.path[strings.LastIndex(found.path, ".")+1:], found.text))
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
