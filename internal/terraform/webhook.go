package terraform

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rackd/rackd/client"
)

type webhookResource struct{ immutable }

type webhookModel struct {
	Name       types.String `tfsdk:"name"`
	URL        types.String `tfsdk:"url"`
	Format     types.String `tfsdk:"format"`
	Types      types.Set    `tfsdk:"types"`
	Selector   types.String `tfsdk:"selector"`
	ConsoleURL types.String `tfsdk:"console_url"`
	Secret     types.String `tfsdk:"secret"`
	CreatedAt  types.String `tfsdk:"created_at"`
}

var (
	asFormat          = folded.orDefault(string(client.WebhookFormatStandard))
	asAddress meaning = func(typed string) string { return strings.TrimRight(trimmed(typed), "/") }
)

func (*webhookResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	// The server never shows a URL again, so an imported webhook is taken to have the one in the configuration.
	sameURL := replaceUnless(func(_ context.Context, _ tfsdk.Config, before, after string) bool {
		return before == "" || trimmed(before) == trimmed(after)
	})
	resp.Schema.Description = "A URL that is sent the fleet's events."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"name":        schema.StringAttribute{Required: true, PlanModifiers: folded.replaces()},
		"url":         schema.StringAttribute{Required: true, Sensitive: true, PlanModifiers: []planmodifier.String{sameURL}},
		"format":      schema.StringAttribute{Optional: true, PlanModifiers: asFormat.replaces(), Description: "standard, which is the default, or slack."},
		"types":       schema.SetAttribute{Optional: true, ElementType: types.StringType, PlanModifiers: folded.replacesSet(), Description: "Types of event, such as apply.*. All if omitted."},
		"selector":    schema.StringAttribute{Optional: true, PlanModifiers: asSelector.replaces(), Description: "The labels of the racks to hear of. Every rack if omitted."},
		"console_url": schema.StringAttribute{Optional: true, Computed: true, PlanModifiers: slices.Concat(kept, asAddress.replaces()), Description: "Where links lead."},
		"secret":      schema.StringAttribute{Computed: true, Sensitive: true, PlanModifiers: kept, Description: "The key of its signatures. Null after an import."},
		"created_at":  schema.StringAttribute{Computed: true, PlanModifiers: kept},
	}
}

func (r *webhookResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m, ok := load[webhookModel](ctx, req.Plan, &resp.Diagnostics)
	if !ok {
		return
	}
	headers := &client.CreateWebhookParams{IdempotencyKey: new(rand.Text())}
	created, err := retry(ctx, func() (*client.CreateWebhookResponse, error) {
		return r.api.CreateWebhookWithResponse(ctx, headers, client.CreateWebhookRequest{
			Name: m.Name.ValueString(), URL: m.URL.ValueString(), Format: client.WebhookFormat(m.Format.ValueString()),
			Types: texts(m.Types), Selector: m.Selector.ValueString(), ConsoleURL: m.ConsoleURL.ValueString(), Reason: r.reason,
		})
	})
	if failed(&resp.Diagnostics, "Cannot create the webhook", err) {
		return
	}
	w := created.JSON201
	m.ConsoleURL, m.Secret, m.CreatedAt = asAddress.spell(m.ConsoleURL, w.ConsoleURL), textOrNull(w.Secret), timeText(&w.CreatedAt)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (r *webhookResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m, ok := load[webhookModel](ctx, req.State, &resp.Diagnostics)
	if !ok {
		return
	}
	all, err := retry(ctx, func() (*client.ListWebhooksResponse, error) { return r.api.ListWebhooksWithResponse(ctx) })
	if failed(&resp.Diagnostics, "Cannot read webhooks", err) {
		return
	}
	// A later webhook of the same name is someone else's, with a URL and a secret of its own.
	at := slices.IndexFunc(all.JSON200.Items, func(w client.Webhook) bool {
		return w.Name == folded(m.Name.ValueString()) && (m.CreatedAt.IsNull() || m.CreatedAt.Equal(timeText(&w.CreatedAt)))
	})
	if at < 0 {
		resp.State.RemoveResource(ctx)
		return
	}
	w := all.JSON200.Items[at]
	if w.Disabled {
		resp.Diagnostics.AddWarning("Webhook "+w.Name+" is disabled", "Its receiver answered 410. A test that succeeds enables it: rackctl webhooks test "+w.Name)
	}
	m.Format, m.Types = asFormat.spell(m.Format, string(w.Format)), folded.spellSet(m.Types, w.Types)
	m.Selector, m.ConsoleURL = asSelector.spell(m.Selector, w.Selector), asAddress.spell(m.ConsoleURL, w.ConsoleURL)
	m.CreatedAt = timeText(&w.CreatedAt)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (r *webhookResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if m, ok := load[webhookModel](ctx, req.State, &resp.Diagnostics); ok {
		name := folded(m.Name.ValueString())
		failed(&resp.Diagnostics, "Cannot delete webhook "+name, unlessGone(r.api.DeleteWebhookWithResponse(ctx, name, &client.DeleteWebhookParams{Reason: r.removalReason()})))
	}
}
