package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// objectWrite is an object that the plan writes.
type objectWrite struct {
	want rack.Object
	live *rack.Object
	diff []rack.FieldDiff
	// restated means that the object's rendering does not change, and the cluster has moved away from it.
	restated bool
}

// planObjects writes the objects whose rendering changes, and removes those that are rendered no more.
// Of the others, it writes what the parameters that the request names decide.
func (p *planner) planObjects(was, is []rack.Object) {
	was, is = p.keepUnmanaged(p.Rack.Settings, was), p.keepUnmanaged(p.After, is)
	governed := karpenter.Govern(p.Rack.Cluster, p.After, p.named())
	var writes []objectWrite
	for _, want := range is {
		stored, live := find(was, want.Kind, want.Name), find(p.cluster.Objects, want.Kind, want.Name)
		restated := !p.reconciling() && stored != nil && len(karpenter.Diff(*stored, want)) == 0
		if restated {
			if stored = p.restatement(governed, want, live, is); stored == nil {
				continue
			}
			want = *stored
		}
		if write, needed := p.compare(want, stored, live); needed {
			write.restated = restated
			writes = append(writes, write)
		}
	}
	p.warnOfUnmanagedSettings(writes)
	rolled := p.reportRolls(writes, is)
	for _, write := range writes {
		if write.want.Kind == rack.KindNodePool && slices.Contains(rolled, write.want.Name) && writesClass(writes, write.want.Name) {
			write = p.paceFirst(write)
		}
		if len(write.diff) > 0 {
			p.addWrite(write, writes, rolled)
		}
	}

	turnedOff := !params.KarpenterEnabled.Of(p.After.Values) && p.names(params.KarpenterEnabled.Name)
	for _, live := range p.cluster.Objects {
		if find(is, live.Kind, live.Name) != nil {
			continue
		}
		// An object is ours if it has our label, or if it was adopted into the stored values.
		if stored := find(was, live.Kind, live.Name); stored != nil {
			p.guardHandEdit(live, stored)
			p.addRemoval(live)
		} else if live.Ours() && (p.reconciling() || turnedOff || len(is) > 0 && governed.Excludes(live)) {
			p.differ(live.ID(), "exists", false, true)
			p.addRemoval(live)
			if live.Kind == rack.KindNodePool && !p.reconciling() {
				p.plan.Risks = append(p.plan.Risks, poolRemoval(live.Name))
			}
		}
	}
}

// restatement is what an object whose rendering does not change must be for the named parameters to
// be in force. It is nil if they ask nothing of it.
func (p *planner) restatement(governed karpenter.Governed, want rack.Object, live *rack.Object, is []rack.Object) *rack.Object {
	if live != nil && !live.Deleting {
		if len(karpenter.Diff(*live, want)) == 0 {
			return nil
		}
		return new(governed.Over(*live, want))
	}
	// A missing class also comes back for a pool that the parameters ask for.
	pool := find(is, rack.KindNodePool, want.Name)
	if governed.Requires(want) || want.Kind == rack.KindNodeClass && live == nil && governed.Requires(*pool) {
		return &want
	}
	return nil
}

// compare decides whether the object has to be written, and whether that may go ahead.
func (p *planner) compare(want rack.Object, stored, live *rack.Object) (objectWrite, bool) {
	if live == nil {
		p.differ(want.ID(), "exists", true, false)
		return objectWrite{want: want, diff: karpenter.Diff(rack.Object{Kind: want.Kind, Name: want.Name}, want)}, true
	}
	if live.Deleting {
		p.differ(want.ID(), "deleting", false, true)
		p.block(rack.Finding{Code: "object_deleting", Resource: want.ID(), Message: want.ID() + " is being deleted", Remedy: "try again once it has gone"})
		return objectWrite{}, false
	}
	diff := karpenter.Diff(*live, want)
	if len(diff) == 0 {
		return objectWrite{}, false
	}
	for _, field := range diff {
		p.differ(want.ID(), field.Path, cmp.Or(field.New, "absent"), cmp.Or(field.Old, "absent"))
	}
	p.guardHandEdit(*live, stored)
	return objectWrite{want: want, live: live, diff: diff}, true
}

// guardHandEdit stops the apply from silently overwriting what the stored values do not describe.
func (p *planner) guardHandEdit(live rack.Object, stored *rack.Object) {
	what := live.ID() + " exists, and no stored value describes it"
	if stored != nil {
		var fields []string
		for _, field := range karpenter.Diff(*stored, live) {
			fields = append(fields, fmt.Sprintf("%s is %.120s where they give %.120s", field.Path, cmp.Or(field.New, "absent"), cmp.Or(field.Old, "absent")))
		}
		if len(fields) == 0 {
			return
		}
		what = live.ID() + " differs from the stored values: " + wording.Some(fields)
	}
	switch {
	case p.reconciling():
		p.plan.Risks = append(p.plan.Risks, editOverwrite(live, what))
	case p.Request.OverwriteDrift:
		p.warn(rack.Finding{Code: overwritesDrift, Resource: live.ID(), Message: what + "; this change overwrites that"})
	default:
		p.block(rack.Finding{
			Code: "drift", Resource: live.ID(), Message: what,
			Remedy: "set overwrite_drift to replace it, or set the parameters to match",
		})
	}
}

const overwritesDrift = "overwrites_drift"

func editOverwrite(live rack.Object, what string) rack.Risk {
	return rack.Risk{Code: "overwrites_edit", Resource: live.ID(), Message: "overwrites a hand edit: " + what}
}

func writesClass(writes []objectWrite, name string) bool {
	return slices.ContainsFunc(writes, func(write objectWrite) bool {
		return write.want.Kind == rack.KindNodeClass && write.want.Name == name
	})
}

func (p *planner) addWrite(write objectWrite, all []objectWrite, rolled []string) {
	want := write.want
	change := steps.ApplyObject{Object: want, Previous: write.live.Restorable()}
	step := rack.Step{Target: want.ID(), Summary: "update " + want.ID(), Diff: write.diff}
	if write.live == nil {
		step.Summary, step.UndoRemoves = "create "+want.ID(), !isOverlay(want)
	}
	late := want.Kind != rack.KindNodeOverlay && slices.Contains(rolled, want.Name)
	if late {
		change.Rolls = want.Name
	}

	var when stage
	switch want.Kind {
	case rack.KindNodeClass:
		if when = stageClasses; late {
			when = stageRollClasses
		}
	case rack.KindNodePool:
		if when = stagePools; late {
			when = stageRollPools
		}
		if write.live == nil {
			change.Drain = new(p.undoDrainOf(nil, []string{want.Name}))
		}
		if !writesClass(all, want.Name) && find(p.cluster.Objects, rack.KindNodeClass, want.Name) == nil {
			p.block(rack.Finding{
				Code: "class_missing", Resource: want.ID(), Remedy: "reconcile the rack to create it",
				Message: fmt.Sprintf("%s cannot become Ready, since its EC2NodeClass is missing", want.ID()),
			})
		}
	case rack.KindNodeOverlay:
		when = stageOverlays
		for _, live := range p.cluster.Objects {
			if live.Kind == rack.KindNodeOverlay && live.InConflict() {
				change.Conflicted = append(change.Conflicted, live.Name)
			}
		}
	}
	p.add(when, &change, step)
}

// addRemoval deletes an object. A pool first stops launching and is drained, since Karpenter would
// otherwise take all its nodes at once, whatever its budgets say.
func (p *planner) addRemoval(live rack.Object) {
	previous := live.Restorable()
	deletion, step := &steps.DeleteObject{Object: *previous}, rack.Step{Target: live.ID(), Summary: "delete " + live.ID()}
	switch live.Kind {
	case rack.KindNodeOverlay:
		p.add(stageDeleteOverlays, deletion, step)
	case rack.KindNodeClass:
		p.checkClassUnused(live)
		p.add(stageDeleteClasses, deletion, step)
	case rack.KindNodePool:
		if closed := previous.Closed(); !live.Deleting {
			p.add(stageClosePools, &steps.ApplyObject{Object: closed, Previous: previous, NoWait: true}, rack.Step{
				Target: live.ID(), Summary: "stop " + live.ID() + " from launching nodes", Diff: karpenter.Diff(live, closed),
			})
		}
		p.drainedPools = append(p.drainedPools, live.Name)
		deletion.Drain = new(p.drainOf(nil, []string{live.Name}))
		p.add(stageDeletePools, deletion, step)
	}
}

// checkClassUnused blocks the deletion of a class that someone else's pool launches from.
func (p *planner) checkClassUnused(class rack.Object) {
	for _, pool := range p.cluster.Objects {
		if pool.Kind == rack.KindNodePool && pool.Name != class.Name && pool.ClassName() == class.Name {
			p.block(rack.Finding{
				Code: "class_in_use", Resource: class.ID(), Remedy: "give that pool a class of its own",
				Message: fmt.Sprintf("%s cannot be deleted, since %s uses it", class.ID(), pool.ID()),
			})
		}
	}
}
