package terraform

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/dates"
)

type freezeResource struct{ immutable }

type freezeModel struct {
	Name     types.String `tfsdk:"name"`
	Reason   types.String `tfsdk:"reason"`
	Selector types.String `tfsdk:"selector"`
	From     types.String `tfsdk:"from"`
	Until    types.String `tfsdk:"until"`
	Schedule types.String `tfsdk:"schedule"`
	Duration types.String `tfsdk:"duration"`
	TimeZone types.String `tfsdk:"time_zone"`
}

var (
	asSchedule meaning = func(typed string) string { return strings.Join(strings.Fields(folded(typed)), " ") }
	asSpan     meaning = func(typed string) string {
		if span, ok := dates.Span(typed); ok {
			return span.String()
		}
		return typed
	}
	asZone meaning = func(typed string) string { return zoneOf(typed).String() }
)

// zoneOf is UTC for a name that the server will refuse.
func zoneOf(typed string) *time.Location {
	zone, _ := dates.Zone(typed)
	return cmp.Or(zone, time.UTC)
}

// asStart gives every start that has passed the meaning of none, which is now.
func asStart(zone *time.Location) meaning {
	return func(typed string) string {
		if start, err := dates.Appointment(typed, zone, false); err == nil && start.Before(time.Now()) {
			return ""
		}
		return instant(typed, zone, false)
	}
}

func asEnd(zone *time.Location) meaning {
	return func(typed string) string { return instant(typed, zone, true) }
}

func replacesInZone(in func(*time.Location) meaning) []planmodifier.String {
	return []planmodifier.String{replaceUnless(func(ctx context.Context, config tfsdk.Config, before, after string) bool {
		var zone types.String
		config.GetAttribute(ctx, path.Root("time_zone"), &zone)
		m := in(zoneOf(zone.ValueString()))
		return m(before) == m(after)
	})}
}

func (*freezeResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Description = "A time in which no apply starts. It has until, or else schedule, duration and time_zone."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"name":      schema.StringAttribute{Required: true, PlanModifiers: folded.replaces()},
		"reason":    schema.StringAttribute{Required: true, PlanModifiers: trimmed.replaces(), Description: "Whoever it stops will read this."},
		"selector":  schema.StringAttribute{Optional: true, PlanModifiers: asSelector.replaces(), Description: "The labels of its racks. Every rack if omitted."},
		"from":      schema.StringAttribute{Optional: true, PlanModifiers: replacesInZone(asStart), Description: "RFC 3339, or a date or a time in time_zone. Now if omitted."},
		"until":     schema.StringAttribute{Optional: true, PlanModifiers: replacesInZone(asEnd), Description: "In the same forms. A date includes that day."},
		"schedule":  schema.StringAttribute{Optional: true, PlanModifiers: asSchedule.replaces(), Description: "Five cron fields that say when it begins."},
		"duration":  schema.StringAttribute{Optional: true, PlanModifiers: asSpan.replaces(), Description: "How long it lasts, such as 63h."},
		"time_zone": schema.StringAttribute{Optional: true, PlanModifiers: asZone.replaces(), Description: "An IANA time zone."},
	}
}

func (r *freezeResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m, ok := load[freezeModel](ctx, req.Plan, &resp.Diagnostics)
	if !ok {
		return
	}
	headers := &client.CreateFreezeParams{IdempotencyKey: new(rand.Text())}
	_, err := retry(ctx, func() (*client.CreateFreezeResponse, error) {
		return r.api.CreateFreezeWithResponse(ctx, headers, client.CreateFreezeRequest{
			Name: m.Name.ValueString(), Reason: m.Reason.ValueString(), Selector: m.Selector.ValueString(), From: m.From.ValueString(), Until: m.Until.ValueString(),
			Schedule: m.Schedule.ValueString(), Duration: m.Duration.ValueString(), TimeZone: m.TimeZone.ValueString(),
		})
	})
	if !failed(&resp.Diagnostics, "Cannot create freeze "+m.Name.ValueString(), err) {
		resp.State.Raw = req.Plan.Raw
	}
}

func (r *freezeResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m, ok := load[freezeModel](ctx, req.State, &resp.Diagnostics)
	if !ok {
		return
	}
	all, err := retry(ctx, func() (*client.ListFreezesResponse, error) { return r.api.ListFreezesWithResponse(ctx, nil) })
	if failed(&resp.Diagnostics, "Cannot read freezes", err) {
		return
	}
	at := slices.IndexFunc(all.JSON200.Items, func(f client.Freeze) bool { return f.Name == folded(m.Name.ValueString()) })
	if at < 0 {
		// The server lists no freeze that is over, and would refuse to create it again.
		if end, err := dates.Appointment(m.Until.ValueString(), zoneOf(m.TimeZone.ValueString()), true); err != nil || end.After(time.Now()) {
			resp.State.RemoveResource(ctx)
		}
		return
	}
	f := all.JSON200.Items[at]
	zone := zoneOf(f.TimeZone)
	m.Reason, m.Selector = trimmed.spell(m.Reason, f.Reason), asSelector.spell(m.Selector, f.Selector)
	m.From, m.Until = asStart(zone).spell(m.From, timeText(f.From).ValueString()), asEnd(zone).spell(m.Until, timeText(f.Until).ValueString())
	m.Schedule, m.Duration = asSchedule.spell(m.Schedule, f.Schedule), asSpan.spell(m.Duration, f.Duration)
	m.TimeZone = asZone.spell(m.TimeZone, f.TimeZone)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (r *freezeResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if m, ok := load[freezeModel](ctx, req.State, &resp.Diagnostics); ok {
		name := folded(m.Name.ValueString())
		failed(&resp.Diagnostics, "Cannot delete freeze "+name, unlessGone(r.api.DeleteFreezeWithResponse(ctx, name, &client.DeleteFreezeParams{Reason: r.removalReason()})))
	}
}
