package web

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// These start the names of the form fields that hold a parameter, that hold the queued value which the
// form showed for it, and that choose a node group.
const (
	paramPrefix  = "p."
	queuedPrefix = "q."
	groupPrefix  = "g."
)

// formKinds are the kinds of apply that the console has a form for.
var formKinds = []rack.ApplyKind{rack.KindSet, rack.KindRevert, rack.KindReconcile, rack.KindImport, rack.KindTrim, rack.KindRoll}

// draft is a change on its way from the form, through the plan, to the apply.
type draft struct {
	rack.Request
	// Edits are the form's fields that were edited. Request has the emptied ones in Unset, and the others in Params.
	Edits map[string]string
	// Queued are the values that the form showed in place of the stored ones, since queued applies will set them.
	Queued map[string]string
	Reason string
	Window service.Window
	// Base and ETag are the rack's revision and tag as the author last saw it.
	Base int64
	ETag string

	rack      rack.Rack // as it is now
	refusal   *rack.Error
	status    int // of the refusal
	meanwhile *meanwhile
}

// meanwhile is what happened to a rack after the author last saw it.
type meanwhile struct {
	Changes []rack.Change
	Actors  []string
	Queued  []rack.Apply
}

// submittedKind comes from the address, so that a form that cannot be read is still audited as what it was.
func (v *visit) submittedKind() rack.ApplyKind {
	if kind := rack.ApplyKind(v.URL.Query().Get("kind")); slices.Contains(formKinds, kind) {
		return kind
	}
	return rack.KindSet
}

// drafting makes a page that comes before an apply.
func (c *console) drafting(kind rack.ApplyKind, serve func(*visit, *draft) error) handler {
	return func(v *visit) error {
		d, err := c.readDraft(v, kind)
		if err == nil {
			err = c.catchUp(v, d)
		}
		if err != nil {
			return err
		}
		return serve(v, d)
	}
}

func (c *console) readDraft(v *visit, kind rack.ApplyKind) (*draft, error) {
	r, err := c.service.Rack(v.Context(), v.caller, v.rackName())
	if err = cmp.Or(err, v.caller.Require(rack.Operator)); err != nil {
		return nil, err
	}
	d := &draft{
		Request: rack.Request{
			Kind: kind, Confirm: v.fields.Has("confirm"), OverwriteDrift: v.fields.Has("overwrite_drift"), OverrideFreeze: v.fields.Has("override_freeze"),
		},
		Window: service.Window{
			NotBefore: v.fields.Get("not_before"), NotAfter: v.fields.Get("not_after"), TimeZone: cmp.Or(typed(v.fields.Get("time_zone")), v.zone().String()),
		},
		Reason: typed(v.fields.Get("reason")), Base: r.Revision, ETag: service.ETag(r), rack: r,
	}
	if d.Confirm { // a digest confirms by itself, so it counts only with the box ticked
		d.RiskDigest = rack.RiskDigest(v.fields.Get("risk_digest"))
	}
	if etag := v.fields.Get("etag"); etag != "" {
		d.ETag = etag
		if d.Base, err = v.number("base"); err != nil {
			return nil, err
		}
	}
	switch kind {
	case rack.KindRevert:
		d.Trim = v.fields.Has("trim")
		d.Revision, err = v.number("revision")
	case rack.KindSet:
		d.Trim = v.fields.Has("trim")
		err = c.readEdits(v, d)
		d.Params, d.Unset = splitEdits(d.Edits)
	case rack.KindTrim:
		d.Groups = v.chosenGroups()
	case rack.KindRoll:
		d.Groups = v.chosenGroups()
		d.Roll = rack.Roll{
			Release: typed(v.fields.Get("release")), KubernetesVersion: typed(v.fields.Get("kubernetes_version")), Force: v.fields.Has("force"),
		}
	default:
	}
	return d, err
}

// chosenGroups are in order, so that a form that is sent twice makes the same request.
func (v *visit) chosenGroups() (groups []string) {
	for _, key := range slices.Sorted(maps.Keys(v.fields)) {
		if name, isGroup := strings.CutPrefix(key, groupPrefix); isGroup {
			groups = append(groups, name)
		}
	}
	return groups
}

// splitEdits separates the values to set from the emptied fields, which unset their parameters.
func splitEdits(edits map[string]string) (set map[string]string, unset []string) {
	set = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		if edits[name] == "" {
			unset = append(unset, name)
		} else {
			set[name] = edits[name]
		}
	}
	return set, unset
}

// readEdits compares the form with the values that it was drawn from, and not with the current ones:
// otherwise an untouched field would undo someone else's change.
func (c *console) readEdits(v *visit, d *draft) error {
	stored, err := c.service.Params(v.Context(), v.caller, v.rackName(), service.ParamsQuery{Revision: &d.Base})
	if err != nil {
		return err
	}
	fields := maps.Clone(v.fields)
	fix, err := url.ParseQuery(fields.Get("fix"))
	if err != nil {
		return rack.Errorf(rack.CodeBadRequest, "the fix cannot be read: %v", err)
	}
	maps.Copy(fields, fix)
	d.Edits, d.Queued = map[string]string{}, map[string]string{}
	for key := range fields {
		name, isParam := strings.CutPrefix(key, paramPrefix)
		if !isParam {
			continue
		}
		shown := readable(name, stored.Values[name])
		if fields.Has(queuedPrefix + name) {
			shown = typed(fields.Get(queuedPrefix + name))
			d.Queued[name] = shown
		}
		if text := typed(fields.Get(key)); text != shown {
			d.Edits[name] = text
		}
	}
	return nil
}

// typed undoes what a browser does to line ends, and drops the blanks around a value.
func typed(text string) string { return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")) }

func (v *visit) number(name string) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(v.fields.Get(name)), 10, 64)
	if err != nil {
		return 0, rack.Errorf(rack.CodeBadRequest, "%s must be a whole number, not %.40q", name, v.fields.Get(name))
	}
	return n, nil
}

// catchUp moves a stale draft onto the rack as it is now, and notes what happened in between.
func (c *console) catchUp(v *visit, d *draft) (err error) {
	if d.ETag == service.ETag(d.rack) {
		return nil
	}
	if d.meanwhile, err = c.since(v.Context(), v.caller, d.rack, d.Base); err != nil {
		return err
	}
	d.Base, d.ETag = d.rack.Revision, service.ETag(d.rack)
	d.refuse(v, rack.Errorf(rack.CodePreconditionFailed, "the rack changed while you were working"))
	return nil
}

func (c *console) since(ctx context.Context, caller service.Caller, r rack.Rack, base int64) (*meanwhile, error) {
	diff, diffErr := c.service.Diff(ctx, caller, service.Side{Rack: r.Name, Revision: &base}, service.Side{Rack: r.Name, Revision: &r.Revision})
	rows, historyErr := c.service.History(ctx, caller, rack.HistoryFilter{Rack: r.Name}, service.Paging{})
	queued, err := c.service.Applies(ctx, caller, r.Name, rack.StatusQueued, service.Paging{})
	m := &meanwhile{Changes: diff.Changes, Queued: queued.Items}
	for _, row := range rows.Items {
		if name := actor(row.Actor, row.OnBehalfOf); row.RackID == r.ID && row.Revision > base && !slices.Contains(m.Actors, name) {
			m.Actors = append(m.Actors, name)
		}
	}
	return m, cmp.Or(diffErr, historyErr, err)
}

// touches says whether the parameter changed meanwhile, or is queued to.
func (m *meanwhile) touches(param string) bool {
	has := func(changes []rack.Change) bool {
		return slices.ContainsFunc(changes, func(c rack.Change) bool { return c.Param == param })
	}
	return m != nil && (has(m.Changes) || slices.ContainsFunc(m.Queued, func(a rack.Apply) bool { return has(a.Changes) }))
}

// Carried are the hidden fields that take the draft, except its reason, to the next page.
func (d *draft) Carried() map[string]string {
	fields := d.Seen()
	for name, value := range d.Edits {
		fields[paramPrefix+name] = value
		if shown, queued := d.Queued[name]; queued {
			fields[queuedPrefix+name] = shown
		}
	}
	for _, name := range d.Groups {
		fields[groupPrefix+name] = "on"
	}
	if d.Kind == rack.KindRoll {
		fields["release"], fields["kubernetes_version"] = d.Roll.Release, d.Roll.KubernetesVersion
	}
	if d.Kind.Traits().RestoresRevision {
		fields["revision"] = strconv.FormatInt(d.Revision, 10)
	}
	for name, ticked := range map[string]bool{"overwrite_drift": d.OverwriteDrift, "trim": d.Trim, "force": d.Roll.Force} {
		if ticked {
			fields[name] = "on"
		}
	}
	return fields
}

// FormAddress is that of the form in which the draft is edited. It is empty for a kind that starts at its plan.
func (d *draft) FormAddress() string {
	switch d.Kind {
	case rack.KindSet:
		return "/racks/" + d.rack.Name + "/change"
	case rack.KindTrim, rack.KindRoll:
		return "/racks/" + d.rack.Name + "/" + string(d.Kind)
	default:
		return ""
	}
}

// PlanAddress is where that form is sent.
func (d *draft) PlanAddress() string {
	if d.Kind == rack.KindSet {
		return "/racks/" + d.rack.Name + "/plan"
	}
	return d.FormAddress() + "/plan"
}

// RevertAddress is that of the same revert's plan with these options.
func (d *draft) RevertAddress(trim, overwriteDrift bool) string {
	query := url.Values{"revision": {strconv.FormatInt(d.Revision, 10)}}
	if trim {
		query.Set("trim", "on")
	}
	if overwriteDrift {
		query.Set("overwrite_drift", "on")
	}
	return address("/racks/"+d.rack.Name+"/revert", query)
}

// Seen are the hidden fields that say which state of the rack a page was drawn from.
func (d *draft) Seen() map[string]string {
	return map[string]string{"base": strconv.FormatInt(d.Base, 10), "etag": d.ETag}
}
