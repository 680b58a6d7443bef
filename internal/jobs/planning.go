package jobs

import (
	"context"
	"fmt"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// plan observes the cluster and stores the apply's plan, or rolls back before any write.
func (r *run) plan(ctx context.Context) (next, error) {
	var planned plan.Plan
	err := r.guarded(func() (err error) {
		planned, err = r.planner(ctx, plan.InputOf(r.rack, r.apply))
		return err
	})
	if ctx.Err() != nil {
		return poll, context.Cause(ctx)
	}
	failure, retry := classify(err)
	if cloud.Unauthenticated(err) && r.now.Before(r.apply.StartedAt.Add(2*longestSnooze*r.env.Poll)) {
		failure, retry = nil, true
	}
	switch {
	case failure != nil:
		return r.fail(ctx, *failure)
	case retry && r.overdue():
		return r.fail(ctx, r.deadlineFailure(" before the cluster could be read: "+err.Error()))
	case retry:
		return backOff, r.warnOnce(ctx, "cluster_unreadable", "retrying until the deadline: "+err.Error())
	case err != nil:
		return poll, err
	}

	r.pending.Warnings, r.pending.SystemZones, r.dirty = append([]rack.Finding{}, planned.Warnings...), planned.SystemZones, true
	// These commit with whatever ends the planning, so that a run which plans again does not repeat them.
	var warnings []rack.Event
	for _, warning := range planned.Warnings {
		warnings = append(warnings, rack.Event{Level: plan.LevelOf(warning), Message: warning.Message})
	}

	var blockers []string
	for _, blocker := range planned.Blockers {
		blockers = append(blockers, blocker.Message)
	}
	if risks := plan.UnconfirmedInPlan(r.apply, planned.Risks); len(risks) > 0 {
		blockers = append(blockers, needsConfirmation(risks, rack.DigestOf(planned.Risks)))
	}
	if len(blockers) > 0 {
		return r.fail(ctx, rack.Failure{Code: rack.FailureBlocked, Message: listed(blockers)}, warnings...)
	}
	r.pending.Risks = append([]rack.Risk{}, planned.Risks...)
	r.steps, r.pending.Events = planned.Steps, warnings
	return r.forward(ctx)
}

// needsConfirmation names the risks that nobody confirmed, and the digest that covers the whole plan.
func needsConfirmation(unconfirmed []rack.Risk, digest rack.RiskDigest) string {
	var risks []string
	for _, risk := range unconfirmed {
		risks = append(risks, "it "+risk.Message)
	}
	return fmt.Sprintf(`on the cluster as it is now, this change needs confirmation: %s. To confirm that, make the change again `+
		`with rackctl or the console, which will ask, or send it with "risk_digest": %q`, listed(risks), digest)
}
