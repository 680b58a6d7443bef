package service

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/freeze"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/plan/liveplan"
	"github.com/rackd/rackd/internal/rack"
)

// Preview is a plan, with what the rack's policy and freezes say to the change.
type Preview struct {
	plan.Plan
	NeedsReason   bool // the policy asks for one, and the change has none
	NeedsApproval bool
	Hold          freeze.Hold // at the time when it would start
}

// Intent says what a plan is made for.
type Intent int

// The intents.
const (
	ToPreview Intent = iota
	ToWrite
	ToWriteUnconfirmed // the client will not confirm any risk
)

// Plan previews a change against the live cluster, and changes nothing. It refuses the values
// that Change would; blockers and risks are part of the plan.
func (s *Service) Plan(ctx context.Context, c Caller, name string, ch Change) (Preview, error) {
	return s.PlanFor(ctx, c, name, ch, Window{})
}

// PlanFor is Plan for a change that is to start within a window.
func (s *Service) PlanFor(ctx context.Context, c Caller, name string, ch Change, window Window) (Preview, error) {
	c.changing = true
	r, err := s.storedRack(ctx, c, name)
	if err = cmp.Or(err, ch.validate()); err != nil {
		return Preview{}, err
	}
	notBefore, _, err := window.parse(time.Now())
	if err != nil {
		return Preview{}, err
	}
	preview, _, r, err := s.preview(ctx, c, r, ch.normalized(), notBefore)
	if err == nil && r.LiveApply != "" {
		preview.Warnings = append(preview.Warnings, appliesAhead(r))
	}
	preview.Effects = masked(c, preview.Effects, maskEffects)
	return preview, masked(c, err, maskRefusal)
}

// PlanWrite is PlanFor for a client that makes the change next, unless the plan stops it. Whatever stops it
// is a refused write, and goes in the audit log. Blockers and risks are still part of the plan.
func (s *Service) PlanWrite(ctx context.Context, c Caller, name string, ch Change, window Window, intent Intent) (preview Preview, err error) {
	var stopped error
	defer func() {
		s.RecordRefusal(ctx, c, Write{Action: ch.Kind.Traits().Action, Rack: name, Reason: ch.Reason}, cmp.Or(err, stopped))
	}()
	if err := ch.permitted(c, name); err != nil {
		return Preview{}, err
	}
	if preview, err = s.PlanFor(ctx, c, name, ch, window); err != nil {
		return Preview{}, err
	}
	r := rack.Rack{Name: name, Policy: rack.Policy{RequireReason: preview.NeedsReason}}
	switch proposed := preview.NeedsApproval || window.Given(); {
	case preview.NeedsReason:
		return Preview{}, checkExplained(r, ch.Request, ch.Reason)
	case preview.Hold.Frozen() && !ch.OverrideFreeze && !proposed:
		return Preview{}, frozen(r, preview.Hold)
	case len(preview.Blockers) > 0:
		stopped = blocked(r, preview.Blockers)
	case intent == ToWriteUnconfirmed && !preview.NeedsApproval:
		stopped = checkConfirmed(rack.Request{}, preview.Risks)
	}
	return preview, nil
}

// preview plans a change that is to start at notBefore, or now. It also returns the request with its target, and the rack as the plan found it.
func (s *Service) preview(ctx context.Context, c Caller, r rack.Rack, ch Change, notBefore time.Time) (p Preview, _ rack.Request, _ rack.Rack, err error) {
	req, err := s.withTarget(ctx, c, r, ch.Request)
	if err != nil {
		return p, req, r, err
	}
	if p.Plan, r, err = s.planLive(ctx, c, r, plan.Input{Request: req, Preview: true, StartsAt: notBefore}); err != nil {
		return p, req, r, err
	}
	freezes, err := s.store.Freezes(ctx)
	if err != nil {
		return p, req, r, err
	}
	p.NeedsReason, p.NeedsApproval = checkExplained(r, req, ch.Reason) != nil, r.Policy.RequireApproval
	at, when := time.Now(), "the rack is"
	if notBefore.After(at) {
		at, when = notBefore, "at the time chosen, the rack is"
	}
	if p.Hold = freeze.On(freezes, r.Labels, at); p.Hold.Frozen() {
		p.Warnings = append(p.Warnings, rack.Finding{
			Code: "frozen", Message: fmt.Sprint(when, " ", p.Hold), Remedy: "a proposal or a scheduled change waits for its end, and an admin can override it",
		})
	}
	if p.NeedsApproval {
		var warnings []rack.Finding
		warnings, err = s.warnOfNoApprover(ctx, r, c.Person)
		p.Warnings = append(p.Warnings, warnings...)
	}
	return p, req, r, err
}

func appliesAhead(r rack.Rack) rack.Finding {
	return rack.Finding{
		Code: "applies_ahead",
		Message: fmt.Sprintf("apply %s is still running, with %d more queued, and this change is planned on top of what they will leave",
			r.LiveApply, r.Queued),
		Remedy: "plan again if one of them fails or is cancelled",
	}
}

// planLive fills in the rack and its values after, plans the request against the cluster as the rack's queue will leave it, and returns the
// rack as the plan found it. The queue and the cluster cannot be read at one instant, so it starts
// over if the queue has moved meanwhile: the cluster might show work that the plan knows nothing of.
func (s *Service) planLive(ctx context.Context, c Caller, r rack.Rack, in plan.Input) (plan.Plan, rack.Rack, error) {
	const attempts = 4
	queue, err := s.readQueue(ctx, c, r)
	if err != nil {
		return plan.Plan{}, r, err
	}
	for attempt := 1; ; attempt++ {
		planned, err := s.planAfterQueue(ctx, c, queue, in)
		if err != nil || attempt == attempts {
			return planned, queue.Rack, err
		}
		now, err := s.store.Rack(ctx, r.Name)
		if err != nil {
			return plan.Plan{}, r, err
		}
		if now.ID != r.ID {
			return plan.Plan{}, r, changedMeanwhile(r.Name)
		}
		earlier := queue
		if queue, err = s.readQueue(ctx, c, now); err != nil || markOf(queue) == markOf(earlier) {
			return planned, earlier.Rack, err
		}
	}
}

// planAfterQueue holds a turn only while it computes, so a cluster that hangs keeps nobody else waiting.
func (s *Service) planAfterQueue(ctx context.Context, c Caller, queue plan.Queue, in plan.Input) (plan.Plan, error) {
	size := appliesSize(queue.Waiting...) + textSize(in.Request.Target.Values)
	if queue.Live != nil {
		size += appliesSize(*queue.Live)
	}
	release, err := s.capacity.loaded.holdBytes(ctx, c.ID, size)
	if err != nil {
		return plan.Plan{}, err
	}
	defer release()

	if err := s.costly(ctx, c, func() error {
		in.Rack = plan.AfterQueue(queue.Rack, queue.Waiting)
		resolved, err := s.resolve(in.Rack, in.Request)
		in.After = resolved.After
		return err
	}); err != nil {
		return plan.Plan{}, err
	}
	return readCloud(ctx, s, c, in.Rack.Access, func(ctx context.Context, conn cloud.Conn) (plan.Plan, error) {
		return liveplan.AfterQueue(ctx, conn, queue, in, func(work func()) error {
			return s.costly(ctx, c, func() error {
				work()
				return nil
			})
		})
	})
}

func (s *Service) readQueue(ctx context.Context, c Caller, r rack.Rack) (queue plan.Queue, err error) {
	queue.Rack = r
	if r.LiveApply == "" {
		return queue, nil
	}
	if queue.Waiting, err = s.readWaiting(ctx, c, r); err != nil {
		return queue, err
	}
	live, err := s.store.Apply(ctx, r.LiveApply)
	queue.Live = &live
	return queue, err
}

// queueMark changes whenever the queue changes in a way that would alter a plan made on top of it. A
// step's progress does not.
type queueMark struct {
	revision, edits int64
	live            string
	status          rack.Status
	planned         bool
}

func markOf(queue plan.Queue) queueMark {
	mark := queueMark{revision: queue.Rack.Revision, edits: queue.Rack.QueueEdits}
	if live := queue.Live; live != nil {
		mark.live, mark.status, mark.planned = live.ID, live.Status, len(live.Steps) > 0
	}
	return mark
}
