package terraform

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/boolplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/dates"
)

type tokenResource struct{ immutable }

type tokenModel struct {
	ID        types.String `tfsdk:"id"`
	Name      types.String `tfsdk:"name"`
	Role      types.String `tfsdk:"role"`
	Racks     types.Set    `tfsdk:"racks"`
	Delegate  types.Bool   `tfsdk:"delegate"`
	ExpiresAt types.String `tfsdk:"expires_at"`
	Secret    types.String `tfsdk:"secret"`
}

// asExpiry is to the second, since a date stands for the last instant of that day.
var asExpiry meaning = func(typed string) string {
	if end, err := dates.Appointment(typed, nil, true); err == nil {
		return timeText(new(end.Round(time.Second))).ValueString()
	}
	return typed
}

func (*tokenResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Description = "An API token. Destroying it revokes it."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"id":    schema.StringAttribute{Computed: true, PlanModifiers: kept},
		"name":  schema.StringAttribute{Required: true, PlanModifiers: trimmed.replaces()},
		"role":  schema.StringAttribute{Required: true, PlanModifiers: folded.replaces(), Description: "viewer, auditor, operator or admin."},
		"racks": schema.SetAttribute{Optional: true, ElementType: types.StringType, PlanModifiers: folded.replacesSet(), Description: "Patterns such as staging-*. Every rack if omitted."},
		"delegate": schema.BoolAttribute{
			Optional: true, Computed: true, Default: booldefault.StaticBool(false), PlanModifiers: []planmodifier.Bool{boolplanmodifier.RequiresReplace()},
			Description: "It may act for a user.",
		},
		"expires_at": schema.StringAttribute{Optional: true, PlanModifiers: asExpiry.replaces(), Description: "RFC 3339, or a date, through which it lasts. Never if omitted."},
		"secret":     schema.StringAttribute{Computed: true, Sensitive: true, PlanModifiers: kept, Description: "Null after an import."},
	}
}

// ValidateConfig refuses the empty list that an expression may come to, which the server would read as every rack.
func (*tokenResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	if m, ok := load[tokenModel](ctx, req.Config, &resp.Diagnostics); ok && m.Racks.Equal(setOf(nil)) {
		resp.Diagnostics.AddAttributeError(path.Root("racks"), "The list of racks is empty", "Name at least one, or omit racks to reach every rack.")
	}
}

func (r *tokenResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m, ok := load[tokenModel](ctx, req.Plan, &resp.Diagnostics)
	if !ok {
		return
	}
	created, err := r.api.CreateTokenWithResponse(ctx, nil, client.CreateTokenRequest{
		Name: m.Name.ValueString(), Role: client.Role(m.Role.ValueString()), Racks: texts(m.Racks),
		Delegate: m.Delegate.ValueBool(), ExpiresAt: m.ExpiresAt.ValueString(),
	})
	if !failed(&resp.Diagnostics, "Cannot create token "+m.Name.ValueString(), err) {
		m.ID, m.Secret = types.StringValue(created.JSON201.ID), types.StringValue(created.JSON201.Token)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (r *tokenResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m, ok := load[tokenModel](ctx, req.State, &resp.Diagnostics)
	if !ok {
		return
	}
	token, err := r.find(ctx, m)
	switch {
	case failed(&resp.Diagnostics, "Cannot read tokens", err):
	case token == nil:
		resp.State.RemoveResource(ctx)
	case m.ID.IsNull(): // an import; nothing that it reads can change later
		m.ID, m.Role, m.Racks = types.StringValue(token.ID), folded.spell(m.Role, string(token.Role)), folded.spellSet(m.Racks, token.Racks)
		m.Delegate, m.ExpiresAt = types.BoolValue(token.Delegate), asExpiry.spell(m.ExpiresAt, timeText(token.ExpiresAt).ValueString())
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

// find goes by the name only for an import, since a revoked token's name can be used again.
func (r *tokenResource) find(ctx context.Context, m tokenModel) (*client.Token, error) {
	for query := (client.ListTokensParams{}); ; {
		page, err := retry(ctx, func() (*client.ListTokensResponse, error) { return r.api.ListTokensWithResponse(ctx, &query) })
		if err != nil {
			return nil, err
		}
		for _, token := range page.JSON200.Items {
			if token.RevokedAt == nil && (token.ID == m.ID.ValueString() || m.ID.IsNull() && token.Name == m.Name.ValueString()) {
				return &token, nil
			}
		}
		if query.Cursor = &page.JSON200.NextCursor; *query.Cursor == "" {
			return nil, nil
		}
	}
}

func (r *tokenResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if m, ok := load[tokenModel](ctx, req.State, &resp.Diagnostics); ok {
		request := client.RevokeRequest{Reason: *r.removalReason()}
		failed(&resp.Diagnostics, "Cannot revoke token "+m.Name.ValueString(), unlessGone(r.api.RevokeTokenAndListWithResponse(ctx, m.ID.ValueString(), nil, request)))
	}
}
