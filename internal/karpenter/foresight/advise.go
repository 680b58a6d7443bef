package foresight

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// finding is a rack.Finding with what Review needs to distinguish a new one from an old one.
type finding struct {
	rack.Finding
	blocks  bool
	subject string // distinguishes findings that have the same code and resource
	extent  int    // more is worse
}

func newFinding(code, resource, format string, args ...any) finding {
	return finding{Finding: rack.Finding{Code: code, Resource: resource, Message: fmt.Sprintf(format, args...)}}
}

// withFix adds the remedy in words and, unless it is nil, as a change of parameters.
func (found finding) withFix(remedy string, change map[string]string) finding {
	found.Remedy, found.Params = remedy, change
	return found
}

func (found finding) about(subject string) finding {
	found.subject = subject
	return found
}

func (found finding) reaching(extent int) finding {
	found.extent = extent
	return found
}

func (found finding) blocking() finding {
	found.blocks = true
	return found
}

// Advise lists all that is likely to go wrong on the rack, beginning with what would block a change.
func Advise(in Input) []rack.Finding {
	f := newFleet(in)
	warnings, blockers := split(f.findings())
	return slices.Concat(blockers, warnings, f.startingPoint())
}

// Review lists what a change introduces or makes worse, so that an old problem never blocks
// an unrelated change.
func Review(before, after Input) (warnings, blockers []rack.Finding) {
	type identity struct{ code, resource, subject string }
	old := map[identity]int{}
	for _, found := range newFleet(before).findings() {
		id := identity{found.Code, found.Resource, found.subject}
		if extent, seen := old[id]; !seen || found.extent > extent {
			old[id] = found.extent
		}
	}
	f := newFleet(after)
	f.queueRemoved = params.InterruptionQueue.Of(before.Values) && !params.InterruptionQueue.Of(after.Values) &&
		(!after.Scope.Queue || after.Cluster.Queue.Ours)
	return split(slices.DeleteFunc(f.findings(), func(found finding) bool {
		extent, seen := old[identity{found.Code, found.Resource, found.subject}]
		return seen && found.extent <= extent
	}))
}

func split(findings []finding) (warnings, blockers []rack.Finding) {
	for _, found := range findings {
		if found.blocks {
			blockers = append(blockers, found.Finding)
		} else {
			warnings = append(warnings, found.Finding)
		}
	}
	return warnings, blockers
}

func (f *fleet) findings() []finding {
	var findings []finding
	for _, p := range f.pools {
		findings = slices.Concat(findings, f.requirementFindings(p), f.limitFindings(p), f.budgetFindings(p), f.churnFindings(p),
			f.classFindings(p), p.diskFindings(), p.joinFindings(), p.userDataFindings(), f.addressFindings(p), f.ignoredFields(p))
	}
	return slices.Concat(findings, f.overrideFindings(), f.overlayConflicts(), f.overlayFindings(), f.interruptionFindings(), f.workloadFindings(), f.strandedFindings())
}

func (f *fleet) pool(name string) *pool {
	if i := slices.IndexFunc(f.pools, func(p *pool) bool { return p.name == name }); i >= 0 {
		return f.pools[i]
	}
	return nil
}

func sortedSet[S cmp.Ordered](items []S) []S {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
