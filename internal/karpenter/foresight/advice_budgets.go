package foresight

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
)

// Advice looks at a fixed leap year that begins on a Monday. It then does not depend on the day it
// is asked, and does not take a holiday freeze for a permanent one.
var referenceYear = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)

const (
	weeksPerYear   = 53
	manyNodes      = 1 << 20 // a pool so large that only a budget of 100% lets all of it go
	eagerBelow     = time.Minute
	shortLifeBelow = time.Hour
)

// year sums up a pool's budgets, for the reasons for which it disrupts nodes.
type year struct {
	uncapped        []karpv1.DisruptionReason
	uncappedMinutes int // in the worst week, for the worst reason
	blocked         []karpv1.DisruptionReason
	freezes         []karpv1.Budget // those that allow no node
}

func (f *fleet) yearOf(p *pool) year {
	budgets, weeks := p.Disruption.Budgets, 1
	var y year
	for _, b := range budgets {
		if dated(b) {
			weeks = weeksPerYear
		}
		if allowed, _ := allowance(b, manyNodes); allowed == 0 && idle(b) == "" {
			y.freezes = append(y.freezes, b)
		}
	}
	for len(f.weeks) < weeks {
		start := referenceYear.AddDate(0, 0, 7*len(f.weeks))
		f.weeks = append(f.weeks, newTimeline(start, start.AddDate(0, 0, 7)))
	}
	for _, reason := range reasons {
		if p.disabled(reason) != "" {
			continue
		}
		worst, open := 0, false
		for _, week := range f.weeks[:weeks] {
			minutes := 0
			for _, s := range week.stretches(budgets, reason, manyNodes) {
				open = open || s.budget == nil || s.allowed > 0
				if s.budget == nil || s.allowed >= manyNodes {
					minutes += s.end - s.start
				}
			}
			worst = max(worst, minutes)
		}
		// Convox lets all of the build pool's empty nodes go at once, which evicts nothing.
		if worst > 0 && (p.name != karpenter.BuildPool || reason != karpv1.DisruptionReasonEmpty) {
			y.uncapped, y.uncappedMinutes = append(y.uncapped, reason), max(y.uncappedMinutes, worst)
		}
		if !open {
			y.blocked = append(y.blocked, reason)
		}
	}
	return y
}

// dated reports whether a budget's schedule names days of the month or months, so that weeks differ.
func dated(b karpv1.Budget) bool {
	s := cronOf(b)
	return s != nil && s.Dom&s.Month&cronStar == 0
}

// idle says why a budget never applies, or is empty if it does.
func idle(b karpv1.Budget) string {
	switch {
	case b.Reasons != nil && len(b.Reasons) == 0:
		return "an empty list of reasons covers none, whereas no list covers all"
	case b.Schedule != nil && windowOf(b).duration == 0 && !neverFires(b):
		return "its duration is zero"
	}
	return ""
}

func neverFires(b karpv1.Budget) bool {
	schedule := cronOf(b)
	return schedule != nil && schedule.Next(referenceYear).IsZero()
}

func (f *fleet) budgetFindings(p *pool) (findings []finding) {
	for i, b := range p.Disruption.Budgets {
		subject := describeBudget(b)
		if why := idle(b); why != "" {
			findings = append(findings, newFinding("budget_never_applies", p.id(), "Pool %s's budget (%s) never applies: %s.", p.name, subject, why).
				about(subject).withFix("Give it reasons and a duration, or remove it.", f.withAllReasons(p, i)))
		}
		if neverFires(b) {
			findings = append(findings, newFinding("budget_date_never_occurs", p.id(),
				"Pool %s's budget (%s) names a date that never occurs, and Karpenter applies such a budget at all times.", p.name, subject).
				about(subject).withFix("Correct the date.", nil))
		}
	}
	y := f.yearOf(p)
	if len(y.uncapped) > 0 {
		hours := strconv.FormatFloat(round(float64(y.uncappedMinutes)/60, 2), 'f', -1, 64)
		findings = append(findings, newFinding("budget_uncapped", p.id(),
			"In pool %s, %s of 168 hours have no cap: Karpenter may then disrupt all nodes that are %s at once. "+
				"Budgets that you set replace the default of 10%%.", p.name, hours, list(y.uncapped, "or")).
			reaching(y.uncappedMinutes*len(reasons)+len(y.uncapped)).
			withFix("Add a budget below 100% with no schedule and no reasons.", f.setBudgets(p, p.budgetsWith(standingCap))))
	}
	if len(y.blocked) > 0 {
		findings = append(findings, newFinding("budget_blocks_forever", p.id(),
			"Pool %s's budgets allow 0 nodes at all times, so nodes that are %s are never removed or replaced.", p.name, list(y.blocked, "or")).
			reaching(len(y.blocked)).withFix("Allow at least one node, or confine the freeze to a window that ends.", nil))
	}
	if expiry := p.Template.Spec.ExpireAfter.Duration; expiry != nil && len(y.freezes) > 0 {
		findings = append(findings, newFinding("freeze_ignores_expiry", p.id(),
			"In pool %s the freeze does not hold back expiry: a node is drained when it is %s old (expireAfter), whatever the budgets say.",
			p.name, params.ShortDuration(*expiry)).reaching(-int(expiry.Seconds())).
			withFix("Set the expiry to Never and let drift, which obeys budgets, renew nodes. That edit replaces each node once.",
				f.set(p, expirySetting, karpv1.Never)))
	}
	return append(findings, f.latestImageFindings(p, y)...)
}

// setBudgets writes budgets where the pool's overrides have them, and otherwise restores the default.
func (f *fleet) setBudgets(p *pool, budgets []document.Map) map[string]string {
	if f.configured(p, budgetsPath) {
		return f.override(p, budgetsPath, budgets)
	}
	if p.name == karpenter.BuildPool {
		return map[string]string{params.BuildPoolBudget.Name: params.BuildPoolBudget.Default}
	}
	return f.set(p, budgetSetting, params.PoolBudget.Default)
}

func (f *fleet) withAllReasons(p *pool, i int) map[string]string {
	b := p.Disruption.Budgets[i]
	b.Reasons = nil
	// An unscheduled 0 for every reason would swap this finding for a worse one.
	if allowed, _ := allowance(b, manyNodes); idle(b) != "" || allowed == 0 && b.Schedule == nil {
		return nil
	}
	budgets := p.budgets()
	delete(budgets[i], "reasons")
	return f.setBudgets(p, budgets)
}

func (f *fleet) latestImageFindings(p *pool, y year) []finding {
	frozen := slices.ContainsFunc(y.freezes, func(b karpv1.Budget) bool { return covers(b, karpv1.DisruptionReasonDrifted) && !dated(b) })
	if frozen || !strings.HasSuffix(p.alias(), "@latest") {
		return nil
	}
	found := newFinding("ami_latest_no_freeze", p.id(),
		"Pool %s uses %s with no weekly freeze for Drifted, so each new AMI replaces its nodes at whatever hour AWS publishes it.", p.name, p.alias())
	if p.name == karpenter.BuildPool { // it has no overrides, and no parameter paces its drift
		return []finding{found.withFix("Pin the image with "+params.PoolAlias.Name+", or set "+params.BlockSchedule.Name+" and "+params.BlockDuration.Name+
			", so that no build is interrupted in your working hours.", nil)}
	}
	if p.name != karpenter.WorkloadPool && slices.ContainsFunc(p.Disruption.Budgets, func(b karpv1.Budget) bool { return b.Nodes == "1" }) {
		return nil
	}
	if p.name == karpenter.WorkloadPool || f.configured(p, budgetsPath) {
		return []finding{found.withFix("Pin the alias to a version, or add a freeze over your working hours; this one is weekdays 07:00 to 19:00 UTC.",
			f.override(p, budgetsPath, p.budgetsWith(weekdayFreeze)))}
	}
	return []finding{found.withFix("Pin its image, give it a freeze in its nodePool, or let it replace one node at a time, as this change does.",
		f.set(p, budgetSetting, "1"))}
}

func (p *pool) repacks() bool { return p.disabled(karpv1.DisruptionReasonUnderutilized) == "" }

func (p *pool) eager() bool {
	return p.repacks() && *p.Disruption.ConsolidateAfter.Duration < eagerBelow
}

// churnFindings are the timers that evict pods more often, or more harshly, than is likely meant.
func (f *fleet) churnFindings(p *pool) (findings []finding) {
	if p.eager() {
		after := *p.Disruption.ConsolidateAfter.Duration
		findings = append(findings, newFinding("consolidation_too_eager", p.id(),
			"Pool %s has consolidateAfter %s under WhenEmptyOrUnderutilized, so a brief dip in load evicts running pods.", p.name, after).
			reaching(-int(after.Seconds())).withFix("Wait 10 minutes or more, or use WhenEmpty.", f.set(p, consolidateAfterSetting, params.ShortDuration(calmTimer))))
	}
	if expiry := ptr.Deref(p.Template.Spec.ExpireAfter.Duration, shortLifeBelow); expiry < shortLifeBelow {
		findings = append(findings, newFinding("expiry_too_short", p.id(),
			"Pool %s drains each node when it is %s old, and no budget holds that back.", p.name, params.ShortDuration(expiry)).
			reaching(-int(expiry.Seconds())).withFix("Let nodes live for days; m means minutes.", f.set(p, expirySetting, params.PoolExpiry.Default)))
	}
	if grace := p.Template.Spec.TerminationGracePeriod; grace != nil && grace.Duration < time.Minute {
		findings = append(findings, newFinding("grace_period_too_short", p.id(),
			"Pool %s deletes a draining node's pods after %s, whatever their PodDisruptionBudgets say.", p.name, grace.Duration).
			reaching(-int(grace.Seconds())).withFix("Allow as long as the slowest drain takes. The edit replaces each node once.",
			f.override(p, "nodePool.template.spec.terminationGracePeriod", "1h")))
	}
	return findings
}
