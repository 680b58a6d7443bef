package web

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// rolloutControls are the last parts of the addresses that a rollout's forms are sent to.
var rolloutControls = map[string]rack.Action{
	"approve": rack.ActionRolloutApprove, "pause": rack.ActionRolloutPause, "resume": rack.ActionRolloutResume,
	"skip": rack.ActionRolloutSkip, "cancel": rack.ActionRolloutCancel, "undo": rack.ActionRolloutUndo,
}

type rolloutView struct {
	rack.Rollout
	Refusal string
}

// Done counts the racks that need nothing more.
func (r rolloutView) Done() int { return len(r.Those(rack.MemberStatus.Done)) }

// Undoable reports whether an undo could be planned now.
func (r rolloutView) Undoable() bool {
	return service.CheckUndoable(&r.Rollout) == nil && slices.ContainsFunc(r.Members, func(m rack.Member) bool { return m.ApplyID != "" })
}

type stageView struct {
	Number  int
	Soak    time.Duration
	Members []rack.Member
}

// Stages has the racks by their stage.
func (r rolloutView) Stages() []stageView {
	stages := make([]stageView, len(r.Soaks))
	for _, m := range r.Members {
		stages[m.Stage-1] = stageView{m.Stage, r.Soaks[m.Stage-1], append(stages[m.Stage-1].Members, m)}
	}
	return stages
}

type rolloutsView struct {
	Rollouts []rolloutView
	Pager    pager
}

func (c *console) rollouts(v *visit) error {
	page, err := c.service.Rollouts(v.Context(), v.caller, "", v.paging())
	if err != nil {
		return err
	}
	f, view := frame{Title: "Rollouts"}, rolloutsView{Pager: v.pager(page.NextCursor)}
	for _, r := range page.Items {
		if view.Rollouts = append(view.Rollouts, rolloutView{Rollout: r}); !r.Status.Ended() {
			f.Poll = pollList
		}
	}
	return render(v, "rollouts", f, view)
}

func (c *console) rollout(v *visit) error { return c.showRollout(v, nil) }

func (c *console) showRollout(v *visit, refused error) error {
	r, err := c.service.Rollout(v.Context(), v.caller, v.id())
	if err != nil {
		return err
	}
	f, view := frame{Title: label(r.Status) + ": rollout"}, rolloutView{Rollout: r}
	if refused != nil {
		var refusal *rack.Error
		refusal, f.status = exchange.Refusal(v.w, v.Request, refused)
		view.Refusal = refusal.Detail
	} else if !r.Status.Ended() || len(r.Those(rack.MemberStatus.Live)) > 0 {
		f.Poll = pollList
	}
	return render(v, "rollout", f, view)
}

func (c *console) controlRollout(v *visit) (err error) {
	ctx, id, reason := v.Context(), v.id(), typed(v.fields.Get("reason"))
	switch rolloutControls[v.decision()] {
	case rack.ActionRolloutApprove:
		_, err = c.service.ApproveRollout(ctx, v.caller, id, v.fields.Get("digest"), reason)
	case rack.ActionRolloutPause:
		_, err = c.service.PauseRollout(ctx, v.caller, id, reason)
	case rack.ActionRolloutResume:
		_, err = c.service.ResumeRollout(ctx, v.caller, id, reason, "")
	case rack.ActionRolloutSkip:
		_, err = c.service.SkipRack(ctx, v.caller, id, v.fields.Get("rack"), reason, "")
	case rack.ActionRolloutCancel:
		_, err = c.service.CancelRollout(ctx, v.caller, id, reason)
	default:
		return c.undoRollout(v)
	}
	if err != nil {
		return c.showRollout(v, err)
	}
	return v.redirect("/rollouts/" + id)
}

type rolloutPlanView struct {
	service.RolloutPlan
	Of                 string // the id of the rollout whose plan, or whose undo's plan, this is
	Effects            rack.Effects
	Warnings, Blockers []finding
	CannotApprove      string // why the visitor cannot

	// These are for an undo.
	Undo       *service.UndoSpec
	Key        string
	RiskDigest rack.RiskDigest
	Refusal    string
}

// SoakOf is the soak that follows a stage.
func (p rolloutPlanView) SoakOf(stage int) time.Duration { return p.Rollout.Soaks[stage-1] }

func viewOfPlan(id string, p service.RolloutPlan) rolloutPlanView {
	total := p.Total()
	return rolloutPlanView{RolloutPlan: p, Of: id, Effects: total, Warnings: findingsOf(total.Warnings, nil), Blockers: findingsOf(total.Blockers, nil)}
}

func (c *console) rolloutPlan(v *visit) error {
	p, err := c.service.AgreedPlan(v.Context(), v.caller, v.id())
	if err != nil {
		return err
	}
	view := viewOfPlan(v.id(), p)
	if err := v.caller.MayApprove(p.Rollout.Author); err != nil {
		view.CannotApprove = err.Error()
	}
	return render(v, "rollout-plan", frame{Title: "The plan of a rollout"}, view)
}

func (v *visit) undoChange() (ch service.UndoSpec) {
	ch.Exclude = slices.Compact(v.fields["exclude"])
	ch.Change = service.Change{Request: rack.Request{Trim: v.fields.Has("trim")}, Reason: typed(v.fields.Get("reason")), IdempotencyKey: v.fields.Get("key")}
	if v.fields.Has("confirm") { // a digest confirms by itself, so it counts only with the box ticked
		ch.RiskDigest = rack.RiskDigest(v.fields.Get("risk_digest"))
	}
	return ch
}

func (c *console) undoPage(v *visit) error { return c.showUndo(v, nil) }

func (c *console) showUndo(v *visit, refused error) error {
	ch := v.undoChange()
	p, err := c.service.PlanUndo(v.Context(), v.caller, v.id(), ch, service.ToPreview)
	if err != nil {
		return c.showRollout(v, err)
	}
	f, view := frame{Title: "Undo a rollout"}, viewOfPlan(v.id(), p)
	view.Undo, view.Key, view.RiskDigest = &ch, rand.Text(), rack.DigestOf(view.Effects.Risks)
	if refused != nil {
		var refusal *rack.Error
		if refusal, f.status = exchange.Refusal(v.w, v.Request, refused); refusal.Code == rack.CodeConfirmationRequired {
			view.Refusal = "this needs your confirmation: read the risks below, and tick the box"
		} else {
			view.Refusal = refusal.Detail
		}
	}
	return render(v, "rollout-plan", f, view)
}

func (c *console) undoRollout(v *visit) error {
	r, err := c.service.UndoRollout(v.Context(), v.caller, v.id(), v.undoChange())
	if err != nil {
		return c.showUndo(v, err)
	}
	return v.redirect("/rollouts/" + r.ID)
}
