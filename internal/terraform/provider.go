// Package terraform is the provider for Terraform and OpenTofu. It reaches rackd through the public client alone.
//
// State keeps each value as the user spelled it, for as long as that means what the server holds.
package terraform

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rackd/rackd/internal/dial"
)

// Source is the provider's address. No registry serves it, so it is installed from a directory.
const Source = "example.com/rackd/rackd"

// New makes the provider.
func New(version string) provider.Provider { return rackd{version} }

type rackd struct{ version string }

func (p rackd) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "rackd", p.version
}

func (rackd) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		"url":    schema.StringAttribute{Optional: true, Description: "The server. RACKD_URL if omitted."},
		"token":  schema.StringAttribute{Optional: true, Sensitive: true, Description: "RACKD_TOKEN if omitted. With neither, a job of GitHub Actions signs in as itself."},
		"reason": schema.StringAttribute{Optional: true, Description: "Why this run changes things, for history and the audit log. RACKD_REASON if omitted."},
	}
}

func (rackd) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var config struct {
		URL    types.String `tfsdk:"url"`
		Token  types.String `tfsdk:"token"`
		Reason types.String `tfsdk:"reason"`
	}
	if resp.Diagnostics.Append(req.Config.Get(ctx, &config)...); resp.Diagnostics.HasError() {
		return
	}
	// A value that is unknown or empty must not fall back on the environment, which may name another server.
	setting := func(value types.String, variable string) string {
		if value.IsNull() {
			return dial.Setting(variable)
		}
		return strings.TrimSpace(value.ValueString())
	}
	address, token := setting(config.URL, "RACKD_URL"), setting(config.Token, "RACKD_TOKEN")
	if address == "" || token == "" && !dial.InGitHubActions() {
		resp.Diagnostics.AddError("The provider needs a server and a token", "Set url and token to values that are known at plan time, or set RACKD_URL and RACKD_TOKEN.")
		return
	}
	api, _, err := dial.Client(address, token)
	if !failed(&resp.Diagnostics, "Cannot connect to rackd", err) {
		resp.ResourceData = server{api: api, reason: setting(config.Reason, "RACKD_REASON")}
	}
}

func (rackd) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (rackd) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return &rackResource{base{kind: "rack", importedBy: "name"}} },
		func() resource.Resource { return &paramsResource{base{kind: "params", importedBy: "rack"}} },
		func() resource.Resource { return &freezeResource{immutable{base{kind: "freeze", importedBy: "name"}}} },
		func() resource.Resource {
			return &webhookResource{immutable{base{kind: "webhook", importedBy: "name"}}}
		},
		func() resource.Resource { return &tokenResource{immutable{base{kind: "token", importedBy: "name"}}} },
	}
}
