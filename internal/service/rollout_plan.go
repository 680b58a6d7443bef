package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

const (
	maxRolloutRacks = 200
	// racksAtOnce is how many of a rollout's racks are planned or checked side by side.
	racksAtOnce = 16
	// rolloutPlanTimeout leaves time to answer within a request's 90 seconds.
	rolloutPlanTimeout = 75 * time.Second
)

// RolloutSpec describes a rollout, as typed.
type RolloutSpec struct {
	Change
	Selector       string   // empty selects every rack within the caller's reach
	Racks, Exclude []string // by name, of those that are selected; nil Racks is all of them
	Stages         []StageSpec
	MaxParallel    int // zero: a whole stage at once
}

// RolloutPlan is what a rollout does. Rollout has only what planning decides.
type RolloutPlan struct {
	Rollout       rack.Rollout
	Racks         []rack.RackPlan // by stage and name
	NeedsApproval bool
	NeedsReason   bool // some rack's policy asks for one, and the rollout has none
}

// Total adds up the racks' plans. Its risks and blockers name their racks, and it has one warning of each kind.
func (p RolloutPlan) Total() rack.Effects {
	total := plan.Total(p.Racks)
	total.Warnings = slices.Concat(p.Rollout.Warnings, total.Warnings)
	return total
}

// PlanRollout plans a change on every rack that a rollout would take, and changes nothing.
func (s *Service) PlanRollout(ctx context.Context, c Caller, spec RolloutSpec, intent Intent) (RolloutPlan, error) {
	p, err := s.planRollout(ctx, c, spec)
	return s.shownPlan(ctx, c, Write{Action: rack.ActionRolloutCreate, Reason: spec.Reason}, intent, p, err)
}

// shownPlan masks a plan. If it was made for a write, whatever will stop that write goes in the audit log, as in PlanWrite.
func (s *Service) shownPlan(ctx context.Context, c Caller, write Write, intent Intent, p RolloutPlan, err error) (RolloutPlan, error) {
	if intent != ToPreview {
		if err = cmp.Or(err, c.Require(rack.Operator)); err == nil {
			s.RecordRefusal(ctx, c, write, p.check(Change{Request: rack.Request{Confirm: intent == ToWrite}, Reason: write.Reason}))
		}
		s.RecordRefusal(ctx, c, write, err)
	}
	return masked(c, p, maskRolloutPlan), masked(c, err, maskRefusal)
}

func (spec RolloutSpec) validate() error {
	var wrong problems
	if spec.Kind != rack.KindSet && spec.Kind != rack.KindTrim && spec.Kind != rack.KindRoll {
		wrong.add("change", "must have params, unset, trim or roll: a %s is for one rack", spec.Kind)
	}
	if spec.OverrideFreeze {
		wrong.add("change", "cannot override a freeze: a frozen rack waits for its end")
	}
	if spec.MaxParallel < 0 {
		wrong.add("max_parallel", "must be 1 or more, not %d", spec.MaxParallel)
	}
	return cmp.Or(wrong.err(), spec.Change.validate())
}

func (s *Service) planRollout(ctx context.Context, c Caller, spec RolloutSpec) (p RolloutPlan, err error) {
	if err := cmp.Or(c.Require(rack.Viewer), spec.validate()); err != nil {
		return p, err
	}
	racks, err := s.rolloutRacks(ctx, c, spec)
	if err != nil {
		return p, err
	}
	stages, err := readStages(spec.Stages, racks)
	if err != nil {
		return p, err
	}
	req := spec.normalized().Request
	p.Rollout = rack.Rollout{Kind: req.Kind, Title: titleOf(req), Selector: strings.TrimSpace(spec.Selector), MaxParallel: spec.MaxParallel}
	for _, r := range racks {
		p.Racks = append(p.Racks, rack.RackPlan{Rack: r.Name, RackID: r.ID, Request: req})
	}
	if err := s.planRacks(ctx, c, &p, spec.Reason); err != nil {
		return p, err
	}
	p.Rollout.Soaks = assignStages(stages, p.Racks, racks)
	slices.SortStableFunc(p.Racks, func(a, b rack.RackPlan) int { return a.Stage - b.Stage })
	if first := slices.IndexFunc(p.Racks, func(r rack.RackPlan) bool { return !r.Unchanged }); first > 0 && p.Racks[first].Stage > 1 {
		p.Rollout.Warnings = append(p.Rollout.Warnings, rack.Finding{
			Code: "stage_changes_nothing", Message: fmt.Sprintf("no rack changes before stage %d, so nothing tries the change out first", p.Racks[first].Stage),
			Remedy: "start with a rack that does not have the values yet",
		})
	}
	return p, nil
}

func titleOf(req rack.Request) string {
	title := strings.ToLower(req.Kind.Traits().Title)
	if req.Kind == rack.KindSet {
		title += " " + wording.Some(params.Named(req.Params, req.Unset...))
	}
	if req.Trim {
		title += ", and trim"
	}
	return title
}

// selectRacks lists by name the racks within the caller's reach whose labels match. Each has only its id, its name and its labels.
func (s *Service) selectRacks(ctx context.Context, c Caller, selector labels.Selector) ([]rack.Rack, error) {
	racks, err := s.store.RackLabels(ctx, c.Racks)
	return slices.DeleteFunc(racks, func(r rack.Rack) bool { return !selector.Matches(labels.Set(r.Labels)) }), err
}

func (s *Service) rolloutRacks(ctx context.Context, c Caller, spec RolloutSpec) ([]rack.Rack, error) {
	var wrong problems
	selector, err := parseSelector(spec.Selector)
	if err != nil {
		wrong.add("selector", "%v", err)
		return nil, wrong.err()
	}
	racks, err := s.selectRacks(ctx, c, selector)
	if err != nil {
		return nil, err
	}
	named, excluded := wrong.readRackNames("racks", spec.Racks, namesOf(racks)), wrong.readRackNames("exclude", spec.Exclude, namesOf(racks))
	racks = slices.DeleteFunc(racks, func(r rack.Rack) bool {
		return slices.Contains(excluded, r.Name) || spec.Racks != nil && !slices.Contains(named, r.Name)
	})
	switch {
	case len(racks) == 0:
		wrong.add("selector", "matches no rack that the rollout could take")
	case len(racks) > maxRolloutRacks:
		wrong.add("selector", "matches %d racks, and a rollout takes at most %d", len(racks), maxRolloutRacks)
	}
	return racks, wrong.err()
}

// planRacks fills in the effects of each rack's request, and what the racks ask of the rollout. What stops one rack
// is a blocker of that rack, unless the values are wrong for all.
func (s *Service) planRacks(ctx context.Context, c Caller, p *RolloutPlan, reason string) error {
	c.changing = true
	tooSlow := rack.Busy("%d racks could not be planned within %s: try again, or select fewer", len(p.Racks), rolloutPlanTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, rolloutPlanTimeout, tooSlow)
	defer cancel()
	racks, refusals := make([]rack.Rack, len(p.Racks)), make([]error, len(p.Racks))
	group, planning := errgroup.WithContext(ctx)
	group.SetLimit(racksAtOnce)
	for i := range p.Racks {
		group.Go(func() error {
			if racks[i], refusals[i] = s.planRack(planning, c, &p.Racks[i]); rejectionIn(refusals[i]) == nil {
				return refusals[i]
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if !slices.ContainsFunc(refusals, func(err error) bool { return rack.CodeOf(err) != rack.CodeInvalid }) {
		return refusals[0]
	}
	for i, r := range racks {
		if refusal := refusalIn(refusals[i]); refusal != nil {
			p.Racks[i].Effects.Blockers = []rack.Finding{{Code: string(refusal.Code), Message: refusal.Detail}}
		}
		p.NeedsApproval = p.NeedsApproval || r.Policy.RequireApproval
		p.NeedsReason = p.NeedsReason || checkExplained(r, p.Racks[i].Request, reason) != nil
		if !slices.ContainsFunc(p.Rollout.LabelSets, func(set map[string]string) bool { return maps.Equal(set, r.Labels) }) {
			p.Rollout.LabelSets = append(p.Rollout.LabelSets, r.Labels)
		}
	}
	return nil
}

// planRack waits while the rack's account is busy. It returns the rack without its values.
func (s *Service) planRack(ctx context.Context, c Caller, p *rack.RackPlan) (rack.Rack, error) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	for {
		r, err := s.storedRack(ctx, c, p.Rack)
		var preview Preview
		if err == nil {
			err = persistently(ctx, func() (err error) {
				preview, _, r, err = s.preview(ctx, c, r, Change{Request: p.Request}, time.Time{})
				return err
			})
		}
		if rack.IsBusy(err) {
			select {
			case <-ctx.Done():
				return r, ctx.Err()
			case <-time.After(time.Second):
				continue
			}
		}
		if err == nil && r.Status == rack.RackNeedsAttention && !preview.Idle() {
			preview.Blockers = append(preview.Blockers, rack.Finding{Code: string(rack.FailureNeedsAttention), Message: needsAttention, Remedy: "reconcile it, or exclude it"})
		}
		if r.LiveApply != "" {
			preview.Warnings = append(preview.Warnings, appliesAhead(r))
		}
		p.Unchanged = err == nil && preview.Idle() && r.LiveApply == ""
		p.Request, p.Effects = agreeTo(p.Request, preview.Effects)
		r.Values = nil
		return r, err
	}
}

const needsAttention = "the rack needs attention"

func maskRolloutPlan(p RolloutPlan) RolloutPlan {
	p.Racks = maskEach(p.Racks, func(r rack.RackPlan) rack.RackPlan {
		r.Request, r.Effects = maskRequest(r.Request), maskEffects(r.Effects)
		return r
	})
	return p
}
