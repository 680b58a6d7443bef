package terraform

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rackd/rackd/internal/dates"
)

// A meaning gives all the spellings of a value one form.
type meaning func(typed string) string

var (
	trimmed meaning = strings.TrimSpace
	folded  meaning = func(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }
)

var asSelector meaning = func(typed string) string {
	if selector, err := labels.Parse(typed); err == nil {
		return selector.String()
	}
	return typed
}

// orDefault is m for an attribute that has that value when it is omitted.
func (m meaning) orDefault(value string) meaning {
	return func(typed string) string { return cmp.Or(m(typed), value) }
}

// spell is the value to store for what the server holds.
func (m meaning) spell(prior types.String, held string) types.String {
	if !prior.IsUnknown() && m(prior.ValueString()) == m(held) {
		return prior
	}
	return textOrNull(held)
}

func (m meaning) sameSet(a, b []string) bool {
	forms := func(items []string) (forms []string) {
		for _, item := range items {
			forms = append(forms, m(item))
		}
		slices.Sort(forms)
		return slices.Compact(forms)
	}
	return slices.Equal(forms(a), forms(b))
}

func (m meaning) spellSet(prior types.Set, held []string) types.Set {
	switch {
	case m.sameSet(texts(prior), held):
		return prior
	case len(held) == 0:
		return types.SetNull(types.StringType)
	}
	return setOf(held)
}

// replaceUnless replaces the resource when an attribute's meaning changes, and plans no change when only its spelling does.
type replaceUnless func(ctx context.Context, config tfsdk.Config, before, after string) (same bool)

func (m meaning) replaces() []planmodifier.String {
	return []planmodifier.String{replaceUnless(func(_ context.Context, _ tfsdk.Config, before, after string) bool { return m(before) == m(after) })}
}

func (m meaning) replacesSet() []planmodifier.Set { return []planmodifier.Set{replaceSet{m}} }

const replaceRule = "A change of its meaning replaces the resource."

func (replaceUnless) Description(context.Context) string         { return replaceRule }
func (replaceUnless) MarkdownDescription(context.Context) string { return replaceRule }

func (same replaceUnless) PlanModifyString(ctx context.Context, req planmodifier.StringRequest, resp *planmodifier.StringResponse) {
	switch {
	case req.State.Raw.IsNull(), req.Plan.Raw.IsNull():
	case req.PlanValue.IsUnknown() || !same(ctx, req.Config, req.StateValue.ValueString(), req.PlanValue.ValueString()):
		resp.RequiresReplace = true
	case !req.PlanValue.IsNull() && !req.StateValue.IsNull(): // Terraform lets no provider swap null for a value
		resp.PlanValue = req.StateValue
	}
}

type replaceSet struct{ meaning meaning }

func (replaceSet) Description(context.Context) string         { return replaceRule }
func (replaceSet) MarkdownDescription(context.Context) string { return replaceRule }

func (r replaceSet) PlanModifySet(_ context.Context, req planmodifier.SetRequest, resp *planmodifier.SetResponse) {
	switch {
	case req.State.Raw.IsNull(), req.Plan.Raw.IsNull():
	case req.PlanValue.IsUnknown() || !r.meaning.sameSet(texts(req.StateValue), texts(req.PlanValue)):
		resp.RequiresReplace = true
	case !req.PlanValue.IsNull() && !req.StateValue.IsNull():
		resp.PlanValue = req.StateValue
	}
}

// kept is for what the server makes once.
var kept = []planmodifier.String{stringplanmodifier.UseStateForUnknown()}

func textOrNull(text string) types.String {
	if text == "" {
		return types.StringNull()
	}
	return types.StringValue(text)
}

func textOf(element attr.Value) string {
	text, _ := element.(types.String) // every collection here holds strings
	return text.ValueString()
}

func texts(set types.Set) (items []string) {
	for _, element := range set.Elements() {
		items = append(items, textOf(element))
	}
	return items
}

func setOf(items []string) types.Set {
	elements := []attr.Value{}
	for _, item := range slices.Compact(slices.Sorted(slices.Values(items))) {
		elements = append(elements, types.StringValue(item))
	}
	return types.SetValueMust(types.StringType, elements)
}

// entries leaves out a null element, as Terraform's language treats one as omitted.
func entries(m types.Map) map[string]string {
	found := map[string]string{}
	for key, element := range m.Elements() {
		if !element.IsNull() {
			found[key] = textOf(element)
		}
	}
	return found
}

func mapOf(entries map[string]string) types.Map {
	elements := map[string]attr.Value{}
	for key, text := range entries {
		elements[key] = types.StringValue(text)
	}
	return types.MapValueMust(types.StringType, elements)
}

// spellMap keeps a prior map that differs only by its nulls.
func spellMap(prior types.Map, held map[string]string) types.Map {
	if maps.Equal(entries(prior), held) {
		return prior
	}
	return mapOf(held)
}

// instant is the one form of a time, or the text itself if it is none.
func instant(typed string, zone *time.Location, wholeDay bool) string {
	if moment, err := dates.Appointment(typed, zone, wholeDay); err == nil {
		return timeText(&moment).ValueString()
	}
	return typed
}

func timeText(moment *time.Time) types.String {
	if moment == nil {
		return types.StringNull()
	}
	return types.StringValue(moment.UTC().Format(time.RFC3339Nano))
}
