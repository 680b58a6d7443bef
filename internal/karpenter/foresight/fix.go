package foresight

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// setting is one thing about a pool, and the names under which each kind of pool takes it. A name
// is empty where that kind has no such parameter.
type setting struct {
	config                 string // its path in a pool's overrides, which win over the others
	workload, build, extra string
}

const (
	requirementsPath = "nodePool.template.spec.requirements"
	limitsPath       = "nodePool.limits"
	disruptionPath   = "nodePool.disruption"
	budgetsPath      = "nodePool.disruption.budgets"
	disksPath        = "ec2NodeClass.blockDeviceMappings"
)

var (
	consolidateAfterSetting = setting{"nodePool.disruption.consolidateAfter",
		params.PoolConsolidateAfter.Name, params.BuildPoolConsolidateAfter.Name, params.FieldConsolidateAfter.Name}
	expirySetting = setting{"nodePool.template.spec.expireAfter", params.PoolExpiry.Name, params.PoolExpiry.Name, params.FieldExpiry.Name}
	budgetSetting = setting{workload: params.PoolBudget.Name, extra: params.FieldBudget.Name}

	// requirementSettings are the parameters that make requirements, by label.
	requirementSettings = map[string]setting{
		"kubernetes.io/arch":      {workload: params.PoolArch.Name, extra: params.FieldArch.Name},
		awsv1.LabelInstanceFamily: {"", params.PoolFamilies.Name, params.BuildPoolFamilies.Name, params.FieldFamilies.Name},
		awsv1.LabelInstanceSize:   {"", params.PoolSizes.Name, params.BuildPoolSizes.Name, params.FieldSizes.Name},
	}
)

// decode reads a JSON parameter, which validation has passed, and keeps the spelling of its numbers.
func (f *fleet) decode(param string, into any) {
	decoder := json.NewDecoder(strings.NewReader(f.Values[param]))
	decoder.UseNumber()
	_ = decoder.Decode(into) // an unset parameter leaves into as it is
}

// encode is the change that sets a JSON parameter, or nil if the value would be too large.
func encode(param string, value any) map[string]string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil || text.Len() > params.MaxDocumentBytes {
		return nil
	}
	return map[string]string{param: strings.TrimSpace(text.String())}
}

func (f *fleet) readOverrides() {
	var config document.Map
	var entries []document.Map
	f.decode(params.KarpenterConfig.Name, &config)
	f.decode(params.ExtraPools.Name, &entries)
	f.overrides = map[string]document.Map{karpenter.WorkloadPool: config}
	for _, entry := range entries {
		f.overrides[strings.TrimSpace(document.Text(entry, params.FieldName.Name))] = entry
	}
}

// overrideAt is what the pool's overrides have at a path, or nil.
func (f *fleet) overrideAt(p *pool, path string) any {
	return document.At(f.overrides[p.name], strings.Split(path, ".")...)
}

// configured reports whether the pool's overrides decide a path.
func (f *fleet) configured(p *pool, path string) bool {
	return path != "" && f.overrideAt(p, path) != nil
}

// override is the change that sets one path of the pool's overrides and keeps the rest. It is nil for
// the build pool, which has none.
func (f *fleet) override(p *pool, path string, value any) map[string]string {
	put := func(overrides document.Map) { document.Put(overrides, value, strings.Split(path, ".")...) }
	if p.name != karpenter.WorkloadPool {
		return f.editEntry(params.ExtraPools.Name, p.name, put)
	}
	config := document.Map{}
	f.decode(params.KarpenterConfig.Name, &config)
	put(config)
	return encode(params.KarpenterConfig.Name, config)
}

// set is the change that gives a pool's setting a value, in the place that decides it. It is nil if
// the pool has no such setting.
func (f *fleet) set(p *pool, s setting, value string) map[string]string {
	name := s.extra
	switch {
	case f.configured(p, s.config):
		return f.override(p, s.config, value)
	case p.name == karpenter.WorkloadPool:
		name = s.workload
	case p.name == karpenter.BuildPool:
		name = s.build
	case name != "":
		return f.editEntry(params.ExtraPools.Name, p.name, func(entry document.Map) { entry[name] = value })
	}
	if name == "" {
		return nil
	}
	return map[string]string{name: value}
}

// editEntry is the change that edits the named entry of a list parameter and keeps the others.
func (f *fleet) editEntry(param, name string, edit func(document.Map)) map[string]string {
	var entries []document.Map
	f.decode(param, &entries)
	i := slices.IndexFunc(entries, func(entry document.Map) bool { return entry["name"] == name })
	if i < 0 {
		return nil
	}
	edit(entries[i])
	return encode(param, entries)
}

// budgets are the pool's, to be edited and passed to override. Karpenter's own type would drop an
// empty list of reasons, and so widen that budget to all of them.
func (p *pool) budgets() []document.Map {
	budgets := make([]document.Map, len(p.Disruption.Budgets))
	for i, b := range p.Disruption.Budgets {
		budgets[i] = document.Map{"nodes": b.Nodes}
		if w := windowOf(b); w.schedule != "" {
			budgets[i]["schedule"], budgets[i]["duration"] = w.schedule, fmt.Sprintf("%dm", int(w.duration.Minutes()))
			if w.duration > 0 {
				budgets[i]["duration"] = params.ShortDuration(w.duration)
			}
		}
		if b.Reasons != nil {
			budgets[i]["reasons"] = b.Reasons
		}
	}
	return budgets
}

const fractionalRemedy = "Advertise nvidia.com/gpu on those families with an overlay, and run the NVIDIA device plugin."

// addGPUOverlay is the change that advertises one GPU on some families. Its weight is one that no
// other overlay has, so that it conflicts with none.
func (f *fleet) addGPUOverlay(families []string) map[string]string {
	if len(f.overlays) >= params.MaxOverlays {
		return nil
	}
	weight := int32(100)
	name := func() string { return fmt.Sprintf("fractional-gpu-%d", weight) }
	for slices.ContainsFunc(f.overlays, func(o *overlay) bool { return o.name == name() || o.weight() == weight }) {
		weight++
	}
	var entries []document.Map
	f.decode(params.Overlays.Name, &entries)
	return encode(params.Overlays.Name, append(entries, document.Map{
		"name": name(), "weight": weight,
		"requirements": []written{{Key: awsv1.LabelInstanceFamily, Operator: "In", Values: families}},
		"capacity":     map[string]string{string(awsv1.ResourceNVIDIAGPU): "1"},
	}))
}

var (
	standingCap   = document.Map{"nodes": "10%"}
	driftOneByOne = document.Map{"nodes": "1", "reasons": []karpv1.DisruptionReason{karpv1.DisruptionReasonDrifted}}
	weekdayFreeze = document.Map{"nodes": "0", "schedule": "0 7 * * 1-5", "duration": "12h",
		"reasons": []karpv1.DisruptionReason{karpv1.DisruptionReasonUnderutilized, karpv1.DisruptionReasonDrifted}}
)

const calmTimer = 15 * time.Minute

// budgetsWith are the pool's budgets and those of more that it lacks. The strictest budget decides,
// so adding one never loosens another.
func (p *pool) budgetsWith(more ...document.Map) []document.Map {
	budgets := p.budgets()
	for _, added := range more {
		if !slices.ContainsFunc(budgets, func(b document.Map) bool { return reflect.DeepEqual(b, added) }) {
			budgets = append(budgets, added)
		}
	}
	return budgets
}

// startingPoint offers a workload pool that has no freeze, or is not well paced, settings fit for production.
func (f *fleet) startingPoint() []rack.Finding {
	p := f.pool(karpenter.WorkloadPool)
	if p == nil {
		return nil
	}
	if year := f.yearOf(p); len(year.freezes) > 0 && len(year.uncapped) == 0 && !p.eager() {
		return nil
	}
	if params.BlockSchedule.Of(f.Values) != "" { // the rack has its freeze, which excludes budgets in karpenter_config
		return nil
	}
	disruption := document.Map{}
	if set, ok := f.overrideAt(p, disruptionPath).(document.Map); ok {
		disruption = maps.Clone(set)
	}
	disruption["budgets"] = p.budgetsWith(standingCap, weekdayFreeze, driftOneByOne)
	if after := p.Disruption.ConsolidateAfter.Duration; after != nil && *after < calmTimer {
		disruption["consolidateAfter"] = params.ShortDuration(calmTimer)
	}
	return []rack.Finding{newFinding("production_starting_point", p.id(),
		"A sound start for production: consolidate after 15 minutes, disrupt at most 10%% of nodes at once, replace drifted nodes "+
			"one by one, and do neither on weekdays from 07:00 to 19:00 UTC.").
		withFix("Apply it, with the freeze moved to your own working hours. It keeps your stricter settings, and replaces no node.",
			f.override(p, disruptionPath, disruption)).Finding}
}
