// Package plan decides what a change does. It is pure: values before, values after and an
// observed cluster go in; steps, warnings and blockers come out. The preview that a user sees and
// the plan that a worker runs are both Build's.
//
// An ordinary change touches only what differs between the values before and after, and what the
// parameters that it names decide. A reconcile touches whatever differs between the values and the cluster.
package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// Plan is what a change will do to a cluster as it was just observed, or as its queue will leave it.
type Plan struct {
	rack.Effects
	Disruption *foresight.Calendar // set when the change alters a pool's budgets
	// SystemZones are where the system groups were seen, if the plan read them.
	SystemZones []rack.SystemZone
}

// Input is a change to plan.
type Input struct {
	Rack    rack.Rack // with the settings before the change
	After   rack.Settings
	Request rack.Request
	Preview bool // adds the cost and the disruption calendar, which a worker does not need
	// StartsAt is the time for which a change is scheduled. Zero is now.
	StartsAt time.Time
}

func (in Input) reconciling() bool { return in.Request.Kind.Traits().FixesDrift }

// restated lists the parameters that the request names without changing their values. The plan
// brings them into force all the same.
func (in Input) restated() []string {
	changes := in.Rack.Diff(in.After)
	return slices.DeleteFunc(params.Named(in.Request.Params, in.Request.Unset...), func(name string) bool {
		return slices.ContainsFunc(changes, func(change rack.Change) bool { return change.Param == name })
	})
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

// groupChanges says what the request means for each node group. A reconcile enforces every attribute.
func (in Input) groupChanges() []nodegroup.Change {
	changes := nodegroup.Compare(nodegroup.Render(in.Rack.Settings), nodegroup.Render(in.After), in.named())
	if in.reconciling() {
		for i := range changes {
			changes[i].Enforced = nodegroup.All()
		}
	}
	return changes
}

// planner gathers one plan.
type planner struct {
	Input
	cluster rack.Cluster
	scope   rack.Scope
	groups  []nodegroup.Change
	objects renderedObjects
	plan    Plan // without its Steps
	steps   []step

	differences  []rack.Difference // between the cluster and the new values, in what the plan touches
	nodeDelta    map[string]int    // by instance type
	started      int               // nodes that groups start, replacements included
	drained      []string          // node groups
	drainedPools []string
	groupRisks   []rack.Risk // of the groups that go although no value changes
	rolledPools  []string    // whose nodes Karpenter will replace

	trim steps.TrimGroups
	// trimmedFrom and trimmedTo add up the sizes of the groups that a trim shrinks, or replaces with smaller ones.
	trimmedFrom, trimmedTo int
}

// Scope says what Build has to see of the cluster. It is zero for a change that has no effect there.
func Scope(in Input) rack.Scope {
	if in.Request.Kind == rack.KindRoll {
		return rollScope(in)
	}
	if in.Request.Kind.Traits().Imports {
		return rack.Scope{}
	}
	after := in.After.Values
	var scope rack.Scope
	if in.reconciling() {
		scope = DriftScope(in.Rack)
		scope.Workloads, scope.InstanceTypes, scope.GroupQuota, scope.Version = true, true, true, true
		return scope
	}
	widenForGroups(in, &scope)
	widenForKarpenter(in, &scope)
	if in.Request.Trims() {
		scope.ScalingGroups, scope.Workloads = true, true
	}
	if scope.Workloads {
		// A drain is judged against every group and pool and the autoscaler, and the nodes that they could start.
		scope.Groups, scope.Templates, scope.Karpenter, scope.InstanceTypes = true, true, true, true
	}
	named := in.named()
	scope.AuthMode = params.AuthMode.Of(after) && slices.Contains(named, params.AuthMode.Name) ||
		params.KarpenterEnabled.Of(after) && slices.Contains(named, params.KarpenterEnabled.Name)
	return scope
}

// Build plans a change against a cluster that was observed within Scope(in).
func Build(in Input, cluster rack.Cluster) Plan {
	if in.Request.Kind.Traits().Imports { // the cluster has these values already
		return Plan{Effects: rack.Effects{Changes: in.Rack.Diff(in.After), Warnings: in.Request.Import.Findings}}
	}
	p := run(in, cluster, Scope(in))
	p.plan.Risks = append(p.plan.Risks, risksOf(in.Rack, in.After, p.objects, p.plan.NodesAdded)...)
	p.addStepRisks()
	p.plan.Changes = in.Rack.Diff(in.After)
	p.plan.Warnings = append(valueWarnings(in.Rack, in.After, in.Request), p.plan.Warnings...)
	p.checkFirstGroupList()
	p.checkOwner()
	p.countNodes()
	p.estimateCost()
	p.judgeCost()
	p.judgeReplacements()
	p.warnOfKarpenterFreezes()
	p.plan.Steps = p.storedSteps()
	return p.plan
}

func run(in Input, cluster rack.Cluster, scope rack.Scope) *planner {
	p := &planner{
		Input: in, cluster: cluster, scope: scope, nodeDelta: map[string]int{},
		groups: in.groupChanges(), objects: renderOnce(in.Rack, in.After),
	}
	if in.Request.Kind == rack.KindRoll {
		p.planRoll()
		return p
	}
	if scope.AuthMode {
		p.planAuthMode()
	}
	if scope.Groups {
		p.planGroups()
	}
	if scope.Karpenter {
		p.planKarpenter()
	}
	p.finishGroups()
	if in.Request.Trims() {
		p.planTrim()
	}
	p.planDrain()
	p.checkDrains()
	return p
}

func (p *planner) planAuthMode() {
	if !params.AuthMode.Of(p.After.Values) || p.cluster.AuthMode.AllowsAccessEntries() {
		return
	}
	p.differ("cluster/"+p.Rack.Cluster, "authentication_mode", rack.AuthAPIAndConfigMap, p.cluster.AuthMode)
	p.add(stageAuthMode, &steps.SetAuthMode{}, rack.Step{
		Target: p.Rack.Cluster, Reversibility: rack.Sticky, KeepsParams: []string{params.AuthMode.Name},
		Summary: fmt.Sprintf("set the authentication mode of cluster %s to %s", p.Rack.Cluster, rack.AuthAPIAndConfigMap),
	})
	p.warn(rack.Finding{
		Code:    "auth_mode_one_way",
		Message: "EKS cannot take an authentication mode back: once the cluster has changed, " + params.AuthMode.Name + " stays true, even through a rollback",
	})
}

func (p *planner) warn(finding rack.Finding) { p.plan.Warnings = append(p.plan.Warnings, finding) }

// block adds a blocker once. Its remedy also goes into the message, which is all that some clients show.
func (p *planner) block(finding rack.Finding) {
	switch {
	case finding.Remedy == "":
	case strings.HasSuffix(finding.Message, ".") || strings.HasSuffix(finding.Message, "?"):
		finding.Message += " " + finding.Remedy
	default:
		finding.Message += "; " + finding.Remedy
	}
	if !slices.ContainsFunc(p.plan.Blockers, func(known rack.Finding) bool { return known.Message == finding.Message }) {
		p.plan.Blockers = append(p.plan.Blockers, finding)
	}
}

// differ records a difference, if want and live print differently.
func (p *planner) differ(resource, field string, want, live any) {
	difference := rack.Difference{Resource: resource, Field: field, Want: fmt.Sprint(want), Live: fmt.Sprint(live)}
	if difference.Want != difference.Live {
		p.differences = append(p.differences, difference)
	}
}

// names reports whether the request sets the parameter, to a new value or to the one that it has.
func (in Input) names(param string) bool { return slices.Contains(in.named(), param) }
