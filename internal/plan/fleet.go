package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// Total adds up the plans of several racks. Each risk and blocker names its rack, and the warnings of one code become one.
// It has no changes, steps, pods or peak.
func Total(plans []rack.RackPlan) (total rack.Effects) {
	warned := map[string][]string{}
	for _, p := range plans {
		e := p.Effects
		total.NodesAdded, total.NodesReplaced, total.NodesRemoved = total.NodesAdded+e.NodesAdded, total.NodesReplaced+e.NodesReplaced, total.NodesRemoved+e.NodesRemoved
		total.Cost = addCosts(total.Cost, e.Cost)
		for _, risk := range e.Risks {
			risk.Resource, risk.Message = strings.TrimSuffix(p.Rack+"/"+risk.Resource, "/"), risk.Message+", on "+p.Rack
			total.Risks = append(total.Risks, risk)
		}
		for _, blocker := range e.Blockers {
			blocker.Resource, blocker.Message, blocker.Params = p.Rack, p.Rack+": "+blocker.Message, nil
			total.Blockers = append(total.Blockers, blocker)
		}
		for _, warning := range e.Warnings {
			if warned[warning.Code] == nil {
				total.Warnings = append(total.Warnings, rack.Finding{Code: warning.Code, Message: p.Rack + ": " + warning.Message})
			}
			warned[warning.Code] = slices.Compact(append(warned[warning.Code], p.Rack))
		}
	}
	for i, warning := range total.Warnings {
		if others := warned[warning.Code][1:]; len(others) > 0 {
			total.Warnings[i].Message += " (likewise " + wording.Some(others) + ")"
		}
	}
	if c := total.Cost; c != nil && c.Monthly != nil && *c.Monthly > largeMonthlyRise {
		total.Warnings = slices.DeleteFunc(total.Warnings, func(f rack.Finding) bool { return f.Code == largeRise })
		total.Warnings = append(total.Warnings, rack.Finding{
			Code: largeRise, Message: fmt.Sprintf("the racks together add about %s a month, at on-demand prices", wording.Dollars(*c.Monthly)),
		})
	}
	return total
}

// addCosts has no figures if either has none.
func addCosts(sum, more *rack.Cost) *rack.Cost {
	if sum == nil || more == nil {
		return cmp.Or(sum, more)
	}
	add := func(a, b *float64) *float64 {
		if a == nil || b == nil {
			return nil
		}
		return new(math.Round((*a+*b)*1e4) / 1e4)
	}
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return &rack.Cost{
		Hourly: add(sum.Hourly, more.Hourly), Monthly: add(sum.Monthly, more.Monthly), PriceRegion: sum.PriceRegion, PriceDate: sum.PriceDate,
		UnknownTypes: union(sum.UnknownTypes, more.UnknownTypes), LeftOut: union(sum.LeftOut, more.LeftOut),
	}
}
