package web

import (
	"cmp"
	"crypto/rand"
	"maps"
	"net/url"
	"slices"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// driftBlocker is the code of the blocker that overwrite_drift lifts.
const driftBlocker = "drift"

// refuse keeps a refusal for the next page to show.
func (d *draft) refuse(v *visit, err error) {
	d.refusal, d.status = exchange.Refusal(v.w, v.Request, err)
}

type changeView struct {
	Draft     *draft
	Sections  []section
	Meanwhile *meanwhile
	Refusal   string
	Problems  []listedProblem
}

type listedProblem struct {
	Message string
	Field   string // empty if the form has none for it
}

// edit draws the form, with the draft's edits in it.
func (c *console) edit(v *visit, d *draft) error {
	settings, err := c.afterQueue(v, d.rack)
	if err != nil {
		return err
	}
	view := changeView{Draft: d, Sections: sectionsOf(settings), Meanwhile: d.meanwhile}
	fields := map[string]*field{}
	for _, s := range view.Sections {
		for _, f := range s.Fields {
			fields[f.Name] = f
			f.Queued = settings.Values[f.Name] != d.rack.Values[f.Name]
			if text, edited := d.Edits[f.Name]; edited {
				f.Input, f.Overtaken = text, d.meanwhile.touches(f.Name)
			}
		}
	}
	if d.refusal != nil && d.meanwhile == nil {
		view.Refusal = d.refusal.Detail
		for _, problem := range d.refusal.Problems {
			listed := listedProblem{Message: problem.Message}
			if f := fields[problem.Param]; f != nil {
				f.Problems, listed.Field = append(f.Problems, problem), f.Name
			}
			view.Problems = append(view.Problems, listed)
		}
	}
	return render(v, "change", frame{Title: "Change " + d.rack.Name, Rack: &d.rack, status: d.status}, view)
}

// afterQueue is the rack's settings as its queued applies will leave them.
func (c *console) afterQueue(v *visit, r rack.Rack) (rack.Settings, error) {
	if r.Queued == 0 {
		return r.Settings, nil
	}
	queued, err := c.service.Applies(v.Context(), v.caller, r.Name, rack.StatusQueued, service.Paging{Limit: service.MaxPageSize})
	for _, a := range slices.Backward(queued.Items) {
		r.Settings = r.With(a.Changes...)
	}
	return r.Settings, err
}

type planView struct {
	service.Preview
	Draft              *draft
	Key                string // so that sending the form twice makes one apply
	RiskDigest         rack.RiskDigest
	Meanwhile          *meanwhile
	Refusal            string
	ReasonProblem      string
	Blockers, Warnings []finding
	CanOverwrite       bool
	Idle               bool          // there is nothing to apply
	Kept               []rack.Change // what a revert leaves as it is
	TakenOver          []string      // the unmanaged parameters that it makes managed
	Week               []poolWeek
}

func (d *draft) takenOver(changes []rack.Change) []string {
	return slices.DeleteFunc(unmanagedOf(d.rack.Settings), func(name string) bool {
		return slices.Contains(params.ManagedAfter(d.rack.Settings, d.Request, changes).Unmanaged, name)
	})
}

// review draws the plan, or the form again if its edits have to be checked first.
func (c *console) review(v *visit, d *draft) error {
	editable := d.Kind == rack.KindSet
	if editable && d.meanwhile == nil && len(d.Edits) == 0 {
		remedy := "change a value, then review the plan"
		if d.Trim {
			remedy += ". To trim without changing one, choose Trim on the rack's page"
		}
		d.refuse(v, rack.Errorf(rack.CodeInvalid, "nothing is edited yet: %s", remedy))
	}
	if editable && (d.meanwhile != nil || len(d.Edits) == 0) {
		return c.edit(v, d)
	}
	request := d.Request
	request.RiskDigest, request.OverrideFreeze = "", false // the form under the new plan asks for them
	plan, err := c.service.Plan(v.Context(), v.caller, d.rack.Name, service.Change{Request: request})
	switch {
	case err == nil:
	case d.FormAddress() == "":
		return err
	case editable:
		d.refuse(v, err)
		return c.edit(v, d)
	default:
		d.meanwhile = nil
		d.refuse(v, err)
		return c.chooseGroups(v, d)
	}

	view := planView{
		Preview: plan, Draft: d, Key: rand.Text(), RiskDigest: rack.DigestOf(plan.Risks), Meanwhile: d.meanwhile,
		TakenOver:    d.takenOver(plan.Changes),
		CanOverwrite: slices.ContainsFunc(plan.Blockers, func(f rack.Finding) bool { return f.Code == driftBlocker }),
	}
	// A reconcile with no steps still clears the rack's status.
	view.Idle = len(plan.Changes)+len(plan.Steps)+len(view.TakenOver) == 0 && (!d.Kind.Traits().ClearsAttention || d.rack.Status != rack.RackNeedsAttention)
	var fixable *draft
	if editable {
		fixable = d
	}
	view.Blockers, view.Warnings = findingsOf(plan.Blockers, fixable), findingsOf(plan.Warnings, fixable)
	if plan.Disruption != nil {
		view.Week = heatMaps(*plan.Disruption, v.zone())
	}
	if view.Kept, err = c.keptByRevert(v, d, plan.Plan); err != nil {
		return err
	}
	if d.refusal != nil && d.meanwhile == nil {
		view.explain(d.refusal)
		// If the database's answer was lost, the apply may exist: the same key finds it.
		if d.refusal.Code == rack.CodeUnavailable || d.refusal.Code == rack.CodeInternal {
			view.Key = cmp.Or(v.fields.Get("key"), view.Key)
		}
	}
	return render(v, "plan", frame{Title: "Plan for " + d.rack.Name, Rack: &d.rack, status: d.status}, view)
}

// explain rewords a refusal of the apply, whose own text is meant for clients of the API.
func (view *planView) explain(refusal *rack.Error) {
	view.Refusal = refusal.Detail
	switch {
	case refusal.Code == rack.CodeConfirmationRequired && view.Draft.Confirm:
		view.Refusal = "this change has become riskier than the plan that you confirmed: read the risks below, and tick the box again"
	case refusal.Code == rack.CodeConfirmationRequired:
		view.Refusal = "this change needs your confirmation: read the risks below, and tick the box"
	case refusal.Code == rack.CodeApprovalRequired:
		view.Refusal = "the rack has come to need approval: send this again to propose it"
	case len(refusal.Problems) == 1 && refusal.Problems[0].Param == "reason":
		view.ReasonProblem = refusal.Detail
	}
}

func (c *console) keptByRevert(v *visit, d *draft, plan plan.Plan) ([]rack.Change, error) {
	if !d.Kind.Traits().RestoresRevision || d.rack.Queued > 0 { // behind a queue, the plan starts from other values
		return nil, nil
	}
	diff, err := c.service.Diff(v.Context(), v.caller, service.Side{Rack: d.rack.Name}, service.Side{Rack: d.rack.Name, Revision: &d.Revision})
	return slices.DeleteFunc(diff.Changes, func(wanted rack.Change) bool {
		return slices.ContainsFunc(plan.Changes, func(made rack.Change) bool { return made.Param == wanted.Param })
	}), err
}

// submit starts the apply, or files the proposal. A refusal leads back to the plan or the form, with all that was typed.
func (c *console) submit(v *visit) error {
	d, err := c.readDraft(v, v.submittedKind())
	if err != nil {
		c.audit(v, err)
		return err
	}
	// Staleness is left to the service: a second submit is stale because of the first, and is its replay.
	next, refused := c.send(v, d)
	if refused == nil {
		return v.redirect(next)
	}
	if d.rack, err = c.service.Rack(v.Context(), v.caller, d.rack.Name); err != nil {
		return err
	}
	if err := c.catchUp(v, d); err != nil {
		return err
	}
	if d.meanwhile == nil {
		d.refuse(v, refused)
	}
	return c.review(v, d)
}

// send returns the address of what it has made.
func (c *console) send(v *visit, d *draft) (string, error) {
	change := service.Change{Request: d.Request, Reason: d.Reason, IfMatch: d.ETag, IdempotencyKey: v.fields.Get("key")}
	if v.fields.Has("propose") || d.Window.Given() {
		p, err := c.service.Propose(v.Context(), v.caller, d.rack.Name, change, d.Window)
		return addressOf(p), err
	}
	a, err := c.service.Change(v.Context(), v.caller, d.rack.Name, change)
	if err == nil {
		exchange.Note(v.Context(), "apply_id", a.ID)
	}
	return "/applies/" + a.ID, err
}

// finding is a warning, a blocker or a piece of advice, with what opens its ready change in the form.
type finding struct {
	rack.Finding
	Action string
	Fix    string // the fields that it sets, as a query; empty if it has none, or the visitor may not make it
}

// findingsOf offers each ready change on top of a draft, if one is given. The page must have the draft's form.
func findingsOf(found []rack.Finding, d *draft) []finding {
	findings := make([]finding, len(found))
	for i, f := range found {
		findings[i].Finding = f
		if d != nil && len(f.Params) > 0 {
			fix := url.Values{}
			for name, value := range f.Params {
				fix.Set(paramPrefix+name, readable(name, value))
			}
			first := slices.Min(slices.Collect(maps.Keys(f.Params)))
			findings[i].Action, findings[i].Fix = "/racks/"+d.rack.Name+"/change#p-"+first, fix.Encode()
		}
	}
	return findings
}
