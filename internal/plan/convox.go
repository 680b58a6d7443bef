package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// The findings and the risk of a rack that Convox owns. Convox applies all of its Terraform on each of its
// own changes, which undoes what it was not told and brings back the groups that it made.
const (
	codeOutOfStep  = "convox_out_of_step"
	codeWillRevert = "convox_will_revert"
	codeConvoxOwns = "convox_owns"
	riskConvoxMin  = "convox_minimum"
)

// longestCommand is how many bytes of a command a warning repeats. A longer one is left to the export.
const longestCommand = 8 << 10

// ClosingNotices are what an apply with these warnings repeats once it has succeeded.
func ClosingNotices(warnings []rack.Finding) (notices []string) {
	for _, warning := range warnings {
		if warning.Code == codeOutOfStep {
			notices = append(notices, warning.Message)
		}
	}
	return notices
}

func importCommand(r rack.Rack) string { return "rackctl import -r " + r.Name }

// convoxCommands has Convox take the named values, one of which may be the version.
func (in Input) convoxCommands(names []string) (commands string, cannotHold []rack.Finding) {
	if slices.Contains(names, rack.VersionParam) { // Convox too drops the parameters that a version lacks
		return fmt.Sprintf("convox rack update %s -r %s", in.After.Version, wording.ShellWord(in.Rack.Cluster)), nil
	}
	return convoxCommand(in.Rack.Cluster, in.After, names)
}

// outOfStep says how to keep the named values through Convox's next apply, and which cannot be kept.
func (in Input) outOfStep(names []string) []rack.Finding {
	command, cannotHold := in.convoxCommands(names)
	if command == "" {
		return cannotHold
	}
	if len(command) > longestCommand {
		command = "the command printed by rackctl export --format convox -r " + in.Rack.Name
	}
	return append([]rack.Finding{{
		Code: codeOutOfStep, Remedy: command,
		Message: "Convox owns this cluster, and its next apply undoes this change unless it has the same values. To keep it, run: " + command,
	}}, cannotHold...)
}

// convoxWarnings are those of checkOwner that follow from the values alone.
func (in Input) convoxWarnings() []rack.Finding {
	if in.Rack.Owner != rack.OwnerConvox || len(in.Rack.Diff(in.After)) == 0 || needsConvox(in.Rack.Settings, in.After) {
		return nil
	}
	return in.outOfStep(in.named())
}

// checkOwner holds a finished plan to what rackd may do on a cluster that Convox owns.
func (p *planner) checkOwner() {
	if p.Rack.Owner != rack.OwnerConvox {
		return
	}
	if work := p.convoxWork(); len(work) > 0 {
		p.blockForConvox(work)
		return
	}
	if len(p.plan.Blockers) > 0 || len(p.steps) == 0 && len(p.plan.Changes) == 0 {
		return
	}
	names := p.namesForConvox()
	p.plan.Warnings = append(p.plan.Warnings, p.outOfStep(names)...)
	if command, _ := p.convoxCommands(names); command != "" && p.trimsToLowerMinimum() {
		p.plan.Risks = append(p.plan.Risks, rack.Risk{
			Code: riskConvoxMin,
			Message: "trims to a minimum that may be below Convox's, whose next apply would then start the nodes again or fail; " +
				"first run: " + command,
		})
	}
}

// namesForConvox lists the parameters that the plan brings into force. A reconcile names none, so for it
// they are those in which the cluster, and therefore perhaps Convox, differs from the rack.
func (p *planner) namesForConvox() (names []string) {
	if !p.reconciling() {
		return p.named()
	}
	shown, _, err := readCluster(p.Rack, p.Rack.Version, p.cluster)
	if err != nil { // groups are missing, or disagree
		return nil
	}
	for _, change := range p.Rack.Diff(shown) {
		if p.Rack.Manages(change.Param) {
			names = append(names, change.Param)
		}
	}
	return names
}

func (p *planner) trimsToLowerMinimum() bool {
	return len(p.trim.Groups) > 0 && (slices.ContainsFunc(p.steps, func(s step) bool { return s.Stage == int(stageLowerMinimums) }) ||
		slices.ContainsFunc(p.groups, func(change nodegroup.Change) bool { return change.After.Sizes.Min < change.Before.Sizes.Min }))
}

// convoxWork lists what the plan does that only Convox may do. Each can follow "may".
func (p *planner) convoxWork() (work []string) {
	var created, deleted, upgraded []string
	for _, step := range p.steps {
		switch spec := step.spec.(type) {
		case *steps.CreateGroup:
			created = append(created, step.Target)
		case *steps.DeleteGroup:
			deleted = append(deleted, step.Target)
		case *steps.RollGroup:
			if spec.From.Kubernetes != spec.To.Kubernetes {
				upgraded = append(upgraded, step.Target)
			}
		}
	}
	if p.switchesKarpenter() {
		work = append(work, "turn Karpenter "+map[bool]string{true: "on", false: "off"}[params.KarpenterEnabled.Of(p.After.Values)])
	}
	if len(created) > 0 {
		work = append(work, "create "+wording.Count(len(created), "node group"))
	}
	if len(deleted) > 0 {
		work = append(work, "delete "+wording.Some(deleted))
	}
	if len(upgraded) > 0 {
		work = append(work, "change the Kubernetes version of "+wording.Some(upgraded))
	}
	return work
}

// switchesKarpenter reports whether the plan turns Karpenter on or off. It goes by the cluster, where Convox may have done so already.
func (p *planner) switchesKarpenter() bool {
	if !p.scope.Karpenter || !p.reconciling() && !p.names(params.KarpenterEnabled.Name) {
		return false
	}
	running := find(p.cluster.Objects, rack.KindNodePool, karpenter.WorkloadPool) != nil
	if !params.KarpenterEnabled.Of(p.After.Values) {
		return running
	}
	// Putting back a pool that someone deleted is a change in place.
	return !running && (!params.KarpenterEnabled.Of(p.Rack.Values) || p.taintsSystemGroups())
}

func (p *planner) blockForConvox(work []string) {
	names := p.namesForConvox()
	if slices.Contains(names, params.KarpenterEnabled.Name) && params.KarpenterEnabled.Of(p.After.Values) && !slices.Contains(names, params.AuthMode.Name) {
		names = append(names, params.AuthMode.Name) // Convox refuses the one without the other
	}
	command, cannotHold := p.convoxCommands(names)
	if command == "" { // any of its applies restores its groups
		command, _ = p.convoxCommands([]string{params.UpdateTimeout.Name})
	}
	remedy := fmt.Sprintf("have Convox do it, and then run %s. Convox's command is: %s", importCommand(p.Rack), command)
	switch {
	case p.Request.Kind == rack.KindRoll:
		remedy = "have Convox upgrade them with convox rack update, or roll within their Kubernetes version"
	case p.reconciling():
		remedy = fmt.Sprintf("if Convox changed the cluster on purpose, run %s. To have Convox restore the rack's values, run: %s", importCommand(p.Rack), command)
	}
	// What Karpenter lacks is for Convox to install.
	others := slices.DeleteFunc(p.plan.Blockers, func(blocker rack.Finding) bool { return slices.Contains(installCodes, blocker.Code) })
	p.plan.Blockers = nil
	p.block(rack.Finding{
		Code: codeConvoxOwns, Remedy: remedy,
		Message: "Convox owns this cluster, so only Convox may " + strings.Join(work, " and "),
	})
	p.plan.Blockers = append(p.plan.Blockers, others...)
	p.plan.Warnings = append(p.plan.Warnings, cannotHold...)
}
