package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// UndoSpec describes an undo. Of the change's request, only Trim, OverwriteDrift and the confirmation count.
type UndoSpec struct {
	Change
	Exclude []string // racks to leave as they are
}

// PlanUndo plans a rollout that takes each rack which another has changed back to its own earlier values.
func (s *Service) PlanUndo(ctx context.Context, c Caller, id string, ch UndoSpec, intent Intent) (RolloutPlan, error) {
	p, err := s.planUndo(ctx, c, id, ch)
	return s.shownPlan(ctx, c, Write{Action: rack.ActionRolloutUndo, Target: id, Reason: ch.Reason}, intent, p, err)
}

// UndoRollout creates the rollout that PlanUndo shows. If the first one is paused, it cancels it.
func (s *Service) UndoRollout(ctx context.Context, c Caller, id string, ch UndoSpec) (r rack.Rollout, err error) {
	write := Write{Action: rack.ActionRolloutUndo, Target: id, Reason: ch.Reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if _, err = s.Rollout(ctx, c, id); err != nil {
		return r, err
	}
	var wrong problems
	wrong.addDigest(ch.RiskDigest)
	if err := cmp.Or(c.Require(rack.Operator), checkKey(ch.IdempotencyKey), wrong.err()); err != nil {
		return r, err
	}
	key, err := keyOf(c, ch.IdempotencyKey, struct {
		Undoes, OnBehalfOf string
		Spec               UndoSpec
	}{id, c.OnBehalfOf, ch})
	if err != nil {
		return r, err
	}
	return s.createRollout(ctx, c, write, key, func() (RolloutPlan, error) {
		before, err := s.store.Rollout(ctx, id)
		if err != nil {
			return RolloutPlan{}, err
		}
		p, err := s.planUndo(ctx, c, id, ch)
		if err == nil {
			err = c.checkRollout(p, ch.Change)
		}
		if err == nil && before.Status == rack.RolloutPaused {
			err = s.cancelForUndo(ctx, c, before, ch.Reason)
		}
		return p, err
	})
}

// cancelForUndo cancels a paused rollout, unless it has gone on since its undo was planned.
func (s *Service) cancelForUndo(ctx context.Context, c Caller, planned rack.Rollout, reason string) error {
	_, err := s.control(ctx, c, Write{Action: rack.ActionRolloutCancel, Target: planned.ID, Reason: reason}, func(r *rack.Rollout) (string, error) {
		switch {
		case !slices.EqualFunc(r.Members, planned.Members, func(a, b rack.Member) bool { return a.ApplyID == b.ApplyID }):
			return "", rack.Errorf(rack.CodeConflict, "rollout %s was resumed while its undo was planned: pause it, and try again", r.ID)
		case r.Status.Ended():
			return "", errAlreadySo
		}
		r.Cancel(signed("cancelled for an undo", c, reason))
		return "for an undo", nil
	})
	return err
}

// CheckUndoable refuses a rollout that changes no values, or that may yet change more.
func CheckUndoable(r *rack.Rollout) error {
	switch live := r.Those(rack.MemberStatus.Live); {
	case r.Kind != rack.KindSet:
		return rack.Errorf(rack.CodeConflict, "a %s changes no value, so there is nothing to go back to", r.Kind)
	case r.Status == rack.RolloutRunning || r.Status == rack.RolloutPending:
		return rack.Errorf(rack.CodeConflict, "rollout %s is %s: pause or cancel it first", r.ID, r.Status)
	case len(live) > 0:
		return rack.Errorf(rack.CodeConflict, "apply %s is still in progress on %s: wait for it to end, or cancel it", live[0].ApplyID, live[0].Rack)
	}
	return nil
}

// planUndo keeps the order and the pace of the first rollout, and leaves out its soaks.
func (s *Service) planUndo(ctx context.Context, c Caller, id string, ch UndoSpec) (p RolloutPlan, err error) {
	first, err := s.Rollout(ctx, c, id)
	if err != nil {
		return p, err
	}
	var wrong problems
	excluded := wrong.readRackNames("exclude", ch.Exclude, first.RackNames())
	if err := cmp.Or(wrong.err(), checkReason(ch.Reason), CheckUndoable(&first)); err != nil {
		return p, err
	}
	p.Rollout = rack.Rollout{Kind: rack.KindSet, Title: "undo: " + first.Title, Selector: first.Selector, Undoes: id, MaxParallel: first.MaxParallel}
	var kept []string
	made, lastStage := map[string][]rack.Change{}, 0
	for _, m := range first.Members {
		if slices.Contains(excluded, m.Rack) {
			continue
		}
		if made[m.Rack], err = s.changesMade(ctx, id, m); err != nil {
			return p, err
		}
		req, stay := wayBack(made[m.Rack])
		for _, name := range stay {
			kept = append(kept, name+" on "+m.Rack)
		}
		if len(req.Params)+len(req.Unset) == 0 {
			continue
		}
		if m.Stage != lastStage {
			lastStage, p.Rollout.Soaks = m.Stage, append(p.Rollout.Soaks, time.Duration(0))
		}
		req.Trim, req.OverwriteDrift = ch.Trim, ch.OverwriteDrift
		p.Racks = append(p.Racks, rack.RackPlan{Rack: m.Rack, RackID: m.RackID, Stage: len(p.Rollout.Soaks), Request: req})
	}
	if len(p.Racks) == 0 {
		return p, rack.Errorf(rack.CodeConflict, "rollout %s has changed no value that can go back", id)
	}
	if len(kept) > 0 {
		p.Rollout.Warnings = []rack.Finding{{
			Code: "not_undone", Message: "these stay as they are, since they cannot be turned off, or had no known value before: " + wording.Some(kept),
		}}
	}
	err = s.planRacks(ctx, c, &p, ch.Reason)
	for i, back := range p.Racks {
		back.Effects.Risks = append(back.Effects.Risks, laterChanges(made[back.Rack], back.Effects.Changes)...)
		p.Racks[i].Request, p.Racks[i].Effects = agreeTo(back.Request, back.Effects)
	}
	return p, err
}

// changesMade lists the changes that a rollout has made on a rack, and that no rollback of its own has taken back.
func (s *Service) changesMade(ctx context.Context, id string, m rack.Member) ([]rack.Change, error) {
	if m.ApplyID == "" {
		return nil, nil
	}
	r, found, err := s.store.RackByID(ctx, m.RackID)
	if !found {
		return nil, err
	}
	agreed, err := s.store.RackPlans(ctx, id, m.Rack)
	if err != nil {
		return nil, err
	}
	last, err := s.store.Apply(ctx, m.ApplyID)
	return slices.DeleteFunc(agreed[0].Effects.Changes, func(change rack.Change) bool {
		rolledBack := last.Status == rack.StatusRolledBack && slices.ContainsFunc(last.Changes, func(own rack.Change) bool { return own.Param == change.Param })
		// An attempt that needs attention may have left either value.
		return rolledBack || last.Status != rack.StatusSucceeded && !stands(change, r)
	}), err
}

// wayBack is the request that undoes the changes, and the parameters that cannot go back.
func wayBack(made []rack.Change) (req rack.Request, kept []string) {
	req = rack.Request{Kind: rack.KindSet, Params: map[string]string{}}
	for _, change := range made {
		switch info, _ := params.Lookup(change.Param); {
		case info.OneWay || change.WasUnmanaged:
			kept = append(kept, change.Param)
		case change.Old == nil:
			req.Unset = append(req.Unset, change.Param)
		default:
			req.Params[change.Param] = *change.Old
		}
	}
	return req, kept
}

// laterChanges has a risk for each change of an undo that starts from another value than the rollout left.
func laterChanges(made, undoing []rack.Change) (risks []rack.Risk) {
	for _, back := range undoing {
		if !slices.ContainsFunc(made, func(change rack.Change) bool { return change.Param == back.Param && ptr.Equal(change.New, back.Old) }) {
			risks = append(risks, rack.Risk{Code: "overwrites_later_change", Resource: back.Param, Message: "overwrites a later change of " + back.Param})
		}
	}
	return risks
}
