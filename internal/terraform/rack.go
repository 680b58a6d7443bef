package terraform

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rackd/rackd/client"
)

type rackResource struct{ base }

type rackModel struct {
	Name               types.String  `tfsdk:"name"`
	Region             types.String  `tfsdk:"region"`
	Cluster            types.String  `tfsdk:"cluster"`
	ClusterARN         types.String  `tfsdk:"cluster_arn"`
	Version            types.String  `tfsdk:"version"`
	RoleARN            types.String  `tfsdk:"role_arn"`
	ExternalID         types.String  `tfsdk:"external_id"`
	Owner              types.String  `tfsdk:"owner"`
	Subnets            types.Set     `tfsdk:"subnets"`
	NodeRoleARN        types.String  `tfsdk:"node_role_arn"`
	InitialParams      types.Map     `tfsdk:"initial_params"`
	Labels             types.Map     `tfsdk:"labels"`
	MaxNodeIncrease    types.Int64   `tfsdk:"max_node_increase"`
	RequireReason      types.Bool    `tfsdk:"require_reason"`
	RequireApproval    types.Bool    `tfsdk:"require_approval"`
	ConfirmReplacement types.Bool    `tfsdk:"confirm_replacement"`
	MaxMonthlyIncrease types.Float64 `tfsdk:"max_monthly_increase"`
	Risks              types.Set     `tfsdk:"risks"`
}

var asVersion meaning = func(typed string) string { return strings.TrimPrefix(folded(typed), "v") }

func (*rackResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	rule := func(description string) schema.Attribute {
		return schema.BoolAttribute{Optional: true, Computed: true, Default: booldefault.StaticBool(false), Description: description}
	}
	resp.Schema.Description = "An EKS cluster that rackd manages. Creating and destroying it write nothing to the cluster."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"name":           schema.StringAttribute{Required: true, PlanModifiers: trimmed.replaces()},
		"region":         schema.StringAttribute{Required: true, PlanModifiers: folded.replaces()},
		"cluster":        schema.StringAttribute{Optional: true, Computed: true, PlanModifiers: slices.Concat(kept, trimmed.replaces()), Description: "The rack's name if omitted."},
		"cluster_arn":    schema.StringAttribute{Computed: true, PlanModifiers: kept},
		"version":        schema.StringAttribute{Optional: true, Computed: true, PlanModifiers: kept, Description: "The Convox version whose limits and parameters the rack has."},
		"role_arn":       schema.StringAttribute{Optional: true, Description: "The IAM role for rackd to assume."},
		"external_id":    schema.StringAttribute{Optional: true, Sensitive: true, Description: "The external id that the role asks for."},
		"owner":          schema.StringAttribute{Optional: true, Computed: true, PlanModifiers: kept, Description: "rackd or convox."},
		"subnets":        schema.SetAttribute{Optional: true, ElementType: types.StringType, Description: "For a cluster with no system groups."},
		"node_role_arn":  schema.StringAttribute{Optional: true, Description: "For a cluster with no system groups."},
		"initial_params": schema.MapAttribute{Optional: true, ElementType: types.StringType, Description: "Values for the registration. Later edits change nothing."},
		"labels":         schema.MapAttribute{Optional: true, ElementType: types.StringType},
		"max_node_increase": schema.Int64Attribute{
			Optional: true, Computed: true, PlanModifiers: []planmodifier.Int64{int64planmodifier.UseStateForUnknown()},
			Description: "How many nodes a change may add before that is a risk.",
		},
		"require_reason":       rule("Refuse a change that gives no reason."),
		"require_approval":     rule("Have a second person approve each change."),
		"confirm_replacement":  rule("Replacing nodes is a risk."),
		"max_monthly_increase": schema.Float64Attribute{Optional: true, Description: "Adding more US dollars a month than this is a risk."},
		"risks":                risksAttribute,
	}
}

func (m *rackModel) name() string { return trimmed(m.Name.ValueString()) }

func (m *rackModel) policy() client.Policy {
	return client.Policy{
		RequireReason: m.RequireReason.ValueBool(), RequireApproval: m.RequireApproval.ValueBool(),
		ConfirmReplacement: m.ConfirmReplacement.ValueBool(), MaxMonthlyIncrease: m.MaxMonthlyIncrease.ValueFloat64Pointer(),
	}
}

func (m *rackModel) maxNodeIncrease() *int {
	if m.MaxNodeIncrease.IsUnknown() {
		return nil
	}
	return new(int(m.MaxNodeIncrease.ValueInt64()))
}

// take brings the model up to date with the server's rack.
func (m *rackModel) take(r client.Rack) {
	m.Region, m.Cluster, m.ClusterARN = folded.spell(m.Region, r.Region), trimmed.spell(m.Cluster, r.Cluster), types.StringValue(r.ClusterARN)
	m.Version, m.Owner = asVersion.spell(m.Version, r.Version), folded.spell(m.Owner, string(r.Owner))
	m.RoleARN, m.NodeRoleARN = trimmed.spell(m.RoleARN, r.RoleARN), trimmed.spell(m.NodeRoleARN, r.NodeRoleARN)
	if !r.HasExternalID {
		m.ExternalID = trimmed.spell(m.ExternalID, "")
	}
	m.Subnets, m.Labels = folded.spellSet(m.Subnets, r.Subnets), spellMap(m.Labels, r.Labels)
	m.MaxNodeIncrease = types.Int64Value(int64(r.MaxNodeIncrease))
	m.RequireReason, m.RequireApproval = types.BoolValue(r.Policy.RequireReason), types.BoolValue(r.Policy.RequireApproval)
	m.ConfirmReplacement = types.BoolValue(r.Policy.ConfirmReplacement)
	if limit := r.Policy.MaxMonthlyIncrease; limit == nil || m.MaxMonthlyIncrease.IsNull() || *limit != m.MaxMonthlyIncrease.ValueFloat64() {
		m.MaxMonthlyIncrease = types.Float64PointerValue(limit)
	}
	m.Risks = setOf(nil)
}

func (r *rackResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m, ok := load[rackModel](ctx, req.Plan, &resp.Diagnostics)
	if !ok {
		return
	}
	request := client.RegisterRequest{
		Name: m.name(), Region: m.Region.ValueString(), Cluster: m.Cluster.ValueString(), Version: m.Version.ValueString(),
		RoleARN: m.RoleARN.ValueString(), ExternalID: m.ExternalID.ValueString(), Owner: client.Owner(m.Owner.ValueString()),
		Subnets: texts(m.Subnets), NodeRoleARN: m.NodeRoleARN.ValueString(), Params: client.TypedValues{},
		Labels: entries(m.Labels), Policy: m.policy(), MaxNodeIncrease: m.maxNodeIncrease(),
	}
	for name, value := range entries(m.InitialParams) {
		request.Params[name] = value
	}
	registered, err := r.api.RegisterRackWithResponse(ctx, nil, request)
	if failed(&resp.Diagnostics, "Cannot register "+m.name(), err) {
		return
	}
	warn(&resp.Diagnostics, m.name(), registered.JSON201.Warnings)
	m.take(*registered.JSON201)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (r *rackResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m, ok := load[rackModel](ctx, req.State, &resp.Diagnostics)
	if !ok {
		return
	}
	found, err := retry(ctx, func() (*client.GetRackResponse, error) { return r.api.GetRackWithResponse(ctx, m.name()) })
	if client.RefusedWith(err, client.CodeNotFound) {
		resp.State.RemoveResource(ctx)
	} else if !failed(&resp.Diagnostics, "Cannot read "+m.name(), err) {
		m.take(*found.JSON200)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

// versionChange is false if the version stays.
func (r *rackResource) versionChange(prior, planned rackModel) (client.PlanRequest, bool) {
	version := asVersion(planned.Version.ValueString())
	return client.PlanRequest{Version: version, Reason: r.reason}, version != asVersion(prior.Version.ValueString())
}

func (r *rackResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() || req.State.Raw.IsNull() {
		return
	}
	diags := &resp.Diagnostics
	prior, _ := load[rackModel](ctx, req.State, diags)
	planned, ok := load[rackModel](ctx, req.Plan, diags)
	if !ok || prior.name() != planned.name() {
		return
	}
	switch request, changes := r.versionChange(prior, planned); {
	case planned.Version.IsUnknown():
		planned.Risks = setOf(nil)
	case changes:
		answer, err := retry(ctx, func() (*client.PlanChangeResponse, error) {
			return r.api.PlanChangeWithResponse(ctx, prior.name(), request)
		})
		if failed(diags, prior.name()+": cannot plan its version", err) {
			return
		}
		planned.Risks = show(diags, prior.name(), *answer.JSON200)
	default:
		planned.Version, planned.Risks = prior.Version, prior.Risks
	}
	diags.Append(resp.Plan.Set(ctx, planned)...)
}

func (r *rackResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	diags := &resp.Diagnostics
	prior, _ := load[rackModel](ctx, req.State, diags)
	m, ok := load[rackModel](ctx, req.Plan, diags)
	if !ok {
		return
	}
	if request := m.editsOf(prior); request != (client.UpdateRackRequest{}) {
		request.Reason = r.reason
		updated, err := retry(ctx, func() (*client.UpdateRackResponse, error) {
			return r.api.UpdateRackWithResponse(ctx, m.name(), nil, request)
		})
		if failed(diags, "Cannot update "+m.name(), err) {
			return
		}
		warn(diags, m.name(), updated.JSON200.Warnings)
	}
	if request, changes := r.versionChange(prior, m); changes {
		if failed(diags, m.name()+": its version was not changed", r.carryOut(ctx, client.Submission{Rack: m.name(), Request: request}, m.Risks, diags)) {
			return
		}
	}
	diags.Append(resp.State.Set(ctx, m)...)
}

// editsOf names only the settings that change.
func (m *rackModel) editsOf(prior rackModel) (request client.UpdateRackRequest) {
	edit := func(before, after types.String) *string {
		if before.Equal(after) {
			return nil
		}
		return new(after.ValueString())
	}
	request.RoleARN, request.ExternalID = edit(prior.RoleARN, m.RoleARN), edit(prior.ExternalID, m.ExternalID)
	request.Owner, request.NodeRoleARN = (*client.Owner)(edit(prior.Owner, m.Owner)), edit(prior.NodeRoleARN, m.NodeRoleARN)
	if !m.Subnets.Equal(prior.Subnets) {
		request.Subnets = new(append([]string{}, texts(m.Subnets)...))
	}
	if !m.Labels.Equal(prior.Labels) {
		request.Labels = new(client.Labels(entries(m.Labels)))
	}
	if !m.MaxNodeIncrease.Equal(prior.MaxNodeIncrease) {
		request.MaxNodeIncrease = m.maxNodeIncrease()
	}
	if !reflect.DeepEqual(m.policy(), prior.policy()) {
		request.Policy = new(m.policy())
	}
	return request
}

func (r *rackResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if m, ok := load[rackModel](ctx, req.State, &resp.Diagnostics); ok {
		failed(&resp.Diagnostics, "Cannot remove "+m.name(), unlessGone(r.api.DeleteRackWithResponse(ctx, m.name(), &client.DeleteRackParams{Reason: r.removalReason()})))
	}
}
