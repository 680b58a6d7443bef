package foresight

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// issue is a finding, with what Review needs to tell a new one from an old one.
type issue struct {
	rack.Finding
	blocks  bool
	subject string // tells apart those of one code and resource
	extent  int    // more is worse
}

func newIssue(code, resource, format string, args ...any) issue {
	return issue{Finding: rack.Finding{Code: code, Resource: resource, Message: fmt.Sprintf(format, args...)}}
}

// mend adds the remedy in words and, unless it is nil, as a change of parameters.
func (i issue) mend(remedy string, change map[string]string) issue {
	i.Remedy, i.Params = remedy, change
	return i
}

func (i issue) about(subject string) issue {
	i.subject = subject
	return i
}

func (i issue) reaching(extent int) issue {
	i.extent = extent
	return i
}

func (i issue) blocking() issue {
	i.blocks = true
	return i
}

// Advise lists all that is likely to go wrong on the rack, beginning with what would block a change.
func Advise(in Input) []rack.Finding {
	f := newFleet(in)
	warnings, blockers := split(f.issues())
	return slices.Concat(blockers, warnings, f.startingPoint())
}

// Review lists what a change introduces or makes worse, so that an old problem never stands in the
// way of an unrelated change.
func Review(before, after Input) (warnings, blockers []rack.Finding) {
	type identity struct{ code, resource, subject string }
	old := map[identity]int{}
	for _, i := range newFleet(before).issues() {
		id := identity{i.Code, i.Resource, i.subject}
		if extent, seen := old[id]; !seen || i.extent > extent {
			old[id] = i.extent
		}
	}
	f := newFleet(after)
	f.queueRemoved = params.InterruptionQueue.Of(before.Values) && !params.InterruptionQueue.Of(after.Values) &&
		(!after.Scope.Queue || after.Cluster.Queue.Ours)
	return split(slices.DeleteFunc(f.issues(), func(i issue) bool {
		extent, seen := old[identity{i.Code, i.Resource, i.subject}]
		return seen && i.extent <= extent
	}))
}

func split(issues []issue) (warnings, blockers []rack.Finding) {
	for _, i := range issues {
		if i.blocks {
			blockers = append(blockers, i.Finding)
		} else {
			warnings = append(warnings, i.Finding)
		}
	}
	return warnings, blockers
}

func (f *fleet) issues() []issue {
	var issues []issue
	for _, p := range f.pools {
		issues = slices.Concat(issues, f.requirementIssues(p), f.limitIssues(p), f.budgetIssues(p), f.churnIssues(p), f.classIssues(p))
	}
	return slices.Concat(issues, f.configIssues(), f.overlayConflicts(), f.overlayIssues(), f.interruptionIssues(), f.workloadIssues())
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
