package terraform

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/userdata"
)

type paramsResource struct{ base }

type paramsModel struct {
	Rack           types.String `tfsdk:"rack"`
	Params         types.Map    `tfsdk:"params"`
	Trim           types.Bool   `tfsdk:"trim"`
	OverwriteDrift types.Bool   `tfsdk:"overwrite_drift"`
	Stored         types.Map    `tfsdk:"stored"`
	Risks          types.Set    `tfsdk:"risks"`
}

func (*paramsResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Description = "Parameters of a rack. Destroying it changes neither the values nor the cluster."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"rack":            schema.StringAttribute{Required: true, PlanModifiers: trimmed.replaces()},
		"params":          schema.MapAttribute{Required: true, ElementType: types.StringType, Description: "Removing an entry unsets its value."},
		"trim":            schema.BoolAttribute{Optional: true, Description: "When a change lowers a minimum, also remove the nodes above it."},
		"overwrite_drift": schema.BoolAttribute{Optional: true, Description: "Write Karpenter objects even where someone has edited them by hand."},
		"stored":          schema.MapAttribute{Computed: true, ElementType: types.StringType, Description: "Every value of the rack, as rackd spells it."},
		"risks":           risksAttribute,
	}
}

func (m paramsModel) rack() string { return trimmed(m.Rack.ValueString()) }

func (m paramsModel) names(param string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(entries(m.Params))), func(name string) bool { return client.FoldName(name) == param })
}

// match unsets only what the configuration used to name, so a new resource leaves an adopted rack's values alone.
func (r *paramsResource) match(ctx context.Context, prior, wanted paramsModel) (client.Match, error) {
	return r.api.PlanMatch(ctx, client.Target{
		Rack: wanted.rack(), Params: entries(wanted.Params), Unsets: prior.names,
		Options: client.PlanRequest{Trim: wanted.Trim.ValueBool(), OverwriteDrift: wanted.OverwriteDrift.ValueBool(), Reason: r.reason},
	})
}

func (r *paramsResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	diags := &resp.Diagnostics
	planned, ok := load[paramsModel](ctx, req.Plan, diags)
	var prior paramsModel
	exists := !req.State.Raw.IsNull()
	if exists {
		prior, ok = load[paramsModel](ctx, req.State, diags)
	}
	if !ok || exists && prior.rack() != planned.rack() { // Terraform plans a replacement again, as a new resource
		return
	}
	defer func() { diags.Append(resp.Plan.Set(ctx, planned)...) }()
	planned.Stored, planned.Risks = types.MapUnknown(types.StringType), setOf(nil)
	const noPreview = "rackd cannot plan this yet. If the change turns out to have risks, the apply stops before it, and the next plan shows them."
	if !req.Config.Raw.IsFullyKnown() {
		diags.AddWarning(cmp.Or(planned.rack(), "A rack")+": some values are not known yet", noPreview)
		return
	}
	rack := planned.rack()
	match, err := r.match(ctx, prior, planned)
	if client.RefusedWith(err, client.CodeNotFound) && !exists {
		diags.AddWarning(rack+" is not registered yet", noPreview)
		return
	}
	if failed(diags, rack+": cannot plan its parameters", err) {
		return
	}
	r.reportDrift(ctx, diags, planned, match)
	switch {
	case match.Plan.HasChanges():
		planned.Risks = show(diags, rack, match.Plan)
	case !exists:
	default:
		planned.Stored, planned.Risks = prior.Stored, prior.Risks
		// Terraform takes either map whole. An entry that is new or gone has to reach the state, since it decides what is unset later.
		if folded.sameSet(slices.Collect(maps.Keys(entries(prior.Params))), slices.Collect(maps.Keys(entries(planned.Params)))) {
			planned.Params = prior.Params
		}
	}
}

func (r *paramsResource) reportDrift(ctx context.Context, diags *diag.Diagnostics, planned paramsModel, match client.Match) {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(match.Before.With(match.Plan.Changes))), planned.names)
	if len(others) > 0 {
		diags.AddWarning(match.Rack+": it has values that params does not name", "These stay as they are: "+strings.Join(others, ", ")+".")
	}
	resp, err := r.api.GetDriftWithResponse(ctx, match.Rack)
	if err != nil {
		diags.AddWarning(match.Rack+": its drift is not known", err.Error())
		return
	}
	var lines []string
	for _, d := range resp.JSON200.Differences {
		lines = append(lines, fmt.Sprintf("%s: %s is %s, not %s", d.Resource, d.Field, cmp.Or(d.Live, "absent"), cmp.Or(d.Want, "absent")))
	}
	if lines != nil {
		diags.AddWarning(match.Rack+": its cluster has drifted", strings.Join(lines, "\n")+"\n\nTo see what would fix it: rackctl reconcile --plan -r "+match.Rack)
	}
}

func (r *paramsResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.apply(ctx, paramsModel{}, req.Plan, &resp.State, &resp.Diagnostics)
}

func (r *paramsResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	if prior, ok := load[paramsModel](ctx, req.State, &resp.Diagnostics); ok {
		r.apply(ctx, prior, req.Plan, &resp.State, &resp.Diagnostics)
	}
}

// apply leaves the state as it was if it fails. The next refresh finds any value that a rollback has kept.
func (r *paramsResource) apply(ctx context.Context, prior paramsModel, plan tfsdk.Plan, state *tfsdk.State, diags *diag.Diagnostics) {
	planned, ok := load[paramsModel](ctx, plan, diags)
	if !ok {
		return
	}
	match, err := r.match(ctx, prior, planned)
	switch {
	case err != nil, !match.Plan.HasChanges():
	case !prior.Stored.IsNull() && !sameValues(entries(prior.Stored), match.Before):
		err = fmt.Errorf("%s %w: its values have changed; plan again", match.Rack, client.ErrMoved)
	default:
		err = r.carryOut(ctx, match.Submission(), planned.Risks, diags)
	}
	if failed(diags, planned.rack()+": its parameters were not changed as planned", err) {
		return
	}
	if planned.Stored.IsUnknown() {
		planned.Stored = mapOf(match.Before.With(match.Plan.Changes))
	}
	diags.Append(state.Set(ctx, planned)...)
}

// sameValues allows for a state that a viewer refreshed, in which user data is hidden.
func sameValues(seen, now map[string]string) bool {
	return maps.EqualFunc(seen, now, func(a, b string) bool { return a == b || userdata.MaskJSON(a) == b || a == userdata.MaskJSON(b) })
}

func (r *paramsResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	state, ok := load[paramsModel](ctx, req.State, &resp.Diagnostics)
	if !ok {
		return
	}
	now, err := r.api.ValuesAfterQueue(ctx, state.rack(), nil)
	if client.RefusedWith(err, client.CodeNotFound) {
		resp.State.RemoveResource(ctx)
		return
	}
	if failed(&resp.Diagnostics, state.rack()+": cannot read its parameters", err) {
		return
	}
	if state.Params.IsNull() { // an import
		state.Params, state.Stored = mapOf(now.Params), mapOf(now.Params)
	}
	params, before := entries(state.Params), entries(state.Stored)
	for name := range params {
		switch param := client.FoldName(name); now.Params[param] {
		case before[param]:
		case "":
			delete(params, name)
		default:
			params[name] = now.Params[param]
		}
	}
	state.Params, state.Stored, state.Risks = spellMap(state.Params, params), mapOf(now.Params), setOf(nil)
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
}

// Delete only forgets. Unsetting would replace nodes, and Terraform also deletes a resource in order to replace it.
func (*paramsResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}
