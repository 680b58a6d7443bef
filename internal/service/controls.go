package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/rackd/rackd/internal/freeze"
	"github.com/rackd/rackd/internal/rack"
)

// reasonGate refuses a change that gives no reason, if the rack's policy asks for one.
func reasonGate(_ context.Context, c *candidate) error {
	return checkExplained(c.tx.Rack, c.apply.Request, c.apply.Reason)
}

func checkExplained(r rack.Rack, req rack.Request, reason string) error {
	if !r.Policy.RequireReason {
		return nil
	}
	if req.Unexplained {
		reason = ""
	}
	return requireReason(reason, fmt.Sprintf("by the policy of rack %q", r.Name))
}

// approvalGate refuses a change that no second person has approved, if the rack's policy asks for one.
func approvalGate(_ context.Context, c *candidate) error {
	if c.tx.Rack.Policy.RequireApproval && c.apply.Clearance.Approver.IsZero() {
		return rack.Errorf(rack.CodeApprovalRequired,
			"the policy of rack %q has a second person approve each change: file it as a proposal, as rackctl and the console do", c.tx.Rack.Name)
	}
	return nil
}

// freezeGate refuses a change in a freeze, or else notes on the apply which freezes it overrides.
func freezeGate(_ context.Context, c *candidate) error {
	hold := freeze.On(c.tx.Freezes, c.tx.Rack.Labels, c.tx.Now)
	if hold.Frozen() && !c.apply.Request.OverrideFreeze {
		return frozen(c.tx.Rack, hold)
	}
	c.overrides = freeze.Names(hold.Freezes)
	return nil
}

func frozen(r rack.Rack, hold freeze.Hold) error {
	return rack.Errorf(rack.CodeFrozen, "rack %q is %s: schedule the change for later, or have an admin override the freeze", r.Name, hold)
}

// errNotPlanned ends a transaction that would have accepted a change whose risks are not known yet.
var errNotPlanned = errors.New("the rack's policy needs the change to be planned first")

// planGate has the change planned against the cluster, if the rack's policy asks about what only a plan shows. If the
// policy comes while the apply is queued, its worker's plan stops it.
func planGate(_ context.Context, c *candidate) error {
	if c.accepting() && !c.change.PlanFirst && c.tx.Rack.Policy.JudgesPlans() {
		return errNotPlanned
	}
	return nil
}
