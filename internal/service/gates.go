package service

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/wording"
)

// A gate decides whether a change may go ahead. Every gate is consulted under the rack's lock, when the
// change is accepted and, if it had to queue, again when its turn comes. So a gate must be quick, and
// may wait for nothing but reads through the candidate's transaction.
//
// A *rack.Error refuses the request, or rejects the queued apply with the same code and text. A
// *rack.Failure rejects the queued apply. Any other error aborts the transaction.
type gate func(context.Context, *candidate) error

// gates are consulted in this order, until one refuses.
var gates = []gate{
	preconditionsGate, importGate, attentionGate, validationGate, reasonGate, approvalGate, freezeGate, planGate, confirmationGate,
}

// candidate is a change that the gates are deciding on.
type candidate struct {
	tx *store.RackTx
	// apply is the queued apply, or at acceptance the one that would be stored.
	apply rack.Apply
	// change is the request, at acceptance. It is nil when a queued apply's turn comes.
	change *Change
	// previous is the apply that has just ended, when a queued apply's turn comes.
	previous rack.Apply
	// resolve validates the change on top of the values that it would start from.
	resolve func() (plan.Resolution, error)
	// resolved is set by validationGate, for the gates after it.
	resolved plan.Resolution
	// overrides is set by freezeGate.
	overrides []string
}

func (c *candidate) accepting() bool { return c.change != nil }

func (c *candidate) passGates(ctx context.Context) error {
	for _, check := range gates {
		if err := check(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func preconditionsGate(_ context.Context, c *candidate) error {
	if !c.accepting() {
		return nil
	}
	return checkPreconditions(c.tx.Rack, *c.change)
}

// checkPreconditions refuses a change whose If-Match is stale, or that finds the queue full.
func checkPreconditions(r rack.Rack, ch Change) error {
	const queueFullRetry = 10 * time.Second
	if err := checkMatch(ch.IfMatch, r); err != nil || r.Queued < MaxQueued {
		return err
	}
	full := rack.Errorf(rack.CodeQueueFull, "rack %q already has %d applies queued: wait for one to start, or cancel one", r.Name, r.Queued)
	full.RetryAfter = queueFullRetry
	return full
}

// attentionGate rejects the applies that were queued behind one that left the rack needing attention.
// A change that is sent afterwards passes, since it may be the fix.
func attentionGate(_ context.Context, c *candidate) error {
	if c.previous.Status != rack.StatusNeedsAttention {
		return nil
	}
	return &rack.Failure{
		Code:    rack.FailureNeedsAttention,
		Message: fmt.Sprintf("apply %s left the rack needing attention: look at it, reconcile, and send this change again", c.previous.ID),
	}
}

// validationGate refuses invalid values. A queued apply can become invalid when one ahead of it is
// rolled back or cancelled.
func validationGate(_ context.Context, c *candidate) (err error) {
	c.resolved, err = c.resolve()
	if refusal := refusalIn(err); refusal != nil && !c.accepting() {
		return &rack.Failure{Code: rack.FailureInvalid, Message: "the change no longer holds: " + refusal.Detail}
	}
	return err
}

// confirmationGate refuses risks that the change's author has not confirmed. At acceptance it records
// the risks on the apply.
func confirmationGate(_ context.Context, c *candidate) error {
	if c.accepting() {
		c.apply.Risks = slices.Concat(c.apply.Risks, plan.Unconfirmed(c.apply.Risks, c.resolved.Risks))
		return checkConfirmed(c.apply.Request, c.apply.Risks)
	}
	if risks := plan.UnconfirmedAtStart(c.apply, c.resolved.Risks); len(risks) > 0 {
		return rack.Errorf(rack.CodeConfirmationRequired,
			"the change has become riskier since it was accepted: %s. Send it again to confirm that", describeRisks(risks))
	}
	return nil
}

// checkConfirmed refuses a request that does not confirm all its risks. The refusal lists them all,
// so that its digest is enough for the next attempt.
func checkConfirmed(req rack.Request, risks []rack.Risk) error {
	uncovered := req.RiskDigest.Uncovered(risks)
	if len(uncovered) == 0 || req.Confirm && req.RiskDigest == "" {
		return nil
	}
	format := `this change needs confirmation: %s. Send it again with "confirm": true, and with this answer's risk_digest to confirm no more than that`
	if req.RiskDigest != "" {
		format = "this change has risks that its risk_digest does not cover: %s. Send it again with this answer's risk_digest, or with that of a new plan"
	}
	refusal := rack.Errorf(rack.CodeConfirmationRequired, format, describeRisks(uncovered))
	refusal.Risks = risks
	return refusal
}

func describeRisks(risks []rack.Risk) string {
	messages := make([]string, len(risks))
	for i, risk := range risks {
		messages[i] = risk.Message
	}
	return wording.First(20, messages, "; ", "; and ")
}
