package foresight

import (
	"cmp"
	"fmt"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/dates"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

var reasons = []karpv1.DisruptionReason{
	karpv1.DisruptionReasonEmpty, karpv1.DisruptionReasonUnderutilized, karpv1.DisruptionReasonDrifted,
}

// Week is the disruption calendar of the pools among objects, for seven days on the clock of from's
// location: 167 or 169 hours when daylight saving changes. nodes gives the base of percentages.
func Week(objects []rack.Object, nodes func(pool string) int, from time.Time) Calendar {
	calendar := Calendar{
		TimeZone: from.Location().String(),
		From:     from,
		Until:    weekAfter(from),
		NotHeldBack: []string{
			"expiry: a node is drained when it reaches its pool's expireAfter",
			"interruptions: Spot reclaims and EC2 maintenance",
			"node repair",
			"deleting a node or a pool",
		},
	}
	t := newTimeline(calendar.From, calendar.Until)
	for _, p := range readPools(objects) {
		week := PoolCalendar{Pool: p.name, Nodes: nodes(p.name)}
		words := map[*karpv1.Budget]string{}
		for _, reason := range reasons {
			stretches := t.stretches(p.Disruption.Budgets, reason, week.Nodes)
			intervals := make([]Interval, len(stretches))
			for i, s := range stretches {
				intervals[i] = Interval{Start: t.time(s.start).In(from.Location()), End: t.time(s.end).In(from.Location())}
				if s.budget == nil {
					continue
				}
				if words[s.budget] == "" {
					words[s.budget] = describeBudget(*s.budget)
					if _, ok := allowance(*s.budget, week.Nodes); !ok || t.activity(*s.budget).broken {
						words[s.budget] += ", which Karpenter cannot read"
					}
				}
				intervals[i].Allowed, intervals[i].Budget = &stretches[i].allowed, words[s.budget]
			}
			intervals[0].Start, intervals[len(intervals)-1].End = calendar.From, calendar.Until
			week.Reasons = append(week.Reasons, ReasonCalendar{Reason: string(reason), Disabled: p.disabled(reason), Intervals: intervals})
		}
		calendar.Pools = append(calendar.Pools, week)
	}
	return calendar
}

// WeekOfBudgets is Week for a plan, which is about budgets. Of no nodes every percentage is 0, so an empty pool is shown with 100.
func WeekOfBudgets(objects []rack.Object, nodes map[string]int, from time.Time) Calendar {
	calendar := Week(objects, func(pool string) int { return cmp.Or(nodes[pool], 100) }, from)
	for i, pool := range calendar.Pools {
		calendar.Pools[i].Empty = nodes[pool.Pool] == 0
	}
	return calendar
}

func weekAfter(from time.Time) time.Time {
	if from.Equal(dates.DayStart(from, 0, from.Location())) {
		return dates.DayStart(from, 7, from.Location())
	}
	return from.AddDate(0, 0, 7)
}

// disabled says why the pool never disrupts nodes for a reason, or is empty if it does.
func (p *pool) disabled(reason karpv1.DisruptionReason) string {
	switch {
	case reason == karpv1.DisruptionReasonDrifted:
		return ""
	case p.Replicas != nil:
		return "the pool has a fixed number of replicas"
	case p.Disruption.ConsolidateAfter.Duration == nil:
		return "consolidateAfter is Never"
	case reason == karpv1.DisruptionReasonUnderutilized && p.Disruption.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty:
		return "consolidationPolicy is WhenEmpty"
	}
	return ""
}

func describeBudget(b karpv1.Budget) string {
	words := "nodes " + b.Nodes
	if w := windowOf(b); w.schedule != "" {
		words += fmt.Sprintf(" for %s from %q (UTC)", params.ShortDuration(w.duration), w.schedule)
	}
	if len(b.Reasons) > 0 {
		words += ", when " + list(b.Reasons, "or")
	}
	return words
}
