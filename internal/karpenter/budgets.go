package karpenter

import (
	"maps"
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

const (
	reasonEmpty         = string(karpv1.DisruptionReasonEmpty)
	reasonDrifted       = string(karpv1.DisruptionReasonDrifted)
	reasonUnderutilized = string(karpv1.DisruptionReasonUnderutilized)
)

// evictingReasons are those for which Karpenter disrupts a node that runs pods.
func evictingReasons() []any { return []any{reasonDrifted, reasonUnderutilized} }

// A window is the recurring time in which no pool disrupts a node that runs pods. The zero value is none.
type window struct{ schedule, duration string }

func rackWindow(v rack.Values) window {
	return window{params.BlockSchedule.Of(v), params.BlockDuration.Of(v)}
}

func (p pool) budgets() []any {
	budgets := []any{fields{"nodes": p.budget}}
	if p.emptyBudget != "" {
		budgets = []any{fields{"nodes": p.emptyBudget, "reasons": []any{reasonEmpty}}, fields{"nodes": p.budget, "reasons": evictingReasons()}}
	}
	if p.window != (window{}) {
		budgets = append(budgets, fields{"nodes": "0", "schedule": p.window.schedule, "duration": p.window.duration, "reasons": evictingReasons()})
	}
	return budgets
}

// isWindow reports whether a budget has the form that a window renders to.
func isWindow(budget any) bool {
	return document.At(budget, "nodes") == "0" && document.At(budget, "schedule") != nil && same(document.At(budget, "reasons"), evictingReasons(), "")
}

// byReason writes each budget once for each reason that it covers, since how they are grouped makes no difference.
func byReason(budgets []any) (split []any) {
	for _, budget := range budgets {
		reasons := asList(document.At(budget, "reasons"))
		if asObject(budget) != nil && document.At(budget, "reasons") == nil {
			reasons = slices.Concat([]any{reasonEmpty}, evictingReasons())
		}
		if len(reasons) == 0 {
			split = append(split, budget)
		}
		for _, reason := range reasons {
			single := maps.Clone(asObject(budget))
			single["reasons"] = []any{reason}
			split = append(split, single)
		}
	}
	return split
}
