package plan

import (
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// Queue is the work that a change has to wait for. In the zero Queue there is none.
type Queue struct {
	Rack    rack.Rack   // as it is stored, and so with the values of Live
	Live    *rack.Apply // running or rolling back
	Waiting []rack.Apply
}

// InputOf is what the worker of a live apply plans.
func InputOf(r rack.Rack, live rack.Apply) Input {
	in := Input{Rack: r, After: params.ManagedAfter(r.Settings, live.Request, live.Changes), Request: live.Request}
	in.Rack.Settings = r.Without(live.Changes...)
	return in
}

// AfterQueue is the rack as it will be if the waiting applies all succeed. It reads their requests
// again, since the applies that they were accepted behind may have been rolled back or cancelled.
func AfterQueue(r rack.Rack, waiting []rack.Apply) rack.Rack {
	for _, a := range waiting {
		if after, ok := settingsAfter(r, a.Request); ok {
			r.Settings = after
		}
	}
	return r
}

// Scope says what Build has to see if every apply ahead succeeds. in is the change on top of AfterQueue.
func (q Queue) Scope(in Input) rack.Scope {
	scope := Scope(in)
	if q.Live == nil || scope == (rack.Scope{}) {
		return scope
	}
	r := q.Rack
	if len(q.Live.Steps) == 0 {
		scope = scope.Union(Scope(InputOf(r, *q.Live)))
	}
	for _, a := range q.Waiting {
		if after, ok := settingsAfter(r, a.Request); ok {
			scope, r.Settings = scope.Union(Scope(Input{Rack: r, After: after, Request: a.Request})), after
		}
	}
	return scope
}

// Build plans a change against the values and the cluster that the queue will leave. It also returns
// what it had to see. That is more than Scope only if an apply ahead turns out to fail, and the plan
// then holds only for a cluster that was observed that widely.
func (q Queue) Build(in Input, cluster rack.Cluster) (Plan, rack.Scope) {
	if q.Live == nil || Scope(in) == (rack.Scope{}) {
		return Build(in, cluster), Scope(in)
	}
	p := newProjection(q.Rack, cluster)
	p.finishLive(*q.Live)
	for _, a := range q.Waiting {
		p.runWaiting(a)
	}

	// Acceptance uses AfterQueue, so its risks have to be confirmed whatever happens ahead.
	accepting := valueRisks(in.Rack, in.After)
	if len(in.Rack.Diff(p.rack.Settings)) > 0 {
		resolved, err := Resolve(p.rack, in.Request)
		if err != nil {
			blocker := rack.Finding{Code: "invalid_values", Message: "this change depends on an apply ahead of it that will not succeed: " + err.Error()}
			return Plan{Effects: rack.Effects{Changes: in.Rack.Diff(in.After), Warnings: p.warnings, Blockers: []rack.Finding{blocker}}}, p.needs
		}
		in.After = resolved.After
	}
	in.Rack = p.rack
	in.After.Unmanaged = params.ManagedAfter(p.rack.Settings, in.Request, in.Rack.Diff(in.After)).Unmanaged
	planned := p.build(in)
	planned.Risks = append(planned.Risks, Unconfirmed(planned.Risks, accepting)...)
	planned.Warnings = append(planned.Warnings, p.warnings...)
	return planned, p.needs
}

func (p *projection) build(in Input) Plan {
	p.needs = p.needs.Union(Scope(in))
	return Build(in, p.cluster)
}

// finishLive takes the live apply to its end, forwards or back.
func (p *projection) finishLive(a rack.Apply) {
	failed := slices.ContainsFunc(a.Steps, func(step rack.Step) bool { return step.Status == rack.StepFailed })
	switch {
	case !a.ForwardOnly && (a.Status == rack.StatusRollingBack || a.CancelRequested || failed):
		p.rollBack(a)
	case len(a.Steps) > 0:
		p.rack.Settings = InputOf(p.rack, a).After
		p.advance(a)
	default:
		p.planAndAdvance(a, InputOf(p.rack, a))
	}
}

// runWaiting takes a queued apply through the checks made when it starts, and then to its end.
func (p *projection) runWaiting(a rack.Apply) {
	after, ok := settingsAfter(p.rack, a.Request)
	switch {
	case !ok:
		p.leaveOut(a, "its values will no longer hold")
	case len(UnconfirmedAtStart(a, valueRisks(p.rack, after))) > 0:
		p.leaveOut(a, "it will be riskier than what was confirmed")
	default:
		p.planAndAdvance(a, Input{Rack: p.rack, After: after, Request: a.Request})
	}
}

// planAndAdvance does what the apply's worker will.
func (p *projection) planAndAdvance(a rack.Apply, in Input) {
	planned := p.build(in)
	p.rack.Settings = in.Rack.Settings
	switch unconfirmed := UnconfirmedInPlan(a, planned.Risks); {
	case len(planned.Blockers) > 0:
		p.leaveOut(a, planned.Blockers[0].Message)
	case len(unconfirmed) > 0:
		p.leaveOut(a, "nobody has confirmed that it "+unconfirmed[0].Message)
	default:
		p.rack.Settings, a.Steps = in.After, planned.Steps
		p.advance(a)
	}
}

func (p *projection) leaveOut(a rack.Apply, why string) {
	p.warnings = append(p.warnings, rack.Finding{
		Code: "apply_ahead_will_fail", Resource: "apply/" + a.ID,
		Message: fmt.Sprintf("this plan leaves out apply %s, which as things stand will change nothing: %s", a.ID, why),
		Remedy:  "cancel that apply, or fix the cause before its turn and plan again",
	})
}

// advance carries out the steps that are not done. What a finished step did is in the observation
// already, along with any edit that someone has made since.
func (p *projection) advance(a rack.Apply) {
	p.overwrite = a.Request.OverwriteDrift
	for _, step := range decoded(a.Steps) {
		if step.Status != rack.StepDone {
			p.do(step)
		}
		if isKind[steps.DeleteGroup](step) {
			p.rack.Retiring = slices.DeleteFunc(p.rack.Retiring, func(name string) bool { return name == step.Target })
		}
	}
	if a.Request.Kind.Traits().FixesDrift {
		p.rack.Retiring = nil
	}
	p.placeDisplaced()
}

// rollBack undoes the steps that may have written something, last first, and restores the values.
func (p *projection) rollBack(a rack.Apply) {
	undone := slices.Clone(a.Changes)
	keptStage := 0 // the last one so far in which a step keeps an effect
	for _, step := range slices.Backward(decoded(a.Steps)) {
		if !step.Journal.Intended || step.Status == rack.StepUndone || step.Status == rack.StepStuck {
			continue
		}
		step.Journal.Kept = step.Journal.Kept || step.KeptWithNext && keptStage == step.Stage+1
		if step.Reversibility == rack.Sticky && (!isKind[steps.TrimGroups](step) || len(steps.StateOf[steps.TrimState](step.Step).Gone) > 0) {
			keptStage = step.Stage
			undone = slices.DeleteFunc(undone, func(change rack.Change) bool { return slices.Contains(step.KeepsParams, change.Param) })
		}
		p.undo(step)
	}
	p.rack.Settings = p.rack.Without(undone...)
	p.placeDisplaced()
}
