package terraform

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/wording"
)

// server is the provider's configuration.
type server struct {
	api    *client.ClientWithResponses
	reason string
}

// removalReason is never empty, so that a destroy needs no setting.
func (s server) removalReason() *string {
	return new(cmp.Or(s.reason, "destroyed or replaced with Terraform"))
}

// base is what all the resources share.
type base struct {
	server
	kind       string
	importedBy string // the attribute that an import's id fills
}

func (b *base) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + b.kind
}

func (b *base) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	b.server, _ = req.ProviderData.(server) // validation comes before the provider is configured
}

func (b *base) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, path.Root(b.importedBy), req, resp)
}

// immutable is a resource that the server cannot edit.
type immutable struct{ base }

// Update is reached only by an edit that means nothing to the server, since any other replaces the resource.
func (*immutable) Update(_ context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
}

// load reads a plan or a state, and reports whether it could.
func load[Model any](ctx context.Context, from interface {
	Get(context.Context, any) diag.Diagnostics
}, diags *diag.Diagnostics) (model Model, ok bool) {
	diags.Append(from.Get(ctx, &model)...)
	return model, !diags.HasError()
}

// retry is for reads, and for writes that are safe to repeat.
func retry[T any](ctx context.Context, call func() (T, error)) (T, error) {
	return client.Retry(ctx, client.ShortRetry, nil, call)
}

// unlessGone makes the removal of what is already gone a success.
func unlessGone[T any](_ T, err error) error {
	if client.RefusedWith(err, client.CodeNotFound) {
		return nil
	}
	return err
}

// failed reports an error, if there is one, with each problem of a refusal.
func failed(diags *diag.Diagnostics, summary string, err error) bool {
	if err == nil {
		return false
	}
	var lines []string
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		for _, invalid := range refusal.Errors {
			lines = append(lines, invalid.Message)
		}
		for _, blocker := range refusal.Blockers {
			lines = append(lines, describe(blocker))
		}
	}
	detail := cmp.Or(strings.Join(lines, "\n"), err.Error())
	if strings.Contains(detail, "reason is required") {
		detail += "\n\n" + reasonHint
	}
	diags.AddError(summary, detail)
	return true
}

const reasonHint = "Set reason in the provider's block, or set RACKD_REASON."

func describe(f client.Finding) string {
	if f.Remedy == "" {
		return f.Message
	}
	return wording.WithoutRemedy(f.Message, f.Remedy) + "\nFix: " + f.Remedy
}

// warn gives each code a summary of its own, since Terraform shows only the first of the warnings that share one.
func warn(diags *diag.Diagnostics, rack string, findings []client.Finding) {
	byCode := map[string][]string{}
	for _, f := range findings {
		byCode[f.Code] = append(byCode[f.Code], describe(f))
	}
	for _, code := range slices.Sorted(maps.Keys(byCode)) {
		diags.AddWarning(rack+": "+code, strings.Join(byCode[code], "\n\n"))
	}
}
