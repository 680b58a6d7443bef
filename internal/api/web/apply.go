package web

import (
	"slices"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// mostEvents is how many of an apply's latest events its page shows.
const mostEvents = 2000

type appliesView struct {
	Applies []rack.Apply
	Pager   pager
}

func (c *console) applies(v *visit) error {
	r, err := c.service.Rack(v.Context(), v.caller, v.rackName())
	if err != nil {
		return err
	}
	applies, err := c.service.Applies(v.Context(), v.caller, r.Name, "", v.paging())
	if err != nil {
		return err
	}
	f := frame{Title: "Applies of " + r.Name, Rack: &r}
	if r.LiveApply != "" || slices.ContainsFunc(applies.Items, func(a rack.Apply) bool { return !a.Status.Ended() }) {
		f.Poll = pollList
	}
	return render(v, "applies", f, appliesView{applies.Items, v.pager(applies.NextCursor)})
}

type applyView struct {
	rack.Apply
	Events    []rack.Event
	Warnings  []finding
	StepsDone int
	Refusal   string // of a cancel
	// Now is the rack of an apply that needed attention, as it is now. It is nil if the rack has been removed.
	Now *rack.Rack
}

// Cancellable says whether a cancel would change anything.
func (a applyView) Cancellable() bool {
	return a.Status == rack.StatusQueued || a.Status == rack.StatusRunning && !a.CancelRequested && !a.ForwardOnly
}

// Resolved says whether it needed attention, and a reconcile has succeeded since.
func (a applyView) Resolved() bool { return a.Now != nil && a.Now.AttentionApply == "" }

func (c *console) apply(v *visit) error { return c.showApply(v, nil) }

func (c *console) cancel(v *visit) error {
	_, err := c.service.Cancel(v.Context(), v.caller, v.id())
	switch {
	case err == nil:
		return v.redirect("/applies/" + v.id())
	case rack.CodeOf(err) == rack.CodeConflict:
		return c.showApply(v, err)
	}
	return err
}

func (c *console) showApply(v *visit, refused error) error {
	// The status is read first: an apply that had ended by then has no events still to come.
	a, err := c.service.Apply(v.Context(), v.caller, v.id())
	if err != nil {
		return err
	}
	view := applyView{Apply: a, Warnings: findingsOf(a.Warnings, nil)}
	for paging := (service.Paging{Limit: service.MaxPageSize}); ; {
		events, err := c.service.Events(v.Context(), v.caller, a.ID, 0, paging)
		if err != nil {
			return err
		}
		view.Events = append(view.Events, events.Items...)
		view.Events = slices.Delete(view.Events, 0, max(0, len(view.Events)-mostEvents))
		if paging.Cursor = events.NextCursor; paging.Cursor == "" {
			break
		}
	}
	if a.Status == rack.StatusNeedsAttention {
		if view.Now, err = c.registered(v, a.Rack, a.RackID); err != nil {
			return err
		}
	}
	for _, step := range a.Steps {
		if step.Status == rack.StepDone {
			view.StepsDone++
		}
	}

	f := frame{Title: label(a.Status) + ": apply on " + a.Rack}
	if refused != nil {
		var refusal *rack.Error
		refusal, f.status = exchange.Refusal(v.w, v.Request, refused)
		view.Refusal = refusal.Detail
	} else if !a.Status.Ended() {
		f.Poll = pollApply
	}
	return render(v, "apply", f, view)
}
