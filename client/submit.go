package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	// maxPlans bounds how often a change is planned again because the rack has changed.
	maxPlans = 5
	// proposalPoll is how often a proposal that waits is read.
	proposalPoll = 2 * time.Second
)

// ErrMoved is the cause when a rack is no longer as it was when a change was planned.
var ErrMoved = errors.New("has moved since this was planned")

var errRisksMoved = errors.New("the cluster keeps changing, so nothing was changed; try again")

// Submission is one change of one rack. Only Rack and Request are required.
type Submission struct {
	Rack string
	// Request says by its fields which kind of change it is. A RiskDigest in it confirms those risks and no others.
	Request PlanRequest
	// Tag is the ETag of the rack's values when the change was planned. With it, a rack that has moved
	// gives ErrMoved. Without it, the change is planned again.
	Tag string
	// Review is given each plan that has no blocker. True confirms the plan's risks, and ties the change to the state
	// that was planned. False sends it unconfirmed, so the server refuses any risk. An error stops it.
	Review func(Plan) (confirmed bool, err error)
	// CanConfirm says that Review may return true. Otherwise the audit log records risks as a refusal.
	CanConfirm bool
	OnRetry    func(error) // called when a call first fails, and is to be repeated
	OnReplan   func()      // called when the rack has changed between plan and write
}

// Outcome is what a change has become. After success, one of Apply and Proposal is set.
type Outcome struct {
	Apply    *Apply
	Proposal *Proposal
	// Proposed says that the change had to wait for approval, or for its time.
	Proposed bool
	// InDoubt goes with an error after which the change may still have been accepted.
	InDoubt bool
}

// Submit plans a change, has it reviewed, and sends it until the server accepts or refuses it, all with one
// idempotency key. Blockers are an *Error with CodeBlocked. The client must come from New.
// If ctx ends while a proposal is being filed, Submit waits up to ShortRetry longer, so that it can return the proposal.
func (c *ClientWithResponses) Submit(ctx context.Context, s Submission) (Outcome, error) {
	key := rand.Text()
	for plans := 1; ; plans++ {
		var made Outcome
		plan, given, err := c.review(ctx, s)
		if err == nil {
			made, err = c.send(ctx, s, plan, given, key)
		}
		switch {
		case !isStale(err):
			return made, err
		case s.Tag != "":
			return Outcome{}, fmt.Errorf("%s %w: %s", s.Rack, ErrMoved, err.Error())
		case plans == maxPlans:
			return Outcome{}, err
		case s.OnReplan != nil:
			s.OnReplan()
		}
	}
}

// Check does all that Submit does before it sends the change.
func (c *ClientWithResponses) Check(ctx context.Context, s Submission) error {
	_, _, err := c.review(ctx, s)
	return err
}

// isStale reports whether a plan no longer says what the change would do.
func isStale(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return errors.Is(err, errRisksMoved) || ok && (refusal.Code == CodePreconditionFailed || refusal.Code == CodeApprovalRequired ||
		refusal.Code == CodeConfirmationRequired && refusal.Status == http.StatusConflict)
}

// confirmation ties a change to the plan that was shown. The zero value confirms nothing.
type confirmation struct {
	confirmed bool
	tag       *string // covers the rack's values and queue
	digest    string  // covers the plan's risks; a server of the first release gives none
}

// review reads the rack's tag before it plans, so that a confirmation sent with that tag can apply
// to no other state than the one that was shown.
func (c *ClientWithResponses) review(ctx context.Context, s Submission) (plan Plan, given confirmation, err error) {
	current, tag, err := c.readValues(ctx, s.Rack, s.OnRetry)
	if err != nil {
		return plan, given, err
	}
	if s.Tag != "" && s.Tag != tag {
		return plan, given, fmt.Errorf("%s %w: its values or its queue have changed, and it is now at revision %d", s.Rack, ErrMoved, current.Revision)
	}
	if plan, err = c.plan(ctx, s, ForWrite(s.CanConfirm)); err != nil {
		return plan, given, err
	}
	if len(plan.Blockers) > 0 {
		return plan, given, &Error{Problem: Problem{Type: "about:blank", Code: CodeBlocked, Detail: "the change is blocked", Blockers: plan.Blockers}}
	}
	if s.Review != nil {
		if given.confirmed, err = s.Review(plan); err != nil {
			return plan, given, err
		}
	}
	if given.digest = s.Request.RiskDigest; given.confirmed && given.digest == "" {
		given.digest = plan.RiskDigest
	}
	if tag != "" && (given.confirmed || s.Tag != "") {
		given.tag = &tag
	}
	switch {
	case !given.confirmed || given.digest != "":
	case given.tag == nil:
		err = errNoTag
	case s.Request.Reconcile:
		// Its risks depend on the cluster, which may have changed during the review. Without a digest the server cannot detect that.
		var again Plan
		if again, err = c.plan(ctx, s); err == nil && !slices.Equal(again.Risks, plan.Risks) {
			err = errRisksMoved
		}
	}
	return plan, given, err
}

var errNoTag = errors.New("a confirmation cannot be tied to its plan, since a proxy in front of rackd removes the ETag header")

// readValues drops the prefix that a compressing proxy adds to some tags and not to others.
func (c *ClientWithResponses) readValues(ctx context.Context, rack string, onRetry func(error)) (values RackParams, tag string, err error) {
	resp, err := Retry(ctx, ShortRetry, onRetry, func() (*GetParamsResponse, error) { return c.GetParamsWithResponse(ctx, rack, nil) })
	if err != nil {
		return values, "", err
	}
	return *resp.JSON200, strings.TrimPrefix(resp.HTTPResponse.Header.Get("ETag"), "W/"), nil
}

func (c *ClientWithResponses) plan(ctx context.Context, s Submission, options ...RequestEditorFn) (Plan, error) {
	resp, err := Retry(ctx, LongRetry, s.OnRetry, func() (*PlanChangeResponse, error) {
		return c.PlanChangeWithResponse(ctx, s.Rack, s.Request, options...)
	})
	if err != nil {
		return Plan{}, err
	}
	return *resp.JSON200, nil
}

// AwaitProposal waits until the proposal has started or closed, through any outage of the server. Before each
// wait it calls onWait, unless that is nil. With an error it returns the proposal as it was last seen.
func (c *ClientWithResponses) AwaitProposal(ctx context.Context, p Proposal, onWait func(Proposal), onRetry func(error)) (Proposal, error) {
	for p.Status.Open() {
		if onWait != nil {
			onWait(p)
		}
		select {
		case <-ctx.Done():
			return p, ctx.Err()
		case <-time.After(proposalPoll):
		}
		resp, err := Retry(ctx, time.Until(p.NotAfter)+LongRetry, onRetry, func() (*GetProposalResponse, error) { return c.GetProposalWithResponse(ctx, p.ID) })
		if err != nil {
			return p, err
		}
		p = *resp.JSON200
	}
	return p, nil
}
